"""The banded normal equations of a least-squares fit of every expiry's spline.

The unknowns are the coefficients, one expiry after another. A row of the least-squares problem
touches `WIDTH` neighbouring coefficients of one expiry, or the same few of two expiries in a row.
"""

import math

import numpy as np
from scipy.linalg import solveh_banded

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import vector_kernel
from vol_assets.fair.spline import (
    DEGREE,
    GAIN_PIECES,
    KNOTS,
    PIECES,
    S_PIECES,
    SIZE,
    evaluate,
    piece_of,
    pieces,
)

WIDTH = DEGREE + 1
_REACH = 2  # a roughness matrix couples points this far apart
_LONGEST_MOVE = 0.4  # the furthest that a quote's z moves in one step
_SHORTEST_MOVE = 0.002  # a shorter move of z changes a vol by about a millionth of itself

# The B-splines that are not zero on each piece: piece, power, B-spline.
_LOCAL_BASIS = np.array([S_PIECES[i, :WIDTH, i : i + WIDTH] for i in range(PIECES)], order="C")


class NormalEquations:
    def __init__(self, expiries: int) -> None:
        self._band = np.zeros((expiries * SIZE, SIZE + _REACH + 1))  # [i, d] is entry (i + d, i)
        self._right = np.zeros(expiries * SIZE)

    def add_rows(self, start: Ints, rows: Floats, target: Floats, weight: Floats) -> None:
        """Add Σ weight·(row·c − target)², where each row's coefficients c begin at `start`."""
        rows = rows.reshape(-1, WIDTH)
        _add_rows(self._band, self._right, start.ravel(), rows, target.ravel(), weight.ravel())

    def add_roughness(self, start: Ints, rows: Floats, offset: Floats, roughness: Floats) -> None:
        """Add u·roughness·u for each expiry, where u = offset + rows·c."""
        _add_roughness(self._band, self._right, start, rows, offset @ roughness, roughness)

    def add_steps(self, steps: Floats, offset: Floats, roughness: Floats, hold: Floats) -> None:
        """Add u·roughness·u + Σ hold·(x − 1)², where u = offset + x.

        x is each coefficient's rise from the expiry before, over `steps`.
        """
        _add_steps(self._band, self._right, 1 / steps, hold - offset @ roughness, roughness, hold)

    def solve(self) -> Floats:
        """The coefficients, a row for each expiry. Solving overwrites the equations."""
        self._band[:, 0] *= 1 + 1e-13  # so that rounding cannot make the matrix indefinite
        found = solveh_banded(
            self._band.T, self._right, lower=True, overwrite_ab=True, check_finite=False
        )
        if not np.isfinite(found).all():  # the kernels would look up pieces that do not exist
            raise FloatingPointError("the fair surface's equations have no finite solution")
        return np.asarray(found).reshape(-1, SIZE)


class LinearPrices:
    """Out-of-the-money prices as row·c − offset, where each row's coefficients c begin at `start`.

    At a fixed z a price is linear in the coefficients, and it is stationary in z where g(z) is
    the strike. So this is the price to first order, once z has followed g there. Where z is
    held short of that by its `reach`, the price is understated.
    """

    def __init__(self, expiry: Ints, k: Floats, z: Floats, reach: Floats) -> None:
        self.start, self.rows = np.empty(len(k), np.int64), np.empty((len(k), WIDTH))
        self.offset = np.empty(len(k))
        self._state = expiry, np.expm1(k), z.copy(), reach, self.start, self.rows, self.offset
        self.follow(np.zeros((expiry.max() + 1, SIZE)), moves=0)

    def follow(self, coefficients: Floats, moves: int = 3) -> Floats:
        """Linearise about these splines, and give their prices."""
        gains = pieces(GAIN_PIECES, coefficients)
        return np.asarray(_follow(coefficients.ravel(), gains, moves, *self._state))


