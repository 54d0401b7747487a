"""From no start to the best fit: several guesses on a sketch, the best of them on every quote."""

import math

import numpy as np

from vol_assets.calibration.engines import Engine, to_x
from vol_assets.calibration.quotes import Quotes, sketch
from vol_assets.calibration.solver import Solution, minimise
from vol_assets.compiled import kernel
from vol_assets.pricing.params import Floats

TOLERANCE, MAX_EVALUATIONS = 3e-7, 500
_SKETCH_TOLERANCE, _SKETCH_EVALUATIONS = 1e-3, 40

# κ, ξ over the at-the-money vol, and ρ.
_GUESSES = np.array(
    [
        [2.0, 6.0, -0.6],
        [10.0, 15.0, -0.5],
        [0.4, 2.0, -0.3],
        [20.0, 2.0, -0.3],
        [0.5, 30.0, -0.3],
        [4.0, 4.0, 0.3],
    ]
)
_SAME_PLACE = 0.25  # in x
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
def _is_new(x: Floats, found: Floats) -> bool:
    for other in found:
        distance = 0.0
        for a in range(5):
            distance = max(distance, abs(x[a] - other[a]))
        if distance < _SAME_PLACE:
            return False
    return True


@kernel
def search(engine: Engine, quotes: Quotes, starts: Floats) -> Solution:
    """The best fit from `starts` (rows of x, maybe none) and the guesses.

    Guessing ends once two guesses in a row lead to one place. A later start must beat an earlier
    one by more than the solver's tolerance, so what the quotes leave open stays at a warm start.
    """
    small = sketch(quotes)
    found = np.empty((len(starts) + len(_GUESSES), 5))
    rmse = np.empty(len(found))
    n = evaluations = 0
    for index in range(-len(starts), len(_GUESSES)):
        x = starts[index + len(starts)].copy() if index < 0 else _guess(small, index)
        trial = minimise(engine, small, x, _SKETCH_TOLERANCE, _SKETCH_EVALUATIONS).point
        if _is_new(trial.x, found[:n]):
            for a in range(5):
                found[n, a] = trial.x[a]
            rmse[n] = trial.rmse
            n += 1
        elif index >= 1 and n == 1:
            break

    rivals = [i for i in range(n) if rmse[i] <= _RIVAL * rmse[:n].min() + 2e-4]
    fits = [minimise(engine, quotes, found[i].copy(), TOLERANCE, MAX_EVALUATIONS) for i in rivals]
    best = fits[0]
    for fit in fits:
        evaluations += fit.evaluations
        if fit.point.rmse < best.point.rmse * (1 - 10 * TOLERANCE) - 1e-7:
            best = fit
    return Solution(best.point, best.stop, evaluations)
