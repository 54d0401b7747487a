"""The carry as a function of its parameters, and each parameter's prior.

    ln discount(T) = −T·(given rate + spread(T))
    ln G(T)        = −ln discount(T) − ∫ borrow fee
    ln forward(T)  = ln G(T) + ln(spot − Σ dividend / G(ex-time)) + basis(T)

Every parameter is a departure from what is known, so its prior is centred on zero. The priors
follow Student's t: they hold against wide quotes, and give way to tight ones that deny them
(O'Hagan and Pericchi, "Bayesian heavy-tailed models and conflict resolution", 2012).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from vol_assets.arrays import Bools, Floats
from vol_assets.carry.dividends import Clock, Dividends
from vol_assets.carry.pairs import Consensus, Pairs, weighted_median
from vol_assets.pricing.carry import Carry

# What a pair's price depends on, besides its own strike and vol: its expiry's ln forward,
# ln discount, ln G and last dividend, and the term weight.
FORWARD, DISCOUNT, GROWTH, DIVIDEND, TERM_WEIGHT = range(5)
TERM_WEIGHT_RANGE = 1, -1.0, 0.0  # parameter 1 is the term weight less 1, and lies between these

HORIZON = 1.0  # years past the last expiry for which dividends are listed
# The rate's spread is linear between these tenors, and the fee is constant between them.
_TENORS = np.array([0.0, 0.04, 0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0])

# The priors' scales. Rates and fees are fractions a year.
_SPOT = 0.15  # in daily moves: a stated spot is often some minutes from the quotes
_RATE = 0.006  # options are funded at up to a point above Treasuries
# Of the spread, from one maturity to one a year later. American pairs show it only through a model.
_RATE_DRIFT = {True: 0.0015, False: 0.003}
_FEE = 0.002  # most shares are lent for almost nothing, and financed at little above the rate
_YIELD = 0.01  # the fee also holds the dividends, where none are listed
_FEE_CHANGE = 0.003  # from one period to another, plus the next share of the fee itself
_FEE_CHANGE_SHARE = 0.4
_QUOTE_LAG = 0.02  # in daily moves: one expiry's quotes are not simultaneous with another's
_UNEVEN_YIELD = {True: 0.0007, False: 0.002}  # at one year: an index's dividends are not modelled
_TERM_WEIGHT = 0.25
UNKNOWN = 0.05  # the scale of a rate or a fee of which nothing is known

_HEAVY_TAIL, _FIRM_TAIL, _LIGHT_TAIL = 2.0, 6.0, 20.0  # degrees of freedom

# An expiry is stale if its forward is further from the curve than these three together.
_STALE_BASIS, _STALE_BASIS_PER_YEAR = 0.005, 0.015
_STALE_MOVE = 0.3  # in daily moves

_LEAST_ACCRUAL = 0.05  # of variance in any interval, as a share of the mean
_SPOT_MODEL_YIELD = 0.04  # before a larger dividend, the escrowed model misprices calls
_MOST_PAID = 0.85  # of the spot, in dividends
_FIRM_SUPPORT = 1.5  # in pairs: an expiry with this much starts from its own forward


@dataclass(frozen=True)
class Known:
    """What is known before the quotes are seen."""

    clock: Clock
    american: bool
    stated_spot: float | None
    rate: Callable[[Floats], Floats]  # the given zero rates
    rate_tenors: tuple[float, ...]
    rate_is_a_guess: bool
    dividends: Dividends


class CarryModel:
    """The parameters are one vector: spot, term weight, rates, fees, bases, then dividends."""

    def __init__(self, known: Known, consensus: Consensus) -> None:
        self.known, self.consensus = known, consensus
        self.maturities = maturities = consensus.pairs.maturities
        self.tenors = tenors = _TENORS[: np.searchsorted(_TENORS, maturities[-1]) + 1]
        beyond = maturities[-1] + HORIZON
        knots = {*tenors.tolist(), *maturities.tolist(), *known.rate_tenors, beyond, beyond + 1}
        self.times = times = np.array(sorted(knots))
        self.at_expiry = at = times.searchsorted(maturities)
        self._given = -known.rate(times) * times
        self._spot = known.stated_spot or consensus.spot
        self._firm = consensus.support >= min(_FIRM_SUPPORT, consensus.support.max())

        spans = tenors[1:] - tenors[:-1]
        self._rate_scales = np.concatenate(
            [
                [UNKNOWN if known.rate_is_a_guess else _RATE],
                _RATE_DRIFT[known.american] * np.sqrt(spans[2:]),
            ]
        )
        ends = list(accumulate([2, len(self._rate_scales), len(tenors), len(maturities)]))
        self.rates, self.fees, self.bases = map(slice, ends, ends[1:])
        self.size = ends[-1]  # without the dividends

        # Each parameter's part in ln discount and in ln G: curve, time, parameter.
        passed = np.minimum(np.maximum(times[:, None] - tenors[:-1], 0.0), spans)
        self._shapes = discount, growth = shapes = np.zeros((2, len(times), self.size))
        growth[:, self.rates.start], growth[:, self.fees.start] = times, -times
        growth[:, self.rates][:, 1:] = times[:, None] * (passed / spans)[:, 2:]
        growth[:, self.fees][:, 1:] = -passed
        discount[:, self.rates] = -growth[:, self.rates]
        self._jacobian = fixed = np.zeros((5, len(maturities), self.size))
        fixed[DISCOUNT : GROWTH + 1], fixed[FORWARD] = shapes[:, at], growth[at]
        fixed[FORWARD, :, self.bases] = np.eye(len(maturities))
        fixed[FORWARD, :, 0] = fixed[TERM_WEIGHT, :, 1] = 1.0

    def start(self, forward: Floats, dividends: Dividends, earlier: Floats | None = None) -> Floats:
        """Parameters that give the well-supported forwards, so that their pairs are no outliers.

        A fit that follows an `earlier` one leaves only the stale expiries off the curve.
        """
        support, maturities = self.consensus.support, self.maturities
        theta = np.zeros(self.size + 1 + len(dividends))
        theta[0] = np.log(self.consensus.spot / self._spot)
        if earlier is not None:
            theta[self.rates] = earlier[self.rates] * self.known.rate_is_a_guess
            first = self.known.clock.ex_times(dividends.days) < maturities[0]
            # Without a dividend before the first expiry, the spot had to fall in its place.
            if rise := (first & (dividends.source == "implied")) @ dividends.amount / self._spot:
                stated = max(earlier[0], 0.0) if self.known.stated_spot else np.inf
                theta[0] = min(earlier[0] + rise, stated)
        gap = np.log(forward / self.carry(theta, dividends).forward(maturities))
        weight = np.append(np.minimum(support, 2 * _FIRM_SUPPORT), _FIRM_SUPPORT)
        theta[self.fees.start] = fee = weighted_median(np.append(-gap / maturities, 0.0), weight)
        if earlier is not None:
            theta[self.bases] = earlier[self.bases] * self.is_stale(earlier)
            return theta
        pairs, basis = self.consensus.pairs, gap + fee * maturities
        own, on_curve = (self._agreeing(pairs, each) for each in (forward, forward / np.exp(basis)))
        theta[self.bases] = basis * ((support >= _FIRM_SUPPORT) & (own >= 2 * on_curve))
        return theta

    def is_stale(self, theta: Floats) -> Bools:
        """Per expiry, whether its forward is as far off the curve as quotes of an earlier day."""
        room = _STALE_BASIS + _STALE_MOVE * self.consensus.daily_move
        return np.abs(theta[self.bases]) > room + _STALE_BASIS_PER_YEAR * self.maturities

    def freedom(self, dividends: Dividends) -> Floats:
        """Each prior's degrees of freedom. One regular dividend is never far from the others."""
        freedom = np.full(self.size + 1 + len(dividends), _HEAVY_TAIL)
        freedom[1 : self.rates.stop] = _FIRM_TAIL
        if self.consensus.spot == self.known.stated_spot:  # the pairs' vote has upheld it
            freedom[0] = _FIRM_TAIL
        freedom[self.size + 1 :][dividends.shared_doubt > 0] = _LIGHT_TAIL
        return freedom

    def _agreeing(self, pairs: Pairs, forward: Floats) -> Floats:
        """Per expiry, how many pairs have this forward inside their spread."""
        discount = np.exp(self._given[self.at_expiry])[pairs.expiry]
        miss = pairs.call - pairs.put - discount * (forward[pairs.expiry] - pairs.strike)
        return pairs.total(pairs.trust * (np.abs(miss) < pairs.half_spread))

    def scales(self, theta: Floats, dividends: Dividends) -> Floats:
        """Each prior's scale. A share with a high fee has a fee that changes much."""
        known, move, fee = self.known, self.consensus.daily_move, theta[self.fees.start]
        scales = np.ones(len(theta))  # the dividends' parameters are in standard deviations
        scales[:2] = _SPOT * move if known.stated_spot else 1.0, _TERM_WEIGHT
        scales[self.rates] = self._rate_scales
        scales[self.fees] = _FEE_CHANGE + _FEE_CHANGE_SHARE * abs(fee)
        scales[self.fees.start] = _YIELD if fee >= 0 and not dividends.shared_doubt.any() else _FEE
        uneven = _UNEVEN_YIELD[known.american] + 0.02 * abs(fee)
        scales[self.bases] = np.sqrt((_QUOTE_LAG * move) ** 2 + uneven**2 * self.maturities)
        return scales

    def carry(self, theta: Floats, dividends: Dividends, vols: Floats | None = None) -> Carry:
        """`vols` are each expiry's at the money. Without them, variance accrues evenly."""
        times, spot = self.times, self._spot * math.exp(theta[0])
        spread, earned = self._shapes @ theta[: self.size]
        log_discount, log_growth = self._given + spread, earned - self._given
        basis = np.interp(times, self.maturities, theta[self.bases])
        basis *= np.minimum(times / self.maturities[0], 1.0)
        ex_times = amount = dividends.amount
        if len(dividends):
            ex_times = self.known.clock.ex_times(dividends.days)
            amount = amount + dividends.shared_doubt * theta[self.size]
            amount = np.maximum(amount + dividends.own_doubt * theta[self.size + 1 :], 0.0)
            worth = np.exp(-np.interp(ex_times, times, log_growth))
            if amount @ worth > _MOST_PAID * spot:  # the last are cut, so that something is left
                paid = np.minimum((amount * worth).cumsum(), _MOST_PAID * spot)
                amount = np.diff(paid, prepend=0) / worth
        # After a large dividend the at-the-money vols jump, and no longer say when variance comes.
        large = max(dividends.amount.tolist(), default=0.0) > _SPOT_MODEL_YIELD * self._spot
        variance = times if vols is None or large else self.variance(vols, 1 + theta[1])
        curves = log_discount, log_growth, basis, variance
        return Carry(spot, times, *curves, ex_times, amount, spot_model=large)

    def variance(self, vols: Floats, term_weight: float) -> Floats:
        """Total variance at each of `times`, which says when an option's variance accrues.

        A put's premium is smaller where most of the variance comes late. Some market makers price
        that, and some use one vol for an option's whole life. At a term weight of 1 variance
        accrues as the at-the-money vols imply, and at 0 evenly.
        """
        relative = (vols[self._firm] / vols[-1]) ** (2 * term_weight)
        total = self.times * np.interp(self.times, self.maturities[self._firm], relative)
        least = _LEAST_ACCRUAL * self.times
        return (np.maximum.accumulate(total - least) + least) * vols[-1] ** 2

    def jacobian(self, carry: Carry, dividends: Dividends) -> Floats:
        """The derivatives of what each expiry's pairs depend on: quantity, expiry, parameter."""
        out = np.zeros((5, len(self.maturities), self.size + 1 + len(dividends)))
        out[..., : self.size] = self._jacobian
        if len(dividends):
            loadings = np.column_stack([dividends.shared_doubt, np.diag(dividends.own_doubt)])
            before = carry.ex_times < self.maturities[:, None]
            worth = before / carry.growth(carry.ex_times)
            kept = carry.spot - worth @ carry.dividends
            out[FORWARD, :, self.size :] = -(worth / kept[:, None]) @ loadings
            out[DIVIDEND, :, self.size :] = loadings[before.sum(axis=1) - 1] * before[:, :1]
            out[FORWARD, :, 0] = carry.spot / kept
        return out
