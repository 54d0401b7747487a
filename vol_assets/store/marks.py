"""Reading the marks, and the quotes and drop counts behind them.

    with Database.in_folder("data").read() as db:
        marks = read_marks(db, "SPY")
        quotes = read_implied_vols(db, "SPY", marks["trade_date"].iloc[-1])

Date columns hold `datetime.date` objects.
"""

import json
from datetime import date
from typing import Any

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.market.calendar import as_date
from vol_assets.pricing.params import PARAM_NAMES, HestonParams
from vol_assets.store.database import query

SURFACE_COLUMNS = [
    "root",
    "expiry",
    "strike",
    "is_call",
    "maturity",
    "forward",
    "log_moneyness",
    "implied_vol",
    "bid_vol",
    "ask_vol",
]


def marked_tickers(db: DuckDBPyConnection) -> list[str]:
    """The tickers that have marks: real before synthetic, then the most recently marked first."""
    sql = """
        SELECT ticker FROM param_timeseries GROUP BY ticker
        ORDER BY bool_and(source = 'demo'), max(trade_date) DESC, count(*) DESC, ticker
    """
    return [ticker for (ticker,) in db.execute(sql).fetchall()]


def read_marks(db: DuckDBPyConnection, ticker: str | None = None) -> pd.DataFrame:
    """The rows of `param_timeseries`, for one ticker or all, by ticker and then date."""
    sql = "FROM param_timeseries WHERE $1 IS NULL OR ticker = $1 ORDER BY ticker, trade_date"
    return query(db, sql, ticker)


def mark_params(mark: Any) -> HestonParams:
    """The parameters in one row of `read_marks`, as a Series or a named tuple."""
    return HestonParams(*(float(getattr(mark, name)) for name in PARAM_NAMES))


def mark_name(mark: Any) -> str:
    """The ticker of one row of `read_marks`, labelled if its quotes are synthetic."""
    return mark.ticker + " (synthetic)" * (mark.source == "demo")


def read_surface_quotes(db: DuckDBPyConnection, surface_id: int) -> pd.DataFrame:
    """One surface's quotes, with `SURFACE_COLUMNS`, by maturity and then strike."""
    sql = f"""
        SELECT {", ".join(SURFACE_COLUMNS)} FROM surface_quotes WHERE surface_id = ?
        ORDER BY maturity, strike, root, is_call
    """
    return query(db, sql, int(surface_id))


def read_implied_vols(db: DuckDBPyConnection, ticker: str, trade_date: date) -> pd.DataFrame:
    """The quotes behind a day's mark, as `read_surface_quotes` gives them."""
    return read_surface_quotes(db, _marked_surface(db, ticker, trade_date))


def read_dropped(db: DuckDBPyConnection, ticker: str, trade_date: date) -> dict[str, int]:
    """How many raw quotes cleaning dropped from a day's mark, by reason."""
    sql = "SELECT dropped FROM surfaces WHERE surface_id = ?"
    return json.loads(db.execute(sql, [_marked_surface(db, ticker, trade_date)]).fetchall()[0][0])


def read_demo_summary(db: DuckDBPyConnection) -> pd.DataFrame:
    """Each synthetic day's Heston fit, 30-day vol and book value."""
    sql = f"""
        SELECT trade_date, {", ".join(PARAM_NAMES)}, rmse_bp, regime, atm_vol AS vol_30d,
               value AS book_value
        FROM param_timeseries
        LEFT JOIN (FROM vol_metrics WHERE tenor_days = 30) USING (ticker, trade_date)
        LEFT JOIN (SELECT trade_date, value FROM book_totals) USING (trade_date)
        WHERE source = 'demo' ORDER BY trade_date
    """
    return query(db, sql)


def has_marks(db: DuckDBPyConnection) -> bool:
    """Whether any day was ever fitted."""
    return bool(db.execute("FROM calibrations LIMIT 1").fetchall())


def _marked_surface(db: DuckDBPyConnection, ticker: str, trade_date: date) -> int:
    sql = "SELECT surface_id FROM param_timeseries WHERE ticker = ? AND trade_date = ?"
    found = db.execute(sql, [ticker, as_date(trade_date)]).fetchone()
    if found is None:
        raise LookupError(f"{ticker} has no mark on {trade_date}")
    return found[0]
