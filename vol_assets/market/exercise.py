"""From American quotes to the European prices and forwards behind them."""

import numpy as np
from numpy.polynomial import chebyshev

from vol_assets.market.cleaning import Bools, Ints, run_bounds
from vol_assets.market.dividends import fit_carry
from vol_assets.market.forwards import Pairs
from vol_assets.pricing.american import Carry, early_exercise_premium
from vol_assets.pricing.black import black_implied_vol, black_price
from vol_assets.pricing.params import Floats

_MAX_PASSES = 8
_FORWARD_TOLERANCE = 2e-4  # in standard deviations of the forward: about 0.5 bp of vol
_SHARE_TOLERANCE = 5e-4  # of the price; the next pass would move it a tenth as far
_NODES = chebyshev.chebpts2(6)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))


def american_forwards(
    pairs: Pairs, rate: float, ex_times: Floats | None, cum_spot: float | None
) -> tuple[Floats, Carry]:
    """Each pair's forward, and the carry, iterated until they agree with the premiums.

    `ex_times` is the dividend schedule where it is known, and `cum_spot` the spot where a
    dividend goes ex before the first expiry.
    """
    first, discount = pairs.first_of_series(), np.exp(-rate * pairs.maturity)
    premium = np.zeros((len(pairs.strike), 2))  # put, call
    forward = pairs.consensus(pairs.forwards(rate))
    deviation = pairs.consensus(pairs.call + pairs.put) / 0.8
    moving = np.ones(len(forward), dtype=bool)
    for n in range(_MAX_PASSES):
        curve = pairs.maturity[first], forward[first]
        if cum_spot is not None:
            curve = np.append(0.0, curve[0]), np.append(cum_spot, curve[1])
        carry = fit_carry(*curve, rate, ex_times)
        if not moving.any():
            break
        is_call = pairs.strike >= forward
        price = np.where(is_call, pairs.call - premium[:, 1], pairs.put - premium[:, 0])
        vol = black_implied_vol(price / discount, forward, pairs.strike, pairs.maturity, is_call)
        rows = np.flatnonzero(moving & (vol > 0))
        terms = np.stack([forward, pairs.strike, pairs.maturity, vol])[:, rows, None]
        premium[rows] = early_exercise_premium(*terms, [False, True], carry)
        previous = forward
        forward = pairs.consensus(pairs.forwards(rate, premium[:, 1] - premium[:, 0]))
        # The second pass is the first to see whole dividends, so every series takes it.
        moving = (np.abs(forward - previous) > _FORWARD_TOLERANCE * deviation) | (n == 0)
    return forward, carry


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
    nodes of each run, on a smile that a running median has rid of stray quotes.
    """
    bounds = run_bounds(side)
    first, last = bounds[:-1], bounds[1:] - 1
    run = np.repeat(np.arange(len(first)), np.diff(bounds))
    log_strike = np.log(strike)
    centre = 0.5 * (log_strike[first] + log_strike[last])
    radius = np.maximum(0.5 * (log_strike[last] - log_strike[first]), 1e-9)
    position = ((log_strike - centre[run]) / radius[run]).clip(-1, 1)
    neighbours = (np.arange(len(run)) + np.array([[-1], [0], [1]])).clip(first[run], last[run])
    smooth_vol = np.median(quoted_vol[neighbours], axis=0)

    node_run = np.repeat(np.arange(len(first)), len(_NODES))
    node = np.tile(_NODES, len(first))
    # Runs laid three apart on one axis interpolate in one call.
    at = (node + 3 * node_run).clip(*((position + 3 * run)[end][node_run] for end in (first, last)))
    vol = np.interp(at, position + 3 * run, smooth_vol)
    node_strike = np.exp(centre[node_run] + radius[node_run] * node)
    owner = first[node_run]
    share = _solve_shares(forward[owner], node_strike, maturity[owner], vol, is_call[owner], carry)
    coefficients = share.reshape(-1, len(_NODES)) @ _TO_COEFFICIENTS.T
    return chebyshev.chebval(position, coefficients[run].T, tensor=False).clip(max=1.0)


def _solve_shares(
    forward: Floats, strike: Floats, maturity: Floats, vol: Floats, is_call: Bools, carry: Carry
) -> Floats:
    """Iterate each node's share with the European vol that it implies."""
    quoted = black_price(forward, strike, maturity, vol, is_call)
    share, rows = np.ones(len(strike)), np.arange(len(strike))
    for _ in range(_MAX_PASSES):
        terms = forward[rows], strike[rows], maturity[rows]
        european = quoted[rows] * share[rows]
        vol = black_implied_vol(european, *terms, is_call[rows])
        solvable = vol > 0
        premium = early_exercise_premium(*terms, np.where(solvable, vol, 0.1), is_call[rows], carry)
        american = european + premium * np.exp(carry.rate * maturity[rows])
        change = np.divide(european, american, out=share[rows], where=solvable) - share[rows]
        share[rows] += change
        rows = rows[np.abs(change) > _SHARE_TOLERANCE]
        if not len(rows):
            break
    return share
