"""A day's forwards and vanilla prices, as they are or as a Greek moves them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.fair.surface import FairSurface
from vol_assets.market.terms import DAYS_PER_YEAR, days_to_close
from vol_assets.pricing.black import black_price

INSTANT = 1e-9  # years. A dividend goes ex just after a close, whatever the rounding of the two


@dataclass(frozen=True)
class Market:
    """Every strike and date keeps its implied vol, and cash dividends stay as they are."""

    fair: FairSurface
    spot_move: float = 0.0  # as a share of the spot
    # Vols stick to their strikes from this maturity on. Earlier ones follow the spot in part,
    # since the move is too large for their narrow smiles.
    sticky_from: float = INSTANT
    vol_move: float = 0.0
    age: float = 0.0  # years that pass with no move of the spot

    @property
    def spot(self) -> float:
        return self.fair.spot * (1 + self.spot_move)

    def maturities(self, closes: Sequence[date]) -> Floats:
        """Years from the quotes to the close of each trading day: 0 or less if it is past."""
        carry = self.fair.carry
        days = np.array([(close - carry.trade_date).days for close in closes], float)
        return (days + days_to_close(carry.trade_date, carry.quote_time)) / DAYS_PER_YEAR

    @property
    def last_close(self) -> float:
        """Years to the close of the last quoted expiry, which may settle at that day's open."""
        last, today = self.fair.maturities[-1], self.maturities([self.fair.carry.trade_date])[0]
        return float(today + np.ceil((last - today - INSTANT) * DAYS_PER_YEAR) / DAYS_PER_YEAR)

    def clock(self, t: Floats) -> Floats:
        """The time that is left of `t`: t − `age`, or half of `t` if that is more."""
        return t * self._left(t)

    def discount(self, t: ArrayLike) -> Floats:
        return self.fair.carry.discount(t) ** self._left(t)

    def forward(self, t: ArrayLike) -> Floats:
        """The forward at a close, before any dividend that goes ex the next morning."""
        carry, before = self.fair.carry, np.asarray(t) - INSTANT
        forward, growth = carry.forward(before), carry.forward_per_spot(before)
        return forward + growth * (self.spot * growth ** (self._left(t) - 1) - carry.spot)

    def prices(self, k: Floats, t: Floats) -> Floats:
        """Undiscounted out-of-the-money prices over the forward, at `k` by `t` and with t > 0."""
        shape, distribution = (len(t), len(k)), self.fair.distribution
        unmoved, each = Market(self.fair), np.repeat(t, len(k))
        if self == unmoved:
            return np.exp(distribution.at(np.tile(k, len(t)), each).log_price).reshape(shape)
        sticks = np.sin(np.pi / 2 * np.minimum(t / self.sticky_from, 1)) ** 2
        listed = k + (sticks * np.log(self.forward(t) / unmoved.forward(t)))[:, None]
        vol = distribution.total_vol(listed.ravel(), each) / np.sqrt(each) + self.vol_move
        return black_price(1.0, np.exp(k), self.clock(t)[:, None], vol.reshape(shape), k >= 0)

    def total_vol(self, t: ArrayLike) -> Floats:
        """At the money and unmoved, so that every Greek is found on the same grid."""
        t = np.maximum(np.atleast_1d(t), INSTANT)
        return self.fair.distribution.total_vol(0 * t, t)

    def _left(self, t: ArrayLike) -> Floats:
        return np.asarray(1 - self.age / np.maximum(t, 2 * self.age + INSTANT))
