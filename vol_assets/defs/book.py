"""The asset that values the book of VOL_BOOK."""

from datetime import date
from typing import Any

import dagster as dg
import pandas as pd
from pydantic import Field, field_validator

from vol_assets.book.reader import read_book
from vol_assets.defs.dashboard import rewrite_dashboard
from vol_assets.defs.metadata import Checks, failure, rows_table, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.market.calendar import FIRST_DAY
from vol_assets.pipeline.book import record_book, refresh_book, saved_at
from vol_assets.settings import Settings
from vol_assets.store.book import latest_day

NO_BOOK = (
    "There is no book. To add one, set VOL_BOOK to a file with the columns symbol and quantity."
)
_SHOWN = 50
_SHOWN_COLUMNS = ["symbol", "quantity", "price", "value", "delta", "gamma", "vega", "theta"]
_MEANINGS = {
    "line": "The position's place in the book",
    "symbol": "A contract or a ticker, as the book spells it",
    "quantity": "Contracts or shares; negative if short",
    "price": "Per share, on the fair surface; American where the contract is",
    "value": "In dollars",
    "delta": "Dollars of the share that move as the position does",
    "gamma": "The change of delta, in dollars, for a move of 1%",
    "vega": "Dollars for one vol point",
    "theta": "Dollars for one calendar day",
    "implied_vol": "The fair surface's vol for the contract",
    "spot": "The fair surface's spot",
    "problem": "Why the position has no value",
    "note": "An expiry or a split that bears on the row",
}


class BookConfig(dg.Config):
    positions_from: str | None = Field(
        None,
        description="A day, as YYYY-MM-DD, from which the file's positions replace those that "
        "were stored. Without it, earlier days keep theirs.",
    )

    @field_validator("positions_from")
    @classmethod
    def _is_a_day(cls, text: str | None) -> str | None:
        return text and str(date.fromisoformat(text))


def every_position_is_valued(values: pd.DataFrame, pnl: pd.DataFrame) -> list[str]:
    """On the latest day, every position of the book has a value and a P&L."""
    problems: dict[str, str] = {}
    for what, rows in ("P&L", pnl), ("value", values):
        for row in rows[rows["problem"].notna()].itertuples():
            problems[str(row.symbol)] = (
                f"No {what} on {row.trade_date}: {row.symbol!r} {row.problem}"
            )
    return list(problems.values())


CHECKS = Checks("book_value", every_position_is_valued)


@dg.asset(
    group_name="daily", kinds={"python", "duckdb"}, deps=["fair_surface"], check_specs=CHECKS.specs
)
def book_value(
    context: dg.AssetExecutionContext, config: BookConfig, database: DatabaseResource
) -> dg.MaterializeResult:
    """The positions of VOL_BOOK, valued on each day's fair surfaces.

    It gives dollar Greeks, a grid of spot and vol shocks, and the P&L since the last mark. Earlier
    days keep the positions that they were valued with. Without a book it does nothing.
    """
    path, folder, log = Settings.from_env().book, database.file.folder, context.log
    if path is None:
        if config.positions_from:
            raise failure([f"positions_from would do nothing. {NO_BOOK}"])
        log.info(NO_BOOK)
        nothing = pd.DataFrame({"problem": []})
        return dg.MaterializeResult(
            metadata={"book": NO_BOOK}, check_results=CHECKS.results(nothing, nothing)
        )
    try:
        book = read_book(path)
    except ValueError as error:
        rewrite_dashboard(database)  # the failure skips that asset, and the marks are new
        raise failure([f"VOL_BOOK: {error}"]) from None
    from_date = date.fromisoformat(config.positions_from) if config.positions_from else None
    with database.get_connection() as db:
        version = record_book(db, folder, book, saved_at(path), log, from_date)
        days = refresh_book(db, folder, log)
        values, pnl, totals = (
            latest_day(db, f"book_{name}") for name in ("values", "pnl", "totals")
        )
        metadata = table_metadata(db, "book_values", _MEANINGS)
    metadata |= {"book": dg.MetadataValue.path(path), "days_valued": len(days)}
    if version and version.from_date > FIRST_DAY:
        metadata["positions_from"] = str(version.from_date)
    return dg.MaterializeResult(
        metadata=metadata | _latest(values, totals), check_results=CHECKS.results(values, pnl)
    )


def _latest(values: pd.DataFrame, totals: pd.DataFrame) -> dict[str, Any]:
    """The latest day's totals, in dollars, and its first positions."""
    if totals.empty:
        return {}
    (total,) = totals.round(2).astype({"trade_date": str}).to_dict("records")
    shown = values[[*_SHOWN_COLUMNS, "problem"]].head(_SHOWN).round(2)
    figures = {f"total/{name}": figure for name, figure in total.items() if pd.notna(figure)}
    return figures | {"positions": rows_table(shown)}
