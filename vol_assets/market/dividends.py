"""Dividends and growth, read from the steps in a curve of forwards.

From one expiry to the next, ln F rises with a smooth rate of growth (funding less any borrow fee)
and falls by the yield for each ex-date passed. Each regular schedule of ex-dates is fitted so,
robustly, and the best one is taken.
"""

from dataclasses import dataclass

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.market.terms import DAYS_PER_YEAR
from vol_assets.pricing.carry import Carry

# Growth is level + slope·e^(−t / _SLOPE_YEARS). The noise sizes are standard deviations a year.
_SLOPE_YEARS = 0.5
_LEVEL_NOISE = 0.01  # about the bill rate
_SLOPE_NOISE = 0.01
_INTERVAL_NOISE = 0.004  # of one interval's growth about the curve
_PREMIUM_NOISE = 0.001  # of a forward, from the early-exercise premium taken out of it

_LEAST_STEP_NOISE = 1e-4  # in ln F, from one expiry to the next
_EVIDENCE = 2.0  # the fall in cost that a dividend must bring

_USUAL_YIELD = 0.003  # of one dividend
_CAPTURE = 0.6  # the chance that a call at the forward is in the money, given the usual skew
_CAPTURE_YEARS = 14 / DAYS_PER_YEAR  # the time scale on which its capture fades, at zero rate
_NEAR_YEARS = 10 / DAYS_PER_YEAR  # an expiry this soon after an ex-date hangs on its exact day

# Quarterly, half-yearly and yearly schedules, each at 91 phases. A monthly payer is as
# good as continuous. An ex-time is the last moment to exercise: just after the close before it.
TONIGHT = 1e-6 / DAYS_PER_YEAR
_PERIOD = np.repeat([91, 182, 364], 91) / DAYS_PER_YEAR
_RARITY = np.repeat([0.0, 2.0, 2.0], 91)  # added to the cost: most US shares pay quarterly
_FIRST = np.outer([1, 2, 4], np.arange(91)).ravel() / DAYS_PER_YEAR + TONIGHT


@dataclass(frozen=True)
class ForwardCurve:
    maturities: Floats
    forwards: Floats
    errors: Floats  # in ln F: how well each forward is known


def likeliest_ex_times(curve: ForwardCurve, rate: float) -> Floats:
    """The ex-times behind forwards that still hold the calls' early-exercise premium.

    A call at the money captures over half of a dividend paid on the eve of its expiry, so such
    a forward shows only the rest of the step. The capture fades as exercising gives up more
    of the option's life, and more interest on the strike.
    """
    passed = (curve.maturities - _FIRST[:, None]) / _PERIOD[:, None]
    since = (passed % 1) * _PERIOD[:, None]
    fading = np.exp(-since * (1 / _CAPTURE_YEARS + max(rate, 0) / _USUAL_YIELD))
    captured = _CAPTURE * fading * (1 - since / curve.maturities.clip(1e-9)).clip(0)
    counts = np.ceil(passed) - captured
    no_dividends = np.zeros(len(curve.maturities))
    _, costs = _fit(curve, rate, np.vstack([counts, no_dividends]))
    cost = costs[:-1] + _RARITY
    best = cost.argmin()
    if cost[best] > costs[-1] - _EVIDENCE:
        return np.empty(0)
    # Ex-dates between the same two expiries fit alike: take the middle one.
    alike = np.flatnonzero((np.ceil(passed) == np.ceil(passed[best])).all(axis=1))
    alike = alike[_PERIOD[alike] == _PERIOD[best]]
    phase = np.exp(2j * np.pi * _FIRST[alike] / _PERIOD[best])
    middle = alike[np.abs(phase - phase.mean()).argmin()]
    return np.arange(_FIRST[middle], curve.maturities[-1], _PERIOD[middle])


