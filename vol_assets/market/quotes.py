"""A chain's live quotes as sorted arrays, from which each test drops its faults."""

from collections import Counter
from copy import copy
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, reduce
from operator import or_

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.market import terms
from vol_assets.market.calendar import FIRST_DAY, LAST_DAY
from vol_assets.market.chain import Chain, Rows
from vol_assets.market.cleaning import CleaningConfig

# A source keeps the last quotes of a contract that nobody trades. Trust is halfway between its
# least and 1 at this open interest, and this many days after the last trade.
_HALF_TRUSTED_INTEREST, _HALF_TRUSTED_DAYS = 50.0, 10.0
_LEAST_TRUST = 0.4
_SECONDS_PER_DAY = 86_400
_PER_QUOTE = "row", "series", "strike", "k", "is_call", "bid", "ask", "age", "trust", "counted"


@dataclass
class LiveQuotes:
    """The quotes that are not yet dropped, sorted by series, puts before calls, then strike.

    A series is the contracts that settle at one moment: SPX and SPXW on one date are two.
    """

    days: Floats  # per series, ascending: from the trade date's close to settlement
    maturities: Floats  # per series: years from the time of the quotes to settlement
    in_range: Bools  # per series: whether it is from `min_days` to `max_days` away
    row: Ints  # position in the chain
    series: Ints
    strike: Floats
    k: Floats  # ln(strike / forward), once the forwards are known
    is_call: Bools
    bid: Floats  # zero where there is none
    ask: Floats
    age: Floats  # days since the last trade; NaN where unknown
    trust: Floats  # from 0 to 1: how likely the quote is to be today's
    counted: Bools  # it is already in `dropped`, though it may still serve the fair surface
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def mid(self) -> Floats:
        return 0.5 * (self.bid + self.ask)

    @cached_property
    def maturity(self) -> Floats:
        return self.maturities[self.series]

    @cached_property
    def side(self) -> Ints:
        """A label for each run of one series and one kind."""
        return 2 * self.series + self.is_call

    @cached_property
    def keys(self) -> Ints:
        return contract_keys(self.side, self.strike)

    def keep(self, chosen: Ints | Bools) -> None:
        index = chosen.nonzero()[0] if chosen.dtype == bool else chosen
        for name in "keys", "legs", "maturity", "side":
            self.__dict__.pop(name, None)
        for name in _PER_QUOTE:
            setattr(self, name, getattr(self, name).take(index))

    def subset(self, chosen: Ints | Bools) -> "LiveQuotes":
        some = copy(self)
        some.keep(chosen)
        return some

    def set_aside(self, **faults: Bools) -> None:
        """Count each quote that Heston is not fitted to under its first fault, but keep it."""
        for reason, faulty in faults.items():
            if count := int(np.count_nonzero(faulty & ~self.counted)):
                self.dropped[reason] += count
                self.counted = self.counted | faulty

    def drop(self, **faults: Bools) -> Ints:
        """Count faulty quotes likewise, and remove them. Returns the positions kept."""
        self.set_aside(**faults)
        kept = (~reduce(or_, faults.values())).nonzero()[0]
        if len(kept) < len(self.row):
            self.keep(kept)
        return kept

    @cached_property
    def legs(self) -> tuple[Ints, Ints]:
        """The positions of each put and call that share a series and a strike."""
        contract = self.series + self.strike / (2 * self.strike.max(initial=0.0))
        order = np.argsort(contract, kind="stable")
        contract = contract.take(order)
        paired = (contract[1:] == contract[:-1]).nonzero()[0]
        put, call = order[paired], order[paired + 1]
        same = (self.strike[put] == self.strike[call]) & (self.is_call[put] < self.is_call[call])
        return put[same], call[same]


def contract_keys(side: Ints, strike: Floats) -> Ints:
    """Numbers that ascend by side, then strike. The bits of positive floats ascend as those do."""
    return (side << 50) + (strike.view(np.int64) >> 13)


