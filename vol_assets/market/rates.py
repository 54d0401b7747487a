"""Which published rate a trading day takes."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

import pandas as pd
from pandas.tseries.holiday import USFederalHolidayCalendar

from vol_assets.market.calendar import FIRST_DAY, LAST_DAY, is_trading_day

MAX_AGE_DAYS = 10


@dataclass(frozen=True)
class DayRate:
    rate: float  # continuous, as a fraction
    rate_date: date  # the day that FRED gives it for
    is_stale: bool  # a later value was due by that evening, and is missing


def rate_on(rates: pd.Series, day: date) -> DayRate | None:
    """The last rate that had been published by the evening of `day`, if at most 10 days old.

    Later values are ignored, so a live mark and a backfill agree. A value comes out on the next
    federal business day: on Columbus Day and Veterans Day stocks trade, but none comes out.
    """
    cutoff = _business_day_before(_business_day_before(day + timedelta(1)))
    position = rates.index.searchsorted(cutoff, side="right") - 1
    if position < 0 or (day - rates.index[position]).days > MAX_AGE_DAYS:
        return None
    due = cutoff
    while due >= FIRST_DAY and not is_trading_day(due):  # Good Friday has no value
        due = _business_day_before(due)
    rate_date = rates.index[position]
    return DayRate(float(rates.iloc[position]), rate_date, is_stale=rate_date < due)


@cache
def _federal_holidays() -> frozenset[date]:
    return frozenset(USFederalHolidayCalendar().holidays(FIRST_DAY, LAST_DAY).date)


def _business_day_before(day: date) -> date:
    day -= timedelta(1)
    while day.weekday() >= 5 or day in _federal_holidays():
        day -= timedelta(1)
    return day
