"""Does a daily recalibration see a break on its day? On a synthetic market, the truth is known."""

import math
from dataclasses import asdict, dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from vol_assets.calibration.fit import calibrate
from vol_assets.market.demo import DEMO_RATE, MAX_DAYS, MarketDay, simulate_market
from vol_assets.market.surface import build_surface
from vol_assets.pipeline.regime import MIN_PAST_MARKS, regime_indicator, stress_ratio
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.studies.spec import StudySpec
from vol_assets.surrogate.model import Surrogate

BAND = 1.96  # standard errors to each side: 95%, if the residuals are independent


class RegimeSpec(StudySpec):
    n_days: int = Field(
        default=120, ge=10, le=MAX_DAYS, description="Trading days to simulate and fit."
    )
    break_day: int | None = Field(
        default=None,
        ge=MIN_PAST_MARKS,
        description="Calm days before the break. If unset, two thirds of the days.",
    )
    parameter_noise: float = Field(
        default=0.05,
        ge=0,
        le=1,
        description="Standard deviation of the AR(1) noise in ln κ and ln ξ.",
    )
    quote_noise_bp: float = Field(
        default=10.0,
        ge=0,
        le=200,
        description="Standard deviation of each mid's jitter, in bp of vol.",
    )
    n_markets: int = Field(
        default=200,
        ge=1,
        le=10_000,
        description="Further markets, on whose true parameters the indicator is scored.",
    )
    engine: Literal["surrogate", "exact"] = Field(
        default="surrogate", description="Engine of the fits."
    )

    @property
    def calm_days(self) -> int:
        return 2 * self.n_days // 3 if self.break_day is None else self.break_day

    @model_validator(mode="after")
    def _break_is_inside(self) -> Self:
        if self.calm_days >= self.n_days:
            raise ValueError(f"break_day must be under n_days, {self.n_days}")
        return self


@dataclass(frozen=True, eq=False)
class RegimeResult:
    """`truth` and `fits` have a row for each day, `errors` for each parameter.

    `scores` has one for each market, the fitted one first: the days from the break to the first
    alarm (NaN if none came), the calm days that got a label, the false alarms among them, and the
    stressed days that were labelled calm.
    """

    spec: RegimeSpec
    truth: pd.DataFrame  # the parameters and the regime
    fits: pd.DataFrame  # the same, with standard errors (_se), rmse_bp, engine and stress_ratio
    errors: pd.DataFrame
    scores: pd.DataFrame

    @property
    def largest_move_day(self) -> int:
        """The day with the largest sum of relative moves in the fitted parameters."""
        moves = np.diff(np.log(self.fits[list(PARAM_NAMES)].abs()), axis=0)
        return int(np.abs(moves).sum(axis=1).argmax()) + 1

    @property
    def headline(self) -> dict[str, float]:
        own, others = self.scores.iloc[0], self.scores.iloc[1:]
        return {
            "break_day": self.spec.calm_days,
            "largest_move_day": self.largest_move_day,
            "delay_days": own["delay_days"],
            "false_alarms": own["false_alarms"],
            "other_markets/mean_delay_days": others["delay_days"].mean(),
            "other_markets/missed_breaks": others["delay_days"].isna().sum(),
            "other_markets/false_alarms": others["false_alarms"].sum(),
            "other_markets/calm_days": others["calm_days"].sum(),
            "median_rmse_bp": self.fits["rmse_bp"].median(),
            "band_coverage": self.errors["coverage"].mean(),
            **{f"{name}/median_error": e for name, e in self.errors["median_error"].items()},
        }


def regime_study(
    spec: RegimeSpec = RegimeSpec(),  # noqa: B008 (frozen)
    *,
    surrogate: Surrogate | None = None,
) -> RegimeResult:
    """Clean and fit each day's chain, starting from the day before and without the prior."""
    market = _market(spec, spec.seed)
    truth, fits = _truth(market), _recalibrate(market, spec, surrogate)
    fits = fits.assign(stress_ratio=stress_ratio(fits), regime=regime_indicator(fits))
    others = (_truth(_market(spec, spec.seed + n + 1)) for n in range(spec.n_markets))
    labels = [fits["regime"], *map(regime_indicator, others)]
    scores = pd.DataFrame([score_indicator(each, spec.calm_days) for each in labels])
    return RegimeResult(spec, truth, fits, _errors(truth, fits), scores)


def score_indicator(labels: pd.Series, break_day: int) -> dict[str, float]:
    """One row of `RegimeResult.scores`."""
    before, after = labels.iloc[:break_day], labels.iloc[break_day:]
    alarms = np.flatnonzero(after == "stressed")
    return {
        "delay_days": alarms[0] if len(alarms) else math.nan,
        "calm_days": before.notna().sum(),
        "false_alarms": (before == "stressed").sum(),
        "missed_days": len(after) - len(alarms),
    }


def _market(spec: RegimeSpec, seed: int) -> list[MarketDay]:
    shared = spec.model_dump(include={"n_days", "parameter_noise", "quote_noise_bp"})
    return simulate_market(seed=seed, break_day=spec.calm_days, **shared)


def _truth(market: list[MarketDay]) -> pd.DataFrame:
    days = pd.Index([day.trade_date for day in market], name="trade_date")
    truth = pd.DataFrame([day.params.to_array() for day in market], days, PARAM_NAMES)
    return truth.assign(regime=[day.regime for day in market])


def _recalibrate(
    market: list[MarketDay], spec: RegimeSpec, surrogate: Surrogate | None
) -> pd.DataFrame:
    rows, start = [], None
    for day in market:
        surface = build_surface(day.chain(), DEMO_RATE)
        quotes = surface.log_moneyness, surface.maturity, surface.implied_vol
        fit = calibrate(*quotes, engine=spec.engine, start=start, surrogate=surrogate)
        start = fit.params
        rows.append(
            {"trade_date": day.trade_date, **asdict(fit.params)}
            | {f"{name}_se": error for name, error in fit.std_errors.items()}
            | {"rmse_bp": fit.rmse_bp, "n_quotes": fit.n_quotes, "engine": fit.engine}
        )
    return pd.DataFrame(rows).set_index("trade_date")


def _errors(truth: pd.DataFrame, fits: pd.DataFrame) -> pd.DataFrame:
    """Errors relative to the truth, and the share of days on which the band holds it."""
    names = pd.Index(PARAM_NAMES, name="parameter")
    gap = (fits[names] - truth[names]).abs()
    relative, inside = gap / truth[names].abs(), gap <= BAND * fits[names + "_se"].to_numpy()
    errors = {"median_error": relative.median(), "max_error": relative.max()}
    return pd.DataFrame(errors | {"coverage": inside.mean()}, names)