def fit_carry(curve: ForwardCurve, rate: float, ex_times: Floats) -> Carry:
    """The dividends and growth curve behind forwards."""
    curve = _clear_of_ex_dates(curve, ex_times)
    counts = np.searchsorted(ex_times, curve.maturities)
    ((level, slope, dividend_yield),), _ = _fit(curve, rate, counts[None, :])
    times = np.union1d(0.0, curve.maturities)
    smooth = _growth_basis(times) @ [level, slope]
    # What the fit leaves, such as a fading borrow fee or a special dividend, is growth too.
    residual = np.log(curve.forwards) - smooth[-len(counts) :] + dividend_yield * counts
    if len(residual) > 2:
        residual[1:-1] = np.median([residual[:-2], residual[1:-1], residual[2:]], axis=0)
    log_growth = smooth + np.interp(times, curve.maturities, residual)
    dividends = dividend_yield * np.interp(ex_times, curve.maturities, curve.forwards)
    growth = np.exp(log_growth - log_growth[0])
    paid = np.append(0.0, np.cumsum(dividends / np.interp(ex_times, times, growth)))
    spot = curve.forwards[0] / np.interp(curve.maturities[0], times, growth) + paid[counts[0]]
    return Carry(spot, times, -rate * times, np.log(growth), 0 * times, times, ex_times, dividends)


def _clear_of_ex_dates(curve: ForwardCurve, ex_times: Floats) -> ForwardCurve:
    """The curve without the expiries just after an ex-date, which hang on its exact day."""
    latest = np.append(-np.inf, ex_times)[np.searchsorted(ex_times, curve.maturities)]
    clear = curve.maturities - latest > np.minimum(_NEAR_YEARS, 0.5 * curve.maturities)
    if clear.sum() < 3:
        return curve
    return ForwardCurve(curve.maturities[clear], curve.forwards[clear], curve.errors[clear])


def _growth_basis(times: Floats) -> Floats:
    """Cumulative growth for a unit of level and of slope."""
    return np.column_stack([times, -_SLOPE_YEARS * np.expm1(-times / _SLOPE_YEARS)])


def _fit(curve: ForwardCurve, rate: float, counts: np.ndarray) -> tuple[Floats, Floats]:
    """(level, slope, yield) and the cost, for each row of ex-dates passed by each expiry.

    Errors follow Student's t with four degrees of freedom, fitted by reweighting. Two more
    observations, of the bill rate and of no slope, settle what the forwards leave open.
    """
    span, rise = np.diff(curve.maturities), np.diff(np.log(curve.forwards))
    # Expiries a week apart show how far from simultaneous the quotes were taken.
    jitter = np.abs(rise - rate * span)[span < 8 / DAYS_PER_YEAR]
    floor = max(float(np.median(jitter)) if len(jitter) > 2 else 0.0, _LEAST_STEP_NOISE)
    errors = np.hypot(curve.errors, _PREMIUM_NOISE * curve.maturities)
    variance = floor**2 + errors[1:] ** 2 + errors[:-1] ** 2
    step_noise = np.sqrt(variance + (_INTERVAL_NOISE * span) ** 2)
    noise = np.append(step_noise, [_LEVEL_NOISE, _SLOPE_NOISE])

    design = np.zeros((len(counts), len(noise), 3))
    design[:, :, :2] = np.vstack([np.diff(_growth_basis(curve.maturities), axis=0), np.eye(2)])
    design[:, :-2, 2] = -np.diff(counts)
    design /= noise[:, None]
    observed = np.append(rise, [rate, 0.0]) / noise
    weight, ridge = np.ones(design.shape[:2]), np.zeros((len(counts), 3, 3))
    ridge[:, 2, 2] = 1.0  # a yield that no step shows is zero, and so is a negative one
    for _ in range(6):
        weighted = (design * weight[:, :, None]).transpose(0, 2, 1)
        fitted = np.linalg.solve(weighted @ design + ridge, (weighted @ observed)[:, :, None])
        negative = fitted[:, 2, 0] < 0
        ridge[negative, 2, 2], fitted[negative, 2] = 1e30, 0.0
        weight = 1 / (1 + (observed - (design @ fitted)[:, :, 0]) ** 2 / 4)
    return fitted[:, :, 0], -2.5 * np.log(weight).sum(axis=1)
