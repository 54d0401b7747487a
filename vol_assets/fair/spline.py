"""One expiry's distribution as a spline, on which no arbitrage is a set of linear conditions.

The share price over its forward is an increasing function g(Z) of a standard normal Z. With φ and
Φ the normal density and distribution function, and s a spline,

    g(z) = 1 + z·s(z) − s′(z),    so that    E[g(Z); Z < z] = Φ(z) − φ(z)·s(z).

The mean is 1 whatever s is, and the put struck at K = g(z) is worth (K − 1)·Φ(z) + φ(z)·s(z).
A constant s is Bachelier's model with that total vol.

- Butterflies and call spreads are free of arbitrage if g is positive and increasing.
- The expectation above is the Lorenz curve of the price. One expiry's options are all dearer than
  another's if its Lorenz curve is lower, that is if its s is higher at every z. B-splines are not
  negative, so it is enough that each coefficient is higher.

Past ±EDGE the tails are power laws: g is proportional to the tail's probability to the power γ − 1.
The exponent γ is g at the edge over the mean of g beyond it.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import comb, ndtr

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import inlined, kernel
from vol_assets.simd.functions import V, erfcx, exp
from vol_assets.simd.lanes import DOUBLES, absolute, load, store, where

# A stored surface is its coefficients, so it can only be read with the knots that it was fitted on.
DEGREE = 5  # the density then has two continuous derivatives
EDGE = 4.5  # each tail has a probability of 3e-6, less than any quote of one tick implies
PIECES = 36
SIZE = PIECES + DEGREE
_STRETCH = 1.3  # knots are twice as far apart at the edges as in the middle

_ALL_KNOTS = np.sinh(_STRETCH * (2 * np.arange(-DEGREE, SIZE + 1) / PIECES - 1))
_ALL_KNOTS *= EDGE / _ALL_KNOTS[SIZE]
KNOTS = _ALL_KNOTS[DEGREE:-DEGREE].copy()
KNOTS[[0, -1]] = -EDGE, EDGE  # to the last digit
CENTRES = _ALL_KNOTS[3:-3].copy()  # the middle knot of each B-spline
TAIL_PROBABILITY = float(ndtr(-EDGE))
MILLS_RATIO = TAIL_PROBABILITY * math.sqrt(2 * math.pi) * math.exp(0.5 * EDGE**2)  # Φ/φ at −EDGE
SIDES = np.array([-1.0, 1.0])  # the left tail and the right


# The piece in which each cell of an even grid starts. No cell holds two knots.
_CELLS_PER_UNIT = 16
_CELLS = np.arange(2 * EDGE * _CELLS_PER_UNIT + 1) / _CELLS_PER_UNIT - EDGE
_PIECE_AT = np.searchsorted(KNOTS[1:-1], _CELLS, side="right")


def basis(z: Floats, order: int = 0, degree: int = DEGREE) -> Floats:
    """The matrix from coefficients to a derivative of s at `z`, by de Boor's recurrence.

    SciPy's `BSpline` gives the same, but takes longer to import than a day takes to fit.
    """
    if degree == 0:
        piece = KNOTS[1:-1].searchsorted(z, side="right")
        return np.eye(SIZE + DEGREE)[DEGREE + piece] * (order == 0)
    first, last = _ALL_KNOTS[:-degree], _ALL_KNOTS[degree:]
    lower = basis(z, max(order - 1, 0), degree - 1) / (last - first)
    if order:
        return degree * (lower[:, :-1] - lower[:, 1:])
    return (z[:, None] - first[:-1]) * lower[:, :-1] + (last[1:] - z[:, None]) * lower[:, 1:]


def gain_matrix(z: Floats, order: int = 0) -> Floats:
    """The matrix from coefficients to a derivative of g − 1 at `z`."""
    lower = order * basis(z, order - 1) if order else 0.0
    return z[:, None] * basis(z, order) + lower - basis(z, order + 1)


def _taylor(derivative: Callable[[Floats, int], Floats], degree: int) -> Floats:
    """From coefficients to each piece's polynomial in z less its first knot: piece, power."""
    terms = [derivative(KNOTS[:-1], n) / math.factorial(n) for n in range(degree + 1)]
    return np.stack(terms, axis=1)


def padded(matrix: Floats) -> Floats:
    """With room to load a vector of coefficients from any piece."""
    return np.pad(matrix, [(0, 0)] * (matrix.ndim - 1) + [(0, DOUBLES)])


S_PIECES = _taylor(basis, DEGREE)
GAIN_AT_KNOTS = gain_matrix(KNOTS)

# Matrices to the mean of g − 1 in each tail, and to that mean's distance from g − 1 at the edge.
TAIL_GAIN = SIDES[:, None] * basis(SIDES * EDGE) / MILLS_RATIO
TAIL_EXCESS = SIDES[:, None] * (TAIL_GAIN - GAIN_AT_KNOTS[[0, -1]])


def _bernstein_rise() -> Floats:
    """To g′ in each piece's Bernstein basis. A polynomial is above its least such coefficient."""
    n = np.arange(DEGREE + 1)
    rise = _taylor(gain_matrix, DEGREE + 1)[:, 1:]
    scaled = rise * ((n + 1) * np.diff(KNOTS)[:, None] ** n)[:, :, None]
    return (comb(n[:, None], n) / comb(DEGREE, n)) @ scaled


_RISE = _bernstein_rise().reshape(-1, SIZE)
_OWN_ROWS = np.vstack([_RISE, TAIL_EXCESS, TAIL_GAIN[:1]])
_OWN_BOUNDS = np.append(np.zeros(len(_OWN_ROWS) - 1), -1.0)


