"""The leverage function that gives Heston's dynamics a market's vanilla prices.

With u the variance over its mean, the price over its forward follows dX/X = λ(X, t)·√u·dW, so that
λ is the leverage L times √E[v]. Probabilities go forward on a mesh as in Wyns and in 't Hout, "An
adjoint method for the exact calibration of stochastic local volatility models" (2018). Over a step,
the option struck at a node of width w gains exactly

    λ²·Δt · X² · E[u; the node] / (2·w),

which is Dupire's equation on the mesh. Each step solves it for the λ that takes the mesh's own
prices to the market's, so the errors of earlier steps do not add up.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.exotics import adi
from vol_assets.exotics.market import Market
from vol_assets.exotics.mesh import Mesh
from vol_assets.exotics.variance import Variance

_DAMPED_STEPS = 4  # which smooth today's single point of probability
_LEAST_MASS = 1e-12  # a node with less takes its neighbours' leverage
_LEAST_VARIANCE = 0.01  # of E[u | X], which rounding can make negative in a far tail
_CATCH_UP = 3.0  # a step's gain is within this factor of the market's own
_RESPONSE = 0.7  # the change in a step's mean probability for a change in its last


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A fitted model. Its leverage is constant over each step, and linear between nodes."""

    market: Market
    variance: Variance
    mesh: Mesh
    accrued: Floats  # λ²·Δt, by step and node
    prices: list[Floats]  # the mesh's own `Market.prices` at each step's end, on the nodes in use

    def accrued_between(self, times: Floats) -> Floats:
        """∫λ²·dt over each step between other `times`, at the mesh's nodes."""
        place = np.interp(times, self.mesh.times, np.arange(len(self.mesh.times)))
        step = np.minimum(place.astype(int), len(self.accrued) - 1)
        total = self._before[step] + (place - step)[:, None] * self.accrued[step]
        return np.maximum(np.diff(total, axis=0), 0.0)

    @cached_property
    def _before(self) -> Floats:
        return np.cumsum(self.accrued, axis=0) - self.accrued


class _Stage:
    """The probabilities on one set of the mesh's nodes."""

    def __init__(self, k: Floats, u: Floats, old_x: Floats, old_mass: Floats) -> None:
        self.k, self.x, self.u = k, np.exp(k), u
        self.centre, self.gaps = int(np.searchsorted(k, 0.0)), np.diff(self.x)
        # Sharing a dropped node between its neighbours leaves the other nodes' prices as they were.
        left = np.clip(np.searchsorted(self.x, old_x, side="right") - 1, 0, len(k) - 2)
        share = np.clip((old_x - self.x[left]) / self.gaps[left], 0, 1)[:, None]
        self.mass, self.trial = adi.field(len(k), len(u)), adi.field(len(k), len(u))
        np.add.at(self.mass, left + 1, (1 - share) * old_mass)
        np.add.at(self.mass, left + 2, share * old_mass)
        self.prices = self._prices(self.mass[1:-1].sum(axis=1))

        # The plain central difference keeps the flow of probability even where the spacing jumps.
        first, second = np.outer([-1, 0, 1], 0.5 / np.gradient(self.x)), adi.derivatives(self.x)[1]
        first[:, [0, -1]] = 0
        self._unit = adi.transposed(np.array([second * self.x**2 / 2, 0 * first, first * self.x]))
        self._gain = self.x**2 / (2 * np.gradient(self.x))
        self._gain[[0, -1]] = 0
        self._neighbours = (np.arange(len(k)) + np.arange(-1, 2)[:, None]) % len(k)
        self._stencils, self._work = np.zeros_like(self._unit), adi.workspace(self.mass)
        self._powers = np.array([np.ones(len(u)), u]).T.copy()

    def try_step(self, accrued: Floats, stencils: Floats, damped: bool) -> Floats:
        """Take a step that `accept` can keep. Returns each node's mean probability and E[u; it]."""
        near = accrued[self._neighbours]
        np.multiply(self._unit[adi.DIFFUSION], near, out=self._stencils[adi.DIFFUSION])
        np.multiply(self._unit[adi.PRICE_SLOPE], np.sqrt(near), out=self._stencils[adi.PRICE_SLOPE])
        arrays = self.mass, self._stencils, stencils, self.u
        sums = (adi.step_forward(*arrays, damped, self._work, self.trial)[1:-1] @ self._powers).T
        self._trial_prices = self.prices + accrued * self._gain * sums[1]
        return np.asarray(sums)

    def accept(self) -> None:
        self.mass, self.trial, self.prices = self.trial, self.mass, self._trial_prices

    def fit_step(
        self,
        ends: Floats,
        masses: Floats,
        guess: Floats,
        stencils: Floats,
        damped: bool,
        tries: int,
    ) -> tuple[Floats, Floats]:
        """λ²·Δt and E[u | X] for a step, from the market's prices and probabilities at its `ends`.

        `guess` is the E[u | X] to start from. It barely depends on λ, so two tries are enough.
        """
        gain = ends[1] - ends[0]
        wanted = np.minimum(np.maximum(ends[1] - self.prices, gain / _CATCH_UP), gain * _CATCH_UP)
        expected = masses[1] if damped else 0.5 * (masses[0] + masses[1])
        known = np.flatnonzero((expected > _LEAST_MASS) & (gain > 0))
        if not len(known):  # no variance accrues
            self.try_step(0 * gain, stencils, damped)
            return 0 * gain, guess
        k, expected = self.k[known], expected[known]
        flow, mean = wanted[known] / self._gain[known], expected
        for attempt in range(tries):
            accrued = np.interp(self.k, k, flow / mean) / guess
            mass, moment = self.try_step(accrued, stencils, damped)
            sound = np.flatnonzero((mass > _LEAST_MASS) & (moment > 0))
            ratio = np.minimum(np.maximum(moment[sound] / mass[sound], _LEAST_VARIANCE), self.u[-1])
            guess = np.interp(self.k, self.k[sound], ratio) if len(sound) else guess
            if attempt + 1 < tries:
                short = masses[1] - self.trial[1:-1] @ self._powers[:, 0]
                mean = (mass + _RESPONSE * short)[known]
                mean = np.minimum(np.maximum(mean, expected / 2), 2 * expected)
        return accrued, guess

    def masses(self, prices: Floats) -> Floats:
        """The probabilities of the inner nodes that give rows of out-of-the-money `prices`."""
        found = np.zeros_like(prices)
        found[:, 1:-1] = np.diff(np.diff(prices) / self.gaps)
        found[:, self.centre] += 1
        return found

    def _prices(self, mass: Floats) -> Floats:
        puts = np.cumsum(np.cumsum(mass)[:-1] * self.gaps)
        calls = np.cumsum(np.cumsum(mass[::-1])[:-1] * self.gaps[::-1])[::-1]
        return np.where(self.k < 0, np.append(0, puts), np.append(calls, 0))


