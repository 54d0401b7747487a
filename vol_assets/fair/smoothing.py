"""The robust, penalised least-squares fit of every expiry's spline at once.

Fitting them together lets a later expiry's quotes bound an earlier one's unquoted wings. An expiry
meets only its neighbours, so a Gauss-Newton step costs time in proportion to the expiries.
"""

from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.fair import spline
from vol_assets.fair.equations import WIDTH, LinearPrices, NormalEquations
from vol_assets.fair.penalties import Shape

_FEWEST_STEPS, _MOST_STEPS = 6, 12
_FIRST_PULL = 3  # the step from which quotes near or past their bid or ask are weighed up
# The errors of the first steps say little, so those steps smooth more and tolerate more. Both
# factors shrink by `_EASING` in each step.
_FIRST_SMOOTHING, _FIRST_TOLERANCE, _EASING = 60.0, 30.0, 3.0

# Errors are in half-spreads.
_NEAR_EDGE = 0.82  # a quote with a larger error is weighed up, to keep the fit inside its spread
_INSIDE_EDGE = 0.6
_FURTHEST_STRAY = 1.0
_CLEAN_ERROR = 0.07  # an expiry with errors this small gains up to _MOST_TRUST in weight
_MOST_TRUST = 10.0
_MOST_PULL = 50.0  # the largest factor by which a quote is weighed up
_OUTLIER = 3.0  # the scale of Cauchy's loss: a quote with this error counts half
_SETTLED = 0.03  # the fit stops when the prices move less than this, as a root mean square


class PriceTargets(NamedTuple):
    """Out-of-the-money quotes, sorted by expiry. Prices are undiscounted, over the forward."""

    expiry: Ints  # counted from 0
    k: Floats
    price: Floats
    half_spread: Floats
    total_vol: Floats  # of the mid, or of the ask where there is no bid
    trust: Floats  # from 0 to 1
    centring: Floats  # from 0 to 1: how much the mid says. At 0 the bid and ask are only bounds


class SmoothFit(NamedTuple):
    coefficients: Floats  # a row for each expiry
    shape: Shape
    prices: LinearPrices  # as linearised in the last step
    weight: Floats  # of each quote in the last step
    bounds: Ints  # where each expiry's quotes start, and where the last one's end

    def quote_rows(self, expiry: int) -> Floats:
        """The matrix from a change in one expiry's coefficients to its quotes' weighted errors."""
        mine = slice(*self.bounds[expiry : expiry + 2])
        rows = self.prices.rows[mine] * np.sqrt(self.weight[mine, None])
        columns = self.prices.start[mine, None] % spline.SIZE + np.arange(WIDTH)
        matrix = np.zeros((len(rows), spline.SIZE))
        matrix[np.arange(len(rows))[:, None], columns] = rows
        return matrix


def normal_score(k: Floats, total_vol: Floats) -> Floats:
    """Black's −d₂: the z of a strike if the smile were flat."""
    return k / total_vol + 0.5 * total_vol


def smooth(quotes: PriceTargets, maturities: Floats) -> SmoothFit:
    """Gauss-Newton steps, with the quotes weighed anew after each."""
    expiry, precision = quotes.expiry, quotes.half_spread**-2
    bounds = np.searchsorted(expiry, np.arange(len(maturities) + 1))
    say = quotes.trust * (quotes.centring + 1e-9)

    def by_expiry(values: Floats, weights: Floats = say) -> Floats:
        return np.add.reduceat(weights * values, bounds[:-1]) / np.add.reduceat(
            weights, bounds[:-1]
        )

    z = normal_score(quotes.k, quotes.total_vol)
    at_the_money = by_expiry(quotes.total_vol, say * np.exp(-z * z))
    shape = Shape(maturities, at_the_money)
    # Far past a bid's own z its price has no slope left, and the bid could not pull the fit back.
    has_bid = quotes.price > quotes.half_spread
    reach = np.where(has_bid, np.minimum(np.abs(z) + _FURTHEST_STRAY, spline.EDGE), spline.EDGE)
    prices = LinearPrices(expiry, quotes.k, z, reach)
    # The first guess at z is good to a few percent of a price, whatever its spread.
    weight = say / (quotes.half_spread**2 + (0.02 * (quotes.price + prices.offset)) ** 2)
    pull, target, (last, side) = np.ones(len(z)), quotes.price, np.zeros((2, len(z)))
    edge = 1 - (1 - _NEAR_EDGE) * quotes.centring
    for step in range(1, _MOST_STEPS + 1):
        equations = NormalEquations(len(maturities))
        equations.add_rows(prices.start, prices.rows, target + prices.offset, weight)
        shape.penalise(equations, max(1.0, _FIRST_SMOOTHING / _EASING**step))
        coefficients = equations.solve()
        shape.follow(coefficients)
        found = prices.follow(coefficients)
        moved = np.mean((found - last) ** 2 * precision)
        if step >= _FEWEST_STEPS and moved < _SETTLED**2 and shape.is_settled:
            break
        last, error = found, (found - quotes.price) / quotes.half_spread
        squared = np.where(has_bid | (error > 0), error**2, 0.0)
        if step >= _FIRST_PULL:
            excess = squared / edge**2
            side = np.where(excess > 1, np.sign(error), side)
            pull = np.minimum(
                pull * np.where(excess > 1, np.minimum(1.3 * excess, 4.0), 1.0), _MOST_PULL
            )
            # A quote whose mid says little pulls the fit only just inside its bid or ask.
            aim = side * _INSIDE_EDGE * (1 - quotes.centring) * (pull - 1) / (pull - 1 + say)
            target = quotes.price + aim * quotes.half_spread
        relative = squared / (_OUTLIER * max(1.0, _FIRST_TOLERANCE / _EASING**step)) ** 2
        # An expiry counts for less if most of it is missed, and for more if its mids lie on a
        # smile much more closely than their spreads suggest.
        trust = np.exp(-by_expiry(np.log1p(relative)))
        trust *= 1 + _MOST_TRUST / (1 + by_expiry(squared) / _CLEAN_ERROR**2)
        weight = _robust(pull, quotes.centring, relative)
        weight *= precision * quotes.trust * trust[expiry]
    return SmoothFit(coefficients, shape, prices, weight, bounds)


def _robust(pull: Floats, centring: Floats, squared_error: Floats) -> Floats:
    """Cauchy's weight, for errors in units of `_OUTLIER`. An outlier loses its pull sooner."""
    return (centring + (pull - 1) / (1 + 5 * squared_error**2)) / (1 + squared_error)
