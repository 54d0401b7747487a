"""The compiled forward pass, from parameters to vols and their derivatives.

`features` has the formulas. A name that starts `d_` holds the derivatives of its namesake in
(κ, θ, ξ, ρ, v0), one to a lane, and `r_` those of its logarithm.
"""

import math

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import inlined, kernel
from vol_assets.pricing.smiles import Indices
from vol_assets.simd.functions import V, at_least, at_most, exp_single, log_single
from vol_assets.simd.lanes import DOUBLES, SINGLES, absolute, lane, load, splat, sqrt, store, where
from vol_assets.surrogate.domain import Z_HIGH, Z_LOW
from vol_assets.surrogate.features import N_COEFFICIENTS
from vol_assets.surrogate.layers import BLOCK, Singles, run_layers

# Rows of `network_vols`' result: the vol, then its derivatives.
VOL, BY_PARAMS, BY_STRIKE, BY_STRIKE_TWICE = 0, slice(1, 6), 6, 7

_ROWS_AT_ONCE = 16 * BLOCK  # keeps the activations in cache
_UNIT = np.eye(5, DOUBLES)
# Columns of a smile's axis: ln √(w/T), and u = k·SLOPE + SHIFT, t = (asinh u − MIDDLE)/HALF.
_LEVEL, _SLOPE, _SHIFT, _MIDDLE, _HALF = range(5)


@inlined
def _put(x: Singles, row: int, depth: int, column: int, value: float, d_value: V) -> None:
    x[row, column] = value
    for r in range(1, depth):
        x[row + r, column] = lane(d_value, r - 1)


@kernel
def _describe(p: Floats, t: float, x: Singles, axis: Singles, row: int, depth: int) -> None:
    """Write a smile's features and axis to `row`, and their tangents to the next depth − 1."""
    kappa, theta, xi, rho, v0 = p[0], p[1], p[2], p[3], p[4]
    d_theta, d_rho, d_v0 = load(_UNIT, (1, 0)), load(_UNIT, (3, 0)), load(_UNIT, (4, 0))
    r_xi = load(_UNIT, (2, 0)) * (1 / xi)
    a, d_a = kappa * t, load(_UNIT, (0, 0)) * t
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
    slope, r_slope = xi / (cosine * supply), r_xi - r_cosine - r_supply
    shift, d_shift = rho / cosine, d_rho * (1 / cosine**3)
    reach = root_w * slope
    d_reach = reach * (r_root_w + r_slope)
    u_low, u_high = Z_LOW * reach + shift, Z_HIGH * reach + shift
    x_low, d_x_low = math.asinh(u_low), (Z_LOW * d_reach + d_shift) * (1 + u_low**2) ** -0.5
    x_high, d_x_high = math.asinh(u_high), (Z_HIGH * d_reach + d_shift) * (1 + u_high**2) ** -0.5

    logged = (
        (a + 0.05, d_a),
        (share + 0.02, d_share),
        (1.02 - share, -d_share),
        (damped / root_w + 0.1, damped / root_w * (r_damped - r_root_w)),
        (root_w + 0.3, root_w * r_root_w),
        (xi * t + 0.3, xi * t * r_xi),
        (damped + 0.5, damped * r_damped),
        (reach * cosine + 0.1, cosine * (d_reach + reach * r_cosine)),
    )
    plain = (
        (share, d_share),
        (rho, d_rho),
        (cosine, cosine * r_cosine),
        (math.atanh(rho), d_rho * (1 / cosine**2)),
        (x_low, d_x_low),
        (x_high, d_x_high),
        (v0 / supply, (d_v0 - v0 * r_supply) * (1 / supply)),
        (h, d_h),
    )
    for column, (value, d_value) in enumerate(logged):
        _put(x, row, depth, column, math.log(value), d_value * (1 / value))
    for column, (value, d_value) in enumerate(plain):
        _put(x, row, depth, len(logged) + column, value, d_value)
    _put(axis, row, depth, _LEVEL, 0.5 * math.log(mean), r_root_w)
    _put(axis, row, depth, _SLOPE, slope, slope * r_slope)
    _put(axis, row, depth, _SHIFT, shift, d_shift)
    _put(axis, row, depth, _MIDDLE, (x_high + x_low) / 2, 0.5 * (d_x_high + d_x_low))
    _put(axis, row, depth, _HALF, (x_high - x_low) / 2, 0.5 * (d_x_high - d_x_low))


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
        store(out, (len(out) - 1, i), position)


@inlined
def _differentiate(series: Singles, row: int, target: Singles, target_row: int) -> None:
    """The Chebyshev coefficients of a series' derivative."""
    later = latest = 0.0
    for j in range(N_COEFFICIENTS - 1, -1, -1):
        target[target_row, j] = later if j else later / 2
        later, latest = latest + 2 * j * series[row, j], later


