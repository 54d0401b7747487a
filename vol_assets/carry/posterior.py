"""The posterior of the carry's parameters, where the pairs' prices are linear in them.

Errors and priors both follow Student's t, so the mode comes from reweighted least squares (Lange,
Little and Taylor, "Robust statistical modeling using the t distribution", 1989).
"""

from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.linalg only when it is used, since that is slow

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import inlined, kernel, vector_kernel
from vol_assets.simd.cholesky import solve_in_place

PAIR_FREEDOM = 3.0  # the degrees of freedom of a pair's error


class Design(NamedTuple):
    """A price depends on the parameters through a few quantities of its own expiry."""

    bounds: Ints  # where each expiry's pairs start, and where the last one's end
    slopes: Floats  # of the prices in the quantities: quantity, pair
    jacobian: Floats  # of the quantities in the parameters: quantity, expiry, parameter

    def covariance(self, weights: Floats, scales: Floats) -> Floats:
        """Of the parameters, by Laplace's approximation, under normal priors of these scales."""
        precision = (
            normal_equations(self, weights, weights)[: len(scales)] * scales * scales[:, None]
        )
        precision.flat[:: len(scales) + 1] += 1
        solved = scipy.linalg.lapack.dposv(precision.T, np.diag(scales))[1]
        return np.asarray(solved * scales[:, None])


class Doubts(NamedTuple):
    """How far the pairs' prices and the parameters may stray."""

    share: Floats  # of an independent observation, for each pair
    variances: Floats  # of each pair's error: a row for each reweighting
    scales: Floats  # of the priors
    freedom: Floats  # the priors' degrees of freedom
    bounded: tuple[int, float, float]  # one parameter, and its lowest and highest value


@kernel
def towards_mode(
    design: Design, doubts: Doubts, theta: Floats, misses: Floats
) -> tuple[Floats, Floats]:
    """The parameters after reweighted least squares, and each pair's quote less its price there."""
    (share, variances, scales, freedom, (at, low, high)), n = doubts, len(theta)
    theta, weights, change = theta.copy(), np.empty(len(misses)), np.empty(n)
    for variance in variances:
        for i in range(len(misses)):
            weights[i] = share[i] * student_weight(misses[i], variance[i], PAIR_FREEDOM)
        system = normal_equations(design, weights, misses)
        for p in range(n):
            precision = student_weight(theta[p], scales[p] ** 2, freedom[p])
            system[p, p] += precision
            system[n, p] -= precision * theta[p]
        system[n + 1, at] = 1.0
        solve_in_place(system, n, 2)
        free = theta[at] + system[n, at]
        force = (min(max(free, low), high) - free) / system[n + 1, at]
        for p in range(n):
            change[p] = system[n, p] + force * system[n + 1, p]
            theta[p] += change[p]
        misses = less_change(design, misses, change)
    return theta, misses


@vector_kernel
def less_change(design: Design, misses: Floats, change: Floats) -> Floats:
    """The misses after this change in the parameters."""
    (bounds, slopes, jacobian), misses = design, misses.copy()
    for expiry in range(len(bounds) - 1):
        for q in range(len(slopes)):
            moved = 0.0
            for p in range(len(change)):
                moved += jacobian[q, expiry, p] * change[p]
            for i in range(bounds[expiry], bounds[expiry + 1]):
                misses[i] -= slopes[q, i] * moved
    return misses


@kernel
def normal_equations(design: Design, weights: Floats, target: Floats) -> Floats:
    """The matrix's lower triangle, then a row for the right-hand side, and a row of zeros."""
    bounds, slopes, jacobian = design
    n = jacobian.shape[2]
    system = np.zeros((n + 2, n))
    for expiry in range(len(bounds) - 1):
        first, end = np.uint64(bounds[expiry]), np.uint64(bounds[expiry + 1])
        for q in range(len(slopes)):
            right, weighted = 0.0, np.zeros(n)
            for i in range(first, end):
                right += weights[i] * slopes[q, i] * target[i]
            for r in range(len(slopes)):
                entry = 0.0
                for i in range(first, end):
                    entry += weights[i] * slopes[q, i] * slopes[r, i]
                for p in range(n):
                    weighted[p] += entry * jacobian[r, expiry, p]
            for p in range(n):
                slope = jacobian[q, expiry, p]
                if slope != 0:  # an expiry depends on few of the parameters
                    system[n, p] += slope * right
                    for other in range(p + 1):
                        system[p, other] += slope * weighted[other]
    return system


def student_cost(errors: Floats, freedom: Floats | float) -> Floats:
    """The negative log-density of Student's t, less its least value."""
    return 0.5 * (freedom + 1) * np.log1p(errors**2 / freedom)


@inlined
def student_weight(errors: float, variance: float, freedom: float) -> float:
    """The weight under which least squares has the slope that Student's t has at these errors."""
    return (freedom + 1) / (freedom * variance + errors**2)
