"""The pricing equation of one product, solved back in time on a grid.

The grid is in the share's price itself, so that a barrier stays in one place on it. A dividend
moves the price by the ratio of the forwards after and before it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from vol_assets.arrays import Floats
from vol_assets.exotics import adi
from vol_assets.exotics.leverage import Dynamics
from vol_assets.exotics.market import INSTANT
from vol_assets.exotics.mesh import subdivided

_SPACING = 0.2  # on the coarsest grid, as a share of the distance from the spot
_CORES = np.array([0.15, 0.08])  # prices are even within so many deviations of spot and barrier
_STEPS = 16  # of the coarsest grid, and as many again times the root of the years
_DAMPED_SHARE = 0.1  # of the first step, which is taken apart and damped
_NEGLIGIBLE = 1e-6  # an option's price, over the lesser of strike and forward and the total vol
_LEAST_DIVIDEND = 1e-6  # as a share of the forward

# Changes layers of values, shaped (layer, price, variance), at the time that has this index.
Rule = Callable[[int, Floats], None]


class Watch(NamedTuple):
    """A barrier that has not been hit."""

    level: float
    is_up: bool
    closes: Floats | None  # the times at which it counts, or None if it always does


class Grid:
    """Values on it are discounted to today.

    Its prices and times are the same however the market is moved, so differences are smooth.
    """

    def __init__(self, model: Dynamics, fineness: int, dates: Floats, watch: Watch | None) -> None:
        """`dates` are the times at which the product may pay. The last is its expiry."""
        self._model, self._watch, market = model, watch, model.market
        closes = [] if watch is None or watch.closes is None else watch.closes
        self.times = times = _times(model, fineness, np.union1d(dates, closes))
        self.discounts = market.discount(times)
        self._x, self._barrier = _log_spots(model, fineness, dates[-1], watch)
        self.spots = np.exp(self._x)[:, None]
        self._u, self._one = model.variance.nodes(times, fineness)
        self._in_variance = model.variance.stencils(market.clock(times), self._u)

        before, after = np.log(market.forward([times, times + 4 * INSTANT]))
        self._drops = np.where(before - after > _LEAST_DIVIDEND, after - before, 0.0)[:-1]
        drift = np.diff(before) - self._drops
        rows = zip(before[1:] - drift / 2, model.accrued_between(times), strict=True)
        accrued = np.array([np.interp(self._x - log_f, model.mesh.k, row) for log_f, row in rows])
        spots = self.spots[:, 0]
        first, second = adi.derivatives(spots)
        sizes = np.stack([accrued, drift[:, None] + 0 * accrued, np.sqrt(accrued)], axis=1)
        units = np.array([second * spots**2 / 2, first * spots, first * spots])
        self._in_price = sizes[:, :, None] * units

    def steps_at(self, dates: Floats) -> list[int]:
        return list(np.searchsorted(self.times, dates - 3 * INSTANT))

    # These two average a jump and a kink over the cells on either side of each node. A price then
    # depends smoothly on where a level falls between the nodes.
    def above(self, level: float) -> Floats:
        d = np.clip((self.spots - level) / np.gradient(self.spots, axis=0), -1, 1)
        return np.asarray(0.5 + d - d * np.abs(d) / 2)

    def payoff(self, strike: float, is_call: bool) -> Floats:
        gain, cell = (self.spots - strike) * (1 if is_call else -1), np.gradient(self.spots, axis=0)
        return np.asarray(gain.clip(0) + cell * (1 - np.abs(gain) / cell).clip(0) ** 3 / 6)

    def roll_back(
        self, last: Sequence[Floats], rule: Rule | None = None, knock_out: bool = False
    ) -> Floats:
        """Today's value of each layer, which is `last` at expiry and follows `rule` at each time.

        With `knock_out`, the layers are worth nothing once the barrier is hit.
        """
        x, count = self._x, len(self._x)
        low, high, dead, watched, in_price = 0, count, np.s_[:0], set(), self._in_price
        if knock_out and (watch := self._watch):
            dead = np.s_[self._barrier :] if watch.is_up else np.s_[: self._barrier + 1]
            watched = set(
                range(len(self.times)) if watch.closes is None else self.steps_at(watch.closes)
            )
            if watch.closes is None:  # the grid ends at the barrier
                low, high = (0, self._barrier + 1) if watch.is_up else (self._barrier, count)
                in_price = in_price[..., low:high].copy()
                in_price[..., [0, -1]] = 0

        fields = np.array([adi.field(count, len(self._u))] * len(last))
        layers, live = fields[:, 1:-1], [field[low : high + 2] for field in fields]
        layers[:], work = last, adi.workspace(live[0])
        for step in reversed(range(len(self.times))):
            if step < len(in_price):
                for values in live:
                    stencils = in_price[step], self._in_variance[step]
                    adi.step_back(values, *stencils, self._u, step == 0, work)
                if self._drops[step]:
                    layers[:, low:high] = _read(
                        x[low:high], layers[:, low:high], x[low:high] + self._drops[step]
                    )
            if rule:
                rule(step, layers)
            if step in watched:
                layers[:, dead] = 0
        spot = np.log(self._model.market.spot)
        return _read(x[low:high], layers[:, low:high, self._one], spot)


def _read(x: Floats, layers: Floats, at: Floats) -> Floats:
    return np.asarray(CubicSpline(x, layers, axis=1)(np.clip(at, x[0], x[-1])))


def _times(model: Dynamics, fineness: int, dates: Floats) -> Floats:
    """Steps fall on the dates and the dividends, and are about even in the total vol."""
    mesh, end, ex_times = model.mesh, dates[-1], model.market.fair.carry.ex_times
    dates = np.unique(np.concatenate([[0], dates, ex_times[ex_times < end].clip(0)]))
    dates = dates[np.diff(dates, prepend=-1) > 2 * INSTANT]
    clock = np.sqrt(mesh.times / end) + mesh.total_vols / np.interp(
        end, mesh.times, mesh.total_vols
    )
    coarsest = subdivided(dates, mesh.times, _STEPS * (1 + np.sqrt(end)) * clock / 2)
    steps = np.arange((len(coarsest) - 1) * fineness + 1) / fineness
    times = np.interp(steps, np.arange(len(coarsest)), coarsest)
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
