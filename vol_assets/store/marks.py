"""Reading the marks, and the quotes behind them.

    with Database.in_folder("data").read() as db:
        marks = read_marks(db, "SPY")
        quotes = read_implied_vols(db, "SPY", marks["trade_date"].iloc[-1])

Date columns hold `datetime.date` objects.
"""

from datetime import date
from typing import Any

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.market.calendar import as_date
from vol_assets.store.database import column, query
from vol_assets.store.surfaces import read_quotes


def marked_tickers(db: DuckDBPyConnection) -> list[str]:
    """The tickers that have marks: the book's, then the most liquid, and the synthetic last."""
    sql = """
        SELECT ticker FROM (SELECT DISTINCT ticker FROM param_timeseries)
        LEFT JOIN ticker_ranks USING (ticker) ORDER BY ticker_rank, ticker
    """
    return column(db, sql)


def read_marks(db: DuckDBPyConnection, ticker: str | None = None) -> pd.DataFrame:
    """The rows of `param_timeseries`, for one ticker or all, by ticker and then date."""
    sql = "FROM param_timeseries WHERE $1 IS NULL OR ticker = $1 ORDER BY ticker, trade_date"
    return query(db, sql, ticker)


def mark_name(mark: Any) -> str:
    """The ticker of one row of `read_marks`, labelled if its quotes are synthetic."""
    return mark.ticker + " (synthetic)" * (mark.source == "demo")


def read_implied_vols(db: DuckDBPyConnection, ticker: str, trade_date: date) -> pd.DataFrame:
    """The quotes behind a day's mark, by maturity and then strike."""
    sql = "SELECT surface_id FROM param_timeseries WHERE ticker = ? AND trade_date = ?"
    if not (surface_ids := column(db, sql, ticker, as_date(trade_date))):
        raise LookupError(f"{ticker} has no mark on {trade_date}")
    return read_quotes(db, surface_ids)[0].to_pandas()


def read_splits(db: DuckDBPyConnection, ticker: str) -> dict[date, float]:
    """New shares for each old one, by the first day on the new basis."""
    sql = """
        SELECT trade_date, split_ratio FROM spot_prices WHERE ticker = ? AND split_ratio <> 1
        ORDER BY trade_date
    """
    return dict(db.execute(sql, [ticker]).fetchall())
