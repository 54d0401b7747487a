"""The robust, penalised least-squares fit of every expiry's spline at once.

Fitting them together lets a later expiry's quotes bound an earlier one's unquoted wings. An expiry
meets only its neighbours, so a Gauss-Newton step costs time in proportion to the expiries.
"""

import math
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import kernel, vector_kernel
from vol_assets.fair import spline
from vol_assets.fair.equations import Equations, add_row
from vol_assets.fair.penalties import Shape
from vol_assets.fair.spline import DEGREE, KNOTS, SIZE, evaluate, normal_lanes, piece_of
from vol_assets.simd.lanes import DOUBLES, absolute, load, splat, store, where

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

_JUMP = 0.25  # a start is no use if an expiry's vol has changed by this share
_LONGEST_MOVE = 0.4  # the furthest that a quote's z moves in one step
_MOVES, _LAST_MOVE = 3, 0.02  # of Newton's method, which then leaves about the square of that
_EXACT_MOVE = 0.003  # after a shorter move, a price is right to eight digits
_BASIS = spline.padded(spline.S_PIECES)

# What the fit keeps of each quote. At a fixed z a price is linear in the coefficients:
# φ(z)·s(z) − offset. It is stationary in z where g(z) is the strike, so that is the price to first
# order once z has followed g there. Where z is held short by its reach, the price is understated.
_MONEYNESS, _REACH, _Z, _DENSITY, _OFFSET, _PRICE, _TARGET, _WEIGHT, _PULL, _S = range(10)
_MOVE = 10  # the last that Newton's method asked for


class PriceTargets(NamedTuple):
    """Out-of-the-money quotes, sorted by expiry. Prices are undiscounted, over the forward."""

    bounds: Ints  # where each expiry's quotes start, and where the last one's end
    k: Floats
    price: Floats
    half_spread: Floats
    total_vol: Floats  # of the mid, or of the ask where there is no bid
    trust: Floats  # from 0 to 1
    centring: Floats  # from 0 to 1: how much the mid says. At 0 the bid and ask are only bounds


class SmoothFit(NamedTuple):
    coefficients: Floats  # a row for each expiry
    shape: Shape
    bounds: Ints
    state: Floats  # of the quotes, after the last step

    def prices(self, coefficients: Floats) -> Floats:
        """The quotes' prices under splines near the fit's, or NaN where z is held short."""
        _follow(spline.pieces(coefficients), _MOVES, self.bounds, self.state)
        rows = self.state[:, : self.bounds[-1]]
        return np.where(np.abs(rows[_MOVE]) < _EXACT_MOVE, rows[_PRICE], np.nan)

    def cost_in_quotes(self, expiry: int) -> Floats:
        """The quadratic form from a change in one expiry's spline to its quotes' squared error."""
        equations = Equations.of(1)
        _add_quotes(*equations, self.bounds[expiry : expiry + 2], self.state)
        return equations.first_block()


def normal_score(k: Floats, total_vol: Floats) -> Floats:
    """Black's −d₂: the z of a strike if the smile were flat."""
    return k / total_vol + 0.5 * total_vol


