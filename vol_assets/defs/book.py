"""The asset that values the book of VOL_BOOK or VOL_TRADES."""

from datetime import UTC, datetime
from typing import Any

import dagster as dg
import pandas as pd

from vol_assets.book.positions import Book
from vol_assets.book.reader import read_book
from vol_assets.book.trades import read_trades
from vol_assets.defs.config import BookConfig
from vol_assets.defs.metadata import Checks, daily_asset, failure, rows_table, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.market.calendar import FIRST_DAY
from vol_assets.pipeline.book import value_days
from vol_assets.pipeline.book_versions import LAST_VALUED, record_book, record_trades
from vol_assets.runner import Runner
from vol_assets.store.database import query

_NO_BOOK = (
    "There is no book. To add one, set VOL_BOOK to a file with the columns symbol and quantity, or "
    "VOL_TRADES to a history of trades."
)
_SHOWN = 50
_SHOWN_COLUMNS = ["symbol", "quantity", "price", "value", "delta", "gamma", "vega", "theta"]


def every_position_is_valued(
    values: pd.DataFrame, pnl: pd.DataFrame, errors: list[str]
) -> list[str]:
    """Every day is valued, and on the latest every position of the book has a value and a P&L."""
    problems: dict[str, str] = {}
    for what, rows in ("P&L", pnl), ("value", values):
        for row in rows[rows["problem"].notna()].itertuples():
            problems[str(row.symbol)] = (
                f"No {what} on {row.trade_date}: {row.symbol!r} {row.problem}"
            )
    return errors + list(problems.values())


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
        nothing = pd.DataFrame({"problem": []})
        checks = _CHECKS.results(nothing, nothing, [])
        return dg.MaterializeResult(metadata={"book": _NO_BOOK}, check_results=checks)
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
    values, pnl, totals = (
        query(db, f"FROM book_{name} WHERE trade_date = ({LAST_VALUED}) ORDER BY ALL")
        for name in ("values", "pnl", "totals")
    )
    metadata["days_valued"] = sum(task["key"] != "gone" for task in outcome.done)
    for total in totals.round(2).astype({"trade_date": str}).to_dict("records"):
        metadata |= {f"total/{name}": figure for name, figure in total.items() if pd.notna(figure)}
        metadata["positions"] = rows_table(values[[*_SHOWN_COLUMNS, "problem"]][:_SHOWN].round(2))
    metadata |= table_metadata(db, "book_values")
    checks = _CHECKS.results(values, pnl, outcome.errors)
    return dg.MaterializeResult(metadata=metadata, check_results=checks)
