"""One robust, penalised fit of the carry to the pairs, inside the iteration on early exercise.

A pair's model price is discount·(forward − strike), plus the call's early-exercise premium, less
the put's. Each pass prices the premiums, linearises, and takes a Gauss-Newton step to the mode of
the posterior. It starts from a larger model error than it ends with, so that a poor guess makes no
outliers of sound pairs (graduated non-convexity: Blake and Zisserman, "Visual reconstruction",
1987).
"""

import copy
import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.carry.dividends import Dividends
from vol_assets.carry.exercise import ROUGH, premiums
from vol_assets.carry.model import (
    DISCOUNT,
    DIVIDEND,
    FORWARD,
    GROWTH,
    TERM_WEIGHT,
    TERM_WEIGHT_RANGE,
    UNKNOWN,
    CarryModel,
)
from vol_assets.carry.pairs import Pairs
from vol_assets.carry.posterior import (
    PAIR_FREEDOM,
    Design,
    Doubts,
    less_change,
    student_cost,
    student_weight,
    towards_mode,
)
from vol_assets.pricing.black import invert, otm_prices
from vol_assets.pricing.carry import Carry

# A pair's error has two parts. Its mid's is a share of its half-spread: market makers centre a
# tight quote on its value, but a wide one only brackets it. The model's part, and the half-spread
# that is halfway from tight to wide, are in standard deviations of the share's price at expiry.
_TIGHT_MID_ERROR, _WIDE_MID_ERROR, _HALF_WIDE = 0.15, 1.0, 0.25
_MODEL_ERROR, _FIRST_MODEL_ERROR = 0.001, 0.03
_AT_THE_MONEY = 0.1  # the share of the model's error that is left there
_COOLING = 3.0  # the model error falls by this factor with each reweighting
_INDEPENDENT_PAIRS = 8  # neighbouring mids err together, so an expiry counts as no more pairs
_WORST_COST = 5.0  # in log-likelihood: a pair that misses by more is stale under any carry

_MOST_PASSES = 6  # two do, but for a dividend that is as large as the share's deviation
_FAR_MOVE = 0.1  # in standard deviations: after such a step, the premiums' slopes are priced again
_VOL_RANGE = 2.0  # a pair is priced at no more than this factor from its expiry's vol
_SURPRISE = 2.5  # in standard errors: short of this, the given rates stand
_USUAL_PREMIUM = 0.1  # of a put at the money, as a share of the interest on its strike
_HIGH_FEE = 0.12  # a year
_HELD = 1e-10  # the scale of a prior that holds its parameter still
_BUMP = 0.005


class Evidence(NamedTuple):
    """What a fit rests on, so that its forwards can follow later quotes of the same pairs."""

    pairs: Pairs
    weights: Floats  # the precision of each pair's price
    slopes: Floats  # of that price in ln(forward)
    forwards: Floats  # per expiry
    basis_scales: Floats
    daily_move: float
    cost: float  # for each independent pair


