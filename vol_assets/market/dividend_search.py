"""Which dividends an American chain shows, and on which days.

The steps in the forwards place an ex-date between two expiries. The day itself shows in the calls
that expire next: the nearer it is to their expiry, the more of the dividend they capture.
"""

from collections.abc import Callable

import numpy as np

from vol_assets.arrays import Bools, Floats
from vol_assets.market import ex_dates, terms
from vol_assets.market.american_forwards import LEAST_SERIES, AmericanForwards
from vol_assets.market.american_rates import MID_NOISE, independent_share
from vol_assets.market.carry_curves import HORIZON, fit_carry
from vol_assets.market.chain import Chain
from vol_assets.market.dividends import NOISE, ExTimes, fit_steps, schedule_costs, unscheduled_fall
from vol_assets.market.forwards import HIDDEN_DIVIDEND
from vol_assets.market.premiums import PairPremiums
from vol_assets.pricing.carry import Carry

_STRIKES, _SPACING = (-1.5, 0.2), 0.15  # in standard deviations from the forward
_STRIKES_IF_LARGE = (-1.0, 2.0)  # calls keep their time value only near the spot
_MOST_SPECIALS = 3
_PASSES_FOR_SIZE = 6  # a large dividend's size hangs on its date, so each date gets its own size
_CLEAR_EVIDENCE = 2.0  # a difference in log-likelihood
_SMALL_DIVIDEND = 0.0015  # as a yield: unless clearly there, a smaller one is left to the fee
_HIGH_FEE = 0.1  # a year: past this, calls are exercised for the fee, which bends the forwards
_SEEN_FOR_SURE = 2 * HIDDEN_DIVIDEND
_SIZE_DOUBT = 0.05  # of a regular dividend, as a share of it


def with_dividends(chain: Chain, solved: AmericanForwards) -> AmericanForwards:
    """Choose the regular schedule, then add the dividends that it leaves out."""
    solved = _with_regular(chain, solved)
    for _ in range(_MOST_SPECIALS):
        if (richer := _with_special(chain, solved)) is None:
            break
        solved = richer
    if len(solved.ex_times.special):  # whose premiums may have passed for a schedule, or hidden one
        solved.set_ex_times(solved.ex_times._replace(regular=np.empty(0)))
        solved.settle()
        solved = _with_regular(chain, solved)
    return solved


