"""The pricing equation of one product, solved back in time on a grid.

The grid is in the share's price itself, so that a barrier stays in one place on it. A dividend
moves the price by the ratio of the forwards after and before it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import kernel
from vol_assets.exotics import adi
from vol_assets.exotics.leverage import Dynamics
from vol_assets.exotics.market import INSTANT
from vol_assets.exotics.mesh import subdivided

_SPACING = 0.25  # on the coarsest grid, as a share of the distance from the spot
_CORES = np.array([0.3, 0.08])  # prices are even within so many deviations of spot and barrier
_STEPS = 16  # of the coarsest grid, and as many again times the root of the years
_CLOCK_WEIGHTS = (2, 2, 3)  # of the root of the time, the total vol and the root of the time left
_DAMPED_SHARE = 0.1  # of the first step, which is taken apart and damped
_NEGLIGIBLE = 1e-6  # an option's price, over the lesser of strike and forward and the total vol
_SAMPLES = 8  # of the leverage, in a cell of the coarsest grid
_TINY = 1e-30
_LEAST_DIVIDEND = 1e-6  # as a share of the forward

# Changes layers of values, shaped (layer, price, variance), at the time that has this index.
Rule = Callable[[int, Floats], None]


class Watch(NamedTuple):
    """A barrier that has not been hit."""

    level: float
    is_up: bool
    closes: Floats | None  # the times at which it counts, or None if it always does


class Grid:
    """Prices and times that stay as they are when the market moves, so that differences are smooth.

    `dates` are the times at which the product may pay. The last is its expiry.
    """

    def __init__(self, model: Dynamics, fineness: int, dates: Floats, watch: Watch | None) -> None:
        closes = dates if watch is None or watch.closes is None else watch.closes
        self.watch, self.times = watch, _times(model, fineness, np.union1d(dates, closes))
        self.x, self.barrier = _log_spots(model, fineness, dates[-1], watch)
        spots = np.exp(self.x)
        self.spots, self._cells = spots[:, None], np.gradient(spots)[:, None]
        self.u, self.one = model.variance.nodes(self.times, fineness)
        self.samples = max(_SAMPLES // fineness, 1)
        first, second = adi.derivatives(spots)
        self.units = np.array([second * spots**2 / 2, first * spots, first * spots])

    def steps_at(self, dates: Floats) -> list[int]:
        return list(np.searchsorted(self.times, dates - 3 * INSTANT))

    # These two average a jump and a kink over the cells on either side of each node. A price then
    # depends smoothly on where a level falls between the nodes.
    def above(self, level: float) -> Floats:
        d = np.clip((self.spots - level) / self._cells, -1, 1)
        return np.asarray(0.5 + d - d * np.abs(d) / 2)

    def payoff(self, strike: float, is_call: bool) -> Floats:
        gain, cell = (self.spots - strike) * (1 if is_call else -1), self._cells
        return np.asarray(gain.clip(0) + cell * (1 - np.abs(gain) / cell).clip(0) ** 3 / 6)


class Equation:
    """One model's pricing equation on a grid. Values are discounted to today."""

    def __init__(self, grid: Grid, model: Dynamics) -> None:
        self.grid, self.market, times = grid, model.market, grid.times
        self.discounts = self.market.discount(times)
        self._in_variance = model.variance.stencils(self.market.clock(times), grid.u)
        before, after = np.log(self.market.forward([times, times + 4 * INSTANT]))
        self._drops = np.where(before - after > _LEAST_DIVIDEND, after - before, 0.0)[:-1]
        drift = np.diff(before) - self._drops
        leverage = model.mesh.k, model.accrued_between(times)
        accrued = _cell_means(grid.x, before[1:] - drift / 2, *leverage, grid.samples)
        sizes = np.stack([accrued, drift[:, None] + 0 * accrued, np.sqrt(accrued)], axis=1)
        self._in_price = sizes[:, :, None] * grid.units

    def roll_back(
        self, last: Sequence[Floats], rule: Rule | None = None, knock_out: bool = False
    ) -> Floats:
        """Today's value of each layer, which is `last` at expiry and follows `rule` at each time.

        With `knock_out`, the layers are worth nothing once the barrier is hit.
        """
        grid, in_price, count = self.grid, self._in_price, len(self.grid.x)
        low, high, dead, watched = 0, count, slice(0), set()
        if knock_out and (watch := grid.watch):
            dead = slice(grid.barrier, count) if watch.is_up else slice(grid.barrier + 1)
            watched = set(grid.steps_at(grid.times if watch.closes is None else watch.closes))
            if watch.closes is None:  # the grid ends at the barrier
                low, high = (0, grid.barrier + 1) if watch.is_up else (grid.barrier, count)
                in_price = in_price[..., low:high].copy()
                in_price[..., [0, -1]] = 0

        fields = np.array([adi.field(count, len(grid.u))] * len(last))
        layers, live = fields[:, 1:-1], [field[low : high + 2] for field in fields]
        layers[:], work, x = last, adi.workspace(live[0]), grid.x[low:high]
        for step in reversed(range(len(grid.times))):
            if step < len(in_price):
                for values in live:
                    stencils = in_price[step], self._in_variance[step]
                    adi.step_back(values, *stencils, grid.u, step == 0, work)
                if self._drops[step]:
                    layers[:, low:high] = _read(x, layers[:, low:high], x + self._drops[step])
            if rule:
                rule(step, layers)
            if step in watched:
                layers[:, dead] = 0
        return _read(x, layers[:, low:high], np.log([self.market.spot]))[:, 0, grid.one]