def live_quotes(chain: Chain, rows: Rows, config: CleaningConfig) -> LiveQuotes:
    """One quote with an ask for each standard contract that is still alive."""
    live, adjusted = _every_row(chain, rows)
    strike, bid, ask, maturity = live.strike, live.bid, live.ask, live.maturity
    broken = (bid < 0) | (ask < 0) | np.isinf(bid) | np.isinf(ask) | np.isinf(strike)
    faults = {
        "adjusted_contract": adjusted,
        "invalid": broken | ~(strike > 0) | np.isnan(maturity),
        "expired": maturity <= 0,
        "zero_quote": ~(ask > 0),
    }
    live.set_aside(**faults | {"zero_quote": ~(ask > 0) | (bid == 0)})
    faults |= {"crossed": bid > ask, "dead_contract": live.age > config.max_trade_age_days}
    live.set_aside(**faults)
    alive = (~reduce(or_, faults.values())).nonzero()[0]
    live.keep(alive.take(live.keys.take(alive).argsort(kind="stable")))
    repeated = np.zeros(len(live.row), dtype=bool)
    repeated[1:] = live.keys[1:] == live.keys[:-1]
    if repeated.any():
        order, copies = np.arange(len(repeated)), np.flatnonzero(repeated | np.roll(repeated, -1))
        bid, ask = live.bid[copies], live.ask[copies]
        order[copies] = copies[np.lexsort((bid, ask - bid, bid == 0, live.keys[copies]))]
        live.keep(order)
        live.drop(duplicate=repeated)
    days = np.ceil(live.days)
    live.in_range = (days >= config.min_days) & (days <= config.max_days)
    live.set_aside(maturity_range=~live.in_range[live.series])
    return live


def _trust(open_interest: Floats, age: Floats) -> Floats:
    """A source that gives no open interest, or no trades, costs no quote any trust."""
    interest = np.fmax(open_interest, 0.0)
    held = 1 - interest.any() / (1 + interest / _HALF_TRUSTED_INTEREST)
    fresh = 1 / (1 + np.fmax(age, 0.0) / _HALF_TRUSTED_DAYS)
    return (_LEAST_TRUST + (1 - _LEAST_TRUST) * held) * (_LEAST_TRUST + (1 - _LEAST_TRUST) * fresh)


def _every_row(chain: Chain, rows: Rows) -> tuple[LiveQuotes, Bools]:
    """Every row with its series, and whether it is an adjusted contract."""
    settlement = [
        terms.days_to_settlement(chain.ticker, chain.trade_date, root, expiry)
        if isinstance(expiry, date) and FIRST_DAY < expiry < LAST_DAY
        else np.nan
        for root, expiry in rows.listings
    ]
    days = np.unique(settlement)
    to_close = terms.days_to_close(chain.trade_date, terms.time_of_quotes(chain))
    today, traded = np.datetime64(chain.trade_date).astype(int), rows.last_trade.view(np.int64)
    age = np.where(np.isnat(rows.last_trade), np.nan, today - traded // _SECONDS_PER_DAY)
    live = LiveQuotes(
        days=days,
        maturities=(days + to_close) / terms.DAYS_PER_YEAR,
        in_range=np.ones(len(days), dtype=bool),
        row=np.arange(len(age)),
        series=days.searchsorted(settlement)[rows.listing],
        strike=rows.strike,
        k=np.zeros(len(age)),
        is_call=rows.is_call,
        bid=np.where(np.isnan(rows.bid), 0.0, rows.bid),
        ask=rows.ask,
        age=age,
        trust=_trust(rows.open_interest, age),
        counted=np.zeros(len(age), dtype=bool),
    )
    adjusted = np.array([terms.is_adjusted(root, chain.ticker) for root, _ in rows.listings], bool)
    return live, adjusted[rows.listing]
