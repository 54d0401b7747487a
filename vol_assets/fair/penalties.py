"""What keeps the fit smooth, and decides the wings where nothing is quoted.

The notation is that of `spline`. Two functions of z are penalised for roughness:

- ln(g′/g), the slope of the log price, which sets the density;
- the log of each coefficient's step from the expiry before, over g, which sets the local vol.

Black's model makes both constant. Penalising the logs also keeps both positive, which is the
condition for no arbitrage. So the smooth fit ends on or very near an arbitrage-free surface.
"""

import math
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats, rises
from vol_assets.compiled import inlined, kernel
from vol_assets.fair import spline
from vol_assets.fair.equations import DIAGONAL, REACH, add_row
from vol_assets.fair.spline import CENTRES, KNOTS, PIECES, SIZE
from vol_assets.simd.lanes import load, splat

# The penalties' weights. An error of one half-spread in a quote has a weight of 1.
_DENSITY_WEIGHT = 0.05
_LOCAL_VOL_WEIGHT = 0.02
_TAIL_WEIGHT = 3000.0
_LEAST_HOLD = 0.03

_MIDDLE_STIFFNESS = 40.0  # so that the small step from puts to calls adds no peak to the density
_WING = 3.5  # past this z, a slope is penalised far more than a bend, so that the wings level off
# Past this z a stock's quotes are few and ragged, and the last of them must not swing the wing.
_THIN_WING, _WING_TENSION = 2.0, 4.0
_LOW_PRICE = 0.03  # below this share of the forward, g tends to fall as 1/|z| and not as e^z
_LEAST_PRICE = 1e-3  # of the forward: nearer to zero, the splines lose their precision
_STEEPEST_TAILS = 1.2, 3.0  # of g′/g at the left edge and the right, where 4.7 has no mean
_TILT = 0.2  # the tails' slopes grow by at least this share from the first expiry to the last
_LEAST_STEP = 0.003  # as a share of the step that a flat term structure would have
_FASTEST_FALL, _FASTEST_RISE = 3.0, 10.0  # factors in one Gauss-Newton step

# g and g′ are penalised at the knots, and in the middle of each end piece, which needs more hold.
POINTS = np.sort(np.append(KNOTS, (KNOTS[[0, -2]] + KNOTS[[1, -1]]) / 2))
GAIN, RISE = spline.gain_matrix(POINTS), spline.gain_matrix(POINTS, 1)
_PIECE = np.minimum(np.searchsorted(KNOTS, POINTS, side="right") - 1, PIECES - 1)
_NEAREST_POINT = np.abs(CENTRES[:, None] - POINTS).argmin(axis=1)
_N_POINTS = len(POINTS)
_EDGES, _NEAR_EDGES = (0, _N_POINTS - 1), (3, _N_POINTS - 4)

# Rows for g − 1 and g′: at the points, and then as each tail has them at its edge.
_GAIN_ROWS = spline.padded(np.vstack([GAIN, spline.TAIL_GAIN]))
_RISE_ROWS = spline.padded(np.vstack([RISE, spline.TAIL_EXCESS / spline.MILLS_RATIO]))
_AT_POINTS = np.vstack([GAIN, RISE]).T.copy()
_ALONG = np.linspace(0.05, 0.95, 10)
_G, _RISE, _STEP = range(3)


def _roughness(z: Floats, wing_tension: float = 0.0) -> Floats:
    """R such that u·R·u is about ∫ stiffness·u″² + tension·u′² dz, for values u at `z`."""
    gaps, middles = np.diff(z), (z[1:] + z[:-1]) / 2
    first = np.diff(np.eye(len(z)), axis=0) / gaps[:, None]
    second = np.diff(first, axis=0) / np.diff(middles)[:, None]
    in_wing = 1 - 1 / (1 + (middles / _THIN_WING) ** 6)
    tension = gaps * (1 + wing_tension * in_wing + (middles / _WING) ** 8)
    stiffness = np.diff(middles) * (1 + _MIDDLE_STIFFNESS * np.exp(-(z[1:-1] ** 2)))
    return np.asarray(first.T * tension @ first + second.T * stiffness @ second)


# The density's roughness as a sum of squares, each of three points. It is zero for a constant, so
# the last pivot is made up, and its row is not used.
_DENSITY_ROOT = _roughness(POINTS, _WING_TENSION) + np.diag(POINTS[-1] == POINTS)
_DENSITY_ROOT = np.linalg.cholesky(_DENSITY_WEIGHT * _DENSITY_ROOT).T.copy()
_STEP_ROUGHNESS = _LOCAL_VOL_WEIGHT * _roughness(CENTRES)


