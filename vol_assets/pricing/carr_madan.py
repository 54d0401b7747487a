"""The Carr-Madan FFT (1999): the textbook route, which the calibration benchmark times.

With damping α, the call over the forward is e^−αk/π · Re ∫₀^∞ e^−iuk·ψ(u) du, where
ψ(u) = φ(u − (α + 1)i) / (α² + α − u² + i(2α + 1)u). Its fixed grid is not accurate everywhere:
where ξ is large against v0, φ has not decayed by the grid's end.
"""

import numpy as np
import scipy  # loads scipy.interpolate only when it is used, since that is slow
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.pricing.black import black_implied_vol
from vol_assets.pricing.heston import characteristic_function
from vol_assets.pricing.params import HestonParams
from vol_assets.pricing.smiles import group_smiles
from vol_assets.pricing.transform import make_expiry, moment_span

_POINTS, _SPACING, _DAMPING = 4096, 0.25, 1.5  # the paper's N, η and α
# Simpson's rule aliases by e^(−πα/η)/3, which is 2e-9 of the forward.
_RESOLUTION = 1e-7


def carr_madan_call(params: HestonParams, log_moneyness: ArrayLike, maturity: ArrayLike) -> Floats:
    """Undiscounted calls over the forward. NaN where the damped moment is infinite."""
    smiles = group_smiles(log_moneyness, maturity)
    u = _SPACING * np.arange(_POINTS)
    simpson = np.where(np.arange(_POINTS) % 2, 4 / 3, 2 / 3)
    simpson[0] = 1 / 3
    grid = 2 * np.pi / _SPACING * (np.arange(_POINTS) / _POINTS - 0.5)
    denominator = _DAMPING**2 + _DAMPING - u**2 + 1j * (2 * _DAMPING + 1) * u
    kernel = np.exp(-1j * u * grid[0]) * simpson * _SPACING / np.pi / denominator
    calls = np.full(len(smiles.k), np.nan)
    for t, first, stop in zip(smiles.maturities, smiles.starts, smiles.starts[1:], strict=False):
        if moment_span(make_expiry(np.append(params.to_array(), t)), 1.0) <= _DAMPING:
            continue
        k = smiles.k[first:stop]
        damped = np.fft.fft(kernel * characteristic_function(params, u - (_DAMPING + 1) * 1j, t))
        near = np.abs(grid) < np.abs(k).max() + 16 * (grid[1] - grid[0])
        prices = np.exp(-_DAMPING * grid[near]) * damped.real[near]
        calls[first:stop] = scipy.interpolate.CubicSpline(grid[near], prices, extrapolate=False)(k)
    return smiles.restore(calls)


def carr_madan_implied_vol(
    params: HestonParams, log_moneyness: ArrayLike, maturity: ArrayLike
) -> Floats:
    """NaN in the wings, where the time value is under what the FFT resolves."""
    strike, calls = np.exp(log_moneyness), carr_madan_call(params, log_moneyness, maturity)
    resolved = calls - np.maximum(1 - strike, 0) > _RESOLUTION
    return black_implied_vol(np.where(resolved, calls, np.nan), 1.0, strike, maturity, True)
