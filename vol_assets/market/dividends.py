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
from vol_assets.compiled import inlined, kernel
from vol_assets.market.rates import Curve
from vol_assets.market.robust import weighted_median
from vol_assets.market.terms import DAYS_PER_YEAR

# The fee is level + slope·e^(−t / _SLOPE_YEARS). The noise sizes are standard deviations a year.
_SLOPE_YEARS = 0.5
_FEE_NOISE = 0.01  # of the level and the slope, about zero
_YIELD_NOISE = 0.03  # of one regular dividend, about zero
_INTERVAL_NOISE = 0.004  # of one interval's fee about that curve
_PREMIUM_NOISE = 0.001  # of a forward, from the early-exercise premium taken out of it
_LEAST_STEP_NOISE = 1e-4  # in ln F, from one expiry to the next

_EVIDENCE = 2.0  # the log-likelihood that regular dividends must add
ODD_STEP = 4.0  # in standard deviations: a step that misses by more is a dividend of its own size
LARGE_DIVIDEND = 0.02  # as a yield
_USUAL_FEE = 0.03  # a year: a slower fall is never taken for a special dividend
_NEAR_YEARS = 10 / DAYS_PER_YEAR
_LEAST_SPECIAL = 0.004  # as a yield: a smaller fall off the schedule is left to the fee

_USUAL_YIELD = 0.003  # of one dividend
_CAPTURE = 0.6  # the chance that a call at the forward is in the money, given the usual skew
_CAPTURE_YEARS = 14 / DAYS_PER_YEAR  # the time scale on which its capture fades, at zero rate

FALL, SPAN, FADING, NOISE = range(4)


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
    def steps(self) -> Floats:
        """From each expiry to the next: rows of fall, span, fading fee and the fall's noise."""
        return _steps(self.maturities, self.levels, self.errors)

    def steps_with(self, ex_times: Floats) -> Ints:
        """How many of these dividends, in ascending order, go ex in each step."""
        passed = ex_times.searchsorted(self.maturities)
        return passed[1:] - passed[:-1]


class ExTimes(NamedTuple):
    """When dividends go ex. The regular ones share one yield, and each special has its own."""

    regular: Floats
    special: Floats


class StepFit(NamedTuple):
    level: float  # of the fee
    slope: float
    regular_yield: float
    cost: float  # the negative log-likelihood


NO_DIVIDENDS = ExTimes(np.empty(0), np.empty(0))


def schedule_costs(
    curve: ForwardCurve, ex_times: Floats, quarterly: Bools, special: Floats
) -> tuple[Floats, Floats, Ints]:
    """For each row of `ex_times`: its cost over that of no dividend, yield and counts by expiry.

    The forwards must still hold the calls' early-exercise premium, which a wrong schedule would
    bend its own way. A call at the money captures over half of a dividend paid on the eve of its
    expiry, so such a forward shows only the rest of the step. The capture fades as exercising
    gives up more of the option's life, and more interest on the strike. It fades more slowly
    for a larger dividend, so the fit is made again if it finds one.
    """
    pace = 1 / _CAPTURE_YEARS + max(float(curve.rates.rate(0.0)), 0.0) / _USUAL_YIELD
    steps, size = curve.steps.copy(), _USUAL_YIELD
    steps[NOISE, curve.steps_with(special) > 0] = np.inf
    for _ in range(2):
        counts, shown = _passed(ex_times, curve.maturities, pace * _USUAL_YIELD / size)
        shown = np.diff(np.vstack([shown, np.zeros(len(curve.maturities))]))
        yields, costs = _fit_steps(steps, shown).T[2:]
        if (size := yields[costs.argmin()]) < 2 * _USUAL_YIELD:
            break
    costs, yields = costs[:-1] - costs[-1] + _EVIDENCE, yields[:-1]
    # A large or infrequent dividend is regular only if it is seen twice, and whenever it is due.
    large = np.flatnonzero(yields > LARGE_DIVIDEND * quarterly)
    due = yields[large, None] * shown[large]
    missed = ((due > _LEAST_SPECIAL) & (steps[FALL] < 0.4 * due)).any(axis=1)
    costs[large[missed | (np.count_nonzero(np.diff(counts[large]), axis=1) < 2)]] = np.inf
    return costs, yields, counts


def is_isolated(pace: Floats) -> Bools:
    """Whether each step falls far faster than its neighbours. A borrow fee lowers all in turn."""
    padded = np.concatenate([[0.0], pace, [0.0]])
    return pace > 2 * np.maximum(padded[:-2], padded[2:])


