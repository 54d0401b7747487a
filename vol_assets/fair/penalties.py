"""What keeps the fit smooth, and decides the wings where nothing is quoted.

The notation is that of `spline`. Two functions of z are penalised for roughness:

- ln(g′/g), the slope of the log price, which sets the density;
- the log of each coefficient's step from the expiry before, over g, which sets the local vol.

Black's model makes both constant. Penalising the logs also keeps both positive, which is the
condition for no arbitrage. So the smooth fit ends on or very near an arbitrage-free surface.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from vol_assets.arrays import Floats, Ints
from vol_assets.fair import spline
from vol_assets.fair.equations import WIDTH, NormalEquations
from vol_assets.fair.spline import CENTRES, KNOTS, PIECES, SIZE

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
_EDGES, _NEAR_EDGES = [0, -1], [3, -4]


def _local(matrix: Floats, pieces: Ints) -> Floats:
    return np.take_along_axis(matrix, pieces[:, None] + np.arange(WIDTH), axis=1)


_LOCAL_GAIN, _LOCAL_RISE = _local(GAIN, _PIECE), _local(RISE, _PIECE)
_LOCAL_TAIL_GAIN = _local(spline.TAIL_GAIN, _PIECE[_EDGES])
_LOCAL_TAIL_RISE = _local(spline.TAIL_EXCESS, _PIECE[_EDGES]) / spline.MILLS_RATIO


def _roughness(z: Floats, wing_tension: float = 0.0) -> Floats:
    """R such that u·R·u is about ∫ stiffness·u″² + tension·u′² dz, for values u at `z`."""
    gaps, middles = np.diff(z), (z[1:] + z[:-1]) / 2
    first = np.diff(np.eye(len(z)), axis=0) / gaps[:, None]
    second = np.diff(first, axis=0) / np.diff(middles)[:, None]
    in_wing = 1 - 1 / (1 + (middles / _THIN_WING) ** 6)
    tension = gaps * (1 + wing_tension * in_wing + (middles / _WING) ** 8)
    stiffness = np.diff(middles) * (1 + _MIDDLE_STIFFNESS * np.exp(-(z[1:-1] ** 2)))
    return np.asarray(first.T * tension @ first + second.T * stiffness @ second)


_DENSITY_ROUGHNESS, _STEP_ROUGHNESS = _roughness(POINTS, _WING_TENSION), _roughness(CENTRES)


@dataclass
class Positive:
    """Values that must be positive, as the point where their logs are linearised.

    `values` follows the splines' own values, but changes by a bounded factor in each step, so it
    stays positive even if a spline's value does not. `hold` is the weight that ties the splines to
    `values`. It grows wherever a spline's value falls faster than the bound, which stops the fall.
    """

    values: Floats
    hold: Floats
    has_crossed: bool = False  # one of the splines' own values is not positive

    @classmethod
    def of(cls, values: Floats) -> "Positive":
        return cls(values, np.full(values.shape, _LEAST_HOLD))

    def follow(self, found: Floats, floor: Floats | float) -> None:
        self.has_crossed = bool(found.min() <= 0)
        lowest = self.values / _FASTEST_FALL
        self.hold = np.maximum(self.hold * np.where(found < lowest, 4.0, 0.7), _LEAST_HOLD)
        highest = self.values * _FASTEST_RISE
        self.values = np.maximum(np.minimum(found, highest), np.maximum(lowest, floor))


class Shape:
    """The steps of the coefficients, and g′ and g at `POINTS`: a row for each expiry."""

    def __init__(self, maturities: Floats, total_vols: Floats) -> None:
        """Start from Black's model with these at-the-money total vols."""
        self.total_vols = vol = total_vols[:, None]
        self._flat_step = vol * (np.diff(maturities, prepend=0.0) / (2 * maturities))[:, None]
        step = np.diff(isotonic_regression(total_vols).x, prepend=0.0)[:, None]
        step = np.maximum(step, 0.3 * self._flat_step)
        g = np.maximum(np.exp(vol * POINTS - 0.5 * vol**2), _LEAST_PRICE)
        self.g, self.rises = Positive.of(g), Positive.of(vol * _damped(g))
        # In Black's model ∂s/∂σ is g, which is averaged here over each step in σ.
        along = vol[..., None] - step[..., None] * np.linspace(0.05, 0.95, 10)
        mean_g = np.exp(along * CENTRES[:, None] - 0.5 * along**2).mean(axis=2)
        self.steps = Positive.of(step * mean_g)
        self._start = SIZE * np.arange(len(maturities))[:, None] + _PIECE

    @property
    def is_settled(self) -> bool:
        return not (self.g.has_crossed or self.rises.has_crossed or self.steps.has_crossed)

    def follow(self, coefficients: Floats) -> None:
        self.g.follow(1 + coefficients @ GAIN.T, _LEAST_PRICE)
        g = _damped(self.g.values)
        self.rises.follow(coefficients @ RISE.T, 0.02 * self.total_vols * g)
        steps = coefficients.copy()
        steps[1:] -= coefficients[:-1]
        self.steps.follow(steps, _LEAST_STEP * self._flat_step * g[:, _NEAREST_POINT])

    def penalise(self, equations: NormalEquations, weight: float) -> None:
        """Add the penalties, linearised here. `weight` multiplies those on roughness."""
        g, rises, steps = self.g.values, self.rises.values, self.steps.values
        log_g, per_g = np.log(_damped(g)), 2 / g - 1 / (g + _LOW_PRICE)
        rise_rows = _LOCAL_RISE / rises[..., None]
        equations.add_rows(self._start, rise_rows, np.ones_like(g), self.rises.hold)
        equations.add_rows(self._start, _LOCAL_GAIN / g[..., None], 1 - 1 / g, self.g.hold)
        equations.add_roughness(
            self._start,
            rise_rows - _LOCAL_GAIN * per_g[..., None],
            np.log(rises) - log_g + per_g * (g - 1),
            weight * _DENSITY_WEIGHT * _DENSITY_ROUGHNESS,
        )

        # ln g at each B-spline's centre, averaged with the expiry before.
        beyond = CENTRES - POINTS[_NEAREST_POINT]
        log_g = log_g[:, _NEAREST_POINT] + (rises * per_g)[:, _NEAREST_POINT] * beyond
        log_g = np.logaddexp(log_g, np.vstack([np.zeros(SIZE), log_g[:-1]]))
        roughness = weight * _LOCAL_VOL_WEIGHT * _STEP_ROUGHNESS
        equations.add_steps(steps, np.log(steps) - log_g, roughness, self.steps.hold)
        self._join_tails(equations)

    def _join_tails(self, equations: NormalEquations) -> None:
        """Give each tail the slope g′/g of the spline at its edge, so the density is unbroken.

        That slope is the one just inside the edge, made to grow with maturity, as the tails must.
        """
        g, count = self.g.values, len(self._start)
        inside = np.log(self.rises.values[:, _NEAR_EDGES] / g[:, _NEAR_EDGES])
        slope = np.exp([isotonic_regression(side).x for side in inside.T]).T
        slope /= (1 + (slope / _STEEPEST_TAILS) ** 4) ** 0.25
        slope *= 1 - _TILT / count * np.arange(count - 1, -1, -1)[:, None]
        weight = _TAIL_WEIGHT / g[:, _EDGES] ** 2
        edges = _LOCAL_RISE[_EDGES], _LOCAL_GAIN[_EDGES]
        for rise, gain in edges, (_LOCAL_TAIL_RISE, _LOCAL_TAIL_GAIN):
            rows = rise / slope[..., None] - gain
            equations.add_rows(self._start[:, _EDGES], rows, np.ones_like(weight), weight)


def _damped(g: Floats) -> Floats:
    """g as the penalties see it: smaller near zero, which keeps the fitted left wing above zero."""
    return g * g / (g + _LOW_PRICE)
