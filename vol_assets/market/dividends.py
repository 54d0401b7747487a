"""Dividends and growth, read from the steps in a curve of forwards.

From one expiry to the next, ln F rises by growth × time and falls by the yield for each ex-date
passed. Each regular schedule of ex-dates is fitted so, robustly, and the best one is taken.
"""

from functools import cache

import numpy as np

from vol_assets.market.contracts import DAYS_PER_YEAR
from vol_assets.pricing.american import Carry
from vol_assets.pricing.params import Floats

_PERIODS = (91, 182, 364)  # days between ex-dates; a monthly payer is as good as continuous
_STEP_NOISE = 2e-4  # in ln F, from one expiry to the next
_GROWTH_NOISE = 0.003  # a year: how far the rate for an interval strays from the mean
_SPREAD_NOISE = 0.005  # a year: how far growth usually is from the bill rate
_EVIDENCE = 2.0  # the fall in cost that a dividend must bring
_OVERNIGHT = 0.99  # days: a call must be exercised at the close before the ex-date


def fit_carry(
    maturities: Floats, forwards: Floats, rate: float, ex_times: Floats | None = None
) -> Carry:
    """The dividends and growth curve behind forwards, with `ex_times` given where known."""
    logs = np.log(forwards)
    if ex_times is None:
        ex_times = _likeliest_ex_times(maturities, logs, rate)
    counts = np.searchsorted(ex_times, maturities)
    (growth,), (dividend_yield,), _ = _fit(maturities, logs, rate, counts[None, :])
    # What the schedule leaves, such as a fading borrow fee or a special dividend, is growth too.
    residual = logs - growth * maturities + dividend_yield * counts
    if len(residual) > 2:
        residual[1:-1] = np.median([residual[:-2], residual[1:-1], residual[2:]], axis=0)
    times = np.union1d(0.0, maturities)
    log_growth = growth * times + np.interp(times, maturities, residual)
    if dividend_yield == 0:
        return Carry(rate, times, log_growth)
    dividends = dividend_yield * np.interp(ex_times, maturities, forwards)
    return Carry(rate, times, log_growth, ex_times, dividends)


def last_exercise_times(ex_days: Floats, days_left_today: float) -> Floats:
    """In years, the last moment at which exercising a call earns each dividend."""
    return (ex_days - _OVERNIGHT + days_left_today) / DAYS_PER_YEAR


@cache
def _schedules() -> tuple[Floats, Floats]:
    """The period and first ex-time of every regular schedule, in years."""
    period = np.concatenate([np.full(91, days) for days in _PERIODS])
    first = np.concatenate([np.arange(91) * days // 91 + 1.0 for days in _PERIODS])
    return period / DAYS_PER_YEAR, last_exercise_times(first, 0.0)


def _likeliest_ex_times(maturities: Floats, logs: Floats, rate: float) -> Floats:
    period, first = _schedules()
    counts = np.ceil((maturities - first[:, None]) / period[:, None]).clip(0)
    *_, cost = _fit(maturities, logs, rate, counts)
    *_, (cost_of_none,) = _fit(maturities, logs, rate, np.zeros((1, len(logs))))
    cost += period  # quarterly is the commonest, and wins a near tie
    best = cost.argmin()
    if cost[best] > cost_of_none - _EVIDENCE:
        return np.empty(0)
    # Ex-dates between the same two expiries fit alike: take the middle one.
    alike = np.flatnonzero((period == period[best]) & (cost < cost[best] + 0.25))
    phase = np.exp(2j * np.pi * first[alike] / period[best])
    middle = alike[np.abs(phase - phase.mean()).argmin()]
    return np.arange(first[middle], maturities[-1], period[best])


def _fit(
    maturities: Floats, logs: Floats, rate: float, counts: np.ndarray
) -> tuple[Floats, Floats, Floats]:
    """Growth, yield per dividend and Cauchy cost, for each row of ex-dates passed by each expiry.

    One more observation, of a year at the bill rate, settles growth where the forwards do not.
    """
    span = np.diff(maturities)
    noise = np.append(np.hypot(_STEP_NOISE, _GROWTH_NOISE * span), _SPREAD_NOISE)
    time = np.append(span, 1.0) / noise
    rise = np.append(np.diff(logs), rate) / noise
    paid = np.diff(counts, append=counts[:, -1:]) / noise
    weight = np.ones_like(paid)
    for _ in range(5):
        tt, tr = weight @ time**2, weight @ (time * rise)
        weighted = weight * paid
        pt, pr, pp = weighted @ time, weighted @ rise, (weighted * paid).sum(axis=1)
        dividend_yield = ((pt * tr - tt * pr) / np.maximum(tt * pp - pt**2, 1e-300)).clip(0)
        growth = (tr + dividend_yield * pt) / tt
        error = rise - growth[:, None] * time + dividend_yield[:, None] * paid
        weight = 1 / (1 + (error / 2) ** 2)
    return growth, dividend_yield, -2 * np.log(weight).sum(axis=1)
