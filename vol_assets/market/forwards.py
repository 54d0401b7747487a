"""Forwards from put-call parity, and the spot that they imply."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.compiled import kernel
from vol_assets.market.chain import Chain
from vol_assets.market.cleaning import Book, CleaningConfig, live_book, run_bounds
from vol_assets.market.terms import is_european

_PAIRS_PER_SERIES = 9
_LEAST_SPLIT = 1.2  # five for four is the smallest in common use
_SPIKE = 0.005  # in ln F
_GROWTH_DOUBT = 0.05  # a year: how much faster than the given rate forwards may grow
_FRESH_DAYS = 5  # a quote that has not traded for this long counts half


@dataclass(frozen=True)
class Pairs:
    """Calls and puts of one strike near the money, sorted by series, then strike."""

    series: Ints
    maturity: Floats
    strike: Floats
    call: Floats  # mid prices
    put: Floats
    half_spread: Floats  # of the call less the put
    weight: Floats

    def take(self, index: Ints) -> "Pairs":
        return Pairs(*(column[index] for column in vars(self).values()))

    def forwards(self, rate: float, premium_gap: Floats | float = 0.0) -> Floats:
        """Each pair's forward, given the call's early-exercise premium less the put's."""
        return self.strike + (self.call - self.put - premium_gap) * np.exp(rate * self.maturity)

    def consensus(self, values: Floats) -> Floats:
        """For each pair, the value that the pairs of its series agree on."""
        return _robust_means(run_bounds(self.series), values, self.weight, self.half_spread)

    def first_of_series(self) -> Ints:
        return run_bounds(self.series)[:-1]


@kernel
def _weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    remaining = 0.5 * weights.sum()
    for i in order:
        remaining -= weights[i]
        if remaining <= 0:
            return values[i]
    return np.nan


@kernel
def _robust_means(bounds: Ints, values: Floats, weights: Floats, reach: Floats) -> Floats:
    """Within each run, the weighted mean of the values that lie within reach of the median."""
    means = np.empty(len(values))
    for run in range(len(bounds) - 1):
        start, end = bounds[run], bounds[run + 1]
        median = _weighted_median(values[start:end], weights[start:end])
        total = mass = 0.0
        for i in range(start, end):
            weight = weights[i] * max(1 - ((values[i] - median) / (2 * reach[i])) ** 2, 0.0) ** 2
            total += weight * values[i]
            mass += weight
        for i in range(start, end):
            means[i] = total / mass
    return means


def _legs(book: Book) -> tuple[Ints, Ints]:
    """The positions of each put and call that share a series and a strike."""
    order = np.lexsort((book.is_call, book.strike, book.series))
    paired = (np.diff(book.series[order]) == 0) & (np.diff(book.strike[order]) == 0)
    return order[:-1][paired], order[1:][paired]


def from_before_a_split(book: Book, forwards: Floats, spot: float, rate: float) -> Bools:
    """Both legs of each pair whose parity shows a far higher spot, but for a leg still trading."""
    put, call = _legs(book)
    growth = np.exp(rate * book.maturity[put])
    lowest = book.strike[put] + (book.bid[call] - book.ask[put]) * growth
    dead = lowest > _LEAST_SPLIT * np.maximum(forwards[book.series[put]], spot * growth)
    faulty = np.zeros(len(book.row), dtype=bool)
    faulty[put[dead]] = faulty[call[dead]] = True
    return faulty & ~(book.age <= _FRESH_DAYS)


def _all_pairs(book: Book) -> Pairs:
    put, call = _legs(book)
    strike, spread, mid = book.strike[put], book.ask - book.bid, book.mid
    half_spread = 0.5 * (spread[put] + spread[call]) + 1e-4 * strike
    age = np.nan_to_num(np.fmax(book.age[put], book.age[call])).clip(0)
    weight = 1 / (half_spread * (1 + age / _FRESH_DAYS))
    return Pairs(
        book.series[put], book.maturity[put], strike, mid[call], mid[put], half_spread, weight
    )