@vector_kernel
def _follow(
    coefficients: Floats,
    gains: Floats,
    moves: int,
    expiry: Ints,
    moneyness: Floats,
    z: Floats,
    reach: Floats,
    start: Ints,
    rows: Floats,
    offset: Floats,
) -> Floats:
    prices = np.empty(len(z))
    for q in range(len(z)):
        now = z[q]
        for _ in range(moves):  # Newton's method, which must survive a g that is not yet monotone
            piece = piece_of(now)
            gain, rise = evaluate(gains, expiry[q], 1.0, piece, now - KNOTS[piece])
            move = (moneyness[q] - gain) / max(rise, 1e-12)
            now = min(
                max(now + move, z[q] - _LONGEST_MOVE, -reach[q]), z[q] + _LONGEST_MOVE, reach[q]
            )
            if abs(move) < 10 * _SHORTEST_MOVE:
                break
        if moves == 0 or abs(now - z[q]) > _SHORTEST_MOVE:
            z[q], piece = now, piece_of(now)
            t, density = now - KNOTS[piece], math.exp(-0.5 * now * now) / math.sqrt(2 * math.pi)
            for a in range(WIDTH):
                value = 0.0
                for power in range(DEGREE, -1, -1):
                    value = value * t + _LOCAL_BASIS[piece, power, a]
                rows[q, a] = value * density
            outward = -now if moneyness[q] < 0 else now
            offset[q] = abs(moneyness[q]) * 0.5 * math.erfc(outward * math.sqrt(0.5))
            start[q] = expiry[q] * SIZE + piece
        price = -offset[q]
        for a in range(WIDTH):
            price += rows[q, a] * coefficients[np.uint64(start[q] + a)]
        prices[q] = price
    return prices


@vector_kernel
def _add_rows(
    band: Floats, right: Floats, start: Ints, rows: Floats, target: Floats, weight: Floats
) -> None:
    for q in range(len(start)):
        at = np.uint64(start[q])
        for a in range(WIDTH):
            weighted, i = weight[q] * rows[q, a], at + np.uint64(a)
            right[i] += weighted * target[q]
            for d in range(WIDTH - a):
                band[i, d] += weighted * rows[q, a + d]


@vector_kernel
def _add_roughness(
    band: Floats, right: Floats, start: Ints, rows: Floats, pull: Floats, roughness: Floats
) -> None:
    points, padding = start.shape[1], _REACH + WIDTH
    pulled = np.empty(2 * padding)  # (roughness·rows)[i], from _REACH before its start
    for j in range(len(start)):
        for i in range(points):
            pulled[:] = 0.0
            for m in range(max(i - _REACH, 0), min(i + _REACH + 1, points)):
                first = np.uint64(start[j, m] - start[j, i] + _REACH)
                for b in range(WIDTH):
                    pulled[first + np.uint64(b)] += roughness[i, m] * rows[j, m, b]
            for a in range(WIDTH):
                at = np.uint64(start[j, i] + a)
                right[at] -= rows[j, i, a] * pull[j, i]
                for d in range(padding):
                    band[at, d] += rows[j, i, a] * pulled[_REACH + a + d]


@vector_kernel
def _add_steps(
    band: Floats, right: Floats, scale: Floats, force: Floats, roughness: Floats, hold: Floats
) -> None:
    for j in range(len(scale)):
        for i in range(SIZE):
            at = j * SIZE + i
            right[at] += force[j, i] * scale[j, i]
            if j:
                right[at - SIZE] -= force[j, i] * scale[j, i]
            for m in range(max(i - _REACH, 0), min(i + _REACH + 1, SIZE)):
                entry = roughness[i, m] + (hold[j, i] if m == i else 0.0)
                entry *= scale[j, i] * scale[j, m]
                if m >= i:
                    band[at, m - i] += entry
                if j:
                    band[at - SIZE, SIZE + m - i] -= entry
                    if m >= i:
                        band[at - SIZE, m - i] += entry
