"""Writing `param_timeseries`: which fit is each day's mark, and which tickers have changed."""

from datetime import date, datetime

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.store.database import insert, query, transaction

_MARKS = """
SELECT c.ticker, c.trade_date, engine, kappa, theta, xi, rho, v0, rmse_bp, c.n_quotes,
       kappa_se, theta_se, xi_se, rho_se, v0_se, sqrt(v0) AS sqrt_v0,
       coalesce(p.spot, r.implied_spot) AS spot, rate,
       NOT is_close AS is_intraday, is_partial, rate_is_stale, active_bounds, unidentified,
       audit_gap_bp, fallback_reason, model_fingerprint, r.source,
       c.snapshot_id, surface_id, calibration_id, inside_spread
FROM calibrations c
JOIN ranked_snapshots r USING (snapshot_id)
JOIN surfaces USING (surface_id)
LEFT JOIN spots p ON p.ticker = c.ticker AND p.trade_date = c.trade_date
WHERE requested_engine = 'surrogate' AND audited
QUALIFY row_number() OVER (
    PARTITION BY c.ticker, c.trade_date ORDER BY rank, calibration_id DESC
) = 1
"""

# A ticker's rows follow from its marks and its spots, so a hash of both tells when to redo them.
_CHANGED = f"""
CREATE OR REPLACE TEMP TABLE spots AS FROM spot_prices;
CREATE OR REPLACE TEMP TABLE due_marks AS {_MARKS};
CREATE OR REPLACE TEMP TABLE changed_tickers AS
WITH due AS (
    SELECT ticker, sum(digest) AS digest FROM (
        SELECT ticker, hash(m) AS digest FROM due_marks m
        UNION ALL SELECT ticker, hash(s) FROM spots s
    ) GROUP BY ticker
), written AS (
    SELECT ticker, digest FROM mark_inputs
    FULL JOIN (SELECT DISTINCT ticker FROM param_timeseries) USING (ticker)
)
SELECT ticker, due.digest FROM due FULL JOIN written USING (ticker)
WHERE due.digest IS NULL OR due.digest IS DISTINCT FROM written.digest
"""
_OF_CHANGED = "WHERE ticker IN (SELECT ticker FROM changed_tickers)"


def due_marks(db: DuckDBPyConnection) -> pd.DataFrame | None:
    """Every mark of the tickers whose rows are out of date, or None if no ticker's are."""
    db.execute(_CHANGED)
    if not db.execute("FROM changed_tickers LIMIT 1").fetchall():
        return None
    return query(db, f"FROM due_marks {_OF_CHANGED} ORDER BY ticker, trade_date")


def replace_marks(db: DuckDBPyConnection, marks: pd.DataFrame) -> None:
    """Store what `due_marks` last gave on this connection, with its derived columns."""
    with transaction(db):
        db.execute(f"DELETE FROM param_timeseries {_OF_CHANGED}")
        db.execute(f"DELETE FROM mark_inputs {_OF_CHANGED}")
        db.execute("INSERT INTO mark_inputs FROM changed_tickers WHERE digest IS NOT NULL")
        if len(marks):
            insert(db, "param_timeseries", marks)


def marks_for_checks(db: DuckDBPyConnection) -> pd.DataFrame:
    """The marks by ticker and day, with `fitted_at` and the exact engine's RMSE, `exact_bp`."""
    sql = """
        SELECT m.*, fitted_at, exact_bp FROM param_timeseries m
        JOIN (SELECT calibration_id, fitted_at FROM calibrations) USING (calibration_id)
        LEFT JOIN (
            SELECT surface_id, arg_max(rmse_bp, calibration_id) AS exact_bp FROM calibrations
            WHERE requested_engine = 'exact' GROUP BY surface_id
        ) USING (surface_id)
        ORDER BY ticker, trade_date
    """
    return query(db, sql)


def last_marked_at(db: DuckDBPyConnection) -> datetime | None:
    """When the newest of the marks was fitted, in UTC."""
    sql = (
        "SELECT max(fitted_at) FROM calibrations SEMI JOIN param_timeseries USING (calibration_id)"
    )
    return db.execute(sql).fetchall()[0][0]


def mark_keys(db: DuckDBPyConnection, *, none: bool = False) -> pd.DataFrame:
    """Enough of each mark to tell whether it has changed. `none` gives only the columns."""
    sql = """
        SELECT ticker, trade_date, source, snapshot_id, calibration_id, rmse_bp, n_quotes,
               kappa, theta, xi, rho, v0
        FROM param_timeseries WHERE NOT ?
    """
    return query(db, sql, none)


def unarchived_settings(db: DuckDBPyConnection) -> pd.DataFrame:
    """The settings of each mark that the table `day_settings` lacks, as rows of that table."""
    sql = """
        SELECT m.ticker, m.trade_date, cleaning::VARCHAR AS cleaning,
               coalesce(settings::VARCHAR, '{}') AS fit
        FROM param_timeseries m
        JOIN surfaces USING (surface_id) JOIN calibrations USING (calibration_id)
        EXCEPT SELECT ticker, trade_date, cleaning, fit FROM day_settings
        ORDER BY ALL
    """
    return query(db, sql)


def day_settings(db: DuckDBPyConnection) -> dict[tuple[str, date], tuple[str, str]]:
    """The archived cleaning and fit settings, as JSON, by ticker and day."""
    rows = db.execute("SELECT ticker, trade_date, cleaning, fit FROM day_settings").fetchall()
    return {(ticker, day): (cleaning, fit) for ticker, day, cleaning, fit in rows}


def daily_table(db: DuckDBPyConnection, name: str) -> pa.Table:
    """A table or view of one row for each ticker and day, in that order."""
    return db.table(name).order("ticker, trade_date").to_arrow_table()
