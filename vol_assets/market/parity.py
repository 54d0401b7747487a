"""Pairs of a call and a put of one strike. By parity, call − put = discount·(forward − strike)."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.market.quotes import LiveQuotes, run_bounds
from vol_assets.market.rates import Curve
from vol_assets.market.robust import robust_means, weighted_median

_PAIRS_PER_SERIES = 9
_LEAST_SPLIT = 1.2  # five for four is the smallest in common use
_FRESH_DAYS = 5  # a quote that has not traded for this long counts half
_STRADDLE = 0.8  # an at-the-money straddle is worth this many standard deviations of the forward


@dataclass(frozen=True)
class Pairs:
    """Pairs sorted by series, then strike. Results "per series" cover those that have a pair."""

    series: Ints
    maturity: Floats
    discount: Floats
    strike: Floats
    call: Floats  # mid prices
    put: Floats
    half_spread: Floats  # of the call less the put
    weight: Floats

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def bounds(self) -> Ints:
        return run_bounds(self.series)

    @cached_property
    def first(self) -> Ints:
        """Per series, the position of its first pair."""
        return self.bounds[:-1]

    @cached_property
    def run(self) -> Ints:
        """For each pair, the position of its series in a result per series."""
        return np.repeat(np.arange(len(self.first)), self.bounds[1:] - self.first)

    @cached_property
    def forward(self) -> Floats:
        """Per series, the forward with any early-exercise premium left in the prices."""
        return self.consensus(self.forwards())

    @cached_property
    def deviation(self) -> Floats:
        """Per series, roughly the standard deviation of the share's price at expiry."""
        return self.consensus(self.call + self.put) / _STRADDLE

    def take(self, chosen: Ints | Bools) -> "Pairs":
        index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Pairs(*(getattr(self, column.name)[index] for column in fields(self)))

    def discounted(self, curve: Curve) -> "Pairs":
        return replace(self, discount=curve.discount(self.maturity[self.first])[self.run])

    def forwards(self, premium_gap: Floats | float = 0.0) -> Floats:
        """Each pair's forward, given the call's early-exercise premium less the put's."""
        return self.strike + (self.call - self.put - premium_gap) / self.discount

    def consensus(self, values: Floats) -> Floats:
        """Per series, the value that its pairs agree on."""
        return robust_means(self.bounds, values, self.weight, self.half_spread)

    def nearest_the_money(self, forwards: Floats) -> "Pairs":
        """Each series' pairs nearest to `forwards`, given per pair. The further weigh less."""
        distance = np.abs(self.strike - forwards)
        # Strikes ascend, so the nearest lie on either side of the first that is past the forward.
        middle = self.first + np.add.reduceat(self.strike < forwards, self.first)
        around = middle[:, None] + np.arange(-_PAIRS_PER_SERIES, _PAIRS_PER_SERIES)
        exists = (around >= self.first[:, None]) & (around < self.bounds[1:, None])
        ranks = np.where(exists, distance[around * exists], np.inf).argsort(kind="stable").argsort()
        chosen = around[exists & (ranks < _PAIRS_PER_SERIES)]
        nearest = self.take(chosen)
        time_value = 2 * np.minimum(nearest.call, nearest.put)
        closeness = time_value / (time_value + distance[chosen])
        return replace(nearest, weight=nearest.weight * closeness)


def legs(live: LiveQuotes) -> tuple[Ints, Ints]:
    """The positions of each put and call that share a series and a strike."""
    contract = live.series + 1j * live.strike  # complex numbers sort by real part, then imaginary
    order = np.argsort(contract, kind="stable")
    paired = np.flatnonzero(np.diff(contract[order]) == 0)
    return order[paired], order[paired + 1]


def parity_pairs(live: LiveQuotes, curve: Curve) -> Pairs:
    """Every pair whose forward could be today's. Tight and recently traded ones weigh most."""
    put, call = legs(live)
    series, strike, spread, mid = live.series[put], live.strike[put], live.ask - live.bid, live.mid
    half_spread = 0.5 * (spread[put] + spread[call]) + 1e-4 * strike
    age = np.fmax(np.fmax(live.age[put], live.age[call]), 0.0)
    weight = 1 / (half_spread * (1 + age / _FRESH_DAYS))
    maturity, discount = live.maturities[series], curve.discount(live.maturities)[series]
    pairs = Pairs(series, maturity, discount, strike, mid[call], mid[put], half_spread, weight)
    # Contracts left over from before a split agree with each other, on a spot that is long gone.
    forwards = pairs.forwards()
    spot = weighted_median(forwards, weight / (1 + 12 * maturity))
    reach = np.exp(0.2 + 0.5 * maturity)
    return pairs.take((forwards > max(spot, 0) / reach) & (forwards < spot * reach))


def from_before_a_split(
    live: LiveQuotes, forwards: Floats, discounts: Floats, spot: float
) -> Bools:
    """Both legs of each pair whose parity shows a far higher spot, but for a leg still trading."""
    put, call = legs(live)
    forward, discount = forwards[live.series[put]], discounts[live.series[put]]
    lowest = live.strike[put] + (live.bid[call] - live.ask[put]) / discount
    dead = lowest > _LEAST_SPLIT * np.maximum(forward, spot / discount)
    faulty = np.zeros(len(live.row), dtype=bool)
    faulty[put[dead]] = faulty[call[dead]] = True
    return faulty & ~(live.age <= _FRESH_DAYS)
