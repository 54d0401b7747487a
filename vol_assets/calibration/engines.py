"""The two engines, behind one compiled call that gives a fit's normal equations.

The solver works in x = (ln κ, ln θ, ln ξ, atanh ρ, ln v0), where a step of 1 is large for each.
"""

import math
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.calibration.quotes import Quotes
from vol_assets.compiled import kernel, vector_kernel
from vol_assets.pricing.heston import smile_vols
from vol_assets.surrogate.forward import network_vols
from vol_assets.surrogate.layers import Singles

XI, RHO = 2, 3


class Engine(NamedTuple):
    layers: Singles  # empty for the exact pricer
    low: Floats  # bounds of the parameters
    high: Floats
    resolution: float  # the least change in RMSE that its rounding lets it see


EXACT = Engine(
    np.empty((0, 0, 0), dtype=np.float32),
    np.array([1e-3, 1e-5, 1e-4, -0.999, 1e-5]),
    np.array([100.0, 10.0, 20.0, 0.999, 10.0]),
    1e-11,
)


class Point(NamedTuple):
    """The quotes as priced at x. With residuals r, their Jacobian J in x and the weights W:"""

    x: Floats
    rmse: float  # √(rᵀWr); infinite if any quote failed to price
    gradient: Floats  # JᵀWr
    gram: Floats  # JᵀWJ
    vols: Floats
    in_range: bool  # of the network's strikes


@kernel
def to_x(params: Floats) -> Floats:
    x = np.empty(5)
    for i in range(5):
        x[i] = math.atanh(params[i]) if i == RHO else math.log(params[i])
    return x


@kernel
def to_params(x: Floats) -> Floats:
    params = np.empty(5)
    for i in range(5):
        params[i] = math.tanh(x[i]) if i == RHO else math.exp(x[i])
    return params


@kernel
def params_by_x(params: Floats) -> Floats:
    slope = params.copy()
    slope[RHO] = 1 - params[RHO] ** 2
    return slope


@vector_kernel
def _moments(rows: Floats, quotes: Quotes) -> Floats:
    """The weighted products of the residual and the five derivatives, each with each."""
    n, target, weight = len(quotes.k), quotes.vol, quotes.weight
    moments, weighted = np.empty((6, 6)), np.empty(n)
    for a in range(6):
        for i in range(n):
            weighted[i] = weight[i] * (rows[a, i] - target[i] if a == 0 else rows[a, i])
        for b in range(a, 6):
            product = 0.0
            for i in range(n):
                product += weighted[i] * (rows[b, i] - target[i] if b == 0 else rows[b, i])
            moments[a, b] = moments[b, a] = product
    return moments


@kernel
def evaluate(engine: Engine, quotes: Quotes, x: Floats) -> Point:
    params = to_params(x)
    smiles = (params.reshape(1, 5), quotes.maturities, quotes.starts, quotes.k)
    in_range = True
    if len(engine.layers):
        rows = network_vols(engine.layers, *smiles, 6)
        for j in range(len(quotes.maturities)):
            in_range &= rows[6, quotes.starts[j]] >= -1 and rows[6, quotes.starts[j + 1] - 1] <= 1
    else:
        rows = smile_vols(*smiles, 6)
    moments, slope = _moments(rows, quotes), params_by_x(params)
    gradient, gram = np.empty(5), np.empty((5, 5))
    for a in range(5):
        gradient[a] = moments[0, a + 1] * slope[a]
        for b in range(5):
            gram[a, b] = moments[a + 1, b + 1] * slope[a] * slope[b]
    rmse = math.sqrt(moments[0, 0]) if math.isfinite(moments.sum()) else math.inf
    return Point(x, rmse, gradient, gram, rows[0], in_range)
