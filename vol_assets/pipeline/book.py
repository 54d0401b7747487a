"""The book through time: which positions each day takes, and keeping its rows up to date."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.book.pnl import holding_pnl, position_pnl
from vol_assets.book.positions import Book, Columns
from vol_assets.book.scenarios import scenario_rows
from vol_assets.book.values import Holding, position_values
from vol_assets.ingest.load import append_journal, load_archive
from vol_assets.market.calendar import FIRST_DAY, previous_trading_day, trading_day_at, trading_days
from vol_assets.runner import Outcome, Runner, Stage, Task
from vol_assets.store.database import insert, scalar
from vol_assets.store.fair import read_fair_surfaces
from vol_assets.store.marks import read_splits

_TABLES = ("book_values", "book_pnl", "book_scenarios")
# A day that was valued, and no longer has a fair surface, is due with the key 'gone'.
_INPUTS = """
    SELECT subject, coalesce(days.key, 'gone') AS key, 'The book on ' || subject AS label
    FROM days FULL JOIN (FROM work WHERE stage = 'book') USING (subject)
"""
LAST_VALUED = "SELECT max(subject)::DATE FROM work WHERE stage = 'book' AND key <> 'gone'"


class Version(NamedTuple):
    book_id: int
    from_date: date
    book: Book


class _Valuation(NamedTuple):
    """One version's positions on a ticker, and the fair surface that values them."""

    book_id: int
    ticker: str
    day: date
    surface_id: int
    split: float


class _Step(NamedTuple):
    """The positions of one valuation, held to the ticker's next, with the closes on the way."""

    start: _Valuation
    end: _Valuation
    closes: tuple[tuple[date, float, float], ...]  # day, close and split


class _BookDay(NamedTuple):
    """All that a day's rows are computed from."""

    day: date
    book_id: int
    book_id_before: int | None
    valuations: list[_Valuation]
    steps: list[_Step]


_Item = tuple[_BookDay, dict[int, Book], dict[_Valuation, Holding]] | None


def is_beyond_history(db: DuckDBPyConnection, day: date) -> bool:
    """Whether a day comes after the next session, so that positions from it would value nothing."""
    latest = scalar(db, "SELECT max(trade_date) FROM snapshots")
    return (
        latest is not None
        and day > latest
        and day > trading_days(latest, latest + timedelta(14))[1]
    )


def record_book(
    runner: Runner, book: Book, saved_at: datetime, from_date: date | None = None
) -> Version | None:
    """Archive the book as a new version if it has changed. Returns the version now in force.

    The first version holds for every stored day. A later one holds from `from_date` if that is
    given, and otherwise leaves the earlier days as they were valued.
    """
    db, versions = runner.db, _read_versions(runner)
    last = versions[-1] if versions else None
    if last and last.book.quantities == book.quantities:
        starts_earlier = from_date and from_date < last.from_date
        if not (starts_earlier or is_beyond_history(db, last.from_date)):
            return last
    marked = list(_fair_days(db, book.tickers.union(*(v.book.tickers for v in versions[-1:]))))
    if not marked:
        return last
    if from_date is None and last:
        from_date = _first_day(marked[-1], scalar(db, LAST_VALUED), saved_at)
    from_date = from_date or FIRST_DAY
    book_id, as_of = last.book_id + 1 if last else 1, max(marked[-1], from_date)
    row = {"book_id": book_id, "from_date": from_date, "as_of": as_of}
    row |= {"symbols": list(book.quantities), "quantities": list(book.quantities.values())}
    append_journal(runner, "books", pd.DataFrame([row]))
    return Version(book_id, from_date, replace(book, as_of=as_of))


def _first_day(latest: date, last_valued: date | None, saved_at: datetime) -> date:
    """The first day without a value, or else the latest; but not a session before the change."""
    first = min(last_valued + timedelta(1), latest) if last_valued else latest
    saved_on = trading_day_at(saved_at)
    # A history that stops short of the file's date is a backfill, and the date says nothing.
    return max(first, saved_on) if previous_trading_day(saved_on) <= latest else first


def saved_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def value_days(runner: Runner) -> Outcome:
    """Value the days whose positions or surfaces are new or changed.

    The positions come from the archive, so a rebuild needs no file of them.
    """
    db, versions = runner.db, _read_versions(runner)
    tickers = frozenset().union(*(version.book.tickers for version in versions))
    splits = {ticker: read_splits(db, ticker) for ticker in tickers}
    books = {each.book_id: replace(each.book, splits=splits) for each in versions}
    days = {str(day.day): day for day in _days(db, versions, books, tickers)}
    keys = [hashlib.sha256(repr(day).encode()).hexdigest()[:16] for day in days.values()]

    # A day's holding serves again, with its values, as the start of the next day's P&L.
    @lru_cache(3 * len(tickers))
    def holding(each: _Valuation) -> Holding:
        return Holding(
            books[each.book_id], read_fair_surfaces(db, [each.surface_id])[each.surface_id]
        )

    stage = Stage(
        "book",
        _INPUTS,
        tables={"days": pd.DataFrame({"subject": list(days), "key": keys}, dtype="string")},
        read=lambda _, tasks: (_item(days.get(task["subject"]), books, holding) for task in tasks),
        compute=_value,
        clear=_clear,
        write=_write,
    )
    return replace(runner, scheduler=None).run(stage)  # Dask's workers would share no holdings