class CarryFit:
    """The state of the fit for one list of dividends. `refine` takes it further."""

    misses: Floats  # each pair's quote less its model price
    design: Design  # the derivatives of those prices

    def __init__(self, model: CarryModel) -> None:
        consensus, pairs = model.consensus, model.consensus.pairs
        self.model, self.pairs, self.dividends = model, pairs, model.known.dividends
        interest = np.maximum(model.known.rate(pairs.maturities), 0.0) * pairs.maturities
        forward = consensus.forward * (1 + _USUAL_PREMIUM * model.known.american * interest)
        self.theta, self.vols = model.start(forward, self.dividends), consensus.vol
        total_vol = (consensus.vol * np.sqrt(pairs.maturities))[pairs.expiry]
        self.deviation = total_vol * consensus.forward[pairs.expiry]
        self.z = np.log(pairs.strike / consensus.forward[pairs.expiry]) / total_vol

        wide = pairs.half_spread / (pairs.half_spread + _HALF_WIDE * self.deviation)
        mid_error = _TIGHT_MID_ERROR + (_WIDE_MID_ERROR - _TIGHT_MID_ERROR) * wide
        # At the money the model's error goes into the forward, which makes calls and puts meet.
        model_error = _MODEL_ERROR * self.deviation * np.hypot(_AT_THE_MONEY, self.z)
        self.variance = (mid_error * pairs.half_spread) ** 2 + model_error**2
        self._guess_variance = self.deviation**2 * (1 + self.z**2)  # for a model error of 1
        crowd = np.maximum(pairs.total(pairs.trust) / _INDEPENDENT_PAIRS, 1.0)
        self.share = pairs.trust / crowd[pairs.expiry]  # of an independent observation
        nearness = pairs.trust / (1 + (2 * self.z) ** 2) ** 2
        self._nearness = nearness / pairs.total(nearness)[pairs.expiry]  # its say in the vol

        self._european_share = np.ones(len(pairs))  # of the price of the leg that gives the vol
        self._responses: Floats | None = None  # of the premiums to each quantity but the forward
        self._model_error, self._refinement = _FIRST_MODEL_ERROR, ROUGH
        self._is_settled = self._rate_is_given = False
        # The term weight and the rate can stand in for each other, so it waits for the last passes.
        self._term_weight_range = 1, 0.0, 0.0

    def with_dividends(self, dividends: Dividends) -> Self:
        """A fit of other dividends, which starts from this one's forwards."""
        twin, forward = copy.copy(self), self.carry().forward(self.model.maturities)
        twin.dividends, twin.theta = dividends, self.model.start(forward, dividends, self.theta)
        twin._is_settled, twin._responses, twin._model_error = False, None, _FIRST_MODEL_ERROR
        return twin

    def on_days(self, days: Ints, anew: bool) -> Self:
        """The same dividends on other days. A fit that starts `anew` can go further from here."""
        twin, order, own = copy.copy(self), days.argsort(kind="stable"), self.model.size + 1
        twin.dividends, twin._is_settled = replace(self.dividends, days=days).take(order), False
        twin.theta = np.append(self.theta[:own], self.theta[own:][order])
        if anew:
            twin.theta[self.model.bases] *= self.model.is_stale(self.theta)
            twin._responses, twin._model_error = None, _FIRST_MODEL_ERROR
        return twin

    def carry(self) -> Carry:
        vols = self.vols if self.model.known.american else None
        return self.model.carry(self.theta, self.dividends, vols)

    def refine(self, passes: int = _MOST_PASSES) -> Self:
        """Take Gauss-Newton steps until one moves the prices by less than their errors."""
        for _ in range(passes):
            if self._is_settled:
                break
            self._linearise()
            before = self.misses
            self._solve()
            change = self.misses - before
            self._is_settled = self._weights() @ change**2 < self.share.sum()
            moved = np.abs(change / self.deviation).max()
            self._model_error = min(max(0.2 * moved, _MODEL_ERROR), _FIRST_MODEL_ERROR)
            self._responses = None if moved > _FAR_MOVE else self._responses
        return self

    def on_lattices(self, refinement: float) -> Self:
        """Go on with this share of the usual lattices' steps, if that is more than so far."""
        if self.model.known.american and refinement > self._refinement:
            self._refinement, self._is_settled = refinement, False
        return self

    def finish(self) -> Self:
        """Free the term weight, and end on the lattices that the quotes are cleaned with."""
        self._term_weight_range = TERM_WEIGHT_RANGE
        if not self._is_settled:
            self.on_lattices(2 * ROUGH).refine(1)
        return self.on_lattices(1.0).refine()

    def keep_given_rate(self) -> bool:
        """Hold the rates at the given ones, unless the quotes clearly move them."""
        rates = self.model.rates
        errors = self.design.covariance(self._weights(), self.scales)[rates, rates]
        if self.theta[rates] @ np.linalg.solve(errors, self.theta[rates]) < _SURPRISE**2:
            self._rate_is_given, self._model_error = True, _MODEL_ERROR
            held = self.theta * (self.scales == _HELD)
            self.misses = less_change(self.design, self.misses, -held)
            self.theta = self.theta - held
            self._solve()
        return self._rate_is_given

    def rate_error(self) -> float:
        """The standard error of the rate that the quotes show, with no help from the given one."""
        model, scales = self.model, self.model.scales(self.theta, self.dividends)
        scales[[model.rates.start, model.fees.start]] = UNKNOWN
        slopes = self.design.jacobian[DISCOUNT] / model.maturities[:, None]
        errors = self.design.covariance(self._weights(), scales)
        return float(np.sqrt((slopes @ errors * slopes).sum(axis=1).min()))

    def spot_error(self) -> float:
        """The standard error of the spot, as a share of it."""
        return float(np.sqrt(self.design.covariance(self._weights(), self.scales)[0, 0]))

    @property
    def cost(self) -> float:
        """The negative log-posterior. A high fee is left out, since it is no sign of a dividend."""
        of_pairs = student_cost(self.misses / np.sqrt(self.variance), PAIR_FREEDOM)
        of_priors = student_cost(self.theta / self.scales, self.model.freedom(self.dividends))
        of_priors[self.model.fees.start] *= self.theta[self.model.fees.start] < 0
        return float(self.share @ np.minimum(of_pairs, _WORST_COST) + of_priors.sum())

    def evidence(self, carry: Carry) -> Evidence:
        model, of_pairs = self.model, (self._weights(), self.design.slopes[FORWARD])
        of_expiries = carry.forward(model.maturities), self.scales[model.bases]
        cost = self.cost / self.share.sum()
        return Evidence(self.pairs, *of_pairs, *of_expiries, model.consensus.daily_move, cost)

    @property
    def scales(self) -> Floats:
        scales = self.model.scales(self.theta, self.dividends)
        if self._rate_is_given:
            scales[self.model.rates] = _HELD
        return scales

    def _weights(self) -> Floats:
        return self.share * student_weight.py_func(self.misses, self.variance, PAIR_FREEDOM)

    def _solve(self) -> None:
        model, scales = self.model, self.scales
        if self._model_error == _FIRST_MODEL_ERROR and self.theta[model.fees.start] > _HIGH_FEE:
            scales[model.rates] = _HELD  # until they are priced, premiums pass for a rate
        steps = int(math.log(self._model_error / _MODEL_ERROR) / math.log(_COOLING))
        guess_errors = [[_MODEL_ERROR * (_COOLING**n - 1)] for n in (*range(steps, 0, -1), 0, 0)]
        variances = self.variance + np.square(guess_errors) * self._guess_variance
        priors = scales, model.freedom(self.dividends), self._term_weight_range
        doubts = Doubts(self.share, variances, *priors)
        self.theta, self.misses = towards_mode(self.design, doubts, self.theta, self.misses)

    def _linearise(self) -> None:
        pairs, carry = self.pairs, self.carry()
        forward = carry.forward(pairs.maturities)[pairs.expiry]
        discount = np.exp(carry.log_discount[self.model.at_expiry])[pairs.expiry]
        parity = discount * (forward - pairs.strike)
        self.misses = pairs.call - pairs.put - parity
        if self.model.known.american:
            slopes = self._price_premiums(carry, forward, discount)
            self.misses -= self.call_premium - self.put_premium
        else:
            slopes = np.zeros((DISCOUNT + 1, len(pairs)))
        slopes[FORWARD] += discount * forward
        slopes[DISCOUNT] += parity
        self.design = Design(pairs.bounds, slopes, self.model.jacobian(carry, self.dividends))

    def _price_premiums(self, carry: Carry, forward: Floats, discount: Floats) -> Floats:
        """Returns the slopes of each call's premium less its put's, in the expiry's quantities."""
        pairs, usual = self.pairs, self.vols[self.pairs.expiry]
        k, by_call = np.log(pairs.strike / forward), pairs.strike > np.maximum(forward, carry.spot)
        payoff = np.where(by_call, 0.0, np.maximum(np.expm1(k), 0.0))
        unit, root_time = discount * forward, np.sqrt(pairs.maturity)
        price = np.where(by_call, pairs.call, pairs.put) / unit
        vol = invert(k, np.log(np.maximum(price * self._european_share - payoff, 1e-300)))[0]
        vol = np.fmin(np.fmax(vol / root_time, usual / _VOL_RANGE), usual * _VOL_RANGE)

        legs = np.array([forward, pairs.strike, pairs.maturity, vol]).repeat(2, axis=1)
        is_call = np.zeros(2 * len(pairs), dtype=bool)
        is_call[1::2] = True
        value, slope = premiums(carry, legs, is_call, self._refinement)
        self.put_premium, self.call_premium = value[::2], value[1::2]
        european = unit * (otm_prices(k, vol * root_time) + payoff + 1e-15)
        premium = np.where(by_call, self.call_premium, self.put_premium)
        self._european_share = european / (european + premium)
        if self._responses is None:
            rough = value if self._refinement == ROUGH else premiums(carry, legs, is_call, ROUGH)[0]
            self._responses = np.zeros((5, len(pairs)))
            for row, bumped, step in self._bumps(carry):
                moved = premiums(bumped, legs, is_call, ROUGH)[0] - rough
                self._responses[row] = (moved[1::2] - moved[::2]) / step
        self.vols = np.exp(pairs.total(self._nearness * np.log(vol)))
        slopes = self._responses.copy()
        slopes[FORWARD] = (slope[1::2] - slope[::2]) * forward
        return slopes

    def _bumps(self, carry: Carry) -> list[tuple[int, Carry, Floats | float]]:
        """For each quantity besides the forward: a carry in which it has moved, and by how much."""
        fall, step = _BUMP * carry.times, -_BUMP * self.pairs.maturity
        bumps: list[tuple[int, Carry, Floats | float]] = [
            (DISCOUNT, replace(carry, log_discount=carry.log_discount - fall), step),
            (GROWTH, replace(carry, log_growth=carry.log_growth - fall), step),
        ]
        if not carry.spot_model:
            variance = self.model.variance(self.vols, 0.5 + self.theta[1])
            bumps.append((TERM_WEIGHT, replace(carry, variance=variance), -0.5))
        if self.dividends.own_doubt.any():
            cash = 0.1 * _BUMP * carry.spot
            bumps.append((DIVIDEND, replace(carry, dividends=carry.dividends + cash), cash))
        return bumps
