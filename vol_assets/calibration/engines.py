"""The two engines, behind one compiled call that gives a fit's normal equations.

x holds Heston's parameters, as `controls` transforms them, and for Heston++ the step of φ up to
each knot, as a share of the total variance there. So "φ never falls" is a lower bound of 0.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.calibration.controls import Region, to_params, to_x
from vol_assets.calibration.dense_smiles import exact_vols
from vol_assets.calibration.quotes import Quotes, knot_smiles
from vol_assets.compiled import inlined, kernel, vector_kernel
from vol_assets.pricing.params import DISPLACEMENT, N_PARAMS
from vol_assets.surrogate.forward import network_vols
from vol_assets.surrogate.layers import Singles
from vol_assets.surrogate.model import Surrogate

_FLOAT64_RESOLUTION, _FLOAT32_RESOLUTION = 1e-11, 2e-8
_NO_LAYERS = np.empty((0, 0, 0), dtype=np.float32)


class Problem(NamedTuple):
    """Everything about a fit but its quotes."""

    layers: Singles  # the network's; empty for the exact pricer
    resolution: float  # the least change in RMSE that the engine's rounding lets it see
    low: Floats  # bounds of x
    high: Floats
    feller: bool
    knots: Floats = np.empty(0)  # the maturities at which φ may bend; empty for Heston
    variances: Floats = np.empty(0)  # the quotes' total variance at each knot
    anchor: Floats = np.zeros(N_PARAMS)
    pull: float = 0.0  # the squared error gains pull·‖x − anchor‖², over Heston's parameters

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

    def phi(self, x: Floats) -> Floats:
        """φ at each knot."""
        return np.cumsum(x[N_PARAMS:] * self.variances)


@lru_cache(maxsize=32)
def exact_problem(region: Region) -> Problem:
    low, high = to_x(np.array(region.low)), to_x(np.array(region.high))
    return Problem(_NO_LAYERS, _FLOAT64_RESOLUTION, low, high, region.feller)


@lru_cache(maxsize=32)
def network_problem(region: Region, network: Surrogate) -> Problem | None:
    """None where the network's domain misses the region."""
    region = region.within(*network.domain.bounds[:, :N_PARAMS])
    if region.is_empty:
        return None
    return exact_problem(region)._replace(layers=network.layers, resolution=_FLOAT32_RESOLUTION)


class Point(NamedTuple):
    """The quotes as priced at x. With residuals r, their Jacobian J in x and the weights W:"""

    x: Floats
    rmse: float  # √(rᵀWr); infinite if any quote failed to price
    cost: float  # the same with the penalty under the root
    gradient: Floats  # JᵀWr, and the penalty's part
    gram: Floats  # JᵀWJ, likewise
    rows: Floats  # the vols, then their derivatives in the parameters and φ
    in_range: bool  # of the network's strikes


@inlined
def _segment(knots: Floats, maturity: float, knot: int) -> tuple[int, float]:
    """The first knot from `knot` on that is not before `maturity`, and the way covered to it."""
    while knot < len(knots) - 1 and knots[knot] < maturity:
        knot += 1
    before = knots[knot - 1] if knot else 0.0
    return knot, (maturity - before) / (knots[knot] - before)


@vector_kernel
def normal_equations(problem: Problem, quotes: Quotes, x: Floats, rows: Floats) -> Floats:
    """[r J]ᵀW[r J], or rᵀWr alone if `rows` holds no derivatives.

    A quote depends on φ at its own maturity only, so in φ the matrix is an arrow: a band along the
    diagonal, with the parameters as its border. Running sums then turn φ into its steps.
    """
    n, border = len(quotes.k), 1 + N_PARAMS if len(rows) > N_PARAMS else 1
    size = 1 + len(x) if border > 1 else 1
    sums, weighted = np.zeros((size, size)), np.empty(n)
    for a in range(border + (size > border)):
        shift = 0.0 if a else 1.0
        for i in range(n):
            weighted[i] = quotes.weight[i] * (rows[a, i] - shift * quotes.vol[i])
        if a == 0:
            squares = 0.0
            for i in range(n):
                squares += weighted[i] * (rows[0, i] - quotes.vol[i])
            sums[0, 0] = squares + quotes.floor
        for b in range(max(a, 1), border):
            product = 0.0
            for i in range(n):
                product += weighted[i] * rows[b, i]
            sums[a, b] = sums[b, a] = product
        knot = 0
        for j in range(len(quotes.maturities) if size > border else 0):
            product = 0.0
            for i in range(np.uint64(quotes.starts[j]), np.uint64(quotes.starts[j + 1])):
                product += weighted[i] * rows[1 + DISPLACEMENT, i]
            knot, way = _segment(problem.knots, quotes.maturities[j], knot)
            for b in range(border + max(knot - 1, 0), border + knot + 1):
                part = product * (way if b == border + knot else 1 - way)
                if a < border:
                    sums[a, b] = sums[b, a] = sums[a, b] + part
                else:
                    sums[border + knot, b] += part * way
                    sums[border + knot - 1, b] += part * (1 - way) if knot else 0.0
    for a in range(size - 2, border - 1, -1):
        for b in range(size):
            sums[a, b] += sums[a + 1, b]
    slope = to_params(x)[1]
    for a in range(size):
        for b in range(size - 2, border - 1, -1):
            sums[a, b] += sums[a, b + 1]
    for a in range(1, size):
        scale = slope[a - 1] if a < border else problem.variances[a - border]
        for b in range(size):
            sums[a, b] *= scale
            sums[b, a] *= scale
    return sums


@kernel
def evaluate(problem: Problem, quotes: Quotes, x: Floats, derivatives: bool) -> Point:
    """Without `derivatives`, the gradient and the Gram matrix are empty."""
    n_smiles, displaced = len(quotes.maturities), len(problem.knots) > 0
    params, table = to_params(x)[0], np.empty((n_smiles, N_PARAMS + displaced))
    knot, reached = 0, 0.0
    for j in range(n_smiles):
        for a in range(N_PARAMS):
            table[j, a] = params[a]
        if displaced:
            later, way = _segment(problem.knots, quotes.maturities[j], knot)
            for passed in range(knot, later):
                reached += x[N_PARAMS + passed] * problem.variances[passed]
            knot = later
            table[j, DISPLACEMENT] = reached + way * x[N_PARAMS + knot] * problem.variances[knot]
    smiles = (table, quotes.maturities, quotes.starts, quotes.k, 1 + derivatives * table.shape[1])
    in_range = True
    if len(problem.layers):
        rows = network_vols(problem.layers, *smiles)
        for j in range(n_smiles):
            in_range &= rows[-1, quotes.starts[j]] >= -1 and rows[-1, quotes.starts[j + 1] - 1] <= 1
    else:
        rows = exact_vols(*smiles)
    sums = normal_equations(problem, quotes, x, rows)
    size, moved, check = len(sums) - 1, 0.0, sums[0, 0]
    gradient, gram = np.empty(size), np.empty((size, size))
    for a in range(size):
        gradient[a], check = sums[0, a + 1], check + sums[a + 1, a + 1]
        for b in range(size):
            gram[a, b] = sums[a + 1, b + 1]
    for a in range(N_PARAMS):
        moved += (x[a] - problem.anchor[a]) ** 2
        if derivatives:
            gradient[a] += problem.pull * (x[a] - problem.anchor[a])
            gram[a, a] += problem.pull
    squares = sums[0, 0] if math.isfinite(check) else math.inf
    cost = math.sqrt(squares + problem.pull * moved)
    return Point(x, math.sqrt(squares), cost, gradient, gram, rows, in_range)
