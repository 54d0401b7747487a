"""The rate that American pairs show, and how far their prices follow the vol's term structure.

A put's premium is smaller where most of the variance comes late. Some market makers price that,
and some use one vol for an option's whole life. The term weight says which: at 1 variance accrues
as the at-the-money vols imply, and at 0 evenly. A wrong weight moves the forward, and so looks
much like a wrong rate. Puts a little in the money tell the two apart.
"""

from dataclasses import replace

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.market.discounts import RateReadings, readings, slopes_and_errors
from vol_assets.market.parity import Pairs
from vol_assets.pricing.carry import Carry

MID_NOISE = 0.12  # in half-spreads: the error that the mids of neighbouring pairs share
_PAIRS_THAT_COUNT = 6  # so a series weighs no more than this many independent pairs

# Standard deviations before the quotes are seen: the rate, its change in a year, and the weight.
_PRIOR = np.array([0.01, 0.005, 0.5])
_MODEL_ERROR = 0.001  # of a rate


def independent_share(pairs: Pairs) -> Floats:
    """How much of an independent observation each pair is."""
    return np.minimum(_PAIRS_THAT_COUNT / np.diff(pairs.bounds), 1.0)[pairs.run]


def read_american_rates(
    pairs: Pairs, misses: Floats, responses: Floats, carry: Carry, doubt: float
) -> tuple[float, RateReadings]:
    """The term weight and rates that would remove the `misses` of the model's call less put.

    The carry has a weight of 1. `responses` has three rows: how the model's call less put rises
    with the share's growth, the rate and the weight. `doubt` is added to each discount's error.
    """
    growth, rate, weight = responses
    new_weight = min(max(1 + _weight_step(pairs, misses, responses), 0.0), 1.0)
    misses = misses - (new_weight - 1) * weight
    # Each series' growth is free. Dividing by its response turns it into the level of a line.
    scale = np.maximum(growth / pairs.consensus(growth)[pairs.run], 0.05)
    scaled = replace(pairs, half_spread=pairs.half_spread / scale)
    level = scaled.consensus(misses / scale)[pairs.run]
    step, error = slopes_and_errors(scaled, rate / scale, misses / scale - level, MID_NOISE)
    maturities = pairs.maturity[pairs.first]
    found = step - np.log(carry.discount(maturities)) / maturities
    errors = np.sqrt(error**2 + (doubt / maturities) ** 2 + _MODEL_ERROR**2)
    return new_weight, readings(maturities, found, errors)


def _weight_step(pairs: Pairs, misses: Floats, responses: Floats) -> float:
    """The weight's part in a robust fit of it, a linear curve of rates and each series' growth."""
    growth, rate, weight = responses
    each_series = pairs.run[:, None] == np.arange(len(pairs.first))
    slope = rate * (pairs.maturity - pairs.maturity.mean())
    design = np.column_stack([growth[:, None] * each_series, rate, slope, weight])
    noise = MID_NOISE * pairs.half_spread
    design, misses = design / noise[:, None], misses / noise
    share = independent_share(pairs)
    prior = np.append(np.ones(len(pairs.first)), _PRIOR**-2)
    fitted = np.zeros(len(prior))
    for _ in range(5):
        weighted = design.T * share / (1 + (misses - design @ fitted) ** 2 / 4)
        fitted = np.linalg.solve(weighted @ design + np.diag(prior), weighted @ misses)
    return float(fitted[-1])
