"""The early-exercise premium of American options, with cash dividends and a growth curve.

The share is S(t) = X(t) + E(t). E is the value of the dividends still to go ex before expiry, and
X is lognormal with the forward as its mean at expiry (the escrowed-dividend model). The European
price is then Black's at the same vol, so the premium is all that needs a numerical method.

Both prices are taken on one trinomial lattice in the Brownian motion that drives X, and the
lattice's own error cancels in their difference. Variance accrues as the carry's at-the-money
variance does, so the lattice's dates are evenly spaced in that, plus every ex-dividend time.
Exercising only on those dates loses a part in proportion to the step, which Richardson's
extrapolation from two lattices gives back.

Before a large dividend, X has a far higher vol than the share, and a skew that the share lacks. So
a carry can ask for the spot model, in which the share is lognormal and drops by each dividend
(Vellekoop and Nieuwenhuis, "Efficient pricing of derivatives on assets with discrete dividends",
2006). Its vol is the one that gives Black's European price.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Bools, Floats
from vol_assets.compiled import inlined, kernel, vector_kernel
from vol_assets.pricing.carry import Carry
from vol_assets.pricing.inputs import call_flags, positive
from vol_assets.simd.functions import V, at_least, exp
from vol_assets.simd.lanes import DOUBLES, absolute, lane, load, splat, store, where

_REACH = 4.5  # standard deviations of the lattice on either side
_MARGIN = 3  # nodes beyond that
_MIN_STEPS = 32
_STEPS_PER_ROOT_YEAR = 80  # of the coarse lattice: the premium grows with maturity
_SPOT_MODEL_STEPS = 120
_TIE = 1e-9  # relative: holding for so little more than exercise gives is rounding


class Premium(NamedTuple):
    """American less European price, in today's money, and its derivatives in the forward."""

    value: Floats
    slope: Floats
    curvature: Floats
    exercised: Bools  # the option is best exercised now
    near_boundary: Bools  # that changes within one node of the coarse lattice


def early_exercise_premium(
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    vol: ArrayLike,
    is_call: ArrayLike,
    carry: Carry,
) -> Floats:
    """American less European price, in today's money. Arrays broadcast."""
    return lattice_premium(forward, strike, maturity, vol, is_call, carry).value


def lattice_premium(
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    vol: ArrayLike,
    is_call: ArrayLike,
    carry: Carry,
    refinement: int = 1,
) -> Premium:
    """The premium with its derivatives, from lattices of `refinement` times the usual steps."""
    forward, strike, vol, sign, maturity = np.broadcast_arrays(
        positive("forward", forward),
        positive("strike", strike),
        positive("vol", vol),
        np.where(call_flags(is_call), 1.0, -1.0),
        positive("maturity", maturity),
    )
    order = np.argsort(maturity, axis=None, kind="stable")  # one maturity shares one lattice
    terms = np.stack([each.ravel()[order] for each in (forward, strike, vol, sign)])
    found = np.empty((5, maturity.size))
    found[:, order] = sorted_premiums(terms, maturity.ravel()[order], carry, refinement)
    value, slope, curvature, coarse, fine = found.reshape(5, *maturity.shape)
    return Premium(value, slope, curvature, fine >= 2, coarse % 3 > 0)


def sorted_premiums(terms: Floats, maturity: Floats, carry: Carry, refinement: float) -> Floats:
    """`lattice_premium` with no checks, for ascending maturities.

    `terms` has the rows forward, strike, vol and sign. Returns rows of value, slope and curvature,
    then of exercise on the coarse and fine lattices.
    """
    arguments = *carry.arrays, float(refinement)
    if not (carry.spot_model and len(carry.ex_times)):
        return np.asarray(_escrowed(terms, maturity, *arguments))
    first = np.searchsorted(maturity, carry.ex_times[0], side="right")
    parts = (_escrowed, np.s_[:first]), (_spot_model, np.s_[first:])
    return np.hstack([price(terms[:, at].copy(), maturity[at], *arguments) for price, at in parts])