def tail_power(coefficients: Floats) -> Floats:
    """|γ − 1| in the left tail and the right."""
    return (coefficients @ TAIL_EXCESS.T) / (1 + coefficients @ TAIL_GAIN.T)


def slack(coefficients: Floats, later: Floats | None) -> Floats:
    """Linear functions of splines, which are all positive if each is free of arbitrage.

    In order: g rises on every piece and in both tails, and it stays above zero. Before a `later`
    spline, each coefficient is also below that one's, and both tails are lighter, in that their
    exponents γ are nearer to 1.
    """
    own = coefficients @ _OWN_ROWS.T - _OWN_BOUNDS
    if later is None:
        return own
    lighter = tail_power(later) * (1 + coefficients @ TAIL_GAIN.T) - coefficients @ TAIL_EXCESS.T
    return np.concatenate([own, later - coefficients, lighter], axis=-1)


def pieces(coefficients: Floats) -> Floats:
    """The polynomials of several splines: spline, piece, power."""
    return (coefficients @ S_PIECES.reshape(-1, SIZE).T).reshape(-1, PIECES, DEGREE + 1)


@inlined
def piece_of(z: float) -> int:
    piece = _PIECE_AT[int((z + EDGE) * _CELLS_PER_UNIT)]
    return int(min(piece + (z > KNOTS[piece + 1]), PIECES - 1))  # z may round to past the edge


@inlined
def evaluate(polynomials: Floats, row: int, share: float, z: float) -> tuple[float, float, float]:
    """s, g − 1 and g′ of `share` of spline `row` plus the rest of the one before."""
    piece = np.uint64(piece_of(z))
    t, s, slope, half_bend = z - KNOTS[piece], 0.0, 0.0, 0.0
    for power in range(DEGREE, -1, -1):
        term = polynomials[row, piece, power]
        if share < 1.0:
            term = share * term + (1.0 - share) * polynomials[row - 1, piece, power]
        half_bend, slope, s = half_bend * t + slope, slope * t + s, s * t + term
    return s, z * s - slope, s + z * slope - 2 * half_bend


@inlined
def normal_lanes(z: V) -> tuple[V, V]:
    """φ(z) and Φ(z)."""
    bell = exp(-0.5 * z * z)
    tail = 0.5 * bell * erfcx(absolute(z) * math.sqrt(0.5))
    return bell * (1 / math.sqrt(2 * math.pi)), where(z < 0.0, tail, 1.0 - tail)


@inlined
def _locate(
    splines: Floats, gains: Floats, row: int, share: float, shift: float, k: float, target: float
) -> float:
    """Solve ln g(z) + shift·z = k in ±EDGE, by Newton's method inside a shrinking bracket.

    `target` is about what g − 1 must be, and exactly that with no shift.
    """
    low, high = -EDGE, EDGE
    for knot, z in (0, low), (PIECES, high):
        gain = share * gains[row, knot] + (1 - share) * gains[row - 1, knot]
        if z * ((math.expm1(k - shift * z) if shift > 0.0 else target) - gain) > 0:
            return z
    piece = 0
    for jump in 32, 16, 8, 4, 2, 1:
        knot = min(piece + jump, PIECES - 1)
        gain = share * gains[row, knot] + (1 - share) * gains[row - 1, knot]
        piece = knot if gain < target else piece
    first = share * gains[row, piece] + (1 - share) * gains[row - 1, piece]
    last = share * gains[row, piece + 1] + (1 - share) * gains[row - 1, piece + 1]
    along = min(max((target - first) / max(last - first, 1e-300), 0.0), 1.0)
    z = KNOTS[piece] + along * (KNOTS[piece + 1] - KNOTS[piece])
    for _ in range(100):
        if shift > 0.0:
            target = math.expm1(k - shift * z)
        _, gain, rise = evaluate(splines, row, share, z)
        low, high = (low, z) if gain > target else (z, high)
        step = (target - gain) / (rise + shift * (1.0 + target))
        is_newton = low <= z + step <= high and abs(step) <= 0.5 * max(high - low, 1e-6)
        z = z + step if is_newton else 0.5 * (low + high)
        if (is_newton and abs(step) < 1e-6) or high - low < 1e-12:
            break
    return z


@kernel
def read_off(
    splines: Floats, gains: Floats, row: Ints, share: Floats, shift: Floats, k: Floats
) -> Floats:
    """For each strike, rows of its price, φ(z), g, g′, s less that of the spline before, and y.

    `gains` has g − 1 at the knots. The notation is that of `distribution`, with y = z − δ.
    Where y is ±EDGE, the strike lies in a tail.
    """
    out = np.zeros((7, len(k) + DOUBLES))
    for i in range(len(k)):
        target, centred = math.expm1(k[i]), k[i] - 0.5 * shift[i] ** 2
        y = _locate(splines, gains, row[i], share[i], shift[i], centred, target)
        s, gain, rise = evaluate(splines, row[i], share[i], y)
        step = evaluate(splines, row[i], 1.0, y)[0] - evaluate(splines, row[i], 0.0, y)[0]
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i] = (
            s,
            y + shift[i],
            1 + gain,
            rise,
            step,
        )
        out[5, i], out[6, i] = y, target
    for i in range(0, len(k), DOUBLES):
        moneyness = load(out, (6, i))
        side = where(moneyness < 0.0, -1.0, 1.0)
        at_y, beyond_y = normal_lanes(-side * load(out, (5, i)))
        at_z, beyond = normal_lanes(-side * load(out, (1, i)))
        price = side * (beyond_y - beyond - moneyness * beyond) + at_y * load(out, (0, i))
        store(out, (0, i), price)
        store(out, (1, i), at_z)
    return out[:6, : len(k)]
