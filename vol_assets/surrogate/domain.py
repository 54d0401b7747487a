"""Where the network is trained, and so where it may be used."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from vol_assets.arrays import Floats

Range = tuple[float, float]

# The strike range, in z = ln(strike / forward) / √w, with w the expected total variance.
Z_LOW, Z_HIGH = -10.0, 6.0
_RHO = 3  # the one axis that is not logarithmic


class Domain(BaseModel):
    """A box. A draw from it is a row (κ, θ, ξ, ρ, v0, T)."""

    model_config = ConfigDict(frozen=True)

    kappa: Range
    theta: Range
    xi: Range
    rho: Range
    v0: Range
    maturity: Range

    @property
    def bounds(self) -> Floats:
        """Rows low and high."""
        return np.array([self.kappa, self.theta, self.xi, self.rho, self.v0, self.maturity]).T

    def from_unit(self, unit: Floats) -> Floats:
        """Map the unit cube onto the box: log-uniformly, and uniformly in ρ."""
        low, high = self.bounds
        draws = low * np.abs(high / low) ** unit
        draws[:, _RHO] = low[_RHO] + (high - low)[_RHO] * unit[:, _RHO]
        return np.clip(draws, low, high)

    def to_unit(self, draws: Floats) -> Floats:
        low, high = self.bounds
        unit = (draws - low) / (high - low)
        logs = np.arange(len(low)) != _RHO
        unit[:, logs] = np.log(draws[:, logs] / low[logs]) / np.log(high[logs] / low[logs])
        return unit

    def contains(self, params: Floats, maturity: Floats) -> NDArray[np.bool_]:
        """For rows of parameters and their maturities, which broadcast."""
        low, high = self.bounds
        inside = ((params >= low[:5]) & (params <= high[:5])).all(axis=-1)
        return inside & (maturity >= low[5]) & (maturity <= high[5])


DOMAIN = Domain(
    kappa=(0.1, 30.0),
    theta=(0.005, 1.0),
    xi=(0.05, 6.0),
    rho=(-0.98, 0.5),
    v0=(0.002, 2.0),
    maturity=(2 / 365, 3.1),
)
