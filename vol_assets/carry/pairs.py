"""Pairs of a call and a put of one strike, and which of them are quoted on today's spot.

By put-call parity, call − put = discount·(forward − strike). Sources keep the last quotes of
contracts that no longer trade, so many pairs show the spot of an earlier day, or one from before
a split. Each pair allows an interval of spots, and the spot that most of them allow is today's
(Marzullo's algorithm, "Maintaining the time in a distributed system", 1984).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints, run_bounds, run_labels
from vol_assets.compiled import vector_kernel
from vol_assets.pricing.black import invert
from vol_assets.pricing.carry import Carry

TRADING_DAY = 1 / 252
# Options are quoted up to 15 minutes apart from the spot, in which it moves by a fifth of a day's
# standard deviation. Yesterday's spot is off by a whole one.
SPOT_LAG = 0.35

DEEP = -1.2  # in standard deviations from the forward: calls at lower strikes capture a dividend
HIDDEN_DIVIDEND = 0.08  # in standard deviations to the first expiry: a smaller one goes unseen

_HIGH_RATE, _HIGH_FEE = 0.06, 0.3  # a year: forwards that rise or fall faster are stale
_SPOT_ROOM = 0.6  # in daily moves: an expiry further from the others' spot is stale
_MANY_PAIRS, _LEAST_TIME_VALUE = 2000, 0.008  # a large chain needs none of its pairs far out
_GROWTH_DOUBT = (-0.06, 0.015)  # a year: how far a forward's usual growth is from the given rate
_STATED_SUPPORT = 0.2  # the stated spot stands on this share of the votes that a rival has
_MOST_VOTES = 5.0  # of one expiry, in fresh pairs at the money
_LEAST_OBJECTION = 2.0  # in fresh pairs at the money: fewer overrule no stated spot
_FEE_DOUBT = 0.3  # as a share of the fee
_EXERCISED = 0.01  # the weight, in its expiry's forward, of a call that follows the spot
_STRAY = 0.4  # in standard deviations: no premium moves a pair this far from its forward
_PAIRS_PER_EXPIRY = 16
_SAMPLE = 1500  # values that give a median of the whole chain
_CELL = 0.25  # in asinh(standard deviations): the fit takes its pairs from as many cells as it can


@dataclass(frozen=True)
class Pairs:
    """Pairs sorted by maturity, then strike. Results "per expiry" cover those that have a pair."""

    maturity: Floats
    strike: Floats
    call: Floats  # mid prices
    put: Floats
    half_spread: Floats  # of the call less the put
    trust: Floats  # from 0 to 1: how likely both quotes are to be today's

    def __len__(self) -> int:
        return len(self.maturity)

    @cached_property
    def bounds(self) -> Ints:
        return run_bounds(self.maturity)

    @cached_property
    def expiry(self) -> Ints:
        """For each pair, the position of its expiry in a result per expiry."""
        return run_labels(self.bounds)

    @cached_property
    def maturities(self) -> Floats:
        return self.maturity[self.bounds[:-1]]

    def take(self, chosen: Ints | Bools) -> "Pairs":
        return Pairs(*(getattr(self, name)[chosen] for name in self.__match_args__))

    def total(self, values: Floats | Bools) -> Floats:
        """Per expiry, the sum over its pairs."""
        return np.asarray(np.bincount(self.expiry, values, len(self.maturities)), float)

    def median(self, values: Floats, weights: Floats) -> Floats:
        """Per expiry, the weighted median over its pairs."""
        return np.asarray(weighted_medians(self.bounds, values, weights))


class Ballots(NamedTuple):
    """The spots that each pair allows under a usual carry, and the weight of its vote."""

    maturity: Floats
    low: Floats
    high: Floats
    weight: Floats

    def share_against(self, carry: Carry) -> float:
        """Of the votes, those that allow neither a carry's spot nor the worth of its forward."""
        worth = carry.forward(self.maturity) * carry.discount(self.maturity)
        against = (np.maximum(worth, carry.spot) < self.low) | (self.high < worth)
        return float(self.weight @ against / self.weight.sum())


