"""The stage that walks the book through the stored days, and values those that have changed."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.book.ledger import Ledger, Market, Step
from vol_assets.book.pnl import position_pnl, step_pnl
from vol_assets.book.positions import Columns, Line, Trade, instrument
from vol_assets.book.risk import WINDOW, Move, Outline, risk_rows, sessions
from vol_assets.book.scenarios import scenario_rows, smile_rows
from vol_assets.book.values import Holding, position_values
from vol_assets.fair.surface import FairSurface
from vol_assets.pipeline.actions import read_actions
from vol_assets.pipeline.book_versions import Version, read_versions
from vol_assets.runner import Outcome, Runner, Stage, Task
from vol_assets.store.database import insert
from vol_assets.store.fair import read_fair_surfaces

_TABLES = ("book_values", "book_pnl", "book_scenarios", "book_shocks", "book_risk")
# A day that was valued, and no longer has a fair surface, is due with the key 'gone'.
_INPUTS = """
    SELECT subject, coalesce(days.key, 'gone') AS key, 'The book on ' || subject AS label
    FROM days FULL JOIN (FROM work WHERE stage = 'book') USING (subject)
"""
# The latest day of any ticker is always there, so that a book with no surfaces is told so.
_MARKS = """
    SELECT trade_date, ticker, surface_id, (f.carry ->> 'spot')::DOUBLE, is_close
    FROM fair_surfaces f JOIN (SELECT surface_id, snapshot_id FROM surfaces) USING (surface_id)
    JOIN (SELECT snapshot_id, is_close FROM snapshots) USING (snapshot_id)
    QUALIFY list_contains(?::VARCHAR[], ticker) OR trade_date = max(trade_date) OVER ()
    ORDER BY ALL
"""
_KNOWN = """
    SELECT is_spot, ticker, map(list(day), list(amount)) FROM (
        SELECT true AS is_spot, ticker, trade_date AS day, spot AS amount FROM spot_prices
        UNION ALL SELECT false, ticker, ex_date, amount FROM known_dividends
    ) WHERE list_contains(?::VARCHAR[], ticker) GROUP BY ALL
"""

_Lines = tuple[Line, ...]


class _Mark(NamedTuple):
    surface_id: int
    spot: float
    is_close: bool


@dataclass
class _Day:
    """All that a day's rows are computed from. Each part is by ticker."""

    day: date
    held: dict[str, _Lines] = field(default_factory=dict)
    unmarked: dict[str | None, _Lines] = field(default_factory=dict)  # they have no value
    steps: dict[str, tuple[date, Step]] = field(default_factory=dict)  # each with its first day
    stalled: dict[str | None, _Lines] = field(default_factory=dict)  # they have no P&L
    key: str = ""


class _Item(NamedTuple):
    day: _Day
    held: list[Holding]
    steps: list[tuple[Step, Holding, Holding]]
    moves: list[dict[date, Move]]


