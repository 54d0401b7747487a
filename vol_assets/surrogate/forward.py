"""The compiled forward pass, from parameters to vols and their derivatives.

The features' tangents are differences in float64, which are exact to the float32 that the layers
work in. From there on the derivatives follow by the chain rule.
"""

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import inlined, kernel
from vol_assets.pricing.params import KAPPA, MATURITY, N_PARAMS, PHI, RHO, THETA, V0, XI
from vol_assets.simd import functions
from vol_assets.simd.functions import V, at_least, at_most, exp_single, log, log_single
from vol_assets.simd.lanes import DOUBLES, SINGLES, absolute, load, splat, sqrt, store, where
from vol_assets.surrogate.features import (
    N_COEFFICIENTS,
    N_DISPLACED_FEATURES,
    N_FEATURES,
    frame_formulas,
)
from vol_assets.surrogate.layers import BLOCK, Singles, run_layers

# Rows of `network_vols`' result: the vol, its derivatives, and the strike's position.
VOL, BY_STRIKE, BY_STRIKE_TWICE, POSITION = 0, -3, -2, -1

_ROWS_AT_ONCE = 14 * BLOCK  # keeps the activations in cache
# Columns of a smile's axis: ln √(w/T), and u = k·SLOPE + SHIFT, t = (asinh u − MIDDLE)/HALF.
_LEVEL, _SLOPE, _SHIFT, _MIDDLE, _HALF, _AXIS = range(6)
_formulas = inlined(frame_formulas(functions))


@inlined
def _bump(p: Floats, column: int) -> float:
    """A step in one column of the draw, small against the range over which the features change."""
    t = p[MATURITY]
    supply = p[V0] + p[KAPPA] * p[THETA] * t
    phi = p[-1] + min(t * supply / (1 + p[KAPPA] * t), (1 - p[RHO] ** 2) * (supply / p[XI]) ** 2)
    return 1e-6 * (p[KAPPA], p[THETA], p[XI], 1 - abs(p[RHO]), supply, t, phi)[column]


