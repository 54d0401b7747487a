"""Constant-maturity vols and skews, read from a fair surface."""

import numpy as np
from scipy.special import ndtri

from vol_assets.arrays import Floats
from vol_assets.fair import spline
from vol_assets.fair.surface import FairSurface
from vol_assets.market.terms import DAYS_PER_YEAR

TENOR_DAYS = (7, 30, 60, 90, 180, 365)
METRIC_NAMES = ("forward", "atm_vol", "risk_reversal_25", "butterfly_25", "variance_swap_vol")

_D1_AT_25_DELTA = ndtri([0.25, 0.75])  # of the call and of the put
_ROUNDING = 1e-9  # years

# Gauss-Legendre nodes on each piece of the spline, with the probability of each.
_x, _w = np.polynomial.legendre.leggauss(4)
_half = np.diff(spline.KNOTS)[:, None] / 2
_NODES = (spline.KNOTS[:-1, None] + _half * (_x + 1)).ravel()
_PROBABILITY = (_half * _w).ravel() * np.exp(-0.5 * _NODES**2) / np.sqrt(2 * np.pi)
_GAIN = spline.gain_matrix(_NODES)


def constant_maturity_metrics(fair: FairSurface) -> Floats:
    """A row of `METRIC_NAMES` for each of `TENOR_DAYS`. It is NaN outside the quoted expiries."""
    tenors = np.array(TENOR_DAYS) / DAYS_PER_YEAR
    first, last = fair.maturities[[0, -1]]
    quoted = (first - _ROUNDING <= tenors) & (tenors <= last + _ROUNDING)
    out = np.full((len(tenors), len(METRIC_NAMES)), np.nan)
    if quoted.any():
        t = tenors[quoted]
        coefficients = fair.distribution.splines(t)
        k = np.log1p(coefficients @ _GAIN.T)
        atm, call, put = _smile_points(fair, k, t) / np.sqrt(t)
        swap = np.sqrt(-2 * (k @ _PROBABILITY + _tails_mean_log(coefficients)) / t)
        out[quoted] = np.transpose([fair.forward(t), atm, call - put, (call + put) / 2 - atm, swap])
    return out


def _smile_points(fair: FairSurface, k: Floats, t: Floats) -> Floats:
    """The total vols at the forward, the 25-delta call and the 25-delta put: a row for each.

    Where there is no arbitrage d₁ falls as the strike rises, so each delta has one strike.
    """
    k = np.column_stack([np.zeros(len(t)), k[:, ::-1]])
    vols = fair.distribution.total_vol(k.ravel(), np.repeat(t, k.shape[1])).reshape(k.shape)
    d1 = 0.5 * vols - k / vols
    wings = [np.interp(_D1_AT_25_DELTA, d[1:], vol[1:]) for d, vol in zip(d1, vols, strict=True)]
    return np.vstack([vols[:, 0], np.transpose(wings)])


def _tails_mean_log(coefficients: Floats) -> Floats:
    """E[ln g; either tail]. In a power tail, ln g averages its value at the edge less γ − 1."""
    edge = 1 + coefficients @ spline.GAIN_AT_KNOTS[[0, -1]].T
    gamma = edge / (1 + coefficients @ spline.TAIL_GAIN.T)
    return np.asarray(spline.TAIL_PROBABILITY * (np.log(edge) - (gamma - 1)).sum(axis=1))
