"""The pairs that each forward is read from, and the spot that the forwards imply."""

from dataclasses import dataclass

import numpy as np

from vol_assets.arrays import Bools, Floats
from vol_assets.market.chain import Chain
from vol_assets.market.cleaning import CleaningConfig
from vol_assets.market.parity import Pairs, parity_pairs
from vol_assets.market.quotes import LiveQuotes, live_quotes
from vol_assets.market.rates import Curve
from vol_assets.market.robust import median_of_three, weighted_median
from vol_assets.market.terms import DAYS_PER_YEAR, is_european

_SPIKE = 0.005  # in ln F: how far a sound forward may stand from its neighbours
_GROWTH_DOUBT = 0.05  # a year: how much faster than the given rate forwards may grow
_TREND_DOUBT = 0.02  # a year: how far growth at either end may stray from that of the rest
_MID_ERROR = 0.15  # of a forward read from several pairs, in half-spreads
_LARGE_FALL = 0.02  # of a forward below the spot: calls near it may be priced for exercise
_DEEP_TIME_VALUE = 0.02  # as a share of the intrinsic value: 1.5 standard deviations deep
_DEEP_STRIKE = 0.05  # as a share of the forward
DEEP_CALL = 2.0  # in standard deviations below the forward
_DEEP_CALLS = 9
HIDDEN_DIVIDEND = 0.08  # in standard deviations to the first expiry: a smaller one goes unseen

# The furthest first expiry that gives a spot, alone and with later ones to show the growth.
_SPOT_DAYS_ALONE = 40
_SPOT_DAYS = 100


@dataclass(frozen=True)
class Forwards:
    """The pairs near the money of each series that has a sound forward."""

    pairs: Pairs
    cum_spot: float | None  # the spot, where a dividend goes ex before the first expiry

    @property
    def errors(self) -> Floats:
        """Per series, how well ln(forward) is known."""
        return _MID_ERROR * self.pairs.consensus(self.pairs.half_spread) / self.pairs.forward

    @property
    def gives_a_spot(self) -> bool:
        if self.cum_spot is not None or not len(self.pairs):
            return self.cum_spot is not None
        limit = _SPOT_DAYS if len(self.pairs.first) > 1 else _SPOT_DAYS_ALONE
        return bool(self.pairs.maturity[0] * DAYS_PER_YEAR <= limit)

    def spot(self) -> float | None:
        """The first forward, taken back to today at the growth of those after it, or the rate."""
        if self.cum_spot is not None or not self.gives_a_spot:
            return self.cum_spot
        maturities, forward = self.pairs.maturity[self.pairs.first], self.pairs.forward
        early = maturities[:-1] < 0.5
        spans, rises = np.diff(maturities)[early], np.diff(np.log(forward))[early]
        if not len(spans):
            return float(forward[0] * self.pairs.discount[0])
        growth = weighted_median(rises / spans, np.sqrt(spans))
        return float(forward[0] * np.exp(-growth * maturities[0]))


def implied_spot(chain: Chain) -> float | None:
    """The spot that a chain's quotes imply. None where no near expiry has a call and a put."""
    live = live_quotes(chain, CleaningConfig())
    return forwards_at_no_rate(live, not is_european(chain.ticker)).spot()


def forwards_at_no_rate(live: LiveQuotes, american: bool) -> Forwards:
    """Near the money, and at the near expiries, the rate hardly moves a forward."""
    return find_forwards(live, parity_pairs(live, Curve.of(0.0)), american)


def find_forwards(live: LiveQuotes, pairs: Pairs, american: bool) -> Forwards:
    """Choose, from all of a chain's pairs, those to read the forwards from."""
    if not len(pairs):
        return Forwards(pairs, None)
    centre = pairs.nearest_the_money(pairs.forward[pairs.run]).forward[pairs.run]
    nearest = _on_the_curve(live, pairs.nearest_the_money(centre), american)
    if not american:
        return Forwards(nearest, None)
    # A call about to be exercised for a dividend says nothing of the forward.
    cum_spot = _cum_dividend_spot(live, pairs, nearest)
    spot = cum_spot or nearest.forward[0] * nearest.discount[0]
    if cum_spot is None and nearest.forward.min() > (1 - _LARGE_FALL) * spot:
        return Forwards(nearest, None)
    held = pairs.call + pairs.strike - spot > pairs.half_spread
    held &= pairs.series >= nearest.series[0]
    if not held.any():
        return Forwards(pairs.take(held), cum_spot)
    nearest = pairs.take(held).nearest_the_money(centre[held])
    return Forwards(_on_the_curve(live, nearest, american), cum_spot)


