"""The five parameters of the Heston model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats

PARAM_NAMES = ("kappa", "theta", "xi", "rho", "v0")


@dataclass(frozen=True, slots=True)
class HestonParams:
    """dv = kappa·(theta − v)·dt + xi·√v·dW, from v0, with dW correlated rho with the spot."""

    kappa: float
    theta: float
    xi: float
    rho: float
    v0: float

    def __post_init__(self) -> None:
        for name in ("kappa", "theta", "xi", "v0"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and >= 0, got {getattr(self, name)}")
        if not -1 <= self.rho <= 1:
            raise ValueError(f"rho must lie in [-1, 1], got {self.rho}")
        if self.v0 == 0 and self.kappa * self.theta == 0:
            raise ValueError("the variance is zero for ever: v0 or kappa·theta must be above 0")

    def to_array(self) -> Floats:
        """The values in the order of `PARAM_NAMES`."""
        return np.array([self.kappa, self.theta, self.xi, self.rho, self.v0], dtype=np.float64)

    @classmethod
    def from_array(cls, values: Floats) -> "HestonParams":
        return cls(*values.tolist())


def parameter_rows(params: Sequence[HestonParams] | ArrayLike) -> Floats:
    """Many parameter sets as checked rows (κ, θ, ξ, ρ, v0). A data frame's columns go by name."""
    source: Any = params
    if hasattr(source, "columns"):
        source = source[list(PARAM_NAMES)]
    elif isinstance(source, Sequence):
        source = [p.to_array() if isinstance(p, HestonParams) else p for p in source]
    rows = np.array(source, dtype=np.float64, order="C")
    if rows.size == 0:
        return rows.reshape(0, 5)
    if rows.ndim != 2 or rows.shape[1] != 5:
        raise ValueError(f"params must be rows of {PARAM_NAMES}, got the shape {rows.shape}")
    plain = (rows > (0, 0, 0, -1, 0)) & (rows < (np.inf, np.inf, np.inf, 1, np.inf))
    for index in np.flatnonzero(~plain.all(axis=1)):
        try:
            HestonParams.from_array(rows[index])
        except ValueError as error:
            raise ValueError(f"parameter set {index}: {error}") from None
    return rows
