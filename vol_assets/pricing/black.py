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
from vol_assets.simd.lanes import DOUBLES, absolute, count, load, polynomial, sqrt, store, where

_ROOT_HALF = math.sqrt(0.5)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_LEAST_LOG_PRICE = -600.0  # where `exp` saturates
_LAST_STEP = 2e-5  # relative; Halley's method then leaves about its cube


def _guess_series() -> tuple[float, ...]:
    """Bachelier's vol over the straddle's price, as a polynomial in the √η of `_first_guess`."""
    u = np.geomspace(0.01, 30, 300)  # standard deviations out of the money
    price = np.exp(-0.5 * u * u) / _ROOT_TWO_PI - u * ndtr(-u)
    root = np.sqrt(2 * u / (2 * price + u) / np.log1p(u / price))
    return tuple(np.polynomial.polynomial.polyfit(root, 1 / (2 * price + u) / root, 7).tolist())


_GUESS = _guess_series()
_X, _TARGET, _FLOOR, _S, _SLOPE, _STEP = range(6)  # what `invert` keeps of each option


@inlined
def _first_guess(x: V, log_call: V) -> V:
    """Bachelier's implied vol, which is Black's for small s."""
    price = exp(log_call - 0.5 * x)
    ratio = at_least(x / price, 1e-6)
    root = sqrt(2.0 * ratio / ((2.0 + ratio) * log(1.0 + ratio)))
    s = (2.0 * price + x) * root * polynomial(root, _GUESS)
    return s * (1.0 + s * s * (1 / 24))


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
def _least_vol(x: V, log_call: V) -> V:
    """The larger of the lower bounds on s from c ≤ s/√(2π) and from c ≤ N(d₁)."""
    tail = sqrt(at_least(-2.0 * (log_call + math.log(2)), 1e-30))
    return at_least(2.0 * x / (tail + sqrt(tail * tail + 2.0 * x)), exp(log_call) * _ROOT_TWO_PI)


@kernel
def invert(k: Floats, log_price: Floats) -> tuple[Floats, Floats]:
    """The total vol s of each out-of-the-money log price, and ∂(log price)/∂s there.

    ln c is concave in s, so Halley's method is safe above a lower bound. s is NaN where the price
    is not inside its bounds. The vectors take their steps in turn, so that those overlap in time.
    """
    n = len(k)
    work, moving = np.full((6, n + DOUBLES), -1.0), np.empty(n // DOUBLES + 1, np.int64)
    for i in range(n):
        target = log_price[i] - min(k[i], 0.0)
        if -math.inf < target < 0:
            work[_X, i], work[_TARGET, i], work[_STEP, i] = k[i], target, 1.0
    left = 0
    for i in range(0, n, DOUBLES):
        moving[left], left = i, left + 1
        x, target = absolute(load(work, (_X, i))), load(work, (_TARGET, i))
        store(work, (_X, i), x)
        floor = _least_vol(x, target)
        store(work, (_FLOOR, i), floor)
        s = at_least(_first_guess(x, target), floor)
        store(work, (_S, i), where(load(work, (_STEP, i)) > 0.0, s, math.nan))
    for _ in range(100):
        vectors, left = left, 0
        for vector in range(vectors):
            i = moving[left] = moving[vector]
            x, s = load(work, (_X, i)), load(work, (_S, i))
            value, slope = _log_call(x, s)
            newton = (load(work, (_TARGET, i)) - value) / slope
            curvature = x * x / (s * s * s) - 0.25 * s - slope
            step = newton / at_least(1.0 + 0.5 * newton * curvature, 0.4)
            s = at_least(s + step, load(work, (_FLOOR, i)))
            slope *= 1.0 + step * curvature
            # A lane that has arrived stays, so that no result hangs on its neighbours.
            was_moving = load(work, (_STEP, i)) > _LAST_STEP
            step = where(was_moving, absolute(step) / s, 0.0)
            store(work, (_S, i), where(was_moving, s, load(work, (_S, i))))
            store(work, (_SLOPE, i), where(was_moving, slope, load(work, (_SLOPE, i))))
            store(work, (_STEP, i), step)
            left += count(step > _LAST_STEP) > 0
    return work[_S, :n], work[_SLOPE, :n]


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
