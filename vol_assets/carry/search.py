"""The dividends that nobody stated, and the days of those that are not declared.

A dividend is a step down in the curve of forwards. Every possible schedule is screened at once, by
generalised least squares on that curve. The best few are then fitted in full, and one is kept only
if it makes the quotes far likelier. Otherwise what the share pays stays in the fee, as a yield.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.carry.dividends import (
    LARGE_YIELD,
    OVERDUE_DAYS,
    QUARTER,
    USUAL_YIELD,
    YEAR,
    Dividends,
    Schedules,
    possible_schedules,
)
from vol_assets.carry.exercise import ROUGH
from vol_assets.carry.fit import CarryFit
from vol_assets.carry.model import FORWARD, HORIZON, UNKNOWN
from vol_assets.carry.pairs import DEEP, weighted_median

# These are differences in log-likelihood.
_CLEAR_EVIDENCE = 28.0  # far above what stale quotes give, and what a few rows more or less change
_SOME_EVIDENCE = 6.0
_RARITY = {QUARTER: 0.0, 30: 3.0, 2 * QUARTER: 3.0, 0: 4.0}  # by period: most pay quarterly
_WORTH_A_FIT = 3.0

_STRAIN = 4.0  # in the priors' scales: a special dividend pushes some parameter further
_MOST_TRIALS = 3
_MOST_SEARCHES = 3  # one regular schedule, and special dividends
_LEAST_SPECIAL = 0.004  # as a yield: a smaller fall off the schedule is left to the fee
_CAPTURE = 0.5  # the share of a dividend on the eve of expiry that a call at the money captures
_CAPTURE_YEARS = 14 / YEAR  # the time scale on which that fades, for a usual dividend at no rate
_CAPTURE_DOUBT = 2e-4  # in ln(forward)
_SAME_DIVIDEND = 20  # days: a schedule's date this near to a declared one is that dividend
_DATE_DOUBT, _FURTHEST_MOVE = 3.0, 12  # in days, of a date that is not declared


def with_dividends(fit: CarryFit) -> CarryFit:
    """The fit with its projected dividends on their best days, and with any that are implied."""
    if (fit.refine(1).dividends.source == "projected").any():
        fit = _across_expiries(_unless_just_paid(fit.refine(2)))
    # Beside a large dividend the lattices are slow, and the calls too bent to show a small one.
    for _ in range(0 if len(fit.dividends) and fit.carry().spot_model else _MOST_SEARCHES):
        if (richer := _with_schedule(fit)) is None:
            break
        fit = richer
    return fit


def _unless_just_paid(fit: CarryFit) -> CarryFit:
    """A dividend that is projected for the next days may have gone ex, in a history that lags."""
    dividends = fit.dividends
    if not (due := (dividends.source == "projected") & (dividends.days <= OVERDUE_DAYS)).any():
        return fit
    trial = fit.with_dividends(dividends.take(~due)).refine(3)
    return trial if trial.cost < fit.cost - _SOME_EVIDENCE else fit


def _across_expiries(fit: CarryFit) -> CarryFit:
    """Move a dividend across a nearby expiry, where that expiry's forward asks for it."""
    clock, maturities = fit.model.known.clock, fit.model.maturities
    last_days = np.round(maturities * YEAR - clock.to_close).astype(np.int64)
    day_after = clock.days_to(clock.roll(np.datetime64(clock.today) + last_days + 1, "forward"))
    tried = np.zeros((len(maturities), len(fit.dividends)), dtype=bool)
    for _ in range(_MOST_TRIALS + 1):
        dividends, amounts = fit.dividends, fit.carry().dividends
        before = dividends.days <= last_days[:, None]
        target = np.where(before, day_after[:, None], last_days[:, None])
        distance = np.abs(target - dividends.days)
        wanted = np.where(before, 1, -1) * _forward_excess(fit)[:, None] / (amounts + 1e-9)
        wanted *= (distance <= _FURTHEST_MOVE) & (target > 0) & (dividends.source != "declared")
        wanted *= ~tried & (amounts > 0)
        if wanted.max() < 0.2:
            break
        move = np.unravel_index(wanted.argmax(), wanted.shape)
        days, tried[move] = dividends.days.copy(), True
        days[move[1]] = target[move]
        trial = fit.on_days(days, anew=True).refine(3)
        if trial.cost + 1 + 2 * np.log1p(distance[move] / _DATE_DOUBT) < fit.cost:
            fit = trial
    return fit


def _forward_excess(fit: CarryFit) -> Floats:
    """Per expiry, the forward that its pairs ask for less the curve's, where that is not noise."""
    pairs, bases, forward = fit.pairs, fit.model.bases, fit.model.consensus.forward
    excess = fit.theta[bases] * forward + pairs.median(fit.misses, fit.share / fit.variance)
    noise = (fit.scales[bases] * forward) ** 2 + 1 / pairs.total(fit.share / fit.variance)
    return excess * (excess**2 > 2 * noise)


