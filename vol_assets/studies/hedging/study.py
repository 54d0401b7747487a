"""Which delta hedges a short at-the-money call best, when the market follows Heston?

Everything is on a forward of 100, which is also the strike, so no rate enters.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from vol_assets.arrays import Floats
from vol_assets.pricing.black import black_delta, black_vega
from vol_assets.pricing.heston import heston_implied_vol, heston_price
from vol_assets.pricing.params import HestonParams, ParamsLike, as_params
from vol_assets.studies.hedging.paths import MAX_PATH_DAYS, TRADING_DAYS, Paths, simulate_paths
from vol_assets.studies.spec import StudySpec
from vol_assets.surrogate.greeks import heston_greeks
from vol_assets.surrogate.model import Surrogate

HEDGERS = ("black_scholes", "naive", "min_variance")
STRIKE = 100.0
BIAS_PATHS_FACTOR = 100  # the bias is small, so it takes this many times the paths
_RESAMPLES = 1000
_SHOWN_PATHS = 6


class HedgingSpec(StudySpec):
    n_paths: int = Field(default=2000, ge=20, le=200_000, description="Simulated paths.")
    n_days: int = Field(
        default=63, ge=1, le=756, description="Trading days to expiry, of 252 a year."
    )
    steps_per_day: int = Field(
        default=16, ge=1, le=256, description="Euler steps from one daily rebalancing to the next."
    )
    engine: Literal["surrogate", "exact"] = Field(
        default="surrogate", description="Where the Greeks come from."
    )


@dataclass(frozen=True, eq=False)
class HedgingResult:
    """`summary` has a row for each hedger, and `bias` one for each number of steps a day.

    In `summary`, ratio is the standard deviation over that of Black-Scholes, the columns that end
    in _low and _high bound 95% intervals, and shortfall is the mean of the worst 5% of paths.
    In `bias`, the scheme's price less the exact one is in bp of implied vol.
    """

    params: HestonParams
    spec: HedgingSpec
    premium: float
    implied_vol: float
    pnl: pd.DataFrame  # at expiry, by path and hedger
    summary: pd.DataFrame
    bias: pd.DataFrame
    sample: Paths  # the first few
    zero_variance_share: float  # of the paths, those with a close at zero variance
    network_share: float  # of the Greeks; the exact pricer gave the rest

    @property
    def headline(self) -> dict[str, float]:
        columns = ["std", "std_low", "std_high", "ratio"]
        bias = self.bias.loc[self.spec.steps_per_day]
        return {
            **{f"{name}/{c}": self.summary.at[name, c] for name in HEDGERS for c in columns},
            "premium": self.premium,
            "scheme_bias_bp": bias["bias_bp"],
            "scheme_bias_error_bp": bias["std_error_bp"],
            "zero_variance_share": self.zero_variance_share,
            "network_share": self.network_share,
        }


def hedging_study(
    params: ParamsLike,
    spec: HedgingSpec = HedgingSpec(),  # noqa: B008 (frozen)
    *,
    surrogate: Surrogate | None = None,
) -> HedgingResult:
    """Sell the call at its exact price and rebalance daily, with each of three deltas.

    They are Black-Scholes at the first day's implied vol, the naive smile delta ∂C/∂S at fixed
    variance, and the minimum-variance delta ∂C/∂S + (ρξ/S)·∂C/∂v.
    """
    params, maturity = as_params(params), spec.n_days / TRADING_DAYS
    premium = float(heston_price(params, STRIKE, STRIKE, maturity, True))
    vol = float(heston_implied_vol(params, 0.0, maturity))
    simulate = partial(simulate_paths, params, n_days=spec.n_days, spot=STRIKE, seed=spec.seed)
    paths = simulate(spec.n_paths, steps_per_day=spec.steps_per_day)
    greeks_of = partial(heston_greeks, params, engine=spec.engine, surrogate=surrogate)
    gains, covered = np.zeros((2, spec.n_paths)), 0.0
    for day in range(spec.n_days):
        call = paths.spot[day], STRIKE, (spec.n_days - day) / TRADING_DAYS, True
        greeks = greeks_of(*call, variance=paths.variance[day])
        move = paths.spot[day + 1] - paths.spot[day]
        gains += np.array([greeks.delta, greeks.min_variance_delta]) * move
        covered += greeks.from_network.mean()
    pnl = premium - _payoff(paths) + np.vstack([_black_scholes_gains(paths, vol), gains])
    return HedgingResult(
        params=params,
        spec=spec,
        premium=premium,
        implied_vol=vol,
        pnl=pd.DataFrame(pnl.T, columns=HEDGERS),
        summary=_summarise(pnl, spec.seed),
        bias=_scheme_bias(simulate, spec, premium, vol),
        sample=Paths(*(values[:, :_SHOWN_PATHS].copy() for values in paths)),
        zero_variance_share=float((paths.variance == 0).any(axis=0).mean()),
        network_share=float(covered) / spec.n_days,
    )


def _payoff(paths: Paths) -> Floats:
    return np.maximum(paths.spot[-1] - STRIKE, 0.0)


def _black_scholes_gains(paths: Paths, vol: float) -> Floats:
    n_days, gains = len(paths.spot) - 1, np.zeros(paths.spot.shape[1])
    for day, spot in enumerate(paths.spot[:-1]):
        delta = black_delta(spot, STRIKE, (n_days - day) / TRADING_DAYS, vol, True)
        gains += delta * (paths.spot[day + 1] - spot)
    return gains


def _summarise(pnl: Floats, seed: int) -> pd.DataFrame:
    """The P&L is far from normal, so intervals come from a bootstrap, paired across hedgers."""
    rng, n = np.random.default_rng([seed, 1]), pnl.shape[1]
    std = pnl.std(axis=1, ddof=1)
    draws = np.array([pnl[:, rng.integers(n, size=n)].std(1, ddof=1) for _ in range(_RESAMPLES)])
    columns = {"mean": pnl.mean(axis=1)}
    for name, value, spread in ("std", std, draws), ("ratio", std / std[0], draws / draws[:, :1]):
        low, high = np.quantile(spread, [0.025, 0.975], axis=0)
        columns |= {name: value, f"{name}_low": low, f"{name}_high": high}
    columns["shortfall"] = np.sort(pnl)[:, : n // 20].mean(axis=1)
    return pd.DataFrame(columns, index=pd.Index(HEDGERS, name="hedger"))


def _scheme_bias(simulate: partial, spec: HedgingSpec, premium: float, vol: float) -> pd.DataFrame:
    """The scheme's error in the call's price. A hedge's gains, of mean zero, cut the noise."""
    n_paths = min(BIAS_PATHS_FACTOR * spec.n_paths, MAX_PATH_DAYS // spec.n_days)
    per_bp = 1e-4 * float(black_vega(STRIKE, STRIKE, spec.n_days / TRADING_DAYS, vol))
    rows = []
    for steps in sorted({1, 4, spec.steps_per_day}):
        paths = simulate(n_paths, steps_per_day=steps)
        excess = (_payoff(paths) - _black_scholes_gains(paths, vol) - premium) / per_bp
        rows.append((steps, n_paths, excess.mean(), excess.std(ddof=1) / math.sqrt(n_paths)))
    columns = ["steps_per_day", "n_paths", "bias_bp", "std_error_bp"]
    return pd.DataFrame(rows, columns=columns).set_index("steps_per_day")
