"""The carry behind American quotes.

The forwards depend on the early-exercise premiums, which depend on the dividends, the borrow fee
and the rate, which are read from the forwards. `AmericanCarry` iterates until they all agree.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from datetime import date

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.market import ex_dates
from vol_assets.market.american_rates import MID_NOISE, independent_share, read_american_rates
from vol_assets.market.discounts import RateReadings, market_curve
from vol_assets.market.dividends import (
    NO_DIVIDENDS,
    ExTimes,
    ForwardCurve,
    fit_carry,
    schedule_costs,
    unscheduled_fall,
)
from vol_assets.market.forwards import Forwards
from vol_assets.market.parity import Pairs
from vol_assets.market.premiums import PairPremiums
from vol_assets.market.rates import Curve
from vol_assets.market.terms import DAYS_PER_YEAR
from vol_assets.pricing.carry import Carry

LEAST_SERIES = 3  # with fewer forwards, a dividend, a fee and a wrong rate all look alike
_MAX_PASSES = 40  # a few do, but for a dividend that is as large as the share's deviation
_FORWARD_TOLERANCE = 4e-4  # in standard deviations of the forward: about 1 bp of vol
_NEAR_SPACING, _WIDE_SPACING = 0.25, 0.35  # between priced strikes, in standard deviations
# The strikes that show each thing, in standard deviations from the forward.
_DATE_RANGE, _RATE_RANGE = (-1.5, 0.2), (-1.5, 1.0)

_RATE_SERIES = 5
_BUMP = 0.005
_RATE_TOLERANCE = 0.0125  # a larger correction is too far from linear, and is made again
_HIDING_RATE = 0.003

_DATES_TRIED = 5
_MOST_SPECIALS = 3
_PASSES_FOR_SIZE = 4
_CLEAR_EVIDENCE = 2.0  # the log-likelihood past which the forwards alone establish a schedule
_SMALL_DIVIDEND = 0.001  # as a yield: unless clearly there, a smaller one is left to the fee
_LARGE_DIVIDEND = 0.02  # as a yield: past this, a series is kept only if its pairs bear it out


class AmericanCarry:
    """Solves on construction, for `carry`, `rate_readings` and the `unresolved` series."""

    def __init__(
        self, forwards: Forwards, pairs: Pairs, given: Curve, trade_date: date, days_to_close: float
    ) -> None:
        """`pairs` are all of the chain's, and `forwards` has those near the money."""
        self._near, self._cum_spot, self._all = forwards.pairs, forwards.cum_spot, pairs
        self._days_to_close, self.rates = days_to_close, given
        self._maturities = self._near.maturity[self._near.first]
        self._forward, self._deviation = self._near.forward, self._near.deviation
        self._errors = forwards.errors
        self._premiums = PairPremiums(self._near, self._deviation, _NEAR_SPACING)
        self._ex_times = NO_DIVIDENDS
        self._moving = np.ones(len(self._forward), dtype=bool)
        self._term_weight = 1.0
        self.rate_readings = RateReadings(np.empty(0), np.empty(0), np.empty(0))

        self._refit()
        self._settle(1)
        self._find_dividends(trade_date)
        for _ in range(4 if len(self._forward) >= LEAST_SERIES else 0):
            correction = self._correct_rates(given)
            # A wrong rate can pass for a dividend, and a low one can hide a small dividend.
            if correction < (_RATE_TOLERANCE if len(self._ex_times.regular) else _HIDING_RATE):
                break
            self._settle(1)
            self._find_dividends(trade_date)
        self._settle(_MAX_PASSES)

    def _curve(self, forward: Floats) -> ForwardCurve:
        """The forwards, led by the spot where that is known."""
        points = np.stack([self._maturities, forward, self._errors])
        if self._cum_spot is not None:
            points = np.column_stack([[0.0, self._cum_spot, self._errors[0]], points])
        return ForwardCurve(points[0], points[1], points[2], self.rates)

    def _fit(self, term_weight: float) -> Carry:
        rough = self._deviation / self._forward / np.sqrt(self._maturities)
        vols = np.where((vols := self._premiums.vols()) > 0, vols, rough)
        variance = self._maturities * (vols[-1] * (vols / vols[-1]) ** term_weight) ** 2
        variance = variance if self._cum_spot is None else np.append(0.0, variance)
        return fit_carry(self._curve(self._forward), self._ex_times, variance)

    def _refit(self) -> None:
        self.carry = self._fit(self._term_weight)

    def _settle(self, passes: int) -> None:
        """Reprice the series whose forwards still move, and fit the carry to them again."""
        for _ in range(passes):
            if not self._moving.any():
                break
            self._premiums.reprice(self._forward, self.carry, self._moving)
            forward = self._near.consensus(self._near.forwards(self._premiums.gaps()))
            forward = np.where(forward > 0, forward, self._forward)
            self._moving = np.abs(forward - self._forward) > _FORWARD_TOLERANCE * self._deviation
            self._forward = forward
            self._refit()

    def _set_ex_times(self, ex_times: ExTimes) -> None:
        """Every series that expires after a dividend, old or new, must be priced again."""
        old = self._ex_times
        changed = np.concatenate([np.setxor1d(old.regular, ex_times.regular), np.setxor1d(old.special, ex_times.special)])
        if len(changed):
            self._moving = self._moving | (self._maturities > changed.min())
            self._ex_times = ex_times
            self._refit()

    def _find_dividends(self, trade_date: date) -> None:
        """Choose the regular schedule, then add the dividends that it leaves out."""
        self._find_regular(trade_date)
        for _ in range(_MOST_SPECIALS):
            window = unscheduled_fall(self._curve(self._forward), self._ex_times)
            if window is None:
                break
            days = np.arange(1, round(window[1] * DAYS_PER_YEAR) + 2)
            times = ex_dates.ex_times(days, self._days_to_close)
            times, known = times[(times > window[0]) & (times < window[1])], self._ex_times
            choices = [replace(known, special=np.append(known.special, time)) for time in times]
            if choices:
                self._choose(choices, np.zeros(len(times)), self._following(times[:1]))

    def _find_regular(self, trade_date: date) -> None:
        horizon = self._maturities[-1] + 1
        tried = ex_dates.schedules(trade_date, int(4 * horizon) + 2)
        times = ex_dates.ex_times(tried.days, self._days_to_close)
        with_call_premium = self._near.consensus(self._near.forwards(-self._premiums.of_puts()))
        curve = self._curve(np.where(with_call_premium > 0, with_call_premium, self._forward))
        costs, yields, counts = schedule_costs(curve, times)
        best = (costs := costs + tried.rarity).argmin()
        self._set_ex_times(NO_DIVIDENDS)
        doubtful = costs[best] > -_CLEAR_EVIDENCE
        if doubtful and yields[best] < _SMALL_DIVIDEND:
            return
        wide = self._following(times[best])
        without = self._copy() if doubtful else None
        # Schedules with the same dividends before each expiry fit the forwards alike.
        alike = (counts == counts[best]).all(axis=1) & (tried.period == tried.period[best])
        rows = np.flatnonzero(alike)
        rows = rows[np.argsort(times[rows, : counts[best, -1]].sum(axis=1), kind="stable")]
        choices = [replace(NO_DIVIDENDS, regular=times[n][times[n] < horizon]) for n in rows]
        self._choose(choices, tried.rarity[rows], wide)
        # Where the forwards leave it open, calls in the money show whether there is a dividend.
        if without is not None and costs[best] + self._misfit(wide) > without._misfit(wide):
            self._set_ex_times(NO_DIVIDENDS)

    def _following(self, ex_times: Floats) -> PairPremiums | None:
        """Pairs of the expiries that come first after the next two dividends."""
        after = np.unique(np.searchsorted(self._maturities, ex_times))[:2]
        wide = self._wide(np.isin(np.arange(len(self._maturities)), after), _DATE_RANGE)
        if wide is not None:
            self._misses(wide, self.carry)
        return wide

    def _choose(self, choices: list[ExTimes], rarity: Floats, wide: PairPremiums | None) -> None:
        """Take the choice of dates, given in order, that the `wide` pairs agree with best.

        Where they cannot tell, that is the middle one.
        """
        self._set_ex_times(choices[len(choices) // 2])
        self._settle(1)
        # A large dividend's size and date hang on each other, so each date gets its own size.
        passes = _PASSES_FOR_SIZE if self._exposed().any() else 0
        if passes:
            self._settle(_MAX_PASSES)
        if len(choices) == 1 or wide is None:
            return
        self._misses(wide, self.carry)

        def cost(n: int) -> float:
            trial = self._copy()
            trial._set_ex_times(choices[n])
            trial._settle(passes)
            return trial._misfit(wide) + rarity[n] + 0.5 * (2 * n / (len(choices) - 1) - 1) ** 2

        self._set_ex_times(choices[_least(cost, len(choices), np.flatnonzero(rarity < 0))])
        self._settle(passes)

    def _copy(self) -> "AmericanCarry":
        twin = copy.copy(self)
        twin._premiums = self._premiums.copy()
        return twin

    def _wide(self, chosen: Bools, reach: tuple[float, float]) -> PairPremiums | None:
        """The chosen series' pairs within `reach` standard deviations of the forward."""
        series = self._near.series[self._near.first]
        at = np.searchsorted(series, self._all.series).clip(max=len(series) - 1)
        distance = np.log(self._all.strike / self._forward[at]) * (self._forward / self._deviation)[at]
        within = (series[at] == self._all.series) & chosen[at] & (distance > reach[0]) & (distance < reach[1])
        # No premium takes a pair this far off, but a contract from before a split is.
        reach_of_premiums = 0.5 * self._deviation[at] + self.carry.dividends.sum()
        within &= np.abs(self._all.forwards() - self._forward[at]) < reach_of_premiums
        if not within.any():
            return None
        pairs = self._all.take(within)
        return PairPremiums(pairs, self._deviation[self._position(pairs)], _WIDE_SPACING)

    def _position(self, pairs: Pairs) -> Ints:
        """Where each of these pairs' series stands among the forwards."""
        return np.searchsorted(self._maturities, pairs.maturity[pairs.first])

    def _misses(self, wide: PairPremiums, carry: Carry) -> Floats:
        """Each pair's call less put, less what the model makes it."""
        pairs, forward = wide.pairs, carry.forward(wide.pairs.maturity[wide.pairs.first])
        wide.reprice(forward, carry)
        parity = carry.discount(pairs.maturity) * (forward[pairs.run] - pairs.strike)
        return pairs.call - pairs.put - wide.gaps() - parity

    def _misfit(self, wide: PairPremiums | None) -> float:
        """The negative log-likelihood of pairs, each series at the forward that suits it."""
        if wide is None:
            return 0.0
        pairs, misses = wide.pairs, self._misses(wide.copy(), self.carry)
        misses = (misses - pairs.consensus(misses)[pairs.run]) / (MID_NOISE * pairs.half_spread)
        return float(2.5 * np.log1p(misses**2 / 4) @ independent_share(pairs))

    def _correct_rates(self, given: Curve) -> float:
        """Read the rate and the term weight from the pairs. Returns the rate's largest correction.

        The forwards fix the share's growth. At a given growth, a higher rate means a higher
        borrow fee, so calls in the money are worth exercising sooner.
        """
        band = np.floor(np.log(self._maturities / self._maturities[-1]) / np.log(1.7) + 0.999)
        longest = np.append(band[1:] != band[:-1], True) & (self._maturities > 0.04)
        longest[np.flatnonzero(longest)[:-_RATE_SERIES]] = False
        if (wide := self._wide(longest, _RATE_RANGE)) is None:
            return 0.0
        carry, pairs, step = self.carry, wide.pairs, _BUMP * self.carry.times
        self._misses(wide, carry)
        weight_step = -0.5 if self._term_weight > 0.5 else 0.5
        bumps = (
            replace(carry, log_growth=carry.log_growth + step),
            replace(carry, log_discount=carry.log_discount - step),
            self._fit(self._term_weight + weight_step),
        )
        bumped = np.array([self._misses(wide.copy(), bump) for bump in bumps])
        misses = self._misses(wide, carry)
        responses = (misses - bumped) / np.array([[_BUMP], [_BUMP], [weight_step]])
        self._term_weight, self.rate_readings = read_american_rates(
            pairs, misses, responses, carry, self._term_weight
        )
        before, self.rates = self.rates, market_curve(given, self.rate_readings)
        change = np.abs(self.rates.rate(self._maturities) - before.rate(self._maturities))
        self._near = self._near.discounted(self.rates)
        self._moving = self._moving | (self._maturities > 0.04)
        self._refit()
        return float(change.max())

    def _exposed(self) -> Bools:
        """Per series, whether a large dividend goes ex before it expires."""
        large = self.carry.dividends > _LARGE_DIVIDEND * self.carry.spot
        return self._maturities > self.carry.ex_times[large].min(initial=np.inf)

    def unresolved(self) -> Ints:
        """The series past a large dividend whose pairs the carry cannot price within their spreads."""
        exposed = self._exposed()
        failed = exposed & self._moving
        if exposed.any() and (wide := self._wide(exposed, _RATE_RANGE)) is not None:
            for _ in range(4):
                misses = self._misses(wide, self.carry)
            pairs = wide.pairs
            outside = np.add.reduceat(np.abs(misses) > pairs.half_spread, pairs.first)
            failed[self._position(pairs)] |= outside > 0.3 * np.diff(pairs.bounds)
        return self._near.series[self._near.first][failed]


def _least(cost: Callable[[int], float], count: int, favourites: Ints) -> int:
    """Where a smooth cost is least, from a grid that narrows for as long as the cost differs."""
    low, high = 0, count - 1
    costs = {int(n): cost(n) for n in favourites}
    while True:
        grid = np.unique(np.linspace(low, high, _DATES_TRIED).round().astype(int)).tolist()
        costs |= {n: cost(n) for n in grid if n not in costs}
        best = min(costs, key=costs.__getitem__)
        low = max((n for n in costs if n < best), default=best)
        high = min((n for n in costs if n > best), default=best)
        if max(best - low, high - best) <= 1 or max(costs[low], costs[high]) - costs[best] < 1:
            return best