def _with_schedule(fit: CarryFit) -> CarryFit | None:
    """The fit with one more schedule of dividends, if the quotes clearly show one."""
    model, known, has_schedule = fit.model, fit.model.known, fit.dividends.shared_doubt.any()
    strain = np.abs(fit.theta / fit.scales)[model.fees.start + 1 :].max()
    if fit.cost < 0.5 * _CLEAR_EVIDENCE or (has_schedule and strain < _STRAIN):
        return None
    tried = possible_schedules(known.clock, int(model.maturities[-1] + HORIZON) + 1)
    # Beside a regular schedule, only single dividends are left to find.
    rows = (tried.times[:, 0] < model.maturities[-1]) & ((tried.period == 0) | ~has_schedule)
    tried = Schedules(*(column[rows] for column in tried))
    if not len(times := tried.times):
        return None
    if len(declared := fit.dividends.days[fit.dividends.source == "declared"]):
        times[(np.abs(tried.days[..., None] - declared) < _SAME_DIVIDEND).any(axis=2)] = np.inf
        times.sort(axis=1)
    gain, size, counts = _screen(fit, times)
    rarity = _rarity(tried, size, counts)
    gain[gain - rarity < np.where(size > LARGE_YIELD, -_RARITY[0], _WORTH_A_FIT)] = -np.inf
    gain -= rarity

    # Schedules with the same dividends before each expiry differ only in the calls' premiums.
    trials: list[tuple[float, CarryFit, int, Ints]] = []
    least = gain.max() - _SOME_EVIDENCE
    while len(trials) < _MOST_TRIALS and gain[best := int(gain.argmax())] > least:
        alike = (counts == counts[best]).all(axis=1) & (tried.period == tried.period[best])
        gain[alike] = -np.inf
        fit.on_lattices(2 * ROUGH)  # rougher ones blur one day with the next
        added = _schedule(fit, tried, best, size[best])
        trial = fit.with_dividends(fit.dividends + added).refine(3)
        trials.append((trial.cost + rarity[best], trial, best, np.flatnonzero(alike)))
    if not trials:
        return None
    cost, found, best, alike = min(trials, key=lambda trial: trial[0])
    amounts = found.carry().dividends
    if amounts.sum() - fit.carry().dividends.sum() < 0.2 * size[best] * model.consensus.spot:
        return None  # the fit has cut them to nothing
    # The best day can add much to the evidence for a large dividend, and little for a small one.
    is_large = (
        amounts * (found.dividends.source == "implied")
    ).max() > LARGE_YIELD * model.consensus.spot
    if fit.refine(2).cost - cost < (0.0 if is_large else 0.4 * _CLEAR_EVIDENCE):
        return None
    found = _on_best_day(fit, found, tried, alike[np.argsort(times[alike, 0])], is_large)
    found = _across_expiries(found).refine(2)
    evidence = fit.refine(2).cost - found.cost - rarity[best]
    return found if evidence > _CLEAR_EVIDENCE * (0.5 if is_large else 1.0) else None


def _screen(fit: CarryFit, times: Floats) -> tuple[Floats, Floats, Ints]:
    """For each schedule: its gain in log-likelihood, its yield, and its dividends by each expiry.

    The forwards still hold the calls' early-exercise premium, which a wrong schedule would bend its
    own way. So an expiry just after a dividend shows only the part that its calls do not capture.
    """
    maturities, rows = fit.model.maturities, np.arange(len(times))[:, None]
    first_after = maturities.searchsorted(times, side="right") + (len(maturities) + 1) * rows
    counts = np.bincount(first_after.ravel(), minlength=len(times) * (len(maturities) + 1))
    counts = counts.reshape(len(times), -1)[:, :-1].cumsum(axis=1)
    since = np.where(counts > 0, maturities - times[rows, counts - 1], maturities)

    levels, errors = _levels(fit)
    precision = np.linalg.inv(errors)
    misfit, expiries = levels @ precision @ levels, np.s_[: len(maturities)]
    score, information = (precision @ levels)[expiries], precision[expiries, expiries]
    # Exercise gives up the option's remaining life and interest on the strike. A larger dividend
    # is worth more of both, so the schedules are screened again at the size that is found.
    rate, usual = max(float(fit.model.known.rate(maturities)[0]), 0.0), USUAL_YIELD
    for _ in range(2):
        pace = (USUAL_YIELD / _CAPTURE_YEARS + rate) / usual
        step = _CAPTURE * np.exp(-since * pace) * (1 - since / maturities) - counts
        weight = (step @ information * step).sum(axis=1) + 1.0
        size = np.maximum(step @ score, 0.0) / weight
        explained = size**2 * weight
        if (usual := size[explained.argmax()]) < 2 * USUAL_YIELD:
            break
    # The errors' common scale is unknown too, so a poor best fit makes every gain smaller.
    freedom = len(levels) + 4
    return -0.5 * freedom * np.log1p(-explained / (misfit + freedom)), size, counts


