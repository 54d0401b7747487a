"""The robust, penalised least-squares fit of every expiry's spline at once.

Fitting them together lets a later expiry's quotes bound an earlier one's unquoted wings. An expiry
meets only its neighbours, so a Gauss-Newton step costs time in proportion to the expiries.
"""

from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.fair import spline
from vol_assets.fair.equations import WIDTH, NormalEquations, price_rows, products
from vol_assets.fair.penalties import Shape

_MOST_STEPS = 14
_FIRST_PULL = 4  # the step from which quotes near or past their bid or ask are weighed up
_FIRST_SMOOTHING = 30.0  # times the final weight of roughness, and halved in each step
_SETTLED = 0.03  # no price moved by more in the last step

# Errors are in half-spreads.
_NEAR_EDGE = 0.8
_MOST_PULL = 100.0
_OUTLIER = 3.0


class Quotes(NamedTuple):
    """Out-of-the-money quotes, sorted by expiry. Prices are undiscounted, over the forward."""

    expiry: Ints  # counted from 0
    k: Floats
    price: Floats
    half_spread: Floats
    total_vol: Floats


class SmoothFit(NamedTuple):
    coefficients: Floats  # a row for each expiry
    shape: Shape
    start: Ints  # the quotes' weighted rows in the last step, as `NormalEquations` takes them
    rows: Floats

    def quote_rows(self, expiry: int) -> Floats:
        """The matrix from a change in one expiry's coefficients to its quotes' weighted errors."""
        mine = np.flatnonzero(self.start // spline.SIZE == expiry)
        columns = self.start[mine, None] % spline.SIZE + np.arange(WIDTH)
        matrix = np.zeros((len(mine), spline.SIZE))
        np.put_along_axis(matrix, columns, self.rows[mine], axis=1)
        return matrix


def normal_score(k: Floats, total_vol: Floats) -> Floats:
    """Black's −d₂: the z of a strike if the smile were flat."""
    return k / total_vol + 0.5 * total_vol


def smooth(quotes: Quotes, maturities: Floats) -> SmoothFit:
    expiry, scale = quotes.expiry, 1 / quotes.half_spread
    z = normal_score(quotes.k, quotes.total_vol)
    near = np.exp(-z * z)
    shape = Shape(
        maturities, np.bincount(expiry, near * quotes.total_vol) / np.bincount(expiry, near)
    )
    coefficients = np.zeros((len(maturities), spline.SIZE))
    pull, last = np.ones(len(z)), np.zeros(len(z))
    for step in range(_MOST_STEPS):
        gains = spline.pieces(spline.GAIN_PIECES, coefficients)
        start, rows, offset = price_rows(gains, expiry, quotes.k, z, step > 0)
        target = quotes.price + offset
        error = (products(start, rows, coefficients.ravel()) - target) * scale
        if step > _FIRST_PULL + 2 and np.abs(error - last).max() < _SETTLED:
            break
        last, squared = error, error * error
        if step == 0:  # the guess at z is good to a few percent of a price, whatever its spread
            weight = 1 / (1 + (0.02 * target * scale) ** 2)
        else:
            if step >= _FIRST_PULL:
                pull = _pull_harder(pull, squared)
            weight = _robust(pull, squared / (_OUTLIER * max(1.0, 30 / 3**step)) ** 2)
        weight *= scale * scale
        equations = NormalEquations(len(maturities))
        equations.add_rows(start, rows, target, weight)
        shape.penalise(equations, max(1.0, _FIRST_SMOOTHING / 2**step))
        coefficients = equations.solve()
        shape.follow(coefficients)
    return SmoothFit(coefficients, shape, start, rows * np.sqrt(weight)[:, None])


def _pull_harder(pull: Floats, squared_error: Floats) -> Floats:
    excess = squared_error / _NEAR_EDGE**2
    return np.minimum(pull * np.where(excess > 1, np.minimum(1.3 * excess, 4.0), 1.0), _MOST_PULL)


def _robust(pull: Floats, squared_error: Floats) -> Floats:
    """Cauchy's weight, for errors in units of `_OUTLIER`. An outlier loses its pull sooner."""
    return (1 + (pull - 1) / (1 + 5 * squared_error**2)) / (1 + squared_error)
