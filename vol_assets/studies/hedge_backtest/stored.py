"""The days that the backtest runs on, from the database."""

from duckdb import DuckDBPyConnection

from vol_assets.pricing.params import HestonParams, as_params
from vol_assets.store.backtest import read_backtest_fits, read_backtest_quotes
from vol_assets.store.inputs import read_splits
from vol_assets.studies.hedge_backtest.hedgers import Day

LAST_MARKS = 756  # three years


def stored_days(db: DuckDBPyConnection, ticker: str, last: int = LAST_MARKS) -> list[Day]:
    """The ticker's `last` marks in order, but for partial ones, each with its fits and quotes."""
    heston, heston_pp = read_backtest_fits(db, ticker, last)
    quotes = read_backtest_quotes(db, heston["surface_id"].tolist()).groupby("surface_id")
    displaced = {fit.surface_id: fit for fit in heston_pp.itertuples()}
    days, splits = [], read_splits(db, ticker)
    for mark in heston.itertuples():
        own = quotes.get_group(mark.surface_id)
        day = Day(
            mark.trade_date,
            own[own["is_fitted"]],
            own,
            as_params(mark),
            split=mark.trade_date in splits,
        )
        if fit := displaced.get(mark.surface_id):
            knots = fit.maturities, fit.displacement
            day = day._replace(heston_pp=HestonParams.from_array(fit), knots=knots)
        days.append(day)
    return days
