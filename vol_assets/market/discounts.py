"""Discount factors from the slope of put-call parity in strike, on top of the given curve.

Each expiry's slope measures its zero rate, the longer the better. The gap from the given curve is
taken as a Gaussian process in maturity, so an expiry that pins its own rate down keeps it, and one
that cannot takes the given curve plus its neighbours' gap. The size of that process is the one
under which the slopes are likeliest. It is zero, and the given curve stands, unless they reject it.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.market.parity import Pairs
from vol_assets.market.rates import Curve
from vol_assets.market.robust import robust_slopes

_LEAST_PAIRS = 4
_MID_BIAS = 0.03  # in half-spreads: the tilt in a series' mids, which more strikes do not remove
_POSSIBLE_RATES = (-0.1, 0.3)  # a slope that says otherwise is not a discount factor

# Standard deviations of the gap: its level, and its changes with maturity.
_WRONG_RATE = 0.05  # which is rare, and takes twice the evidence
_SIZES = np.array([(0.0, 0.0), *product([0.005, _WRONG_RATE], [0.001, 0.004, 0.015])])
_MEMORY_YEARS = 2.0
_EVIDENCE = 2.5
_LEAST_BELIEF = 0.15
_LEAST_GAP = 0.5  # in standard errors of the best reading


@dataclass(frozen=True)
class RateReadings:
    """The zero rates that some series' quotes show, with their standard errors."""

    maturities: Floats
    rates: Floats
    errors: Floats


def slopes_and_errors(pairs: Pairs, x: Floats, y: Floats, bias: float) -> tuple[Floats, Floats]:
    """Per series, the slope of prices y against x, and its error. `bias` is in half-spreads."""
    slope, unit, scatter = robust_slopes(pairs.bounds, x, y, pairs.half_spread)
    count = np.diff(pairs.bounds)
    error = unit * (1.5 * np.sqrt((scatter**2 + 1 / count) / count) + bias)
    return slope, np.where(count >= _LEAST_PAIRS, error, np.inf)


def readings(maturities: Floats, rates: Floats, errors: Floats) -> RateReadings:
    """Without the series that show nothing, or nothing possible."""
    sound = (rates > _POSSIBLE_RATES[0]) & (rates < _POSSIBLE_RATES[1]) & (errors < 0.2)
    return RateReadings(maturities[sound], rates[sound], errors[sound])


def european_rates(pairs: Pairs) -> RateReadings:
    """The rate in each series' call less put, which falls by the discount factor with strike."""
    forward = pairs.forward[pairs.run]
    miss = pairs.discount * (pairs.forwards() - forward)
    slope, error = slopes_and_errors(pairs, forward - pairs.strike, miss, _MID_BIAS)
    maturities = pairs.maturity[pairs.first]
    discount = np.maximum(pairs.discount[pairs.first] + slope, 1e-9)
    return readings(maturities, -np.log(discount) / maturities, error / (discount * maturities))


def market_curve(given: Curve, found: RateReadings, evidence: float = _EVIDENCE) -> Curve:
    """The curve that the quotes trade on: `given` itself, unless the readings reject it.

    `evidence` is the log-likelihood by which a gap must beat none to be half believed.
    """
    times, gaps = found.maturities, found.rates - given.rate(found.maturities)
    if not len(times):
        return given
    shared = _SIZES[:, 0, None, None] ** 2 + _SIZES[:, 1, None, None] ** 2 * _likeness(times, times)
    factors = np.linalg.cholesky(shared + np.diag(found.errors**2))
    whitened = np.linalg.solve(factors, gaps[None, :, None])
    cost = 0.5 * (whitened**2).sum(axis=(1, 2)) + np.log(factors.diagonal(0, 1, 2)).sum(axis=1)
    cost[1:] += np.where(_SIZES[1:, 0] == _WRONG_RATE, 2 * _EVIDENCE, evidence)
    best = 1 + cost[1:].argmin()
    # The gap comes in by degrees, so that marks do not jump on a day when the evidence is even.
    belief = 0.5 + 0.5 * np.tanh(0.5 * (cost[0] - cost[best]))
    if belief < _LEAST_BELIEF:
        return given

    # A reading that its neighbours contradict by many standard errors counts for less.
    inverse = np.linalg.inv(shared[best] + np.diag(found.errors**2))
    surprise = (inverse @ gaps) ** 2 / inverse.diagonal()
    noise = found.errors**2 + np.maximum(surprise / 9 - 1, 0) / inverse.diagonal()
    weights = np.linalg.solve(shared[best] + np.diag(noise), gaps)
    tenors, (level, change) = np.union1d(given.tenors, times), _SIZES[best]
    gap = belief * (level**2 + change**2 * _likeness(tenors, times)) @ weights
    if np.abs(gap).max() < _LEAST_GAP * found.errors.min():
        return given
    return Curve(tuple(tenors), tuple(given.rate(tenors) + gap))


def _likeness(first: Floats, second: Floats) -> Floats:
    return np.exp(-np.abs(first[:, None] - second) / _MEMORY_YEARS)
