"""Draws from the domain, and points of the unit cube, which `Domain.from_unit` maps onto it."""

from collections.abc import Callable

import numpy as np
import scipy  # loads scipy.stats, which is slow to import, only when it is used

from vol_assets.arrays import Floats
from vol_assets.pricing.params import MATURITY
from vol_assets.surrogate.domain import DOMAIN, Domain


def _hypercube(n: int, rng: np.random.Generator, domain: Domain) -> Floats:
    return scipy.stats.qmc.LatinHypercube(domain.size, seed=rng).random(n)


def even_draws(n: int, rng: np.random.Generator, domain: Domain = DOMAIN) -> Floats:
    """A Latin hypercube of draws."""
    return domain.from_unit(_hypercube(n, rng, domain))


def _edge_points(n: int, rng: np.random.Generator, domain: Domain) -> Floats:
    return np.clip(0.5 - 0.52 * np.cos(np.pi * _hypercube(n, rng, domain)), 0.0, 1.0)


def edge_draws(n: int, rng: np.random.Generator, domain: Domain = DOMAIN) -> Floats:
    """A Latin hypercube pushed outwards, where errors gather: 18% of values lie on a face."""
    return domain.from_unit(_edge_points(n, rng, domain))


def outer_points(n: int, rng: np.random.Generator, domain: Domain) -> Floats:
    """Where arbitrage hides: half lie as `edge_draws` do, and half mostly on faces."""
    near_faces, unit = _edge_points(n // 2, rng, domain), rng.random((n - n // 2, domain.size))
    unit[:, :MATURITY] = np.clip(4 * unit[:, :MATURITY] - 1.5, 0.0, 1.0)
    unit[:, MATURITY] = np.minimum(1.3 * unit[:, MATURITY], 1.0)  # and often the longest
    return np.vstack([near_faces, unit])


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
