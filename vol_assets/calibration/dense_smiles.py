"""Exact vols for expiries of many strikes, at less than the cost of an integral for each.

A smile is analytic, so its exact vols at Chebyshev points determine it between them, with an error
that the series' last coefficients show. An expiry is read from its series only where they are under
`TOLERANCE`. Any other is integrated strike by strike. The axis is the network's: see
`surrogate.features`.
"""

import math

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import kernel, vector_kernel
from vol_assets.pricing.heston import smile_vols
from vol_assets.pricing.params import KAPPA, MATURITY, PHI, RHO, THETA, V0, XI
from vol_assets.simd.functions import asinh
from vol_assets.simd.lanes import DOUBLES, load, splat, store

TOLERANCE = 1e-9  # of vol: a tenth of the error that the exact pricer's own tests allow
_SLOPE_TOLERANCE = 1e-6  # of a derivative, against its size
_POINTS = 24, 32  # for Heston, and for the sharper smiles of Heston++
_SPARE_STRIKES = 8  # an expiry must have this many more for its series to save time
_CENTRE, _WIDTH, _MIDDLE, _HALF = range(4)  # k = centre + width·sinh(middle + half·position)


def _chebyshev(n: int) -> Floats:
    """Row j turns the values at n points, ascending, into the j-th coefficient."""
    table = np.zeros((max(_POINTS), max(_POINTS)))
    table[:n, :n] = np.polynomial.chebyshev.chebvander(np.polynomial.chebyshev.chebpts1(n), n - 1).T
    table[0] /= 2
    return table * 2 / n


_TRANSFORMS = np.array([_chebyshev(n) for n in _POINTS])


@kernel
def _set_axis(p: Floats, low: float, high: float, axis: Floats) -> None:
    reach = (p[V0] + p[KAPPA] * p[THETA] * p[MATURITY]) / p[XI]
    phi = p[PHI] if len(p) > PHI else 0.0
    width = math.sqrt(reach * reach * (1 - p[RHO] ** 2) + 6 * phi)
    axis[_CENTRE] = min(max(-p[RHO] * reach, 2 * low - high), 2 * high - low)
    axis[_WIDTH] = min(max(width, 1e-3 * (high - low)), high - low)
    first = math.asinh((low - axis[_CENTRE]) / axis[_WIDTH])
    last = math.asinh((high - axis[_CENTRE]) / axis[_WIDTH])
    axis[_MIDDLE], axis[_HALF] = (last + first) / 2, (last - first) / 2


@vector_kernel
def _read(
    values: Floats, at: int, model: int, axis: Floats, k: Floats, out: Floats, span: Ints
) -> bool:
    """Fill `span` of `out` from the points that begin `at`, unless the series has not converged."""
    n = _POINTS[model]
    series, terms = np.empty((len(values), n)), np.empty((n, DOUBLES))
    for row in range(len(values)):
        size = 0.0
        for j in range(n):
            coefficient = 0.0
            for i in range(n):
                coefficient += _TRANSFORMS[model, j, i] * values[row, np.uint64(at + i)]
            series[row, j], size = coefficient, size + abs(coefficient)
        allowed = TOLERANCE + (_SLOPE_TOLERANCE * size if row else 0.0)
        if not abs(series[row, -1]) + abs(series[row, -2]) < allowed:
            return False
    for start in range(span[0], span[1], DOUBLES):
        i = min(start, span[1] - DOUBLES)
        x = asinh((load(k, i) - axis[_CENTRE]) / axis[_WIDTH])
        position = (x - axis[_MIDDLE]) / axis[_HALF]
        before, term = position, splat(1.0)
        for j in range(n):
            store(terms, (j, 0), term)
            before, term = term, 2.0 * position * term - before
        for row in range(len(values)):
            even = odd = splat(0.0)  # two sums keep the processor busier than one
            for j in range(0, n, 2):
                even += load(terms, (j, 0)) * series[row, np.uint64(j)]
                odd += load(terms, (j + 1, 0)) * series[row, np.uint64(j + 1)]
            store(out, (row, i), even + odd)
    return True


@kernel
def exact_vols(draws: Floats, starts: Ints, k: Floats, rows: int) -> Floats:
    """As `smile_vols`, but from a series on each smile of many strikes."""
    n, model = len(draws), draws.shape[1] - PHI
    points, begins = np.empty(len(k)), np.empty(n + 1, dtype=np.int64)
    axes, begins[0] = np.empty((n, 4)), 0
    for j in range(n):
        size, low, high = starts[j + 1] - starts[j], k[starts[j]], k[starts[j + 1] - 1]
        if size >= _POINTS[model] + _SPARE_STRIKES and high - low > 1e-6:
            axis, size = axes[j], _POINTS[model]
            _set_axis(draws[j], low, high, axis)
            for i in range(size):
                position = _TRANSFORMS[model, 1, i] * size / 2
                growth = math.exp(axis[_MIDDLE] + axis[_HALF] * position)
                points[begins[j] + i] = axis[_CENTRE] + axis[_WIDTH] * (growth - 1 / growth) / 2
        else:
            for i in range(size):
                points[begins[j] + i] = k[starts[j] + i]
        begins[j + 1] = begins[j] + size
    values = smile_vols(draws, begins, points[: begins[n]], rows)
    if begins[n] == len(k):
        return values
    out, span = np.empty((rows, len(k))), np.empty(2, dtype=np.int64)
    for j in range(n):
        source, at, size = values, begins[j], starts[j + 1] - starts[j]
        if begins[j + 1] - at < size:
            if _read(values, at, model, axes[j], k, out, starts[j : j + 2]):
                continue
            at, span[0], span[1], strikes = 0, 0, size, k[starts[j] : starts[j + 1]]
            source = smile_vols(draws[j : j + 1], span, strikes, rows)
        for row in range(rows):
            for i in range(size):
                out[row, starts[j] + i] = source[row, at + i]
    return out