def _read_versions(runner: Runner) -> list[Version]:
    load_archive(runner, "books")
    sql = "SELECT book_id, from_date, as_of, symbols, quantities FROM books ORDER BY book_id"
    return [
        Version(book_id, from_date, Book(dict(zip(symbols, quantities, strict=True)), as_of))
        for book_id, from_date, as_of, symbols, quantities in runner.db.execute(sql).fetchall()
    ]


def _fair_days(db: DuckDBPyConnection, tickers: Collection[str]) -> dict[date, dict[str, int]]:
    """By day, those of the tickers that have a fair surface, each with its surface_id.

    The latest day of any ticker is always there, so that a book with no surfaces is told so.
    """
    sql = """
        SELECT trade_date, ticker, surface_id FROM fair_surfaces
        QUALIFY list_contains(?::VARCHAR[], ticker) OR trade_date = max(trade_date) OVER ()
        ORDER BY ALL
    """
    days: dict[date, dict[str, int]] = {}
    for day, ticker, surface_id in db.execute(sql, [list(tickers)]).fetchall():
        days.setdefault(day, {}).update({ticker: surface_id} if ticker in tickers else {})
    return days


def _days(
    db: DuckDBPyConnection, versions: list[Version], books: dict[int, Book], tickers: frozenset[str]
) -> Iterator[_BookDay]:
    """The days on which a ticker that is held, or was held the day before, has a fair surface."""
    surfaces = _fair_days(db, tickers)
    sql = "SELECT trade_date, close FROM closes WHERE ticker = ?"
    closes = {ticker: dict(db.execute(sql, [ticker]).fetchall()) for ticker in tickers}
    last: dict[str, _Valuation] = {}
    before: int | None = None
    latest = max(surfaces, default=None)
    for day, ids in surfaces.items():
        book_id = next((each.book_id for each in reversed(versions) if each.from_date <= day), None)
        if book_id is None:
            continue
        book, steps = books[book_id], []
        for ticker in sorted(ids.keys() & last.keys()):
            start = last.pop(ticker)
            held, known = books[start.book_id], closes[ticker]
            end = start._replace(day=day, surface_id=ids[ticker], split=held.split(ticker, day))
            between = (start.day + timedelta(n) for n in range((day - start.day).days))
            passed = tuple((d, known[d], held.split(ticker, d)) for d in between if d in known)
            steps.append(_Step(start, end, passed))
        valuations = [
            _Valuation(book_id, ticker, day, surface_id, book.split(ticker, day))
            for ticker, surface_id in ids.items()
            if ticker in book.tickers
        ]
        last |= {each.ticker: each for each in valuations}
        if valuations or steps or day == latest:
            yield _BookDay(day, book_id, before, valuations, steps)
            before = book_id


def _item(
    day: _BookDay | None, books: dict[int, Book], holding: Callable[[_Valuation], Holding]
) -> _Item:
    if day is None:
        return None
    needed = [*(end for step in day.steps for end in step[:2]), *day.valuations]
    return day, books, {each: holding(each) for each in needed}


def _value(item: _Item) -> list[tuple[str, Columns]]:
    """A day's rows, in parts, each with its table."""
    if item is None:
        return []
    day, books, holdings = item
    held = [holdings[each] for each in day.valuations]
    parts = [("book_values", position_values(books[day.book_id], held))]
    parts += [("book_scenarios", scenario_rows(each)) for each in held if each.terms.sound.any()]
    if day.book_id_before is not None:
        earned = [
            holding_pnl(holdings[start], holdings[end], {d: close for d, close, _ in closes})
            for start, end, closes in day.steps
        ]
        tickers = [step.start.ticker for step in day.steps]
        parts.append(("book_pnl", position_pnl(books[day.book_id_before], earned, tickers)))
    sized = ((table, part, len(next(iter(part.values())))) for table, part in parts)
    return [(table, part | {"trade_date": np.full(n, day.day)}) for table, part, n in sized if n]


def _clear(db: DuckDBPyConnection, tasks: list[Task]) -> None:
    days = [task["subject"] for task in tasks]
    for table in _TABLES:
        db.execute(f"DELETE FROM {table} WHERE list_contains(?::DATE[], trade_date)", [days])


def _write(db: DuckDBPyConnection, _: list[Task], days: list[list[tuple[str, Columns]]]) -> None:
    for table in _TABLES:
        if parts := [part for day in days for name, part in day if name == table]:
            whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            insert(db, table, pd.DataFrame(whole))
