"""The usual way to calibrate: the Carr-Madan FFT under SciPy's least squares, on the lattice."""

import numpy as np
import scipy  # loads scipy.optimize only when it is used, since that is slow

from vol_assets.arrays import Floats
from vol_assets.pricing.carr_madan import carr_madan_implied_vol
from vol_assets.pricing.params import HestonParams
from vol_assets.studies.lattice import LATTICE
from vol_assets.surrogate.domain import DOMAIN

_SLACK = 0.02  # a node this near an expiry, relatively, moves onto it


def onto_lattice(k: Floats, maturity: Floats, vol: Floats) -> Floats:
    """Rows k, maturity and vol of the nodes among the quotes: linear in k, then in variance."""
    expiries, nodes = np.unique(maturity), []
    for node_k in np.log(LATTICE.strikes):
        smiles = ((k[maturity == t], vol[maturity == t]) for t in expiries)
        at_k = np.array([np.interp(node_k, *smile, left=np.nan, right=np.nan) for smile in smiles])
        t, variance = expiries[at_k > 0], (at_k**2 * expiries)[at_k > 0]
        for node_t in LATTICE.maturities:
            at = next(iter(t[np.abs(t / node_t - 1) < _SLACK]), node_t)
            if len(t) and t[0] <= at <= t[-1]:
                nodes.append((node_k, at, np.sqrt(np.interp(at, t, variance) / at)))
    return np.reshape(nodes, (-1, 3)).T


def fft_fit(nodes: Floats, start: HestonParams) -> HestonParams:
    """With a Jacobian by finite differences. A node that the FFT drops counts as a vol of 0."""
    k, maturity, vol = nodes

    def residuals(params: Floats) -> Floats:
        return np.nan_to_num(carr_madan_implied_vol(HestonParams(*params), k, maturity)) - vol

    low, high = DOMAIN.bounds[:, :5]
    first = np.clip(start.to_array(), low, high)
    fit = scipy.optimize.least_squares(
        residuals, first, bounds=(low, high), x_scale="jac", diff_step=1e-6
    )
    return HestonParams.from_array(fit.x)
