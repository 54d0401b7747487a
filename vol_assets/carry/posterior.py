"""The posterior of the carry's parameters, where the pairs' prices are linear in them.

Errors and priors both follow Student's t, so the mode comes from reweighted least squares (Lange,
Little and Taylor, "Robust statistical modeling using the t distribution", 1989).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import vector_kernel


class Design(NamedTuple):
    """A price depends on the parameters through a few quantities of its own expiry."""

    bounds: Ints  # where each expiry's pairs start, and where the last one's end
    slopes: Floats  # of the prices in the quantities: quantity, pair
    jacobian: Floats  # of the quantities in the parameters: quantity, expiry, parameter

    def times(self, theta: Floats) -> Floats:
        """The change in each price that these parameters make."""
        return np.asarray(_spread(self.bounds, self.slopes, self.jacobian @ theta))

    def normal_equations(self, weights: Floats, target: Floats) -> tuple[Floats, Floats]:
        weighted, right = _by_expiry(*self, weights, target)
        rows = self.jacobian.reshape(right.size, -1).T
        return rows @ weighted.reshape(right.size, -1), rows @ right.ravel()

    def covariance(self, weights: Floats, scales: Floats) -> Floats:
        """Of the parameters, by Laplace's approximation, under normal priors of these scales."""
        precision = self.normal_equations(weights, weights)[0] * scales * scales[:, None]
        precision += np.eye(len(scales))
        return np.asarray(dposv(precision, np.diag(scales))[1] * scales[:, None])

    def solve(
        self, weights: Floats, target: Floats, priors: Floats, bounded: tuple[int, float, float]
    ) -> Floats:
        """Least squares, under priors of these precisions, with one parameter between bounds."""
        (normal, right), (at, low, high) = self.normal_equations(weights, target), bounded
        normal.flat[:: len(normal) + 1] += priors
        sides = np.zeros((2, len(right)))
        sides[0], sides[1, at] = right, 1.0
        theta, response = dposv(normal.T, sides.T, overwrite_a=True)[1].T
        return np.asarray(
            theta + response * (min(max(theta[at], low), high) - theta[at]) / response[at]
        )


@vector_kernel
def _spread(bounds: Ints, slopes: Floats, quantities: Floats) -> Floats:
    prices = np.zeros(slopes.shape[1])
    for q in range(len(slopes)):
        for expiry in range(len(bounds) - 1):
            for i in range(bounds[expiry], bounds[expiry + 1]):
                prices[i] += slopes[q, i] * quantities[q, expiry]
    return prices


@vector_kernel
def _by_expiry(
    bounds: Ints, slopes: Floats, jacobian: Floats, weights: Floats, target: Floats
) -> tuple[Floats, Floats]:
    """Each expiry's normal equations in its own quantities, with the matrix times its Jacobian."""
    weighted, right = np.zeros(jacobian.shape), np.zeros(jacobian.shape[:2])
    for expiry in range(len(bounds) - 1):
        for q in range(len(slopes)):
            total = 0.0  # summed in an array, its rounding would hang on that array's address
            for i in range(bounds[expiry], bounds[expiry + 1]):
                total += weights[i] * slopes[q, i] * target[i]
            right[q, expiry] = total
            for r in range(len(slopes)):
                entry = 0.0
                for i in range(bounds[expiry], bounds[expiry + 1]):
                    entry += weights[i] * slopes[q, i] * slopes[r, i]
                for p in range(jacobian.shape[2]):
                    weighted[q, expiry, p] += entry * jacobian[r, expiry, p]
    return weighted, right


def student_cost(errors: Floats, freedom: Floats | float) -> Floats:
    """The negative log-density of Student's t, less its least value."""
    return 0.5 * (freedom + 1) * np.log1p(errors**2 / freedom)


def student_weight(errors: Floats, variance: Floats, freedom: Floats | float) -> Floats:
    """The weight under which least squares has the slope that Student's t has at these errors."""
    return (freedom + 1) / (freedom * variance + errors**2)
