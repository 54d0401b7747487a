"""The solver's parts, each against another method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from tests.calibration.surfaces import SPY, surface
from vol_assets import heston_implied_vol
from vol_assets.calibration.condense import condense
from vol_assets.calibration.controls import FELLER, feller_slack, search_region, to_x
from vol_assets.calibration.dense_smiles import TOLERANCE, exact_vols
from vol_assets.calibration.engines import evaluate, exact_problem
from vol_assets.calibration.quotes import read_market
from vol_assets.calibration.step import best_step
from vol_assets.pricing.heston import smile_vols
from vol_assets.surrogate.domain import DOMAIN

EXACT = exact_problem(search_region("heston++", None, None, feller=False))
seeded = settings(max_examples=60, deadline=None, derandomize=True)
rngs = st.integers(0, 2**32).map(np.random.default_rng)


@settings(seeded, max_examples=300)
@given(rngs)
def test_dense_smiles_are_the_integrals_on_every_strike(rng):
    draws = DOMAIN.from_unit(rng.random((3, 6)))
    variance = draws[:, 4] * draws[:, 5]
    draws = np.column_stack([draws, rng.choice([0, 1e-3, 1], 3) * variance])
    draws[:, 3] = np.where(rng.random(3) < 0.2, -1, draws[:, 3])
    sizes = rng.choice([3, 31, 32, 39, 40, 41, 150], 3)
    reach = rng.uniform(0.5, 8) * np.sqrt(variance)
    k = np.concatenate(
        [np.sort(rng.uniform(-r, r / 2, n)) for r, n in zip(reach, sizes, strict=True)]
    )
    size = rng.choice([6, 7])
    smiles = draws[:, :size].copy(), np.append(0, np.cumsum(sizes)), k, size
    ours, integrals = exact_vols(*smiles), smile_vols(*smiles)
    np.testing.assert_allclose(ours[0], integrals[0], rtol=0, atol=3 * TOLERANCE)
    np.testing.assert_allclose(ours[1:], integrals[1:], rtol=1e-4, atol=1e-4)


def test_gauss_nodes_of_even_strikes_are_legendres():
    k = np.linspace(-1, 1, 4001)[1::2] * 1e-3  # so near the money that the axis is straight
    nodes = condense(read_market(k, 1.0, np.full(2000, 0.2)).quotes, 1, 7)
    roots, weights = np.polynomial.legendre.leggauss(7)
    assert nodes.k == pytest.approx(roots * 1e-3, abs=5e-8)
    assert nodes.weight == pytest.approx(weights / 2, abs=5e-5)


@seeded
@given(rngs)
def test_gauss_nodes_keep_a_models_squared_error(rng):
    sizes = rng.choice([1, 2, 5, 12, 13, 200], 5)
    maturity = np.repeat([0.05, 0.2, 0.5, 1, 2], sizes)
    k = rng.uniform(-0.35, 0.15, len(maturity)).round(rng.choice([1, 9])) * np.sqrt(maturity)
    vol, weights = rng.uniform(0.1, 0.3, len(k)), rng.lognormal(0, 1.5, len(k))
    nodes = condense(read_market(k, maturity, vol, weights).quotes, 5, 12)
    on_nodes = nodes.weight @ (heston_implied_vol(SPY, nodes.k, nodes.maturity) - nodes.vol) ** 2
    on_quotes = np.average((heston_implied_vol(SPY, k, maturity) - vol) ** 2, weights=weights)
    assert on_nodes + nodes.floor == pytest.approx(on_quotes, rel=1e-3)
    assert all((np.diff(smile) > 0).all() for smile in np.split(nodes.k, nodes.starts[1:-1]))


@pytest.mark.parametrize("scattered", [False, True])
def test_the_normal_equations_are_those_of_finite_differences(scattered):
    rng = np.random.default_rng(0)
    k, maturity, vol = surface(noise_bp=50)
    maturity = maturity * (rng.uniform(0.7, 1.3, 75) if scattered else 1)
    quotes = read_market(k, maturity, vol, rng.uniform(1, 3, 75)).quotes
    problem = EXACT.displaced(quotes)
    x = np.append(to_x(SPY.to_array()), rng.uniform(0.01, 0.1, len(problem.knots)))
    moves = 1e-5 * np.eye(len(x))
    vols = [[evaluate(problem, quotes, x + s * m, False).rows[0] for m in moves] for s in (1, -1)]
    jacobian, point = np.subtract(*vols) / 2e-5, evaluate(problem, quotes, x, True)
    assert point.gram == pytest.approx(jacobian * quotes.weight @ jacobian.T, rel=1e-5)
    residual = point.rows[0] - quotes.vol
    assert point.gradient == pytest.approx(jacobian * quotes.weight @ residual, rel=1e-5)


@seeded
@given(rngs, st.integers(5, 12), st.booleans())
def test_a_step_is_scipys(rng, n, feller):
    x = rng.normal(size=n)
    x[2] += (feller_slack(x) - rng.choice([0, 0.2])) / 2
    low, high = x - rng.choice([0, 0.3, 9], n), x + rng.choice([0, 0.3, 9], n)
    root, gradient = rng.normal(size=(n + 2, n)), rng.normal(0, 3, n)
    gram, problem = root.T @ root, EXACT._replace(low=low, high=high, feller=feller)
    step, _, change = best_step(problem, x, gradient, gram, 1.0)
    condition = {"type": "ineq", "fun": lambda d: max(feller_slack(x), 0) + FELLER @ d[:5]}
    theirs = minimize(
        lambda d: 2 * gradient @ d + d @ gram @ d,
        np.zeros(n),
        method="SLSQP",
        bounds=np.column_stack([low - x, high - x]).clip(-1, 1),
        constraints=[condition] * feller,
        options={"ftol": 1e-13},
    )
    assert change == pytest.approx(theirs.fun, abs=1e-6)
    assert step == pytest.approx(theirs.x, abs=1e-4)
