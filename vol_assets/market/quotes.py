"""A chain's two-sided quotes as sorted arrays, from which each test drops its faults."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pandas as pd

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.market import terms
from vol_assets.market.calendar import FIRST_DAY, LAST_DAY
from vol_assets.market.chain import Chain
from vol_assets.market.cleaning import CleaningConfig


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
    is_call: Bools
    bid: Floats
    ask: Floats
    age: Floats  # days since the last trade; NaN where unknown
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def mid(self) -> Floats:
        return 0.5 * (self.bid + self.ask)

    @property
    def maturity(self) -> Floats:
        return self.maturities[self.series]

    @property
    def side(self) -> Ints:
        """A label for each run of one series and one kind."""
        return 2 * self.series + self.is_call

    def take(self, index: Ints) -> None:
        for name in ("row", "series", "strike", "is_call", "bid", "ask", "age"):
            setattr(self, name, getattr(self, name)[index])

    def drop(self, **faults: Bools) -> Ints:
        """Remove faulty quotes, and count each under its first fault. Returns the positions kept.

        A series that is out of range was counted whole at the start, and is not counted again.
        """
        sound, counted = np.ones(len(self.row), dtype=bool), self.in_range[self.series]
        for reason, faulty in faults.items():
            self.count(reason, faulty & sound & counted)
            sound &= ~faulty
        kept = np.flatnonzero(sound)
        if len(kept) < len(sound):
            self.take(kept)
        return kept

    def count(self, reason: str, faulty: Bools) -> None:
        if count := int(np.count_nonzero(faulty)):
            self.dropped[reason] += count


def run_bounds(labels: Ints) -> Ints:
    """Where each run of equal labels starts, and where the last one ends."""
    edges = np.ones(len(labels) + 1, dtype=bool)
    edges[1:-1] = labels[1:] != labels[:-1]
    return edges.nonzero()[0]


def live_quotes(chain: Chain, config: CleaningConfig) -> LiveQuotes:
    """One two-sided quote for each standard contract that is still alive."""
    live, adjusted = _every_row(chain)
    strike, bid, ask, maturity = live.strike, live.bid, live.ask, live.maturity
    broken = (bid < 0) | (ask < 0) | np.isinf(bid) | np.isinf(ask) | np.isinf(strike)
    live.drop(
        adjusted_contract=adjusted,
        invalid=broken | ~(strike > 0) | np.isnan(maturity),
        expired=maturity <= 0,
        zero_quote=~((bid > 0) & (ask > 0)),
        crossed=bid > ask,
        dead_contract=live.age > config.max_trade_age_days,
    )
    live.take(np.lexsort((live.strike, live.side.astype(np.int32))))
    repeated = np.zeros(len(live.row), dtype=bool)
    repeated[1:] = (np.diff(live.strike) == 0) & (np.diff(live.side) == 0)
    if repeated.any():
        live.take(np.lexsort((live.bid, live.ask - live.bid, np.cumsum(~repeated))))
        live.drop(duplicate=repeated)
    days = np.ceil(live.days)
    live.in_range = (days >= config.min_days) & (days <= config.max_days)
    live.count("maturity_range", ~live.in_range[live.series])
    return live


def _every_row(chain: Chain) -> tuple[LiveQuotes, Bools]:
    """Every row with its series, and whether it is an adjusted contract."""
    quotes = chain.quotes
    root_code, roots = quotes["root"].array.factorize(use_na_sentinel=False)
    names = [root if isinstance(root, str) else chain.ticker for root in roots.tolist()]
    date_code, seconds = pd.factorize(quotes["expiry"].to_numpy("datetime64[s]").view(np.int64))
    expiries = seconds.view("datetime64[s]").astype("datetime64[D]").tolist()
    listing, listings = pd.factorize(date_code * len(names) + root_code)
    settlement = np.full(len(listings), np.nan)
    for i, code in enumerate(listings.tolist()):
        expiry, root = expiries[code // len(names)], names[code % len(names)]
        if isinstance(expiry, date) and FIRST_DAY < expiry < LAST_DAY:
            settlement[i] = terms.days_to_settlement(chain.ticker, chain.trade_date, root, expiry)
    days, series = np.unique(settlement, return_inverse=True)
    traded = quotes["last_trade"].array.tz_localize(None).to_numpy("datetime64[D]")
    to_close = terms.days_to_close(chain.trade_date, terms.time_of_quotes(chain))
    live = LiveQuotes(
        days=days,
        maturities=(days + to_close) / terms.DAYS_PER_YEAR,
        in_range=np.ones(len(days), dtype=bool),
        row=np.arange(len(quotes)),
        series=series[listing],
        strike=quotes["strike"].to_numpy(np.float64),
        is_call=quotes["is_call"].to_numpy(bool),
        bid=quotes["bid"].to_numpy(np.float64),
        ask=quotes["ask"].to_numpy(np.float64),
        age=(np.datetime64(chain.trade_date) - traded) / np.timedelta64(1, "D"),
    )
    adjusted = np.array([terms.is_adjusted(name, chain.ticker) for name in names], dtype=bool)
    return live, adjusted[root_code]