@kernel
def _describe(draws: Floats, depth: int, x: Singles, n_in: int, axis: Singles) -> None:
    """Give each smile `depth` rows of `x` and `axis`: its values, then their tangents."""
    used = len(draws) * depth
    inputs, bumps = np.zeros((PHI + 1, used + DOUBLES)), np.ones(used)
    for row in range(used):
        for column in range(draws.shape[1]):
            inputs[column, row] = draws[row // depth, column]
        if row % depth > 0:
            bumped = row % depth - 1 if row % depth <= N_PARAMS else PHI
            bumps[row] = _bump(draws[row // depth], bumped)
            inputs[bumped, row] += bumps[row]
    values = np.empty((_AXIS + n_in, used + DOUBLES))
    for row in range(0, used, DOUBLES):
        kappa, theta = load(inputs, (KAPPA, row)), load(inputs, (THETA, row))
        xi, rho, v0 = load(inputs, (XI, row)), load(inputs, (RHO, row)), load(inputs, (V0, row))
        t, phi = load(inputs, (MATURITY, row)), load(inputs, (PHI, row))
        features, (root_w, centre, width, middle, half) = _formulas(
            kappa, theta, xi, rho, v0, t, phi
        )
        columns = (log(root_w / sqrt(t)), 1 / width, -centre / width, middle, half, *features)
        for column in range(len(values)):
            store(values, (column, row), columns[column])
    for row in range(used):
        first, scale = row - row % depth, 1 / bumps[row]
        for column in range(len(values)):
            value = (values[column, row] - (values[column, first] if row > first else 0.0)) * scale
            if column < _AXIS:
                axis[row, column] = value
            else:
                x[row, column - _AXIS] = value


@inlined
def _locate(axis: Singles, row: int, k: V) -> tuple[V, V, V]:
    """u, √(1 + u²) and the position t."""
    u = k * axis[row, _SLOPE] + axis[row, _SHIFT]
    root = sqrt(1.0 + u * u)
    x = log_single(absolute(u) + root)
    return u, root, (where(u < 0.0, -x, x) - axis[row, _MIDDLE]) / axis[row, _HALF]


@kernel
def _read_values(c: Singles, axis: Singles, row: int, k: Singles, span: V, out: Singles) -> None:
    for i in range(span[0], span[1], SINGLES):
        position = _locate(axis, row, load(k, i))[2]
        t = at_most(at_least(position, -1.0), 1.0)
        before, term, value = t, splat(np.float32(1.0)), splat(axis[row, _LEVEL])
        for j in range(N_COEFFICIENTS):
            value += term * c[row, j]
            before, term = term, 2.0 * t * term - before
        store(out, (VOL, i), exp_single(value))
        store(out, (len(out) + POSITION, i), position)


@inlined
def _differentiate(series: Singles, row: int, target: Singles, target_row: int) -> None:
    """The Chebyshev coefficients of a series' derivative."""
    later = latest = 0.0
    for j in range(N_COEFFICIENTS - 1, -1, -1):
        target[target_row, j] = later if j else later / 2
        later, latest = latest + 2 * j * series[row, j], later


@inlined
def _add_scaled(sums: V, w: V, x: Singles, row: int, last: int, i: int) -> V:
    """Add w·x[row + r, i] to the r-th sum. The seventh, for φ if it is there, reads `last`."""
    return (
        sums[0] + w * x[row, i],
        sums[1] + w * x[row + 1, i],
        sums[2] + w * x[row + 2, i],
        sums[3] + w * x[row + 3, i],
        sums[4] + w * x[row + 4, i],
        sums[5] + w * x[row + 5, i],
        sums[6] + w * x[last, i],
    )


@kernel
def _read_derivatives(
    c: Singles,
    axis: Singles,
    row: int,
    k: Singles,
    span: V,
    out: Singles,
    slopes: Singles,
    depth: int,
) -> None:
    """Past the strike range ln σ goes on straight in t, so that a solver can find its way back."""
    _differentiate(c, row, slopes, 0)
    _differentiate(slopes, 0, slopes, 1)
    zero, over_half = splat(np.float32(0.0)), 1.0 / axis[row, _HALF]
    for i in range(span[0], span[1], SINGLES):
        strike = load(k, i)
        u, root, position = _locate(axis, row, strike)
        t = at_most(at_least(position, -1.0), 1.0)
        sums, by_t, by_t_twice = (zero, zero, zero, zero, zero, zero, zero), zero, zero
        before, term = t, zero + 1.0
        for j in range(N_COEFFICIENTS):
            sums = _add_scaled(sums, term, c, row, row + depth - 1, j)
            by_t, by_t_twice = by_t + term * slopes[0, j], by_t_twice + term * slopes[1, j]
            before, term = term, 2.0 * t * term - before
        vol = exp_single(sums[0] + axis[row, _LEVEL] + by_t * (position - t))
        store(out, (VOL, i), vol)
        x_by_u, by_x = 1.0 / root, by_t * over_half
        for r in range(1, depth):
            d_x = (strike * axis[row + r, _SLOPE] + axis[row + r, _SHIFT]) * x_by_u
            moved = d_x - axis[row + r, _MIDDLE] - position * axis[row + r, _HALF]
            store(out, (r, i), vol * (sums[r] + axis[row + r, _LEVEL] + by_x * moved))
        if len(out) + BY_STRIKE == depth:
            x_by_k = x_by_u * axis[row, _SLOPE]
            bend = by_t_twice * over_half * over_half + by_x * (by_x - u * x_by_u)
            store(out, (len(out) + BY_STRIKE, i), vol * by_x * x_by_k)
            store(out, (len(out) + BY_STRIKE_TWICE, i), vol * bend * x_by_k * x_by_k)
        store(out, (len(out) + POSITION, i), position)


@kernel
def network_vols(layers: Singles, draws: Floats, starts: Ints, k: Floats, rows: int) -> Floats:
    """Vols of the smile of `draws[j]`, at the log-moneyness `k[starts[j]:starts[j + 1]]`.

    `rows` is 1 for the vols alone. One more for each parameter and φ gives the derivatives in
    them, and two more those in the strike. A last row holds each strike's position. It checks
    nothing: a result is good only inside the domain, and where the position is in [−1, 1].
    """
    depth, n = min(rows, draws.shape[1]), len(k)
    n_in = N_DISPLACED_FEATURES if draws.shape[1] > PHI else N_FEATURES
    strikes = np.zeros(n + SINGLES, dtype=np.float32)
    for i in range(n):
        strikes[i] = k[i]
    out = np.empty((rows + 1, n + SINGLES), dtype=np.float32)
    buffers = np.empty((2, _ROWS_AT_ONCE, layers.shape[2]), dtype=np.float32)
    axis = np.empty((_ROWS_AT_ONCE, _AXIS), dtype=np.float32)
    slopes = np.empty((2, N_COEFFICIENTS), dtype=np.float32)
    for first in range(0, len(draws), _ROWS_AT_ONCE // depth):
        stop = min(first + _ROWS_AT_ONCE // depth, len(draws))
        used = (stop - first) * depth
        x, spare = buffers[0, : used + -used % BLOCK], buffers[1, : used + -used % BLOCK]
        x[used:] = 0.0
        _describe(draws[first:stop], depth, x, n_in, axis)
        c = run_layers(layers, x, spare, n_in, depth)
        for j in range(first, stop):
            row, span = (j - first) * depth, (starts[j], starts[j + 1])
            if rows > 1:
                _read_derivatives(c, axis, row, strikes, span, out, slopes, depth)
            else:
                _read_values(c, axis, row, strikes, span, out)
    result = np.empty((rows + 1, n))
    for row in range(rows + 1):
        for i in range(n):
            result[row, i] = out[row, i]
    return result
