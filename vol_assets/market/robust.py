"""Averages and lines that a few stale quotes cannot move. `bounds` marks off runs of values."""

import math

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import kernel

_LINE_PASSES = 12
_LEAST_SCATTER = 0.02  # in half-spreads


@kernel
def weighted_median(values: Floats, weights: Floats) -> float:
    """The least value that has half of the weight at or below it. NaN if there are none."""
    half = 0.0
    for weight in weights:
        half += 0.5 * weight
    low, high, start = -math.inf, math.inf, 0
    while True:
        # Any value still between the bounds will do as the next guess.
        guess, start = math.nan, (start + 1 + int(0.618 * len(values))) % max(len(values), 1)
        for n in range(len(values)):
            value = values[start + n - len(values)]
            if low < value < high:
                guess = value
                break
        if math.isnan(guess):
            return high if high < math.inf else math.nan
        below = 0.0
        for i in range(len(values)):
            below += weights[i] if values[i] <= guess else 0.0
        low, high = (low, guess) if below >= half else (guess, high)


@kernel
def robust_means(bounds: Ints, values: Floats, weights: Floats, reach: Floats) -> Floats:
    """For each run, the weighted mean of the values within twice their reach of the median."""
    means = np.empty(len(bounds) - 1)
    for run in range(len(means)):
        start, end = bounds[run], bounds[run + 1]
        median = weighted_median(values[start:end], weights[start:end])
        total = mass = 0.0
        for i in range(start, end):
            distance = (values[i] - median) / (2 * reach[i])
            closeness = max(1 - distance * distance, 0.0)
            total += weights[i] * closeness * closeness * values[i]
            mass += weights[i] * closeness * closeness
        means[run] = total / mass
    return means


@kernel
def robust_slopes(bounds: Ints, x: Floats, y: Floats, half_spread: Floats) -> Floats:
    """Each run's line through y against x, with Cauchy errors in proportion to the half-spreads.

    Returns three rows: the slope, the slope that would move a typical y by its half-spread, and
    the scatter about the line in half-spreads.
    """
    found = np.empty((3, len(bounds) - 1))
    for run in range(len(bounds) - 1):
        start, end = bounds[run], bounds[run + 1]
        level, slope, scatter, leverage = 0.0, 0.0, 1.0, 0.0
        for n in range(_LINE_PASSES):
            trusted = misses = s = sx = sy = sxx = sxy = 0.0
            for i in range(start, end):
                precision = 1 / (half_spread[i] * half_spread[i])
                error = y[i] - level - slope * x[i]
                miss = error * error * precision
                trust = 1 / (1 + miss / (scatter * scatter))
                weight = trust * precision
                trusted, misses = trusted + trust, misses + trust * miss
                s, sx, sy = s + weight, sx + weight * x[i], sy + weight * y[i]
                sxx, sxy = sxx + weight * x[i] * x[i], sxy + weight * x[i] * y[i]
            leverage = max(sxx - sx * sx / s, 1e-300)
            slope = (sxy - sx * sy / s) / leverage
            level, leverage = (sy - slope * sx) / s, leverage / trusted
            if n > 2:  # the line settles before the scatter may grow to take in stale quotes
                scatter = max(math.sqrt(misses / trusted), _LEAST_SCATTER)
        found[0, run], found[1, run], found[2, run] = slope, 1 / math.sqrt(leverage), scatter
    return found


@kernel
def median_of_three(values: Floats) -> Floats:
    """Each value's median with its two neighbours, which removes spikes and keeps steps."""
    smooth = np.empty(len(values))
    for i, value in enumerate(values):
        before, after = values[max(i - 1, 0)], values[min(i + 1, len(values) - 1)]
        smooth[i] = min(max(value, min(before, after)), max(before, after))
    return smooth
