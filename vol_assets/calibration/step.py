"""One step of the solver: a small quadratic programme, by the primal active-set method."""

import math

import numpy as np
import scipy  # loads scipy.linalg only when it is used, since that is slow

from vol_assets.arrays import Floats
from vol_assets.calibration.controls import FELLER, feller_slack
from vol_assets.calibration.engines import Problem
from vol_assets.compiled import kernel
from vol_assets.pricing.params import N_PARAMS
from vol_assets.simd.cholesky import solve_in_place


@kernel
def _damping(gram: Floats) -> float:
    """Enough on the diagonal to keep a singular system solvable."""
    return 1e-14 * np.trace(gram) + 1e-100


@kernel
def is_definite(gram: Floats, scale: float, other: Floats, sign: float) -> bool:
    """Whether scale·gram + sign·other is positive definite."""
    n, damping = len(gram), _damping(gram)
    system = np.empty((n, n))
    for a in range(n):
        for b in range(a + 1):
            system[a, b] = scale * gram[a, b] + sign * other[a, b]
        system[a, a] += damping
    return solve_in_place(system, n, 0)


@kernel
def largest_variance(problem: Problem, gram: Floats) -> float:
    """Of Heston's free parameters, on the diagonal of the first of `inverses`, but far quicker."""
    n, damping = len(gram), _damping(gram)
    system, largest = np.zeros((n + N_PARAMS, n)), 0.0
    for a in range(n):
        for b in range(a + 1):
            if problem.low[a] < problem.high[a] and problem.low[b] < problem.high[b]:
                system[a, b] = gram[a, b]
        system[a, a] += damping
    for a in range(N_PARAMS):
        system[n + a, a] = problem.low[a] < problem.high[a]
    solve_in_place(system, n, N_PARAMS)
    for a in range(N_PARAMS):
        largest = max(system[n + a, a], largest)
    return largest


def inverses(problem: Problem, gram: Floats) -> tuple[Floats, Floats]:
    """The inverse of `gram` with damping, and its pseudo-inverse. A fixed variable has zeros."""
    free = problem.low < problem.high
    sizes, axes, _ = scipy.linalg.lapack.dsyev(gram * free * free[:, None])
    axes *= free[:, None]
    damped = 1 / (np.abs(sizes) + _damping(gram))
    pseudo = (sizes > 1e-14 * sizes[-1]) / (np.abs(sizes) + 1e-300)
    return axes * damped @ axes.T, axes * pseudo @ axes.T


@kernel
def best_step(
    problem: Problem, x: Floats, gradient: Floats, gram: Floats, radius: float
) -> tuple[Floats, float, float]:
    """Minimise 2·gradientᵀδ + δᵀ·gram·δ, with x + δ allowed and no entry of δ beyond `radius`.

    Gives δ, its largest entry and the minimum. Each round moves the free variables towards their
    best values. A constraint that blocks the way is held, and if none does, a held one that pulls
    the wrong way is released.
    """
    n, damping = len(x), _damping(gram)
    work, system = np.zeros((6, n)), np.empty((n + 2, n))
    step, low, high, slope, normal, side = work[0], work[1], work[2], work[3], work[4], work[5]
    free = np.empty(n, dtype=np.int64)
    for a in range(n):  # `side` is −1 or 1 for a variable held at its lower or upper bound
        low[a], high[a] = max(problem.low[a] - x[a], -radius), min(problem.high[a] - x[a], radius)
        slope[a], normal[a] = gradient[a], FELLER[a] if a < N_PARAMS else 0.0
        side[a] = -1.0 if low[a] == 0 else 1.0 if high[a] == 0 else 0.0
    slack, on_feller = max(feller_slack(x), 0.0) if problem.feller else math.inf, False
    for _ in range(10 * n):
        m = 0
        for a in range(n):
            free[m] = a
            m += side[a] == 0
        for i in range(m):
            for j in range(i + 1):
                system[i, j] = gram[free[i], free[j]]
            system[i, i] += damping
            system[m, i], system[m + 1, i] = -slope[free[i]], normal[free[i]]
        solve_in_place(system, m, 1 + on_feller)
        move, multiplier, approach, reach, blocked = system[m], 0.0, 0.0, 1.0, -1
        for i in range(m):
            approach -= normal[free[i]] * move[i]
        if on_feller:
            stiffness = 1e-300
            for i in range(m):
                stiffness += normal[free[i]] * system[m + 1, i]
            multiplier, approach = approach / stiffness, 0.0
            for i in range(m):
                move[i] += multiplier * system[m + 1, i]
        elif approach > slack:
            reach, blocked = slack / approach, n
        for i in range(m):
            room = (high[free[i]] if move[i] > 0 else low[free[i]]) - step[free[i]]
            if abs(room) < reach * abs(move[i]):
                reach, blocked = abs(room / move[i]), i
        slack -= reach * approach
        for i in range(m):
            step[free[i]] += reach * move[i]
            slope[free[i]] += reach * move[i] * damping
            for b in range(n):
                slope[b] += reach * move[i] * gram[free[i], b]
        if blocked == n:
            on_feller = True
        elif blocked >= 0:
            a = free[blocked]
            side[a], step[a] = (1.0, high[a]) if move[blocked] > 0 else (-1.0, low[a])
        elif multiplier < 0:
            on_feller = False
        else:
            most = 1e-30  # the fall in the objective that letting go promises
            for a in range(n):
                pull = side[a] * (slope[a] - multiplier * normal[a])
                if pull > 0 and low[a] < high[a] and pull**2 > most * (gram[a, a] + damping):
                    most, blocked = pull**2 / (gram[a, a] + damping), a
            if blocked < 0:
                break
            side[blocked] = 0.0
    length = change = 0.0
    for a in range(n):
        length = max(length, abs(step[a]))
        change += step[a] * (gradient[a] + slope[a] - damping * step[a])
    return step, length, change