class Shape(NamedTuple):
    """What must be positive, as the point where its logs are linearised.

    That is g and g′ at `POINTS`, and each coefficient's step from the expiry before. `values`
    follows the splines' own values, but changes by a bounded factor in each step, so it stays
    positive even if a spline's value does not. `hold` is the weight that ties the splines to
    `values`. It grows wherever a spline's value falls faster than the bound, which stops the fall.
    """

    values: Floats  # quantity, expiry, point or coefficient
    hold: Floats
    total_vols: Floats  # of each expiry, at the money
    flat_steps: Floats  # of each expiry's total vol, if the term structure were flat

    @classmethod
    def of(cls, maturities: Floats, total_vols: Floats, start: Floats | None) -> "Shape":
        """From the coefficients `start`, or else from Black's model with these total vols."""
        flat_steps = total_vols * rises(maturities) / (2 * maturities)
        values = np.ones((3, len(maturities), SIZE))
        shape = cls(values, np.full(values.shape, _LEAST_HOLD), total_vols, flat_steps)
        if start is not None:
            shape.follow(start, math.inf, math.inf)
            return shape
        vol, step = total_vols[:, None], rises(isotonic(total_vols.copy()))
        step = np.maximum(step, 0.3 * flat_steps)[:, None]
        g = np.maximum(np.exp(vol * POINTS - 0.5 * vol**2), _LEAST_PRICE)
        values[_G, :, :_N_POINTS], values[_RISE, :, :_N_POINTS] = g, vol * _damped.py_func(g)
        # In Black's model ∂s/∂σ is g, which is averaged here over each step in σ.
        along = (vol - step * _ALONG)[..., None]
        values[_STEP] = step * np.exp(along * CENTRES - 0.5 * along**2).sum(axis=1) / len(_ALONG)
        return shape

    def follow(
        self, coefficients: Floats, fall: float = _FASTEST_FALL, rise: float = _FASTEST_RISE
    ) -> bool:
        """Move towards these splines, and say whether their own values are all positive."""
        return bool(_follow(*self, coefficients, coefficients @ _AT_POINTS, fall, rise))

    def penalise(self, band: Floats, right: Floats, weight: float) -> None:
        """Add the penalties, linearised here. `weight` multiplies those on roughness."""
        _penalise_density(band, right, self.values, self.hold, weight)
        _penalise_steps(band, right, self.values, self.hold, weight)
        _join_tails(band, right, self.values)


@inlined
def _damped(g: float) -> float:
    """g as the penalties see it: smaller near zero, which keeps the fitted left wing above zero."""
    return g * g / (g + _LOW_PRICE)


@inlined
def _log_slope(g: float) -> float:
    """The derivative in g of ln `_damped`."""
    return 2 / g - 1 / (g + _LOW_PRICE)


@kernel
def _follow(
    values: Floats,
    hold: Floats,
    total_vols: Floats,
    flat_steps: Floats,
    coefficients: Floats,
    at_points: Floats,
    fall: float,
    rise: float,
) -> bool:
    is_positive = True
    for j in range(len(coefficients)):
        for kind in range(3):
            for i in range(SIZE if kind == _STEP else _N_POINTS):
                if kind == _G:
                    found, floor = 1 + at_points[j, i], _LEAST_PRICE
                elif kind == _RISE:
                    found = at_points[j, _N_POINTS + i]
                    floor = 0.02 * total_vols[j] * _damped(values[_G, j, i])
                else:
                    found = coefficients[j, i] - (coefficients[j - 1, i] if j else 0.0)
                    floor = _LEAST_STEP * flat_steps[j] * _damped(values[_G, j, _NEAREST_POINT[i]])
                is_positive &= found > 0
                lowest, highest = values[kind, j, i] / fall, values[kind, j, i] * rise
                change = 4.0 if found < lowest else 0.7
                hold[kind, j, i] = max(hold[kind, j, i] * change, _LEAST_HOLD)
                values[kind, j, i] = max(min(found, highest), lowest, floor)
    return is_positive


