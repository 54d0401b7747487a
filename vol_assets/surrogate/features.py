"""The network's inputs and its strike axis, in array form for NumPy or torch.

Heston's smile at maturity T depends only on (κT, θT, ξT, ρ, v0·T), so one pass gives one smile:

    σ(k) = √(w/T)·exp(Σ cⱼ·Tⱼ(t)),    w = T·(θ·(1 − h) + v0·h),    h = (1 − e^−κT)/(κT),

with Chebyshev polynomials Tⱼ. The density of ln S_T has its complex singularities at
k = g·(−ρ ± i·√(1 − ρ²)), where g = (v0 + κθT)/ξ. The position t is x = asinh((k − centre)/width),
with their real part as centre and their imaginary part as width, mapped from the strike range to
[−1, 1]. That keeps them equally far from the axis for every smile, so few terms are needed even
where the smile is a sharp V.

Heston++ adds φ to w. It also blurs the density over a few √φ, so the squared width grows by 4φ,
and eight more features place φ against Heston's own scales. At φ = 0 the axis is Heston's.

`forward` holds the compiled twin of this module.
"""

from typing import Any, NamedTuple

import numpy as np

from vol_assets.surrogate.domain import PHI, Z_HIGH, Z_LOW

N_FEATURES, N_DISPLACED_FEATURES = 16, 24
FEATURES = {"heston": N_FEATURES, "heston++": N_DISPLACED_FEATURES}
N_COEFFICIENTS = 32
BLUR = 4.0  # of 1, 4, 9 and 16, this one makes the Chebyshev series converge fastest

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
    """For rows (κ, θ, ξ, ρ, v0, T), which end with φ for Heston++."""
    kappa, theta, xi, rho, v0, t = (draws[..., i : i + 1] for i in range(PHI))
    phi = draws[..., PHI:] if draws.shape[-1] > PHI else 0.0
    a = kappa * t
    h = -xp.expm1(-a) / a
    w = t * (theta * (1 - h) + v0 * h)
    root_w, supply, cosine = xp.sqrt(w), v0 + a * theta, xp.sqrt(1 - rho * rho)
    share, damped = v0 * h * t / w, xi * t / (1 + a / 2)
    g, root_total = supply / xi, xp.sqrt(w + phi)
    centre, width = -rho * g, xp.sqrt((cosine * g) ** 2 + BLUR * phi)
    x_low, x_high = (xp.asinh((z * root_total - centre) / width) for z in (Z_LOW, Z_HIGH))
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
    columns = [*map(xp.log, logged), *plain]
    if draws.shape[-1] > PHI:
        added, blur = phi / (w + phi), BLUR * phi / (g * g)
        logs = (added + 0.01, 1.02 - added, root_total + 0.3, 1 + blur, 1 + blur / cosine**2)
        columns += [*map(xp.log, logs), added, BLUR * phi / width**2, xp.asinh(-centre / width)]
    middle, half = (x_high + x_low) / 2, (x_high - x_low) / 2
    return Frame(xp.concat(columns, axis=-1), root_total, centre, width, middle, half)


def chebyshev_sum(coefficients: Array, position: Array) -> Array:
    """Clenshaw's recurrence: coefficients along the last axis, against positions along theirs."""
    later = latest = 0 * position
    for j in range(coefficients.shape[-1] - 1, 0, -1):
        later, latest = coefficients[..., j : j + 1] + 2 * position * later - latest, later
    return coefficients[..., :1] + position * later - latest
