"""Dividends and the borrow fee, read from the steps in a curve of forwards.

A forward times its discount factor is the price of the share less what it pays until expiry. From
one expiry to the next, its logarithm falls smoothly by the borrow fee, and by the yield for each
ex-date passed.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.compiled import kernel
from vol_assets.market.rates import Curve
from vol_assets.market.robust import median_of_three
from vol_assets.market.terms import DAYS_PER_YEAR
from vol_assets.pricing.carry import Carry

# The fee is level + slope·e^(−t / _SLOPE_YEARS). The noise sizes are standard deviations a year.
_SLOPE_YEARS = 0.5
_FEE_NOISE = 0.01  # of the level and the slope, about zero
_YIELD_NOISE = 0.03  # of one regular dividend, about zero
_INTERVAL_NOISE = 0.004  # of one interval's fee about that curve
_PREMIUM_NOISE = 0.001  # of a forward, from the early-exercise premium taken out of it
_LEAST_STEP_NOISE = 1e-4  # in ln F, from one expiry to the next

_EVIDENCE = 2.0  # the log-likelihood that regular dividends must add
_ODD_STEP = 4.0  # in standard deviations: a step that misses by more is a dividend of its own size
LARGE_DIVIDEND = 0.02  # as a yield
_LEAST_YIELD = 1e-5
_USUAL_FEE = 0.03  # a year: a slower fall is never taken for a special dividend
_NEAR_YEARS = 10 / DAYS_PER_YEAR
_LEAST_SPECIAL = 0.004  # as a yield: a smaller fall off the schedule is left to the fee

_USUAL_YIELD = 0.003  # of one dividend
_CAPTURE = 0.6  # the chance that a call at the forward is in the money, given the usual skew
_CAPTURE_YEARS = 14 / DAYS_PER_YEAR  # the time scale on which its capture fades, at zero rate


@dataclass(frozen=True)
class ForwardCurve:
    maturities: Floats
    forwards: Floats
    errors: Floats  # in ln F: how well each forward is known
    rates: Curve

    @cached_property
    def levels(self) -> Floats:
        """ln(forward·discount)."""
        return np.log(self.forwards) - self.rates.rate(self.maturities) * self.maturities

    @cached_property
    def step_noise(self) -> Floats:
        span, rise = np.diff(self.maturities), np.diff(self.levels)
        # Expiries a week apart show how far from simultaneous the quotes were taken.
        jitter = np.sort(np.abs(rise[span < 8 / DAYS_PER_YEAR]))
        floor = max(jitter[len(jitter) // 2] if len(jitter) > 2 else 0.0, _LEAST_STEP_NOISE)
        variance = self.errors**2 + (_PREMIUM_NOISE * self.maturities) ** 2
        return np.sqrt(floor**2 + variance[1:] + variance[:-1] + (_INTERVAL_NOISE * span) ** 2)

    @cached_property
    def _steps(self) -> Floats:
        return np.diff([self.levels, self.maturities, _fading(self.maturities)])

    def steps_with(self, ex_times: Floats) -> Ints:
        """How many of these dividends go ex in each step."""
        return np.diff(np.searchsorted(np.sort(ex_times), self.maturities))

    def fit(self, counts: Floats, weight: Floats) -> Floats:
        """Level, slope, yield and cost, for each row of the ex-dates passed in each step."""
        return _fit_steps(self._steps * weight, counts * weight)

    def fit_across(self, counts: Ints, skipped: Bools, ignored: Bools) -> Floats:
        """`fit` for one row, stepping over the `skipped` expiries and past the `ignored` steps."""
        starts = np.flatnonzero(~skipped[:-1])
        rows = np.vstack([self._steps, counts, self.step_noise**2, ignored])
        merged = np.add.reduceat(rows, starts, axis=1) if len(starts) else rows
        merged[:4] *= (merged[5] == 0) / np.sqrt(merged[4])
        return _fit_steps(merged[:3].copy(), merged[3:4].copy())[0]


class ExTimes(NamedTuple):
    """When dividends go ex. The regular ones share one yield, and each special has its own."""

    regular: Floats
    special: Floats


NO_DIVIDENDS = ExTimes(np.empty(0), np.empty(0))


def schedule_costs(
    curve: ForwardCurve, ex_times: Floats, quarterly: Bools, special: Floats
) -> tuple[Floats, Floats, Ints]:
    """For each row of `ex_times`: its cost over that of no dividend, yield and counts by expiry.

    The forwards must still hold the calls' early-exercise premium, which a wrong schedule would
    bend its own way. A call at the money captures over half of a dividend paid on the eve of its
    expiry, so such a forward shows only the rest of the step. The capture fades as exercising
    gives up more of the option's life, and more interest on the strike.
    """
    fading = 1 / _CAPTURE_YEARS + max(float(curve.rates.rate(0.0)), 0.0) / _USUAL_YIELD
    counts, shown = _passed(ex_times, curve.maturities, fading)
    shown = np.diff(np.vstack([shown, np.zeros(len(curve.maturities))]))
    yields, costs = curve.fit(shown, (curve.steps_with(special) == 0) / curve.step_noise).T[2:]
    costs, yields = costs[:-1] - costs[-1] + _EVIDENCE, yields[:-1]
    # A large or infrequent dividend is regular only if it is seen twice, and whenever it is due.
    large = np.flatnonzero(yields > LARGE_DIVIDEND * quarterly)
    due = yields[large, None] * shown[large]
    missed = ((due > _LEAST_SPECIAL) & (-np.diff(curve.levels) < 0.4 * due)).any(axis=1)
    costs[large[missed | (np.count_nonzero(np.diff(counts[large]), axis=1) < 2)]] = np.inf
    return costs, yields, counts


def unscheduled_fall(curve: ForwardCurve, ex_times: ExTimes) -> tuple[float, float] | None:
    """The two maturities between which the forwards fall by a dividend that is not yet known.

    A borrow fee lowers every forward in turn, so the fall must be far steeper than the next ones.
    """
    regular, special = (curve.steps_with(times) for times in ex_times)
    falls = (
        -np.diff(curve.levels) * (special == 0) - fit_steps(curve, ex_times).regular_yield * regular
    )
    pace = np.concatenate([[0.0], falls / np.diff(curve.maturities), [0.0]])
    steep = (pace[1:-1] > 2 * np.maximum(pace[:-2], pace[2:])) & (pace[1:-1] > _USUAL_FEE)
    falls *= steep & (falls > np.maximum(_ODD_STEP * curve.step_noise, _LEAST_SPECIAL))
    # A regular dividend may be somewhat larger than the others without being a special one.
    falls *= (regular == 0) | (falls > LARGE_DIVIDEND)
    if not falls.any():
        return None
    return curve.maturities[falls.argmax()], curve.maturities[falls.argmax() + 1]


def fit_carry(curve: ForwardCurve, ex_times: ExTimes, variance: Floats) -> Carry:
    """The spot, dividends and growth behind forwards. `variance` is at the money, by maturity."""
    maturities = curve.maturities
    level, slope, regular_yield, _ = fit_steps(curve, ex_times)
    # The ln(spot) that each forward implies.
    residual = curve.levels + level * maturities + slope * _fading(maturities)
    residual += regular_yield * np.searchsorted(ex_times.regular, maturities)
    when = np.concatenate([ex_times.regular, ex_times.special])
    order = when.argsort()
    is_special, when = order >= len(ex_times.regular), when[order]
    yields = np.where(is_special, 0.0, regular_yield)

    # A special dividend takes its interval's whole miss. Regular ones share a clear miss.
    interval = np.searchsorted(maturities, when, side="right")
    misses = np.concatenate([[0.0], np.diff(median_of_three(residual)), [0.0]])[interval]
    odd = np.abs(misses) > _ODD_STEP * np.concatenate([[1.0], curve.step_noise, [1.0]])[interval]
    with_special = np.bincount(interval, is_special)[interval] > 0
    sharing = np.where(with_special, 1, np.bincount(interval)[interval])
    extra = np.maximum(-misses * np.where(with_special, is_special, odd) / sharing, -yields)
    residual = residual + np.append(0.0, extra.cumsum())[np.searchsorted(when, maturities)]
    paid = yields + extra > _LEAST_YIELD
    when, yields = when[paid], (yields + extra)[paid]

    # What is still left, such as a fee that changes, is growth too.
    residual = median_of_three(residual)
    last = maturities[-1]
    beyond = max(last, when[-1] if len(when) else 0.0) + np.array([0.25, 1.25])
    times = np.unique(np.concatenate([[0.0], maturities, curve.rates.tenors, beyond]))
    log_discount = -curve.rates.rate(times) * times
    fee = level * times + slope * _fading(times) - np.interp(times, maturities, residual)
    # Past the last dividend that is listed, the regular ones go on as a continuous yield.
    if len(ex_times.regular) > 1:
        pace = regular_yield / (ex_times.regular[-1] - ex_times.regular[-2])
        fee += pace * np.maximum(times - beyond[0], 0.0)
    spot, log_growth = math.exp(residual[0]), fee[0] - fee - log_discount

    kept = np.exp(-np.append(0.0, yields.cumsum()))
    dividends = -np.diff(kept) * spot * np.exp(np.interp(when, times, log_growth))
    smooth = spot * kept[np.searchsorted(when, maturities)]
    basis = np.log(curve.forwards / smooth) - np.interp(maturities, times, log_growth)
    basis, variance = np.interp(times, maturities, basis), _rising(times, maturities, variance)
    return Carry(spot, times, log_discount, log_growth, basis, variance, when, dividends)


def _rising(times: Floats, maturities: Floats, variance: Floats) -> Floats:
    """Total variance at `times`, without spikes, and rising by a twentieth of its mean at least."""
    later = maturities > 0
    maturities, variance = maturities[later], median_of_three(variance[later])
    mean = variance[-1] / maturities[-1]
    total = np.interp(times, np.append(0.0, maturities), np.append(0.0, variance))
    total += mean * (np.maximum(times - maturities[-1], 0.0) - 0.05 * times)
    return np.maximum.accumulate(total) + 0.05 * mean * times


class StepFit(NamedTuple):
    level: float  # of the fee
    slope: float
    regular_yield: float
    cost: float  # the negative log-likelihood


def fit_steps(curve: ForwardCurve, ex_times: ExTimes) -> StepFit:
    """The fee and the regular yield that explain the steps best."""
    maturities = curve.maturities
    counts = np.searchsorted(ex_times.regular, maturities)
    # An expiry just after an ex-date hangs on its exact day, which may yet be wrong.
    since = maturities - np.append(-np.inf, ex_times.regular)[counts]
    skipped = since < np.minimum(_NEAR_YEARS, 0.5 * maturities)
    skipped[0] = False
    # A special dividend's interval says nothing of the fee or of the regular yield.
    special = curve.steps_with(ex_times.special) > 0
    return StepFit(*curve.fit_across(np.diff(counts), skipped, special))


def _fading(times: Floats) -> Floats:
    """The fee paid up to each time for a unit of slope."""
    return -_SLOPE_YEARS * np.expm1(-times / _SLOPE_YEARS)


@kernel
def _passed(ex_times: Floats, maturities: Floats, fading: float) -> tuple[Ints, Floats]:
    """For each schedule and expiry, the ex-dates passed, and the same less the calls' capture."""
    counts = np.empty((len(ex_times), len(maturities)), np.int64)
    shown = np.empty(counts.shape)
    for row in range(len(ex_times)):
        n = 0
        for j, maturity in enumerate(maturities):
            while n < ex_times.shape[1] and ex_times[row, n] < maturity:
                n += 1
            counts[row, j], shown[row, j] = n, n
            if n:
                since = maturity - ex_times[row, n - 1]
                shown[row, j] -= _CAPTURE * math.exp(-since * fading) * (1 - since / maturity)
    return counts, shown


