"""SABR fitted to each expiry on its own: a yardstick for Heston's fit of them all at once."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.inputs import positive
from vol_assets.pricing.params import HestonParams
from vol_assets.pricing.sabr import SabrParams, sabr_implied_vol

MIN_QUOTES = 5  # three parameters pass through three quotes, whatever they are
_BOUNDS = ([-10.0, 0.0, -0.999], [3.0, 100.0, 0.999])  # ln(α / F^(1 − β)), ν, ρ
_STARTING_RHOS = (-0.6, 0.3)


def fit_sabr(
    forward: float, strike: ArrayLike, maturity: float, implied_vol: ArrayLike, *, beta: float = 1.0
) -> SabrParams:
    """Fit α, ν and ρ to one expiry's vols by least squares. A smile cannot tell β from ρ."""
    from scipy.optimize import least_squares  # slow to import

    strike, vol = positive("strike", strike), positive("implied_vol", implied_vol)
    forward, maturity = float(positive("forward", forward)), float(positive("maturity", maturity))
    if strike.shape != vol.shape or vol.ndim != 1:
        raise ValueError(f"mismatched lengths: {strike.shape} strikes and {vol.shape} vols")
    if len(vol) < MIN_QUOTES:
        raise ValueError(f"too few quotes: a SABR fit takes {MIN_QUOTES}, got {len(vol)}")
    if np.median(vol) > 5:
        raise ValueError("implied_vol looks like percent: give 20% as 0.2")

    def to_params(x: Floats) -> SabrParams:
        return SabrParams(math.exp(x[0]) * forward ** (1 - beta), beta, float(x[1]), float(x[2]))

    def residuals(x: Floats) -> Floats:
        """The expansion gives NaN where its vol has fallen through zero, which counts as zero."""
        return np.nan_to_num(sabr_implied_vol(to_params(x), forward, strike, maturity)) - vol

    level = math.log(vol[np.abs(strike - forward).argmin()])
    starts = (np.clip([level, 0.7 / math.sqrt(maturity), rho], *_BOUNDS) for rho in _STARTING_RHOS)
    fits = [least_squares(residuals, x, bounds=_BOUNDS, x_scale="jac", gtol=1e-14) for x in starts]
    return to_params(min(fits, key=lambda fit: fit.cost).x)


def compare_with_sabr(
    params: HestonParams, quotes: pd.DataFrame, beta: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The quotes with the columns heston_vol and sabr_vol, and a row for each expiry.

    `quotes` is as in `Surface`. Expiries with under `MIN_QUOTES` quotes are left out of both.
    """
    quotes = quotes[quotes.groupby("maturity")["strike"].transform("size") >= MIN_QUOTES]
    quotes = quotes.reset_index(drop=True).assign(sabr_vol=np.nan)
    quotes["heston_vol"] = heston_implied_vol(params, quotes["log_moneyness"], quotes["maturity"])
    rows = []
    for maturity, smile in quotes.groupby("maturity"):
        forward = smile["forward"].iloc[0]
        strike = forward * np.exp(smile["log_moneyness"])
        sabr = fit_sabr(forward, strike, maturity, smile["implied_vol"], beta=beta)
        quotes.loc[smile.index, "sabr_vol"] = sabr_implied_vol(sabr, forward, strike, maturity)
        rows.append(
            {"expiry": smile["expiry"].iloc[0], "maturity": maturity, "n_quotes": len(smile)}
            | {"alpha": sabr.alpha, "nu": sabr.nu, "rho": sabr.rho}
            | fit_errors(quotes.loc[smile.index])
        )
    return quotes, pd.DataFrame(rows)


def fit_errors(quotes: pd.DataFrame) -> dict[str, float]:
    """Root mean squares in bp: each model's error, and half the bid-ask spread."""
    gaps = {
        "heston_rmse_bp": quotes["heston_vol"] - quotes["implied_vol"],
        "sabr_rmse_bp": quotes["sabr_vol"] - quotes["implied_vol"],
        "half_spread_bp": (quotes["ask_vol"] - quotes["bid_vol"]) / 2,
    }
    return {name: 1e4 * math.sqrt(np.mean(gap.to_numpy() ** 2)) for name, gap in gaps.items()}
