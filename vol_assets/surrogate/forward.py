"""The compiled forward pass, from parameters to vols and their derivatives.

`features` has the formulas. A name that starts `d_` holds the derivatives of its namesake in
(κ, θ, ξ, ρ, v0, φ), one to a lane, and `r_` those of its logarithm.
"""

import math

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import inlined, kernel
from vol_assets.pricing.params import DISPLACEMENT, KAPPA, N_PARAMS, RHO, THETA, V0, XI
from vol_assets.pricing.smiles import Indices
from vol_assets.simd.functions import V, at_least, at_most, exp_single, log_single
from vol_assets.simd.lanes import DOUBLES, SINGLES, absolute, lane, load, splat, sqrt, store, where
from vol_assets.surrogate.domain import Z_HIGH, Z_LOW
from vol_assets.surrogate.features import BLUR, N_COEFFICIENTS, N_DISPLACED_FEATURES, N_FEATURES
from vol_assets.surrogate.layers import BLOCK, Singles, run_layers

# Rows of `network_vols`' result: the vol, its derivatives, and the strike's position.
VOL, BY_PARAMS, BY_DISPLACEMENT = 0, slice(1, 1 + N_PARAMS), 1 + DISPLACEMENT
BY_STRIKE, BY_STRIKE_TWICE, POSITION = -3, -2, -1

_ROWS_AT_ONCE = 14 * BLOCK  # keeps the activations in cache
_UNIT = np.eye(DOUBLES)
_IS_LOGGED = np.repeat([True, False, True, False], [8, 8, 5, 3])  # of the features
# Columns of a smile's axis: ln √(w/T), and u = k·SLOPE + SHIFT, t = (asinh u − MIDDLE)/HALF.
_LEVEL, _SLOPE, _SHIFT, _MIDDLE, _HALF, _AXIS = range(6)


@inlined
def _count_features(n_params: int) -> int:
    return N_DISPLACED_FEATURES if n_params > N_PARAMS else N_FEATURES


@inlined
def _put(x: Singles, row: int, depth: int, column: int, value: float, d_value: V) -> None:
    x[row, column] = value
    for r in range(1, depth):
        x[row + r, column] = lane(d_value, r - 1)


@inlined
def _asinh(u: float, d_u: V) -> tuple[float, V]:
    root = math.sqrt(1 + u * u)
    return math.copysign(math.log(abs(u) + root), u), d_u * (1 / root)


