"""The asset that values the book of VOL_BOOK or VOL_TRADES."""

from datetime import UTC, datetime
from typing import Any

import dagster as dg

from vol_assets.book.positions import Book
from vol_assets.book.reader import read_book
from vol_assets.book.trades import read_trades
from vol_assets.defs.config import BookConfig
from vol_assets.defs.metadata import (
    Checks,
    daily_asset,
    failure,
    figures,
    rows_table,
    table_metadata,
)
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.market.calendar import FIRST_DAY
from vol_assets.pipeline.book import value_days
from vol_assets.pipeline.book_versions import LAST_VALUED, record_book, record_trades
from vol_assets.runner import Runner
from vol_assets.store.database import records

_NO_BOOK = (
    "There is no book. To add one, set VOL_BOOK to a file with the columns symbol and quantity, or "
    "VOL_TRADES to a history of trades."
)
_LAST_DAY = f"WHERE trade_date = ({LAST_VALUED})"
_POSITIONS = f"""
    SELECT symbol, round(COLUMNS('^(quantity|price|value|delta|gamma|vega|theta)$'), 2), problem
    FROM book_values {_LAST_DAY}
    QUALIFY row_number() OVER (ORDER BY abs(value) DESC NULLS FIRST, line) <= 50 ORDER BY line
"""
_PROBLEMS = f"""
    SELECT symbol, trade_date, problem FROM {{}} {_LAST_DAY} AND problem <> ''
    ORDER BY abs(quantity) DESC, line
"""


def every_position_is_valued(problems: list[str]) -> list[str]:
    """Every day is valued, and on the latest every position of the book has a value and a P&L."""
    return problems


_CHECKS = Checks("book_value", every_position_is_valued)


@daily_asset("fair_surface", kinds={"python", "duckdb"}, checks=_CHECKS)
def book_value(
    context: dg.AssetExecutionContext,
    config: BookConfig,
    settings: SettingsResource,
    database: DatabaseResource,
) -> dg.MaterializeResult:
    """The positions of VOL_BOOK or VOL_TRADES, valued on each day's fair surfaces.

    It gives dollar Greeks, shocks, VaR, and the P&L since the last mark. Without a book it does
    nothing.
    """
    positions, trades = settings.values.book, settings.values.trades
    if positions and trades:
        raise failure(["VOL_TRADES takes the place of VOL_BOOK: set only one of them"])
    if (path := positions or trades) is None:
        context.log.info(_NO_BOOK)
        return dg.MaterializeResult(metadata={"book": _NO_BOOK}, check_results=_CHECKS.results([]))
    try:
        book = read_book(path) if positions else read_trades(path)
    except ValueError as error:
        raise failure([f"{'VOL_BOOK' if positions else 'VOL_TRADES'}: {error}"]) from None
    with database.runner(context.log) as runner:
        if faults := config.faults(runner.db):
            raise failure(faults)
        metadata: dict[str, Any] = {"book": dg.MetadataValue.path(path)}
        saved_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        if not isinstance(book, Book):
            record_trades(runner, book)
        elif (first := record_book(runner, book, saved_at, config.from_date)) > FIRST_DAY:
            metadata["positions_from"] = str(first)
        return refresh_book(runner, **metadata)


def refresh_book(runner: Runner, **metadata: Any) -> dg.MaterializeResult:
    db, outcome = runner.db, value_days(runner)
    metadata["days_valued"] = sum(task["key"] != "gone" for task in outcome.done)
    for total in records(db, f"FROM book_totals {_LAST_DAY}"):
        rounded = {name: round(v, 2) if isinstance(v, float) else v for name, v in total.items()}
        metadata |= figures("total", rounded, total)
        metadata["positions"] = rows_table(records(db, _POSITIONS))
    problems = {
        symbol: f"No {what} on {day}: {symbol!r} {problem}"
        for what, table in (("P&L", "book_pnl"), ("value", "book_values"))
        for symbol, day, problem in db.execute(_PROBLEMS.format(table)).fetchall()
    }
    checks = _CHECKS.results([*outcome.errors, *problems.values()])
    metadata |= table_metadata(db, "book_values")
    return dg.MaterializeResult(metadata=metadata, check_results=checks)
