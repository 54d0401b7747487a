"""The banded normal equations of a least-squares fit of every expiry's spline.

The unknowns are the coefficients, one expiry after another. A row of the least-squares problem
touches up to `DOUBLES` neighbouring coefficients of one expiry, or the same few of two expiries in
a row. In the band, [i, DIAGONAL + d] is the matrix's entry (i + d, i). The columns before DIAGONAL
take the rest of each row's products, so that whole vectors can be added.
"""

import math
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import inlined, vector_kernel
from vol_assets.fair.spline import SIZE
from vol_assets.simd.functions import V
from vol_assets.simd.lanes import DOUBLES, lane, load, splat, store, total

REACH = 2  # a roughness matrix couples points this far apart
DIAGONAL = DOUBLES
_BAND = SIZE + REACH  # the furthest that an entry lies from the diagonal
_COLUMNS = 72  # with room to load two vectors from the end of the band


class Equations(NamedTuple):
    band: Floats
    right: Floats

    @classmethod
    def of(cls, expiries: int) -> "Equations":
        size = expiries * SIZE
        return cls(np.zeros((size + DOUBLES, _COLUMNS)), np.zeros(size + _COLUMNS))

    def first_block(self) -> Floats:
        """The first expiry's own matrix."""
        row, column = np.indices((SIZE, SIZE))
        return self.band[np.minimum(row, column), DIAGONAL + np.abs(row - column)]

    def solve(self) -> Floats:
        """The coefficients, a row for each expiry. The equations are left empty."""
        _solve(*self)
        found = self.right[:-_COLUMNS].reshape(-1, SIZE).copy()
        if not math.isfinite(found.sum()):  # the kernels would look up pieces that do not exist
            raise FloatingPointError("the fair surface's equations have no finite solution")
        self.band.fill(0.0)
        self.right.fill(0.0)
        return found


@inlined
def add_row(band: Floats, right: Floats, start: int, row: V, target: float, weight: float) -> None:
    """Add weight·(row·c − target)², where the coefficients c begin at `start`."""
    weighted = weight * row
    store(right, start, load(right, start) + target * weighted)
    for a in range(DOUBLES):
        at = start + a, DIAGONAL - a
        store(band, at, load(band, at) + lane(row, a) * weighted)


@vector_kernel
def _solve(band: Floats, right: Floats) -> None:
    """In place, by the factors L·D·Lᵀ. LAPACK's banded Cholesky takes four times as long.

    Column i keeps L·D, and the inverse of its pivot in its first place.
    """
    size = len(band) - DOUBLES
    for i in range(size):
        band[i, DIAGONAL] *= 1 + 1e-13  # so that rounding cannot make the matrix indefinite
        rest = right[i]
        for d in range(0, _BAND + 1, 2 * DOUBLES):
            at = DIAGONAL + d
            near, far = load(band, (i, at)), load(band, (i, at + DOUBLES))
            for back in range(min(i, _BAND - d), 0, -1):
                earlier = np.uint64(i - back)
                factor = band[earlier, np.uint64(DIAGONAL + back)] * band[earlier, 0]
                near -= factor * load(band, (i - back, at + back))
                far -= factor * load(band, (i - back, at + back + DOUBLES))
                if d == 0:
                    rest -= factor * right[earlier]
            store(band, (i, at), near)
            store(band, (i, at + DOUBLES), far)
        band[i, 0], right[i] = 1 / band[i, DIAGONAL], rest
    for i in range(size - 1, -1, -1):
        later = splat(0.0)
        for d in range(1, _BAND + 1, DOUBLES):
            later += load(band, (i, DIAGONAL + d)) * load(right, i + d)
        right[i] = (right[i] - total(later)) * band[i, 0]
