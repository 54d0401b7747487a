"""Early-exercise premiums of quotes, and the European prices behind American ones.

A premium depends on the vol, which depends on the price less the premium, so the two are iterated.
This is de-Americanisation (Burkovska and others, 2018, arXiv:1611.06181).
"""

import math

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints, run_bounds
from vol_assets.compiled import kernel
from vol_assets.pricing.american import sorted_premiums
from vol_assets.pricing.black import invert, otm_prices
from vol_assets.pricing.carry import Carry

_LEAST_FEE = 0.001  # in standard deviations to expiry: a call is never exercised for less
_MOST_PASSES = 16
_SHARE_TOLERANCE = 3e-4
ROUGH = 0.25  # the share of the usual steps in a lattice that gives a first estimate
_ROUGH_ENOUGH = 2e-4  # as a share of the price: the first estimate of a smaller premium stands
_SMALL = 0.002  # keeps the logarithm of a vanishing premium finite
_NODE_SPACING = 0.5  # in asinh(standard deviations from the forward)
_MANY_QUOTES = 5000  # a smaller chain can afford closer nodes
RUNS_APART = 100.0  # in ln(strike / forward): runs laid out on one axis interpolate in one call
_SMOOTH_SHARE = 0.85  # below this, immediate exercise is near, and the share has a kink


def premiums(carry: Carry, options: Floats, is_call: Bools, refinement: float) -> Floats:
    """Rows of the premium and its slope in the forward.

    `options` has the rows forward, strike, maturity and vol, and its maturities ascend.
    """
    chosen, terms = _may_be_exercised(*options, is_call, *carry.arrays[:2])
    found = np.zeros((2, len(is_call)))
    found[:, chosen] = sorted_premiums(terms, options[2, chosen], carry, refinement)[:2]
    return found


@kernel
def _may_be_exercised(
    forward: Floats,
    strike: Floats,
    maturities: Floats,
    vol: Floats,
    is_call: Bools,
    curves: Floats,
    ex_times: Floats,
) -> tuple[Ints, Floats]:
    """The positions of the options that need the lattice, and their terms for it."""
    chosen, count, knot, earned = np.empty(len(strike), np.int64), 0, 0, 0.0
    for i, maturity in enumerate(maturities):
        # A call is exercised only for a dividend, or if the share earns more than cash does.
        while knot < curves.shape[1] - 1 and curves[0, knot] < maturity:
            interest = curves[2, knot] - curves[2, knot + 1]
            fee = interest - curves[3, knot + 1] + curves[3, knot]
            knot, earned = knot + 1, earned + max(fee - min(interest, 0.0), 0.0)
        pays = len(ex_times) > 0 and ex_times[0] < maturity
        pays |= earned > _LEAST_FEE * vol[i] * math.sqrt(maturity)
        if vol[i] > 0 and (pays or not is_call[i]):
            chosen[count], count = i, count + 1
    terms = np.empty((4, count))
    for n in range(count):
        i = chosen[n]
        terms[0, n], terms[1, n], terms[2, n] = forward[i], strike[i], vol[i]
        terms[3, n] = 1.0 if is_call[i] else -1.0
    return chosen[:count], terms


def european_shares(
    carry: Carry, maturity: Floats, side: Ints, k: Floats, quoted_total_vol: Floats
) -> Floats:
    """The share of each out-of-the-money American price that is not early-exercise premium.

    `side` labels runs of one expiry and kind, sorted by k = ln(strike / forward). The premium's
    share has a smooth logarithm, so it is solved at a few quotes of each run and interpolated.
    """
    if not len(k):
        return np.ones(0)
    distance = np.arcsinh(k / quoted_total_vol)
    cell = (
        np.floor(distance / (_NODE_SPACING * np.clip(len(k) / _MANY_QUOTES, 0.4, 1.0)))
        + 1000 * side
    )
    is_node = np.zeros(len(k), dtype=bool)
    is_node[run_bounds(cell)[:-1]] = is_node[run_bounds(side)[1:] - 1] = True
    axis = k + RUNS_APART * side
    solved = _solve_shares(carry, maturity[is_node], k[is_node], quoted_total_vol[is_node])
    shares = 1 + _SMALL - np.exp(np.interp(axis, axis[is_node], np.log(1 + _SMALL - solved)))
    if (kinked := (shares < _SMOOTH_SHARE) & ~is_node).any():
        shares[kinked] = _solve_shares(carry, maturity[kinked], k[kinked], quoted_total_vol[kinked])
    return shares


def _solve_shares(carry: Carry, maturity: Floats, k: Floats, total_vol: Floats) -> Floats:
    forward, discount = carry.forward(maturity), carry.discount(maturity)
    price, share = otm_prices(k, total_vol), np.ones(len(k))
    at = np.flatnonzero(price > 0)
    total_vol = total_vol[at]
    for n in range(_MOST_PASSES):
        vol = total_vol / np.sqrt(maturity[at])
        options = np.array([forward[at], forward[at] * np.exp(k[at]), maturity[at], vol])
        premium = premiums(carry, options, k[at] >= 0, 1.0 if n else ROUGH)[0]
        european = share[at] * price[at]
        found = european / (european + premium / (discount[at] * forward[at]))
        # The smaller the share, the more of each step is still to come.
        moving = np.abs(found - share[at]) * (1.1 - found) > _SHARE_TOLERANCE
        moving |= (n == 0) & (found < 1 - _ROUGH_ENOUGH)
        share[at], at = found, at[moving & (found > 0.01)]
        if not len(at):
            break
        total_vol = invert(k[at], np.log(share[at] * price[at]))[0]
    return share
