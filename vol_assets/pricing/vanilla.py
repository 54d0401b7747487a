"""Prices and Greeks of calls and puts at a given vol, European or American, as brokers show them.

A price is Black's, discounted, plus the early-exercise premium of `american`. Delta and gamma are
to the spot, with the vol and the cash dividends held. Vega is per vol point, and theta is per
calendar day at a fixed spot and vol.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Bools, Floats
from vol_assets.pricing.american import Premium, lattice_premium
from vol_assets.pricing.black import black_delta, black_price, black_vega
from vol_assets.pricing.carry import Carry, extend

VOL_POINT = 0.01
DAY = 1 / 365

_REFINEMENT = 2  # a premium is largest in the money, where cleaning never needs it
_BOUNDARY_REFINEMENT = 8  # gamma jumps at the exercise boundary, so it takes closer nodes
_VOL_BUMP = 0.04  # relative
_FIRST_SHARE = 1 / 32  # of an option's variance: the stretch that sets the vol of the moment


class Greeks(NamedTuple):
    price: Floats
    delta: Floats
    gamma: Floats
    vega: Floats
    theta: Floats


@dataclass(frozen=True, eq=False)
class Vanillas:
    """Options on one share, as flat arrays of one length. Maturities are above 0."""

    strike: Floats
    maturity: Floats
    is_call: Bools
    american: bool
    carry: Carry

    def forward(self, spot: Floats | float) -> Floats:
        """Each option's forward if the spot moved there, with cash dividends as they are."""
        return self.carry.forward(self.maturity) + self._growth() * (spot - self.carry.spot)

    def price(self, spot: Floats | float, vol: Floats) -> Floats:
        """Discounted prices at any spot: one for all, or one for each option."""
        forward = self.forward(spot)
        return self._price(spot, forward, vol, self._premium(forward, vol))

    def greeks(self, vol: Floats) -> Greeks:
        """Prices and Greeks at the carry's spot."""
        spot, maturity, growth = self.carry.spot, self.maturity, self._growth()
        forward, discount = self.forward(spot), self.carry.discount(maturity)
        premium = self._premium(forward, vol)
        price = self._price(spot, forward, vol, premium)
        terms = forward, self.strike, maturity, vol
        vega = discount * black_vega(*terms)
        delta = growth * (discount * black_delta(*terms, self.is_call) + premium.slope)
        curvature = vega / (forward**2 * vol * maturity) + premium.curvature
        if self.american:
            up, down = (
                self._premium(forward, vol * (1 + bump), premium.near_boundary).value
                for bump in (_VOL_BUMP, -_VOL_BUMP)
            )
            vega = vega + (up - down) / (2 * _VOL_BUMP * vol)
        curvature, vega = np.maximum(curvature, 0.0), np.maximum(vega, 0.0)

        # The pricing equation gives the decay at the vol of the moment. The last term keeps the
        # option's own vol fixed meanwhile. For a European option the two sum to Black's theta.
        now = self._variance_now()
        theta = (
            -(np.log(discount) * price + np.log(growth) * spot * delta) / maturity
            - 0.5 * now * (vol * forward) ** 2 * curvature
            - 0.5 * (1 - now) * vol * vega / maturity
        )
        held = ~premium.exercised
        delta = np.where(held, delta, np.where(self.is_call, 1.0, -1.0))
        others = growth**2 * curvature, vega * VOL_POINT, theta * DAY
        return Greeks(price, delta, *(np.where(held, greek, 0.0) for greek in others))

    def _growth(self) -> Floats:
        """∂forward/∂spot."""
        doubled = replace(self.carry, spot=2 * self.carry.spot).forward(self.maturity)
        return (doubled - self.carry.forward(self.maturity)) / self.carry.spot

    def _variance_now(self) -> Floats:
        """The rate at which variance accrues at first, over its average to each maturity."""
        times, variance = self.carry.times, self.carry.variance
        reached = extend(_FIRST_SHARE * extend(self.maturity, times, variance), variance, times)
        return _FIRST_SHARE * self.maturity / reached

    def _price(
        self, spot: Floats | float, forward: Floats, vol: Floats, premium: Premium
    ) -> Floats:
        european = black_price(forward, self.strike, self.maturity, vol, self.is_call)
        price = self.carry.discount(self.maturity) * european + premium.value
        if not self.american:
            return price
        payoff = np.where(self.is_call, spot - self.strike, self.strike - spot)
        return np.where(premium.exercised & (payoff > 0), payoff, np.maximum(price, payoff))

    def _premium(self, forward: Floats, vol: Floats, near: Bools | None = None) -> Premium:
        """On finer lattices for the options `near` the exercise boundary, found if not given."""
        count = len(forward)
        premium = Premium(*np.zeros((3, count)), *np.zeros((2, count), dtype=bool))

        def fill(chosen: Bools, refinement: int) -> None:
            rows = np.flatnonzero(chosen)
            terms = (each[rows] for each in (forward, self.strike, self.maturity, vol))
            found = lattice_premium(*terms, self.is_call[rows], self.carry, refinement)
            for whole, part in zip(premium, found, strict=True):
                whole[rows] = part

        if not self.american:
            return premium
        fill(np.ones(count, dtype=bool) if near is None else ~near, _REFINEMENT)
        near = premium.near_boundary.copy() if near is None else near
        fill(near, _BOUNDARY_REFINEMENT)
        return premium._replace(near_boundary=near)
