import numpy as np
import pytest
from scipy.spatial import ConvexHull

from vol_assets import Surrogate, black_delta, black_price
from vol_assets.pricing.params import MATURITY
from vol_assets.surrogate.domain import DOMAIN
from vol_assets.surrogate.features import N_DISPLACED_FEATURES, N_FEATURES
from vol_assets.training import measure
from vol_assets.training.labels import exact_smiles
from vol_assets.training.measure import (
    calendar_violations,
    height_above_hull,
    measure_arbitrage,
    measure_errors,
    strike_violations,
    strikes_by_delta,
)
from vol_assets.training.sampling import climb


def test_height_above_the_hull_matches_qhull():
    rng = np.random.default_rng(0)
    x, y = np.sort(rng.random(60)), rng.random(60)
    lower = [(-a / b, -c / b) for a, b, c in ConvexHull(np.column_stack([x, y])).equations if b < 0]
    hull = np.max([slope * x + level for slope, level in lower], axis=0)
    np.testing.assert_allclose(height_above_hull(x[None], y[None])[0], y - hull, atol=1e-12)


def test_violations_do_not_shrink_with_the_step():
    worst = []
    for n in (201, 3201):
        strike = np.linspace(0.5, 2, n)[None]
        clean = black_price(1, strike, 1, 0.1, True)
        assert max(found.max() for found in strike_violations(strike, clean)) < 1e-15
        bump = 1e-4 * np.exp(-(((strike - 1.85) / 0.03) ** 2))
        worst.append([found.max() for found in strike_violations(strike, clean + bump)])
    np.testing.assert_allclose(worst, 1e-4, rtol=0.01)


def test_a_slow_decline_in_maturity_adds_up():
    calls = np.append(np.nan, 0.1 - np.linspace(0, 1e-4, 500))[:, None]
    assert calendar_violations(calls).max() == pytest.approx(1e-4)


def test_strikes_lie_at_their_deltas():
    draw = np.array([[3.4, 0.059, 1.5, -0.66, 0.016, 0.5]])
    k = strikes_by_delta(draw)
    deltas = black_delta(1, np.exp(k), 0.5, exact_smiles(draw, k), True)
    np.testing.assert_allclose(deltas[0], np.linspace(0.99, 0.01, 25), atol=2e-3)


def test_climbing_finds_a_peak_on_a_face_of_the_box():
    rng = np.random.default_rng(0)
    peak = np.array([0.1, 0.005, 3.3, -0.96, 2.0, 2.0])

    def score(unit):
        return -np.abs(DOMAIN.from_unit(unit) / peak - 1).sum(axis=1)

    found = DOMAIN.from_unit(climb(rng.random((8, 6)), score, 2000, rng))
    np.testing.assert_allclose(found / peak, 1, atol=0.02)


def test_a_rippled_network_is_found_out():
    layers = Surrogate.load().layers.copy()
    layers[-1, -1, 31] += 0.01
    assert measure_errors(layers, 100).mean > 5
    assert all(worst.value > 1e-5 for worst in measure_arbitrage(layers, 5).values())


def test_a_price_that_falls_as_phi_rises_is_found_out():
    network = Surrogate.load(model="heston++")
    point = np.array([0.54, 0.45, 0.67, 0.2, 0.33, 0.71, 0.5])
    by_maturity, by_phi = measure._term_structures(point, 48, network.domain)
    for run in by_maturity, by_phi:
        assert (np.diff(run[:, MATURITY:], axis=0) >= 0).all()
    layers = network.layers.copy()
    layers[0, N_FEATURES:N_DISPLACED_FEATURES] *= -1  # it now reads φ backwards
    for tried, clean in (network.layers, True), (layers, False):
        assert (measure._run_violations(tried, by_phi, 1)["calendar"].value < 1e-5) == clean