def unscheduled_fall(curve: ForwardCurve, ex_times: ExTimes) -> tuple[float, float] | None:
    """The two maturities between which the forwards fall by a dividend that is not yet known."""
    regular, special = (curve.steps_with(times) for times in ex_times)
    falls = curve.steps[FALL] * (special == 0) - fit_steps(curve, ex_times).regular_yield * regular
    pace = falls / curve.steps[SPAN]
    steep = is_isolated(pace) & (pace > _USUAL_FEE)
    falls *= steep & (falls > np.maximum(ODD_STEP * curve.steps[NOISE], _LEAST_SPECIAL))
    # A regular dividend may be somewhat larger than the others without being a special one.
    falls *= (regular == 0) | (falls > LARGE_DIVIDEND)
    if not falls.any():
        return None
    return curve.maturities[falls.argmax()], curve.maturities[falls.argmax() + 1]


def fit_steps(curve: ForwardCurve, ex_times: ExTimes) -> StepFit:
    """The fee and the regular yield that explain the steps best."""
    steps, counts = _clear_steps(curve.steps, curve.maturities, *ex_times)
    return StepFit(*_fit_steps(steps, counts)[0].tolist())


@inlined
def fading(time: float) -> float:
    """The fee paid up to a time for a unit of slope."""
    return -_SLOPE_YEARS * math.expm1(-time / _SLOPE_YEARS)


@kernel
def _steps(maturities: Floats, levels: Floats, errors: Floats) -> Floats:
    steps, (jitter, close) = np.empty((4, len(levels) - 1)), np.zeros((2, len(levels) - 1))
    for j in range(len(levels) - 1):
        steps[FALL, j], steps[SPAN, j] = (
            levels[j] - levels[j + 1],
            maturities[j + 1] - maturities[j],
        )
        steps[FADING, j] = fading(maturities[j + 1]) - fading(maturities[j])
        # Expiries a week apart show how far from simultaneous the quotes were taken.
        jitter[j], close[j] = abs(steps[FALL, j]), steps[SPAN, j] < 8 / DAYS_PER_YEAR
    floor = max(weighted_median(jitter, close) if close.sum() > 2 else 0.0, _LEAST_STEP_NOISE)
    for j in range(len(levels) - 1):
        variance = floor**2 + (_INTERVAL_NOISE * steps[SPAN, j]) ** 2
        for end in range(j, j + 2):
            variance += errors[end] ** 2 + (_PREMIUM_NOISE * maturities[end]) ** 2
        steps[NOISE, j] = math.sqrt(variance)
    return steps


@kernel
def _clear_steps(
    steps: Floats, maturities: Floats, regular: Floats, special: Floats
) -> tuple[Floats, Floats]:
    """The steps that show the fee and the regular yield, and one row of the ex-dates in each.

    An expiry just after an ex-date hangs on its exact day, which may yet be wrong, so the steps to
    and from it are joined. A step with a special dividend is given no weight.
    """
    joined, counts, n = np.zeros(steps.shape), np.zeros((1, steps.shape[1])), 0
    for j in range(steps.shape[1]):
        start, end, is_near = maturities[j], maturities[j + 1], False
        for row in range(NOISE):
            joined[row, n] += steps[row, j]
        joined[NOISE, n] = math.hypot(joined[NOISE, n], steps[NOISE, j])
        for time in regular:
            counts[0, n] += start <= time < end
            is_near |= 0 < end - time < min(_NEAR_YEARS, 0.5 * end)
        for time in special:
            joined[NOISE, n] += math.inf if start <= time < end else 0.0
        n += not is_near
    for j in range(steps.shape[1]):
        joined[NOISE, j] = joined[NOISE, j] if joined[NOISE, j] > 0 else math.inf
    return joined, counts


@kernel
def _passed(ex_times: Floats, maturities: Floats, pace: float) -> tuple[Ints, Floats]:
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
                shown[row, j] -= _CAPTURE * math.exp(-since * pace) * (1 - since / maturity)
    return counts, shown


@kernel
def _fit_steps(steps: Floats, counts: Floats) -> Floats:
    """A `StepFit` of fall = level·span + slope·fading + yield·count, for each row of counts.

    Errors follow Student's t with four degrees of freedom, fitted by reweighting. Three more
    observations, of no level, no slope and no yield, settle what the forwards leave open.
    """
    fitted, precision = np.empty((len(counts), 4)), steps[NOISE] ** -2.0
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
                y, a, b, c = steps[FALL, j], steps[SPAN, j], steps[FADING, j], counts[row, j]
                miss = y - level * a - slope * b - paid * c
                surprise = 1 + 0.25 * miss * miss * precision[j]
                w = precision[j] / surprise if n else precision[j]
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
