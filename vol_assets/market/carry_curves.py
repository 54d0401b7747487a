"""From a curve of forwards to the spot, dividends and growth that give them back exactly."""

import math

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import kernel
from vol_assets.market.dividends import NOISE, ODD_STEP, ExTimes, ForwardCurve, fading, fit_steps
from vol_assets.market.rates import Curve
from vol_assets.market.robust import median_of_three
from vol_assets.pricing.carry import Carry

HORIZON = 1.0  # years past the last expiry for which dividends are listed
_LEAST_YIELD = 1e-5
_LEAST_ACCRUAL = 0.05  # of variance in any interval, as a share of the mean


def knots(maturities: Floats, rates: Curve) -> Floats:
    """The times of a carry's curves: today, the expiries, the rates' tenors and two beyond."""
    beyond = maturities[-1] + HORIZON
    return np.array(sorted({0.0, *maturities.tolist(), *rates.tenors, beyond, beyond + 1}))


def european_carry(maturities: Floats, forwards: Floats, spot: float, rates: Curve) -> Carry:
    """Whatever the underlying pays is a yield, which goes on at its mean past the last expiry."""
    times = knots(maturities, rates)
    log_discount = -rates.rate(times) * times
    kept = np.log(forwards / spot) - rates.rate(maturities) * maturities
    known = np.concatenate([[0.0], maturities, times[-1:]])
    kept = np.concatenate([[0.0], kept, kept[-1:] * times[-1] / maturities[-1]])
    log_growth = np.interp(times, known, kept) - log_discount
    return Carry(spot, times, log_discount, log_growth, 0 * times, times)


def fit_carry(curve: ForwardCurve, ex_times: ExTimes, variance: Floats) -> Carry:
    """The carry of a share that pays cash. `variance` is at the money, for each maturity."""
    times = knots(curve.maturities, curve.rates)
    log_discount = -curve.rates.rate(times) * times
    level, slope, regular_yield, _ = fit_steps(curve, ex_times)
    when = np.sort(np.concatenate(ex_times))
    quoted = curve.maturities, curve.levels, curve.steps[NOISE]
    yields, residual = _yields(*quoted, level, slope, regular_yield, when, ex_times.special)
    # Past the last dividend that is listed, the regular ones go on as a continuous yield.
    regular = ex_times.regular
    later = regular_yield / (regular[-1] - regular[-2]) if len(regular) > 1 else 0.0
    when, yields = when[yields > _LEAST_YIELD], yields[yields > _LEAST_YIELD]
    spot, curves, dividends = _curves(
        times, log_discount, curve.maturities, residual, variance, level, slope, later, when, yields
    )
    return Carry(spot, times, log_discount, curves[0], curves[1], curves[2], when, dividends)


@kernel
def _yields(
    maturities: Floats,
    levels: Floats,
    noise: Floats,
    level: float,
    slope: float,
    regular_yield: float,
    when: Floats,
    special: Floats,
) -> tuple[Floats, Floats]:
    """Each dividend's yield, and the ln(spot) that each forward then implies.

    A special dividend takes the whole of what its step misses the fit by. Regular ones share it
    only if it is clear.
    """
    yields, residual = np.empty(len(when)), levels.copy()
    is_special = np.zeros(len(when), np.bool_)
    for i in range(len(when)):
        for time in special:
            is_special[i] |= time == when[i]
        yields[i] = 0.0 if is_special[i] else regular_yield
    for j, maturity in enumerate(maturities):
        residual[j] += level * maturity + slope * fading(maturity)
        for i in range(len(when)):
            residual[j] += yields[i] if when[i] < maturity else 0.0
    smooth = median_of_three(residual)
    for j in range(len(noise)):
        miss, n_all, n_special = smooth[j] - smooth[j + 1], 0, 0
        for i in range(len(when)):
            if maturities[j] <= when[i] < maturities[j + 1]:
                n_all, n_special = n_all + 1, n_special + is_special[i]
        for i in range(len(when)):
            takes = is_special[i] if n_special else abs(miss) > ODD_STEP * noise[j]
            if takes and maturities[j] <= when[i] < maturities[j + 1]:
                extra = max(miss / (n_special or n_all), -yields[i])
                yields[i] += extra
                for later in range(j + 1, len(residual)):
                    residual[later] += extra
    return yields, residual


@kernel
def _at(time: float, times: Floats, values: Floats) -> float:
    """Linear interpolation, flat beyond the ends."""
    for j in range(len(times) - 1):
        if times[j] < time <= times[j + 1]:
            share = (time - times[j]) / (times[j + 1] - times[j])
            return values[j] + share * (values[j + 1] - values[j])
    return values[0] if time <= times[0] else values[-1]


@kernel
def _curves(
    times: Floats,
    log_discount: Floats,
    maturities: Floats,
    residual: Floats,
    variance: Floats,
    level: float,
    slope: float,
    later_yield: float,
    when: Floats,
    yields: Floats,
) -> tuple[float, Floats, Floats]:
    """The spot; rows of log growth, basis and variance; and the cash dividends.

    What the fit leaves, such as a fee that changes, is growth too, but for its spikes.
    """
    smooth, variance = median_of_three(residual), median_of_three(variance)
    curves, last = np.zeros((3, len(times))), maturities[-1]
    mean_variance = variance[-1] / last
    for n in range(1, len(times)):
        time = times[n]
        fee = level * time + slope * fading(time) + later_yield * max(time - last - HORIZON, 0.0)
        left = _at(time, maturities, smooth)
        curves[0, n] = left - smooth[0] - fee - log_discount[n]
        curves[1, n] = _at(time, maturities, residual) - left
        total = _at(time, maturities, variance) + mean_variance * max(time - last, 0.0)
        total *= min(time / maturities[0], 1.0)
        least = _LEAST_ACCRUAL * mean_variance * (time - times[n - 1])
        curves[2, n] = max(total, curves[2, n - 1] + least)
    spot, dividends = math.exp(smooth[0]), np.empty(len(when))
    kept = spot
    for i in range(len(when)):
        dividends[i] = -kept * math.expm1(-yields[i]) * math.exp(_at(when[i], times, curves[0]))
        kept *= math.exp(-yields[i])
    return spot, curves, dividends