@kernel
def _penalise_density(
    band: Floats, right: Floats, values: Floats, hold: Floats, weight: float
) -> None:
    """The roughness of u = ln(g′ / g), and the hold on both."""
    per_rise, per_g, offset = np.empty(_N_POINTS), np.empty(_N_POINTS), np.empty(_N_POINTS)
    for j in range(values.shape[1]):
        for i in range(_N_POINTS):
            g, rise, piece = values[_G, j, i], values[_RISE, j, i], _PIECE[i]
            per_rise[i], per_g[i], start = 1 / rise, _log_slope(g), j * SIZE + piece
            offset[i] = math.log(rise / _damped(g)) + per_g[i] * (g - 1)
            add_row(
                band, right, start, load(_RISE_ROWS, (i, piece)), rise, hold[_RISE, j, i] / rise**2
            )
            add_row(band, right, start, load(_GAIN_ROWS, (i, piece)), g - 1, hold[_G, j, i] / g**2)
        for i in range(_N_POINTS - 1):
            row, target, piece = splat(0.0), 0.0, _PIECE[i]
            for m in range(i, min(i + REACH + 1, _N_POINTS)):
                of_rise, of_g = load(_RISE_ROWS, (m, piece)), load(_GAIN_ROWS, (m, piece))
                row += _DENSITY_ROOT[i, m] * (per_rise[m] * of_rise - per_g[m] * of_g)
                target -= _DENSITY_ROOT[i, m] * offset[m]
            add_row(band, right, j * SIZE + piece, row, target, weight)


@kernel
def _penalise_steps(
    band: Floats, right: Floats, values: Floats, hold: Floats, weight: float
) -> None:
    """The roughness of u = ln(step / g), and the hold on each step.

    g is that at the B-spline's centre, averaged with the expiry before.
    """
    log_g, offset, scale = np.zeros(SIZE), np.empty(SIZE), np.empty(SIZE)
    for j in range(values.shape[1]):
        for i in range(SIZE):
            near, before = _NEAREST_POINT[i], log_g[i]
            g, beyond = values[_G, j, near], CENTRES[i] - POINTS[near]
            log_g[i] = math.log(_damped(g)) + values[_RISE, j, near] * _log_slope(g) * beyond
            scale[i], lesser = 1 / values[_STEP, j, i], math.exp(-abs(log_g[i] - before))
            offset[i] = -math.log(scale[i] * (1 + lesser)) - max(log_g[i], before)
        for i in range(SIZE):
            at, force = j * SIZE + i, hold[_STEP, j, i]
            for m in range(max(i - REACH, 0), min(i + REACH + 1, SIZE)):
                entry = weight * _STEP_ROUGHNESS[i, m]
                force -= entry * offset[m]
                entry = (entry + (hold[_STEP, j, i] if m == i else 0.0)) * scale[i] * scale[m]
                band[at, DIAGONAL + m - i] += entry
                if j:
                    band[at - SIZE, DIAGONAL + m - i] += entry
                    band[at - SIZE, DIAGONAL + SIZE + m - i] -= entry
            right[at] += force * scale[i]
            if j:
                right[at - SIZE] -= force * scale[i]


@kernel
def _join_tails(band: Floats, right: Floats, values: Floats) -> None:
    """Give each tail the slope g′/g of the spline at its edge, so the density is unbroken.

    That slope is the one just inside the edge, made to grow with maturity, as the tails must.
    """
    count = values.shape[1]
    inside = np.empty(count)
    for side in range(2):
        edge, near = _EDGES[side], _NEAR_EDGES[side]
        for j in range(count):
            inside[j] = math.log(values[_RISE, j, near] / values[_G, j, near])
        isotonic(inside)
        for j in range(count):
            slope, piece = math.exp(inside[j]), _PIECE[edge]
            slope /= (1 + (slope / _STEEPEST_TAILS[side]) ** 4) ** 0.25
            slope *= 1 - _TILT / count * (count - 1 - j)
            for i in edge, _N_POINTS + side:
                row = load(_RISE_ROWS, (i, piece)) / slope - load(_GAIN_ROWS, (i, piece))
                weight = _TAIL_WEIGHT / values[_G, j, edge] ** 2
                add_row(band, right, j * SIZE + piece, row, 1.0, weight)


@kernel
def isotonic(values: Floats) -> Floats:
    """The nearest values that never fall, in place. A run takes the least mean from its start."""
    first = 0
    while first < len(values):
        total, least, end = 0.0, math.inf, first + 1
        for i in range(first, len(values)):
            total += values[i]
            if total < least * (i + 1 - first):
                least, end = total / (i + 1 - first), i + 1
        for i in range(first, end):
            values[i] = least
        first = end
    return values
