"""Heston and Heston++ paths, by full-truncation Euler (Lord, Koekkoek and van Dijk, 2010)."""

from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.pricing.displacement import DisplacementLike, displacement_at
from vol_assets.pricing.inputs import finite, positive
from vol_assets.pricing.params import ParamsLike, as_model

TRADING_DAYS = 252  # in a year
MAX_PATH_DAYS = 20_000_000  # 320 MB of paths


class Paths(NamedTuple):
    """Each trading day's close, today's first, shaped (day, path)."""

    spot: Floats
    variance: Floats


def _daily_steps(displacement: DisplacementLike, n_days: int) -> Floats:
    if displacement is None:
        return np.zeros(n_days)
    phi = np.atleast_1d(displacement_at(displacement, np.arange(1, n_days + 1) / TRADING_DAYS))
    if phi.shape != (n_days,):
        raise ValueError(f"displacement must be a function of years, or φ on each of {n_days} days")
    steps = np.diff(phi, prepend=0.0)
    if steps.min() < -1e-12:
        raise ValueError("displacement is a total variance, so it must never fall")
    return steps.clip(0)


def simulate_paths(
    params: ParamsLike,
    n_paths: int,
    n_days: int,
    *,
    steps_per_day: int = 16,
    spot: float = 100.0,
    rate: float = 0.0,
    seed: int = 0,
    displacement: DisplacementLike = None,
) -> Paths:
    """Simulate under the pricing measure, with no dividends.

    The scheme's variance may dip below zero, and counts as zero while it is there. The spot steps
    in logs, so that its discounted value is a martingale at any step size.

    `displacement` makes the model Heston++: φ as a function of years, such as a fit's
    `displacement`, or its value at each day's close. `variance` stays Heston's part alone.
    """
    if min(n_paths, n_days, steps_per_day) < 1:
        raise ValueError("n_paths, n_days and steps_per_day must each be at least 1")
    if n_paths * n_days > MAX_PATH_DAYS:
        raise ValueError(f"n_paths times n_days may be {MAX_PATH_DAYS:,} at most")
    rng, (p, displacement) = np.random.default_rng(seed), as_model(params, displacement)
    added = _daily_steps(displacement, n_days)
    dt = 1 / (TRADING_DAYS * steps_per_day)
    paths = Paths(np.empty((n_days + 1, n_paths)), np.empty((n_days + 1, n_paths)))
    paths.spot[0], paths.variance[0] = positive("spot", spot), p.v0
    growth, v = finite("rate", rate) / TRADING_DAYS, np.full(n_paths, float(p.v0))
    for day in range(1, n_days + 1):
        integrated, shared = np.zeros(n_paths), np.zeros(n_paths)
        for _ in range(steps_per_day):
            step = np.maximum(v, 0.0) * dt
            shock = np.sqrt(step) * rng.standard_normal(n_paths)
            v += p.kappa * (p.theta * dt - step) + p.xi * shock
            integrated += step
            shared += shock
        # Given the variance's path, the spot's own shocks of a day sum to a single normal.
        own = np.sqrt((1 - p.rho**2) * integrated + added[day - 1]) * rng.standard_normal(n_paths)
        move = growth - (integrated + added[day - 1]) / 2 + p.rho * shared + own
        paths.spot[day], paths.variance[day] = paths.spot[day - 1] * np.exp(move), v.clip(0)
    return paths
