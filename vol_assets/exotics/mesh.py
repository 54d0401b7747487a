"""The dates and prices on which a leverage function is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.exotics.market import INSTANT, Market

_STEPS_PER_ROOT_YEAR = 50  # of the coarsest mesh, as the next two are
_STEPS_PER_E_FOLD = 2  # of the variance, which count in the first days
_SPACING = 0.11  # between prices, as a share of their distance from the forward
_FIRST_STEP = 1 / 300  # of the time to the first expiry
_CORE = 0.5  # prices are evenly spaced within this many standard deviations of the forward
_WEEK = 7 / 365
_NEGLIGIBLE = 1e-8  # an option's price, over the lesser of strike and forward and the total vol
_FARTHEST = 12.0  # ln(price / forward)


def subdivided(dates: Floats, times: Floats, clock: Floats, least: int = 1) -> Floats:
    """`dates` with steps between them, even on a `clock` that is known at `times`."""
    ticks = np.interp(dates, times, clock)
    counts = np.maximum(np.ceil(np.diff(ticks) - 0.01).astype(int), least)
    places = np.append(0, np.cumsum(counts))
    steps = np.interp(np.interp(np.arange(places[-1] + 1), places, ticks), clock, times)
    steps[places] = dates
    return steps


@dataclass(frozen=True, eq=False)
class Mesh:
    """As the density widens, the mesh takes in farther prices and drops crowded near ones."""

    times: Floats  # from 0, with every expiry among them
    total_vols: Floats  # at the money, at each time
    k: Floats  # ln(price / forward) of all the nodes, spaced by sinh, with 0 among them
    stages: list[tuple[int, Ints]]  # a first step, and the nodes in use from then on
    fineness: int  # the nodes in each direction, as a multiple of the coarsest mesh's

    def __iter__(self) -> Iterator[tuple[range, Ints]]:
        ends = [*self.stages, (len(self.times) - 1, self.stages[-1][1])]
        return ((range(first, end), nodes) for (first, nodes), (end, _) in pairwise(ends))

    def halved(self) -> "Mesh":
        """The same dates with every other price, and half as many variances."""
        stages = []
        for first, nodes in self.stages:
            stages.append((first, nodes[int(np.searchsorted(self.k[nodes], 0.0)) % 2 :: 2]))
        return replace(self, stages=stages, fineness=self.fineness // 2)


def build_mesh(market: Market, horizon: float, fineness: int) -> Mesh:
    expiries = market.fair.maturities
    expiries = np.append(expiries[expiries < horizon - INSTANT], horizon)
    times = np.append(0.0, _times(market, expiries, fineness))
    total_vols = market.total_vol(times)
    core = _CORE * market.total_vol(min(expiries[0], _WEEK))[0]
    reach = int(np.arcsinh(_FARTHEST / core) * fineness / _SPACING)
    index = np.arange(-reach, reach + 1)
    k = core * np.sinh(index * _SPACING / fineness)

    # A new stage begins each time that the total vol doubles.
    width = 2 ** np.floor(np.log2(_CORE * total_vols[1:] / core))
    firsts = np.unique(np.maximum.accumulate(width), return_index=True)[1]
    lasts = np.append(firsts[1:], len(width))
    worth = market.prices(k, times[lasts]) / np.exp(np.minimum(k, 0)) / total_vols[lasts, None]
    stages = []
    for first, reached in zip(firsts, worth > _NEGLIGIBLE, strict=True):
        crowding = np.hypot(k, max(width[first], 1) * core) / np.hypot(k, core)
        kept = index % 2 ** np.log2(crowding).astype(int) == 0
        stages.append((int(first), np.flatnonzero(kept & (reached | (np.abs(index) <= 8)))))
    return Mesh(times, total_vols, k, stages, fineness)


def _times(market: Market, expiries: Floats, fineness: int) -> Floats:
    """Steps are even in √t, and shorter where variance accrues fast, as it does over earnings."""
    dates = np.append(expiries[0] * _FIRST_STEP, expiries)
    t = np.union1d(dates, np.geomspace(dates[0], dates[-1], 200)[1:-1])
    vol = market.total_vol(t)
    root_years = np.maximum(np.diff(np.sqrt(t)), np.diff(vol) * np.sqrt(t[-1]) / vol[-1])
    e_folds = 2 * np.diff(np.log(vol))
    ticks = np.maximum(_STEPS_PER_ROOT_YEAR * root_years, _STEPS_PER_E_FOLD * e_folds)
    return subdivided(dates, t, fineness * np.append(0, np.cumsum(ticks)), least=fineness)
