"""The no-arbitrage conditions on the splines' coefficients, and the step that enforces them."""

import daqp
import numpy as np

from vol_assets.arrays import Floats
from vol_assets.fair import penalties, spline
from vol_assets.fair.smoothing import SmoothFit

_MARGIN = 0.05  # a condition must hold by this share of the size that the smooth fit expects of it

_RISE = spline.BERNSTEIN_RISE.reshape(-1, spline.SIZE)
_OWN_ROWS = np.vstack([_RISE, spline.TAIL_EXCESS, spline.TAIL_GAIN[:1]])
_OWN_BOUNDS = np.append(np.zeros(len(_OWN_ROWS) - 1), -1.0)
_FIXED_ROWS = np.vstack([_OWN_ROWS, -np.eye(spline.SIZE)])
_AT_KNOTS = np.searchsorted(penalties.POINTS, spline.KNOTS)
_MIDDLE = spline.SIZE // 2


def conditions(later: Floats | None) -> tuple[Floats, Floats]:
    """A and b such that coefficients c with A·c > b are free of arbitrage, before those `later`.

    In order: g rises on every piece and in both tails; it stays above zero; each coefficient is
    below the later one; and both tails are lighter, in that their exponents γ are nearer to 1.
    """
    if later is None:
        return _OWN_ROWS, _OWN_BOUNDS
    power = (spline.TAIL_EXCESS @ later) / (1 + spline.TAIL_GAIN @ later)
    lighter = power[:, None] * spline.TAIL_GAIN - spline.TAIL_EXCESS
    return np.vstack([_FIXED_ROWS, lighter]), np.concatenate([_OWN_BOUNDS, -later, -power])


def enforce(fit: SmoothFit) -> Floats:
    """The coefficients nearest to the smooth fit's that meet every condition.

    It works back from the last expiry, because that can never fail: a copy of the later expiry,
    shrunk towards the forward, meets them all. Most expiries need no change.
    """
    out, later = fit.coefficients.copy(), None
    for j, sizes in reversed(list(enumerate(_sizes(fit.shape)))):
        rows, bounds = conditions(later)
        if later is None:
            safe = np.full(spline.SIZE, min(fit.shape.total_vols[j, 0], 0.1))
        else:
            safe = later * min(max(out[j, _MIDDLE] / later[_MIDDLE], 0.01), 0.999)
        margins = np.minimum(_MARGIN * sizes[: len(rows)], 0.5 * (rows @ safe - bounds))
        shortfall = bounds + margins - rows @ out[j]
        if not (shortfall <= 0).all():
            found = out[j] + _least_move(_distance(fit, j), rows, shortfall)
            out[j] = found if (rows @ found > bounds).all() else safe
        later = out[j]
    return out


def _sizes(shape: penalties.Shape) -> Floats:
    """What each of `conditions` is expected to hold by: a row for each expiry."""
    rises, steps = shape.rises.values[:, _AT_KNOTS], np.roll(shape.steps.values, -1, axis=0)
    on_pieces = np.repeat(np.minimum(rises[:, 1:], rises[:, :-1]), spline.DEGREE + 1, axis=1)
    excesses = spline.MILLS_RATIO * rises[:, [0, -1]]
    return np.hstack([on_pieces, excesses, shape.g.values[:, :1], steps, 0.01 * steps[:, [2, -3]]])


def _distance(fit: SmoothFit, expiry: int) -> Floats:
    """The quadratic cost of a move: in the quotes' errors, and far less in the density."""
    quotes, vol = fit.quote_rows(expiry), fit.shape.total_vols[expiry, 0]
    density = penalties.RISE / (fit.shape.rises.values[expiry] + 0.1 * vol)[:, None]
    return quotes.T @ quotes + 0.3 * density.T @ density + np.eye(spline.SIZE) * 10 / vol**2


def _least_move(distance: Floats, rows: Floats, shortfall: Floats) -> Floats:
    """Minimise x·distance·x where rows·x ≥ shortfall. DAQP wants both scaled to order one."""
    scale = 1 / np.sqrt(np.diag(distance))
    rows = rows * scale
    norms = np.linalg.norm(rows, axis=1)
    move = daqp.solve(
        distance * scale * scale[:, None],
        np.zeros(spline.SIZE),
        rows / norms[:, None],
        np.full(len(rows), np.inf),
        shortfall / norms,
        primal_tol=1e-9,
    )[0]
    return np.asarray(scale * move)
