"""One time step of a diffusion in the share's price and its variance, by alternating directions.

The scheme is Hundsdorfer and Verwer's (in 't Hout and Foulon, "ADI finite difference schemes for
option pricing in the Heston model with correlation", 2010). With B the operator times the step,
and P the product of its two implicit factors, prices go back in time by

    R = I + (2·P⁻¹ + P⁻¹·(B/2 − I)·P⁻¹)·B,

and probabilities go forward by its transpose. A damped step is Douglas's, I + P⁻¹·B, with θ = 1.

A stencil has a row for each neighbour and a column for each node. Values are arrays of price by
variance, from `field`. Their first and last rows are not nodes: they let a stencil reach outside.
"""

import math

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import inlined, kernel
from vol_assets.simd.functions import V
from vol_assets.simd.lanes import DOUBLES, load, store

# The three-point stencils in the price. The operator multiplies the first by the variance, and
# applies the last to the result of the variance's own `SLOPE`, which gives the mixed derivative.
DIFFUSION, DRIFT, PRICE_SLOPE = range(3)
GENERATOR, SLOPE = range(2)  # the five-point stencils in the variance; the generator uses three

_THETA = 0.5 + math.sqrt(3) / 6  # the least at which the scheme is stable with a drift
_ROWS_AT_ONCE = 8  # independent solves that keep the processor busy


def field(n_prices: int, n_variances: int) -> Floats:
    return np.zeros((n_prices + 2, n_variances))


def workspace(values: Floats) -> Floats:
    return np.zeros((7, *values.shape))


def derivatives(nodes: Floats) -> tuple[Floats, Floats]:
    """The three-point stencils of the first and second derivatives. Both are 0 at the ends."""
    below, above = nodes[1:-1] - nodes[:-2], nodes[2:] - nodes[1:-1]
    both = np.zeros((2, 3, len(nodes)))
    both[:, ::2, 1:-1] = np.array([[-above / below, below / above], [2 / below, 2 / above]])
    both[:, ::2, 1:-1] /= below + above
    both[:, 1] = -both[:, 0] - both[:, 2]
    return both[0], both[1]


def transposed(stencils: Floats) -> Floats:
    """Of stencils that are 0 wherever they reach past an end."""
    reach = stencils.shape[-2] // 2
    rows = [np.roll(stencils[..., reach - k, :], -k, axis=-1) for k in range(-reach, reach + 1)]
    return np.stack(rows, axis=-2)


@kernel
def step_back(values: Floats, x: Floats, v: Floats, u: Floats, damped: bool, work: Floats) -> None:
    """Take prices one step back, in place. `x` and `v` are the stencils, and `u` the variances."""
    change, first, second = work[4], work[5], work[6]
    own = _factor(x, v, u, 1.0 if damped else _THETA, work)
    _apply(values, x, v, u, change, work[3])
    _combine(first, 1.0, change, 0.0, change)
    _solve_in_price(first, work)
    _solve_in_variance(first, own)
    _combine(values, 1.0, values, 1.0, first)
    if not damped:
        _apply(first, x, v, u, second, work[3])
        _combine(change, 1.0, change, -1.0, first)
        _combine(second, 0.5, second, 1.0, change)
        _solve_in_price(second, work)
        _solve_in_variance(second, own)
        _combine(values, 1.0, values, 1.0, second)


@kernel
def step_forward(
    mass: Floats, x: Floats, v: Floats, u: Floats, damped: bool, work: Floats, out: Floats
) -> Floats:
    """Write the next probabilities to `out`, given transposed stencils.

    Returns the step's mean probabilities: those to which the whole operator was applied.
    """
    mean, second, change = work[4], work[5], work[6]
    own = _factor(x, v, u, 1.0 if damped else _THETA, work)
    _combine(mean, 1.0, mass, 0.0, mass)
    _solve_in_variance(mean, own)
    _solve_in_price(mean, work)
    if not damped:
        _apply(mean, x, v, u, second, work[3])
        _combine(second, 0.5, second, -1.0, mean)
        _solve_in_variance(second, own)
        _solve_in_price(second, work)
        _combine(mean, 2.0, mean, 1.0, second)
    _apply(mean, x, v, u, change, work[3])
    _combine(out, 1.0, mass, 1.0, change)
    return mean


