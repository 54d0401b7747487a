"""Black's formula and its inverse. Prices are undiscounted.

With k = ln(strike / forward) and the total vol s = vol·√T, the out-of-the-money option is worth
forward·e^min(k, 0)·c(|k|, s), where c(x, s) = N(d₁) − e^x·N(d₂) and d₁,₂ = −x/s ± s/2.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from vol_assets.arrays import Floats
from vol_assets.compiled import inlined, kernel
from vol_assets.pricing.inputs import as_floats, call_flags, flat, non_negative, positive
from vol_assets.simd.functions import V, at_least, erfcx, exp, log
from vol_assets.simd.lanes import DOUBLES, absolute, count, load, sqrt, store, where

_ROOT_HALF = math.sqrt(0.5)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_LEAST_LOG_PRICE = -600.0  # where `exp` saturates
_LAST_STEP = 2e-5  # relative; Halley's method then leaves about its cube


@inlined
def _log_call(x: V, s: V) -> tuple[V, V]:
    """ln c(x, s) and its derivative in s. Scaled error functions keep far wings from underflow."""
    d1 = 0.5 * s - x / s
    first, second = 0.5 * erfcx(absolute(d1) * _ROOT_HALF), 0.5 * erfcx((s - d1) * _ROOT_HALF)
    log_density = -0.5 * d1 * d1
    density = exp(log_density)
    in_tail = d1 < 0.0
    scaled = at_least(where(in_tail, first - second, 1.0 - density * (first + second)), 1e-300)
    slope = where(in_tail, 1.0, density) / (scaled * _ROOT_TWO_PI)
    return log(scaled) + where(in_tail, log_density, 0.0), slope


@inlined
def _invert_lanes(k: V, log_price: V) -> tuple[V, V]:
    """The total vol s of an out-of-the-money log price, and ∂(log price)/∂s there.

    ln c is concave in s, so Halley's method climbs to the root from a lower bound: the larger of
    those from c ≤ s/√(2π) and from c ≤ N(d₁). NaN where the price is not inside its bounds.
    """
    x = absolute(k)
    target = log_price - where(k < 0.0, k, 0.0)
    valid = where(target > -math.inf, target, 0.0) < 0.0
    target = where(valid, target, -1.0)
    tail = sqrt(at_least(-2.0 * (target + math.log(2)), 1e-30))
    floor = at_least(2.0 * x / (tail + sqrt(tail * tail + 2.0 * x)), exp(target) * _ROOT_TWO_PI)
    s = slope = floor
    for _ in range(100):
        value, slope = _log_call(x, s)
        newton = (target - value) / slope
        curvature = x * x / (s * s * s) - 0.25 * s - slope
        step = newton / at_least(1.0 + 0.5 * newton * curvature, 0.4)
        s = at_least(s + step, floor)
        slope *= 1.0 + step * curvature
        if count(absolute(step) > _LAST_STEP * s) == 0:
            break
    return where(valid, s, math.nan), slope


@kernel
def invert(k: Floats, log_price: Floats) -> tuple[Floats, Floats]:
    """`_invert_lanes` over arrays of any length."""
    n = len(k)
    work = np.full((2, n + DOUBLES), -1.0)
    for i in range(n):
        work[0, i], work[1, i] = k[i], log_price[i]
    for i in range(0, n, DOUBLES):
        s, slope = _invert_lanes(load(work, (0, i)), load(work, (1, i)))
        store(work, (0, i), s)
        store(work, (1, i), slope)
    return work[0, :n], work[1, :n]


@kernel
def otm_prices(k: Floats, total_vol: Floats) -> Floats:
    """The prices that `invert` undoes: out of the money, and over the forward."""
    n = len(k)
    work = np.full((2, n + DOUBLES), 1.0)
    for i in range(n):
        work[0, i], work[1, i] = k[i], total_vol[i]
    for i in range(0, n, DOUBLES):
        x, s = load(work, (0, i)), load(work, (1, i))
        log_price = _log_call(absolute(x), s)[0] + where(x < 0.0, x, 0.0)
        store(work, (0, i), where(log_price > _LEAST_LOG_PRICE, exp(log_price), 0.0))
    return work[0, :n]


def intrinsic_value(forward: ArrayLike, strike: ArrayLike, is_call: ArrayLike) -> Floats:
    gain = as_floats("forward", forward) - as_floats("strike", strike)
    return np.maximum(np.where(call_flags(is_call), gain, -gain), 0.0)


def _d1(
    forward: ArrayLike, strike: ArrayLike, maturity: ArrayLike, vol: ArrayLike
) -> tuple[Floats, Floats]:
    """d₁ and the total vol, which is kept off zero so that expiry needs no special case."""
    k = np.log(positive("strike", strike) / positive("forward", forward))
    s = np.maximum(non_negative("vol", vol) * np.sqrt(non_negative("maturity", maturity)), 1e-100)
    return 0.5 * s - k / s, s


def black_price(
    forward: ArrayLike, strike: ArrayLike, maturity: ArrayLike, vol: ArrayLike, is_call: ArrayLike
) -> Floats:
    """Black's undiscounted price. Arrays broadcast."""
    d1, s = _d1(forward, strike, maturity, vol)
    forward, strike = np.asarray(forward, dtype=float), np.asarray(strike, dtype=float)
    side = np.where(strike >= forward, 1.0, -1.0)
    time_value = side * (forward * ndtr(side * d1) - strike * ndtr(side * (d1 - s)))
    return np.maximum(time_value, 0.0) + intrinsic_value(forward, strike, is_call)


def black_delta(
    forward: ArrayLike, strike: ArrayLike, maturity: ArrayLike, vol: ArrayLike, is_call: ArrayLike
) -> Floats:
    """∂price/∂forward."""
    side = np.where(call_flags(is_call), 1.0, -1.0)
    return side * ndtr(side * _d1(forward, strike, maturity, vol)[0])


def black_vega(
    forward: ArrayLike, strike: ArrayLike, maturity: ArrayLike, vol: ArrayLike
) -> Floats:
    """∂price/∂vol, the same for a call and a put."""
    d1 = _d1(forward, strike, maturity, vol)[0]
    scale = as_floats("forward", forward) * np.sqrt(as_floats("maturity", maturity))
    return scale * np.exp(-0.5 * d1 * d1) / _ROOT_TWO_PI


def black_implied_vol(
    price: ArrayLike, forward: ArrayLike, strike: ArrayLike, maturity: ArrayLike, is_call: ArrayLike
) -> Floats:
    """The vol at which Black's formula gives `price`, solved on the out-of-the-money side.

    NaN where the price is not strictly between its no-arbitrage bounds.
    """
    forward, strike = positive("forward", forward), positive("strike", strike)
    time_value = (as_floats("price", price) - intrinsic_value(forward, strike, is_call)) / forward
    log_price = np.log(np.where(time_value > 0, time_value, np.nan))
    s = invert(flat(np.log(strike / forward), log_price.shape), flat(log_price, log_price.shape))[0]
    return s.reshape(log_price.shape) / np.sqrt(positive("maturity", maturity))
