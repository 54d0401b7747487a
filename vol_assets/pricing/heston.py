"""The exact pricer of Heston and Heston++. `contour` has the method."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import kernel
from vol_assets.pricing.black import intrinsic_value, invert
from vol_assets.pricing.contour import LOG_PRICE, price_smiles
from vol_assets.pricing.displacement import DisplacementLike
from vol_assets.pricing.inputs import log_moneyness_array, non_negative, positive
from vol_assets.pricing.params import MATURITY, N_PARAMS, HestonParams, ParamsLike, as_model
from vol_assets.pricing.smiles import group_smiles
from vol_assets.pricing.transform import log_moments
from vol_assets.simd.lanes import DOUBLES


@kernel
def smile_vols(draws: Floats, starts: Ints, k: Floats, rows: int) -> Floats:
    """Implied vols, then their derivatives in the parameters and φ. See `price_smiles`."""
    out = price_smiles(draws, starts, k, rows)
    s, slope = invert(k, out[LOG_PRICE])
    for j in range(len(draws)):
        scale = 1.0 / np.sqrt(draws[j, MATURITY])
        for i in range(starts[j], starts[j + 1]):
            out[0, i] = s[i] * scale
            by_log_price = scale / slope[i]
            for row in range(1, rows):
                out[row, i] *= by_log_price
    return out


def _price_rows(
    params: ParamsLike,
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    displacement: DisplacementLike,
    derivatives: bool,
) -> Floats:
    """The out-of-the-money price, then its derivatives."""
    params, displacement = as_model(params, displacement)
    rows = 1 + derivatives * (N_PARAMS + (displacement is not None))
    forward, strike = positive("forward", forward), positive("strike", strike)
    maturity = non_negative("maturity", maturity)
    alive = maturity > 0
    smiles = group_smiles(np.log(strike / forward), np.where(alive, maturity, 1.0), displacement)
    out = price_smiles(*smiles.for_each(params.to_array()[None]), rows)
    out[LOG_PRICE] = np.exp(out[LOG_PRICE])
    out[1:] = np.where(out[LOG_PRICE] == 0, 0.0, out[1:]) * out[LOG_PRICE]
    return smiles.restore(out) * np.where(alive, forward, 0.0)


def heston_price(
    params: ParamsLike,
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    is_call: ArrayLike,
    *,
    displacement: DisplacementLike = None,
) -> Floats:
    """Undiscounted European prices. Arrays broadcast, and maturities are in years.

    `displacement` makes the model Heston++. It is the added total variance φ at each maturity, or
    a function that gives it. `params` may be a `Fit` or a stored row, which brings its own φ.
    """
    time_value = _price_rows(params, forward, strike, maturity, displacement, False)[0]
    return time_value + intrinsic_value(forward, strike, is_call)


def heston_price_gradient(
    params: ParamsLike,
    forward: ArrayLike,
    strike: ArrayLike,
    maturity: ArrayLike,
    *,
    displacement: DisplacementLike = None,
) -> Floats:
    """∂price/∂(κ, θ, ξ, ρ, v0) along the last axis, the same for a call and a put.

    For Heston++, ∂price/∂φ follows them.
    """
    out = _price_rows(params, forward, strike, maturity, displacement, True)
    return np.moveaxis(out[1:], 0, -1)


def heston_implied_vol(
    params: ParamsLike,
    log_moneyness: ArrayLike,
    maturity: ArrayLike,
    *,
    displacement: DisplacementLike = None,
) -> Floats:
    """Black vols of `heston_price`, at log_moneyness = ln(strike / forward). Arrays broadcast."""
    params, displacement = as_model(params, displacement)
    smiles = group_smiles(log_moneyness_array(log_moneyness), maturity, displacement)
    return smiles.restore(smile_vols(*smiles.for_each(params.to_array()[None]), 1)[0])


def characteristic_function(
    params: HestonParams, u: ArrayLike, maturity: float
) -> NDArray[np.complex128]:
    """E[exp(iu·ln(S_T / forward))], for complex u at which it is finite."""
    s = 1j * np.asarray(u)
    parts = np.zeros((2, s.size + -s.size % DOUBLES))
    parts[:, : s.size] = s.real.ravel(), s.imag.ravel()
    log_moments(np.append(params.to_array(), positive("maturity", maturity)), parts)
    return np.exp(parts[0] + 1j * parts[1])[: s.size].reshape(s.shape)