@inlined
def _in_price(x: Floats, side: int, i: int, level: V) -> V:
    return x[DIFFUSION, side, i - 1] * level + x[DRIFT, side, i - 1]


@kernel
def _apply(f: Floats, x: Floats, v: Floats, u: Floats, out: Floats, slope: Floats) -> None:
    n, m = f.shape
    for i in range(1, n - 1):
        for j in range(0, m, DOUBLES):
            total = load(v, (SLOPE, 0, j)) * load(f, (i, j - 2))
            for side in range(1, 5):
                total = total + load(v, (SLOPE, side, j)) * load(f, (i, j + side - 2))
            store(slope, (i, j), total)
    for i in range(1, n - 1):
        for j in range(0, m, DOUBLES):
            level = load(u, j)
            total = 0.0 * level
            for side in range(3):
                total = total + load(v, (GENERATOR, side + 1, j)) * load(f, (i, j + side - 1))
                total = total + _in_price(x, side, i, level) * load(f, (i + side - 1, j))
                total = total + x[PRICE_SLOPE, side, i - 1] * load(slope, (i + side - 1, j))
            store(out, (i, j), total)


@kernel
def _combine(out: Floats, a: float, f: Floats, b: float, g: Floats) -> None:
    for i in range(len(f)):
        for j in range(0, f.shape[1], DOUBLES):
            store(out, (i, j), a * load(f, (i, j)) + b * load(g, (i, j)))


@kernel
def _factor(x: Floats, v: Floats, u: Floats, theta: float, work: Floats) -> Floats:
    """Thomas's factors, as rows of lower, 1 / pivot and upper: the price's go in `work`."""
    _, n, m = work.shape
    for i in range(1, n - 1):
        for j in range(0, m, DOUBLES):
            level = load(u, j)
            lower, upper = theta * _in_price(x, 0, i, level), theta * _in_price(x, 2, i, level)
            pivot = 1.0 - theta * _in_price(x, 1, i, level) - lower * load(work, (2, i - 1, j))
            inverse = 1.0 / pivot
            store(work, (0, i, j), lower * inverse)
            store(work, (1, i, j), inverse)
            store(work, (2, i, j), upper * inverse)
    own, before = np.empty((3, m)), 0.0
    for j in range(m):
        scale = 1 / (1 - theta * (v[GENERATOR, 2, j] + v[GENERATOR, 1, j] * before))
        before = theta * v[GENERATOR, 3, j] * scale
        own[0, j], own[1, j], own[2, j] = theta * v[GENERATOR, 1, j] * scale, scale, before
    return own


@kernel
def _solve_in_price(f: Floats, work: Floats) -> None:
    n, m = f.shape
    for i in range(1, n - 1):
        for j in range(0, m, DOUBLES):
            passed = load(work, (0, i, j)) * load(f, (i - 1, j))
            store(f, (i, j), load(work, (1, i, j)) * load(f, (i, j)) + passed)
    for i in range(n - 2, 0, -1):
        for j in range(0, m, DOUBLES):
            store(f, (i, j), load(f, (i, j)) + load(work, (2, i, j)) * load(f, (i + 1, j)))


@kernel
def _solve_in_variance(f: Floats, own: Floats) -> None:
    n, m = f.shape
    for first in range(1, n - 1, _ROWS_AT_ONCE):
        # Unsigned indices spare numba's check for those that count from the end.
        rows = range(np.uint64(first), np.uint64(min(first + _ROWS_AT_ONCE, n - 1)))
        for j in range(m):
            at, before, lower, scale = np.uint64(j), np.uint64(max(j - 1, 0)), own[0, j], own[1, j]
            for i in rows:
                f[i, at] = scale * f[i, at] + lower * f[i, before]
        for j in range(m - 2, -1, -1):
            at, after, upper = np.uint64(j), np.uint64(j + 1), own[2, j]
            for i in rows:
                f[i, at] += upper * f[i, after]
