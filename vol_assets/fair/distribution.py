"""Prices, densities and local vols at any strike and maturity, from the expiries' splines.

The notation is that of `spline`. Time runs by the at-the-money total vol σ(T), whose square is
linear between expiries, and grows after the last at that expiry's average rate.

- Up to the last expiry, s is a blend of its neighbours that is linear in σ, with s = 0 today. Both
  no-arbitrage conditions are linear, so they hold for every blend. `gaps` adds more neighbours.
- After it, the price is g(Z − δ)·exp(δ·Z − δ²/2), where δ is the growth of σ. That is increasing in
  Z, and its Lorenz curve is the last one's at z − δ, which falls as δ grows.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri_exp

from vol_assets.arrays import Floats, Ints
from vol_assets.fair import spline
from vol_assets.fair.gaps import fill_gaps
from vol_assets.pricing.black import invert

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_LOG_TAIL_PROBABILITY = math.log(spline.TAIL_PROBABILITY)


class Readings(NamedTuple):
    """What the surface gives at each strike and maturity."""

    log_price: Floats  # of the out-of-the-money option, undiscounted, over the forward
    density: Floats  # of ln(price / forward)
    local_variance: Floats


class _TimeBlend(NamedTuple):
    """How the splines of the expiries are blended at each maturity."""

    row: Ints  # the spline of the next expiry, or of the last
    share: Floats  # that spline's share of the blend
    share_rate: Floats  # the change in `share` per year
    shift: Floats  # δ
    shift_rate: Floats  # the change in δ per year


@dataclass(frozen=True, eq=False)
class Distribution:
    """The distribution of the price over its forward, at every maturity. Takes flat arrays."""

    maturities: Floats
    coefficients: Floats  # a row for each maturity

    def at(self, k: Floats, maturity: Floats) -> Readings:
        return self._splines.at(k, self._time_blend(maturity))

    def total_vol(self, k: Floats, maturity: Floats) -> Floats:
        expiry = self.maturities.searchsorted(maturity)
        if (self.maturities.take(expiry, mode="clip") == maturity).all():  # no gap need be filled
            return self._total_vol_of(expiry, k)
        return np.asarray(invert(k, self.at(k, maturity).log_price)[0])

    def splines(self, maturity: Floats) -> Floats:
        """The coefficients at each maturity, which must not be past the last expiry."""
        when, rows = self._time_blend(maturity), self._nodes[1]
        return _blend(rows[[when.row - 1, when.row]], when.share[:, None])

    def _total_vol_of(self, expiry: Ints, k: Floats) -> Floats:
        zeros = np.zeros(len(k))
        when = _TimeBlend(expiry + 1, zeros + 1, zeros, zeros, zeros)
        return np.asarray(invert(k, self._expiries.at(k, when).log_price)[0])

    @cached_property
    def _expiries(self) -> "_Splines":
        return _Splines(np.concatenate([np.zeros((1, spline.SIZE)), self.coefficients]))

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats, Floats]:
        """The times, splines and at-the-money total vols of today, the expiries and long gaps."""
        count = len(self.maturities)
        vols = np.append(0.0, self._total_vol_of(np.arange(count), np.zeros(count)))
        times = np.append(0.0, self.maturities)
        return fill_gaps(times, self._expiries.rows, np.maximum.accumulate(vols))

    @cached_property
    def _splines(self) -> "_Splines":
        return _Splines(self._nodes[1])

    def _time_blend(self, maturity: Floats) -> _TimeBlend:
        times, _, vols = self._nodes
        row = np.minimum(np.searchsorted(times, maturity), len(times) - 1)
        span, before, after = times[row] - times[row - 1], vols[row - 1], vols[row]
        elapsed = np.minimum((maturity - times[row - 1]) / span, 1.0)
        vol = np.sqrt(before**2 + elapsed * (after**2 - before**2))
        late = maturity > times[-1]
        late_vol = vols[-1] * np.sqrt(np.maximum(maturity / times[-1], 1.0))
        return _TimeBlend(
            row=row,
            share=np.minimum(elapsed * (before + after) / (before + vol), 1.0),
            share_rate=np.where(late, 0.0, (before + after) / (2 * vol * span)),
            shift=late_vol - vols[-1],
            shift_rate=np.where(late, late_vol / (2 * maturity), 0.0),
        )


class _Splines:
    """Splines in order of time, the first of them today's, and the formulas that read them."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows
        self._polynomials, self._gains = spline.pieces(rows), rows @ spline.GAIN_AT_KNOTS.T

    def at(self, k: Floats, when: _TimeBlend) -> Readings:
        row, share, share_rate, shift, shift_rate = when
        price, density, g, rise, step, y = spline.read_off(
            self._polynomials, self._gains, row, share, shift, k
        )
        slope = rise / g + shift  # of the log price in z
        variance = 2 * slope * (share_rate * step / g + shift_rate)
        in_tail = (np.abs(y) == spline.EDGE).nonzero()[0]
        price[in_tail] = 1.0
        found = Readings(np.log(price), density / slope, variance)
        if len(in_tail):
            some = _TimeBlend(*(values[in_tail] for values in when))
            tails = self._tail(k[in_tail], some, (y[in_tail] > 0).astype(np.int64))
            for values, of_tails in zip(found, tails, strict=True):
                values[in_tail] = of_tails
        return found

    def _tail(self, k: Floats, when: _TimeBlend, tail: Ints) -> Readings:
        """w is the normal score counted inward, so that Φ(w) is the tail's probability."""
        side, shift, rows = spline.SIDES[tail], when.shift, [when.row - 1, when.row]
        means = (self.rows @ spline.TAIL_GAIN.T)[rows, tail]
        excesses = (self.rows @ spline.TAIL_EXCESS.T)[rows, tail]
        mean, excess = 1 + _blend(means, when.share), _blend(excesses, when.share)
        power = excess / mean  # |γ − 1|
        gamma = 1 - side * power
        distance = side * (k - 0.5 * shift**2 - np.log(mean * gamma))

        # Solve power·ln(Φ(w) / Φ(−EDGE)) + δ·w = −distance, which is concave in w.
        w = ndtri_exp(_LOG_TAIL_PROBABILITY - np.maximum(distance, 0.0) / power)
        for _ in range(100):
            depth = log_ndtr(w) - _LOG_TAIL_PROBABILITY
            slope = power / _mills(w) + shift
            step = (power * depth + shift * w + distance) / slope
            w = w - step
            if (np.abs(step) <= 1e-12 * np.abs(w)).all():
                break

        inner = w - side * shift
        log_mean = np.log(mean) + gamma * depth + _LOG_TAIL_PROBABILITY  # ln E[g; the tail]
        ratio = _mills(inner) / _mills(w)
        log_price = log_mean + np.log(power * ratio + side * (1 - ratio))
        wrong_side = side * k < 0  # a tail that reaches past the forward, by parity
        log_price[wrong_side] = np.log(
            np.exp(log_price[wrong_side]) - np.abs(np.expm1(k[wrong_side]))
        )
        mean_step = (means[1] - means[0]) / mean
        power_step = (excesses[1] - excesses[0]) / mean - power * mean_step
        growth = (side * mean_step - power_step * depth) * _mills(w) / gamma
        variance = 2 * slope * (when.share_rate * growth + when.shift_rate)
        return Readings(log_price, _normal_density(inner) / slope, variance)


def _blend(ends: Floats, share: Floats) -> Floats:
    return np.asarray((1 - share) * ends[0] + share * ends[1])


def _normal_density(z: Floats) -> Floats:
    return np.exp(-0.5 * z * z - _LOG_ROOT_TWO_PI)


def _mills(z: Floats) -> Floats:
    """Φ(z) / φ(z)."""
    return np.asarray(math.sqrt(0.5 * math.pi) * erfcx(-z * math.sqrt(0.5)))