def smooth(quotes: PriceTargets, maturities: Floats, start: Floats | None = None) -> SmoothFit:
    """Gauss-Newton steps, with the quotes weighed anew after each.

    From the coefficients `start` it takes two steps, and more only until the splines are sound.
    """
    bounds, count = quotes.bounds, len(quotes.k)
    z, say = normal_score(quotes.k, quotes.total_vol), quotes.trust * (quotes.centring + 1e-9)
    nearness = say * np.exp(-z * z)
    sums = np.add.reduceat([nearness * quotes.total_vol, nearness], bounds[:-1], axis=1)
    at_the_money = sums[0] / sums[1]
    if start is not None:
        before = start[:, SIZE // 2]  # the middle coefficient is about the total vol at the money
        if len(before) != len(maturities) or np.abs(before / at_the_money - 1).max() > _JUMP:
            start = None
    shape, equations = Shape.of(maturities, at_the_money, start), Equations.of(len(maturities))

    state = np.zeros((_MOVE + 1, count + DOUBLES))
    rows = state[:, :count]
    rows[_MONEYNESS], rows[_Z], rows[_TARGET], rows[_PULL] = np.expm1(quotes.k), z, quotes.price, 1
    # Far past a bid's own z its price has no slope left, and the bid could not pull the fit back.
    has_bid = quotes.price > quotes.half_spread
    rows[_REACH] = np.minimum(np.where(has_bid, np.abs(z) + _FURTHEST_STRAY, np.inf), spline.EDGE)
    if start is None:
        _follow(spline.pieces(np.zeros((len(maturities), SIZE))), 0, bounds, state)
        # The first guess at z is good to a few percent of a price, whatever its spread.
        doubt = 0.02 * (quotes.price + rows[_OFFSET])
        rows[_WEIGHT] = say / (quotes.half_spread**2 + doubt**2)
    else:
        _follow(spline.pieces(start), _MOVES, bounds, state)
        _reweigh(quotes, state, _OUTLIER * _FIRST_TOLERANCE / _EASING, False)
    for step in range(1 if start is None else _FEWEST_STEPS - 1, _MOST_STEPS + 1):
        _add_quotes(*equations, bounds, state)
        shape.penalise(*equations, max(1.0, _FIRST_SMOOTHING / _EASING**step))
        coefficients, before = equations.solve(), rows[_PRICE].copy()
        is_positive = shape.follow(coefficients)
        _follow(spline.pieces(coefficients), _MOVES, bounds, state)
        if step >= _FEWEST_STEPS and is_positive:
            moved = (rows[_PRICE] - before) / quotes.half_spread
            if start is not None or moved @ moved < count * _SETTLED**2:
                break
        tolerance = _OUTLIER * max(1.0, _FIRST_TOLERANCE / _EASING**step)
        _reweigh(quotes, state, tolerance, step >= _FIRST_PULL)
    return SmoothFit(coefficients, shape, bounds, state)


@vector_kernel
def _follow(splines: Floats, moves: int, bounds: Ints, state: Floats) -> None:
    """Linearise the prices about these splines."""
    for j in range(len(splines)):
        for q in range(np.uint64(bounds[j]), np.uint64(bounds[j + 1])):
            z, reach = state[_Z, q], state[_REACH, q]
            low, high = max(z - _LONGEST_MOVE, -reach), min(z + _LONGEST_MOVE, reach)
            for left in range(moves, -1, -1):  # Newton's method. g may not yet be monotone
                s, gain, rise = evaluate(splines, j, 1.0, z)
                wanted = (state[_MONEYNESS, q] - gain) / max(rise, 1e-12)
                move = min(max(wanted, low - z), high - z) if left else 0.0
                slope, z = z * s - gain, z + move
                if abs(move) < _LAST_MOVE:
                    s += move * (slope + 0.5 * move * (s + (z - move) * slope - rise))
                    break
            state[_Z, q], state[_S, q], state[_MOVE, q] = z, s, wanted
    for q in range(0, bounds[-1], DOUBLES):
        moneyness, z = load(state, (_MONEYNESS, q)), load(state, (_Z, q))
        density, beyond = normal_lanes(where(moneyness < 0.0, z, -z))
        offset = absolute(moneyness) * beyond
        store(state, (_DENSITY, q), density)
        store(state, (_OFFSET, q), offset)
        store(state, (_PRICE, q), density * load(state, (_S, q)) - offset)


@vector_kernel
def _add_quotes(band: Floats, right: Floats, bounds: Ints, state: Floats) -> None:
    for j in range(len(bounds) - 1):
        for q in range(np.uint64(bounds[j]), np.uint64(bounds[j + 1])):
            piece, row = piece_of(state[_Z, q]), splat(0.0)
            for power in range(DEGREE, -1, -1):
                row = row * (state[_Z, q] - KNOTS[piece]) + load(_BASIS, (piece, power, piece))
            row, target = row * state[_DENSITY, q], state[_TARGET, q] + state[_OFFSET, q]
            add_row(band, right, j * SIZE + piece, row, target, state[_WEIGHT, q])


@kernel
def _reweigh(quotes: PriceTargets, state: Floats, tolerance: float, pulls: bool) -> None:
    """Cauchy's weights, for errors in units of `tolerance` half-spreads."""
    bounds, _, price, half_spread, _, trust, centring = quotes
    for j in range(len(bounds) - 1):
        mass = loss = squares = 0.0
        for q in range(np.uint64(bounds[j]), np.uint64(bounds[j + 1])):
            per_spread, say = 1 / half_spread[q], trust[q] * (centring[q] + 1e-9)
            error = (state[_PRICE, q] - price[q]) * per_spread
            squared = error**2 if price[q] > half_spread[q] or error > 0 else 0.0
            edge = 1 - (1 - _NEAR_EDGE) * centring[q]
            if pulls and squared > edge**2:
                pull = min(state[_PULL, q] * min(1.3 * squared / edge**2, 4.0), _MOST_PULL)
                # A quote whose mid says little pulls the fit only just inside its bid or ask.
                aim = _INSIDE_EDGE * (1 - centring[q]) * (pull - 1) / (pull - 1 + say)
                state[_TARGET, q] = price[q] + math.copysign(aim, error) * half_spread[q]
                state[_PULL, q] = pull
            relative = squared * (1 / tolerance**2)
            pull = (state[_PULL, q] - 1) / (1 + 5 * relative**2)  # an outlier loses that sooner
            state[_WEIGHT, q] = (centring[q] + pull) / (1 + relative) * per_spread**2 * trust[q]
            mass, loss = mass + say, loss + say * math.log(1 + relative)
            squares += say * squared
        # An expiry counts for less if most of it is missed, and for more if its mids lie on a
        # smile much more closely than their spreads suggest.
        gain = math.exp(-loss / mass) * (1 + _MOST_TRUST / (1 + squares / mass / _CLEAN_ERROR**2))
        for q in range(np.uint64(bounds[j]), np.uint64(bounds[j + 1])):
            state[_WEIGHT, q] *= gain
