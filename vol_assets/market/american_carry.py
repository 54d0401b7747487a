"""The carry behind American quotes.

The forwards depend on the early-exercise premiums, which depend on the dividends, the borrow fee
and the rate, which are read from the forwards. `american_carry` iterates until they all agree.
"""

from dataclasses import replace

import numpy as np

from vol_assets.arrays import Ints
from vol_assets.market.american_forwards import LEAST_SERIES, AmericanForwards
from vol_assets.market.american_rates import read_american_rates
from vol_assets.market.chain import Chain
from vol_assets.market.discounts import RateReadings, market_curve, readings
from vol_assets.market.dividend_search import with_dividends
from vol_assets.market.dividends import FALL, SPAN
from vol_assets.market.forwards import Forwards
from vol_assets.market.parity import Pairs
from vol_assets.market.rates import Curve
from vol_assets.market.robust import weighted_median

_STRIKES = (-1.5, 1.0)  # in standard deviations from the forward
_RATE_SERIES = 5  # read the rate from this many series, each 1.7 times as long as the last
_LEAST_YEARS = 0.04
_BUMP = 0.005
_DIVIDEND_DOUBT = 0.5  # of a discount factor, as a share of one dividend's yield
_SHARE_FUNDING = 0.003  # a year: shares are financed at about this much over the rate
_FORWARD_DOUBT = 0.002  # in ln F, from the dividends
_RATE_ROUNDS = 4
# The dividends are sought again after a larger correction than these. A wrong rate can pass for a
# dividend, and one that is a little low can hide a small dividend.
_WRONG_RATE, _HIDING_RATE = 0.0125, 0.003

_PRICE_TOLERANCE = 0.005  # in standard deviations of the forward: about 1% of the vol
_FAILED_SHARE = 0.3


def american_carry(
    chain: Chain, forwards: Forwards, pairs: Pairs, given: Curve
) -> tuple[AmericanForwards, RateReadings]:
    """`pairs` are all of the chain's, and `forwards` has those near the money."""
    solved = with_dividends(chain, AmericanForwards(forwards, pairs, given))
    found = RateReadings(np.empty(0), np.empty(0), np.empty(0))
    for _ in range(_RATE_ROUNDS if len(solved.forward) >= LEAST_SERIES else 0):
        if (reading := _read_rates(solved)) is None:
            break
        term_weight, found = reading[0], _with_growth(reading[1], solved, given)
        # These errors already allow for much, so a gap is asked for no more evidence than none is.
        rates = market_curve(given, found, evidence=0.0)
        correction = np.abs(rates.rate(solved.maturities) - solved.rates.rate(solved.maturities))
        if correction.max() < (_WRONG_RATE if len(solved.ex_times.regular) else _HIDING_RATE):
            solved.set_rates(rates, term_weight)
            break
        solved = with_dividends(chain, AmericanForwards(forwards, pairs, rates))
    solved.settle()
    return solved, found


def _read_rates(solved: AmericanForwards) -> tuple[float, RateReadings] | None:
    """The term weight and the rates that the pairs show. None if no series is long enough.

    The forwards fix the share's growth. At a given growth, a higher rate means a higher borrow
    fee, so calls in the money are worth exercising sooner.
    """
    maturities, carry = solved.maturities, solved.carry
    band = np.ceil(np.log(maturities / maturities[-1]) / np.log(1.7))
    longest = np.append(band[1:] != band[:-1], True) & (maturities > _LEAST_YEARS)
    longest[np.flatnonzero(longest)[:-_RATE_SERIES]] = False
    if (wide := solved.wide_pairs(longest, _STRIKES)) is None:
        return None
    wide.misses(carry)
    bumps = (
        replace(carry, log_growth=carry.log_growth + _BUMP * carry.times),
        replace(carry, log_discount=carry.log_discount - _BUMP * carry.times),
        replace(carry, variance=np.sqrt(carry.variance * carry.times)),  # a term weight of a half
    )
    bumped = np.array([wide.copy().misses(bump) for bump in bumps])
    misses = wide.misses(carry)
    responses = (misses - bumped) / np.array([[_BUMP], [_BUMP], [-0.5]])
    # A dividend's size and date are in some doubt, found or not, and they move the same calls.
    fall, span = solved.curve().steps[[FALL, SPAN]]
    lump = (fall - weighted_median(fall / span, span) * span)[span < 0.3].max(initial=0.0)
    dividend = max(lump, carry.dividends.max(initial=0.0) / carry.spot)
    return read_american_rates(wide.pairs, misses, responses, carry, _DIVIDEND_DOUBT * dividend)


def _with_growth(found: RateReadings, solved: AmericanForwards, given: Curve) -> RateReadings:
    """Forwards can grow little faster than the rate, so growth above the given one is a reading."""
    longest = solved.maturities[-1]
    rate = np.log(solved.carry.growth(longest)) / longest - _SHARE_FUNDING
    if rate <= given.rate(longest):
        return found
    error = np.hypot(_SHARE_FUNDING, _FORWARD_DOUBT / longest)
    points = np.append(
        [found.maturities, found.rates, found.errors], [[longest], [rate], [error]], 1
    )
    return readings(*points)


def unresolved_series(solved: AmericanForwards) -> Ints:
    """The series past a large dividend that is not found, or whose pairs the carry cannot price."""
    exposed = solved.maturities > solved.large_dividends().min(initial=np.inf)
    failed = exposed.copy()
    if exposed.any() and (wide := solved.wide_pairs(exposed, _STRIKES)) is not None:
        pairs, at = wide.pairs, solved.position(wide.pairs)
        allowed = pairs.half_spread + _PRICE_TOLERANCE * solved.deviation[at][pairs.run]
        outside = np.add.reduceat(np.abs(wide.misses(solved.carry, 5)) > allowed, pairs.first)
        failed[at] = (outside > _FAILED_SHARE * np.diff(pairs.bounds)) | solved.moving[at]
    # The series share the dividend, so where many fail, the rest pass by chance.
    failed = exposed if failed.sum() > _FAILED_SHARE * exposed.sum() else failed
    return solved.series[failed | (solved.maturities > solved.unexplained_fall())]