@kernel
def _cell_means(x: Floats, log_forwards: Floats, k: Floats, accrued: Floats, parts: int) -> Floats:
    """Each step's λ²·Δt around each node, from `parts` samples in each cell.

    The mean is harmonic, since the time that a path takes to cross a cell adds up as 1 / variance.
    """
    means = np.empty((len(accrued), len(x)))
    for step in range(len(accrued)):
        j, before = 0, 0.0
        for i in range(len(x) - 1):
            left = right = 0.0
            for part in range(parts):
                share = (part + 0.5) / parts
                at = x[i] + share * (x[i + 1] - x[i]) - log_forwards[step]
                while j < len(k) - 2 and k[j + 1] < at:
                    j += 1
                along = min(max((at - k[j]) / (k[j + 1] - k[j]), 0.0), 1.0)
                slow = 1 / ((1 - along) * accrued[step, j] + along * accrued[step, j + 1] + _TINY)
                left, right = left + (1 - share) * slow, right + share * slow
            means[step, i], before = parts / (before + left), right
        means[step, -1] = 0  # the ends don't diffuse
    return means


def _read(x: Floats, layers: Floats, at: Floats) -> Floats:
    """The cubic through the four nearest nodes."""
    at = at.clip(x[0], x[-1])
    near = np.clip(np.searchsorted(x, at) - 2, 0, len(x) - 4)[:, None] + np.arange(4)
    powers = (x[near] - at[:, None])[:, :, None] ** np.arange(4)
    return np.asarray(np.einsum("pn,lpnv->lpv", np.linalg.inv(powers)[:, 0], layers[:, near]))


def _times(model: Dynamics, fineness: int, dates: Floats) -> Floats:
    """Steps fall on the dates and the dividends. They shorten towards today and towards expiry."""
    mesh, end, ex_times = model.mesh, dates[-1], model.market.fair.carry.ex_times
    dates = np.unique(np.concatenate([[0], dates, ex_times[ex_times < end].clip(0)]))
    dates = dates[np.diff(dates, prepend=-1) > 2 * INSTANT]
    angle = np.linspace(0, np.pi / 2, 129)
    t = end * np.sin(angle) ** 2
    vol = np.interp(t, mesh.times, mesh.total_vols)
    clock = np.average([np.sin(angle), vol / vol[-1], 1 - np.cos(angle)], 0, _CLOCK_WEIGHTS)
    # A date may leave a jump in the values, which a single step would turn into ripples.
    coarsest = subdivided(dates, t, _STEPS * (1 + np.sqrt(end)) * clock, least=2)
    steps = np.arange((len(coarsest) - 1) * fineness + 1) / fineness
    ticks = np.interp(steps, np.arange(len(coarsest)), np.interp(coarsest, t, clock))
    times = np.interp(ticks, clock, t)
    times[::fineness] = coarsest
    return np.insert(times, 1, _DAMPED_SHARE * times[1])


def _log_spots(
    model: Dynamics, fineness: int, end: float, watch: Watch | None
) -> tuple[Floats, int]:
    """The nodes, which crowd at the spot and the barrier, and the first that hits the barrier.

    A barrier is on a node, or midway between two if it counts only at the closes.
    """
    k, fair = model.mesh.k, model.market.fair
    vol = np.interp(end, model.mesh.times, model.mesh.total_vols)
    worth = fair.distribution.at(k, 0 * k + end).log_price - np.minimum(k, 0)
    spot, drift = np.log(fair.spot), np.log(fair.forward(end) / fair.spot)
    reach = k[worth > np.log(_NEGLIGIBLE * vol)][[0, -1]] + np.sort([0, drift])
    low, high = spot + reach + [-vol, vol]
    # A barrier that is out of reach may as well be just out of reach.
    level = np.clip(np.log(watch.level), low + vol / 2, high - vol / 2) if watch else spot
    centres, cores = np.array([spot, level]), _CORES * vol
    x = np.unique((centres + np.sinh(np.linspace(-10, 10, 801))[:, None] * cores).clip(low, high))
    z = np.arcsinh((x[:, None] - centres) / cores) @ [1, 0.6 * bool(watch)] * fineness / _SPACING
    z -= np.interp(level, x, z)
    if watch and watch.closes is not None:
        z -= 0.5 if watch.is_up else -0.5
    places = np.arange(min(np.ceil(z[0]), 0), max(z[-1], 1))
    return np.interp(places, z, x), int(-places[0])