def _stages(
    market: Market, variance: Variance, mesh: Mesh
) -> Iterator[tuple[_Stage, range, Ints, Floats]]:
    """Each stage as the one before left it, with its steps, its nodes and all steps' stencils."""
    u, one = variance.nodes(mesh.times, mesh.fineness)
    stencils = adi.transposed(variance.stencils(market.clock(mesh.times), u))
    x, mass = np.ones(1), np.eye(1, len(u), one)
    for steps, nodes in mesh:
        stage = _Stage(mesh.k[nodes], u, x, mass)
        yield stage, steps, nodes, stencils
        x, mass = stage.x, stage.mass[1:-1]


def fit_leverage(market: Market, variance: Variance, mesh: Mesh) -> Dynamics:
    accrued, prices = np.empty((len(mesh.times) - 1, len(mesh.k))), []
    k, given_x = np.zeros(1), np.ones(1)
    for stage, steps, _, stencils in _stages(market, variance, mesh):
        times = mesh.times[steps.start : steps.stop + 1]
        wanted = np.zeros((len(times), len(stage.k)))
        wanted[times > 0] = market.prices(stage.k, times[times > 0])
        masses, given_x, k = stage.masses(wanted), np.interp(stage.k, k, given_x), stage.k
        for i, step in enumerate(steps):
            ends, damped = np.s_[i : i + 2], step < _DAMPED_STEPS
            found, given_x = stage.fit_step(
                wanted[ends], masses[ends], given_x, stencils[step], damped, mesh.fineness
            )
            stage.accept()
            accrued[step] = np.interp(mesh.k, k, found)
            prices.append(stage.prices)
    return Dynamics(market, variance, mesh, accrued, prices)


def on_half_the_nodes(model: Dynamics) -> Dynamics:
    """The same leverage on a coarser mesh. Its prices show how much the mesh matters."""
    mesh, prices = model.mesh.halved(), []
    for stage, steps, nodes, stencils in _stages(model.market, model.variance, mesh):
        for step in steps:
            stage.try_step(model.accrued[step, nodes], stencils[step], step < _DAMPED_STEPS)
            stage.accept()
            prices.append(stage.prices)
    return Dynamics(model.market, model.variance, mesh, model.accrued, prices)