@dataclass(frozen=True)
class Consensus:
    """The pairs to fit, and the first estimates that the fit starts from."""

    pairs: Pairs
    spot: float
    daily_move: float  # the standard deviation of one day's return
    forward: Floats  # per expiry, with the early-exercise premiums left in
    vol: Floats  # per expiry, near the money
    support: Floats  # per expiry: how many fresh pairs at the money its pairs are worth
    ballots: Ballots  # of all the pairs, also those that are not fitted

    def near_spot(self, american: bool, stated: float | None) -> float:
        """The spot with no fit: the first sound forward, taken back at the growth of the next few.

        Where a dividend goes ex before that expiry, calls deep in the money still follow the spot.
        Where it has too few pairs to trust, a stated spot that was elected stands, and otherwise
        the pairs of all expiries count by their precision.
        """
        pairs, spot = self.pairs, self.spot
        room = _SPOT_ROOM * self.daily_move + _HIGH_FEE * pairs.maturities
        sound = np.flatnonzero(np.abs(np.log(self.forward / spot)) < room)
        if not len(sound):
            return spot
        if self.support[sound[0]] < _LEAST_OBJECTION:
            if spot == stated:
                return spot
            doubt = np.hypot(pairs.half_spread, 0.5 * _HIGH_RATE * pairs.maturity * spot)
            return weighted_median(pairs.strike + pairs.call - pairs.put, pairs.trust / doubt**2)
        rise, span = np.diff(np.log(self.forward[sound[:2]])), np.diff(pairs.maturities[sound[:2]])
        if len(sound) > 2 and rise > _SPOT_ROOM * self.daily_move + _HIGH_RATE * span:
            sound = sound[1:]
        first, maturities = sound[0], pairs.maturities[sound]
        rises, spans = np.diff(np.log(self.forward[sound])), np.diff(maturities)
        growth = weighted_median(rises / spans, np.ones(len(spans))) if len(spans) else 0.0
        spot = float(self.forward[first] * np.exp(-growth * maturities[0]))
        deviation = self.vol[first] * np.sqrt(maturities[0]) * spot
        is_deep = (pairs.expiry == first) & (pairs.strike < spot + DEEP * deviation)
        deep = pairs.take(np.flatnonzero(is_deep)[:3])
        if not american or len(deep) < 2:
            return spot
        excess = np.median(deep.call - deep.put + deep.strike - 0.5 * deep.half_spread) - spot
        return (
            float((deep.call + deep.strike).min()) if excess > HIDDEN_DIVIDEND * deviation else spot
        )


