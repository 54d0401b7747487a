"""Where each model's network is trained, and so where it may be used."""

from typing import ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from vol_assets.arrays import Bools, Floats
from vol_assets.pricing.params import IS_LOG, MATURITY, PARAM_NAMES, PHI, V0, Model

Range = tuple[float, float]

# The strike range, in z = ln(strike / forward) / √w, with w the expected total variance.
Z_LOW, Z_HIGH = -10.0, 6.0
_IS_LOG = np.append(IS_LOG, True)  # of the box's axes


class Domain(BaseModel):
    """Heston's: a box of the parameters and the maturity."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    model: ClassVar[Model] = "heston"
    size: ClassVar[int] = PHI  # of a draw
    _shift: ClassVar[Floats] = np.zeros(PHI)  # added to an axis before its logarithm is taken

    kappa: Range
    theta: Range
    xi: Range
    rho: Range
    v0: Range
    maturity: Range

    @property
    def bounds(self) -> Floats:
        """Rows low and high, for the parameters and T."""
        return np.array([getattr(self, name) for name in (*PARAM_NAMES, "maturity")]).T

    def from_unit(self, unit: Floats) -> Floats:
        """Map the unit cube onto the box: log-uniformly, and uniformly in ρ."""
        low, high = self.bounds + self._shift
        draws = np.where(_IS_LOG, low * np.abs(high / low) ** unit, low + (high - low) * unit)
        return np.clip(draws - self._shift, *self.bounds)

    def contains(self, draws: Floats) -> Bools:
        (low, high), columns = self.bounds[..., None], draws.T[:PHI].copy()
        return ((columns >= low) & (columns <= high)).all(axis=0)


class DisplacedDomain(Domain):
    """That of Heston++: a box, and φ from 0 to a limit."""

    model: ClassVar[Model] = "heston++"
    size: ClassVar[int] = PHI + 1
    _shift: ClassVar[Floats] = 5e-4 * (np.arange(PHI) == V0)  # a smaller v0 acts much like 0

    max_share: float  # of φ in the expected total variance
    max_rate: float  # of φ/T
    max_variance: float  # of φ

    def max_displacement(self, draws: Floats) -> Floats:
        """φ's upper limit, which never falls as T grows."""
        by_share = _heston_variance(draws) * (self.max_share / (1 - self.max_share))
        return np.minimum(by_share, self.max_rate * draws[:, MATURITY]).clip(max=self.max_variance)

    def from_unit(self, unit: Floats) -> Floats:
        """φ is log-uniform too, above the size at which it begins to change the smile."""
        box = super().from_unit(unit[:, :PHI])
        least, limit = _least_visible_phi(box), self.max_displacement(box)
        phi = least * np.expm1(unit[:, PHI] * np.log1p(limit / least))
        return np.column_stack([box, np.minimum(phi, limit)])

    def contains(self, draws: Floats) -> Bools:
        return super().contains(draws) & (draws[:, PHI] <= self.max_displacement(draws))


def _heston_variance(draws: Floats) -> Floats:
    kappa, theta, _, _, v0, maturity = draws.T[:PHI]
    return theta * maturity - (v0 - theta) * np.expm1(-kappa * maturity) / np.maximum(kappa, 1e-99)


def _least_visible_phi(box: Floats) -> Floats:
    """φ changes a smile once it nears Heston's variance, or the squared width of the smile's V."""
    kappa, theta, xi, rho, v0, maturity = box.T
    width_squared = (1 - rho * rho) * ((v0 + kappa * theta * maturity) / xi) ** 2
    return 0.25 / (1 / _heston_variance(box) + 1 / width_squared)


DOMAIN = Domain(
    kappa=(0.1, 30.0),
    theta=(0.005, 1.0),
    xi=(0.05, 6.0),
    rho=(-0.98, 0.5),
    v0=(0.002, 2.0),
    maturity=(2 / 365, 3.1),
)
# With φ to carry the short end, real fits have a larger κ and ξ, v0 near 0 and ρ near −1.
DISPLACED_DOMAIN = DisplacedDomain(
    kappa=(0.3, 50.0),
    theta=(0.005, 1.0),
    xi=(0.1, 10.0),
    rho=(-0.999, 0.3),
    v0=(0.0, 2.0),
    maturity=(2 / 365, 3.1),
    max_share=0.97,
    max_rate=4.0,
    max_variance=1.5,
)
DOMAINS = {domain.model: domain for domain in (DOMAIN, DISPLACED_DOMAIN)}
