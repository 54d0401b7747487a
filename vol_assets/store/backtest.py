"""What the hedge backtest reads: one ticker's fits and quotes, day by day."""

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.store.database import query


def read_backtest_fits(
    db: DuckDBPyConnection, ticker: str, last: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `last` marks that are not partial, in order, and the ticker's Heston++ fits."""
    marks = """
        SELECT * FROM param_timeseries WHERE ticker = ? AND NOT is_partial
        QUALIFY row_number() OVER (ORDER BY trade_date DESC) <= ? ORDER BY trade_date
    """
    displaced = "FROM heston_pp_timeseries WHERE ticker = ?"
    return query(db, marks, ticker, last), query(db, displaced, ticker)


def read_backtest_quotes(db: DuckDBPyConnection, surface_ids: list[int]) -> pd.DataFrame:
    """These surfaces' quotes. `is_fitted` is false for those in the far wings."""
    sql = """
        SELECT surface_id, is_fitted, root, expiry::TIMESTAMP AS expiry, strike, maturity, forward,
               implied_vol
        FROM (
            SELECT *, true AS is_fitted FROM surface_quotes
            UNION ALL SELECT *, false FROM wing_quotes
        )
        WHERE surface_id IN (SELECT unnest(?::INTEGER[]))
        ORDER BY surface_id, maturity, strike, root
    """
    return query(db, sql, surface_ids)
