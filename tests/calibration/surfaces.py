"""Surfaces, routes and an independent solver for the calibration's tests."""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from vol_assets import HestonParams, heston_implied_vol
from vol_assets.pricing.params import LOWER, PARAM_NAMES, UPPER

SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)
CALM = HestonParams(kappa=2, theta=0.05, xi=1, rho=-0.7, v0=0.03)
MATURITIES = (0.05, 0.15, 0.4, 1, 2)
ROUTES = {"unaudited": {"audit": False}, "audited": {}, "exact": {"engine": "exact"}}


def surface(p=SPY, maturities=MATURITIES, noise_bp=0, seed=0, z=(-2.5, 1.2), phi=None, strikes=15):
    maturity = np.repeat(maturities, strikes)
    k = np.tile(np.linspace(*z, strikes), len(maturities)) * np.sqrt(p.v0 * maturity)
    noise = np.random.default_rng(seed).normal(0, noise_bp * 1e-4, len(k))
    phi = None if phi is None else np.repeat(phi, strikes)
    return k, maturity, heston_implied_vol(p, k, maturity, displacement=phi) + noise


def real_surface(shared, name):
    table = pd.read_csv(shared / f"reference/surfaces/{name}.csv").to_dict("series")
    return table["log_moneyness"], table["days"] / 365, table["implied_vol"]


def exact_rmse_bp(fit, k, maturity, vol):
    return np.sqrt(np.mean((fit.implied_vol(k, maturity) - vol) ** 2)) * 1e4


def scipy_fit(quotes, weights=None, fixed=None, bounds=None, extra=None, displaced=False):
    """The parameters and RMSE in bp that SciPy reaches on the exact pricer.

    `extra` gives more residuals from the parameters. A displaced fit has a step for each expiry.
    """
    (k, maturity, vol), fixed, bounds = quotes, fixed or {}, bounds or {}
    weights = np.ones(len(k)) if weights is None else weights
    free = [name for name in PARAM_NAMES if name not in fixed]
    expiries, smile = np.unique(maturity, return_inverse=True)
    limits = dict(zip(PARAM_NAMES, zip(LOWER, UPPER, strict=True), strict=True))
    limits |= ({"rho": (-1, 1)} if displaced else {}) | bounds
    steps = len(expiries) if displaced else 0
    low, high = np.array([limits[name] for name in free] + [(0, 1)] * steps).T

    def params(values):
        return HestonParams(**fixed, **dict(zip(free, values, strict=False)))

    def errors(values):
        phi = np.cumsum(values[len(free) :])[smile] if displaced else None
        model = heston_implied_vol(params(values), k, maturity, displacement=phi)
        return np.sqrt(weights / weights.sum()) * (model - vol)

    def residuals(values):
        return np.append(errors(values), extra(params(values)) if extra else [])

    first = np.clip([getattr(SPY, name) for name in free] + [1e-4] * steps, low, high)
    found = least_squares(
        residuals, first, bounds=(low, high), x_scale="jac", gtol=1e-15, ftol=1e-14, xtol=1e-14
    )
    return params(found.x), np.linalg.norm(errors(found.x)) * 1e4
