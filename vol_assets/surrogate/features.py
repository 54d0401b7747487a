"""The network's inputs and its strike axis, in array form for NumPy or torch.

Heston's smile at maturity T depends only on (κT, θT, ξT, ρ, v0·T), so one pass gives one smile:

    σ(k) = √(w/T)·exp(Σ cⱼ·Tⱼ(t)),    w = T·(θ·(1 − h) + v0·h),    h = (1 − e^−κT)/(κT),

with Chebyshev polynomials Tⱼ. The density of ln S_T has its complex singularities at
k = g·(−ρ ± i·√(1 − ρ²)), where g = (v0 + κθT)/ξ. The position t is x = asinh((k − centre)/width),
with their real part as centre and their imaginary part as width, mapped from the strike range to
[−1, 1]. That keeps them equally far from the axis for every smile, so few terms are needed even
where the smile is a sharp V. `forward` holds the compiled twin of this module.
"""

from typing import Any, NamedTuple

import numpy as np

from vol_assets.surrogate.domain import Z_HIGH, Z_LOW

N_FEATURES = 16
N_COEFFICIENTS = 32

Array = Any  # of the library passed as `xp`


class Frame(NamedTuple):
    """Smiles' features, and columns that broadcast against their strikes."""

    features: Array
    root_w: Array
    centre: Array
    width: Array
    x_middle: Array
    x_half: Array

    def position(self, k: Array, xp: Any = np) -> Array:
        return (xp.asinh((k - self.centre) / self.width) - self.x_middle) / self.x_half

    def log_moneyness(self, position: Array, xp: Any = np) -> Array:
        return self.centre + self.width * xp.sinh(self.x_middle + self.x_half * position)


def smile_frame(draws: Array, xp: Any = np) -> Frame:
    """For rows (κ, θ, ξ, ρ, v0, T)."""
    kappa, theta, xi, rho, v0, t = (draws[..., i : i + 1] for i in range(6))
    a = kappa * t
    h = -xp.expm1(-a) / a
    w = t * (theta * (1 - h) + v0 * h)
    root_w, supply, cosine = xp.sqrt(w), v0 + a * theta, xp.sqrt(1 - rho * rho)
    share, damped = v0 * h * t / w, xi * t / (1 + a / 2)
    centre, width = -rho * supply / xi, cosine * supply / xi
    x_low, x_high = (xp.asinh((z * root_w - centre) / width) for z in (Z_LOW, Z_HIGH))
    logged = (
        a + 0.05,
        share + 0.02,
        1.02 - share,
        damped / root_w + 0.1,
        root_w + 0.3,
        xi * t + 0.3,
        damped + 0.5,
        xi * root_w / supply + 0.1,
    )
    plain = (share, rho, cosine, xp.atanh(rho), x_low, x_high, v0 / supply, h)
    features = xp.concat([*map(xp.log, logged), *plain], axis=-1)
    return Frame(features, root_w, centre, width, (x_high + x_low) / 2, (x_high - x_low) / 2)


def chebyshev_sum(coefficients: Array, position: Array) -> Array:
    """Clenshaw's recurrence: coefficients along the last axis, against positions along theirs."""
    later = latest = 0 * position
    for j in range(coefficients.shape[-1] - 1, 0, -1):
        later, latest = coefficients[..., j : j + 1] + 2 * position * later - latest, later
    return coefficients[..., :1] + position * later - latest