@kernel
def _describe(p: Floats, t: float, x: Singles, axis: Singles, row: int, depth: int) -> None:
    """Write a smile's features and axis to `row`, and their tangents to the next depth − 1."""
    kappa, theta, xi, rho, v0 = p[KAPPA], p[THETA], p[XI], p[RHO], p[V0]
    phi, d_phi = p[DISPLACEMENT] if len(p) > DISPLACEMENT else 0.0, load(_UNIT, (DISPLACEMENT, 0))
    d_theta, d_rho, d_v0 = load(_UNIT, (THETA, 0)), load(_UNIT, (RHO, 0)), load(_UNIT, (V0, 0))
    r_xi = load(_UNIT, (XI, 0)) * (1 / xi)
    a, d_a = kappa * t, load(_UNIT, (KAPPA, 0)) * t
    h = -math.expm1(-a) / a
    d_h = d_a * ((1 - a * h - h) / a)
    mean = theta * (1 - h) + v0 * h
    r_root_w = (d_theta * (1 - h) + d_v0 * h + d_h * (v0 - theta)) * (0.5 / mean)
    root_w, cosine, supply = math.sqrt(mean * t), math.sqrt(1 - rho * rho), v0 + a * theta
    r_supply = (d_v0 + d_a * theta + d_theta * a) * (1 / supply)
    r_cosine = d_rho * (-rho / cosine**2)
    share = v0 * h / mean
    d_share = (d_v0 * h + d_h * v0) * (1 / mean) - 2 * share * r_root_w
    damped, r_damped = xi * t / (1 + a / 2), r_xi - d_a * (1 / (2 + a))
    g, r_g = supply / xi, r_supply - r_xi
    total = mean * t + phi
    root_total, r_root_total = math.sqrt(total), (mean * t * r_root_w + 0.5 * d_phi) * (1 / total)
    core = (cosine * g) ** 2
    slope = 1 / math.sqrt(core + BLUR * phi)
    r_slope = (core * (r_cosine + r_g) + 0.5 * BLUR * d_phi) * -(slope * slope)
    shift = rho * g * slope
    d_shift = g * slope * d_rho + shift * (r_g + r_slope)
    reach = root_total * slope
    d_reach = reach * (r_root_total + r_slope)
    x_low, d_x_low = _asinh(Z_LOW * reach + shift, Z_LOW * d_reach + d_shift)
    x_high, d_x_high = _asinh(Z_HIGH * reach + shift, Z_HIGH * d_reach + d_shift)
    added, d_added = phi / total, (d_phi - 2 * phi * r_root_total) * (1 / total)
    blur, d_blur = BLUR * phi / (g * g), (d_phi - 2 * phi * r_g) * (BLUR / (g * g))

    features = (
        (a + 0.05, d_a),
        (share + 0.02, d_share),
        (1.02 - share, -d_share),
        (damped / root_w + 0.1, damped / root_w * (r_damped - r_root_w)),
        (root_w + 0.3, root_w * r_root_w),
        (xi * t + 0.3, xi * t * r_xi),
        (damped + 0.5, damped * r_damped),
        (root_w / g + 0.1, root_w / g * (r_root_w - r_g)),
        (share, d_share),
        (rho, d_rho),
        (cosine, cosine * r_cosine),
        (math.log((1 + rho) / cosine), d_rho * (1 / cosine**2)),
        (x_low, d_x_low),
        (x_high, d_x_high),
        (v0 / supply, (d_v0 - v0 * r_supply) * (1 / supply)),
        (h, d_h),
        (added + 0.01, d_added),
        (1.02 - added, -d_added),
        (root_total + 0.3, root_total * r_root_total),
        (1 + blur, d_blur),
        (1 + blur / cosine**2, (d_blur - 2 * blur * r_cosine) * (1 / cosine**2)),
        (added, d_added),
        (BLUR * phi * slope**2, (d_phi + 2 * phi * r_slope) * (BLUR * slope**2)),
        _asinh(shift, d_shift),
    )
    for column in range(_count_features(len(p))):
        value, d_value = features[column]
        if _IS_LOGGED[column]:
            value, d_value = math.log(value), d_value * (1 / value)
        _put(x, row, depth, column, value, d_value)
    columns = (
        (0.5 * math.log(total / t), r_root_total),
        (slope, slope * r_slope),
        (shift, d_shift),
        ((x_high + x_low) / 2, 0.5 * (d_x_high + d_x_low)),
        ((x_high - x_low) / 2, 0.5 * (d_x_high - d_x_low)),
    )
    for column in range(_AXIS):
        _put(axis, row, depth, column, *columns[column])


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
def network_vols(
    layers: Singles, params: Floats, maturities: Floats, starts: Indices, k: Floats, rows: int
) -> Floats:
    """Vols of smile j, of `params[j]` and `maturities[j]`, at `k[starts[j]:starts[j + 1]]`.

    `rows` is 1 for the vols alone. One more for each column of `params` gives the derivatives in
    them, and two more those in the strike. A last row holds each strike's position. It checks
    nothing: a result is good only inside the domain, and where the position is in [−1, 1].
    A single row of `params` serves every smile.
    """
    depth, n = min(rows, 1 + params.shape[1]), len(k)
    strikes = np.zeros(n + SINGLES, dtype=np.float32)
    for i in range(n):
        strikes[i] = k[i]
    out = np.empty((rows + 1, n + SINGLES), dtype=np.float32)
    buffers = np.empty((2, _ROWS_AT_ONCE, layers.shape[2]), dtype=np.float32)
    axis = np.empty((_ROWS_AT_ONCE, _AXIS), dtype=np.float32)
    slopes = np.empty((2, N_COEFFICIENTS), dtype=np.float32)
    for first in range(0, len(maturities), _ROWS_AT_ONCE // depth):
        stop = min(first + _ROWS_AT_ONCE // depth, len(maturities))
        used = (stop - first) * depth
        x, spare = buffers[0, : used + -used % BLOCK], buffers[1, : used + -used % BLOCK]
        x[used:] = 0.0
        for j in range(first, stop):
            p = params[j if len(params) > 1 else 0]
            _describe(p, maturities[j], x, axis, (j - first) * depth, depth)
        c = run_layers(layers, x, spare, _count_features(params.shape[1]), depth)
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