@kernel
def _escrowed(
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
def _lattice_dates(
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
def _mean_positive_part(value: V, change: V) -> V:
    """Mean of max(x, 0) over a cell in which x is linear, centred on `value`."""
    half = 0.5 * absolute(change)
    partly = (value + half) * (value + half) / (4.0 * half)
    return where(absolute(value) < half, partly, at_least(value, 0.0))


@inlined
def _width(vol: float, maturity: float) -> float:
    """Standard deviations on either side. A call's value lies further up at a high vol."""
    return _REACH + min(0.5 * math.ceil(2 * vol * math.sqrt(maturity)), _REACH)


@vector_kernel
def _final_odds(time: Floats, spacing: float, size: int) -> Floats:
    """The chance of ending on each node. What lies beyond the lattice counts for its edge."""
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
    level, value = work[0], work[1]
    last, centre, ratio = len(time) - 1, len(odds) // 2, exp(jump)

    # Dividing by the lattice's own drift keeps the forward exact at any vol.
    drift, convexity, per_year = splat(1.0), ratio + 1.0 / ratio - 2.0, 0.5 / spacing**2
    for n in range(last):
        drift *= 1.0 + convexity * (per_year * (time[n + 1] - time[n]))

    share = forward * exp(-float(centre) * jump)
    for j in range(len(odds)):
        store(level, (j, 0), share)
        final = share / drift
        payoff = _mean_positive_part(sign * (final - strike), final * jump)
        store(value, (j, 0), discount[last] * payoff)
        share *= ratio
    down = middle = up = splat(0.0)  # American less European, on the three middle nodes
    for j in range(1, len(odds) - 1):
        down -= odds[j] * load(value, (j - 1, 0))
        middle -= odds[j] * load(value, (j, 0))
        up -= odds[j] * load(value, (j + 1, 0))

    scale = cash = splat(0.0)
    for n in range(last - 1, -1, -1):
        p = per_year * (time[n + 1] - time[n])
        drift /= 1.0 + convexity * p
        scale = discount[n] * mean[n] * sign / drift
        cash = discount[n] * sign * (escrow[n] - dividend[n] - strike)
        moved = math.sqrt(time[n]) / spacing  # nodes in a standard deviation so far
        reach = min(int(width * moved) + _MARGIN, centre - 1)
        below, here = load(value, (centre - reach - 1, 0)), load(value, (centre - reach, 0))
        for j in range(centre - reach, centre + reach + 1):
            above = load(value, (j + 1, 0))
            held = p * (below + above) + (1 - 2 * p) * here
            store(value, (j, 0), at_least(held, scale * load(level, (j, 0)) + cash))
            below, here = here, above
        if dividend[n] > 0:
            # A call's last chance at the dividend puts a kink between the nodes. It is spread
            # over its cell, once the spot has had the time to move that far.
            cum_dividend, blur = cash + discount[n] * dividend[n], 0.5 * min(moved, 1.0)
            below = load(value, (centre - reach - 1, 0))
            for j in range(centre - reach, centre + reach + 1):
                here, paid = load(value, (j, 0)), scale * load(level, (j, 0))
                change = paid * (ratio - 1.0 / ratio) - load(value, (j + 1, 0)) + below
                gain = _mean_positive_part(paid + cum_dividend - here, blur * change)
                store(value, (j, 0), where(sign > 0.0, here + gain, here))
                below = here

    exercised = splat(0.0)
    for j in range(centre - 1, centre + 2):
        paid = scale * load(level, (j, 0)) + cash
        exercised += where(load(value, (j, 0)) < paid * (1 + _TIE), splat(1.0), 0.0)
    middle += load(value, (centre, 0))
    fall, rise = forward * (1.0 - 1.0 / ratio), forward * (ratio - 1.0)
    left = (middle - down - load(value, (centre - 1, 0))) / fall
    right = (up + load(value, (centre + 1, 0)) - middle) / rise
    bend = (right - left) / (fall + rise)
    store(options, (0, 0), middle)
    store(options, (1, 0), left + bend * fall)
    store(options, (2, 0), 2.0 * bend)
    store(options, (3, 0), exercised)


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
            dates = _lattice_dates(expiry, steps, curves, ex_times, dividends)
        size = 2 * (int(width * math.sqrt(expiry) / spacing) + _MARGIN) + 1
        odds, work = _final_odds(dates[0], spacing, size), np.empty((2, size, DOUBLES))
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


@inlined
def otm_price(k: float, total_vol: float) -> float:
    """Black's out-of-the-money price over the forward, undiscounted, at k = ln(strike / F)."""
    d = (abs(k) / total_vol - 0.5 * total_vol) * math.sqrt(0.5)
    call = math.erfc(d) - math.exp(abs(k)) * math.erfc(d + total_vol * math.sqrt(0.5))
    return 0.5 * max(call, 0.0) * math.exp(min(k, 0.0))


@kernel
def _spot_model(
    terms: Floats,
    maturity: Floats,
    curves: Floats,
    ex_times: Floats,
    dividends: Floats,
    refinement: float,
) -> Floats:
    """As `_escrowed`. Newton's method finds the share's vol from the lattice's European price."""
    found, steps = np.empty((5, len(maturity))), int(_SPOT_MODEL_STEPS * min(refinement, 3.0))
    dates = np.empty((5, 0))
    for i, expiry in enumerate(maturity):
        if i == 0 or expiry != maturity[i - 1]:
            dates = _lattice_dates(expiry, steps, curves, ex_times, dividends)
        forward, strike, sign = terms[0, i], terms[1, i], terms[3, i]
        time, discount, mean, escrow = dates[0], dates[1], dates[2], dates[3]
        gearing = 0.0  # the mean of (share / X)², by which X's variance exceeds the share's
        for n in range(1, len(time)):
            gearing += (1 + escrow[n] / (mean[n] * forward)) ** 2 * (time[n] - time[n - 1]) / expiry
        k, black_vol = math.log(strike / forward), terms[2, i] * math.sqrt(expiry)
        wanted, vol = otm_price(k, black_vol), black_vol / math.sqrt(gearing)
        vega = (otm_price(k, 1.01 * black_vol) - wanted) / 0.01
        outward = 1.0 if k >= 0 else -1.0
        european = _with_drops(forward, strike, outward, vol, steps, dates, False)[1]
        if wanted > 1e-7 and european > 0:
            step = math.log(wanted * forward * discount[-1] / european) * wanted / vega
            vol *= math.exp(min(max(step, -0.3), 0.3))
        american = _with_drops(forward, strike, sign, vol, steps, dates, True)
        held = _with_drops(forward, strike, sign, vol, steps, dates, False)
        spot, ratio = forward * mean[0] + escrow[0], math.exp(vol * math.sqrt(3 / steps))
        fall, rise = spot * (1 - 1 / ratio) / mean[0], spot * (ratio - 1) / mean[0]
        middle, exercised = american[1] - held[1], 0
        left, right = (
            (middle - american[0] + held[0]) / fall,
            (american[2] - held[2] - middle) / rise,
        )
        for node in range(3):
            payoff = sign * (spot * ratio ** (node - 1) - strike)
            exercised += american[node] < payoff * (1 + _TIE)
        bend = (right - left) / (fall + rise)
        found[0, i], found[1, i], found[2, i] = max(middle, 0.0), left + bend * fall, 2 * bend
        found[3, i] = found[4, i] = exercised
    return found


@vector_kernel
def _with_drops(
    forward: float,
    strike: float,
    sign: float,
    total_vol: float,
    steps: int,
    dates: Floats,
    american: bool,
) -> Floats:
    """An option's value today on the three middle nodes, if the share drops by each dividend."""
    time, discount, mean, escrow, dividend = dates[0], dates[1], dates[2], dates[3], dates[4]
    jump, last = total_vol * math.sqrt(3 / steps), len(time) - 1
    centre = int((_REACH + 1 + total_vol) * math.sqrt(steps / 3))
    level, value, new = np.empty(2 * centre + 1), np.empty(2 * centre + 1), np.empty(2 * centre + 1)
    for j in range(len(level)):
        level[j] = math.exp((j - centre) * jump)
        value[j] = discount[last] * _smoothed(
            sign * (forward * level[j] - strike), forward * level[j] * jump
        )
    for n in range(last - 1, -1, -1):
        p = (time[n + 1] - time[n]) / time[last] * steps / 3
        up = p / (1 + level[centre + 1])  # which keeps the mean exact
        share = forward * mean[n] + escrow[n] - dividend[n]
        floor = discount[n] * sign if american else 0.0
        new[0], new[-1] = value[0], value[-1]
        for j in range(1, len(level) - 1):
            new[j] = up * value[j + 1] + (p - up) * value[j - 1] + (1 - p) * value[j]
        for j in range(len(level)):
            value[j] = max(new[j], floor * (share * level[j] - strike))
        if dividend[n] > 0:  # each node takes the value of where it drops to, from a parabola
            cum_dividend = share + dividend[n]
            for j in range(len(level)):
                after = max((cum_dividend * level[j] - dividend[n]) / share, 1e-9)
                place = math.log(after) / jump + centre
                at = min(max(round(place), 1), len(level) - 2)
                slope = (value[at + 1] - value[at]) / (level[at + 1] - level[at])
                bend = slope - (value[at] - value[at - 1]) / (level[at] - level[at - 1])
                bend *= (abs(place - at) < 1) / (level[at + 1] - level[at - 1])
                new[j] = value[at] + (after - level[at]) * (slope + bend * (after - level[at + 1]))
            blur = min(math.sqrt(time[n] / time[last] * steps / 3), 1.0)
            for j in range(len(level)):
                gain = floor * (cum_dividend * level[j] - strike) - new[j]
                change = 0.5 * (new[min(j + 1, 2 * centre)] - new[max(j - 1, 0)])
                change = blur * (floor * cum_dividend * level[j] * jump - change)
                value[j] = new[j] + (_smoothed(gain, change) if floor > 0 else 0.0)
    return value[centre - 1 : centre + 2]


@inlined
def _smoothed(value: float, change: float) -> float:
    return lane(_mean_positive_part(splat(value), splat(change)), 0)
