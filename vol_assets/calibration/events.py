"""The events that a fit of Heston++ implies, such as earnings.

Between two expiries, variance grows by the trading day at about the rate of the gaps nearby. An
event is a gap in which both φ and the at-the-money variance grow by more than that. Asking for both
leaves out a high vol that fades, which is Heston's, and a step of φ that only offsets Heston's
count of weekends.
"""

import statistics
from typing import Any

import numpy as np
import pandas as pd

from vol_assets.arrays import Bools, Floats, median, rises
from vol_assets.calibration.quotes import spreads
from vol_assets.calibration.result import Fit
from vol_assets.market.calendar import NEW_YORK, DateLike, as_date, business_days
from vol_assets.pricing.heston import heston_implied_vol

_SCORE, _STATED_SCORE = 2.5, 1.0  # the errors by which a step must stand out; less on a stated date
_FIRST_GAP = 1.3  # times as much error, since a shock that is fading looks much like an event there
_NEIGHBOURS = 3  # the gaps on each side that give the ordinary rate
_UNEVEN, _LEAST_ERROR = 0.08, 0.4  # ordinary variance is uneven: by this share, and by these days
_SHAPES = 10  # a smile's misfit averages out as this many independent errors would
_AFTERMATH = np.timedelta64(4, "D")  # for which the vol of a report that has passed lingers
_HOUR = np.timedelta64(3_600_000, "ms")
_CLOSE, _YEAR = 16 * _HOUR, 365 * 24 * _HOUR

Times = np.ndarray  # of datetime64


def implied_events(fit: Fit, earnings: DateLike | None = None) -> pd.DataFrame:
    """The steps of φ that stand out from their own error, clearest first.

    An event lies after `after_date` and by `by_expiry`, at `maturity`. `step` is all that φ gains
    there. `implied_move` is the event's standard deviation as a share of the spot, and `score` its
    variance over its error. `vol` and `vol_without` are at the money at `by_expiry`, with the event
    and without it. A fit of arrays knows no dates, so it counts calendar time and gives none.

    `earnings` is a stated date, or a time, which is New York's unless it says. The step that holds
    it needs less evidence, comes first, and has `is_earnings` set. For a few days after
    it, a high vol before the first expiry is no event.
    """
    return pd.DataFrame(event_columns(fit, earnings), copy=False)


def event_columns(fit: Fit, earnings: DateLike | None = None) -> dict[str, Any]:
    """The columns of `implied_events`, as arrays."""
    if fit.model != "heston++":
        raise ValueError('events are steps of φ: give a fit of model="heston++"')
    maturity = np.array(fit.knots)
    times = _times(fit, maturity)
    if times is None:
        days, dates = 252 * maturity, np.full(len(maturity) + 1, None)
        if earnings is not None:
            raise ValueError("earnings needs the expiries' dates: fit a Surface, not arrays")
    else:  # of a morning's and a close's expiry on one date, only the close's is taken
        dates = times.astype("datetime64[D]")
        kept = np.concatenate([[True], dates[1:-1] != dates[2:], [True]])
        maturity, times, dates = maturity[kept[1:]], times[kept], dates[kept].astype(object)
        days = _trading_days(times)

    gaps, phi = rises(days), np.interp(maturity, fit.knots, fit.phi)
    vol = heston_implied_vol(fit.params, 0, maturity, displacement=phi)
    step, growth = rises(phi), rises(vol**2 * maturity)
    daily = _ordinary_rate(growth, gaps)
    excess = np.minimum(step - gaps * _ordinary_rate(step, gaps), growth - gaps * daily)
    noise = (2 * vol * maturity * _vol_errors(fit, maturity)) ** 2
    uneven = daily**2 * ((_UNEVEN * gaps) ** 2 + _LEAST_ERROR**2)
    error = np.sqrt(noise + np.append(0, noise[:-1]) + uneven)
    error[0] *= _FIRST_GAP
    score = excess / error

    stated = np.zeros(len(maturity), dtype=bool)
    if times is not None and earnings is not None:
        stated, just_passed = _place(earnings, times, score)
        score[0] *= not just_passed
    at = np.flatnonzero(score > np.where(stated, _STATED_SCORE, _SCORE))
    at = at[np.lexsort((-score[at], ~stated[at]))]
    without, lesser = np.empty(0), np.maximum(phi - excess, 0)[at]
    if len(at):
        without = heston_implied_vol(fit.params, 0, maturity[at], displacement=lesser)
    return {
        "rank": np.arange(len(at)) + 1,
        "after_date": dates[at],
        "by_expiry": dates[at + 1],
        "maturity": maturity[at],
        "step": step[at],
        "implied_move": np.sqrt(excess[at]),
        "score": score[at],
        "vol": vol[at],
        "vol_without": without,
        "is_earnings": stated[at],
    }


