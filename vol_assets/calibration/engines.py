"""The two engines, behind one compiled call that gives a fit's normal equations.

x holds Heston's parameters, as `controls` transforms them, and for Heston++ the step of φ up to
each knot, as a share of the total variance there. So "φ never falls" is a lower bound of 0.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.calibration.controls import Region, to_params, to_x
from vol_assets.calibration.dense_smiles import exact_vols
from vol_assets.calibration.quotes import Quotes, knot_smiles
from vol_assets.compiled import kernel, vector_kernel
from vol_assets.pricing.displacement import step_slopes
from vol_assets.pricing.params import MATURITY, N_PARAMS, PHI
from vol_assets.surrogate.forward import network_vols
from vol_assets.surrogate.layers import Singles
from vol_assets.surrogate.model import Surrogate

_NO_LAYERS = np.empty((0, 0, 0), dtype=np.float32)


class Problem(NamedTuple):
    """Everything about a fit but its quotes."""

    layers: Singles  # the network's; empty for the exact pricer
    low: Floats  # bounds of x
    high: Floats
    feller: bool
    knots: Floats = np.empty(0)  # the maturities at which φ may bend; empty for Heston
    variances: Floats = np.empty(0)  # the quotes' total variance at each knot
    springs: Floats = np.empty((0, 3, N_PARAMS))  # the prior's and the penalty's

    def with_spring(self, low: ArrayLike, high: ArrayLike, stiffness: ArrayLike) -> "Problem":
        """Add stiffness·d² to the squared error, where x lies d outside `low` to `high`."""
        spring = np.empty((1, 3, N_PARAMS))
        spring[0, 0], spring[0, 1], spring[0, 2] = low, high, stiffness
        return self._replace(springs=np.concatenate([self.springs, spring]))

    def displaced(self, quotes: Quotes) -> "Problem":
        """From Heston's problem to Heston++'s."""
        smiles = knot_smiles(quotes)
        firsts, knots = quotes.starts[np.append(0, smiles[:-1] + 1)], quotes.maturities[smiles]
        sizes = np.diff(firsts, append=len(quotes.k))
        return self._replace(
            low=np.append(self.low, np.zeros(len(knots))),
            high=np.append(self.high, np.full(len(knots), np.inf)),
            knots=knots,
            variances=knots * (np.add.reduceat(quotes.vol, firsts) / sizes) ** 2,
        )


@lru_cache(maxsize=32)
def exact_problem(region: Region) -> Problem:
    low, high = to_x(np.array(region.low)), to_x(np.array(region.high))
    return Problem(_NO_LAYERS, low, high, region.feller)


@lru_cache(maxsize=32)
def network_problem(region: Region, network: Surrogate) -> Problem | None:
    """None where the network's domain misses the region."""
    region = region.within(*network.domain.bounds[:, :N_PARAMS])
    if region.is_empty:
        return None
    return exact_problem(region)._replace(layers=network.layers)


class Point(NamedTuple):
    """The quotes as priced at x. With residuals r, their Jacobian J in x and the weights W:"""

    x: Floats
    rmse: float  # √(rᵀWr); infinite if any quote failed to price
    cost: float  # the same with the springs under the root
    gradient: Floats  # JᵀWr, and the springs' part
    gram: Floats  # JᵀWJ, likewise
    rows: (
        Floats  # the vols, then their derivatives in the parameters and φ, as the engine gives them
    )
    draws: Floats  # of each smile


@vector_kernel
def _dot(u: Floats, v: Floats, first: int, stop: int) -> float:
    product = 0.0
    for i in range(np.uint64(first), np.uint64(stop)):  # an unsigned index lets the loop vectorise
        product += u[i] * v[i]
    return product


@vector_kernel
def normal_equations(
    problem: Problem, quotes: Quotes, x: Floats, rows: Floats, first: int, stop: int
) -> Floats:
    """[r J]ᵀW[r J] of the quotes `first:stop`, or rᵀWr alone if `rows` holds no derivatives.

    The steps of φ reach a quote only through φ at its maturity, so their sums go smile by smile.
    """
    border, size = (1 + N_PARAMS, 1 + len(x)) if len(rows) > N_PARAMS else (1, 1)
    sums, residual, weighted = np.zeros((size, size)), np.empty(stop), np.empty(stop)
    slope, slopes = (
        to_params(x)[1],
        step_slopes(problem.knots, problem.variances, quotes.maturities),
    )
    for i in range(np.uint64(first), np.uint64(stop)):
        residual[i] = rows[0, i] - quotes.vol[i]
    for a in range(border + (size > border)):
        row, scale = rows[a] if a else residual, slope[a - 1] if 0 < a < border else 1.0
        for i in range(np.uint64(first), np.uint64(stop)):
            weighted[i] = quotes.weight[i] * row[i] * scale
        for b in range(a, border):
            product = _dot(weighted, rows[b] if b else residual, first, stop)
            sums[a, b] = product * slope[b - 1] if b else product + quotes.floor
        for j in range(len(slopes) if size > border else 0):
            low, high = max(quotes.starts[j], first), min(quotes.starts[j + 1], stop)
            product = _dot(weighted, rows[border], low, high)
            for b in range(size - border if low < high else 0):
                if a < border:
                    sums[a, border + b] += product * slopes[j, b]
                elif slopes[j, b] > 0:
                    for c in range(b + 1):
                        sums[border + c, border + b] += product * slopes[j, b] * slopes[j, c]
    for a in range(size):
        for b in range(a):
            sums[a, b] = sums[b, a]
    return sums


@kernel
def evaluate(problem: Problem, quotes: Quotes, x: Floats, derivatives: bool) -> Point:
    """Without `derivatives`, the gradient and the Gram matrix are empty."""
    params, maturities = to_params(x)[0], quotes.maturities
    slopes = step_slopes(problem.knots, problem.variances, maturities)
    draws = np.zeros((len(maturities), PHI + (len(problem.knots) > 0)))
    for j in range(len(draws)):
        for a in range(PHI):
            draws[j, a] = maturities[j] if a == MATURITY else params[a]
        for b in range(len(problem.knots)):
            draws[j, PHI] += slopes[j, b] * x[N_PARAMS + b]
    smiles = draws, quotes.starts, quotes.k, draws.shape[1] if derivatives else 1
    rows = network_vols(problem.layers, *smiles) if len(problem.layers) else exact_vols(*smiles)
    sums = normal_equations(problem, quotes, x, rows, 0, len(quotes.k))
    gradient, gram, moved = sums[0, 1:].copy(), sums[1:, 1:].copy(), 0.0
    for spring in problem.springs:
        for a in range(N_PARAMS):
            low, high, stiffness = spring[0, a], spring[1, a], spring[2, a]
            beyond = x[a] - min(max(x[a], low), high)
            moved += stiffness * beyond**2
            if derivatives and not low < x[a] < high:
                gradient[a] += stiffness * beyond
                gram[a, a] += stiffness
    squares = sums[0, 0] if math.isfinite(np.trace(sums)) else math.inf
    cost = math.sqrt(squares + moved)
    return Point(x, math.sqrt(squares), cost, gradient, gram, rows, draws)
