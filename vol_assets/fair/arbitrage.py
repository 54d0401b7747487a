"""The step that makes the smooth fit free of arbitrage, exactly."""

import daqp
import numpy as np

from vol_assets.arrays import Floats
from vol_assets.fair import penalties, spline
from vol_assets.fair.smoothing import SmoothFit

_MARGIN = 0.05  # a condition must hold by this share of its expected slack

_AT_KNOTS = np.searchsorted(penalties.POINTS, spline.KNOTS)
_MIDDLE = spline.SIZE // 2


def enforce(fit: SmoothFit) -> Floats:
    """The coefficients nearest to the smooth fit's that meet every condition.

    The expiries are taken from last to first, so that a solution always exists: a copy of the later
    expiry, shrunk towards the forward, meets every condition. Most expiries need no change.
    """
    out, later = fit.coefficients.copy(), None
    for j, slack in reversed(list(enumerate(_expected_slack(fit.shape)))):
        rows, bounds = spline.conditions(later)
        if later is None:
            safe = np.full(spline.SIZE, min(fit.shape.total_vols[j, 0], 0.1))
        else:
            safe = later * min(max(out[j, _MIDDLE] / later[_MIDDLE], 0.01), 0.999)
        margins = np.minimum(_MARGIN * slack[: len(rows)], 0.5 * (rows @ safe - bounds))
        shortfall = bounds + margins - rows @ out[j]
        if not (shortfall <= 0).all():
            found = out[j] + _least_move(_move_cost(fit, j), rows, shortfall)
            out[j] = found if (rows @ found > bounds).all() else safe
        later = out[j]
    return out


def _expected_slack(shape: penalties.Shape) -> Floats:
    """The amount by which each of `spline.conditions` should hold: a row for each expiry."""
    rises, steps = shape.rises.values[:, _AT_KNOTS], np.roll(shape.steps.values, -1, axis=0)
    on_pieces = np.repeat(np.minimum(rises[:, 1:], rises[:, :-1]), spline.DEGREE + 1, axis=1)
    excesses = spline.MILLS_RATIO * rises[:, [0, -1]]
    return np.hstack([on_pieces, excesses, shape.g.values[:, :1], steps, 0.01 * steps[:, [2, -3]]])


def _move_cost(fit: SmoothFit, expiry: int) -> Floats:
    """The quadratic cost of a move: in the quotes' errors, and less in the density and tails."""
    shape, vol = fit.shape, fit.shape.total_vols[expiry, 0]
    density = penalties.RISE / (shape.rises.values[expiry] + 0.1 * vol)[:, None]
    power = spline.tail_power(fit.coefficients[expiry]).clip(1e-3 * vol)[:, None]
    tails = (spline.TAIL_EXCESS / power - spline.TAIL_GAIN) / shape.g.values[expiry, [0, -1], None]
    rows = np.vstack([fit.quote_rows(expiry), 0.5 * density, 10 * tails])
    return rows.T @ rows + np.eye(spline.SIZE) * 10 / vol**2


def _least_move(cost: Floats, rows: Floats, shortfall: Floats) -> Floats:
    """Minimise x·cost·x where rows·x ≥ shortfall. DAQP wants both scaled to order one."""
    scale = 1 / np.sqrt(np.diag(cost))
    rows = rows * scale
    norms = np.linalg.norm(rows, axis=1)
    move = daqp.solve(
        cost * scale * scale[:, None],
        np.zeros(spline.SIZE),
        rows / norms[:, None],
        np.full(len(rows), np.inf),
        shortfall / norms,
        primal_tol=1e-9,
    )[0]
    return np.asarray(scale * move)