@vector_kernel
def weighted_medians(bounds: Ints, values: Floats, weights: Floats) -> Floats:
    """For each run, the least value that has half of the weight at or below it (quickselect)."""
    medians, value, weight = np.empty(len(bounds) - 1), values.copy(), weights.copy()
    for run in range(len(medians)):
        start, end = np.uint64(bounds[run]), np.uint64(bounds[run + 1])
        half, found = 0.0, False
        for i in range(start, end):
            half += 0.5 * weight[i]
        while start < end:  # the candidates that are left stand at the front of the run
            guess, below, kept = value[(start + end) // np.uint64(2)], 0.0, start
            for i in range(start, end):
                below += weight[i] * (value[i] <= guess)
            enough = below >= half
            if enough or not found:
                medians[run], found = guess, enough
            half, sign = (half, -1.0) if enough else (half - below, 1.0)
            for i in range(start, end):
                candidate = value[i]
                value[kept], weight[kept] = candidate, weight[i]
                kept += np.uint64(sign * candidate > sign * guess)
            end = kept
    return medians


def weighted_median(values: Floats, weights: Floats) -> float:
    """Of thousands of values, an even sample is taken."""
    step = len(values) // _SAMPLE + 1
    values, weights = values[::step].copy(), weights[::step].copy()
    return float(weighted_medians(np.array([0, len(values)]), values, weights)[0])


def find_consensus(
    pairs: Pairs, rate: Callable[[Floats], Floats], stated_spot: float | None, american: bool
) -> Consensus | None:
    """The pairs to fit, or None if no pair's prices are possible."""
    if len(pairs) > _MANY_PAIRS:
        cheaper, dearer = np.minimum(pairs.call, pairs.put), np.maximum(pairs.call, pairs.put)
        pairs = pairs.take(np.flatnonzero(cheaper > _LEAST_TIME_VALUE * dearer))
    discount = np.exp(-rate(pairs.maturities) * pairs.maturities)[pairs.expiry]
    forward = pairs.strike + (pairs.call - pairs.put) / discount
    with np.errstate(invalid="ignore", divide="ignore"):
        k = np.log(pairs.strike / forward)
        total_vol = invert(k, np.log(np.minimum(pairs.call, pairs.put) / (discount * forward)))[0]
    possible = np.flatnonzero(total_vol > 0)
    if not len(possible):
        return None
    if len(possible) < len(pairs):
        pairs, discount, forward = pairs.take(possible), discount[possible], forward[possible]
        total_vol, k = total_vol[possible], k[possible]
    vol = total_vol / np.sqrt(pairs.maturity)
    # Stale quotes gather deep in the money, and wide ones say little of the spot.
    votes = pairs.trust / (1 + (k / total_vol) ** 2) ** 2
    votes /= 1 + (pairs.half_spread / (0.5 * total_vol * forward)) ** 2
    daily_move = weighted_median(vol, votes) * np.sqrt(TRADING_DAY)
    low, high = _allowed_spots(pairs, discount, forward, daily_move, american)
    # Near expiries show the spot best, and were listed after any old corporate action.
    # One whole expiry may be stale, so none has more than a few votes.
    crowd = np.maximum(pairs.total(votes) / _MOST_VOTES, 1.0) * (1 + 4 * pairs.maturities)
    ballots = Ballots(pairs.maturity, low, high, votes / crowd[pairs.expiry])
    spot = _elect(ballots, votes, stated_spot)

    weight = votes.copy()
    if american:
        # A call at its payoff follows the spot, and says little of the forward. Beside a put of
        # real worth it will be exercised for a dividend, and all calls in the money may be.
        at_payoff = np.abs(pairs.call + pairs.strike - spot) < pairs.half_spread
        captured = pairs.total(at_payoff & (pairs.put > 3 * pairs.half_spread)) > 1
        weight[(at_payoff | captured[pairs.expiry]) & (pairs.strike < spot)] *= _EXERCISED
    weight *= _nearness_to_curve(pairs, forward * discount, spot, daily_move, weight)
    centre, atm_vol = pairs.median(forward, weight), pairs.median(vol, weight)
    deviation = (atm_vol * np.sqrt(pairs.maturities))[pairs.expiry]
    distance = np.abs(forward - centre[pairs.expiry]) - pairs.half_spread
    near = distance < _STRAY * deviation * centre[pairs.expiry]
    if american:  # before a large dividend, calls in the money follow the spot and not the forward
        ceiling = max(spot, stated_spot or 0.0) * (1 + daily_move)
        near |= (centre[pairs.expiry] < forward) & (low < ceiling) & (pairs.strike < ceiling)
    z = np.log(pairs.strike / centre[pairs.expiry]) / deviation
    chosen = np.flatnonzero(near)
    close = distance < 0.1 * deviation * forward
    doubt = pairs.half_spread / pairs.trust * np.where(close, 1, 10)
    chosen = chosen[_spread_out(pairs.take(chosen), z[chosen], doubt[chosen])]
    support = pairs.total(votes * close)
    return Consensus(pairs.take(chosen), spot, daily_move, centre, atm_vol, support, ballots)


def _nearness_to_curve(
    pairs: Pairs, own_spot: Floats, spot: float, daily_move: float, votes: Floats
) -> Floats:
    """From 0 to 1: how well each pair's forward grows from the spot at the chain's usual pace."""
    fall = np.log(spot / own_spot)
    room = (
        0.5 * pairs.half_spread / spot + SPOT_LAG * daily_move + _GROWTH_DOUBT[1] * pairs.maturity
    )
    plausible = votes / (1 + (fall / (room + _FEE_DOUBT * _HIGH_FEE * pairs.maturity)) ** 2)
    fee = max(weighted_median(fall / pairs.maturity, plausible), 0.0)
    room += _FEE_DOUBT * fee * pairs.maturity
    return (1 + ((fall - fee * pairs.maturity) / room) ** 2) ** -1.5


def _allowed_spots(
    pairs: Pairs, discount: Floats, forward: Floats, daily_move: float, american: bool
) -> tuple[Floats, Floats]:
    """The lowest and highest spot at which each pair could be quoted, under a usual carry."""
    spot = forward * discount
    room = pairs.half_spread + SPOT_LAG * daily_move * spot
    put_premium = american * 0.5 * pairs.strike * np.maximum(1 - discount, 0.0)
    slowest, fastest = (np.exp(-growth * pairs.maturity) for growth in _GROWTH_DOUBT)
    return spot * fastest - room, spot * slowest + room + put_premium


def _elect(ballots: Ballots, votes: Floats, stated: float | None) -> float:
    """The spot with the most votes, unless the stated one has enough to stand."""
    _, low, high, weight = ballots
    heard = weight > 0.01 * weight.max()
    ends = np.concatenate([low[heard], high[heard]])
    order = ends.argsort()
    best = np.concatenate([weight[heard], -weight[heard]])[order].cumsum().argmax()
    elected = float(ends[order[best : best + 2]].mean())
    if stated is None:
        return elected
    for_stated, for_elected = ((low <= spot) & (spot <= high) for spot in (stated, elected))
    against, support = for_elected & ~for_stated, for_stated & ~for_elected
    stands = weight @ support >= _STATED_SUPPORT * (weight @ against)
    return stated if stands or votes @ against < _LEAST_OBJECTION else elected


def _spread_out(pairs: Pairs, z: Floats, doubt: Floats) -> Ints:
    """Positions of a few pairs of each expiry: the best of each cell near the money first.

    Pairs at the money give the forward, and those further out show the rate and the dividends.
    """
    cell = np.round(np.arcsinh(z) / _CELL)
    cells = run_bounds(cell + 1000 * pairs.expiry)  # strikes ascend, so a cell is one run
    run = run_labels(cells)
    rank = _ranks(run, cells, doubt / (1 + doubt))
    lateness = np.abs(cell + 0.25) + 3 * rank
    order = _ranks(pairs.expiry, pairs.bounds, lateness / (1 + lateness))
    return np.flatnonzero(order < _PAIRS_PER_EXPIRY)


def _ranks(run: Ints, bounds: Ints, fraction: Floats) -> Ints:
    """Each value's rank within its run. The values lie from 0 to under 1."""
    ranks = np.empty(len(run), np.int64)
    ranks[np.argsort(run + fraction, kind="stable")] = np.arange(len(run)) - bounds[run]
    return ranks