def _levels(fit: CarryFit) -> tuple[Floats, Floats]:
    """Each expiry's ln forward less what is known of it, and the covariance of those.

    The last is that of the spot, from the first expiry's calls deep in the money: they follow the
    spot even where a dividend goes ex before they expire. The calls' premiums are taken out only if
    dividends explain them, since a fee may be standing in for one.
    """
    model, pairs, theta = fit.model, fit.pairs, fit.theta.copy()
    theta[1 : model.size] = 0.0
    carry, maturities = model.carry(theta, fit.dividends), model.maturities
    parity = pairs.call - pairs.put - fit.call_premium * (len(fit.dividends) > 0) + fit.put_premium
    forward = np.maximum(pairs.strike + parity / carry.discount(maturities)[pairs.expiry], 1e-9)
    level = np.log(forward / carry.forward(maturities)[pairs.expiry]) + theta[0]
    precision = fit.share * forward**2 / fit.variance + 1e-9
    near = precision / (1 + (2 * fit.z - 0.4) ** 2) ** 2
    exercised = pairs.call + pairs.strike - pairs.half_spread < model.consensus.spot
    deep = precision * ((pairs.expiry == 0) & ((fit.z < DEEP) | exercised))
    levels = np.append(pairs.median(level, near), weighted_median(level, deep) * deep.any())
    noise = 1 / np.append(pairs.total(near), max(deep.sum(), 1.0)) + _CAPTURE_DOUBT**2

    scales = fit.scales
    scales[0] = np.hypot(scales[0], theta[0] / 4)  # a stale spot must not decide alone
    scales[model.fees.start] = UNKNOWN
    loadings = fit.design.jacobian[FORWARD, [*range(len(maturities)), 0]] * scales
    return levels, loadings @ loadings.T + np.diag(noise)


def _rarity(tried: Schedules, size: Floats, counts: Ints) -> Floats:
    """How unlikely each schedule is before the quotes are seen, as a negative log-probability."""
    rarity = np.select([tried.period == period for period in _RARITY], list(_RARITY.values()))
    rarity[tried.on_expiry] -= 1.0
    times_seen = np.count_nonzero(np.diff(counts, prepend=0), axis=1)
    rarity += (size > LARGE_YIELD) * (times_seen < 2) * 2 * _RARITY[0] * (tried.period > 0)
    no_regular = (tried.period != QUARTER) & (times_seen < 2)
    return np.where(np.where(tried.period > 0, no_regular, size < _LEAST_SPECIAL), np.inf, rarity)


def _schedule(fit: CarryFit, tried: Schedules, row: int, size: float) -> Dividends:
    """A schedule's dividends up to the last expiry and for a year more, but for declared ones."""
    days, period = tried.days[row], tried.period[row]
    count = np.count_nonzero(tried.times[row] < fit.model.maturities[-1])
    days = days[: count + round(HORIZON * YEAR / period) if period else 1]
    declared = fit.dividends.days[fit.dividends.source == "declared"]
    days = days[(np.abs(days[:, None] - declared) >= _SAME_DIVIDEND).all(axis=1)]
    amount = -np.expm1(-size) * fit.carry().spot
    if period:  # the same yield each time
        growth = fit.model.known.rate(days / YEAR) - size * YEAR / period
        amounts = amount * np.exp(np.maximum(growth, 0.0) * days / YEAR)
        return Dividends.of(days, amounts, "implied", doubt=1.0)
    single = Dividends.of(days, amount, "implied")
    return replace(single, own_doubt=single.amount)


def _on_best_day(
    without: CarryFit, found: CarryFit, tried: Schedules, rows: Ints, is_large: bool
) -> CarryFit:
    """Of schedules in order of date, the one that prices the calls best, or else the middle one."""
    added, trials = ~np.isin(found.dividends.days, without.dividends.days), {}

    def cost(n: int) -> float:
        days, new = found.dividends.days.copy(), _schedule(without, tried, rows[n], 0.0).days
        if len(new) != added.sum():
            return np.inf
        days[added] = new
        trials[n] = found.on_days(days, anew=is_large).refine(5 if is_large else 1)
        off_middle = 0.5 * (2 * (n + 0.5) / len(rows) - 1) ** 2
        return float(trials[n].cost + off_middle - tried.on_expiry[rows[n]])

    return trials.get(_least(cost, len(rows)), found)


def _least(cost: Callable[[int], float], count: int) -> int:
    """Where a smooth cost is least, by halving around the best for as long as the cost differs."""
    costs = {n: cost(n) for n in sorted({0, count // 2, count - 1})}
    while True:
        best = min(costs, key=costs.__getitem__)
        low = max((n for n in costs if n < best), default=best)
        high = min((n for n in costs if n > best), default=best)
        untried = {(low + best) // 2, (best + high) // 2} - set(costs)
        if not untried or max(costs[low], costs[high]) - costs[best] < 1:
            return best
        costs |= {n: cost(n) for n in sorted(untried)}
