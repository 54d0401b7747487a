"""Dates and times, as vendors and spreadsheets spell them."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vol_assets.market.calendar import FIRST_DAY, LAST_DAY
from vol_assets.market.symbols import full_year
from vol_assets.sources.files.cells import by_cell

DAY = 86_400
HOUR = 3_600
SLACK_DAYS = 7  # how far a stated day may be from the true one, as over a long weekend
_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01

# Cboe writes the title of its quote table in the language and time zone of the browser.
_MONTH_NAMES = (
    "jan ene gen, feb fev fév, mar mär mrz, apr abr avr, may mai mag, jun juin giu, jul juil lug, "
    "aug ago aoû, sep set, oct okt ott out, nov, dec dez dic déc"
)
_MONTHS = {name: i for i, names in enumerate(_MONTH_NAMES.split(","), 1) for name in names.split()}
_ZONE_HOURS = {
    **{"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    **{"eet": 2, "eest": 3, "sgt": 8, "hkt": 8, "jst": 9, "aest": 10, "aedt": 11},
}

_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<zone>[a-z]{1,4})?\s*(?:(?P<sign>[-+−])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?"
)
_TIME_OF_DAY = re.compile(_CLOCK)
_DATE_AND_TIME = re.compile(
    rf"(?P<date>.*?\d)(?:[t_:]|,?\s+(?:(?:at|@|um|à|às|a las)\s+)?){_CLOCK}"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?P<utc>Z|\+00:?00)?)?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/. _](\d\d?)[-/. _](\d\d?)|(\d{4})(\d\d)(\d\d)(?:[.,]0+)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_MONTH = r"(?P<month>[^\W\d_]{3,10})"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"'?(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* )?"
_GAP = r"(?: de |[-/.,\s]*)"
_NAMED_MONTH = [
    re.compile(rf"{_WEEKDAY}{_MONTH}{_GAP}{_DAY_OF_MONTH}[-/.,\s]+{_YEAR}"),
    re.compile(rf"{_WEEKDAY}{_DAY_OF_MONTH}{_GAP}{_MONTH}{_GAP}{_YEAR}"),
    re.compile(rf"(?P<year>\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY_OF_MONTH}"),
]
# A spreadsheet cuts a long number to 1.71234E+12, which has lost its time.
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?|\d[.,](?:\d{6,}e\+?\d+|\d+e\+?0?4)")
_GROUPED = re.compile(r"\d{1,3}([,. '])\d{3}(?:\1\d{3})+")  # 20,240,621

DayFirst = Callable[[], bool]  # asked only for a date such as 03/04/2024


class Moment(NamedTuple):
    clock: float  # seconds since 1970 on the writer's clock
    offset: float = math.nan  # seconds by which that clock is ahead of UTC, where it says so


class Moments(NamedTuple):
    """A column of `Moment`s. `clock` is NaN where a cell is empty or no date."""

    clock: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(cls, cells: pa.Array, parse: Callable[[str], Moment | None]) -> "Moments":
        return cls(*by_cell(cells, lambda t: parse(t) or Moment(math.nan), float).reshape(-1, 2).T)

    @property
    def timed(self) -> bool:
        """Whether these are times of day. A column of midnights holds dates."""
        time = self.clock - self.days * DAY
        new_york_midnight = (self.offset == 0) & ((time == 4 * HOUR) | (time == 5 * HOUR))
        return bool(((time > 0) & ~new_york_midnight).any())

    @property
    def days(self) -> np.ndarray:
        """Days since 1970, as written."""
        return np.floor(self.clock / DAY)


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH


Span = tuple[float, float]  # seconds since 1970
CALENDAR = (day_number(FIRST_DAY) + 7) * DAY, (day_number(LAST_DAY) - 7) * DAY


def _day(year: int, month: int, day: int) -> int | None:
    try:
        return day_number(date(full_year(year), month, day))
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def _readings(text: str) -> tuple[int | None, int | None]:
    """A date read month-first and day-first. Most spellings give the same day twice."""
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = map(int, match.groups())
        return _day(year, first, second), _day(year, second, first)
    day = None
    if match := _YEAR_FIRST.fullmatch(text):
        day = _day(*(int(part) for part in match.groups() if part))
    elif match := next(filter(None, (form.fullmatch(text) for form in _NAMED_MONTH)), None):
        month = _MONTHS.get(match["month"][:4]) or _MONTHS.get(match["month"][:3], 0)
        day = _day(int(match["year"]), month, int(match["day"]))
    return day, day


def _time_of_day(match: re.Match[str]) -> Moment | None:
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    if hour > (12 if match["half"] else 23) or minute > 59 or second > 59:
        return None
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    if match["zone"] not in (None, "et", *_ZONE_HOURS):
        return None
    offset = _ZONE_HOURS.get(match["zone"], math.nan) * HOUR
    if match["sign"]:
        offset = int(match["hours"]) * HOUR + int(match["minutes"] or 0) * 60
        offset *= 1 if match["sign"] == "+" else -1
    return Moment(hour * HOUR + minute * 60 + second, offset)


def parse_time_of_day(text: str) -> Moment | None:
    """A time that has no date, such as 16:00 or 4:00:00 PM."""
    match = _TIME_OF_DAY.fullmatch(text.strip().lower())
    return _time_of_day(match) if match else None


def _from_number(number: float) -> Moment | None:
    """A spreadsheet's serial number, or Unix time in seconds, ms, µs or ns."""
    if number < 1e5:
        return Moment(round((number - _SPREADSHEET_EPOCH) * DAY))
    units = [unit for unit in (1, 1e3, 1e6, 1e9) if CALENDAR[0] < number / unit < CALENDAR[1]]
    return Moment(number // units[0], 0) if units else None


def parse_moment(text: str, day_first: DayFirst, span: Span = CALENDAR) -> Moment | None:
    """A date, with or without a time. None if the text is neither, or lies outside `span`."""
    text = " ".join(text.lower().split())
    if _GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", text)
    moment: Moment | None = Moment(0)
    if match := _DATE_AND_TIME.fullmatch(text):
        text, moment = match["date"], _time_of_day(match)
    as_month_first, as_day_first = _readings(text)
    day = as_day_first if as_day_first != as_month_first and day_first() else as_month_first
    if day is None:
        is_number = not match and _NUMBER.fullmatch(text)
        moment = _from_number(float(text.replace(",", "."))) if is_number else None
    elif moment is not None:
        moment = Moment(day * DAY + moment.clock, moment.offset)
    return moment if moment is not None and span[0] <= moment.clock <= span[1] else None


def moment_readings(text: str) -> list[Moment]:
    """What a text may mean, month-first before day-first."""
    readings = (parse_moment(text, order) for order in (lambda: False, lambda: True))
    return list({moment.clock: moment for moment in readings if moment}.values())


@lru_cache(maxsize=4096)
def is_date(text: str) -> bool:
    return bool(moment_readings(text))


def parse_moments(cells: pa.Array, day_first: DayFirst, span: Span = CALENDAR) -> Moments:
    """`parse_moment` on a column, with ISO 8601 left to Arrow, which is far quicker."""
    if not pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.string())
        iso = _ISO.fullmatch(next((cell.as_py() for cell in cells.drop_null()[:1]), ""))
        with suppress(pa.ArrowInvalid):
            if iso and (not iso["utc"] or pc.all(pc.ends_with(cells, iso["utc"])).as_py()):
                cells = cells.cast(pa.timestamp("ns", iso["utc"] and "UTC"))
    if not pa.types.is_timestamp(cells.type):
        return Moments.of(cells, lambda text: parse_moment(text, day_first, span))
    utc = _seconds(cells)
    clock = utc if cells.type.tz in (None, "UTC") else _seconds(pc.local_timestamp(cells))
    offset = clock - utc if cells.type.tz else np.full(len(clock), np.nan)
    return Moments(np.where((clock < span[0]) | (clock > span[1]), np.nan, clock), offset)


def _seconds(times: pa.Array) -> np.ndarray:
    seconds = times.to_numpy(zero_copy_only=False).astype("datetime64[s]")
    return (seconds - np.datetime64(0, "s")) / np.timedelta64(1, "s")