class _History:
    """The book's tickers through the stored days."""

    def __init__(self, db: DuckDBPyConnection, versions: list[Version]) -> None:
        self._db, self._versions = db, versions
        trades: dict[str | None, list[Trade]] = {t: [] for v in versions for t in v.book.lines}
        for trade in (trade for version in versions for trade in version.trades or ()):
            trades.setdefault(instrument(trade.symbol).ticker, []).append(trade)
        tickers, self._dates = sorted(filter(None, trades)), set[date]()
        self._marks: dict[str, dict[date, _Mark]] = {ticker: {} for ticker in tickers}
        for day, ticker, *mark in db.execute(_MARKS, [tickers]).fetchall():
            self._marks.get(ticker, {})[day] = _Mark(*mark)
            self._dates.add(day)
        known = {(kind, t): by_day for kind, t, by_day in db.execute(_KNOWN, [tickers]).fetchall()}
        self._ledgers: dict[str | None, Ledger] = {
            None: Ledger(None, Market(), trades.get(None, ()))
        }
        self._sessions, self._totals = {}, {}
        for ticker, marks in self._marks.items():
            spots = {day: mark.spot for day, mark in marks.items()} | known.get((True, ticker), {})
            market = Market(spots, read_actions(db, ticker), known.get((False, ticker), {}))
            self._ledgers[ticker] = Ledger(ticker, market, trades[ticker])
            self._sessions[ticker] = sessions(marks, market.actions)
            ids = (mark.surface_id**3 for mark in marks.values())
            self._totals[ticker] = [*marks], [*accumulate(ids, initial=0)]
        self._fair = lru_cache(3 * len(tickers))(self._read_fair)
        self._outlines: dict[int, Outline] = {}
        self._holdings: dict[tuple[str, date], Holding] = {}

    def days(self) -> Iterator[_Day]:
        """The days on which a ticker that is held, or was at its last mark, has a fair surface."""
        last, stated = dict[str, date](), dict[str | None, Version]()
        before, latest = dict[str | None, _Lines](), max(self._dates, default=None)
        for day in sorted(self._dates):
            version = next((v for v in reversed(self._versions) if v.from_date <= day), None)
            if version is None:
                continue
            today, digest, has_trades = _Day(day), hashlib.sha256(), version.trades is not None
            for ticker, ledger in self._ledgers.items():
                mark = self._marks.get(ticker or "", {}).get(day)
                listed = version.book.lines.get(ticker, ())
                ledger.advance(day, not mark or mark.is_close)
                is_edited = not has_trades and stated.get(ticker) is not version
                if not (ticker and mark):
                    today.unmarked[ticker] = tuple(listed) if is_edited else ledger.held
                    today.stalled[ticker] = before.get(ticker, ()) or (*ledger.changed.values(),)
                else:
                    if (step := ledger.mark()).end:
                        today.steps[ticker] = last.get(ticker, day), step
                    elif ticker not in last:
                        today.stalled[ticker] = before.get(ticker, ()) if not has_trades else ()
                    if is_edited:
                        # The same file again, by positions_from, states every line anew.
                        old = stated[ticker].book.quantities if ticker in stated else None
                        anew = old == version.book.quantities
                        ledger.state(listed, version.book.as_of or day, mark.is_close, anew)
                        stated[ticker] = version
                    today.held |= {ticker: ledger.held} if ledger.held else {}
                    digest.update(repr(self._inputs(ticker, day, last.get(ticker))).encode())
                    last[ticker] = day
                ledger.changed.clear()
                digest.update(ledger.digest.digest() + repr(is_edited and version.book_id).encode())
            if today.held or today.steps or day == latest:
                today.key, before = digest.hexdigest()[:16], today.unmarked | today.held
                yield today

    def _inputs(self, ticker: str, day: date, last: date | None) -> tuple:
        """What stands for the surfaces and actions behind a day's value, P&L and VaR."""
        days, totals = self._totals[ticker]
        first, end = bisect_left(days, min(last or day, day - WINDOW)), bisect_left(days, day) + 1
        actions = [a for a in self._ledgers[ticker].market.actions if a.day <= day]
        return totals[end] - totals[max(first - 1, 0)], actions

    def item(self, day: _Day) -> _Item:
        """A day with its surfaces. A holding serves again, with its values, on the next day."""
        earlier, self._holdings = self._holdings, {}

        def holding(ticker: str, on: date, lines: _Lines) -> Holding:
            known = self._holdings.get((ticker, on)) or earlier.get((ticker, on))
            if not known or known.lines is not lines:
                known = Holding(lines, self._fair(self._marks[ticker][on].surface_id))
            self._holdings.setdefault((ticker, on), known)
            return known

        held = [holding(ticker, day.day, lines) for ticker, lines in day.held.items()]
        steps = [
            (step, holding(ticker, first, step.start), holding(ticker, day.day, step.end))
            for ticker, (first, step) in day.steps.items()
        ]
        return _Item(day, held, steps, [self._moves(ticker, day.day) for ticker in day.held])

    def _moves(self, ticker: str, today: date) -> dict[date, Move]:
        marks, outlines = self._marks[ticker], self._outlines
        ids = {
            day: (marks[eve].surface_id, marks[day].surface_id, action)
            for day, (eve, action) in self._sessions[ticker].items()
            if today - WINDOW < day <= today
        }
        unread = [*{id_ for each in ids.values() for id_ in each[:2]} - outlines.keys()]
        outlines |= {n: Outline.of(f) for n, f in read_fair_surfaces(self._db, unread).items()}
        return {day: (outlines[a], outlines[b], action) for day, (a, b, action) in ids.items()}

    def _read_fair(self, surface_id: int) -> FairSurface:
        return read_fair_surfaces(self._db, [surface_id])[surface_id]


def value_days(runner: Runner) -> Outcome:
    """Value the days whose positions or surfaces are new or changed.

    The positions come from the archive, so a rebuild needs no file of them.
    """
    history = _History(runner.db, read_versions(runner))
    days = {str(day.day): day for day in history.days()}
    keys = {"subject": list(days), "key": [day.key for day in days.values()]}

    def read(_: DuckDBPyConnection, tasks: list[Task]) -> Iterator[_Item | None]:
        return (history.item(days[t["subject"]]) if t["key"] != "gone" else None for t in tasks)

    tables = {"days": pd.DataFrame(keys, dtype="string")}
    stage = Stage("book", _INPUTS, _write, read, _value, tables, _clear, share_objects=True)
    return runner.run(stage)


def _value(item: _Item | None) -> list[tuple[str, Columns]]:
    """A day's rows, in parts, each with its table."""
    if item is None:
        return []
    day, held, steps, moves = item
    sound = [holding for holding in held if holding.terms.sound.any()]
    parts = [
        ("book_values", position_values(held, day.unmarked)),
        ("book_pnl", position_pnl([step_pnl(*step) for step in steps], day.stalled)),
        *(("book_scenarios", scenario_rows(holding)) for holding in sound),
        *(("book_shocks", smile_rows(holding)) for holding in sound),
        *([("book_risk", risk_rows(held, moves, day.day))] if sound else []),
    ]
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