def _with_regular(chain: Chain, without: AmericanForwards) -> AmericanForwards:
    if len(without.forward) < LEAST_SERIES:
        return without
    horizon, special = without.maturities[-1] + HORIZON, without.ex_times.special
    tried = ex_dates.schedules(chain.trade_date, 12 * int(horizon + 1))
    times, rarity = ex_dates.ex_times(chain, tried.days), ex_dates.rarity(chain.ticker, tried)
    curve = without.curve(None if len(special) else without.with_call_premium())
    costs, yields, counts = schedule_costs(curve, times, tried.period == 3, special)
    # Deep calls would have shown a sizeable dividend before the first expiry.
    first = without.maturities[0]
    unseen = _SEEN_FOR_SURE * without.deviation[0] / without.forward[0] + _SMALL_DIVIDEND
    unseen += max(float(without.rates.rate(first)), 0.0) * first
    costs[(counts[:, 0] > 0) & (yields > unseen)] += 3 * _CLEAR_EVIDENCE
    best = (costs := costs + rarity).argmin()
    fee = (curve.levels[0] - curve.levels[-1]) / curve.maturities[-1]
    doubtful = costs[best] > -_CLEAR_EVIDENCE or fee > _HIGH_FEE
    if doubtful and yields[best] < _SMALL_DIVIDEND:
        return without

    # Schedules with the same dividends before each expiry fit the forwards alike.
    rows = np.flatnonzero(
        (counts == counts[best]).all(axis=1) & (tried.period == tried.period[best])
    )
    rows = rows[np.argsort(times[rows, : counts[best, -1]].sum(axis=1), kind="stable")]
    if rarity[rows].min() < -_CLEAR_EVIDENCE:
        rows = rows[[rarity[rows].argmin()]]
    elif yields[best] < _SMALL_DIVIDEND:
        rows = rows[[len(rows) // 2]]
    choices = [ExTimes(times[row][times[row] < horizon], special) for row in rows]
    following = _following(without, times[best])
    solved = _likeliest(without, choices, rarity[rows], following)
    return without if doubtful and _gain(solved, without, following) < costs[best] else solved


def _with_special(chain: Chain, without: AmericanForwards) -> AmericanForwards | None:
    """Explain a steep fall in the forwards by a dividend, unless a fee prices the calls better."""
    if (window := unscheduled_fall(without.curve(), without.ex_times)) is None:
        return None
    times = ex_dates.ex_times(chain, np.arange(1, round(window[1] * terms.DAYS_PER_YEAR) + 5))
    times, (regular, special) = times[(times > window[0]) & (times < window[1])], without.ex_times
    if not len(times):
        return None
    following = _following(without, times[:1])
    choices = [ExTimes(regular, np.sort(np.append(special, time))) for time in times]
    solved = _likeliest(without, choices, np.zeros(len(times)), following)
    if len(without.forward) < LEAST_SERIES or without.unexplained_fall() < window[1]:
        return solved
    without.settle(_PASSES_FOR_SIZE)
    return None if _gain(solved, without, following) < -_CLEAR_EVIDENCE else solved


def _following(solved: AmericanForwards, ex_times: Floats) -> Bools:
    """Per series, whether it is the first to expire after one of the next two dividends."""
    after = np.unique(np.searchsorted(solved.maturities, ex_times))[:2]
    return np.isin(np.arange(len(solved.maturities)), after)


def _likeliest(
    start: AmericanForwards, choices: list[ExTimes], rarity: Floats, following: Bools
) -> AmericanForwards:
    """The choice of dates, given in order, that the `following` series agree with best.

    Where they cannot tell, that is the middle one.
    """
    solved = start.copy()
    solved.set_ex_times(choices[len(choices) // 2])
    solved.settle(1)
    if large := len(solved.large_dividends()) > 0 or solved.unexplained_fall() < np.inf:
        solved.settle()
    strikes = _STRIKES_IF_LARGE if large else _STRIKES
    if len(choices) == 1 or (wide := solved.wide_pairs(following, strikes, _SPACING)) is None:
        return solved
    wide.misses(solved.carry)
    expected, doubt = _as_the_others_imply(solved, following)

    def cost(n: int) -> float:
        trial = solved.copy()
        trial.set_ex_times(choices[n])
        trial.moving = trial.moving & (following | large)
        trial.settle(_PASSES_FOR_SIZE if large else 1)
        if large:
            off_curve = fit_steps(trial.curve(), trial.ex_times).cost
        else:
            off_curve = _student((trial.forward[following] - expected) / doubt).sum()
        off_middle = 0.5 * (2 * n / (len(choices) - 1) - 1) ** 2
        return _misfit(wide, trial.carry, 1 + 2 * large) + off_curve + off_middle + rarity[n]

    solved.set_ex_times(choices[_least(cost, len(choices), int(rarity.argmin()))])
    solved.settle(4 * _PASSES_FOR_SIZE if large else 1)
    return solved


def _as_the_others_imply(solved: AmericanForwards, left_out: Bools) -> tuple[Floats, Floats]:
    """The forwards of these series on the curve of the others, and the doubt in that."""
    if np.count_nonzero(~left_out) < LEAST_SERIES:
        return solved.forward[left_out], np.array(np.inf)
    others = solved.curve(chosen=~left_out)
    carry = fit_carry(others, solved.ex_times, others.maturities)
    to_next = np.append(solved.curve().steps[NOISE], np.inf)[-len(left_out) :] * solved.forward
    doubt = np.hypot(0.5 * to_next[left_out], _SIZE_DOUBT * carry.dividends.max(initial=0.0))
    return carry.forward(solved.maturities[left_out]), doubt


def _gain(solved: AmericanForwards, other: AmericanForwards, following: Bools) -> float:
    """How much better than the other's this carry prices the series' calls in the money."""
    if (wide := solved.wide_pairs(following, _STRIKES, _SPACING)) is None:
        return 0.0
    return _misfit(wide, other.carry, 2) - _misfit(wide, solved.carry, 2)


def _misfit(wide: PairPremiums, carry: Carry, passes: int) -> float:
    """The negative log-likelihood of pairs, each series at the forward that suits it."""
    pairs, misses = wide.pairs, wide.copy().misses(carry, passes)
    scatter = (misses - pairs.consensus(misses)[pairs.run]) / (MID_NOISE * pairs.half_spread)
    return float(_student(scatter) @ independent_share(pairs))


def _student(errors: Floats) -> Floats:
    """The negative log-likelihood of Student's t with four degrees of freedom."""
    return 2.5 * np.log1p(errors**2 / 4)


def _least(cost: Callable[[int], float], count: int, favourite: int) -> int:
    """Where a smooth cost is least, by halving around the best for as long as the cost differs."""
    costs = {n: cost(n) for n in sorted({0, count // 2, count - 1, favourite})}
    while True:
        best = min(costs, key=costs.__getitem__)
        low = max((n for n in costs if n < best), default=best)
        high = min((n for n in costs if n > best), default=best)
        untried = {(low + best) // 2, (best + high) // 2} - set(costs)
        if not untried or max(costs[low], costs[high]) - costs[best] < 1:
            return best
        costs |= {n: cost(n) for n in sorted(untried)}
