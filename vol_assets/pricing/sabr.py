"""SABR implied vols by the lognormal expansion of Hagan, Kumar, Lesniewski and Woodward (2002).

With L = ln(F/K), m = (F·K)^((1 − β)/2) and z = ν·m·L/α,

    σ = α / (m·(1 + (1 − β)²·L²/24 + (1 − β)⁴·L⁴/1920)) · z/x(z) · (1 + c·T),
    c = (1 − β)²·α²/(24·m²) + ρ·β·ν·α/(4·m) + (2 − 3ρ²)·ν²/24,
    x(z) = ln((√(1 − 2ρz + z²) + z − ρ)/(1 − ρ)).
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.pricing.inputs import non_negative, one_number, positive


@dataclass(frozen=True, slots=True)
class SabrParams:
    """dF = a·F^beta·dW and da = nu·a·dZ, from a = alpha, with dZ correlated rho with dW."""

    alpha: float
    beta: float
    nu: float
    rho: float

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, one_number(field.name, getattr(self, field.name)))
        positive("alpha", self.alpha)
        non_negative("nu", self.nu)
        if not 0 <= self.beta <= 1:
            raise ValueError(f"beta must lie in [0, 1], got {self.beta}")
        if not -1 < self.rho < 1:
            raise ValueError(f"rho must lie strictly between -1 and 1, got {self.rho}")


def sabr_implied_vol(
    params: SabrParams, forward: ArrayLike, strike: ArrayLike, maturity: ArrayLike
) -> Floats:
    """Black vols by Hagan's formula. Arrays broadcast.

    It is an expansion for small ν²·T. Where it breaks down into a negative vol, the result is NaN.
    """
    forward, strike = positive("forward", forward), positive("strike", strike)
    alpha, beta, nu, rho = params.alpha, params.beta, params.nu, params.rho
    log_ratio, level = np.log(forward / strike), alpha / (forward * strike) ** ((1 - beta) / 2)
    spread = ((1 - beta) * log_ratio) ** 2
    drift = ((1 - beta) * level) ** 2 / 24 + rho * beta * nu * level / 4
    correction = 1 + (drift + (2 - 3 * rho**2) * nu**2 / 24) * non_negative("maturity", maturity)
    smile = _z_over_x(nu * log_ratio / level, rho) / (1 + spread / 24 + spread**2 / 1920)
    return np.where(correction > 0, level * smile * correction, np.nan)[()]


def _z_over_x(z: Floats, rho: float) -> Floats:
    """Taken at z > 0, since x(−z; −ρ) = −x(z; ρ), and through log1p: nothing cancels near 0."""
    signed_rho, z = np.where(z < 0, -rho, rho), np.maximum(np.abs(z), 1e-100)
    root = np.sqrt(1 - 2 * signed_rho * z + z * z)
    return z / np.log1p(z * (1 + (z - 2 * signed_rho) / (1 + root)) / (1 - signed_rho))
