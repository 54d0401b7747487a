"""The local vol study: Heston's local vol beside the market's, and SABR as a yardstick."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import Field

from vol_assets.fair.surface import FairSurface
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import HestonParams
from vol_assets.studies.local_vol.dupire import local_vol, reprice
from vol_assets.studies.local_vol.leverage import Leverage, fitted_leverage
from vol_assets.studies.local_vol.market import compare_with_market, gaps
from vol_assets.studies.local_vol.sabr_fit import compare_with_sabr, fit_errors
from vol_assets.studies.spec import StudySpec

_DEVIATIONS = np.linspace(-4.0, 2.5, 66)  # strikes, in at-the-money standard deviations
_REPRICED = np.linspace(-2.5, 1.5, 9)
_MATURITIES = 40  # from one day on
_NO_SURFACE = "The leverage function needs a stored mark with a fair surface."


class LocalVolSpec(StudySpec):
    max_maturity: float = Field(
        default=2.0, ge=0.02, le=30, description="End of the surface, in years."
    )
    reprice_maturity: float = Field(
        default=0.25,
        ge=0.002,
        le=30,
        description="Years to expiry of the vanillas that are repriced.",
    )
    n_paths: int = Field(
        default=100_000, ge=1000, le=5_000_000, description="Paths under the local vol."
    )
    n_steps: int = Field(default=800, ge=1, le=20_000, description="Euler steps of each path.")
    sabr_beta: float = Field(default=1.0, ge=0, le=1, description="SABR's β, which is not fitted.")


@dataclass(frozen=True, eq=False)
class LocalVolResult:
    params: HestonParams
    spec: LocalVolSpec
    surface: pd.DataFrame  # maturity, deviations, log_moneyness, implied_vol, local_vol
    at_the_money: pd.DataFrame  # maturity, both vols, and their skews ∂σ/∂k
    repriced: pd.DataFrame  # see `reprice`
    quotes: pd.DataFrame  # with heston_vol and sabr_vol; empty if none were given
    sabr: pd.DataFrame  # by expiry: SABR's parameters, and both models' errors
    market: pd.DataFrame  # see `compare_with_market`; empty if no fair surface was given
    leverage: Leverage | str  # or why there is none

    @property
    def headline(self) -> dict[str, float]:
        """The skew ratio is NaN where the smile has no skew."""
        shortest = self.at_the_money.iloc[0]
        return {
            "sqrt_v0": math.sqrt(self.params.v0),
            "one_day_local_vol": shortest["local_vol"],
            "one_day_skew_ratio": shortest["skew_ratio"],
            "undefined_share": self.surface["local_vol"].isna().mean(),
            "repricing_max_error_bp": self.repriced["error_bp"].abs().max(),
            "repricing_max_std_error_bp": self.repriced["std_error_bp"].max(),
            **(fit_errors(self.quotes) if len(self.quotes) else {}),
            **(gaps(self.market) if len(self.market) else {}),
        }


def local_vol_study(
    params: HestonParams,
    spec: LocalVolSpec = LocalVolSpec(),  # noqa: B008 (frozen)
    *,
    quotes: pd.DataFrame | None = None,
    fair: FairSurface | None = None,
) -> LocalVolResult:
    """Derive the model's local vol, and reprice its vanillas by Monte Carlo under it.

    Given the `Surface.quotes` behind the fit, it also fits SABR to each expiry. Given that day's
    fair surface, it sets the market's density and local vol beside the model's, and fits the
    leverage function that closes the gap.
    """
    t = np.geomspace(1 / 365, spec.max_maturity, _MATURITIES)[:, None]
    deviation = heston_implied_vol(params, 0.0, t) * np.sqrt(t)
    k = _DEVIATIONS * deviation
    grid = {
        "maturity": t,
        "deviations": _DEVIATIONS,
        "log_moneyness": k,
        "implied_vol": heston_implied_vol(params, k, t),
        "local_vol": local_vol(params, k, t),
    }
    surface = pd.DataFrame({name: np.broadcast_to(a, k.shape).ravel() for name, a in grid.items()})

    near = np.array([-0.02, 0.0, 0.02]) * deviation
    money = pd.DataFrame({"maturity": t.ravel()})
    for name, function in ("implied", heston_implied_vol), ("local", local_vol):
        below, money[f"{name}_vol"], above = function(params, near, t).T
        money[f"{name}_skew"] = (above - below) / (2 * near[:, 2])
    skewed = money["implied_skew"].abs() > 1e-3
    money["skew_ratio"] = money["local_skew"] / money["implied_skew"].where(skewed)

    maturity = spec.reprice_maturity
    strikes = _REPRICED * heston_implied_vol(params, 0.0, maturity) * math.sqrt(maturity)
    repriced = reprice(params, strikes, maturity, spec.n_paths, spec.n_steps, spec.seed)
    if quotes is None:
        quotes = sabr = pd.DataFrame()
    else:
        quotes, sabr = compare_with_sabr(params, quotes, spec.sabr_beta)
    market = pd.DataFrame() if fair is None else compare_with_market(params, fair)
    leverage = _NO_SURFACE if fair is None else fitted_leverage(params, fair, spec.max_maturity)
    return LocalVolResult(params, spec, surface, money, repriced, quotes, sabr, market, leverage)
