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

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import comb, ndtr

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import inlined, kernel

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

BASIS = BSpline(_ALL_KNOTS, np.eye(SIZE), DEGREE)
_POWERS = range(DEGREE + 2)

# The piece in which each cell of an even grid starts. No cell holds two knots.
_CELLS_PER_UNIT = 16
_CELLS = np.arange(2 * EDGE * _CELLS_PER_UNIT + 1) / _CELLS_PER_UNIT - EDGE
_PIECE_AT = np.searchsorted(KNOTS[1:-1], _CELLS, side="right")


def gain_matrix(z: Floats, order: int = 0) -> Floats:
    """The matrix from coefficients to a derivative of g − 1 at `z`."""
    lower = order * BASIS(z, order - 1) if order else 0.0
    return z[:, None] * BASIS(z, order) + lower - BASIS(z, order + 1)


def _taylor(derivatives: list[Floats]) -> Floats:
    return np.stack([d / math.factorial(n) for n, d in enumerate(derivatives)], axis=1)


# Matrices from coefficients to each piece's polynomial in z less its first knot: piece, power.
S_PIECES = _taylor([BASIS(KNOTS[:-1], n) for n in _POWERS])
GAIN_PIECES = _taylor([gain_matrix(KNOTS[:-1], n) for n in _POWERS])

GAIN_AT_KNOTS = gain_matrix(KNOTS)

# Matrices to the mean of g − 1 in each tail, and to that mean's distance from g − 1 at the edge.
TAIL_GAIN = SIDES[:, None] * BASIS(SIDES * EDGE) / MILLS_RATIO
TAIL_EXCESS = SIDES[:, None] * (TAIL_GAIN - GAIN_AT_KNOTS[[0, -1]])


def _bernstein_rise() -> Floats:
    """To g′ in each piece's Bernstein basis. A polynomial is above its least such coefficient."""
    n = np.arange(DEGREE + 1)
    scaled = GAIN_PIECES[:, 1:] * ((n + 1) * np.diff(KNOTS)[:, None] ** n)[:, :, None]
    return (comb(n[:, None], n) / comb(DEGREE, n)) @ scaled


_RISE = _bernstein_rise().reshape(-1, SIZE)
_OWN_ROWS = np.vstack([_RISE, TAIL_EXCESS, TAIL_GAIN[:1]])
_OWN_BOUNDS = np.append(np.zeros(len(_OWN_ROWS) - 1), -1.0)
_FIXED_ROWS = np.vstack([_OWN_ROWS, -np.eye(SIZE)])


def tail_power(coefficients: Floats) -> Floats:
    """|γ − 1| in the left tail and the right."""
    return (TAIL_EXCESS @ coefficients) / (1 + TAIL_GAIN @ coefficients)


def conditions(later: Floats | None) -> tuple[Floats, Floats]:
    """A and b such that coefficients c with A·c > b are free of arbitrage, before those `later`.

    In order: g rises on every piece and in both tails; it stays above zero; each coefficient is
    below the later one; and both tails are lighter, in that their exponents γ are nearer to 1.
    """
    if later is None:
        return _OWN_ROWS, _OWN_BOUNDS
    power = tail_power(later)
    lighter = power[:, None] * TAIL_GAIN - TAIL_EXCESS
    return np.vstack([_FIXED_ROWS, lighter]), np.concatenate([_OWN_BOUNDS, -later, -power])


def pieces(matrix: Floats, coefficients: Floats) -> Floats:
    """The polynomials of several splines: spline, piece, power."""
    return (coefficients @ matrix.reshape(-1, SIZE).T).reshape(-1, PIECES, len(_POWERS))


@inlined
def piece_of(z: float) -> int:
    piece = _PIECE_AT[int((z + EDGE) * _CELLS_PER_UNIT)]
    return int(piece + (z > KNOTS[piece + 1]))


@inlined
def evaluate(
    polynomials: Floats, row: int, share: float, piece: int, t: float
) -> tuple[float, float]:
    """The value and derivative of `share` of spline `row` plus the rest of the one before."""
    value = derivative = 0.0
    for power in range(DEGREE + 1, -1, -1):
        term = share * polynomials[row, piece, power]
        if share < 1.0:
            term += (1.0 - share) * polynomials[row - 1, piece, power]
        derivative = derivative * t + value
        value = value * t + term
    return value, derivative


@inlined
def _locate(gains: Floats, row: int, share: float, shift: float, k: float) -> float:
    """Solve ln g(z) + shift·z = k in ±EDGE, by Newton's method inside a shrinking bracket."""
    low, high, target = -EDGE, EDGE, math.expm1(k)
    piece = 0
    for jump in 32, 16, 8, 4, 2, 1:
        if piece + jump < PIECES:
            after, before = gains[row, piece + jump, 0], gains[row - 1, piece + jump, 0]
            piece += jump * (before + share * (after - before) < target)
    z = 0.5 * (KNOTS[piece] + KNOTS[piece + 1])
    for _ in range(100):
        if shift > 0.0:
            target = math.expm1(k - shift * z)
        piece = piece_of(z)
        gain, rise = evaluate(gains, row, share, piece, z - KNOTS[piece])
        if gain > target:
            high = z
        else:
            low = z
        step = (target - gain) / (rise + shift * (1.0 + target))
        is_newton = low <= z + step <= high and abs(step) <= 0.5 * max(high - low, 1e-6)
        z = z + step if is_newton else 0.5 * (low + high)
        if (is_newton and abs(step) < 1e-6) or high - low < 1e-12:
            break
    return z


@kernel
def read_off(
    gains: Floats, splines: Floats, row: Ints, share: Floats, shift: Floats, k: Floats
) -> Floats:
    """Rows of z, g, g′, s, and s less that of the spline before, for each strike."""
    out = np.empty((5, len(k)))
    for i in range(len(k)):
        z = _locate(gains, row[i], share[i], shift[i], k[i])
        piece = piece_of(z)
        t = z - KNOTS[piece]
        gain, out[2, i] = evaluate(gains, row[i], share[i], piece, t)
        before = evaluate(splines, row[i], 0.0, piece, t)[0]
        step = evaluate(splines, row[i], 1.0, piece, t)[0] - before
        out[0, i], out[1, i], out[3, i], out[4, i] = z, 1.0 + gain, before + share[i] * step, step
    return out
