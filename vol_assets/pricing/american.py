"""The early-exercise premium of American options, with cash dividends and a growth curve.

The share is S(t) = X(t) + E(t). E is the value of the dividends still to go ex before expiry, and
X is lognormal with the forward as its mean at expiry (the escrowed-dividend model). The European
price is then Black's at the same vol, so the premium is all that needs a numerical method.

Both prices are rolled back on one trinomial lattice in the Brownian motion that drives X, and the
lattice's own error cancels in their difference. Variance accrues as the carry's at-the-money
variance does, so the lattice's dates are evenly spaced in that, plus every ex-dividend time.
Exercising only on those dates loses a part in proportion to the step, which Richardson's
extrapolation from two lattices gives back.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.compiled import inlined, kernel, vector_kernel
from vol_assets.pricing.carry import Carry
from vol_assets.pricing.inputs import call_flags, flat, positive

_REACH = 4.5  # standard deviations of the lattice on either side
_MIN_STEPS = 32
_STEPS_PER_ROOT_YEAR = 80  # of the coarse lattice: the premium grows with maturity


def early_exercise_premium(
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    vol: ArrayLike,
    is_call: ArrayLike,
    carry: Carry,
) -> Floats:
    """American less European price, in today's money. Arrays broadcast.

    Neighbouring options of one maturity share their lattice dates, so sorted input is faster.
    """
    terms = (
        positive("forward", forward),
        positive("strike", strike),
        positive("maturity", maturity),
        positive("vol", vol),
        np.where(call_flags(is_call), 1.0, -1.0),
    )
    shape = np.broadcast_shapes(*(term.shape for term in terms))
    curves = np.stack([carry.times, carry.variance, carry.log_discount, carry.log_growth])
    arguments = (
        *(flat(term, shape) for term in terms),
        *(np.array(each, dtype=np.float64) for each in (curves, carry.ex_times, carry.dividends)),
    )
    return np.maximum(2 * _premiums(2, *arguments) - _premiums(1, *arguments), 0.0).reshape(shape)


@kernel
def _read(curves: Floats, known: int, value: float, wanted: int) -> float:
    """Row `wanted` of the curves, at the point where row `known` has `value`."""
    low, high = 0, curves.shape[1] - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if curves[known, middle] < value else (low, middle)
    share = (value - curves[known, low]) / (curves[known, high] - curves[known, low])
    return curves[wanted, low] + share * (curves[wanted, high] - curves[wanted, low])


@kernel
def _lattice_dates(
    maturity: float, steps: int, curves: Floats, ex_times: Floats, dividends: Floats
) -> Floats:
    """Rows of variance time, discount, mean of X over the forward, E (cum dividend) and dividend.

    Variance time runs from 0 to the maturity, in proportion to the variance that has accrued.
    """
    dates = np.zeros((5, steps + 1 + len(ex_times)))
    time, variance, log_discount, log_growth = np.arange(4)
    total = _read(curves, time, maturity, variance)
    count = paid = 0
    for n in range(steps + 1):
        now = _read(curves, variance, total * n / steps, time) if n < steps else maturity
        while paid < len(ex_times) and ex_times[paid] < now:
            dates[0, count], dates[4, count] = max(ex_times[paid], 0.0), dividends[paid]
            count, paid = count + 1, paid + 1
        dates[0, count] = now
        count += 1
    for n in range(count):
        now = dates[0, n]
        dates[0, n] = maturity * _read(curves, time, now, variance) / total
        dates[1, n] = math.exp(_read(curves, time, now, log_discount))
        dates[2, n] = math.exp(_read(curves, time, now, log_growth))
    final, owed = dates[2, count - 1], 0.0
    for n in range(count - 1, -1, -1):
        owed += dates[4, n] / dates[2, n]
        dates[3, n] = owed * dates[2, n]
        dates[2, n] /= final
    return dates[:, :count]


@inlined
def _mean_positive_part(value: float, change: float) -> float:
    """Mean of max(x, 0) over a cell in which x is linear, centred on `value`."""
    half = 0.5 * abs(change)
    if abs(value) >= half:
        return max(value, 0.0)
    return (value + half) ** 2 / (4 * half)


@vector_kernel
def _roll_back(
    forward: float, strike: float, vol: float, sign: float, spacing: float, dates: Floats
) -> float:
    """One option's premium. Values on the lattice are discounted to today."""
    time, discount, mean, escrow, dividend = dates[0], dates[1], dates[2], dates[3], dates[4]
    last, jump = len(time) - 1, vol * spacing
    deviation = math.sqrt(time[last])
    centre = int((_REACH + min(vol * deviation, _REACH)) * deviation / spacing) + 2
    size = 2 * centre + 1
    work = np.empty((5, size))
    level, european, american, next_european, next_american = (
        work[0], work[1], work[2], work[3], work[4]
    )  # fmt: skip
    level[0], ratio = math.exp(-jump * centre), math.exp(jump)
    for j in range(1, size):
        level[j] = level[j - 1] * ratio

    # Dividing by the lattice's own drift keeps the forward exact at any vol.
    drift, convexity, per_year = 1.0, ratio + 1 / ratio - 2, 0.5 / spacing**2
    for n in range(last):
        drift *= 1 + convexity * per_year * (time[n + 1] - time[n])

    for j in range(size):
        share = forward * level[j] / drift
        payoff = discount[last] * _mean_positive_part(sign * (share - strike), share * jump)
        european[j] = american[j] = next_european[j] = next_american[j] = payoff

    for n in range(last - 1, -1, -1):
        p = per_year * (time[n + 1] - time[n])
        drift /= 1 + convexity * p
        scale = sign * discount[n] * forward * mean[n] / drift
        cash = sign * discount[n] * (escrow[n] - dividend[n] - strike)
        for j in range(size - 2):
            stay = 1 - 2 * p
            next_european[j + 1] = p * (european[j] + european[j + 2]) + stay * european[j + 1]
            held = p * (american[j] + american[j + 2]) + stay * american[j + 1]
            next_american[j + 1] = max(held, scale * level[j + 1] + cash)
        european, next_european = next_european, european
        if dividend[n] > 0 and sign > 0:
            # A call's last chance at the dividend puts a kink between the nodes. It is spread
            # over its cell, once the spot has had the time to move that far.
            cash += discount[n] * dividend[n]
            blur = 0.5 * min(math.sqrt(time[n]) / spacing, 1.0)
            for j in range(size - 2):
                gain = scale * level[j + 1] + cash - next_american[j + 1]
                change = scale * (level[j + 2] - level[j]) - next_american[j + 2] + next_american[j]
                american[j + 1] = next_american[j + 1] + _mean_positive_part(gain, blur * change)
        else:
            american, next_american = next_american, american
    return american[centre] - european[centre]


@kernel
def _premiums(
    refinement: int,
    forward: Floats,
    strike: Floats,
    maturity: Floats,
    vol: Floats,
    sign: Floats,
    curves: Floats,
    ex_times: Floats,
    dividends: Floats,
) -> Floats:
    premiums = np.empty(len(strike))
    i = 0
    while i < len(strike):
        expiry = maturity[i]
        steps = refinement * max(_MIN_STEPS, int(_STEPS_PER_ROOT_YEAR * math.sqrt(expiry)))
        spacing = math.sqrt(3 * expiry / steps)  # matches the normal's fourth moment
        dates = _lattice_dates(expiry, steps, curves, ex_times, dividends)
        while i < len(strike) and maturity[i] == expiry:
            premiums[i] = _roll_back(forward[i], strike[i], vol[i], sign[i], spacing, dates)
            i += 1
    return premiums
