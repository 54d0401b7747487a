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
    out, margins = fit.coefficients.copy(), _MARGIN * _expected_slack(fit.shape)
    is_sound = (spline.slack(out[:-1], out[1:]) - margins[:-1]).min(axis=1) >= 0
    for j in reversed(range(len(out))):
        later = out[j + 1] if j < len(is_sound) else None
        if later is not None and is_sound[j]:
            continue
        if later is None:
            safe = np.full(spline.SIZE, min(fit.shape.total_vols[j], 0.1))
        else:
            safe = later * min(max(out[j, _MIDDLE] / later[_MIDDLE], 0.01), 0.999)
        slack, of_safe = spline.slack(np.array([out[j], safe]), later)
        shortfall = np.minimum(margins[j, : len(slack)], 0.5 * of_safe) - slack
        if not (shortfall <= 0).all():
            rows = (spline.slack(out[j] + np.eye(spline.SIZE), later) - slack).T
            found = out[j] + _least_move(_move_cost(fit, j), rows, shortfall)
            out[j] = found if spline.slack(found, later).min() > 0 else safe
            if j:
                is_sound[j - 1] = False
    return out


def _expected_slack(shape: penalties.Shape) -> Floats:
    """The amount by which each of `spline.slack` should be positive: a row for each expiry."""
    g, rises, steps = shape.values
    rises, steps = rises[:, _AT_KNOTS], np.concatenate([steps[1:], steps[:1]])
    on_pieces = np.repeat(np.minimum(rises[:, 1:], rises[:, :-1]), spline.DEGREE + 1, axis=1)
    excesses = spline.MILLS_RATIO * rises[:, [0, -1]]
    return np.hstack([on_pieces, excesses, g[:, :1], steps, 0.01 * steps[:, [2, -3]]])


def _move_cost(fit: SmoothFit, expiry: int) -> Floats:
    """The quadratic cost of a move: in the quotes' errors, and less in the density and tails."""
    vol = fit.shape.total_vols[expiry]
    g, rises = fit.shape.values[:2, expiry, : len(penalties.POINTS)]
    density = penalties.RISE / (rises + 0.1 * vol)[:, None]
    power = spline.tail_power(fit.coefficients[expiry]).clip(1e-3 * vol)[:, None]
    tails = (spline.TAIL_EXCESS / power - spline.TAIL_GAIN) / g[[0, -1], None]
    rows = np.vstack([0.5 * density, 10 * tails])
    return fit.cost_in_quotes(expiry) + rows.T @ rows + np.eye(spline.SIZE) * 10 / vol**2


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
