"""Where each model's network is trained, and so where it may be used."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from vol_assets.arrays import Floats
from vol_assets.pricing.params import DISPLACEMENT, IS_LOG, N_PARAMS, PARAM_NAMES, V0, Model

Range = tuple[float, float]

# The strike range, in z = ln(strike / forward) / √w, with w the expected total variance.
Z_LOW, Z_HIGH = -10.0, 6.0
MATURITY, PHI = N_PARAMS, N_PARAMS + 1  # columns of a draw, after the parameters
_IS_LOG = np.append(IS_LOG, True)  # of the box's axes


class Domain(BaseModel):
    """Heston's, a box. A draw from it is a row (κ, θ, ξ, ρ, v0, T)."""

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

    def to_unit(self, draws: Floats) -> Floats:
        (low, high), draws = self.bounds + self._shift, draws + self._shift
        unit, logs = (draws - low) / (high - low), _IS_LOG
        unit[:, logs] = np.log(draws[:, logs] / low[logs]) / np.log(high[logs] / low[logs])
        return unit

    def contains(self, params: Floats, maturity: Floats) -> NDArray[np.bool_]:
        """For a kernel's rows of parameters and their maturities, which broadcast."""
        inside = (maturity >= self.maturity[0]) & (maturity <= self.maturity[1])
        for column, name in enumerate(PARAM_NAMES):
            (low, high), values = getattr(self, name), params[..., column]
            inside = inside & (values >= low) & (values <= high)
        return inside


class DisplacedDomain(Domain):
    """That of Heston++: a box, and φ from 0 to a limit. A draw is a row (κ, θ, ξ, ρ, v0, T, φ)."""

    model: ClassVar[Model] = "heston++"
    size: ClassVar[int] = PHI + 1
    _shift: ClassVar[Floats] = 5e-4 * (np.arange(PHI) == V0)  # a smaller v0 acts much like 0

    max_share: float  # of φ in the expected total variance
    max_rate: float  # of φ/T
    max_variance: float  # of φ

    def max_displacement(self, params: Floats, maturity: Floats) -> Floats:
        """φ's upper limit, which never falls as T grows."""
        by_share = _heston_variance(params, maturity) * (self.max_share / (1 - self.max_share))
        return np.minimum(by_share, np.minimum(self.max_rate * maturity, self.max_variance))

    def from_unit(self, unit: Floats) -> Floats:
        """φ is log-uniform too, above the size at which it begins to change the smile."""
        box = super().from_unit(unit[:, :PHI])
        least, limit = _least_felt(box), self.max_displacement(box, box[:, MATURITY])
        phi = least * np.expm1(unit[:, PHI] * np.log1p(limit / least))
        return np.column_stack([box, np.minimum(phi, limit)])

    def to_unit(self, draws: Floats) -> Floats:
        box = draws[:, :PHI]
        least, limit = _least_felt(box), self.max_displacement(box, box[:, MATURITY])
        along = np.log1p(draws[:, PHI] / least) / np.log1p(limit / least)
        return np.column_stack([super().to_unit(box), along])

    def contains(self, params: Floats, maturity: Floats) -> NDArray[np.bool_]:
        under_limit = params[..., DISPLACEMENT] <= self.max_displacement(params, maturity)
        return super().contains(params, maturity) & under_limit


def _heston_variance(params: Floats, maturity: Floats) -> Floats:
    kappa, theta, _, _, v0 = np.moveaxis(params[..., :N_PARAMS], -1, 0)
    return theta * maturity - (v0 - theta) * np.expm1(-kappa * maturity) / np.maximum(kappa, 1e-99)


def _least_felt(box: Floats) -> Floats:
    """φ shows once it nears Heston's variance, or the squared width of the smile's V."""
    kappa, theta, xi, rho, v0, maturity = box.T
    width_squared = (1 - rho * rho) * ((v0 + kappa * theta * maturity) / xi) ** 2
    return 0.25 / (1 / _heston_variance(box, maturity) + 1 / width_squared)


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
