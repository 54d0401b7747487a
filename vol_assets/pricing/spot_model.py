"""The early-exercise premium where the share itself is lognormal.

X is the share less its dividends, as in `escrowed`.
Before a large dividend, X has a far higher vol than the share, and a skew that the share lacks. So
a carry can ask for the spot model, in which the share is lognormal and drops by each dividend
(Vellekoop and Nieuwenhuis, "Efficient pricing of derivatives on assets with discrete dividends",
2006). Its vol is the one that gives Black's European price.
"""

import math

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import inlined, kernel, vector_kernel
from vol_assets.pricing.escrowed import REACH, TIE, lattice_dates, mean_positive_part
from vol_assets.simd.lanes import lane, splat

_SPOT_MODEL_STEPS = 120


@inlined
def otm_price(k: float, total_vol: float) -> float:
    """Black's out-of-the-money price over the forward, undiscounted, at k = ln(strike / F)."""
    d = (abs(k) / total_vol - 0.5 * total_vol) * math.sqrt(0.5)
    call = math.erfc(d) - math.exp(abs(k)) * math.erfc(d + total_vol * math.sqrt(0.5))
    return 0.5 * max(call, 0.0) * math.exp(min(k, 0.0))


@kernel
def spot_model_premiums(
    terms: Floats,
    maturity: Floats,
    curves: Floats,
    ex_times: Floats,
    dividends: Floats,
    refinement: float,
) -> Floats:
    """As `escrowed_premiums`. One step of Newton's method finds the share's vol."""
    found, steps = np.empty((5, len(maturity))), int(_SPOT_MODEL_STEPS * min(refinement, 3.0))
    dates = np.empty((5, 0))
    for i, expiry in enumerate(maturity):
        if i == 0 or expiry != maturity[i - 1]:
            dates = lattice_dates(expiry, steps, curves, ex_times, dividends)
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
            exercised += american[node] < payoff * (1 + TIE)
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
    centre = int((REACH + 1 + total_vol) * math.sqrt(steps / 3))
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
    return lane(mean_positive_part(splat(value), splat(change)), 0)
