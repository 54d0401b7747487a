"""Heston paths by the full-truncation Euler scheme (Lord, Koekkoek and van Dijk, 2010)."""

import math
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.pricing.inputs import finite, positive
from vol_assets.pricing.params import HestonParams

TRADING_DAYS = 252  # in a year
MAX_PATH_DAYS = 20_000_000  # 320 MB of paths


class Paths(NamedTuple):
    """Each trading day's close, today's first, shaped (day, path)."""

    spot: Floats
    variance: Floats


def check_size(n_paths: int, n_days: int) -> None:
    if n_paths * n_days > MAX_PATH_DAYS:
        raise ValueError(f"n_paths times n_days may be {MAX_PATH_DAYS:,} at most")


def simulate_paths(
    params: HestonParams,
    n_paths: int,
    n_days: int,
    *,
    steps_per_day: int = 16,
    spot: float = 100.0,
    rate: float = 0.0,
    seed: int = 0,
) -> Paths:
    """Simulate under the pricing measure, with no dividends.

    The scheme's variance may dip below zero, and counts as zero while it is there. The spot steps
    in logs, so that its discounted value is a martingale at any step size.
    """
    if min(n_paths, n_days, steps_per_day) < 1:
        raise ValueError("n_paths, n_days and steps_per_day must each be at least 1")
    check_size(n_paths, n_days)
    rng, p = np.random.default_rng(seed), params
    dt, independent = 1 / (TRADING_DAYS * steps_per_day), math.sqrt(1 - p.rho**2)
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
        own = np.sqrt(integrated) * rng.standard_normal(n_paths)
        move = growth - integrated / 2 + p.rho * shared + independent * own
        paths.spot[day], paths.variance[day] = paths.spot[day - 1] * np.exp(move), v.clip(0)
    return paths
