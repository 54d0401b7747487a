"""Heston's own formula by Gil-Pelaez inversion: a slow cross-check that shares no code.

The call is F·P₁ − K·P₀, with Pⱼ = ½ + (1/π)·∫₀^∞ Im(e^−iuk·φ(u − ij)) / u du.
"""

import cmath
import math

from scipy.integrate import quad


def gil_pelaez_call(
    forward: float,
    strike: float,
    maturity: float,
    *,
    kappa: float,
    theta: float,
    xi: float,
    rho: float,
    v0: float,
) -> float:
    """The undiscounted call, by adaptive quadrature on doubling intervals. Needs ξ above 0."""
    k = math.log(strike / forward)

    def phi(u: complex) -> complex:
        b = kappa - 1j * rho * xi * u
        d = cmath.sqrt(b * b + xi * xi * u * (u + 1j))
        g, decay = (b - d) / (b + d), cmath.exp(-d * maturity)
        level = (b - d) * maturity - 2 * cmath.log((1 - g * decay) / (1 - g))
        return cmath.exp(
            (kappa * theta * level + v0 * (b - d) * (1 - decay) / (1 - g * decay)) / xi**2
        )

    def both(u: float) -> complex:
        return (forward * phi(u - 1j) - strike * phi(u)) / u

    integral, low, high = 0.0, 0.0, 1.0
    while low == 0 or abs(both(low)) * low > 1e-14 * forward:
        integral += quad(
            lambda u: (cmath.exp(-1j * u * k) * both(u)).imag,
            low,
            high,
            epsabs=1e-12 * forward,
            epsrel=1e-11,
            limit=2000,
        )[0]
        low, high = high, 2 * high
    return (forward - strike) / 2 + integral / math.pi
