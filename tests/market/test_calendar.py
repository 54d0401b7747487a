from datetime import UTC, date, datetime

import exchange_calendars
import pytest

from vol_assets.market import calendar
from vol_assets.market.calendar import NEW_YORK


@pytest.mark.parametrize(
    ("closed", "before"),
    [
        (date(2026, 5, 3), date(2026, 5, 1)),  # a Sunday
        (date(2024, 3, 29), date(2024, 3, 28)),  # Good Friday
        (date(2026, 7, 3), date(2026, 7, 2)),  # Independence Day, observed
        (date(2012, 10, 30), date(2012, 10, 26)),  # Hurricane Sandy
        (date(2001, 9, 14), date(2001, 9, 10)),
    ],
)
def test_a_closed_day_falls_back_to_the_session_before(closed, before):
    assert not calendar.is_trading_day(closed)
    assert calendar.is_trading_day(before)
    assert calendar.trading_day_on_or_before(closed) == before
    assert calendar.previous_trading_day(closed) == before
    after = calendar.next_trading_day(closed)
    assert calendar.trading_days(before, after) == [before, after]
    assert calendar.next_trading_day(before) == after


def test_every_session_is_that_of_the_librarys_own_schedule():
    first, last = calendar.FIRST_DAY, calendar.LAST_DAY
    exchange = exchange_calendars.get_calendar("XNYS", start=first, end=last)
    days = calendar.trading_days(first, last)
    assert days == exchange.sessions.date.tolist()
    assert list(map(calendar.session_open, days)) == exchange.opens.tolist()
    assert list(map(calendar.session_close, days)) == exchange.closes.tolist()


@pytest.mark.parametrize(
    ("moment", "is_overnight"),
    [
        *((f"2024-03-{time}", True) for time in ("05 20:15", "06 09:24", "10 20:30", "11 04:00")),
        *((f"2024-03-{time}", False) for time in ("05 20:14", "06 09:30", "08 21:00", "10 19:30")),
    ],
)
def test_the_overnight_session_comes_before_a_trading_day(moment, is_overnight):
    moment = datetime.fromisoformat(moment).replace(tzinfo=NEW_YORK).astimezone(UTC)
    assert calendar.in_overnight_session(moment) == is_overnight


def test_trading_days_include_both_ends():
    days = calendar.trading_days(date(2023, 1, 3), date(2023, 12, 29))
    assert (days[0], days[-1], len(days)) == (date(2023, 1, 3), date(2023, 12, 29), 250)


def test_hours_follow_summer_time_and_half_days():
    assert calendar.session_open(date(2024, 7, 1)) == datetime(2024, 7, 1, 13, 30, tzinfo=UTC)
    assert calendar.session_close(date(2024, 1, 2)) == datetime(2024, 1, 2, 21, tzinfo=UTC)
    assert calendar.session_close(date(2024, 11, 29)) == datetime(2024, 11, 29, 18, tzinfo=UTC)


@pytest.mark.parametrize(
    ("moment", "day"),
    [
        (datetime(2026, 8, 3, 9, 29, tzinfo=NEW_YORK), date(2026, 7, 31)),
        (datetime(2026, 8, 3, 9, 30, tzinfo=NEW_YORK), date(2026, 8, 3)),
        (datetime(2026, 8, 4, 1, 0, tzinfo=UTC), date(2026, 8, 3)),
    ],
)
def test_a_moment_belongs_to_the_latest_session_that_had_opened(moment, day):
    assert calendar.trading_day_at(moment) == day


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="no time zone"):
        calendar.trading_day_at(datetime(2026, 8, 3, 12))
    with pytest.raises(ValueError, match="not a trading day"):
        calendar.session_close(date(2026, 8, 2))
    with pytest.raises(ValueError, match="outside the trading calendar"):
        calendar.is_trading_day(date(1970, 1, 1))
