"""What holding cash and the share earns: forwards, discount factors and dividends at any time.

With G(t) the growth between dividends (funding less borrow fee) and Dᵢ going ex at tᵢ,

    F(T) = G(T)·(spot − Σ Dᵢ / G(tᵢ))·e^basis(T),   summed over tᵢ < T.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats


def extend(at: ArrayLike, times: Floats, values: Floats) -> Floats:
    """Linear interpolation that goes on at its last slope."""
    at = np.asarray(at, dtype=np.float64)
    slope = (values[-1] - values[-2]) / (times[-1] - times[-2])
    return np.interp(at, times, values) + slope * np.maximum(at - times[-1], 0.0)


@dataclass(frozen=True, eq=False)
class Carry:
    """Curves that are linear between `times`, which are in years, start at 0 and ascend."""

    spot: float
    times: Floats
    log_discount: Floats
    log_growth: Floats
    # Quotes are not simultaneous, so each expiry's forward is a little off the smooth curve.
    basis: Floats
    # At-the-money total variance, which rises strictly. Only its shape counts: it says when an
    # American option's variance accrues.
    variance: Floats
    # An ex-time is the last moment to exercise for a dividend: the close before its ex-date.
    ex_times: Floats = field(default_factory=lambda: np.empty(0))
    dividends: Floats = field(default_factory=lambda: np.empty(0))
    # Whether early exercise is priced with the share itself lognormal between dividends, and not
    # the share less its dividends. The two differ only for a large dividend.
    spot_model: bool = False

    @staticmethod
    def flat(
        spot: float,
        rate: float,
        borrow: float = 0.0,
        ex_times: ArrayLike = (),
        dividends: ArrayLike = (),
    ) -> "Carry":
        """One rate, one borrow fee or dividend yield, and a vol that is constant in time."""
        t = np.array([0.0, 1.0])
        paid = np.array(ex_times, dtype=np.float64), np.array(dividends, dtype=np.float64)
        return Carry(spot, t, -rate * t, (rate - borrow) * t, 0 * t, t, *paid)

    @cached_property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        """For kernels: rows of time, variance, log discount and log growth; ex-times; dividends."""
        curves = np.array([self.times, self.variance, self.log_discount, self.log_growth], float)
        return curves, np.array(self.ex_times, float), np.array(self.dividends, float)

    def discount(self, maturity: ArrayLike) -> Floats:
        """Today's value of one unit of cash at `maturity`."""
        return np.exp(extend(maturity, self.times, self.log_discount))

    def growth(self, maturity: ArrayLike) -> Floats:
        """G: what the forward would have grown by at `maturity` if no dividend were paid."""
        return np.exp(extend(maturity, self.times, self.log_growth))

    def forward(self, maturity: ArrayLike) -> Floats:
        """The forward price. At a quoted expiry it is the one that the quotes gave."""
        maturity = np.asarray(maturity, dtype=np.float64)
        kept: Floats | float = self.spot
        if len(self.ex_times):
            kept = kept - self._paid[self.ex_times.searchsorted(maturity)]
        return kept * self.forward_per_spot(maturity)

    def forward_per_spot(self, maturity: ArrayLike) -> Floats:
        """∂forward/∂spot, with the cash dividends held."""
        basis = np.interp(np.asarray(maturity, dtype=np.float64), self.times, self.basis)
        return np.exp(extend(maturity, self.times, self.log_growth) + basis)

    @cached_property
    def _paid(self) -> Floats:
        """Today's worth of no dividend, the first, the first two, and so on."""
        return np.concatenate([[0.0], (self.dividends / self.growth(self.ex_times)).cumsum()])
