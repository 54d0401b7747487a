"""Standard errors that allow for residuals being correlated within an expiry.

On independent residuals they are White's. A model's misfit runs along whole smiles instead, so
the linearised fit is repeated with each expiry left out: the jackknife. That is noisy with few
expiries, so it counts only where the residuals show correlation, and never lowers an error.

The errors say what the quotes tell, so bounds, Feller's condition and a penalty don't narrow them.
A prior does, and adds the doubt about its own centre: one unit of x in each parameter.
"""

import math
from itertools import compress

import numpy as np
from scipy.special import fdtrc

from vol_assets.arrays import Floats, Ints
from vol_assets.calibration.controls import to_params
from vol_assets.calibration.engines import Point, Problem, normal_equations
from vol_assets.calibration.quotes import NOISE_FLOOR, Quotes, knot_smiles
from vol_assets.calibration.step import best_step, inverses
from vol_assets.compiled import kernel
from vol_assets.pricing.displacement import step_slopes
from vol_assets.pricing.params import IS_LOG, KAPPA, N_PARAMS, PARAM_NAMES, RHO, THETA, XI

_SIGNIFICANCE = 0.01  # of the test for correlation
_RUNS_OF_ONE_EXPIRY = 5
_PRIOR_DECIDES = 0.5  # a parameter that follows this share of a move of the prior's centre
_REACH = 3.0  # the most factors of e that a refit may move: its linearisation fails farther out


def standard_errors(
    problem: Problem, quotes: Quotes, point: Point
) -> tuple[dict[str, float], tuple[str, ...]]:
    """The errors by name, and the parameters that the quotes leave open.

    A fixed parameter's error is 0. An open one's is infinite, unless a prior decides it.
    """
    residual = (point.rows[0] - quotes.vol) * np.sqrt(quotes.weight)
    moving = (point.x > 0) | (np.arange(len(point.x)) < N_PARAMS)
    n, fitted = len(residual), np.count_nonzero(moving & (problem.low < problem.high))
    held = problem._replace(high=np.where(moving, problem.high, problem.low))
    (damped, pseudo), slope = inverses(held, point.gram), to_params(point.x)[1]
    inverse = damped[:N_PARAMS, :N_PARAMS]
    unit = np.where(IS_LOG, 1.0, 0.5 / slope)  # in x: a factor of e, or a quarter of ρ's range
    free = (problem.low < problem.high)[:N_PARAMS]
    low, high, stiffness = problem.springs.transpose(1, 0, 2)
    stretched = (point.x[:N_PARAMS] <= low) | (point.x[:N_PARAMS] >= high)
    from_prior = inverse**2 @ (stiffness * stretched).sum(axis=0) ** 2  # |∂x/∂centre|²
    if len(problem.springs):
        loose = from_prior > _PRIOR_DECIDES**2
    else:
        variance = np.abs(inverse.diagonal()) * max(point.rmse, NOISE_FLOOR) ** 2
        loose = ~(variance <= unit**2 * (n - fitted)) | (n <= fitted)
        loose[RHO] |= loose[XI]  # ρ acts only through ξ, which may then be near zero
    if len(quotes.maturities) == 1:  # mean reversion shows only across expiries
        loose[[KAPPA, THETA]] = True

    variance = _white_variance(problem, quotes, point, residual, pseudo)
    edges = _run_edges(quotes)
    if _correlated(quotes.k, quotes.weight, residual, edges):
        low, high, reach = problem.low.copy(), problem.high.copy(), _REACH * unit * free
        low[:N_PARAMS], high[:N_PARAMS] = point.x[:N_PARAMS] - reach, point.x[:N_PARAMS] + reach
        near = problem._replace(low=low, high=high, feller=False)
        moves = _jackknife(near, quotes, point, edges)
        moves -= moves.sum(axis=0) / len(moves)
        variance = np.maximum(variance, (1 - 1 / len(moves)) * (moves**2).sum(axis=0))
    errors = np.sqrt(variance + from_prior) * slope
    if not len(problem.springs):
        errors[loose & free] = math.inf
    by_name = dict(zip(PARAM_NAMES, errors.tolist(), strict=True))
    return by_name, tuple(compress(PARAM_NAMES, loose & free))


