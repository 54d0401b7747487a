"""The market's density and local vol, read from the fair surface, beside Heston's."""

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.fair.surface import FairSurface
from vol_assets.pricing.heston import heston_price
from vol_assets.pricing.params import HestonParams
from vol_assets.studies.local_vol.dupire import local_vol

_DEVIATIONS = np.linspace(-5.0, 3.0, 161)  # strikes, in at-the-money standard deviations
_STRIKE_STEP = 0.01  # of a deviation, for the second difference of prices


def compare_with_market(params: HestonParams, fair: FairSurface) -> pd.DataFrame:
    """A row for each quoted expiry and each of a range of strikes.

    The columns are maturity, deviations, log_moneyness and probability, which is the market's for
    the strike's cell, and market_ and heston_ density and local_vol. A density is that of
    ln(price / forward). Local vols are taken halfway back to the expiry before, at
    `local_vol_time`, since quotes only tell their average between two expiries.
    """
    t = fair.maturities[:, None]
    halfway = t - np.diff(t, axis=0, prepend=0.0) / 2
    deviation = fair.implied_vol(0.0, t) * np.sqrt(t)
    k = _DEVIATIONS * deviation
    density = fair.density(k, t)
    columns = {
        "maturity": t,
        "local_vol_time": halfway,
        "deviations": _DEVIATIONS,
        "log_moneyness": k,
        "probability": density * np.gradient(k, axis=1),
        "market_density": density,
        "heston_density": heston_density(params, k, t, _STRIKE_STEP * deviation),
        "market_local_vol": fair.local_vol(k, halfway),
        "heston_local_vol": local_vol(params, k, halfway),
    }
    return pd.DataFrame({name: np.broadcast_to(a, k.shape).ravel() for name, a in columns.items()})


def heston_density(params: HestonParams, k: Floats, t: Floats, step: Floats) -> Floats:
    """The strike times the price's second derivative in it, by differences of relative `step`."""
    strike = np.exp(k)
    below, at, above = (
        heston_price(params, 1.0, strike * (1 + side * step), t, k >= 0) for side in (-1, 0, 1)
    )
    return np.maximum(below - 2 * at + above, 0.0) / (strike * step**2)


def gaps(market: pd.DataFrame) -> dict[str, float]:
    """How far Heston is from the market, on average over the expiries and by probability."""
    weight = market["probability"] / market["probability"].sum()
    vol_gap = (market["heston_local_vol"] - market["market_local_vol"]).abs()
    missing = (1 - market["heston_density"] / market["market_density"]).clip(lower=0)
    return {
        "local_vol_gap": float((weight * vol_gap).sum() / weight[vol_gap.notna()].sum()),
        "misplaced_probability": float((weight * missing).sum()),
    }
