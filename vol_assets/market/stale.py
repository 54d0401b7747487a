"""Stale quotes, found by how they sit among their neighbours and with no model of the smile.

Each test takes quotes sorted by strike within runs, and `bounds` marks off the runs.
"""

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.compiled import inlined, kernel

_NEIGHBOURS = 6
_MIN_NEIGHBOURS = 4
_ROUNDING = 1e-6  # of the strike: a smaller credit is none


@kernel
def not_monotonic(
    bounds: Ints, is_call: Bools, strike: Floats, bid: Floats, ask: Floats, weight: Floats
) -> Bools:
    """Quotes outside the heaviest subset that offers no vertical spread at an impossible price.

    A run holds one kind of option. Away from the money, its prices must fall, and by no more
    than the step in strike.
    """
    faulty = np.ones(len(strike), np.bool_)
    total, record = np.empty(len(strike)), np.empty(len(strike))
    parent = np.empty(len(strike), np.int64)
    for run in range(len(bounds) - 1):
        start, end = bounds[run], bounds[run + 1]
        best = start
        for i in range(start, end):
            carried, parent[i] = 0.0, -1
            for j in range(i - 1, start - 1, -1):
                if record[j] <= carried:
                    break
                dear, cheap = (j, i) if is_call[i] else (i, j)
                width = strike[i] - strike[j] + 1e-9
                sound = bid[cheap] <= ask[dear] and bid[dear] - ask[cheap] <= width
                if sound and total[j] > carried:
                    carried, parent[i] = total[j], j
            total[i] = carried + weight[i]
            if total[i] > total[best]:
                best = i
            record[i] = total[best]
        while best >= 0:
            faulty[best], best = False, parent[best]
    return faulty


@kernel
def ceilings(bounds: Ints, is_call: Bools, ask: Floats) -> Floats:
    """For each quote, the second lowest ask nearer the money. The lowest may be stale by itself.

    A run holds one kind of option, whose prices must fall away from the money.
    """
    found = np.empty(len(ask))
    for run in range(len(bounds) - 1):
        lowest = second = np.inf
        for n in range(bounds[run + 1] - bounds[run]):
            i = bounds[run] + n if is_call[bounds[run]] else bounds[run + 1] - 1 - n
            found[i] = second
            lowest, second = min(lowest, ask[i]), min(second, max(lowest, ask[i]))
    return found


