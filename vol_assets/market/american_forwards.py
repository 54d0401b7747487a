"""Forwards from American pairs, for given ex-dates and rates."""

import copy
from typing import Self

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.market.carry_curves import fit_carry
from vol_assets.market.dividends import (
    LARGE_DIVIDEND,
    NO_DIVIDENDS,
    SPAN,
    ExTimes,
    ForwardCurve,
    is_isolated,
)
from vol_assets.market.forwards import DEEP_CALL, Forwards
from vol_assets.market.parity import Pairs
from vol_assets.market.premiums import PairPremiums
from vol_assets.market.rates import Curve
from vol_assets.pricing.carry import Carry

LEAST_SERIES = 3  # with fewer forwards, a dividend, a fee and a wrong rate all look alike
_MAX_PASSES = 40  # a few do, but for a dividend that is as large as the share's deviation
_TOLERANCE = 4e-4  # in standard deviations of the forward: the next pass would move a vol 0.3 bp
_HIGH_YIELD = 0.06  # a year
_STRAY = 0.5  # in standard deviations: no premium moves a pair this far, but an old split does
_SPACING = 0.25  # between priced strikes, in standard deviations


class AmericanForwards:
    """Forwards, premiums and carry, which `settle` iterates. Arrays are per series."""

    def __init__(self, forwards: Forwards, pairs: Pairs, rates: Curve) -> None:
        """`pairs` are all of the chain's, and `forwards` has those near the money."""
        near = forwards.pairs.discounted(rates)
        stray = np.abs(near.forwards() - near.forward[near.run]) > _STRAY * near.deviation[near.run]
        stray &= ~np.logical_and.reduceat(stray, near.first)[near.run]
        near = self._near = near.take(~stray) if stray.any() else near
        self._all, self._cum_spot, self._errors = pairs, forwards.cum_spot, forwards.errors
        self.series, self.maturities = near.series[near.first], near.maturity[near.first]
        self.forward, self.deviation = near.forward, near.deviation
        self.rates, self.ex_times, self._term_weight = rates, NO_DIVIDENDS, 1.0
        self.moving = np.ones(len(self.forward), dtype=bool)
        self._premiums = PairPremiums(near, self.deviation, _SPACING)
        self._carry: Carry | None = None
        self.settle(1)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._premiums = self._premiums.copy()
        return twin

    @property
    def carry(self) -> Carry:
        if self._carry is None:
            vols = self._premiums.vols(self.deviation / self.forward / np.sqrt(self.maturities))
            variance = self.maturities * (vols[-1] * (vols / vols[-1]) ** self._term_weight) ** 2
            variance = variance if self._cum_spot is None else np.concatenate([[0.0], variance])
            self._carry = fit_carry(self.curve(), self.ex_times, variance)
        return self._carry

    def curve(
        self, forward: Floats | None = None, chosen: Bools | slice = np.s_[:]
    ) -> ForwardCurve:
        """The present forwards or others, led by the spot where that is known."""
        forward = self.forward if forward is None else forward
        points = np.array([self.maturities, forward, self._errors])[:, chosen].copy()
        if self._cum_spot is not None:
            points = np.hstack([[[0.0], [self._spot()], [self._errors[0]]], points])
        return ForwardCurve(points[0], points[1], points[2], self.rates)

    def _spot(self) -> float:
        """Deep calls are worth the spot less the strike, which is not paid until the ex-date."""
        ex_time = min([*self.ex_times.regular[:1], *self.ex_times.special[:1], np.inf])
        wait = ex_time if ex_time < self.maturities[0] else 0.0
        strike = max(self.forward[0] - DEEP_CALL * self.deviation[0], 0.0)
        return float((self._cum_spot or 0.0) - strike * (1 - self.rates.discount(wait)))

    def with_call_premium(self) -> Floats:
        """The forwards with only the puts' premium taken out."""
        forward = self._near.consensus(self._near.forwards(-self._premiums.of_puts()))
        return np.where(forward > 0, forward, self.forward)

    def set_ex_times(self, ex_times: ExTimes) -> None:
        """Every series that expires after a dividend, old or new, must then be priced again."""
        changed = [set(old) ^ set(new) for old, new in zip(self.ex_times, ex_times, strict=True)]
        if changed[0] or changed[1]:
            self.moving = self.moving | (self.maturities > min(changed[0] | changed[1]))
            self.ex_times, self._carry = ex_times, None

    def set_rates(self, rates: Curve, term_weight: float) -> None:
        if rates is not self.rates or term_weight != self._term_weight:
            self.moving = self.moving | (self._premiums.largest() > 2 * _TOLERANCE * self.deviation)
            self._near, self._carry = self._near.discounted(rates), None
            self.rates, self._term_weight = rates, term_weight

    def settle(self, passes: int = _MAX_PASSES) -> None:
        """Reprice the series whose forwards still move, on the carry fitted to all of them."""
        step = np.zeros(len(self.forward))
        for n in range(passes):
            if not self.moving.any():
                break
            discount = self._near.discount[self._near.first]
            self._premiums.reprice(self.forward, discount, self.carry, self.moving)
            forward = self._near.consensus(self._near.forwards(self._premiums.gaps()))
            last, step = step, np.where(forward > 0, forward - self.forward, 0.0)
            self.moving = np.abs(step) > _TOLERANCE * self.deviation
            # Past a large dividend each step is most of the last, so go to their sum (Aitken).
            ratio = step @ last / (last @ last) if n % 3 == 2 else 0.0
            leap = step / (1 - min(ratio, 0.9)) if ratio > 0.4 else step
            self.forward, self._carry = np.maximum(self.forward + leap, 0.5 * self.forward), None

    def wide_pairs(
        self, chosen: Bools, reach: tuple[float, float], spacing: float = _SPACING
    ) -> PairPremiums | None:
        """The chosen series' pairs within `reach` standard deviations of the forward, if any."""
        pairs = self._all.take(np.isin(self._all.series, self.series[chosen]))
        at = np.searchsorted(self.series, pairs.series)
        forward, deviation = self.forward[at], self.deviation[at]
        distance = np.log(pairs.strike / forward) * forward / deviation
        within = (distance > reach[0]) & (distance < reach[1])
        within &= (
            np.abs(pairs.forwards() - forward) < _STRAY * deviation + self.carry.dividends.sum()
        )
        if not within.any():
            return None
        pairs = pairs.take(within)
        return PairPremiums(pairs, self.deviation[self.position(pairs)], spacing)

    def position(self, pairs: Pairs) -> Ints:
        """Where each of these pairs' series stands among the forwards."""
        return np.searchsorted(self.series, pairs.series[pairs.first])

    def large_dividends(self) -> Floats:
        """Their ex-times."""
        return self.carry.ex_times[self.carry.dividends > LARGE_DIVIDEND * self.carry.spot]

    def unexplained_fall(self) -> float:
        """The maturity after which the forwards first drop steeply with no dividend to match."""
        curve, carry = self.curve(), self.carry
        span = curve.steps[SPAN]
        fall = -np.diff(np.log(carry.growth(curve.maturities) * carry.discount(curve.maturities)))
        steep = (fall > LARGE_DIVIDEND + _HIGH_YIELD * span) & is_isolated(fall / span)
        return float(curve.maturities[:-1][steep].min(initial=np.inf))
