"""Gauss-Newton with a trust region, compiled, for any number of variables.

The region is a box, so one quadratic programme (`step`) keeps to it and to the fit's constraints.
Real residuals are large, which slows Gauss-Newton, so the rest of the Hessian is learnt from steps.
The solver has converged when the longest step it allows promises next to no gain in RMSE, so a
short step in a flat valley doesn't pass for convergence.
"""

import math
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.calibration.controls import FELLER, feller_slack
from vol_assets.calibration.engines import Point, Problem, evaluate
from vol_assets.calibration.quotes import Quotes
from vol_assets.calibration.step import best_step, is_definite
from vol_assets.compiled import inlined, kernel
from vol_assets.pricing.params import KAPPA, N_PARAMS, THETA, XI

CONVERGED, NO_PROGRESS, OUT_OF_EVALUATIONS, JOINED = range(4)
STOP_REASONS = (
    "converged: another step promises no gain",
    "converged: the error has stopped falling",
    "stopped at the limit on evaluations",
)
TOLERANCE, MAX_EVALUATIONS = 3e-7, 500
_FLOAT64_RESOLUTION, _FLOAT32_RESOLUTION = 1e-11, 2e-8  # the least change in RMSE that shows
MAX_RADIUS, _MIN_RADIUS = 1.5, 1e-7
_STALL_EVALUATIONS, _STALL_GAIN = 40, 1e-7  # a crawl along a flat valley ends at 0.001 bp
# A step under this length, that promises under so many tolerances, is tried without derivatives.
_LAST_LENGTH, _LAST_GAIN = 0.05, 300
_SAME_PLACE = 0.25  # the distance in x within which a fit has joined a known minimum
_SHORT_STEP = 0.3  # over a longer one the Hessian changes too much to be measured
_MOST_FLATTENING, _MOST_STEEPENING = 0.9, 3.0  # of the curvature, against the Gram matrix


class Solution(NamedTuple):
    point: Point
    stop: int
    evaluations: int
    curvature: Floats  # what the Hessian was seen to add to the Gram matrix


@kernel
def _moved(problem: Problem, x: Floats, step: Floats) -> Floats:
    """x + step, made allowed, and exactly on a bound where it is within rounding of it."""
    moved, low, high = np.empty(len(x)), problem.low, problem.high
    for a in range(len(x)):
        value = x[a] + step[a]
        moved[a] = (
            low[a] if value < low[a] + 1e-12 else high[a] if value > high[a] - 1e-12 else value
        )
    for a in (XI, KAPPA, THETA):
        if problem.feller and feller_slack(moved) < -1e-13:
            moved[a] = min(max(moved[a] - feller_slack(moved) / FELLER[a], low[a]), high[a])
    return moved


@kernel
def _learn(curvature: Floats, point: Point, trial: Point) -> None:
    """The symmetric rank-one update, from the change in gradient that the Gram matrix misses."""
    n, along, length = len(point.x), 1e-300, 0.0
    missed = np.empty(n)
    for a in range(n):
        missed[a] = trial.gradient[a] - point.gradient[a]
        for b in range(n):
            known = 0.5 * (point.gram[a, b] + trial.gram[a, b]) + curvature[a, b]
            missed[a] -= known * (trial.x[b] - point.x[b])
        along += missed[a] * (trial.x[a] - point.x[a])
        length = max(length, abs(trial.x[a] - point.x[a]))
    for a in range(n):
        for b in range(n):
            learnt = curvature[a, b] + missed[a] * missed[b] / along
            curvature[a, b] = learnt if length < _SHORT_STEP else 0.0


@kernel
def _hessian(gram: Floats, curvature: Floats) -> Floats:
    """Their sum. A curvature that would change any direction by too much is forgotten."""
    trusted = is_definite(gram, _MOST_FLATTENING, curvature, 1.0) and is_definite(
        gram, _MOST_STEEPENING, curvature, -1.0
    )
    hessian = np.empty(gram.shape)
    for a in range(len(gram)):
        for b in range(len(gram)):
            curvature[a, b] = curvature[a, b] if trusted else 0.0
            hessian[a, b] = gram[a, b] + curvature[a, b]
    return hessian


@inlined
def promised_gain(cost: float, change: float) -> float:
    """The fall in cost when its square changes by `change`."""
    return cost - math.sqrt(max(cost**2 + change, 0.0))


@kernel
def _joins(x: Floats, cost: float, known: Floats) -> bool:
    for other in range(len(known)):
        distance = 0.0
        for a in range(N_PARAMS):
            distance = max(distance, abs(x[a] - known[other, a]))
        if distance < _SAME_PLACE and cost >= known[other, N_PARAMS]:
            return True
    return False


@kernel
def minimise(
    problem: Problem,
    quotes: Quotes,
    x: Floats,
    curvature: Floats,
    tolerance: float,
    limit: int,
    known: Floats,
) -> Solution:
    """Stop when the promised gain is under `tolerance` of the cost, or at `limit` evaluations.

    Also stop before a step to near a row of `known`, a minimum's x and cost, that does no better.
    `curvature` is updated in place.
    """
    point = evaluate(problem, quotes, _moved(problem, x, np.zeros(len(x))), True)
    radius, earlier, evaluations, stop = MAX_RADIUS, math.inf, 1, OUT_OF_EVALUATIONS
    resolution = _FLOAT32_RESOLUTION if len(problem.layers) else _FLOAT64_RESOLUTION
    for iteration in range(limit - 1):
        if iteration % _STALL_EVALUATIONS == 0:
            if not earlier - point.cost > _STALL_GAIN:
                stop = NO_PROGRESS
                break
            earlier = point.cost
        hessian = _hessian(point.gram, curvature)
        step, length, change = best_step(problem, point.x, point.gradient, hessian, MAX_RADIUS)
        promised = promised_gain(point.cost, change)
        enough = tolerance * point.cost + resolution
        if promised <= enough:
            stop = JOINED if _joins(point.x, point.cost, known) else CONVERGED
            break
        last = promised <= _LAST_GAIN * enough and length <= min(radius, _LAST_LENGTH)
        if length > radius:
            step, length, change = best_step(problem, point.x, point.gradient, hessian, radius)
            promised = promised_gain(point.cost, change)
        if radius < _MIN_RADIUS or promised <= 0.01 * resolution:
            stop = NO_PROGRESS
            break
        x = _moved(problem, point.x, step)
        if _joins(x, point.cost - promised, known):
            stop = JOINED
            break
        trial = evaluate(problem, quotes, x, not last)
        gain, evaluations = point.cost - trial.cost, evaluations + 1
        # The parabola through what was promised and what was gained shows how much is left.
        if last and gain > 0 and (gain - promised) ** 2 <= enough * (2 * promised - gain):
            point = Point(x, trial.rmse, trial.cost, point.gradient, point.gram, *trial[-2:])
            stop = CONVERGED
            break
        if last:
            trial, evaluations = evaluate(problem, quotes, x, True), evaluations + 1
            gain = point.cost - trial.cost
        _learn(curvature, point, trial)
        if gain > 0:
            point = trial
        if gain < 0.25 * promised:
            radius = (0.5 if gain > 0 else 0.3) * length
        elif gain > 0.6 * promised:
            radius = min(max(radius, 2.5 * length), MAX_RADIUS)
    return Solution(point, stop, evaluations, curvature)
