"""From no start to the best fit: guesses on a few points, then the best of them on every quote.

`condense` makes those points at three levels of detail: a sketch, a draft and an outline.
"""

import math
from collections.abc import Sequence

import numpy as np

from vol_assets.arrays import Floats, rises
from vol_assets.calibration.condense import condense
from vol_assets.calibration.controls import to_x
from vol_assets.calibration.engines import Point, Problem
from vol_assets.calibration.quotes import NOISE_FLOOR, Quotes, atm_vols
from vol_assets.calibration.solver import JOINED, MAX_EVALUATIONS, TOLERANCE, Solution, minimise
from vol_assets.calibration.step import largest_variance
from vol_assets.pricing.params import N_PARAMS

_ROUGH = 1e-3, 40  # tolerance and evaluations
_MEASURING = 1e-5, 100  # fine enough that both engines measure the same misfit
_FINE = TOLERANCE, MAX_EVALUATIONS
_SKETCH, _DRAFT, _OUTLINE = (5, 6), (8, 8), (64, 12)  # smiles, and nodes on each

# κ, ξ over the at-the-money vol, and ρ.
_GUESSES = (
    (2.0, 6.0, -0.6),
    (10.0, 15.0, -0.5),
    (0.4, 2.0, -0.3),
    (20.0, 2.0, -0.3),
    (0.5, 30.0, -0.3),
    (4.0, 4.0, 0.3),
    (0.2, 0.2, -0.9),
    (0.2, 0.2, 0.9),
    (60.0, 20.0, 0.0),
)
_LOOSE = 0.2  # the standard error in x above which the quotes hold a parameter only loosely
_RIVAL = 1.3  # a rough optimum within this factor of the best RMSE may yet win


def _guess(index: int, near: float, far: float) -> Floats:
    """v0 and θ are read from the variance at the two ends, both of which vol of vol lowers."""
    kappa, xi, rho = _GUESSES[index]
    return to_x(np.array([kappa, 1.5 * far, xi * (near * far) ** 0.25, rho, 1.1 * near]))


Start = tuple[Floats, Floats]  # x, and the curvature learnt there, as `Solution` has it


def _fresh(x: Floats) -> Start:
    return x, np.zeros((len(x), len(x)))


def _resumed(found: Solution) -> Start:
    return found.point.x, found.curvature


def _rivals(
    problem: Problem, quotes: Quotes, starts: Sequence[Floats], *, hasty: bool
) -> list[Start]:
    """The best places that rough fits reach from the starts and guesses.

    If `hasty`, guessing ends when the first two guesses lead to one place.
    """
    found: list[Solution] = []
    known = np.zeros((len(starts) + len(_GUESSES), N_PARAMS + 1))
    near, far = atm_vols(quotes)[[0, -1]]
    for index in range(-len(starts), len(_GUESSES)):
        start = _fresh(starts[index] if index < 0 else _guess(index, near**2, far**2))
        fit = minimise(problem, quotes, *start, *_ROUGH, known[: len(found)])
        if fit.stop != JOINED:
            known[len(found), :N_PARAMS] = fit.point.x
            found.append(fit)
        elif hasty and index >= 1 and len(found) == 1:
            break
    limit = _RIVAL * min(fit.point.cost for fit in found) + 2 * NOISE_FLOOR
    return [_resumed(fit) for fit in found if fit.point.cost <= limit]


def _best(problem: Problem, quotes: Quotes, starts: Sequence[Start]) -> Solution:
    """The best fine fit. A tie goes to the earlier start, so an open parameter stays at it."""
    known = np.empty((0, N_PARAMS + 1))
    best = latest = minimise(problem, quotes, *starts[0], *_FINE, known)
    for start in starts[1:]:
        if latest.stop != JOINED:
            known = np.vstack([known, [*latest.point.x[:N_PARAMS], latest.point.cost]])
        latest = minimise(problem, quotes, *start, *_FINE, known)
        wins = latest.point.cost < best.point.cost * (1 - 10 * TOLERANCE) - 1e-7
        best = (latest if wins else best)._replace(
            evaluations=best.evaluations + latest.evaluations
        )
    return best


