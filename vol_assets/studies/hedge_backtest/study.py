"""Which delta hedged real price changes best, from one stored day to the next?"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from pydantic import Field

from vol_assets.arrays import Floats
from vol_assets.market.calendar import previous_trading_day
from vol_assets.studies.hedge_backtest.hedgers import HedgeDay, Overnight, fit_slope, hedge_ratios
from vol_assets.studies.spec import StudySpec

# The bands of maturity in years, and of a call's delta, each with its upper end.
TENORS = {
    "under 1 month": 1 / 12,
    "1 to 3 months": 0.25,
    "3 to 12 months": 1,
    "over 1 year": np.inf,
}
DELTAS = {
    "calls under 10Δ": 0.1,
    "calls 10Δ to 35Δ": 0.35,
    "at the money": 0.65,
    "puts 10Δ to 35Δ": 0.9,
    "puts under 10Δ": np.inf,
}
ENOUGH_NIGHTS = 30  # with fewer, a bootstrap's intervals are too narrow
FEWEST_FOR_INTERVALS = 5
HEDGERS = ("black", "heston", "heston++", "estimated")
_RESAMPLES = 2000


class BacktestSpec(StudySpec):
    window: int = Field(
        default=252, ge=1, description="Earlier nights that the spot-vol slope is estimated from."
    )
    warm_up: int = Field(
        default=3, ge=1, description="Nights that must have passed before that estimate is used."
    )


@dataclass(frozen=True, eq=False)
class BacktestResult:
    """A night is the step from one trading day's mark to the next. Errors are in bp of the forward.

    `nights` has a row for each night, with the forward's return and each hedger's RMS error.
    `summary` is indexed by `by` (all, tenor or delta), band and hedger. Its `ratio` is the RMS
    error over that of Black's delta on the same nights, and `low` and `high` bound a 95% interval,
    which is NaN with under five nights. Both are empty if no two stored days are consecutive.
    """

    spec: BacktestSpec
    nights: pd.DataFrame
    summary: pd.DataFrame
    n_days: int
    left_out: int  # steps over a missing day or a split, or with no contract in common

    @property
    def too_few(self) -> bool:
        return len(self.nights) < ENOUGH_NIGHTS

    @property
    def overall(self) -> pd.DataFrame:
        """The summary over all contracts, by hedger."""
        return self.summary[self.summary.index.isin(["all"], level="by")].droplevel(["by", "band"])

    @property
    def headline(self) -> dict[str, float]:
        figures = self.overall[["rms_bp", "ratio", "low", "high"]].stack().items()
        named = {f"{hedger}/{column}": value for (hedger, column), value in figures}
        return {"nights": len(self.nights), **named}


def hedge_backtest(days: Iterable[HedgeDay], spec: BacktestSpec | None = None) -> BacktestResult:
    """Hedge every fitted quote of each day with its forward, and take the error a day later.

    `days` come in order. The error is the price's change less delta times the forward's change.
    """
    spec, days = spec or BacktestSpec(), list(days)
    earlier: deque[Floats] = deque(maxlen=spec.window)
    nights: list[tuple[object, ...]] = []
    squares = []
    for day, following in pairwise(days):
        if following.split or previous_trading_day(following.trade_date) != day.trade_date:
            continue
        night = Overnight.between(day, following)
        if not len(night.strike):
            continue
        slope = fit_slope(earlier) if len(nights) >= spec.warm_up else None
        errors = {
            hedger: 1e4 * (night.price_change - delta * night.forward_change)
            for hedger, delta in hedge_ratios(day, night, slope).items()
        }
        found = _mean_squares(pd.DataFrame(errors).reindex(columns=HEDGERS), night)
        move = night.forward_change[night.maturity.argmin()]
        nights.append((following.trade_date, move, len(night.strike), *np.sqrt(found.iloc[0])))
        squares.append(found)
        earlier.append(night.slope_moments)
    table = pd.DataFrame(nights, columns=["trade_date", "forward_return", "n_contracts", *HEDGERS])
    left_out = max(len(days) - 1, 0) - len(nights)
    return BacktestResult(spec, table, _summarise(squares, spec.seed), len(days), left_out)


def _mean_squares(errors: pd.DataFrame, night: Overnight) -> pd.DataFrame:
    """A night's mean squared errors: over all contracts, then by band. NaN for an empty band."""
    members = {("all", "all"): np.ones(len(errors), dtype=bool)}
    for by, bands, values in ("tenor", TENORS, night.maturity), ("delta", DELTAS, night.delta):
        found = np.searchsorted([*bands.values()], values)
        members |= {(by, band): found == index for index, band in enumerate(bands)}
    return pd.DataFrame({key: (errors[rows] ** 2).mean() for key, rows in members.items()}).T


def _summarise(squares: list[pd.DataFrame], seed: int) -> pd.DataFrame:
    """`BacktestResult.summary`. A night's errors share one move, so whole nights are resampled."""
    rows, stacked = [], np.array(squares)
    for band, key in enumerate(squares[0].index if squares else ()):
        for column, hedger in enumerate(HEDGERS):
            pairs = stacked[:, band, [column, 0]]
            own, black = pairs[np.isfinite(pairs).all(axis=1)].T
            if not black.sum() > 0:
                continue
            low = high = np.nan
            if len(own) >= FEWEST_FOR_INTERVALS:
                picks = np.random.default_rng(seed).integers(len(own), size=(_RESAMPLES, len(own)))
                ratios = np.sqrt(own[picks].sum(axis=1) / black[picks].sum(axis=1))
                low, high = np.quantile(ratios, [0.025, 0.975])
            ratio = np.sqrt(own.sum() / black.sum())
            rows.append((*key, hedger, len(own), np.sqrt(own.mean()), ratio, low, high))
    columns = ["by", "band", "hedger", "n_nights", "rms_bp", "ratio", "low", "high"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:3])