@inlined
def _add_scaled(sums: V, w: V, x: Singles, row: int, i: int) -> V:
    """Add w·x[row + r, i] to the r-th of six sums."""
    return (
        sums[0] + w * x[row, i],
        sums[1] + w * x[row + 1, i],
        sums[2] + w * x[row + 2, i],
        sums[3] + w * x[row + 3, i],
        sums[4] + w * x[row + 4, i],
        sums[5] + w * x[row + 5, i],
    )


@kernel
def _read_derivatives(
    c: Singles, axis: Singles, row: int, k: Singles, span: V, out: Singles, slopes: Singles
) -> None:
    """Past the strike range ln σ goes on straight in t, so that a solver can find its way back."""
    _differentiate(c, row, slopes, 0)
    _differentiate(slopes, 0, slopes, 1)
    zero, over_half = splat(np.float32(0.0)), 1.0 / axis[row, _HALF]
    for i in range(span[0], span[1], SINGLES):
        strike = load(k, i)
        u, root, position = _locate(axis, row, strike)
        t = at_most(at_least(position, -1.0), 1.0)
        sums, by_t, by_t_twice = (zero, zero, zero, zero, zero, zero), zero, zero
        before, term = t, zero + 1.0
        for j in range(N_COEFFICIENTS):
            sums = _add_scaled(sums, term, c, row, j)
            by_t, by_t_twice = by_t + term * slopes[0, j], by_t_twice + term * slopes[1, j]
            before, term = term, 2.0 * t * term - before
        vol = exp_single(sums[0] + axis[row, _LEVEL] + by_t * (position - t))
        store(out, (VOL, i), vol)
        x_by_u, by_x = 1.0 / root, by_t * over_half
        for r in range(1, BLOCK):
            d_x = (strike * axis[row + r, _SLOPE] + axis[row + r, _SHIFT]) * x_by_u
            moved = d_x - axis[row + r, _MIDDLE] - position * axis[row + r, _HALF]
            store(out, (r, i), vol * (sums[r] + axis[row + r, _LEVEL] + by_x * moved))
        if len(out) - 1 > BY_STRIKE:
            x_by_k = x_by_u * axis[row, _SLOPE]
            bend = by_t_twice * over_half * over_half + by_x * (by_x - u * x_by_u)
            store(out, (BY_STRIKE, i), vol * by_x * x_by_k)
            store(out, (BY_STRIKE_TWICE, i), vol * bend * x_by_k * x_by_k)
        store(out, (len(out) - 1, i), position)


@kernel
def network_vols(
    layers: Singles, params: Floats, maturities: Floats, starts: Indices, k: Floats, rows: int
) -> Floats:
    """Vols of smile j, of `params[j]` and `maturities[j]`, at `k[starts[j]:starts[j + 1]]`.

    Gives the first `rows` rows (1, 6 or 8) and then one more, each strike's position. It checks
    nothing: a result is good only inside the domain, and where the position is in [−1, 1].
    A single row of `params` serves every smile.
    """
    depth, n = BLOCK if rows > 1 else 1, len(k)
    strikes = np.zeros(n + SINGLES, dtype=np.float32)
    for i in range(n):
        strikes[i] = k[i]
    out = np.empty((rows + 1, n + SINGLES), dtype=np.float32)
    buffers = np.empty((2, _ROWS_AT_ONCE, layers.shape[2]), dtype=np.float32)
    axis = np.empty((_ROWS_AT_ONCE, 5), dtype=np.float32)
    slopes = np.empty((2, N_COEFFICIENTS), dtype=np.float32)
    for first in range(0, len(maturities), _ROWS_AT_ONCE // depth):
        stop = min(first + _ROWS_AT_ONCE // depth, len(maturities))
        used = (stop - first) * depth
        x, spare = buffers[0, : used + -used % BLOCK], buffers[1, : used + -used % BLOCK]
        x[used:] = 0.0
        for j in range(first, stop):
            p = params[j if len(params) > 1 else 0]
            _describe(p, maturities[j], x, axis, (j - first) * depth, depth)
        c = run_layers(layers, x, spare, rows > 1)
        for j in range(first, stop):
            row, span = (j - first) * depth, (starts[j], starts[j + 1])
            if rows > 1:
                _read_derivatives(c, axis, row, strikes, span, out, slopes)
            else:
                _read_values(c, axis, row, strikes, span, out)
    result = np.empty((rows + 1, n))
    for row in range(rows + 1):
        for i in range(n):
            result[row, i] = out[row, i]
    return result