def _condensed(problem: Problem, quotes: Quotes, smiles: int, nodes: int) -> Quotes:
    """Gauss nodes where they save time, and else the quotes themselves.

    The network's time goes on smiles, and the exact pricer's on strikes too.
    """
    strikes = len(quotes.k) / len(quotes.maturities)
    if len(quotes.maturities) > smiles or strikes > (500 if len(problem.layers) else 1.5 * nodes):
        return condense(quotes, smiles, nodes)
    return quotes


def outline_of(problem: Problem, quotes: Quotes) -> Quotes:
    return _condensed(problem, quotes, max(_OUTLINE[0], len(problem.knots)), _OUTLINE[1])


def rough_fit(problem: Problem, quotes: Quotes, starts: Sequence[Floats]) -> Solution:
    """From the last start: enough to tell how well the model can fit."""
    return minimise(problem, quotes, *_fresh(starts[-1]), *_MEASURING, np.empty((0, N_PARAMS + 1)))


def _finish(problem: Problem, outline: Quotes, quotes: Quotes, starts: Sequence[Start]) -> Solution:
    """Fit the outline from each start, and then every quote from the best of those fits."""
    best = _best(problem, outline, starts)
    return best if outline is quotes else _best(problem, quotes, [_resumed(best)])


def refine(problem: Problem, quotes: Quotes, starts: Sequence[Floats]) -> Solution:
    """The best fit that is reached from `starts`."""
    best = _finish(problem, outline_of(problem, quotes), quotes, [*map(_fresh, starts)])
    if best.point.cost == math.inf:  # the outline's fit cannot price some quote
        return _best(problem, quotes, [*map(_fresh, starts)])
    return best


def search_displaced(problem: Problem, quotes: Quotes, starts: Sequence[Floats]) -> Solution:
    """The best fit of Heston++ from `starts` and one guess.

    An event can bend Heston's fit so far that, from there, φ takes variance that isn't its own. The
    guess gives Heston a quiet level of forward variance, and φ what stands well above that.
    """
    spans = rises(problem.knots)
    forward = rises(problem.variances) / spans
    quiet = max(np.sort(forward)[len(forward) // 3], 0.1 * min(problem.variances / problem.knots))
    steps = np.maximum(forward - 2 * quiet, 0) * spans / problem.variances
    return refine(problem, quotes, [*starts, np.append(_guess(0, quiet, quiet), steps)])


def search(problem: Problem, quotes: Quotes, starts: Sequence[Floats]) -> Solution:
    """Heston's best fit from `starts`, which may be empty, and the guesses.

    Quotes that hold some parameter only loosely can have rival optima which a sketch blurs, so
    there every guess is tried again in more detail.
    """
    outline = outline_of(problem, quotes)
    draft = _condensed(problem, outline, *_DRAFT)
    rivals = _rivals(problem, _condensed(problem, draft, *_SKETCH), starts, hasty=True)
    best = _best(problem, draft, rivals)
    rivals = [_resumed(best)]
    if _is_loose(problem, quotes, best.point):
        rivals = _rivals(problem, draft, [best.point.x, *starts], hasty=False)
    best = _finish(problem, outline, quotes, rivals)
    if best.point.cost == math.inf:  # the outline's fit cannot price some quote
        return _best(problem, quotes, _rivals(problem, quotes, starts, hasty=False))
    return best


def _is_loose(problem: Problem, quotes: Quotes, point: Point) -> bool:
    variance = largest_variance(problem, point.gram)
    noise = max(point.rmse, NOISE_FLOOR) ** 2 / max(len(quotes.k) - N_PARAMS, 1)
    return not noise * variance < _LOOSE**2
