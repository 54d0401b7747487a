"""From out-of-the-money American prices to the European prices behind them."""

import numpy as np
from numpy.polynomial import chebyshev

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.market.premiums import CALL, PUT, step_premiums
from vol_assets.market.quotes import run_bounds
from vol_assets.market.robust import median_of_three
from vol_assets.pricing.black import black_price
from vol_assets.pricing.carry import Carry

_MAX_PASSES = 16
_SHARE_TOLERANCE = 3e-4  # of the price
_SMOOTH_SHARE = 0.7  # below this, immediate exercise is near
_NODES = chebyshev.chebpts2(7)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))


def european_share(
    side: Ints,
    forward: Floats,
    strike: Floats,
    maturity: Floats,
    quoted_vol: Floats,
    is_call: Bools,
    carry: Carry,
) -> Floats:
    """The share of each out-of-the-money American price that is not early-exercise premium.

    `side` labels runs of one series and kind, sorted by strike, and `quoted_vol` is the Black
    vol of the American price. The share is smooth in strike, so it is solved at a few Chebyshev
    nodes of each run, on a smile that a running median has rid of stray quotes. A run that
    nears immediate exercise has a kink, and is solved quote by quote.
    """
    bounds = run_bounds(side)
    first, last = bounds[:-1], bounds[1:] - 1
    run = np.repeat(np.arange(len(first)), np.diff(bounds))
    smooth_vol = median_of_three(quoted_vol)
    smooth_vol[first], smooth_vol[last] = quoted_vol[first], quoted_vol[last]
    # Distance from the money, in a measure that gives the far wings few nodes.
    inner = np.where(is_call[first], first, last)
    deviation = quoted_vol[inner] * np.sqrt(maturity[inner])
    distance = np.arcsinh(np.log(strike / forward) / deviation[run])
    centre = 0.5 * (distance[first] + distance[last])
    radius = np.maximum(0.5 * (distance[last] - distance[first]), 1e-9)
    position = ((distance - centre[run]) / radius[run]).clip(-1, 1)

    node_run = np.repeat(np.arange(len(first)), len(_NODES))
    node = np.tile(_NODES, len(first))
    # Runs laid three apart on one axis interpolate in one call.
    at = (node + 3 * node_run).clip(*((position + 3 * run)[end][node_run] for end in (first, last)))
    vol = np.interp(at, position + 3 * run, smooth_vol)
    owner, node_distance = first[node_run], centre[node_run] + radius[node_run] * node
    node_strike = forward[owner] * np.exp(deviation[node_run] * np.sinh(node_distance))
    node_strike = node_strike.clip(strike[owner], strike[last][node_run])
    share = _solve_shares(forward[owner], node_strike, maturity[owner], vol, carry)
    coefficients = share.reshape(-1, len(_NODES)) @ _TO_COEFFICIENTS.T
    shares = chebyshev.chebval(position, coefficients[run].T, tensor=False).clip(max=1.0)
    kinked = (share.reshape(-1, len(_NODES)).min(axis=1) < _SMOOTH_SHARE)[run]
    if kinked.any():
        terms = forward[kinked], strike[kinked], maturity[kinked], quoted_vol[kinked]
        shares[kinked] = _solve_shares(*terms, carry)
    return shares


def _solve_shares(
    forward: Floats, strike: Floats, maturity: Floats, vol: Floats, carry: Carry
) -> Floats:
    """Iterate each out-of-the-money option's share with the European vol that it implies."""
    discount = carry.discount(maturity)
    price = discount * black_price(forward, strike, maturity, vol, strike >= forward)
    quotes, state = np.array([forward, strike, maturity, discount, price]), np.zeros((3, len(vol)))
    share, rows = np.ones(len(vol)), np.flatnonzero(price > 0)
    for _ in range(_MAX_PASSES):
        step_premiums(quotes, state, rows, False, *carry.arrays)
        last, share[rows] = share[rows], 1 - (state[PUT, rows] + state[CALL, rows]) / price[rows]
        # The smaller the share, the more of each step is still to come.
        rows = rows[np.abs(share[rows] - last) * (1.1 - share[rows]) > _SHARE_TOLERANCE]
        if not len(rows):
            break
    return share
