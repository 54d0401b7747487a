"""From American quotes to the European prices and forwards behind them."""

import numpy as np
from numpy.polynomial import chebyshev

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.market.cleaning import run_bounds
from vol_assets.market.dividends import TONIGHT, ForwardCurve, fit_carry, likeliest_ex_times
from vol_assets.market.forwards import Pairs
from vol_assets.market.terms import DAYS_PER_YEAR
from vol_assets.pricing.american import early_exercise_premium
from vol_assets.pricing.black import black_implied_vol, black_price
from vol_assets.pricing.carry import Carry

_MAX_PASSES = 8
_FORWARD_TOLERANCE = 2e-4  # in standard deviations of the forward: about 0.5 bp of vol
_SHARE_TOLERANCE = 5e-4  # of the price; the next pass would move it a tenth as far
_MID_ERROR = 0.15  # of a forward read from several pairs, in half-spreads
_SMOOTH_SHARE = 0.7  # below this, immediate exercise is near
_NODES = chebyshev.chebpts2(6)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))


def american_forwards(pairs: Pairs, rate: float, cum_spot: float | None) -> tuple[Floats, Carry]:
    """Each pair's forward, and the carry, iterated until they agree with the premiums.

    `cum_spot` is the spot, where a dividend goes ex before the first expiry.
    """
    premium = np.zeros((len(pairs.strike), 2))  # put, call
    forward = pairs.consensus(pairs.forwards(rate))
    deviation = pairs.consensus(pairs.call + pairs.put) / 0.8
    imminent = None if cum_spot is None else _imminent_ex_time(pairs, rate, cum_spot)
    moving = np.ones(len(forward), dtype=bool)
    for n in range(_MAX_PASSES):
        if n < 2:
            # Judged with the calls' premiums left in, which a wrong schedule would bend its way.
            with_call_premium = pairs.consensus(pairs.forwards(rate, -premium[:, 0]))
            ex_times = likeliest_ex_times(_curve(pairs, with_call_premium, cum_spot), rate)
            if imminent is not None:
                ex_times = np.append(imminent, ex_times[ex_times > pairs.maturity[0]])
        carry = fit_carry(_curve(pairs, forward, cum_spot), rate, ex_times)
        if not moving.any():
            break
        previous, forward = forward, _reprice(pairs, forward, premium, moving, carry)
        # Every series is repriced until the dividends have settled.
        moving = (np.abs(forward - previous) > _FORWARD_TOLERANCE * deviation) | (n < 2)
    return forward, carry


def _curve(pairs: Pairs, forward: Floats, cum_spot: float | None) -> ForwardCurve:
    errors = _MID_ERROR * pairs.consensus(pairs.half_spread) / forward
    points = np.stack([pairs.maturity, forward, errors])[:, pairs.first_of_series()]
    if cum_spot is not None:
        points = np.column_stack([[0.0, cum_spot, errors[0]], points])
    return ForwardCurve(*points)


def _reprice(pairs: Pairs, forward: Floats, premium: Floats, chosen: Bools, carry: Carry) -> Floats:
    """Update the chosen pairs' premiums in place. Returns the forwards that they give."""
    is_call = pairs.strike >= forward
    price = np.where(is_call, pairs.call - premium[:, 1], pairs.put - premium[:, 0])
    price /= carry.discount(pairs.maturity)
    vol = black_implied_vol(price, forward, pairs.strike, pairs.maturity, is_call)
    rows = np.flatnonzero(chosen & (vol > 0))
    at = rows[:, None]
    terms = forward[at], pairs.strike[at], pairs.maturity[at], vol[at]
    premium[rows] = early_exercise_premium(*terms, [False, True], carry)
    revised = pairs.consensus(
        pairs.forwards(-carry.log_discount[-1] / carry.times[-1], premium[:, 1] - premium[:, 0])
    )
    return np.where(revised > 0, revised, forward)


def _imminent_ex_time(pairs: Pairs, rate: float, cum_spot: float) -> float:
    """The ex-time, before the first expiry, at which that expiry's pairs agree best."""
    front = pairs.take(np.flatnonzero(pairs.series == pairs.series[0]))
    maturity, every = front.maturity[0], np.ones(len(front.strike), dtype=bool)
    days = np.unique(np.linspace(0, max(maturity * DAYS_PER_YEAR - 1, 0), 7).round())
    candidates, scatters = days / DAYS_PER_YEAR + TONIGHT, []
    if len(candidates) == 1:
        return TONIGHT
    for ex_time in candidates:
        premium, forward = np.zeros((len(every), 2)), front.consensus(front.forwards(rate))
        for _ in range(_MAX_PASSES // 2):
            carry = fit_carry(_curve(front, forward, cum_spot), rate, np.array([ex_time]))
            forward = _reprice(front, forward, premium, every, carry)
        each = front.forwards(rate, premium[:, 1] - premium[:, 0])
        scatters.append(np.log1p(((each - forward) / front.half_spread) ** 2).sum())
    return float(candidates[np.argmin(scatters)])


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
    shares = chebyshev.chebval(position, coefficients[run].T, tensor=False).clip(max=1.0)
    kinked = (share.reshape(-1, len(_NODES)).min(axis=1) < _SMOOTH_SHARE)[run]
    terms = forward[kinked], strike[kinked], maturity[kinked], quoted_vol[kinked]
    shares[kinked] = _solve_shares(*terms, is_call[kinked], carry)
    return shares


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
        american = european + premium / carry.discount(maturity[rows])
        change = np.divide(european, american, out=share[rows], where=solvable) - share[rows]
        share[rows] += change
        rows = rows[np.abs(change) > _SHARE_TOLERANCE]
        if not len(rows):
            break
    return share
