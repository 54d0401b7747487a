"""Each version of the file of positions or trades, and the day from which it holds."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.book.positions import Book, Trade
from vol_assets.ingest.load import append_journal, load_archive
from vol_assets.market.calendar import (
    FIRST_DAY,
    next_trading_day,
    previous_trading_day,
    trading_day_at,
)
from vol_assets.runner import Runner
from vol_assets.store.database import scalar

LAST_VALUED = "SELECT max(subject)::DATE FROM work WHERE stage = 'book' AND key <> 'gone'"
# The last version, if it is of trades, and else those of positions.
_VERSIONS = """
    SELECT book_id, from_date, as_of, symbols, quantities, trades FROM books
    QUALIFY if(max(book_id) OVER () = max(book_id) FILTER (trades IS NOT NULL) OVER (),
               book_id = max(book_id) OVER (), trades IS NULL)
    ORDER BY book_id
"""


class Version(NamedTuple):
    book_id: int
    from_date: date
    book: Book
    trades: list[Trade] | None


def read_versions(runner: Runner) -> list[Version]:
    load_archive(runner, "books")
    rows = runner.db.execute(_VERSIONS).fetchall()
    return [
        Version(
            id_,
            first,
            Book(dict(zip(symbols, quantities, strict=True)), as_of),
            trades and [Trade(**trade) for trade in trades],
        )
        for id_, first, as_of, symbols, quantities, trades in rows
    ]


def record_trades(runner: Runner, frame: pd.DataFrame) -> None:
    """Archive the rows of `read_trades`, if they have changed. They replace the whole history."""
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    trades, versions = [Trade(*row) for row in rows], read_versions(runner)
    if not versions or versions[-1].trades != trades:
        _append(runner, FIRST_DAY, Book({}, FIRST_DAY), trades=[t._asdict() for t in trades])


def record_book(runner: Runner, book: Book, saved_at: datetime, from_date: date | None) -> date:
    """Archive the book as a new version if it has changed. Returns the day from which it holds.

    The first version holds for every stored day. A later one holds from `from_date` if that is
    given, and otherwise leaves the earlier days as they were valued.
    """
    db, versions = runner.db, read_versions(runner)
    last = versions[-1] if versions and versions[-1].trades is None else None
    is_same = last and last.book.quantities == book.quantities
    if (
        last
        and is_same
        and from_date in (None, last.from_date)
        and not is_beyond_history(db, last.from_date)
    ):
        return last.from_date
    if not (latest := scalar(db, "SELECT max(trade_date) FROM fair_surfaces")):
        return FIRST_DAY
    if from_date is None and last:
        from_date = _first_day(latest, scalar(db, LAST_VALUED), saved_at)
    from_date = from_date or FIRST_DAY
    _append(runner, from_date, replace(book, as_of=max(latest, from_date)))
    return from_date


def _append(runner: Runner, from_date: date, book: Book, **more: object) -> None:
    book_id = scalar(runner.db, "SELECT coalesce(max(book_id), 0) + 1 FROM books")
    row = {"book_id": book_id, "from_date": from_date, "as_of": book.as_of}
    row |= {"symbols": list(book.quantities), "quantities": list(book.quantities.values())}
    append_journal(runner, "books", pd.DataFrame([row | more]))


def is_beyond_history(db: DuckDBPyConnection, day: date) -> bool:
    """Whether a day comes after the next session, so that positions from it would value nothing."""
    latest = scalar(db, "SELECT max(trade_date) FROM snapshots")
    return bool(latest and day > next_trading_day(latest))


def _first_day(latest: date, last_valued: date | None, saved_at: datetime) -> date:
    """The first day without a value, or else the latest; but not a session before the change."""
    first = min(last_valued + timedelta(1), latest) if last_valued else latest
    saved_on = trading_day_at(saved_at)
    # A history that stops short of the file's date is a backfill, and the date says nothing.
    return max(first, saved_on) if previous_trading_day(saved_on) <= latest else first
