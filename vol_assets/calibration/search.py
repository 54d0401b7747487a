"""From no start to the best fit: several guesses on a sketch, the best of them on every quote."""

import math

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.calibration.engines import Engine, Point, to_x
from vol_assets.calibration.quotes import NOISE_FLOOR, Quotes, sketch
from vol_assets.calibration.solver import Solution, error_factors, minimise
from vol_assets.compiled import kernel

TOLERANCE, MAX_EVALUATIONS = 3e-7, 500
_ROUGH_TOLERANCE, _ROUGH_EVALUATIONS = 1e-3, 40

# κ, ξ over the at-the-money vol, and ρ.
_GUESSES = np.array(
    [
        [2.0, 6.0, -0.6],
        [10.0, 15.0, -0.5],
        [0.4, 2.0, -0.3],
        [20.0, 2.0, -0.3],
        [0.5, 30.0, -0.3],
        [4.0, 4.0, 0.3],
        [0.2, 0.2, -0.9],
        [0.2, 0.2, 0.9],
        [60.0, 20.0, 0.0],
    ]
)
_SAME_PLACE = 0.25  # in x
_LOOSE = 0.2  # a standard error in x
_RIVAL = 1.3  # a sketch's optimum within this factor of the best RMSE may yet win on every quote


@kernel
def _money_vol(quotes: Quotes, smile: int) -> float:
    nearest = quotes.starts[smile]
    for i in range(nearest, quotes.starts[smile + 1]):
        if abs(quotes.k[i]) < abs(quotes.k[nearest]):
            nearest = i
    return quotes.vol[nearest]


@kernel
def _guess(quotes: Quotes, index: int) -> Floats:
    """v0 and θ are read from the first and last expiry. Vol of vol lowers both ends' vols."""
    near, far = _money_vol(quotes, 0), _money_vol(quotes, len(quotes.maturities) - 1)
    kappa, xi, rho = _GUESSES[index, 0], _GUESSES[index, 1], _GUESSES[index, 2]
    return to_x(np.array([kappa, 1.5 * far**2, xi * math.sqrt(near * far), rho, 1.1 * near**2]))


@kernel
def _is_new(x: Floats, found: list[Point]) -> bool:
    for other in found:
        distance = 0.0
        for a in range(5):
            distance = max(distance, abs(x[a] - other.x[a]))
        if distance < _SAME_PLACE:
            return False
    return True


@kernel
def _explore(
    engine: Engine, trial: Quotes, quotes: Quotes, starts: Floats, hasty: bool
) -> Solution:
    """Fit `trial` roughly from each start and guess, then `quotes` from the best places reached.

    If `hasty`, guessing ends when the first two lead to one place. A later start must win by more
    than the solver's tolerance, so what the quotes leave open stays near a warm start.
    """
    found: list[Point] = []
    for index in range(-len(starts), len(_GUESSES)):
        x = starts[index + len(starts)] if index < 0 else _guess(trial, index)
        point = minimise(engine, trial, x, _ROUGH_TOLERANCE, _ROUGH_EVALUATIONS).point
        if _is_new(point.x, found):
            found.append(point)
        elif hasty and index >= 1 and len(found) == 1:
            break
    least = min([point.rmse for point in found])
    rivals = [point.x for point in found if point.rmse <= _RIVAL * least + 2 * NOISE_FLOOR]
    fits = [minimise(engine, quotes, x, TOLERANCE, MAX_EVALUATIONS) for x in rivals]
    best, evaluations = fits[0], 0
    for fit in fits:
        evaluations += fit.evaluations
        if fit.point.rmse < best.point.rmse * (1 - 10 * TOLERANCE) - 1e-7:
            best = fit
    return Solution(best.point, best.stop, evaluations)


def search(engine: Engine, quotes: Quotes, starts: Floats) -> Solution:
    """The best fit from `starts` (rows of x, maybe none) and the guesses.

    Quotes that hold some parameter only loosely can have rival optima which a sketch blurs, so
    there every guess is tried again on every quote.
    """
    quick = _explore(engine, sketch(quotes), quotes, starts, True)
    noise = max(quick.point.rmse, NOISE_FLOOR)
    if noise * error_factors(quick.point, len(quotes.k)).max() < _LOOSE:
        return quick
    full = _explore(engine, quotes, quotes, np.vstack([quick.point.x, starts]), False)
    return full._replace(evaluations=quick.evaluations + full.evaluations)
