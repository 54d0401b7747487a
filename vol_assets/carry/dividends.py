"""Cash dividends before the quotes are seen: declared, projected from history, or only possible."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vol_assets.arrays import Bools, Floats, Ints

Source = Literal["declared", "projected", "implied"]
Dates = NDArray[np.datetime64]

YEAR = 365
HISTORY_DAYS = 800  # older dividends say nothing of the next
QUARTER = 91
_SPECIAL = 2.5  # times the usual amount: a larger payment may be a special dividend
USUAL_YIELD = 0.003  # of one dividend
_LASTING_YIELD = 0.15  # a year
_GROWTH = 1.04  # of an index fund's dividends, in a year
LARGE_YIELD = 0.02  # a larger dividend is rarely a regular one
OVERDUE_DAYS = 10  # a dividend that was due this recently, and is not yet paid, is still to come
# Standard deviations, as shares of the amount.
_LEAST_DOUBT = 0.03
_DOUBT_PER_YEAR = 0.05


@dataclass(frozen=True)
class Clock:
    """The moment of the quotes, and the days on which a share can go ex."""

    today: date
    to_close: float  # days from the quotes to today's close
    calendar: np.busdaycalendar

    def days_to(self, dates: Dates) -> Ints:
        return (dates - np.datetime64(self.today)).astype(np.int64)

    def ex_times(self, days: Ints) -> Floats:
        """Years to the last moment to exercise for each dividend: the close before its day."""
        eve = self.days_to(self.roll(np.datetime64(self.today) + (days - 1), "backward"))
        return (np.maximum(eve + self.to_close, 0.0) + 1e-6) / YEAR

    def roll(self, dates: Dates, roll: str = "modifiedfollowing") -> Dates:
        return np.busday_offset(dates, 0, roll, busdaycal=self.calendar)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Dividends:
    """Future dividends in order of date, each with the standard deviations of its amount."""

    days: Ints  # from the trade date to the ex-date
    amount: Floats
    shared_doubt: Floats  # the part that moves all regular dividends together
    own_doubt: Floats
    source: NDArray[np.str_]

    @classmethod
    def of(cls, days: Ints, amount: Floats | float, source: Source, doubt: float = 0.0) -> Self:
        """`doubt` is that of the usual amount, as a share of it. Each strays more, the later."""
        amount = amount + np.zeros(len(days))
        own = np.hypot(min(doubt, 0.05), _DOUBT_PER_YEAR * days / YEAR) * (doubt > 0)
        return cls(days, amount, doubt * amount, own * amount, np.full(len(days), source, "U9"))

    def __len__(self) -> int:
        return len(self.days)

    def __add__(self, other: Self) -> Self:
        columns = (np.append(getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        both = type(self)(*columns)
        return both.take(both.days.argsort(kind="stable"))

    def take(self, chosen: Ints | Bools) -> Self:
        return type(self)(*(getattr(self, column.name)[chosen] for column in fields(self)))


NO_DIVIDENDS = Dividends.of(np.empty(0, np.int64), 0.0, "declared")


def expected_dividends(
    clock: Clock, dates: Dates, amounts: Floats, spot: float, horizon: int
) -> Dividends:
    """Those that are declared, and those that a history projects for `horizon` days.

    `dates` ascend. A history that shows no schedule, or whose schedule has lapsed, projects none.
    """
    days = clock.days_to(dates)
    declared = Dividends.of(days[days > 0], amounts[days > 0], "declared")
    recent = days > -HISTORY_DAYS
    dates, amounts = _regular(dates[recent], amounts[recent], spot)
    if len(dates) < 2:
        return declared
    period = float(np.median(np.diff(dates[-5:]).astype(float)))
    if period > 1.2 * YEAR or clock.days_to(dates[-1]) < -2.2 * period:
        return declared
    later, amount, doubt = _project(clock, dates, amounts, period, horizon // YEAR + 2)
    days = clock.days_to(later)
    # A fund that pays out more than it can earn shrinks, and its dividends with it.
    excess = max(float(np.median(amount)) * YEAR / (period * spot) - _LASTING_YIELD, 0.0)
    amount = amount * np.exp(-excess * (days - days[0]) / YEAR)
    due = (days > -min(OVERDUE_DAYS, period / 3)) & (days <= horizon)
    tomorrow = clock.days_to(clock.roll(np.datetime64(clock.today) + np.ones(1, int), "forward"))
    return declared + Dividends.of(np.maximum(days[due], tomorrow), amount[due], "projected", doubt)


def _regular(dates: Dates, amounts: Floats, spot: float) -> tuple[Dates, Floats]:
    """A history without its special dividends, which are far above the payments around them.

    One that falls between two regular dividends is left out. One that is on the schedule may be a
    rise, unless it is large: then it is taken to have held a regular dividend of the usual size.
    """
    if len(dates) < 2:
        return dates, amounts
    usual = np.minimum(np.append(np.inf, amounts[:-1]), np.append(amounts[1:], np.inf))
    special = amounts > _SPECIAL * np.maximum(usual, np.quantile(amounts, 0.4, method="lower"))
    gaps = np.diff(dates).astype(float)
    crowded = np.minimum(np.append(np.inf, gaps), np.append(gaps, np.inf)) < 0.7 * np.median(gaps)
    large = special & (amounts > LARGE_YIELD * spot)
    kept = ~(special & crowded) & ~(large & (len(dates) == 2))
    return dates[kept], np.where(large, usual, amounts)[kept]


def _project(
    clock: Clock, dates: Dates, amounts: Floats, period: float, years: int
) -> tuple[Dates, Floats, float]:
    """Later dates and amounts, and the doubt in those amounts.

    The last year's dates repeat: as a rule such as the third Friday, or else by the day of the
    month or the weekday. The amount is the last one, or that of the same season. Each choice goes
    to the way that would have done better last year.
    """
    season = dates > dates[-1] - int(YEAR - period / 2)
    count = int(season.sum())
    if (dates[-1] - dates[0]).astype(int) < YEAR - 1.5 * period:  # under a year of history
        steps = np.round(period * np.arange(1, years * YEAR / period)).astype(int)
        return clock.roll(dates[-1] + steps), np.full(len(steps), amounts[-1]), 3 * _LEAST_DOUBT

    def misses(rule: Callable[[Dates, int], Dates]) -> int:
        gaps = np.abs(clock.roll(rule(dates[~season], 12))[:, None] - dates).astype(int)
        return int(gaps.min(axis=1).clip(max=7).sum())

    # Moved to one month, the days of such a rule are one day. A fifth weekday is no rule.
    nth = _same_weekday(dates[season], -dates[season].astype("M8[M]").astype(int))
    nth = nth[dates[season] - dates[season].astype("M8[M]") < np.timedelta64(28, "D")]
    months = 12 * np.arange(1, years + 1)[:, None]
    if np.unique(nth, return_counts=True)[1].max(initial=0) >= max(0.75 * count, 2):
        later = clock.roll(_same_weekday(dates[season], months), "backward").ravel()
    else:
        later = clock.roll(
            min(_nearest_weekday, _same_day, key=misses)(dates[season], months)
        ).ravel()

    logs = np.log(amounts)
    as_last = np.median(np.abs(np.diff(logs))[-max(count, 4) :])
    as_season = np.median(np.abs(logs[count:] - logs[:-count])) if len(logs) > count else np.inf
    if as_season < 0.5 * as_last:
        return later, np.tile(amounts[season], years), max(as_season, _LEAST_DOUBT)
    doubt = min(max(as_last, _LEAST_DOUBT), 0.5)
    return later, np.full(len(later), amounts[-1]), doubt


def _same_day(dates: Dates, months: Ints | int) -> Dates:
    month = dates.astype("datetime64[M]")
    last = (month + months + 1).astype("datetime64[D]") - 1
    return np.minimum((month + months).astype("datetime64[D]") + (dates - month), last)


def _nearest_weekday(dates: Dates, months: Ints | int) -> Dates:
    later = _same_day(dates, months)
    return np.asarray(later + ((dates - later).astype(int) + 3) % 7 - 3)


def _same_weekday(dates: Dates, months: Ints | int) -> Dates:
    """Such as the third Friday, in a later month. A fifth becomes the last."""
    month = dates.astype("datetime64[M]")
    opening = (month + months).astype("datetime64[D]")
    later = opening + (dates - opening).astype(int) % 7 + (dates - month).astype(int) // 7 * 7
    return np.asarray(later - 7 * (later.astype("datetime64[M]") > month + months))


def on_quarterly_expiries(clock: Clock, spot: float, horizon: int) -> Dividends:
    """The dividends of an index fund that goes ex on those days. The quotes give their size."""
    days = clock.days_to(_quarterly_expiries(clock, horizon // QUARTER + 1))
    days = days[days <= horizon]
    return Dividends.of(days, USUAL_YIELD * spot * _GROWTH ** (days / YEAR), "implied", doubt=1.0)


def _quarterly_expiries(clock: Clock, count: int) -> Dates:
    month = np.datetime64(clock.today, "M")
    quarters = month + (2 - month.astype(int)) % 3 + 3 * np.arange(count + 1)
    fridays = np.busday_offset(quarters.astype("datetime64[D]"), 2, "forward", weekmask="Fri")
    expiries = clock.roll(fridays, "backward")
    return expiries[clock.days_to(expiries) > 0][:count]


class Schedules(NamedTuple):
    """The schedules that unstated dividends may follow: a row for each."""

    days: Ints  # from the trade date to each ex-date, ascending, and padded with far days
    times: Floats  # the ex-times of those
    period: Ints  # in days, or 0 for a single dividend
    on_expiry: Bools  # the schedule is that of the quarterly expiries, as SPY's is


@lru_cache(maxsize=32)
def possible_schedules(clock: Clock, years: int) -> Schedules:
    """Monthly, quarterly and half-yearly dividends from each weekday, and single dividends."""
    start, n = np.datetime64(clock.today), np.arange(12 * years)
    first = start + np.arange(1, YEAR + 1)
    first = first[np.is_busday(first)][:, None]
    day = (first - start).astype(int)[:, 0]
    families = [
        (30, _same_day(first[day <= 31], n)),
        (QUARTER, first[day <= QUARTER] + QUARTER * n),
        (QUARTER, _same_weekday(first[day <= QUARTER + 3], 3 * n)),
        (2 * QUARTER, _same_weekday(first[day <= 2 * QUARTER][::2], 6 * n)),
        (0, first + 100 * YEAR * n),
        (QUARTER, _quarterly_expiries(clock, len(n))[None]),
    ]
    dates = np.vstack([dates for _, dates in families])
    days = clock.days_to(
        clock.roll(np.minimum(dates, start + (years + 1) * YEAR), "backward")
    ).clip(1)
    period = np.concatenate([np.full(len(dates), period) for period, dates in families])
    return Schedules(days, clock.ex_times(days), period, np.arange(len(days)) == len(days) - 1)
