"""The compiled pieces of the fair surface's fit, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from scipy.optimize import isotonic_regression

from vol_assets.fair import spline
from vol_assets.fair.equations import DIAGONAL, REACH, Equations
from vol_assets.fair.penalties import isotonic
from vol_assets.fair.spline import SIZE


@pytest.mark.parametrize("expiries", [1, 2, 5])
def test_the_banded_solver_agrees_with_a_dense_one(expiries):
    rng, size = np.random.default_rng(expiries), expiries * SIZE
    root = np.triu(np.tril(rng.normal(size=(size, size))), -(SIZE + REACH)) + 9 * np.eye(size)
    matrix, right, equations = root @ root.T, rng.normal(size=size), Equations.of(expiries)
    for d in range(min(SIZE + REACH + 1, size)):
        equations.band[: size - d, DIAGONAL + d] = matrix.diagonal(d)
    equations.right[:size] = right
    assert equations.solve().ravel() == pytest.approx(np.linalg.solve(matrix, right), abs=1e-10)


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=30))
def test_isotonic_regression_agrees_with_scipy(values):
    assert isotonic(np.array(values)) == pytest.approx(isotonic_regression(values).x, abs=1e-12)


@pytest.mark.parametrize("order", range(spline.DEGREE + 3))
def test_the_b_splines_and_their_derivatives_agree_with_scipy(order):
    z = np.append(spline.KNOTS, np.random.default_rng(0).uniform(-spline.EDGE, spline.EDGE, 50))
    expected = BSpline(spline._ALL_KNOTS, np.eye(SIZE), spline.DEGREE)(z, order)
    assert spline.basis(z, order) == pytest.approx(expected, abs=1e-12 * max(expected.max(), 1))
