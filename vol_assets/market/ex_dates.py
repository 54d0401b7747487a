"""The regular schedules that a share's ex-dividend dates may follow."""

from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.market.calendar import LAST_DAY
from vol_assets.market.chain import Chain
from vol_assets.market.terms import DAYS_PER_YEAR, days_to_close, monthly_expiry, time_of_quotes

# Costs, in log-likelihood.
_RARE_PERIOD = 2.0  # most US shares pay quarterly
_ON_EXPIRY = -1.0  # some index funds go ex on the quarterly expiry itself
_KNOWN_ON_EXPIRY = {"SPY": -4.0, "MDY": -4.0}


@dataclass(frozen=True)
class Schedules:
    """A row for each schedule. The last is that of the quarterly expiries."""

    days: Ints  # from the trade date to each ex-date, ascending
    period: Ints  # in months


def rarity(ticker: str, tried: Schedules) -> Floats:
    """The cost of each schedule before the quotes are seen."""
    costs = _RARE_PERIOD * (tried.period != 3)
    costs[-1] = _KNOWN_ON_EXPIRY.get(ticker, _ON_EXPIRY)
    return costs


def ex_times(chain: Chain, days: Ints) -> Floats:
    """Years from the quotes to the last moment to exercise, which is the close before each day."""
    to_close = days_to_close(chain.trade_date, time_of_quotes(chain))
    return (np.maximum(days - 1 + to_close, 0.0) + 1e-6) / DAYS_PER_YEAR


@lru_cache(maxsize=32)
def schedules(trade_date: date, n_dates: int) -> Schedules:
    """Every schedule that is tried, each with `n_dates` dates.

    A dividend comes monthly, or every 13, 26 or 52 weeks, or each quarter on the same weekday of
    the same week of the month, or on the monthly expiry of March, June, September and December.
    """
    today, later = np.datetime64(trade_date, "D"), np.arange(n_dates)
    first = np.arange(1, 92)
    by_weeks = [period * (first[:, None] + 91 * later) - period + 1 for period in (1, 2, 4)]

    start = today + first[:, None]
    month = start.astype("datetime64[M]")
    week = (start - month.astype("datetime64[D]")).astype(np.int64) // 7
    opening = (month + 3 * later).astype("datetime64[D]")
    by_month = (
        (opening - today).astype(np.int64) + (start - opening).astype(np.int64) % 7 + 7 * week
    )

    months = trade_date.year * 12 + (trade_date.month - 1) // 3 * 3 + 2 + 3 * np.arange(n_dates + 1)
    on_expiry = np.array([_days_to_expiry(trade_date, month) for month in months.tolist()])
    monthly = first[:30, None] + np.round(later * DAYS_PER_YEAR / 12).astype(np.int64)
    days = np.vstack([monthly, *by_weeks, by_month, on_expiry[on_expiry > 0][:n_dates]])
    return Schedules(days, np.repeat([1, 3, 6, 12, 3, 3], [30, 91, 91, 91, 91, 1]))


def _days_to_expiry(trade_date: date, months: int) -> int:
    year, month = divmod(months, 12)
    expiry = monthly_expiry(year, month + 1) if year <= LAST_DAY.year else date(year, month + 1, 18)
    return (expiry - trade_date).days
