"""The rates that each day takes, and closing prices. Neither holds up the capture of a chain."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property
from logging import Logger
from typing import Protocol

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.daily.capture import bare_tickers, cause
from vol_assets.daily.load import store_changes
from vol_assets.daily.progress import BAD_DATA
from vol_assets.market.demo import DEMO_RATE
from vol_assets.market.rates import MAX_AGE_DAYS, THREE_MONTHS, DayRate, rate_on
from vol_assets.sources.protocol import Source
from vol_assets.store import backlog
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database
from vol_assets.store.inputs import Published, last_closes, read_published

STAND_IN = "^IRX"  # the source of rates that serve only until FRED's arrive
OVERLAP = timedelta(days=2 * MAX_AGE_DAYS)  # how far before a missing day a request starts

_FIRST_CLOSES = timedelta(days=90)  # enough for realised vol from the first mark on


class Day(Protocol):
    @property
    def trade_date(self) -> date: ...
    @property
    def is_synthetic(self) -> bool: ...


@dataclass
class Update:
    rows: int = 0
    errors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RateHistory:
    """The stored rates. A trading day's choice among them is worked out once."""

    published: dict[date, Published]  # in order of date
    _taken: dict[tuple[date, bool], DayRate | None] = field(default_factory=dict)

    def on(self, day: date, *, bill_only: bool = False) -> DayRate | None:
        if (day, bill_only) not in self._taken:
            self._taken[day, bill_only] = self._choose(day, bill_only)
        return self._taken[day, bill_only]

    @cached_property
    def _frame(self) -> pd.DataFrame:
        rows = [dict(zip(p.tenors, p.rates, strict=True)) for p in self.published.values()]
        tenors = sorted({THREE_MONTHS}.union(*rows))
        return pd.DataFrame(rows, pd.Index(self.published, dtype=object), tenors, dtype=float)

    @cached_property
    def _bills(self) -> pd.Series:
        return self._frame[THREE_MONTHS]

    def _choose(self, day: date, bill_only: bool) -> DayRate | None:
        taken = rate_on(self._bills if bill_only else self._frame, day) if self.published else None
        if taken is None:
            return None
        published = self.published[taken.rate_date]
        if len(published.rates) == 1:  # whatever curves the days before it have
            taken = replace(taken, rate=published.rates[0])
        return replace(taken, is_stale=taken.is_stale or published.source == STAND_IN)


def stored_rates(db: DuckDBPyConnection) -> RateHistory:
    return RateHistory(read_published(db))


def rate_for(day: Day, rates: RateHistory, *, bill_only: bool = False) -> DayRate | None:
    """The demo's rate for the demo's chains, and the stored rate or curve for every other."""
    if day.is_synthetic:
        return DayRate(DEMO_RATE, day.trade_date, is_stale=False)
    return rates.on(day.trade_date, bill_only=bill_only)


def bill_rate_for(day: Day, rates: RateHistory) -> DayRate | None:
    """The three-month rate alone, which is all that release 0.1 used."""
    return rate_for(day, rates, bill_only=True)


def update_closes(
    database: Database, source: Source, tickers: Iterable[str], log: Logger
) -> Update:
    """Fetch each ticker's closes since the last one stored."""
    with database.read() as db:
        last, first = last_closes(db), (backlog.newest_day(db) or date.today()) - _FIRST_CLOSES
    update, closes = Update(), []
    for ticker, spelling in bare_tickers(tickers).items():
        try:
            rows = source.closes(spelling, last[ticker] - OVERLAP if ticker in last else first)
        except BAD_DATA as error:
            update.errors.append(cause(error, ticker))
        else:
            closes += [] if rows is None else [rows.assign(ticker=ticker)]
    if closes:
        with database.write() as db:
            archive = Archive.in_folder(database.folder)
            rows = pd.concat(closes).drop(columns="dividend", errors="ignore")
            update.rows = store_changes(db, archive, "closes", rows, log)
    return update
