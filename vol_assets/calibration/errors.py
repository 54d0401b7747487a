"""Standard errors that allow for residuals being correlated within an expiry.

On independent residuals they are White's. A model's misfit runs along whole smiles instead, so
the linearised fit is repeated with each expiry left out: the jackknife. That is noisy with few
expiries, so it counts only where the residuals show correlation, and never lowers an error.

The errors say what the quotes tell, so bounds, Feller's condition and a penalty don't narrow them.
"""

import math

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.calibration.controls import to_params
from vol_assets.calibration.engines import Point, Problem, normal_equations
from vol_assets.calibration.quotes import NOISE_FLOOR, Quotes, knot_smiles
from vol_assets.calibration.step import best_step, inverse_diagonal
from vol_assets.pricing.params import IS_LOG, KAPPA, N_PARAMS, PARAM_NAMES, RHO, THETA, XI

_SIGNIFICANCE = 0.01  # of the test for correlation
_RUNS_OF_ONE_EXPIRY = 5
_REACH = 3.0  # factors of e: the linearised fit means nothing farther out


def standard_errors(problem: Problem, quotes: Quotes, point: Point) -> dict[str, float]:
    """By name: 0 for a fixed parameter, and infinite for one that the quotes leave open."""
    gram = normal_equations(problem, quotes, point.x, point.rows)[1:, 1:].copy()
    jacobian = _jacobian(problem, quotes, point)
    residual = (point.rows[0] - quotes.vol) * np.sqrt(quotes.weight)
    moving = (point.x > 0) | (np.arange(len(point.x)) < N_PARAMS)
    n, fitted = len(residual), np.count_nonzero(moving & (problem.low < problem.high))
    held = problem._replace(high=np.where(moving, problem.high, problem.low))
    factors = inverse_diagonal(held, gram) / max(n - fitted, 1)
    slope = to_params(point.x)[1]
    unit = np.where(IS_LOG, 1.0, 0.5 / slope)  # in x: a factor of e, or a quarter of ρ's range
    loose = ~(factors * max(point.rmse, NOISE_FLOOR) ** 2 <= unit**2) | (n <= fitted)
    free = (problem.low < problem.high)[:N_PARAMS]
    if len(quotes.maturities) == 1:  # mean reversion shows only across expiries
        loose[[KAPPA, THETA]] = True
    loose[RHO] |= loose[XI]  # ρ acts only through ξ, which may then be near zero

    variance = _independent(held, jacobian, residual, gram)
    edges = _runs(quotes)
    if _correlated(quotes.k, quotes.weight, residual, edges):
        low, high, reach = problem.low.copy(), problem.high.copy(), _REACH * unit * free
        low[:N_PARAMS], high[:N_PARAMS] = point.x[:N_PARAMS] - reach, point.x[:N_PARAMS] + reach
        near = problem._replace(low=low, high=high, feller=False)
        variance = np.maximum(variance, _jackknife(near, point, jacobian, residual, gram, edges))
    errors = np.where(loose & free, math.inf, np.sqrt(variance) * slope)
    return dict(zip(PARAM_NAMES, errors.tolist(), strict=True))


def _jacobian(problem: Problem, quotes: Quotes, point: Point) -> Floats:
    """Weighted, with a row for each quote."""
    before = np.append(0, problem.knots)[:-1]
    way = np.clip((quotes.maturities[:, None] - before) / (problem.knots - before), 0, 1)
    slopes = np.hstack([np.tile(to_params(point.x)[1], (len(way), 1)), way * problem.variances])
    jacobian = np.repeat(slopes, np.diff(quotes.starts), axis=0)
    rows = point.rows * np.sqrt(quotes.weight)
    jacobian[:, :N_PARAMS] *= rows[1 : 1 + N_PARAMS].T
    jacobian[:, N_PARAMS:] *= rows[-1][:, None]
    return jacobian


def _independent(problem: Problem, jacobian: Floats, residual: Floats, gram: Floats) -> Floats:
    """White's variance of x, with each squared residual scaled up for its leverage (HC3)."""
    free = problem.low < problem.high
    jacobian, variance = jacobian[:, free], np.zeros(len(free))
    influence = jacobian @ np.linalg.pinv(gram[np.ix_(free, free)], 1e-14, hermitian=True)
    leverage = np.einsum("ia,ia->i", influence, jacobian)
    variance[free] = (residual / np.maximum(1 - leverage, 0.1)) ** 2 @ influence**2
    return variance[:N_PARAMS]


def _runs(quotes: Quotes) -> Ints:
    """The edges between expiries. Scattered maturities are pooled, and a lone expiry is cut up."""
    ends = quotes.starts[knot_smiles(quotes) + 1]
    if len(ends) == 1:
        return np.linspace(0, len(quotes.k), _RUNS_OF_ONE_EXPIRY + 1).astype(np.int64)
    return np.append(0, ends)


def _correlated(k: Floats, weight: Floats, residual: Floats, edges: Ints) -> bool:
    """An F test: does a parabola in each run of residuals explain more than it would of noise?"""
    from scipy.special import fdtrc  # slow to import

    firsts, sizes = edges[:-1], np.diff(edges)
    offset = k - np.repeat(np.add.reduceat(k, firsts) / sizes, sizes)
    basis = np.sqrt(weight) * np.array([np.ones(len(k)), offset, offset**2])
    basis *= np.repeat(sizes, sizes) >= np.array([[1], [4], [6]])  # two quotes for each term
    grams = np.add.reduceat(basis[:, None] * basis, firsts, axis=2).T
    inverses = np.linalg.pinv(grams, hermitian=True)
    sums = np.add.reduceat(basis * residual, firsts, axis=1)
    explained, terms = np.einsum("aj,jab,bj->", sums, inverses, sums), np.sum(inverses * grams)
    rest, spare = residual @ residual - explained, len(k) - terms
    # The fit has already taken a term out of the parabolas for each of its parameters.
    extra = max(float(terms) - N_PARAMS, 1.0)
    return bool(fdtrc(extra, spare, explained * spare / max(extra * rest, 1e-300)) < _SIGNIFICANCE)


def _jackknife(
    problem: Problem,
    point: Point,
    jacobian: Floats,
    residual: Floats,
    gram: Floats,
    edges: Ints,
) -> Floats:
    """Each refit is one step of the solver, in which φ still cannot fall."""
    moves, pull = [], np.where(np.arange(len(gram)) < N_PARAMS, 0.0, point.gradient)
    for run in map(slice, edges[:-1], edges[1:]):
        part = jacobian[run]
        gradient, rest = pull - part.T @ residual[run], gram - part.T @ part
        moves.append(best_step(problem, point.x, gradient, rest, math.inf)[0][:N_PARAMS])
    return (len(moves) - 1) * np.var(moves, axis=0)