def _on_the_curve(live: LiveQuotes, pairs: Pairs, american: bool) -> Pairs:
    """Without the series whose forward is out of line, as a stale expiry's is."""
    if american and (far := _only_far_strikes(pairs)).any() and not far.all():
        pairs = pairs.take(~far[pairs.run])
    if len(pairs.first) >= 3 and (spikes := _spikes(pairs)).any():
        pairs = pairs.take(~spikes[pairs.run])
    if len(pairs.first) >= 3 and (ends := _stale_ends(live, pairs, american)).any():
        pairs = pairs.take(~ends[pairs.run])
    return pairs


def _only_far_strikes(pairs: Pairs) -> Bools:
    """Per series, whether each pair has a leg so deep that it may be priced for exercise."""
    forward = pairs.forward[pairs.run]
    distance = np.abs(pairs.strike - forward)
    deep = np.minimum(pairs.call, pairs.put) < _DEEP_TIME_VALUE * distance
    return np.logical_and.reduceat(deep & (distance > _DEEP_STRIKE * forward), pairs.first)


def _tolerance(pairs: Pairs) -> Floats:
    return _SPIKE + pairs.half_spread[pairs.first] / pairs.forward


def _spikes(pairs: Pairs) -> Bools:
    """Per series, whether its forward stands out from both of its neighbours'.

    A dividend is a step in the curve, never a spike. But growth before it and after it can look
    like one, so a forward that three or more pairs agree on is given more room.
    """
    agreeing = np.abs(pairs.forwards() - pairs.forward[pairs.run]) < 2 * pairs.half_spread
    level = np.log(pairs.forward * pairs.discount[pairs.first])
    spans = np.diff(pairs.maturity[pairs.first])
    allowed = _tolerance(pairs)
    well_known = np.add.reduceat(agreeing, pairs.first)[1:-1] > 2
    allowed[1:-1] += well_known * _GROWTH_DOUBT * np.maximum(spans[:-1], spans[1:])
    return ~(np.abs(level - median_of_three(level)) < allowed)


def _stale_ends(live: LiveQuotes, pairs: Pairs, american: bool) -> Bools:
    """Per series, whether it is the first or last, and the step to it is unlike the others.

    The step should lie between the rate's and the growth of the other forwards. A fall may be a
    dividend, unless the later American calls are too cheap to be exercised for one.
    """
    time, level = pairs.maturity[pairs.first], np.log(pairs.forward)
    spans, rises, tolerance = np.diff(time), np.diff(level), _tolerance(pairs)
    rates = -np.diff(np.log(pairs.discount[pairs.first])) / spans
    stale = np.zeros(len(time), dtype=bool)
    for end, step, others in (0, 0, slice(1, None)), (-1, len(spans) - 1, slice(-1)):
        # Each other step counts by its length, so that a stale end cannot excuse the other end.
        usual = rises[others].sum() / max(spans[others].sum(), spans[step])
        allowed = tolerance[end] + _TREND_DOUBT * spans[step]
        too_high = rises[step] > max(rates[step], usual) * spans[step] + allowed
        too_low = rises[step] < min(rates[step], usual) * spans[step] - allowed
        if too_low and american:
            too_low = _calls_deny_a_dividend(live, pairs, step)
        stale[end] = too_high or too_low
    return stale


def _calls_deny_a_dividend(live: LiveQuotes, pairs: Pairs, earlier: int) -> bool:
    """Whether the next series' calls cost less than exercise at this one's expiry would pay."""
    forward, discount = pairs.forward[earlier], pairs.discount[pairs.first[earlier]]
    later = live.is_call & (live.series == pairs.series[pairs.first[earlier + 1]])
    floor = discount * (forward * (1 - 0.5 * _SPIKE) - live.strike[later])
    return bool(np.count_nonzero(live.ask[later] < floor) > 1)


def _cum_dividend_spot(live: LiveQuotes, pairs: Pairs, nearest: Pairs) -> float | None:
    """The spot, where American calls show that a dividend goes ex before the first expiry.

    Deep calls are then worth the spot less the strike, which is more than parity allows.
    """
    forward, deviation, series = nearest.forward[0], nearest.deviation[0], nearest.series[0]
    front = live.is_call & (live.series == series)
    deep = np.flatnonzero(front & (live.strike < forward - DEEP_CALL * deviation))[-_DEEP_CALLS:]
    if len(deep) >= 2:
        spot = at_least = np.median(0.5 * (live.bid[deep] + live.ask[deep]) + live.strike[deep])
        half_spread = 0.5 * np.median(live.ask[deep] - live.bid[deep])
    else:  # a very large dividend widens the straddle so much that no strike looks deep
        lowest = pairs.take(np.flatnonzero(pairs.series == series)[:3])
        spot = np.min(lowest.call + lowest.strike)
        at_least = np.median(lowest.call - lowest.put + lowest.strike)
        half_spread = np.median(lowest.half_spread)
    seen = at_least - forward > HIDDEN_DIVIDEND * deviation + 0.5 * half_spread
    return float(spot) if seen else None
