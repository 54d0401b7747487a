"""The book's tables: its versions, and each day's values, P&L and scenarios."""

from collections.abc import Collection, Mapping
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.book.positions import Book, Columns
from vol_assets.store.database import insert, query, transaction

BOOKS = "books"
DAY_TABLES = ("book_days", "book_values", "book_pnl", "book_scenarios")


class Version(NamedTuple):
    book_id: int
    from_date: date
    book: Book


def read_versions(db: DuckDBPyConnection) -> list[Version]:
    """Every version of the book, oldest first."""
    sql = "SELECT book_id, from_date, as_of, symbols, quantities FROM books ORDER BY book_id"
    return [
        Version(book_id, from_date, Book(dict(zip(symbols, quantities, strict=True)), as_of))
        for book_id, from_date, as_of, symbols, quantities in db.execute(sql).fetchall()
    ]


def version_row(version: Version) -> pd.DataFrame:
    """A version as a row of `books`."""
    held = version.book.quantities
    row = {"book_id": version.book_id, "from_date": version.from_date, "as_of": version.book.as_of}
    return pd.DataFrame([row | {"symbols": list(held), "quantities": list(held.values())}])


def fair_days(db: DuckDBPyConnection, tickers: Collection[str]) -> dict[date, dict[str, str]]:
    """By day, those of the tickers that have a fair surface, each with what identifies it.

    The latest day of any ticker is always there, so that a book with no surfaces is told so.
    """
    sql = """
        SELECT trade_date, ticker, concat_ws(' ', surface_id, rmse_bp) FROM fair_surfaces
        WHERE list_contains(?::VARCHAR[], ticker)
           OR trade_date = (SELECT max(trade_date) FROM fair_surfaces)
        ORDER BY ALL
    """
    days: dict[date, dict[str, str]] = {}
    for day, ticker, identity in db.execute(sql, [list(tickers)]).fetchall():
        days.setdefault(day, {}).update({ticker: identity} if ticker in tickers else {})
    return days


def read_closes(db: DuckDBPyConnection, ticker: str) -> dict[date, float]:
    sql = "SELECT trade_date, close FROM closes WHERE ticker = ? ORDER BY trade_date"
    return dict(db.execute(sql, [ticker]).fetchall())


def valued_days(db: DuckDBPyConnection) -> dict[date, str]:
    """The days that have rows, each with the digest of what they were computed from."""
    return dict(db.execute("SELECT trade_date, inputs FROM book_days").fetchall())


def replace_days(
    db: DuckDBPyConnection, days: Collection[date], rows: Mapping[str, list[Columns]]
) -> None:
    """Swap all that the days have in `DAY_TABLES` for `rows`, which are given in parts by table."""
    with transaction(db):
        for table in DAY_TABLES:
            db.execute(f"DELETE FROM {table} WHERE list_contains(?, trade_date)", [list(days)])
            if parts := rows.get(table):
                whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
                insert(db, table, pd.DataFrame(whole))


def latest_day(db: DuckDBPyConnection, table: str) -> pd.DataFrame:
    """The rows of one of the book's tables on the latest valued day."""
    sql = f"FROM {table} WHERE trade_date = (SELECT max(trade_date) FROM book_days) ORDER BY ALL"
    return query(db, sql)
