"""Rates, closes and spots in the database."""

from datetime import date
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.market.rates import THREE_MONTHS
from vol_assets.market.terms import DEMO_TICKER
from vol_assets.store.database import query

RATES = "rates"


class Published(NamedTuple):
    """The rates given for one day."""

    tenors: tuple[float, ...]
    rates: tuple[float, ...]
    source: str | None  # None for those that release 0.1 stored


class StoredDay(NamedTuple):
    """A day with snapshots of real quotes."""

    trade_date: date
    tickers: list[str]
    is_done: bool  # each ticker's best snapshot was fitted, or has failed


def replace_rates(db: DuckDBPyConnection, rows: pa.Table) -> None:
    """Replace all that is stored for the days in `rows`. A NULL rate leaves its day empty.

    The rows have rate_date, tenor, rate and source. Release 0.1 wrote only the first and third.
    """
    others = "" if "tenor" in rows.column_names else f", {THREE_MONTHS} AS tenor, NULL AS source"
    db.register("incoming", rows)
    given = f"(SELECT * {others} FROM incoming WHERE rate IS NOT NULL)"
    db.execute(f"""
        DELETE FROM treasury_curve WHERE rate_date IN (SELECT rate_date FROM incoming);
        DELETE FROM rates WHERE rate_date IN (SELECT rate_date FROM incoming);
        INSERT INTO treasury_curve BY NAME FROM {given};
        INSERT INTO rates SELECT rate_date, rate FROM {given} WHERE tenor = {THREE_MONTHS};
    """)
    db.unregister("incoming")


def read_published(db: DuckDBPyConnection) -> dict[date, Published]:
    sql = """
        SELECT rate_date, list(tenor ORDER BY tenor), list(rate ORDER BY tenor), any_value(source)
        FROM treasury_curve GROUP BY rate_date ORDER BY rate_date
    """
    rows = db.execute(sql).fetchall()
    return {day: Published(tuple(ts), tuple(rates), source) for day, ts, rates, source in rows}


def stored_days(db: DuckDBPyConnection) -> list[StoredDay]:
    sql = """
        SELECT trade_date, list(ticker ORDER BY ticker), bool_and(snapshot_id IN (
            SELECT snapshot_id FROM calibrations UNION ALL SELECT snapshot_id FROM failures
        ))
        FROM ranked_snapshots WHERE rank = 1 AND NOT (ticker = ? AND source = 'demo')
        GROUP BY trade_date ORDER BY trade_date
    """
    return [StoredDay(*row) for row in db.execute(sql, [DEMO_TICKER]).fetchall()]


def last_closes(db: DuckDBPyConnection) -> dict[str, date]:
    return dict(db.execute("SELECT ticker, max(trade_date) FROM closes GROUP BY ticker").fetchall())


def all_spots(db: DuckDBPyConnection) -> pd.DataFrame:
    """The view spot_prices, by ticker and date."""
    return query(db, "FROM spot_prices ORDER BY ticker, trade_date")


def read_splits(db: DuckDBPyConnection, ticker: str) -> dict[date, float]:
    """New shares for each old one, by the first day on the new basis."""
    sql = """
        SELECT trade_date, split_ratio FROM spot_prices WHERE ticker = ? AND split_ratio <> 1
        ORDER BY trade_date
    """
    return dict(db.execute(sql, [ticker]).fetchall())


def latest_spots(db: DuckDBPyConnection) -> tuple[dict[str, float], dict[str, int]]:
    """Each ticker's latest spot, and the number of days from each kind of source."""
    sql = """
        SELECT ticker, source, arg_max(spot, trade_date), count(*) FROM spot_prices
        GROUP BY GROUPING SETS (ticker, source) ORDER BY ALL
    """
    rows = db.execute(sql).fetchall()
    spots = {ticker: spot for ticker, _, spot, _ in rows if ticker}
    return spots, {source: days for _, source, _, days in rows if source}
