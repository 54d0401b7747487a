"""The regular schedules that a share's ex-dividend dates may follow."""

from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.market.calendar import LAST_DAY
from vol_assets.market.terms import DAYS_PER_YEAR, monthly_expiry

# Costs, in log-likelihood. A monthly payer is as good as a continuous one, and needs no schedule.
_RARE_PERIOD = 2.0  # most US shares pay quarterly
_INDEX_FUND = -1.0  # SPY and its kin go ex on the quarterly expiry itself


@dataclass(frozen=True)
class Schedules:
    """A row for each schedule."""

    days: Ints  # from the trade date to each ex-date, ascending
    period: Ints  # in quarters
    rarity: Floats


def ex_times(days: Ints, days_to_close: float) -> Floats:
    """Years from the quotes to the last moment to exercise: just after the close before each day."""
    return (np.maximum(days - 1 + days_to_close, 0.0) + 1e-6) / DAYS_PER_YEAR


@lru_cache(maxsize=8)
def schedules(trade_date: date, n_quarters: int) -> Schedules:
    """Every schedule that is tried, each with `n_quarters` dates.

    A dividend comes every 13, 26 or 52 weeks, or each quarter on the same weekday of the same week
    of the month, or on the monthly expiry of March, June, September and December.
    """
    today, later = np.datetime64(trade_date, "D"), np.arange(n_quarters)
    first = np.arange(1, 92)
    by_weeks = [period * (first[:, None] + 91 * later) - period + 1 for period in (1, 2, 4)]

    start = today + first[:, None]
    month = start.astype("datetime64[M]")
    week = (start - month.astype("datetime64[D]")).astype(np.int64) // 7
    opening = (month + 3 * later).astype("datetime64[D]")
    by_month = (opening - today).astype(np.int64) + (start - opening).astype(np.int64) % 7 + 7 * week

    months = trade_date.year * 12 + (trade_date.month - 1) // 3 * 3 + 2 + 3 * np.arange(n_quarters + 1)
    on_expiry = np.array([_days_to_expiry(trade_date, month) for month in months.tolist()])
    days = np.vstack([*by_weeks, by_month, on_expiry[on_expiry > 0][:n_quarters]])
    sizes = [91, 91, 91, 91, 1]
    rarity = [0.0, _RARE_PERIOD, _RARE_PERIOD, 0.0, _INDEX_FUND]
    return Schedules(days, np.repeat([1, 2, 4, 1, 1], sizes), np.repeat(rarity, sizes))


def _days_to_expiry(trade_date: date, months: int) -> int:
    year, month = divmod(months, 12)
    expiry = monthly_expiry(year, month + 1) if year <= LAST_DAY.year else date(year, month + 1, 18)
    return (expiry - trade_date).days
