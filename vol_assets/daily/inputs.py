"""Bringing rates and closing prices up to date. Neither ever holds up the capture of a chain."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from logging import Logger
from typing import TYPE_CHECKING

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.daily.capture import bare_tickers
from vol_assets.daily.load import store_changes
from vol_assets.daily.progress import BAD_DATA, reason
from vol_assets.market.demo import DEMO_RATE
from vol_assets.market.rates import MAX_AGE_DAYS, DayRate, rate_on
from vol_assets.sources.rates import RatesError
from vol_assets.store import backlog
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database

if TYPE_CHECKING:
    from vol_assets.sources.vendors.yahoo.client import YahooClient

_FIRST_CLOSES = timedelta(days=90)  # enough for realised vol from the first mark on
_OVERLAP = timedelta(days=2 * MAX_AGE_DAYS)


@dataclass
class Update:
    rows: int = 0
    errors: list[str] = field(default_factory=list)


def stored_rates(db: DuckDBPyConnection) -> pd.Series:
    rows = db.execute("SELECT rate_date, rate FROM rates ORDER BY rate_date").fetchall()
    return pd.Series(dict(rows), dtype=float)


def rate_for(day: backlog.Candidate, rates: pd.Series) -> DayRate | None:
    """The demo's rate for the demo's chains, and a stored one for every other."""
    if day.is_synthetic:
        return DayRate(DEMO_RATE, day.trade_date, is_stale=False)
    return rate_on(rates, day.trade_date)


def short_of_rates(db: DuckDBPyConnection) -> list[tuple[backlog.Candidate, DayRate | None]]:
    """The days that lack their due rate, oldest first, each with any stale one that serves."""
    rates = stored_rates(db)
    days = [(day, rate_for(day, rates)) for day in backlog.needing_surface(db)]
    return [(day, rate) for day, rate in days if rate is None or rate.is_stale]


def all_wait_for_rates(db: DuckDBPyConnection) -> bool:
    """Whether the newest day waits for a rate, and there is no other day to get on with."""
    rates, days = stored_rates(db), backlog.needing_surface(db)
    waiting = [day.trade_date for day in days if rate_for(day, rates) is None]
    ready = [day for day in days if (r := rate_for(day, rates)) and r.rate_date != day.rate_date]
    return backlog.newest_day(db) in waiting and not ready and not backlog.needing_fit(db)


def store_rates(database: Database, rates: pd.Series, log: Logger) -> Update:
    rows = rates.rename("rate").rename_axis("rate_date").reset_index()
    with database.write() as db:
        return Update(store_changes(db, Archive.in_folder(database.folder), "rates", rows, log))


def update_rates(database: Database, fetch: Callable[[date], pd.Series], log: Logger) -> Update:
    """Fetch rates back to the oldest day that lacks one, if any does."""
    with database.read() as db:
        short = short_of_rates(db)
    if not short:
        return Update()
    try:
        rates = fetch(short[0][0].trade_date - _OVERLAP)
    except RatesError as error:
        return Update(errors=[str(error)])
    return store_rates(database, rates, log)


def update_closes(
    database: Database, client: "YahooClient", tickers: Iterable[str], log: Logger
) -> Update:
    """Fetch each ticker's closes since the last one stored."""
    with database.read() as db:
        sql = "SELECT ticker, max(trade_date) FROM closes GROUP BY ticker"
        last_close = dict(db.execute(sql).fetchall())
        first = (backlog.newest_day(db) or client.clock().date()) - _FIRST_CLOSES
    update = Update()
    for ticker, spelling in bare_tickers(tickers).items():
        try:
            start = last_close[ticker] - _OVERLAP if ticker in last_close else first
            rows = client.closes(spelling, start).assign(ticker=ticker)
        except BAD_DATA as error:
            update.errors.append(reason(error, ticker))
            continue
        with database.write() as db:
            update.rows += store_changes(
                db, Archive.in_folder(database.folder), "closes", rows, log
            )
    return update
