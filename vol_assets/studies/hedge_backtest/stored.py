"""The days that the backtest runs on, from the database."""

from duckdb import DuckDBPyConnection

from vol_assets.store.database import query
from vol_assets.store.marks import read_splits
from vol_assets.studies.hedge_backtest.hedgers import HedgeDay

LAST_MARKS = 756  # three years
_MARKS = """
    SELECT * FROM param_timeseries WHERE ticker = ? AND NOT is_partial
    QUALIFY row_number() OVER (ORDER BY trade_date DESC) <= ? ORDER BY trade_date
"""
_QUOTES = """
    SELECT surface_id, is_fitted, root, expiry::TIMESTAMP AS expiry, strike, maturity, forward,
           implied_vol
    FROM (
        SELECT *, true AS is_fitted FROM surface_quotes UNION ALL SELECT *, false FROM wing_quotes
    )
    WHERE surface_id IN (SELECT unnest(?::INTEGER[])) ORDER BY surface_id, maturity, strike, root
"""


def stored_days(db: DuckDBPyConnection, ticker: str, last: int = LAST_MARKS) -> list[HedgeDay]:
    """The ticker's `last` marks in order, but for partial ones, each with its fits and quotes."""
    heston = query(db, _MARKS, ticker, last)
    heston_pp = query(db, "FROM heston_pp_timeseries WHERE ticker = ?", ticker)
    quotes = query(db, _QUOTES, heston["surface_id"].tolist()).groupby("surface_id")
    displaced = {fit.surface_id: {"heston++": fit._asdict()} for fit in heston_pp.itertuples()}
    days, splits = [], read_splits(db, ticker)
    for mark in heston.itertuples():
        own = quotes.get_group(mark.surface_id)
        fits = {"heston": mark._asdict(), **displaced.get(mark.surface_id, {})}
        split = mark.trade_date in splits
        days.append(HedgeDay(mark.trade_date, own[own["is_fitted"]], own, fits, split))
    return days
