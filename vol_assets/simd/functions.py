"""Elementary functions on `Lanes`, to a few units in the last place.

Each reduces its argument to a short interval and sums a series there.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from vol_assets.compiled import inlined
from vol_assets.simd.lanes import (
    absolute,
    exponent,
    imag,
    polynomial,
    power_of_two,
    real,
    rounded,
    sqrt,
    to_complex,
    where,
)

V = Any  # a `Lanes` value, which exists only inside compiled code

# Constants split so that a whole number times the first part is exact (Cody and Waite).
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_PI_HIGH, _PI_LOW = 3.1415926218032837, 3.178650954705639e-08
_EXP = tuple(1 / math.factorial(n) for n in range(13))
_EXP_SINGLE, _EXPM1 = _EXP[:8], _EXP[1:]
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10))
_COS = tuple((-1) ** n / math.factorial(2 * n) for n in range(11))
_ATANH = tuple(1 / (2 * n + 1) for n in range(10))
_ATANH_SINGLE = _ATANH[:5]
_ATAN = tuple((-1) ** n / (2 * n + 1) for n in range(20))


def _erfcx_series() -> tuple[float, ...]:
    """(x + 4)·erfcx(x) as a polynomial in t = (x − 4)/(x + 4), which maps x ≥ 0 to [−1, 1)."""

    def smooth(t: Any) -> Any:
        x = 4 * (1 + t) / (1 - t)
        return (x + 4) * special.erfcx(x)

    nodes = np.polynomial.chebyshev.chebpts1(200)
    series = Chebyshev.fit(nodes, smooth(nodes), 21, domain=(-1, 1))
    return tuple(map(float, series.convert(kind=Polynomial).coef))


_ERFCX = _erfcx_series()


@inlined
def at_least(x: V, floor: V) -> V:
    return where(x < floor, floor, x)


@inlined
def at_most(x: V, cap: V) -> V:
    return where(x > cap, cap, x)


@inlined
def _exp(x: V, series: V, limit: float) -> V:
    x = at_most(at_least(x, -limit), limit)
    n = rounded(x * (1 / math.log(2)))
    return polynomial(x - n * _LN2_HIGH - n * _LN2_LOW, series) * power_of_two(n)


@inlined
def exp(x: V) -> V:
    """Saturates at e^±600, where products with it still avoid the slow subnormal numbers."""
    return _exp(x, _EXP, 600.0)


@inlined
def exp_single(x: V) -> V:
    """For float32. Saturates at e^±40."""
    return _exp(x, _EXP_SINGLE, 40.0)


@inlined
def _log(x: V, series: V) -> V:
    n = exponent(x * math.sqrt(2))
    mantissa = x * power_of_two(-n)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    return 2.0 * t * polynomial(t * t, series) + n * math.log(2)


@inlined
def log(x: V) -> V:
    """Of positive numbers."""
    return _log(x, _ATANH)


@inlined
def log_single(x: V) -> V:
    return _log(x, _ATANH_SINGLE)


@inlined
def expm1(x: V) -> V:
    return where(absolute(x) < 0.3, x * polynomial(x, _EXPM1), exp(x) - 1.0)


@inlined
def asinh(x: V) -> V:
    """Its error is absolute: a result near 0 has fewer digits."""
    size = log(absolute(x) + sqrt(1.0 + x * x))
    return where(x < 0.0, -size, size)


@inlined
def cis(x: V) -> V:
    """cos x + i·sin x."""
    n = rounded(x * (1 / math.pi))
    r = x - n * _PI_HIGH - n * _PI_LOW
    sign = 1.0 - 2.0 * absolute(n - 2.0 * rounded(0.5 * n))
    return to_complex(polynomial(r * r, _COS), r * polynomial(r * r, _SIN)) * sign


@inlined
def norm(z: V) -> V:
    """|z|²."""
    return real(z) * real(z) + imag(z) * imag(z)


@inlined
def angle(z: V) -> V:
    """The argument of z, in (−π, π]. The angle is halved twice before the series."""
    t = imag(z) / (sqrt(norm(z)) + absolute(real(z)))
    t = t / (1.0 + sqrt(1.0 + t * t))
    right = 4.0 * t * polynomial(t * t, _ATAN)
    return where(real(z) < 0.0, where(imag(z) < 0.0, -math.pi, math.pi) - right, right)


@inlined
def complex_exp(z: V) -> V:
    return cis(imag(z)) * exp(real(z))


@inlined
def complex_log(z: V) -> V:
    return to_complex(0.5 * log(norm(z)), angle(z))


@inlined
def complex_sqrt(z: V) -> V:
    """The root with a real part ≥ 0."""
    large = sqrt(0.5 * (sqrt(norm(z)) + absolute(real(z))) + 1e-200)
    small = 0.5 * imag(z) / large
    left = to_complex(absolute(small), where(imag(z) < 0.0, -large, large))
    return where(real(z) < 0.0, left, to_complex(large, small))


@inlined
def erfcx(x: V) -> V:
    """exp(x²)·erfc(x), for x ≥ 0."""
    inverse = 1.0 / (x + 4.0)
    return polynomial((x - 4.0) * inverse, _ERFCX) * inverse
