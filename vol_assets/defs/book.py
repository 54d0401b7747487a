"""The asset that values the book of VOL_BOOK."""

from typing import Any

import dagster as dg

from vol_assets.book.reader import read_book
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
from vol_assets.pipeline.book import LAST_VALUED, record_book, saved_at, value_days
from vol_assets.runner import Runner
from vol_assets.store.database import records

_NO_BOOK = (
    "There is no book. To add one, set VOL_BOOK to a file with the columns symbol and quantity."
)
_LAST_DAY = f"WHERE trade_date = ({LAST_VALUED})"
_POSITIONS = f"""
    SELECT symbol, round(COLUMNS('^(quantity|price|value|delta|gamma|vega|theta)$'), 2), problem
    FROM book_values {_LAST_DAY} ORDER BY line LIMIT 50
"""
_PROBLEMS = (
    f"SELECT symbol, trade_date, problem FROM {{}} {_LAST_DAY} AND problem <> '' ORDER BY line"
)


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
    """The positions of VOL_BOOK, valued on each day's fair surfaces.

    It gives dollar Greeks, a grid of spot and vol shocks, and the P&L since the last mark. Earlier
    days keep the positions that they were valued with. Without a book it does nothing.
    """
    if (path := settings.values.book) is None:
        context.log.info(_NO_BOOK)
        return dg.MaterializeResult(metadata={"book": _NO_BOOK}, check_results=_CHECKS.results([]))
    try:
        book = read_book(path)
    except ValueError as error:
        raise failure([f"VOL_BOOK: {error}"]) from None
    with database.runner(context.log) as runner:
        if faults := config.faults(runner.db):
            raise failure(faults)
        version = record_book(runner, book, saved_at(path), config.from_date)
        metadata: dict[str, Any] = {"book": dg.MetadataValue.path(path)}
        if version and version.from_date > FIRST_DAY:
            metadata["positions_from"] = str(version.from_date)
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
