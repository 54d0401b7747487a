"""Heston's moment function M(s) = E[exp(s·X)] of X = ln(S_T / forward), and its derivatives.

The characteristic function is M(iu). With β = κ − ρξs, q = s² − s and d = √(β² − ξ²q), the
"little trap" form, which stays on the principal branch of the logarithm, is

    ln M = κθ·A + v0·B,    A = r·(T − E·ln(1 + y)/y),    B = q·E / (2·(1 + y)),

where r = (β − d)/ξ² = q/(β + d), E = (1 − e^−dT)/d and y = ξ²·r·E/2. Written so, nothing divides
by ξ, and the limit ξ → 0 needs no special case.

Heston++ (Pacati, Renò and Santilli) adds a deterministic total variance φ, and so ½·q·φ to ln M.
"""

import math
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import inlined, kernel
from vol_assets.pricing.params import KAPPA, MATURITY, PHI, RHO, THETA, V0, XI
from vol_assets.simd.functions import (
    V,
    angle,
    complex_exp,
    complex_log,
    complex_sqrt,
    exp,
    log,
    norm,
)
from vol_assets.simd.lanes import (
    DOUBLES,
    absolute,
    count,
    imag,
    load,
    polynomial,
    real,
    sqrt,
    store,
    to_complex,
    where,
)

# Series for where the closed forms cancel: |argument| under 0.02.
_SMALL = 0.02**2
_DECAY = tuple((-1) ** n / math.factorial(n + 1) for n in range(8))  # (1 − e^−x)/x
_DECAY_SLOPE = tuple((n + 1) * c for n, c in enumerate(_DECAY[1:]))
_LOG_RATIO = tuple((-1) ** n / (n + 1) for n in range(10))  # ln(1 + y)/y
_LOG_RATIO_SLOPE = tuple((n + 1) * c for n, c in enumerate(_LOG_RATIO[1:]))

GRID = np.arange(1.0, DOUBLES + 1) / (DOUBLES + 1)  # one lane per inner point of an interval


class Expiry(NamedTuple):
    """Everything that one smile depends on."""

    kappa: float
    theta: float
    xi: float
    rho: float
    v0: float
    displacement: float
    maturity: float


@inlined
def make_expiry(p: Floats) -> Expiry:
    """From a draw. ξ is kept off 0 and ρ off ±1 by less than any price can show."""
    rho, phi = min(max(p[RHO], -1 + 1e-13), 1 - 1e-13), p[PHI] if len(p) > PHI else 0.0
    return Expiry(p[KAPPA], p[THETA], max(p[XI], 1e-13), rho, p[V0], phi, p[MATURITY])


@inlined
def _solve_riccati(m: Expiry, s: V) -> tuple[V, ...]:
    beta = m.kappa - m.rho * m.xi * s
    q = s * (s - 1.0)
    xi2 = m.xi * m.xi
    # β² − ξ²q, expanded so that its s² terms don't cancel as ρ nears ±1
    linear = m.xi * (m.xi - 2.0 * m.kappa * m.rho) - xi2 * (1.0 - m.rho) * (1.0 + m.rho) * s
    d = complex_sqrt(m.kappa * m.kappa + s * linear)
    opposed = real(beta) * real(d) + imag(beta) * imag(d) < 0.0
    r = where(opposed, beta - d, q) / where(opposed, to_complex(xi2, 0.0), beta + d)
    dt = d * m.maturity
    decayed = complex_exp(-dt)
    e = where(norm(dt) < _SMALL, polynomial(dt, _DECAY), (1.0 - decayed) / dt) * m.maturity
    y = 0.5 * xi2 * r * e
    ratio = where(norm(y) < _SMALL, polynomial(y, _LOG_RATIO), complex_log(1.0 + y) / y)
    a = r * (m.maturity - e * ratio)
    b = 0.5 * q * e / (1.0 + y)
    return a, b, beta, q, d, r, decayed, e, y, ratio


@kernel
def log_moment(m: Expiry, s: V) -> V:
    a, b, _, q = _solve_riccati(m, s)[:4]
    return m.kappa * m.theta * a + m.v0 * b + 0.5 * m.displacement * q


@kernel
def log_moment_gradient(m: Expiry, s: V) -> tuple[V, ...]:
    """ln M, then its derivatives in κ, θ, ξ, ρ, v0, φ and T, by the chain rule through β and ξ²."""
    a, b, beta, q, d, r, decayed, e, y, ratio = _solve_riccati(m, s)
    t, xi2, drift = m.maturity, m.xi * m.xi, m.kappa * m.theta
    over_d, over_1y, dt = 1.0 / d, 1.0 / (1.0 + y), d * t
    e_by_d = where(
        norm(dt) < _SMALL, polynomial(dt, _DECAY_SLOPE) * t * t, (t * decayed - e) * over_d
    )
    ratio_by_y = where(norm(y) < _SMALL, polynomial(y, _LOG_RATIO_SLOPE), (over_1y - ratio) / y)
    by_y = -drift * r * e * ratio_by_y - m.v0 * b * over_1y
    by_r = drift * (t - e * ratio) + 0.5 * xi2 * e * by_y
    by_d = (0.5 * m.v0 * q * over_1y - drift * r * ratio + 0.5 * xi2 * r * by_y) * e_by_d
    by_beta = (by_d * beta - by_r * r) * over_d
    by_xi2 = 0.5 * ((by_r * r * r - by_d * q) * over_d + by_y * r * e)
    return (
        drift * a + m.v0 * b + 0.5 * m.displacement * q,
        m.theta * a + by_beta,
        m.kappa * a,
        2.0 * m.xi * by_xi2 - m.rho * s * by_beta,
        -m.xi * s * by_beta,
        b,
        0.5 * q,
        drift * b + m.v0 * 0.5 * q * decayed * over_1y * over_1y,
    )


@inlined
def _explosion_time(m: Expiry, s: V) -> V:
    """When the real moment M(s) turns infinite, for s outside [0, 1]."""
    beta = m.kappa - m.rho * m.xi * s
    spread = m.xi * m.xi * s * (s - 1.0)
    discriminant = beta * beta - spread
    root = sqrt(absolute(discriminant) + 1e-200)
    hyperbolic = where(beta < 0.0, log((beta - root) * (beta - root) / spread), math.inf)
    return where(discriminant < 0.0, 2.0 * angle(to_complex(-beta, root)), hyperbolic) / root


@kernel
def moment_span(m: Expiry, side: float) -> float:
    """A tight bound on how far finite moments reach above 1 (`side` 1) or below 0 (−1)."""
    low, width = -6.0, 27.0  # of the span's logarithm
    for _ in range(6):
        s = 0.5 + side * (0.5 + exp(low + width * load(GRID, 0)))
        width /= DOUBLES + 1
        low += width * count(_explosion_time(m, s) > m.maturity)
    return math.exp(low)


@kernel
def log_moments(draw: Floats, parts: Floats) -> None:
    """Replace s with ln M(s) in `parts`: rows real and imaginary, padded to whole lanes."""
    m = make_expiry(draw)
    for i in range(0, parts.shape[1], DOUBLES):
        value = log_moment(m, to_complex(load(parts, (0, i)), load(parts, (1, i))))
        store(parts, (0, i), real(value))
        store(parts, (1, i), imag(value))
