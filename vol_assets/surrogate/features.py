"""The network's inputs and its strike axis, written once for NumPy, torch and `simd`.

Heston's smile at maturity T depends only on (κT, θT, ξT, ρ, v0·T), so one pass gives one smile:

    σ(k) = √(w/T)·exp(Σ cⱼ·Tⱼ(t)),    w = T·(θ·(1 − h) + v0·h),    h = (1 − e^−κT)/(κT),

with Chebyshev polynomials Tⱼ. The density of ln S_T has its complex singularities at
k = g·(−ρ ± i·√(1 − ρ²)), where g = (v0 + κθT)/ξ. The position t is x = asinh((k − centre)/width),
with their real part as centre and their imaginary part as width, mapped from the strike range to
[−1, 1]. That keeps them equally far from the axis for every smile, so few terms are needed even
where the smile is a sharp V.

Heston++ adds φ to w. It also blurs the density over a few √φ, so the squared width grows by 4φ,
and eight more features place φ against Heston's own scales. At φ = 0 the axis is Heston's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vol_assets.pricing.params import PHI
from vol_assets.surrogate.domain import Z_HIGH, Z_LOW

N_FEATURES, N_DISPLACED_FEATURES = 16, 24
FEATURES = {"heston": N_FEATURES, "heston++": N_DISPLACED_FEATURES}
N_COEFFICIENTS = 32
_BLUR = 4.0  # of 1, 4, 9 and 16, this one makes the Chebyshev series converge fastest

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


def frame_formulas(xp: Any) -> Callable[..., Any]:
    """A function that gives the features of Heston++ and the rest of a `Frame`, as two tuples.

    Heston's features are the first of them. `xp` supplies the elementary functions.
    """

    def formulas(
        kappa: Array, theta: Array, xi: Array, rho: Array, v0: Array, t: Array, phi: Array
    ) -> Any:
        a = kappa * t
        h = -xp.expm1(-a) / a
        w = t * (theta * (1 - h) + v0 * h)
        root_w, supply, cosine = xp.sqrt(w), v0 + a * theta, xp.sqrt(1 - rho * rho)
        share, damped = v0 * h * t / w, xi * t / (1 + a / 2)
        g, root_total = supply / xi, xp.sqrt(w + phi)
        centre, width = -rho * g, xp.sqrt(cosine * cosine * g * g + _BLUR * phi)
        x_low = xp.asinh((Z_LOW * root_total - centre) / width)
        x_high = xp.asinh((Z_HIGH * root_total - centre) / width)
        added, blur = phi / (w + phi), _BLUR * phi / (g * g)
        logs = (
            xp.log(a + 0.05),
            xp.log(share + 0.02),
            xp.log(1.02 - share),
            xp.log(damped / root_w + 0.1),
            xp.log(root_w + 0.3),
            xp.log(xi * t + 0.3),
            xp.log(damped + 0.5),
            xp.log(root_w / g + 0.1),
        )
        plain = share, rho, cosine, xp.asinh(rho / cosine), x_low, x_high, v0 / supply, h
        phi_logs = (
            xp.log(added + 0.01),
            xp.log(1.02 - added),
            xp.log(root_total + 0.3),
            xp.log(1 + blur),
            xp.log(1 + blur / (cosine * cosine)),
        )
        phi_plain = added, _BLUR * phi / (width * width), xp.asinh(-centre / width)
        features = logs + plain + phi_logs + phi_plain
        return features, (root_total, centre, width, (x_high + x_low) / 2, (x_high - x_low) / 2)

    return formulas


def smile_frame(draws: Array, xp: Any = np) -> Frame:
    columns = [draws[..., i : i + 1] for i in range(PHI)]
    phi, count = (draws[..., PHI:], None) if draws.shape[-1] > PHI else (0.0, N_FEATURES)
    features, axis = frame_formulas(xp)(*columns, phi)
    return Frame(xp.concat(features[:count], axis=-1), *axis)


def chebyshev_sum(coefficients: Array, position: Array) -> Array:
    """Clenshaw's recurrence: coefficients along the last axis, against positions along theirs."""
    later = latest = 0 * position
    for j in range(coefficients.shape[-1] - 1, 0, -1):
        later, latest = coefficients[..., j : j + 1] + 2 * position * later - latest, later
    return coefficients[..., :1] + position * later - latest