def _white_variance(
    problem: Problem, quotes: Quotes, point: Point, residual: Floats, inverse: Floats
) -> Floats:
    """White's variance of x, with each squared residual scaled up for its leverage (HC3)."""
    root = np.sqrt(quotes.weight)
    by_params = point.rows[1 : 1 + N_PARAMS] * root * to_params(point.x)[1][:, None]
    influence = inverse[:N_PARAMS, :N_PARAMS] @ by_params
    leverage = np.einsum("ai,ai->i", influence, by_params)
    if len(problem.knots):  # the steps of φ reach a quote only through φ at its maturity
        steps = step_slopes(problem.knots, problem.variances, quotes.maturities)
        sizes, by_phi = quotes.sizes, point.rows[-1] * root
        with_phi = inverse[:, N_PARAMS:] @ steps.T
        through_phi = np.repeat(with_phi[:N_PARAMS], sizes, axis=1) * by_phi
        influence += through_phi
        leverage += 2 * np.einsum("ai,ai->i", through_phi, by_params)
        leverage += np.repeat(np.einsum("aj,ja->j", with_phi[N_PARAMS:], steps), sizes) * by_phi**2
    return influence**2 @ (residual / np.maximum(1 - leverage, 0.1)) ** 2


def _run_edges(quotes: Quotes) -> Ints:
    """The edges between expiries. Scattered maturities are pooled, and a lone expiry is cut up."""
    ends = quotes.starts[knot_smiles(quotes) + 1]
    if len(ends) == 1:
        return np.linspace(0, len(quotes.k), _RUNS_OF_ONE_EXPIRY + 1).astype(np.int64)
    return np.append(0, ends)


def _correlated(k: Floats, weight: Floats, residual: Floats, edges: Ints) -> bool:
    """An F test: does a parabola in each run of residuals explain more than it would of noise?"""
    firsts, sizes = edges[:-1], edges[1:] - edges[:-1]
    offset = k - k[firsts].repeat(sizes)
    rest, terms, term = residual, 0, np.sqrt(weight)
    lower: list[Floats] = []
    for least in 1, 4, 6:  # two quotes for each term, which is made orthogonal to the others
        whole = np.add.reduceat(term**2, firsts)
        for other in lower:
            term = term - other * np.add.reduceat(other * term, firsts).repeat(sizes)
        norm = np.add.reduceat(term**2, firsts)
        used = (sizes >= least) & (norm > 1e-14 * whole)
        lower.append(term := term * (used / np.sqrt(norm + 1e-300)).repeat(sizes))
        rest = rest - term * np.add.reduceat(term * rest, firsts).repeat(sizes)
        terms, term = terms + int(used.sum()), term * offset
    left, spare = float(rest @ rest), len(k) - terms
    explained = residual @ residual - left
    # The fit has already taken a term out of the parabolas for each of its parameters.
    extra = max(terms - N_PARAMS, 1)
    return bool(fdtrc(extra, spare, explained * spare / max(extra * left, 1e-300)) < _SIGNIFICANCE)


@kernel
def _jackknife(problem: Problem, quotes: Quotes, point: Point, edges: Ints) -> Floats:
    """How x moves when each run of quotes is left out. A refit is one step of the solver."""
    n, moves = len(point.x), np.empty((len(edges) - 1, N_PARAMS))
    gradient, rest = np.empty(n), np.empty((n, n))
    for run in range(len(moves)):
        sums = normal_equations(problem, quotes, point.x, point.rows, edges[run], edges[run + 1])
        for a in range(n):
            gradient[a] = (0.0 if a < N_PARAMS else point.gradient[a]) - sums[0, a + 1]
            for b in range(n):
                rest[a, b] = point.gram[a, b] - sums[a + 1, b + 1]
        step = best_step(problem, point.x, gradient, rest, math.inf)[0]
        for a in range(N_PARAMS):
            moves[run, a] = step[a]
    return moves
