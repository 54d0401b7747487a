"""The early-exercise premium in the escrowed-dividend model, on a trinomial lattice.

The share is S(t) = X(t) + E(t). E is the value of the dividends still to go ex before expiry, and
X is lognormal with the forward as its mean at expiry (the escrowed-dividend model). The European
price is then Black's at the same vol, so the premium is all that needs a numerical method.

Both prices are taken on one trinomial lattice in the Brownian motion that drives X, and the
lattice's own error cancels in their difference. Variance accrues as the carry's at-the-money
variance does, so the lattice's dates are evenly spaced in that, plus every ex-dividend time.
Exercising only on those dates loses a part in proportion to the step, which Richardson's
extrapolation from two lattices gives back.
"""

import math

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import inlined, kernel, vector_kernel
from vol_assets.simd.functions import V, at_least, exp
from vol_assets.simd.lanes import DOUBLES, absolute, load, splat, store, where

REACH = 4.5  # standard deviations of the lattice on either side
_MARGIN = 3  # nodes beyond that
_MIN_STEPS = 32
_STEPS_PER_ROOT_YEAR = 80  # of the coarse lattice: the premium grows with maturity
TIE = 1e-9  # relative: holding for so little more than exercise gives is rounding


@kernel
def escrowed_premiums(
    terms: Floats,
    maturity: Floats,
    curves: Floats,
    ex_times: Floats,
    dividends: Floats,
    refinement: float,
) -> Floats:
    coarse = _premiums(refinement, 1, terms, maturity, curves, ex_times, dividends)
    fine = _premiums(refinement, 2, terms, maturity, curves, ex_times, dividends)
    found = np.empty((5, len(maturity)))
    for i in range(len(maturity)):
        for row in range(3):
            found[row, i] = 2 * fine[row, i] - coarse[row, i]
        found[0, i], found[3, i], found[4, i] = max(found[0, i], 0.0), coarse[3, i], fine[3, i]
    return found


@inlined
def _between(curves: Floats, knot: int, known: int, value: float, wanted: int) -> float:
    """Row `wanted` of the curves where row `known` has `value`, on the line from this knot."""
    share = (value - curves[known, knot]) / (curves[known, knot + 1] - curves[known, knot])
    return curves[wanted, knot] + share * (curves[wanted, knot + 1] - curves[wanted, knot])


@kernel
def lattice_dates(
    maturity: float, steps: int, curves: Floats, ex_times: Floats, dividends: Floats
) -> Floats:
    """Rows of variance time, discount, mean of X over the forward, E (cum dividend) and dividend.

    Variance time runs from 0 to the maturity, in proportion to the variance that has accrued.
    """
    dates = np.zeros((5, steps + 1 + len(ex_times)))
    time, variance, log_discount, log_growth = 0, 1, 2, 3
    knot = 0
    while knot < curves.shape[1] - 2 and curves[time, knot + 1] < maturity:
        knot += 1
    total = _between(curves, knot, time, maturity, variance)
    count = paid = knot = 0
    for n in range(steps + 1):
        now, accrued = maturity, total * n / steps
        if n < steps:
            while knot < curves.shape[1] - 2 and curves[variance, knot + 1] < accrued:
                knot += 1
            now = _between(curves, knot, variance, accrued, time)
        while paid < len(ex_times) and ex_times[paid] < now:
            dates[0, count], dates[4, count] = max(ex_times[paid], 0.0), dividends[paid]
            count, paid = count + 1, paid + 1
        dates[0, count] = now
        count += 1
    knot = 0
    for n in range(count):
        now = dates[0, n]
        while knot < curves.shape[1] - 2 and curves[time, knot + 1] < now:
            knot += 1
        dates[0, n] = maturity * _between(curves, knot, time, now, variance) / total
        dates[1, n] = math.exp(_between(curves, knot, time, now, log_discount))
        dates[2, n] = math.exp(_between(curves, knot, time, now, log_growth))
    final, owed = dates[2, count - 1], 0.0
    for n in range(count - 1, -1, -1):
        owed += dates[4, n] / dates[2, n]
        dates[3, n] = owed * dates[2, n]
        dates[2, n] /= final
    return dates[:, :count]


