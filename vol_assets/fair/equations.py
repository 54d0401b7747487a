"""The banded normal equations of a least-squares fit of every expiry's spline.

The unknowns are the coefficients, one expiry after another. A row of the least-squares problem
touches `WIDTH` neighbouring coefficients of one expiry, or the same few of two expiries in a row.
"""

import math

import numpy as np
from scipy.linalg import solveh_banded

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import kernel, vector_kernel
from vol_assets.fair.spline import DEGREE, KNOTS, PIECES, S_PIECES, SIZE, locate, piece_of

WIDTH = DEGREE + 1
_REACH = 2  # a roughness matrix couples points this far apart
_LONGEST_MOVE = 0.4  # of a quote's z in one step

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
        """The coefficients, a row for each expiry. This uses the equations up."""
        self._band[:, 0] *= 1 + 1e-13  # so that rounding cannot make the matrix indefinite
        found = solveh_banded(
            self._band.T, self._right, lower=True, overwrite_ab=True, check_finite=False
        )
        return np.asarray(found).reshape(-1, SIZE)


@kernel
def price_rows(
    gains: Floats, expiry: Ints, k: Floats, z: Floats, move: bool
) -> tuple[Ints, Floats, Floats]:
    """Each out-of-the-money price as row·c − offset: the start, the rows and the offsets.

    At a fixed z a price is linear in the coefficients, and it is stationary in z where g(z) is
    the strike. With `move`, each z is first moved towards that point, in place.
    """
    start, rows, offset = np.empty(len(k), np.int64), np.empty((len(k), WIDTH)), np.empty(len(k))
    for q in range(len(k)):
        if move:
            found = locate(gains, expiry[q], 1.0, 0.0, k[q], z[q])[0]
            z[q] = min(max(found, z[q] - _LONGEST_MOVE), z[q] + _LONGEST_MOVE)
        piece = piece_of(z[q])
        t = z[q] - KNOTS[piece]
        density = math.exp(-0.5 * z[q] ** 2) / math.sqrt(2 * math.pi)
        for a in range(WIDTH):
            value = 0.0
            for power in range(DEGREE, -1, -1):
                value = value * t + _LOCAL_BASIS[piece, power, a]
            rows[q, a] = value * density
        outward = -z[q] if k[q] < 0 else z[q]
        offset[q] = abs(math.expm1(k[q])) * 0.5 * math.erfc(outward * math.sqrt(0.5))
        start[q] = expiry[q] * SIZE + piece
    return start, rows, offset


@vector_kernel
def products(start: Ints, rows: Floats, coefficients: Floats) -> Floats:
    """row·c for each row, where c begins at `start` in the flat `coefficients`."""
    out = np.zeros(len(start))
    for q in range(len(start)):
        for a in range(WIDTH):
            out[q] += rows[q, a] * coefficients[start[q] + a]
    return out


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
    points = start.shape[1]
    for j in range(len(start)):
        for i in range(points):
            for a in range(WIDTH):
                at = start[j, i] + a
                right[at] -= rows[j, i, a] * pull[j, i]
                for m in range(max(i - _REACH, 0), min(i + _REACH + 1, points)):
                    weighted, d = roughness[i, m] * rows[j, i, a], start[j, m] - at
                    for b in range(max(-d, 0), WIDTH):
                        band[at, d + b] += weighted * rows[j, m, b]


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
