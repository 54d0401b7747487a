"""Bounded Levenberg-Marquardt in five variables, compiled, with a trust region.

A step minimises the Gauss-Newton model ‖r + Jδ‖² + λ‖δ‖² inside the bounds, with λ just large
enough that it stays in the region. The solver has converged when the longest step it allows
promises next to no gain in RMSE, so a short step in a flat valley doesn't pass for convergence.
"""

import math
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.calibration.engines import Engine, Point, evaluate, to_x
from vol_assets.calibration.quotes import Quotes
from vol_assets.compiled import kernel

CONVERGED, NO_PROGRESS, OUT_OF_EVALUATIONS = range(3)

_MAX_RADIUS, _MIN_RADIUS = 1.5, 1e-7
_STALL_EVALUATIONS, _STALL_GAIN = 40, 1e-7  # a crawl along a flat valley ends at 0.001 bp


class Solution(NamedTuple):
    point: Point
    stop: int
    evaluations: int


@kernel
def _eliminate(system: Floats) -> None:
    """Make the first five columns diagonal. A positive definite matrix needs no pivoting."""
    for a in range(5):
        for row in range(5):
            factor = system[row, a] / system[a, a] if row != a else 0.0
            for b in range(a, system.shape[1]):
                system[row, b] -= factor * system[a, b]


@kernel
def _least_damping(point: Point) -> float:
    """Enough to keep a singular system solvable."""
    return 1e-14 * np.trace(point.gram) + 1e-100


@kernel
def error_factors(point: Point, n_quotes: int) -> Floats:
    """The standard errors of x for an RMSE of 1, from the diagonal of (JᵀWJ)⁻¹."""
    system, factors = np.zeros((5, 10)), np.empty(5)
    for a in range(5):
        for b in range(5):
            system[a, b] = point.gram[a, b]
        system[a, a] += _least_damping(point)
        system[a, 5 + a] = 1.0
    _eliminate(system)
    for a in range(5):
        factors[a] = math.sqrt(abs(system[a, 5 + a] / system[a, a]) / max(n_quotes - 5, 1))
    return factors


@kernel
def _solve_damped(point: Point, damping: float, low: Floats, high: Floats, step: Floats) -> None:
    """Fill in the step, holding each variable that would leave its bounds at that bound."""
    system = np.empty((5, 6))
    held = 0  # a bit for each variable
    for a in range(5):
        step[a] = 0.0
        if point.x[a] == (low[a] if point.gradient[a] > 0 else high[a]):
            held |= 1 << a
    while True:
        for a in range(5):
            free = not held >> a & 1
            for b in range(5):
                system[a, b] = point.gram[a, b] if free else 0.0
            system[a, a] += damping if free else 1.0
            system[a, 5] = -point.gradient[a] if free else step[a]
        _eliminate(system)
        first_hit, reach = -1, 1.0
        for a in range(5):
            if not held >> a & 1:
                free_step = system[a, 5] / system[a, a]
                step[a] = min(max(free_step, low[a] - point.x[a]), high[a] - point.x[a])
                if step[a] != free_step and step[a] / free_step < reach:
                    first_hit, reach = a, step[a] / free_step
        if first_hit < 0:
            return
        held |= 1 << first_hit


@kernel
def _step(point: Point, radius: float, low: Floats, high: Floats) -> tuple[Floats, float, float]:
    """The step, its length, and the fall in RMSE that the model expects of it."""
    step, damping = np.empty(5), _least_damping(point)
    for _ in range(100):
        _solve_damped(point, damping, low, high, step)
        length = change = 0.0
        for a in range(5):
            length = max(length, abs(step[a]))
            change += 2 * point.gradient[a] * step[a]
            for b in range(5):
                change += step[a] * point.gram[a, b] * step[b]
        if length <= radius and change <= 0:
            return step, length, point.rmse - math.sqrt(max(point.rmse**2 + change, 0.0))
        damping *= 3.0
    return np.zeros(5), 0.0, 0.0


@kernel
def promised_gain(engine: Engine, point: Point) -> float:
    """The fall in RMSE that one more step from here promises."""
    return _step(point, _MAX_RADIUS, to_x(engine.low), to_x(engine.high))[2]


@kernel
def _clip(x: Floats, step: Floats, low: Floats, high: Floats) -> Floats:
    """x + step, exactly on a bound where it is within rounding of it or beyond."""
    moved = np.empty(5)
    for a in range(5):
        value = x[a] + step[a]
        moved[a] = (
            low[a] if value < low[a] + 1e-12 else high[a] if value > high[a] - 1e-12 else value
        )
    return moved


@kernel
def minimise(engine: Engine, quotes: Quotes, x: Floats, tolerance: float, limit: int) -> Solution:
    """Stop when the promised gain is under `tolerance` of the RMSE, or at `limit` evaluations."""
    low, high = to_x(engine.low), to_x(engine.high)
    point, radius = evaluate(engine, quotes, _clip(x, np.zeros(5), low, high)), _MAX_RADIUS
    earlier = math.inf
    for evaluations in range(1, limit):
        if evaluations % _STALL_EVALUATIONS == 1:
            if not earlier - point.rmse > _STALL_GAIN:
                return Solution(point, NO_PROGRESS, evaluations)
            earlier = point.rmse
        step, length, promised = _step(point, _MAX_RADIUS, low, high)
        if promised <= tolerance * point.rmse + engine.resolution:
            return Solution(point, CONVERGED, evaluations)
        if length > radius:
            step, length, promised = _step(point, radius, low, high)
        if radius < _MIN_RADIUS or promised <= 0.01 * engine.resolution:
            return Solution(point, NO_PROGRESS, evaluations)
        trial = evaluate(engine, quotes, _clip(point.x, step, low, high))
        gain = point.rmse - trial.rmse
        if gain > 0:
            point = trial
        if gain < 0.25 * promised:
            radius = (0.5 if gain > 0 else 0.3) * length
        elif gain > 0.6 * promised:
            radius = min(max(radius, 2.5 * length), _MAX_RADIUS)
    return Solution(point, OUT_OF_EVALUATIONS, limit)
