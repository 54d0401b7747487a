"""Dupire's local vol from an implied vol surface, and Monte Carlo prices under it.

Gatheral's form (The Volatility Surface, 2006) is in the total variance w(k, T) = σ²·T at
k = ln(strike / forward), with primes for derivatives in k:

    σ_local² = (∂w/∂T) / (1 − k·w′/w + (k²/w² − 1/w − 1/4)·w′²/4 + w″/2).
"""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.pricing.black import black_implied_vol, black_vega
from vol_assets.pricing.contour import (
    BY_MATURITY,
    BY_STRIKE,
    BY_STRIKE_TWICE,
    LOG_PRICE,
    price_smiles,
)
from vol_assets.pricing.heston import heston_implied_vol, heston_price
from vol_assets.pricing.inputs import finite, positive
from vol_assets.pricing.params import HestonParams
from vol_assets.pricing.smiles import group_smiles

VolSurface = Callable[[Floats, Floats], ArrayLike]

# Central differences, at steps that balance truncation against an exact pricer's rounding.
_STRIKE_STEP = 1e-3  # of the total vol
_TIME_STEP = 1e-4  # of the maturity
# Where the simulation looks local vol up, in at-the-money deviations: densest near the money.
_LOOKUP = 0.3 * np.sinh(np.linspace(-5.0, 4.5, 191))
_UNREACHED = 1e-9  # no path ends beyond a strike priced under this, as some are when ρ nears ±1


def local_vol(
    surface: HestonParams | VolSurface, log_moneyness: ArrayLike, maturity: ArrayLike
) -> Floats:
    """The vol at time `maturity` and spot = forward·e^log_moneyness. Arrays broadcast.

    `surface` is a Heston model, priced exactly, or a function of arrays (log_moneyness, maturity)
    that gives implied vols, smooth and in double precision. The result is NaN where the surface
    holds arbitrage: where the denominator isn't positive, or the total variance falls with time.
    """
    k, t = finite("log_moneyness", log_moneyness), positive("maturity", maturity)
    if isinstance(surface, HestonParams):
        growth, denominator = _heston_terms(surface, k, t)
    else:
        growth, denominator = _differenced_terms(surface, *np.broadcast_arrays(k, t))
    return np.sqrt(growth / np.where((denominator > 0) & (growth >= 0), denominator, np.nan))


def _heston_terms(params: HestonParams, k: Floats, t: Floats) -> tuple[Floats, Floats]:
    """The formula's numerator and denominator, from the pricer's own derivatives of the price c.

    Up to a common positive factor, the numerator is 2·∂c/∂T and the denominator c″ − c′.
    """
    smiles = group_smiles(k, t)
    c = price_smiles(*smiles.for_each(params.to_array()[None]), BY_STRIKE_TWICE + 1)
    c = smiles.restore(np.where(np.isfinite(c[LOG_PRICE]), c, np.nan))
    return 2 * c[BY_MATURITY], c[BY_STRIKE_TWICE] - c[BY_STRIKE]


def _differenced_terms(surface: VolSurface, k: Floats, t: Floats) -> tuple[Floats, Floats]:
    def variance(k: Floats, t: Floats) -> Floats:
        return np.square(surface(k, t)) * t

    w = variance(k, t)
    w = np.where(w > 0, w, np.nan)
    dk, dt = _STRIKE_STEP * np.sqrt(np.nan_to_num(w, nan=1.0)), _TIME_STEP * t
    below, above = variance(k - dk, t), variance(k + dk, t)
    slope, bend = (above - below) / (2 * dk), (above - 2 * w + below) / dk**2
    growth = (variance(k, t + dt) - variance(k, t - dt)) / (2 * dt)
    return growth, 1 - k * slope / w + ((k / w) ** 2 - 1 / w - 1 / 4) * slope**2 / 4 + bend / 2


def reprice(
    params: HestonParams, k: Floats, maturity: float, n_paths: int, n_steps: int, seed: int
) -> pd.DataFrame:
    """Vanillas' implied vols from paths under the model's local vol, beside the model's own.

    Columns: log_moneyness, heston_vol, simulated_vol, error_bp and std_error_bp.
    """
    rng, x = np.random.default_rng(seed), np.zeros(n_paths)
    times = maturity * np.linspace(0, 1, n_steps + 1) ** 1.5  # local vol is steepest at first
    for t, dt in zip((times[1:] + times[:-1]) / 2, np.diff(times), strict=True):
        nodes = _LOOKUP * heston_implied_vol(params, 0.0, t) * math.sqrt(t)
        vols = local_vol(params, nodes, t)
        known = np.isfinite(vols)
        deviation = np.interp(x, nodes[known], vols[known]) * math.sqrt(dt)
        x += deviation * (rng.standard_normal(n_paths) - deviation / 2)

    k = k[heston_price(params, 1.0, np.exp(k), maturity, k >= 0) > _UNREACHED]
    exact = heston_implied_vol(params, k, maturity)
    spot, strike, is_call = np.exp(x), np.exp(k), k >= 0
    price, error = np.transpose([_mean_payoff(spot, each) for each in strike])
    simulated = black_implied_vol(price, 1.0, strike, maturity, is_call)
    return pd.DataFrame(
        {
            "log_moneyness": k,
            "heston_vol": exact,
            "simulated_vol": simulated,
            "error_bp": (simulated - exact) * 1e4,
            "std_error_bp": error / black_vega(1.0, strike, maturity, exact) * 1e4,
        }
    )


def _mean_payoff(spot: Floats, strike: float) -> tuple[float, float]:
    """The out-of-the-money price and its standard error, with the spot as a control variate."""
    payoff = np.maximum(spot - strike if strike >= 1 else strike - spot, 0.0)
    hedged = payoff - np.cov(payoff, spot)[0, 1] / spot.var(ddof=1) * (spot - 1)
    return hedged.mean(), hedged.std(ddof=1) / math.sqrt(len(spot))
