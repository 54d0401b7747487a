"""Prices and Greeks of calls and puts at a given vol, European or American, as brokers show them.

A price is Black's, discounted, plus the early-exercise premium of `american`. Delta and gamma are
to the spot, with the vol and the cash dividends held. Vega is per vol point, and theta is per
calendar day at a fixed spot and vol.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Bools, Floats
from vol_assets.pricing.american import Premium, lattice_premium
from vol_assets.pricing.black import black_delta, black_price, black_vega
from vol_assets.pricing.carry import Carry

VOL_POINT = 0.01
DAY = 1 / 365

_REFINEMENT = 2  # finer than cleaning's lattice, since a premium is largest in the money
_BOUNDARY_REFINEMENT = 8  # gamma jumps at the exercise boundary, so it takes closer nodes
_VOL_BUMP = 0.04  # relative


class SpotGreeks(NamedTuple):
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
        return self._forward + self._growth * (spot - self.carry.spot)

    def price(self, spot: Floats | float, vol: Floats) -> Floats:
        """Discounted prices at any spot: one for all, or one for each option."""
        forward = self.forward(spot)
        return self._price(spot, forward, vol, self._premium(forward, vol))

    def greeks(self, vol: Floats) -> SpotGreeks:
        """Prices and Greeks at the carry's spot."""
        spot, maturity, growth = self.carry.spot, self.maturity, self._growth
        forward, discount = self.forward(spot), self.carry.discount(maturity)
        terms = forward, self.strike, maturity, vol
        vega, slope = discount * black_vega(*terms), discount * black_delta(*terms, self.is_call)
        curvature = vega / (forward**2 * vol * maturity)

        premium = self._premium(forward, vol)
        up, down = (
            self._premium(forward, vol * (1 + bump), premium.near_boundary).value
            for bump in (_VOL_BUMP, -_VOL_BUMP)
        )
        vega = np.maximum(vega + (up - down) / (2 * _VOL_BUMP * vol), 0.0)
        gamma = growth**2 * np.maximum(curvature + premium.curvature, 0.0)

        # Theta is from the pricing equation. A fixed vol means that variance accrues evenly.
        evenly = replace(self, carry=replace(self.carry, variance=self.carry.times))
        even = evenly._premium(forward, vol)
        theta = -(
            np.log(discount) * self._price(spot, forward, vol, even)
            + np.log(growth) * spot * growth * (slope + even.slope)
        ) / maturity - 0.5 * (vol * forward) ** 2 * (curvature + even.curvature)

        held = ~premium.exercised
        return SpotGreeks(
            price=self._price(spot, forward, vol, premium),
            delta=np.where(held, growth * (slope + premium.slope), np.where(self.is_call, 1, -1)),
            gamma=np.where(held, gamma, 0.0),
            vega=np.where(held, vega * VOL_POINT, 0.0),
            theta=np.where(held & ~even.exercised, theta * DAY, 0.0),
        )

    @cached_property
    def _forward(self) -> Floats:
        return self.carry.forward(self.maturity)

    @cached_property
    def _growth(self) -> Floats:
        """∂forward/∂spot."""
        return self.carry.forward_per_spot(self.maturity)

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
        if not self.american:
            return premium

        def fill(chosen: Bools, refinement: int) -> None:
            if not len(rows := np.flatnonzero(chosen)):
                return
            terms = forward[rows], self.strike[rows], self.maturity[rows], vol[rows]
            found = lattice_premium(*terms, self.is_call[rows], self.carry, refinement)
            for whole, part in zip(premium, found, strict=True):
                whole[rows] = part

        fill(np.ones(count, dtype=bool) if near is None else ~near, _REFINEMENT)
        near = premium.near_boundary.copy() if near is None else near
        fill(near, _BOUNDARY_REFINEMENT)
        return premium._replace(near_boundary=near)
