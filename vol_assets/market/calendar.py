"""The New York Stock Exchange's trading days and hours, which US options follow."""

from bisect import bisect_left, bisect_right
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

NEW_YORK = ZoneInfo("America/New_York")
FIRST_DAY = date(1990, 1, 2)
LAST_DAY = date(2079, 12, 31)

DateLike = date | str | np.datetime64  # a datetime and a pandas Timestamp are dates too

_OPEN = time(9, 30)
_CLOSE = time(16)
# Cboe trades some index options from 20:15 on the eve of a trading day until 09:25.
_OVERNIGHT_LENGTH = timedelta(hours=13, minutes=15)


@cache
def _rules() -> Any:
    """The exchange's holidays and half days, without the schedule that is slow to build on them."""
    from exchange_calendars.exchange_calendar_xnys import XNYSExchangeCalendar  # slow to import

    return XNYSExchangeCalendar.__new__(XNYSExchangeCalendar)


@cache
def business_days() -> np.busdaycalendar:
    """The trading days, for numpy's business-day functions."""
    closed = _rules().regular_holidays.holidays(FIRST_DAY, LAST_DAY).date.tolist()
    closed += [day.date() for day in _rules().adhoc_holidays]
    return np.busdaycalendar(holidays=closed)


@cache
def _days() -> list[date]:
    days = np.arange(np.datetime64(FIRST_DAY), np.datetime64(LAST_DAY) + 1)
    return days[np.is_busday(days, busdaycal=business_days())].tolist()


@cache
def _early_closes() -> dict[date, time]:
    regular = [(at, rule.holidays(FIRST_DAY, LAST_DAY)) for at, rule in _rules().special_closes]
    return {day: at for at, days in regular + _rules().special_closes_adhoc for day in days.date}


def as_date(day: DateLike) -> date:
    """The date in a date, datetime, timestamp or ISO text, as it is written there."""
    if type(day) is date:
        return day
    try:
        return datetime.fromisoformat(str(day).strip()).date()
    except ValueError:
        raise ValueError(f"{day!r} is not a date, such as 2024-06-21") from None


def _covered(day: DateLike) -> date:
    day = as_date(day)
    if not FIRST_DAY <= day <= LAST_DAY:
        raise ValueError(f"{day} is outside the trading calendar, {FIRST_DAY} to {LAST_DAY}")
    return day


def trading_day_on_or_before(day: DateLike) -> date:
    """The day itself, or the last trading day before a weekend or holiday."""
    return _days()[bisect_right(_days(), _covered(day)) - 1]


def is_trading_day(day: DateLike) -> bool:
    return trading_day_on_or_before(day) == _covered(day)


def previous_trading_day(day: DateLike) -> date:
    """The last trading day strictly before `day`."""
    return trading_day_on_or_before(as_date(day) - timedelta(1))


def next_trading_day(day: DateLike) -> date:
    """The first trading day strictly after `day`."""
    return _days()[bisect_right(_days(), _covered(day))]


def trading_days(start: DateLike, end: DateLike) -> list[date]:
    """The trading days from `start` to `end`, both included."""
    days = _days()
    return days[bisect_left(days, _covered(start)) : bisect_right(days, _covered(end))]


def _session(day: DateLike) -> date:
    if not is_trading_day(day):
        raise ValueError(f"{day} is not a trading day")
    return _covered(day)


def session_open(day: DateLike) -> datetime:
    """The opening bell of a trading day, in New York time."""
    return datetime.combine(_session(day), _OPEN, NEW_YORK)


def session_close(day: DateLike) -> datetime:
    """The closing bell of a trading day, in New York time: 13:00 on a half day."""
    day = _session(day)
    return datetime.combine(day, _early_closes().get(day, _CLOSE), NEW_YORK)


def trading_day_at(moment: datetime) -> date:
    """The latest trading day whose session had opened by `moment`, which needs a time zone."""
    if moment.tzinfo is None:
        raise ValueError(f"{moment} has no time zone")
    day = trading_day_on_or_before(moment.astimezone(NEW_YORK).date())
    return day if moment >= session_open(day) else previous_trading_day(day)


def in_overnight_session(moment: datetime) -> bool:
    """Whether `moment` is in the night before a trading day, when some options trade."""
    day = (moment.astimezone(NEW_YORK) + _OVERNIGHT_LENGTH).date()
    return is_trading_day(day) and timedelta(0) < session_open(day) - moment <= _OVERNIGHT_LENGTH