@kernel
def _neighbours_band(
    i: int, start: int, end: int, x: Floats, vol: Floats, out: Bools, near: Ints, lines: Floats
) -> tuple[float, float]:
    """The vols that quote i's neighbours allow it, or NaN where it has too few.

    Each two neighbours draw a line. On a curved smile the chords pass on one side of the truth
    and the tangents on the other, so the middle half of the lines holds it.
    """
    count, left, right = 0, i - 1, i + 1
    while count < _NEIGHBOURS and (left >= start or right < end):
        if right >= end or (left >= start and i - left <= right - i):
            j, left = left, left - 1
        else:
            j, right = right, right + 1
        if not out[j]:
            near[count] = j
            count += 1
    if count < _MIN_NEIGHBOURS:
        return np.nan, np.nan
    n = 0
    for a in range(count):
        for b in range(a):
            p, q = near[a], near[b]
            value = vol[p] + (vol[q] - vol[p]) * (x[i] - x[p]) / (x[q] - x[p])
            slot = n
            while slot and lines[slot - 1] > value:
                lines[slot] = lines[slot - 1]
                slot -= 1
            lines[slot] = value
            n += 1
    low, high = lines[n // 4], lines[n - 1 - n // 4]
    margin = high - low
    sides = 0
    for a in range(count):
        sides += 1 if near[a] > i else -1
    if abs(sides) == count:  # at the end of a smile, all the lines miss on one side
        margin += 0.5 * abs(lines[n // 2] - vol[near[0]]) + margin
    return low - margin, high + margin


@inlined
def _is_between(
    i: int, start: int, end: int, x: Floats, vol: Floats, out: Bools, tolerance: float
) -> bool:
    """Whether quote i lies close to the chords of its nearest neighbours, as most quotes do."""
    for reach in 1, 2:
        left, right = i - reach, i + reach
        if left < start or right >= end or out[left] or out[right]:
            return False
        if abs(vol[i] - _chord(x, vol, left, i, right)) > 0.5 * tolerance * vol[i]:
            return False
    return True


@kernel
def off_smile(
    bounds: Ints, x: Floats, vol: Floats, bid_vol: Floats, ask_vol: Floats, tolerance: Floats
) -> Bools:
    """Quotes whose bid-ask range misses their neighbours' smile by over `tolerance` of their vol.

    The worst goes first and its neighbours are judged again, so one fault takes no others along.
    """
    faulty, miss = np.zeros(len(x), np.bool_), np.zeros(len(x))
    near, lines = np.empty(_NEIGHBOURS, np.int64), np.empty(_NEIGHBOURS**2)
    for run in range(len(bounds) - 1):
        start, end = bounds[run], bounds[run + 1]
        judge_from, judge_to = start, end
        while True:
            for i in range(judge_from, judge_to):
                miss[i] = 0.0
                if not faulty[i] and not _is_between(i, start, end, x, vol, faulty, tolerance[i]):
                    low, high = _neighbours_band(i, start, end, x, vol, faulty, near, lines)
                    gap = max(bid_vol[i] - high, low - ask_vol[i])
                    if gap > 0:
                        miss[i] = gap / (tolerance[i] * vol[i])
            worst = start
            for i in range(start, end):
                if miss[i] > miss[worst]:
                    worst = i
            if miss[worst] <= 1:
                break
            faulty[worst] = True
            judge_from = max(start, worst - 3 * _NEIGHBOURS)
            judge_to = min(end, worst + 3 * _NEIGHBOURS)
    return faulty


@kernel
def not_convex(
    bounds: Ints, strike: Floats, bid: Floats, ask: Floats, x: Floats, vol: Floats
) -> Bools:
    """From each butterfly that could be bought for a credit, the leg furthest from the smile.

    The prices of a run are of one kind. The cheapest wings for any body are corners of the asks'
    lower convex hull. The largest credit goes first, and the hull is then drawn again.
    """
    faulty = np.zeros(len(x), np.bool_)
    near, lines = np.empty(_NEIGHBOURS, np.int64), np.empty(_NEIGHBOURS**2)
    hull, legs = np.empty(len(x), np.int64), np.empty(3, np.int64)
    for run in range(len(bounds) - 1):
        start, end = bounds[run], bounds[run + 1]
        while True:
            n = 0
            for i in range(start, end):
                if not faulty[i]:
                    while n > 1 and ask[hull[n - 1]] >= _chord(
                        strike, ask, hull[n - 2], hull[n - 1], i
                    ):
                        n -= 1
                    hull[n], n = i, n + 1
            largest = 0.0
            for corner in range(n - 1):
                left, right = hull[corner], hull[corner + 1]
                for body in range(left + 1, right):
                    credit = (
                        bid[body]
                        - _chord(strike, ask, left, body, right)
                        - _ROUNDING * strike[body]
                    )
                    if credit > largest and not faulty[body]:
                        largest, legs[0], legs[1], legs[2] = credit, left, body, right
            if largest == 0:
                break
            culprit, furthest = legs[1], 0.0
            for leg in legs:
                low, high = _neighbours_band(leg, start, end, x, vol, faulty, near, lines)
                if abs(vol[leg] - 0.5 * (low + high)) > furthest:
                    culprit, furthest = leg, abs(vol[leg] - 0.5 * (low + high))
            faulty[culprit] = True
    return faulty


@inlined
def _chord(strike: Floats, price: Floats, left: int, body: int, right: int) -> float:
    share = (strike[right] - strike[body]) / (strike[right] - strike[left])
    return share * price[left] + (1 - share) * price[right]