def _times(fit: Fit, maturity: Floats) -> Times | None:
    """Of the quotes, then of each maturity, on New York's clock to within an hour."""
    quotes, columns, _ = fit.residuals.market
    if "expiry" not in columns:
        return None
    closes = columns["expiry"][quotes.starts[:-1]].astype("datetime64[ms]") + _CLOSE
    quoted = (closes - quotes.maturities * _YEAR).min()  # a morning's expiry gives a later time
    return np.asarray(quoted + np.append(0, maturity) * _YEAR)


def _trading_days(times: Times) -> Floats:
    """From the first time to each later one. A session's variance accrues up to its close."""
    days = times.astype("datetime64[D]")
    to_close = ((days + _CLOSE - times) / (8 * _HOUR)).clip(0, 1)
    clock = np.busday_count(days[0], days + 1, busdaycal=business_days()) - to_close
    return np.asarray(clock[1:] - clock[0])


def _ordinary_rate(growth: Floats, gaps: Floats) -> Floats:
    """For each gap, the median growth a day in its neighbours. A lone gap has only its own."""
    rate, n = (growth / np.maximum(gaps, 1e-3)).tolist(), _NEIGHBOURS
    others = (rate[max(j - n, 0) : j] + rate[j + 1 : j + n + 1] for j in range(len(rate)))
    return np.array([statistics.median(near or rate) for near in others])


def _vol_errors(fit: Fit, maturity: Floats) -> Floats:
    """How well the quotes since the maturity before fix the level of each one's smile."""
    quotes, columns, _ = fit.residuals.market
    firsts = np.append(0, quotes.starts[quotes.maturities.searchsorted(maturity[:-1], "right")])
    sizes = np.append(firsts[1:], len(quotes.k)) - firsts
    squares = (fit.residuals.point.rows[0] - quotes.vol) ** 2
    # The true vol may lie anywhere in a spread, whose variance is then a twelfth of its square.
    noise = spreads(columns) ** 2 / 12 if "bid_vol" in columns else np.zeros(len(squares))
    # These are not the fit's own weights, which a stored fit lacks.
    weight = 1 / (noise + median(noise) + 1e-12)
    misfit = np.add.reduceat(weight * squares, firsts) / np.add.reduceat(weight, firsts)
    precision = np.add.reduceat(1 / (noise + misfit.repeat(sizes) + 1e-12), firsts)
    return np.sqrt(1 / precision + misfit / _SHAPES)


def _place(earnings: DateLike, times: Times, score: Floats) -> tuple[Bools, bool]:
    """The gap that holds the stated time, and whether that time has just passed.

    Of two gaps that a date touches, the clearer one holds it.
    """
    as_date(earnings)  # refuses a number, and a date such as 07/08 that reads two ways
    stated = pd.Timestamp(earnings)
    is_date = stated.tzinfo is None and stated == stated.normalize()
    first = (stated.tz_convert(NEW_YORK) if stated.tzinfo else stated).tz_localize(None).to_numpy()
    last = first + 23 * _HOUR * is_date
    # The times are good to an hour, so a report at the close must not pass for one before it.
    edges = times - 1.5 * _HOUR
    touched = (edges[:-1] <= last) & (first < edges[1:])
    if first < edges[0]:  # on the day of the quotes, it may have passed
        touched &= score > _SCORE
    clearest = score == score[touched].max(initial=-np.inf)
    return touched & clearest, bool(edges[0] - _AFTERMATH < last < edges[0])