@kernel
def _fit_steps(steps: Floats, counts: Floats) -> Floats:
    """Fit rise = −level·span − slope·fading − yield·count, for each row of counts.

    `steps` has the rows rise, span and fading, and all are in units of each step's noise. Errors
    follow Student's t with four degrees of freedom, fitted by reweighting. Two more observations,
    of no level and no slope, settle what the forwards leave open.
    """
    fitted = np.empty((len(counts), 4))
    for row in range(len(counts)):
        level = slope = paid = 0.0
        for n in range(7):
            # Normal equations in a = level, b = slope and c = yield. The first pass weighs alike.
            unlikely = 1.0
            aa = 1 / (_FEE_NOISE**2 + level * level / 4)
            bb = 1 / (_FEE_NOISE**2 + slope * slope / 4)
            cost = -math.log(aa * bb * _FEE_NOISE**4) if n == 6 else 0.0
            cc, ab, ac, bc, ay, by, cy = _YIELD_NOISE**-2, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for j in range(steps.shape[1]):
                y, a, b, c = -steps[0, j], steps[1, j], steps[2, j], counts[row, j]
                miss = y - level * a - slope * b - paid * c
                surprise = 1 + miss * miss / 4
                w = 1 / surprise if n else 1.0
                aa, ab, ac, ay = aa + w * a * a, ab + w * a * b, ac + w * a * c, ay + w * a * y
                bb, bc, by = bb + w * b * b, bc + w * b * c, by + w * b * y
                cc, cy = cc + w * c * c, cy + w * c * y
                unlikely *= surprise
                if unlikely > 1e200:
                    cost, unlikely = cost + math.log(unlikely), 1.0
            if n == 6:
                fitted[row, 0], fitted[row, 1], fitted[row, 2] = level, slope, paid
                fitted[row, 3] = 2.5 * (cost + math.log(unlikely))
                break
            bb, bc, by = bb - ab * ab / aa, bc - ab * ac / aa, by - ab * ay / aa
            cc, cy = cc - ac * ac / aa - bc * bc / bb, cy - ac * ay / aa - bc * by / bb
            paid = max(cy / cc, 0.0)  # a negative yield is none
            slope = (by - bc * paid) / bb
            level = (ay - ab * slope - ac * paid) / aa
    return fitted
