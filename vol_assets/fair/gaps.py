"""Splines for the time between two expiries that are far apart.

A blend of two splines is exact for Bachelier's model, so across a long gap it leans towards that
model's skew. Black's Lorenz curve is Φ(z − σ). Any spline implies such a σ at each z, and a
blend of those σ is exact for Black's model. A long gap is filled with splines from that second
blend, moved towards the first as far as is needed to stay free of arbitrage.
"""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from vol_assets.arrays import Floats
from vol_assets.fair import spline

_LARGEST_LEAN = 0.001  # the skew allowed from blending, as a share of the vol one deviation out
_MOST_PARTS = 6
_Z = np.unique(np.linspace(spline.KNOTS[:-1], spline.KNOTS[1:], 3))
_S = spline.basis(_Z)
_FIT = np.linalg.pinv(_S)
_DENSITY = np.exp(-0.5 * _Z**2) / math.sqrt(2 * math.pi)
_SIDE = np.where(_Z < 0, -1.0, 1.0)
_BEYOND = ndtr(-np.abs(_Z))
_LOW_PRICE = 0.05  # below this share of the forward, a change could make the price negative
_G = spline.gain_matrix(_Z)


def fill_gaps(times: Floats, splines: Floats, vols: Floats) -> tuple[Floats, Floats, Floats]:
    """The same times, splines and at-the-money total vols, with more of each in the long gaps."""
    lean = np.diff(vols) ** 2 / (4 * (vols[1:] + vols[:-1]))
    parts = np.minimum(np.ceil(np.sqrt(lean / _LARGEST_LEAN)), _MOST_PARTS).astype(int)
    all_times, all_splines, all_vols = [times], [splines], [vols]
    for j in np.flatnonzero(parts > 1):
        shares = np.arange(1, parts[j]) / parts[j]
        between = vols[j] + shares * (vols[j + 1] - vols[j])
        elapsed = (between**2 - vols[j] ** 2) / (vols[j + 1] ** 2 - vols[j] ** 2)
        all_times.append(times[j] + elapsed * (times[j + 1] - times[j]))
        all_splines.append(_between(splines[j : j + 2], shares))
        all_vols.append(between)
    times, splines, vols = map(np.concatenate, (all_times, all_splines, all_vols))
    order = times.argsort()
    return times[order], splines[order], vols[order]


def _between(ends: Floats, shares: Floats) -> Floats:
    """The splines at `shares` of the way between two others."""
    weights = np.array([1 - shares, shares]).T
    blends = weights @ ends
    sigmas = _Z + _SIDE * ndtri(_BEYOND + _SIDE * _DENSITY * (ends @ _S.T))
    s = _SIDE * (ndtr(-_SIDE * (_Z - weights @ sigmas)) - _BEYOND) / _DENSITY
    wanted, g = s - blends @ _S.T, 1 + _G @ ends[1]
    tapered = wanted * g**2 / (g**2 + _LOW_PRICE**2)
    for change in wanted, tapered, 0.75 * wanted, 0.5 * wanted, 0.5 * tapered:
        found = blends + change @ _FIT.T
        chain = np.concatenate([ends[:1], found, ends[1:]])
        if not ends[0].any():  # today's spline is 0, and any positive one may follow it
            chain = chain[1:]
        if found[0].min() > 0 and spline.slack(chain[:-1], chain[1:]).min() > 0:
            return np.asarray(found)
    return np.asarray(blends)
