"""Draws from the domain."""

from collections.abc import Callable

import numpy as np
import scipy  # loads scipy.stats, which is slow to import, only when it is used

from vol_assets.arrays import Floats
from vol_assets.surrogate.domain import DOMAIN


def even_draws(n: int, rng: np.random.Generator) -> Floats:
    """A Latin hypercube of rows (κ, θ, ξ, ρ, v0, T)."""
    return DOMAIN.from_unit(scipy.stats.qmc.LatinHypercube(6, seed=rng).random(n))


def edge_draws(n: int, rng: np.random.Generator) -> Floats:
    """A Latin hypercube pushed outwards, where errors gather: 18% of values lie on a face."""
    unit = 0.5 - 0.52 * np.cos(np.pi * scipy.stats.qmc.LatinHypercube(6, seed=rng).random(n))
    return DOMAIN.from_unit(np.clip(unit, 0.0, 1.0))


def outer_draws(n: int, rng: np.random.Generator) -> Floats:
    """Where arbitrage hides: half are `edge_draws`, and half have most parameters on a face."""
    near_faces, unit = edge_draws(n // 2, rng), rng.random((n - n // 2, 6))
    unit[:, :5] = np.clip(4 * unit[:, :5] - 1.5, 0.0, 1.0)
    unit[:, 5] = np.minimum(1.3 * unit[:, 5], 1.0)  # and often the longest maturity
    return np.vstack([near_faces, DOMAIN.from_unit(unit)])


def climb(
    unit: Floats, score: Callable[[Floats], Floats], rounds: int, rng: np.random.Generator
) -> Floats:
    """Move each point of the unit cube uphill, by random steps of every size.

    The worst arbitrage lies on narrow ridges, which random draws alone miss by a factor of ten.
    """
    best = score(unit)
    for _ in range(rounds):
        size = np.exp(rng.uniform(np.log(0.003), np.log(0.2), (len(unit), 1)))
        step = size * rng.normal(size=unit.shape) * (rng.random(unit.shape) < 0.5)
        tried = np.clip(unit + step, 0.0, 1.0)
        scores = score(tried)
        unit, best = np.where((scores > best)[:, None], tried, unit), np.maximum(scores, best)
    return unit