def parity_pairs(book: Book, rate: float, american: bool) -> Pairs:
    """The pairs to read each series' forward from. A series may have none."""
    pairs = _all_pairs(book)
    forwards = pairs.forwards(rate)
    # Contracts left over from before a split agree with each other, on a spot that is long gone.
    spot = _weighted_median(forwards, pairs.weight / (1 + 12 * pairs.maturity))
    reach = np.exp(0.2 + 0.5 * pairs.maturity)
    plausible = (forwards > max(spot, 0) / reach) & (forwards < spot * reach)
    pairs = pairs.take(np.flatnonzero(plausible))
    rough = _nearest_the_money(pairs, pairs.consensus(pairs.forwards(rate)))
    centre = rough.consensus(rough.forwards(rate))[np.searchsorted(rough.series, pairs.series)]
    nearest = _on_the_curve(_nearest_the_money(pairs, centre), rate)
    cum_spot = cum_dividend_spot(book, nearest) if american else None
    if cum_spot is None:
        return nearest
    # A call about to be exercised for the dividend says nothing of the forward.
    held = np.flatnonzero(pairs.call + pairs.strike - cum_spot > pairs.half_spread)
    return _on_the_curve(_nearest_the_money(pairs.take(held), centre[held]), rate)


def _on_the_curve(pairs: Pairs, rate: float) -> Pairs:
    """Without the series whose forward stands out from both sides, as a stale expiry's does.

    A dividend is a step in the curve, never a spike. But growth before it and after it can look
    like one, so a forward that rests on over two pairs has more room.
    """
    bounds = run_bounds(pairs.series)
    first, sizes = bounds[:-1], np.diff(bounds)
    if len(first) < 3:
        return pairs
    forwards = pairs.forwards(rate)
    agreed = pairs.consensus(forwards)
    support = np.add.reduceat(np.abs(forwards - agreed) < 2 * pairs.half_spread, first)
    level = (np.log(agreed) - rate * pairs.maturity)[first]
    spike = np.pad(level[1:-1] - np.median([level[:-2], level[1:-1], level[2:]], axis=0), 1)
    allowed = _SPIKE + (pairs.half_spread / agreed)[first]
    steps = np.diff(pairs.maturity[first])
    allowed += (support > 2) * _GROWTH_DOUBT * np.pad(np.maximum(steps[:-1], steps[1:]), 1)
    sound = np.abs(spike) < allowed
    return pairs.take(np.flatnonzero(np.repeat(sound, sizes)))


def _nearest_the_money(pairs: Pairs, forwards: Floats) -> Pairs:
    """The nearest pairs of each series, weighted down as they get further from the money."""
    distance = np.abs(pairs.strike - forwards)
    order = np.lexsort((distance, pairs.series))
    first = np.searchsorted(pairs.series, pairs.series)
    chosen = np.sort(order[np.arange(len(order)) - first < _PAIRS_PER_SERIES])
    nearest = pairs.take(chosen)
    time_value = 2 * np.minimum(nearest.call, nearest.put)
    return replace(nearest, weight=nearest.weight * time_value / (time_value + distance[chosen]))


def cum_dividend_spot(book: Book, pairs: Pairs) -> float | None:
    """The spot, where American calls show that a dividend goes ex before the first expiry.

    Deep calls are then worth the spot less the strike, which is more than parity allows.
    """
    if not len(pairs.series):
        return None
    forward = pairs.consensus(pairs.forwards(0.0))[0]
    straddle = pairs.consensus(pairs.call + pairs.put)[0]
    front = book.is_call & (book.series == pairs.series[0])
    deep = np.flatnonzero(front & (book.strike < forward - 2.5 * straddle))[-_PAIRS_PER_SERIES:]
    if len(deep) < 2:
        return None
    spot = float(np.median(book.mid[deep] + book.strike[deep]))
    noise = 0.1 * straddle + 0.25 * np.median(book.ask[deep] - book.bid[deep])
    return spot if spot - forward > noise else None


def spot_from_quotes(book: Book, american: bool, rate: float = 0.0) -> float | None:
    """The first forward, taken back to today at the growth of those after it, else at `rate`."""
    pairs = parity_pairs(book, 0.0, american)
    if not len(pairs.series):
        return None
    if american and (cum_spot := cum_dividend_spot(book, pairs)) is not None:
        return cum_spot
    first = pairs.first_of_series()
    maturities, forwards = pairs.maturity[first], pairs.consensus(pairs.forwards(0.0))[first]
    curve = zip(maturities, np.log(forwards), strict=True)
    steps = np.array([(t1 - t0, f1 - f0) for (t0, f0), (t1, f1) in pairwise(curve) if t0 < 0.5])
    growth = rate
    if len(steps):
        growth = _weighted_median(steps[:, 1] / steps[:, 0], np.sqrt(steps[:, 0]))
    return float(forwards[0] * np.exp(-growth * maturities[0]))


def implied_spot(chain: Chain) -> float | None:
    """The spot that a chain's quotes imply, or None where it has no call and put of one strike."""
    return spot_from_quotes(live_book(chain, CleaningConfig()), not is_european(chain.ticker))
