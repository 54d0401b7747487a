"""The book through time: which positions each day takes, and keeping its rows up to date."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from logging import Logger
from pathlib import Path
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from vol_assets.book.pnl import holding_pnl, position_pnl
from vol_assets.book.positions import Book, Columns
from vol_assets.book.scenarios import scenario_rows
from vol_assets.book.values import Holding, position_values
from vol_assets.ingest.load import load_journal
from vol_assets.market.calendar import FIRST_DAY, previous_trading_day, trading_day_at
from vol_assets.runner import with_progress
from vol_assets.store import book as tables
from vol_assets.store.archive import Archive
from vol_assets.store.book import BOOKS, Version
from vol_assets.store.database import StoreError
from vol_assets.store.fair import read_fair_surface
from vol_assets.store.inputs import read_splits
from vol_assets.workers import batches

_DAYS_IN_A_BATCH = 20


class _Mark(NamedTuple):
    """One version's positions on a ticker, and the fair surface that values them."""

    book_id: int
    ticker: str
    day: date
    surface: str
    split: float


class _Step(NamedTuple):
    """The positions of one mark, held to the ticker's next, with the closes on the way."""

    start: _Mark
    end: _Mark
    closes: tuple[tuple[date, float, float], ...]  # day, close and split


@dataclass(frozen=True)
class _Day:
    """All that a day's rows are computed from."""

    day: date
    book_id: int
    book_id_before: int | None
    marks: list[_Mark]
    steps: list[_Step]

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]


def record_book(
    db: DuckDBPyConnection,
    folder: Path,
    book: Book,
    saved_at: datetime,
    log: Logger,
    from_date: date | None = None,
) -> Version | None:
    """Archive the book as a new version if it has changed. Returns the version now in force.

    The first version holds for every stored day. A later one holds from `from_date` if that is
    given, and otherwise leaves the earlier days as they were valued.
    """
    archive = Archive.in_folder(folder)
    load_journal(db, archive, BOOKS, log)
    versions = tables.read_versions(db)
    last = versions[-1] if versions else None
    starts_earlier = last and from_date and from_date < last.from_date
    if last and last.book.quantities == book.quantities and not starts_earlier:
        return last
    marked = list(
        tables.fair_days(db, book.tickers.union(*(v.book.tickers for v in versions[-1:])))
    )
    if not marked:
        return last
    if from_date is None and last:
        from_date = _first_day(marked[-1], max(tables.valued_days(db), default=None), saved_at)
    from_date = from_date or FIRST_DAY
    as_of = max(marked[-1], from_date)
    version = Version(last.book_id + 1 if last else 1, from_date, replace(book, as_of=as_of))
    archive.append(BOOKS, tables.version_row(version))
    load_journal(db, archive, BOOKS, log)
    return version


def _first_day(latest: date, last_valued: date | None, saved_at: datetime) -> date:
    """The first day without a value, or else the latest; but not a session before the change."""
    first = min(last_valued + timedelta(1), latest) if last_valued else latest
    saved_on = trading_day_at(saved_at)
    # A history that stops short of the file's date is a backfill, and the date says nothing.
    return max(first, saved_on) if previous_trading_day(saved_on) <= latest else first


def saved_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def refresh_book(db: DuckDBPyConnection, folder: Path, log: Logger) -> list[date]:
    """Value the days whose positions or surfaces are new or changed. Returns those days.

    The positions come from the archive in `folder`, so a rebuild needs no file of them.
    """
    load_journal(db, Archive.in_folder(folder), BOOKS, log)
    versions = tables.read_versions(db)
    tickers = frozenset().union(*(version.book.tickers for version in versions))
    splits = {ticker: read_splits(db, ticker) for ticker in tickers}
    books = {each.book_id: replace(each.book, splits=splits) for each in versions}
    days = list(_days(db, versions, books, tickers))

    valued = tables.valued_days(db)
    if gone := valued.keys() - {day.day for day in days}:
        tables.replace_days(db, gone, {})
    due = [day for day in days if valued.get(day.day) != day.digest]
    holding = _holdings(db, books, 3 * len(tickers))
    for batch in batches(with_progress(due, "Days of the book valued", log), _DAYS_IN_A_BATCH):
        rows = defaultdict(list)
        for day in batch:
            for table, part in _rows(day, books, holding):
                if count := len(next(iter(part.values()))):
                    rows[table].append(part | {"trade_date": np.full(count, day.day)})
        tables.replace_days(db, [day.day for day in batch], rows)
    return [day.day for day in due]


def _days(
    db: DuckDBPyConnection, versions: list[Version], books: dict[int, Book], tickers: frozenset[str]
) -> Iterator[_Day]:
    """The days on which a ticker that is held, or was held the day before, has a fair surface."""
    surfaces = tables.fair_days(db, tickers)
    closes = {ticker: tables.read_closes(db, ticker) for ticker in tickers}
    last_marks: dict[str, _Mark] = {}
    before: int | None = None
    latest = max(surfaces, default=None)
    for day, marked in surfaces.items():
        book_id = next((each.book_id for each in reversed(versions) if each.from_date <= day), None)
        if book_id is None:
            continue
        book, steps = books[book_id], []
        for ticker in sorted(marked.keys() & last_marks.keys()):
            start = last_marks.pop(ticker)
            held, known = books[start.book_id], closes[ticker]
            end = start._replace(day=day, surface=marked[ticker], split=held.split(ticker, day))
            between = (start.day + timedelta(n) for n in range((day - start.day).days))
            passed = tuple((d, known[d], held.split(ticker, d)) for d in between if d in known)
            steps.append(_Step(start, end, passed))
        marks = [
            _Mark(book_id, ticker, day, surface, book.split(ticker, day))
            for ticker, surface in marked.items()
            if ticker in book.tickers
        ]
        last_marks |= {mark.ticker: mark for mark in marks}
        if marks or steps or day == latest:
            yield _Day(day, book_id, before, marks, steps)
            before = book_id


def _holdings(
    db: DuckDBPyConnection, books: dict[int, Book], kept: int
) -> Callable[[_Mark], Holding]:
    """A day's holding serves again, with its values, as the start of the next day's P&L."""

    @lru_cache(kept)
    def holding(mark: _Mark) -> Holding:
        fair = read_fair_surface(db, mark.ticker, mark.day)
        if fair is None:
            raise StoreError(f"The fair surface of {mark.ticker} on {mark.day} can't be read")
        return Holding(books[mark.book_id], fair)

    return holding


def _rows(
    day: _Day, books: dict[int, Book], holding: Callable[[_Mark], Holding]
) -> Iterator[tuple[str, Columns]]:
    yield "book_days", {"inputs": np.array([day.digest])}
    if day.book_id_before is not None:
        parts = [
            holding_pnl(holding(start), holding(end), {d: close for d, close, _ in closes})
            for start, end, closes in day.steps
        ]
        tickers = [step.start.ticker for step in day.steps]
        yield "book_pnl", position_pnl(books[day.book_id_before], parts, tickers)
    held = [holding(mark) for mark in day.marks]
    yield "book_values", position_values(books[day.book_id], held)
    for each in held:
        if each.terms.sound.any():
            yield "book_scenarios", scenario_rows(each)