@inlined
def mean_positive_part(value: V, change: V) -> V:
    """Mean of max(x, 0) over a cell in which x is linear, centred on `value`."""
    half = 0.5 * absolute(change)
    partly = (value + half) * (value + half) / (4.0 * half)
    return where(absolute(value) < half, partly, at_least(value, 0.0))


@inlined
def _width(vol: float, maturity: float) -> float:
    """Standard deviations on either side. A call's value lies further up at a high vol."""
    return REACH + min(0.5 * math.ceil(2 * vol * math.sqrt(maturity)), REACH)


@kernel
def _final_odds(time: Floats, spacing: float, size: int) -> Floats:
    """The chance of ending on each node. What lies beyond the lattice counts for its edge.

    With its sums free to reorder, a fresh compilation and a cached one would round differently.
    """
    odds = np.zeros((2, size))
    odds[0, size // 2] = 1.0
    for n in range(len(time) - 1):
        p, old, new = 0.5 * (time[n + 1] - time[n]) / spacing**2, n % 2, 1 - n % 2
        for j in range(size - 2):
            odds[new, j + 1] = (
                p * (odds[old, j] + odds[old, j + 2]) + (1 - 2 * p) * odds[old, j + 1]
            )
    final, beyond = odds[(len(time) - 1) % 2], 1.0
    for j in range(size):
        beyond -= final[j]
    final[1] += 0.5 * beyond
    final[size - 2] += 0.5 * beyond
    return final


@vector_kernel
def _roll_back(
    options: Floats, spacing: float, width: float, dates: Floats, odds: Floats, work: Floats
) -> None:
    """Price options of one maturity, one in each lane. Values are discounted to today.

    The rows of `options` are forward, strike, vol and sign. They are replaced by the premium, its
    two derivatives, and how many of the three middle nodes are exercised today.
    """
    forward, strike = load(options, (0, 0)), load(options, (1, 0))
    jump, sign = spacing * load(options, (2, 0)), load(options, (3, 0))
    time, discount, mean, escrow, dividend = dates[0], dates[1], dates[2], dates[3], dates[4]
    level, value = work[: len(odds) * DOUBLES], work[len(odds) * DOUBLES :]
    last, centre, ratio = len(time) - 1, len(odds) // 2, exp(jump)

    # Dividing by the lattice's own drift keeps the forward exact at any vol.
    drift, convexity, per_year = splat(1.0), ratio + 1.0 / ratio - 2.0, 0.5 / spacing**2
    for n in range(last):
        drift *= 1.0 + convexity * (per_year * (time[n + 1] - time[n]))

    share = forward * exp(-float(centre) * jump)
    for j in range(len(odds)):
        store(level, DOUBLES * j, share)
        final = share / drift
        payoff = mean_positive_part(sign * (final - strike), final * jump)
        store(value, DOUBLES * j, discount[last] * payoff)
        share *= ratio
    down = middle = up = splat(0.0)  # American less European, on the three middle nodes
    for j in range(1, len(odds) - 1):
        down -= odds[j] * load(value, DOUBLES * (j - 1))
        middle -= odds[j] * load(value, DOUBLES * j)
        up -= odds[j] * load(value, DOUBLES * (j + 1))

    scale = cash = splat(0.0)
    for n in range(last - 1, -1, -1):
        p = per_year * (time[n + 1] - time[n])
        drift /= 1.0 + convexity * p
        scale = discount[n] * mean[n] * sign / drift
        cash = discount[n] * sign * (escrow[n] - dividend[n] - strike)
        moved = math.sqrt(time[n]) / spacing  # nodes in a standard deviation so far
        reach = min(int(width * moved) + _MARGIN, centre - 1)
        below, here = (
            load(value, DOUBLES * (centre - reach - 1)),
            load(value, DOUBLES * (centre - reach)),
        )
        for j in range(centre - reach, centre + reach + 1):
            above = load(value, DOUBLES * (j + 1))
            held = p * (below + above) + (1 - 2 * p) * here
            store(value, DOUBLES * j, at_least(held, scale * load(level, DOUBLES * j) + cash))
            below, here = here, above
        if dividend[n] > 0:
            # A call's last chance at the dividend puts a kink between the nodes. It is spread
            # over its cell, once the spot has had the time to move that far.
            cum_dividend, blur = cash + discount[n] * dividend[n], 0.5 * min(moved, 1.0)
            below = load(value, DOUBLES * (centre - reach - 1))
            for j in range(centre - reach, centre + reach + 1):
                here, paid = load(value, DOUBLES * j), scale * load(level, DOUBLES * j)
                change = paid * (ratio - 1.0 / ratio) - load(value, DOUBLES * (j + 1)) + below
                gain = mean_positive_part(paid + cum_dividend - here, blur * change)
                store(value, DOUBLES * j, where(sign > 0.0, here + gain, here))
                below = here

    exercised = splat(0.0)
    for j in range(centre - 1, centre + 2):
        paid = scale * load(level, DOUBLES * j) + cash
        exercised += where(load(value, DOUBLES * j) < paid * (1 + TIE), splat(1.0), 0.0)
    middle += load(value, DOUBLES * centre)
    fall, rise = forward * (1.0 - 1.0 / ratio), forward * (ratio - 1.0)
    left = (middle - down - load(value, DOUBLES * (centre - 1))) / fall
    right = (up + load(value, DOUBLES * (centre + 1)) - middle) / rise
    bend = (right - left) / (fall + rise)
    store(options, (0, 0), middle)
    store(options, (1, 0), left + bend * fall)
    store(options, (2, 0), 2.0 * bend)
    store(options, (3, 0), exercised)


@inlined
def _aligned(size: int) -> Floats:
    """An empty array whose vectors each lie within one line of the processor's cache."""
    spare = np.empty(size + DOUBLES)
    return spare[-(np.int64(spare.ctypes.data) // 8) % DOUBLES :]


@kernel
def _premiums(
    refinement: float,
    doubling: int,
    terms: Floats,
    maturity: Floats,
    curves: Floats,
    ex_times: Floats,
    dividends: Floats,
) -> Floats:
    """`_roll_back` over any options: `terms` has its four rows, and so has the result."""
    out, lanes, vol = np.empty(terms.shape), np.empty((4, DOUBLES)), terms[2]
    start, dates = 0, np.empty((5, 0))
    while start < len(maturity):
        expiry, width, end = maturity[start], _width(vol[start], maturity[start]), start + 1
        while end < len(maturity) and maturity[end] == expiry and _width(vol[end], expiry) == width:
            end += 1
        usual = max(_MIN_STEPS, int(_STEPS_PER_ROOT_YEAR * math.sqrt(expiry)))
        steps = doubling * int(refinement * usual)
        spacing = math.sqrt(3 * expiry / steps)  # matches the normal's fourth moment
        if start == 0 or maturity[start - 1] != expiry:
            dates = lattice_dates(expiry, steps, curves, ex_times, dividends)
        size = 2 * (int(width * math.sqrt(expiry) / spacing) + _MARGIN) + 1
        odds, work = _final_odds(dates[0], spacing, size), _aligned(2 * size * DOUBLES)
        for first in range(start, end, DOUBLES):
            for row in range(4):
                for n in range(DOUBLES):
                    lanes[row, n] = terms[row, min(first + n, end - 1)]
            _roll_back(lanes, spacing, width, dates, odds, work)
            for row in range(4):
                for n in range(min(DOUBLES, end - first)):
                    out[row, first + n] = lanes[row, n]
        start = end
    return out
