"""The curve of interest rates, and which published rates a trading day takes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.tseries.holiday import USFederalHolidayCalendar

from vol_assets.arrays import Floats
from vol_assets.market.calendar import FIRST_DAY, as_date, is_trading_day
from vol_assets.market.chain import ChainError

MAX_AGE_DAYS = 10
THREE_MONTHS = 0.25
RATE_RANGE = (-0.05, 0.12)  # since 1990 the bill rate has stayed under 9%

Rates: TypeAlias = "float | Mapping[float, float] | pd.Series | Curve | DayRate"


@dataclass(frozen=True)
class Curve:
    """Continuously compounded zero rates, as fractions, at ascending tenors in years.

    The rate is linear between tenors, and flat before the first and after the last.
    """

    tenors: tuple[float, ...]
    rates: tuple[float, ...]

    def __post_init__(self) -> None:
        for name in "tenors", "rates":
            object.__setattr__(self, name, tuple(map(float, getattr(self, name))))
        tenors, rates = self.tenors, self.rates
        if not rates or len(rates) != len(tenors):
            raise ChainError(f"a curve takes one rate for each tenor, got {rates} at {tenors}")
        if not all(map(math.isfinite, rates)):
            raise ChainError(f"a rate must be a finite number, got {', '.join(map(str, rates))}")
        if not (np.diff((0.0, *tenors, math.inf)) > 0).all():
            raise ChainError(f"a curve's tenors are years above 0, in ascending order: {tenors}")

    @classmethod
    def of(cls, rates: Rates) -> "Curve":
        """A curve from one number, a `DayRate`, or zero rates by tenor in years."""
        rates = rates.rate if isinstance(rates, DayRate) else rates
        if isinstance(rates, Curve):
            return rates
        if isinstance(rates, Mapping | pd.Series):
            points = sorted(rates.items())
            if all(isinstance(tenor, Real) for tenor, _ in points):
                return cls(tuple(t for t, _ in points), tuple(r for _, r in points))
        elif np.ndim(rates) == 0 and np.asarray(rates).dtype.kind in "fiu":
            return cls((THREE_MONTHS,), (rates,))
        raise ChainError(
            f"the rate must be a number, a Curve, or zero rates by tenor in years, not this "
            f"{type(rates).__name__}. For a history of rates, pass rate_on(rates, day)"
        )

    @classmethod
    def from_par_yields(cls, tenors: ArrayLike, yields: ArrayLike) -> "Curve":
        """Bootstrap Treasury par yields, each given as the continuous rate 2·ln(1 + y/2).

        Up to six months a yield is a zero rate. Past that it is the coupon, paid half-yearly, of
        a bond worth par, and is interpolated for the coupon dates between the tenors.
        """
        par = cls(tuple(np.ravel(tenors)), tuple(np.ravel(yields)))
        dates = np.arange(0.5, par.tenors[-1] + 0.5, 0.5)
        annuity, zeros = 0.0, []
        for time, coupon in zip(dates, np.expm1(par.rate(dates) / 2), strict=True):
            discount = (1 - coupon * annuity) / (1 + coupon)
            annuity += discount
            zeros.append(-math.log(discount) / time if discount > 0 else math.nan)
        bonds = np.interp(par.tenors, dates, zeros)
        return cls(par.tenors, tuple(np.where(np.array(par.tenors) > 0.5, bonds, par.rates)))

    def rate(self, maturity: ArrayLike) -> Floats:
        """The zero rate to `maturity`, in years."""
        return np.interp(np.asarray(maturity, dtype=np.float64), self.tenors, self.rates)

    def discount(self, maturity: ArrayLike) -> Floats:
        """Today's value of one unit of cash at `maturity`."""
        return np.exp(-self.rate(maturity) * np.asarray(maturity))


@dataclass(frozen=True)
class DayRate:
    rate: float | Curve  # continuous, as a fraction; a curve where several series are given
    rate_date: date  # the day that FRED gives it for
    is_stale: bool  # a later value was due by that evening, and is missing


def rate_on(rates: pd.Series | pd.DataFrame, day: date | np.datetime64 | str) -> DayRate | None:
    """The last rates that had been published by the evening of `day`, if at most 10 days old.

    `rates` is what `read_rates` gives: one series, or a column of par yields for each tenor.
    Later values are ignored, so a live mark and a backfill agree. A value comes out on the next
    federal business day: on Columbus Day and Veterans Day stocks trade, but none comes out.
    """
    day = as_date(day)
    cutoff = _business_day_before(_business_day_before(day + timedelta(1)))
    days = rates.index.date if isinstance(rates.index, pd.DatetimeIndex) else rates.index.to_numpy()
    start = np.searchsorted(days, np.array(day - timedelta(MAX_AGE_DAYS)))
    end = np.searchsorted(days, np.array(cutoff), side="right")
    recent = np.column_stack([rates.to_numpy(np.float64)[start:end]])
    known = ~np.isnan(recent)
    if not known.any():
        return None
    # A series with a gap gives its own last value.
    columns = np.flatnonzero(known.any(axis=0))
    rows = len(recent) - 1 - known[::-1, columns].argmax(axis=0)
    rate: float | Curve = float(recent[rows[0], columns[0]])
    if isinstance(rates, pd.DataFrame):
        tenors = rates.columns.to_numpy(np.float64)[columns]
        rate = Curve.from_par_yields(np.sort(tenors), recent[rows, columns][tenors.argsort()])
    due = cutoff
    while due >= FIRST_DAY and not is_trading_day(due):  # Good Friday has no value
        due = _business_day_before(due)
    rate_date = days[start + rows.max()]
    return DayRate(rate, rate_date, is_stale=rate_date < due)


@cache
def _federal_holidays(year: int) -> frozenset[date]:
    return frozenset(USFederalHolidayCalendar().holidays(date(year, 1, 1), date(year, 12, 31)).date)


def _business_day_before(day: date) -> date:
    day -= timedelta(1)
    while day.weekday() >= 5 or day in _federal_holidays(day.year):
        day -= timedelta(1)
    return day
