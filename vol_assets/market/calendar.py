"""The New York Stock Exchange's trading days and hours, which US options follow."""

from bisect import bisect_left, bisect_right
from datetime import date, datetime, time
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

NEW_YORK = ZoneInfo("America/New_York")
FIRST_DAY = date(1990, 1, 2)
LAST_DAY = date(2079, 12, 31)


class _Sessions(NamedTuple):
    days: list[date]
    unusual_opens: dict[date, time]
    unusual_closes: dict[date, time]


_OPEN = time(9, 30)
_CLOSE = time(16)


@cache
def _sessions() -> _Sessions:
    import exchange_calendars  # slow to import, and pricing alone never needs it

    exchange = exchange_calendars.get_calendar("XNYS", start=FIRST_DAY, end=LAST_DAY)
    opens = exchange.opens.loc[exchange.late_opens].dt.tz_convert(NEW_YORK)
    closes = exchange.closes.loc[exchange.early_closes].dt.tz_convert(NEW_YORK)
    return _Sessions(
        exchange.sessions.date.tolist(),
        {moment.date(): moment.time() for moment in opens},
        {moment.date(): moment.time() for moment in closes},
    )


def _covered(day: date) -> date:
    day = day.date() if isinstance(day, datetime) else day
    if not FIRST_DAY <= day <= LAST_DAY:
        raise ValueError(f"{day} is outside the trading calendar, {FIRST_DAY} to {LAST_DAY}")
    return day


def trading_day_on_or_before(day: date) -> date:
    """The day itself, or the last trading day before a weekend or holiday."""
    days = _sessions().days
    return days[bisect_right(days, _covered(day)) - 1]


def is_trading_day(day: date) -> bool:
    return trading_day_on_or_before(day) == _covered(day)


def previous_trading_day(day: date) -> date:
    """The last trading day strictly before `day`."""
    return trading_day_on_or_before(date.fromordinal(day.toordinal() - 1))


def trading_days(start: date, end: date) -> list[date]:
    """The trading days from `start` to `end`, both included."""
    days = _sessions().days
    return days[bisect_left(days, _covered(start)) : bisect_right(days, _covered(end))]


def _session(day: date) -> date:
    if not is_trading_day(day):
        raise ValueError(f"{day} is not a trading day")
    return _covered(day)


def session_open(day: date) -> datetime:
    """The opening bell of a trading day, in New York time."""
    day = _session(day)
    return datetime.combine(day, _sessions().unusual_opens.get(day, _OPEN), NEW_YORK)


def session_close(day: date) -> datetime:
    """The closing bell of a trading day, in New York time: 13:00 on a half day."""
    day = _session(day)
    return datetime.combine(day, _sessions().unusual_closes.get(day, _CLOSE), NEW_YORK)


def trading_day_at(moment: datetime) -> date:
    """The latest trading day whose session had opened by `moment`, which needs a time zone."""
    if moment.tzinfo is None:
        raise ValueError(f"{moment} has no time zone")
    day = trading_day_on_or_before(moment.astimezone(NEW_YORK).date())
    return day if moment >= session_open(day) else previous_trading_day(day)
