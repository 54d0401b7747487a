"""The network of Heston++, and the Greeks that it gives."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import expected_total_variance
from vol_assets import (
    HestonParams,
    Surrogate,
    WeightsError,
    heston_greeks,
    heston_implied_vol,
    heston_price,
    simulate_paths,
)
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.surrogate.domain import DISPLACED_DOMAIN, DOMAIN
from vol_assets.surrogate.model import SHIPPED_MODELS

SPY = HestonParams(4.67, 0.055, 2.23, -0.744, 0.007)
K, T = np.linspace(-0.2, 0.1, 7), np.array([[1.0], [0.05], [0.4]])
PHI = 2e-4 + 0.003 * T
UNIT = st.lists(st.floats(0, 1), min_size=7, max_size=7).map(lambda unit: np.array([unit]))


@pytest.fixture(scope="module")
def network():
    return Surrogate.load(model="heston++")


@given(UNIT)
def test_the_unit_cube_maps_into_the_domain_and_its_faces_onto_the_domains(unit):
    assert DISPLACED_DOMAIN.contains(DISPLACED_DOMAIN.from_unit(unit)).all()
    unit[:, -1] = 1
    assert not DISPLACED_DOMAIN.contains(DISPLACED_DOMAIN.from_unit(unit) * [*[1] * 6, 1.001])


@given(UNIT, st.floats(-2, 1))
def test_close_to_the_exact_pricer(network, unit, z):
    """Just inside the faces. The model card gives the error at the corners themselves."""
    *values, maturity, phi = DISPLACED_DOMAIN.from_unit(0.02 + 0.96 * unit)[0]
    p = HestonParams(*values)
    k = z * np.sqrt(expected_total_variance(p, maturity) + phi)
    exact = heston_implied_vol(p, k, maturity, displacement=phi)
    found = network.implied_vol(p, k, maturity, displacement=phi)
    assert found == pytest.approx(exact, abs=15e-4, rel=0)


@pytest.mark.parametrize(
    ("p", "phi"), [(replace(SPY, rho=-1.0), 0.01), (replace(SPY, xi=12.0), 0.01), (SPY, 1.4)]
)
def test_hands_over_outside_its_domain(network, p, phi):
    exact = heston_implied_vol(p, -0.1, 0.5, displacement=phi)
    assert network.implied_vol(p, -0.1, 0.5, displacement=phi) == exact


def test_the_jacobian_matches_differences_of_exact_vols(network):
    jacobian = network.jacobian(SPY, K, T, displacement=PHI)
    values = [*SPY.to_array(), PHI]
    for column, value in enumerate(values):
        up, down = (
            heston_implied_vol(moved[:-1], K, T, displacement=moved[-1])
            for f in (1.001, 0.999)
            for moved in [[*values[:column], value * f, *values[column + 1 :]]]
        )
        expected = (up - down) / 0.002
        np.testing.assert_allclose(jacobian[..., column] * value, expected, rtol=3e-3, atol=1e-4)


def test_a_batch_scales_the_displacement_for_each_set(network):
    sets, scale = [SPY, replace(SPY, v0=0.1), replace(SPY, xi=12.0)], [1, 0, 2]
    batch = network.implied_vol_batch(sets, K, T, displacement=PHI, displacement_scale=scale)
    for found, p, factor in zip(batch, sets, scale, strict=True):
        np.testing.assert_allclose(found, network.implied_vol(p, K, T, displacement=factor * PHI))
    with pytest.raises(ValueError, match="a number for each set"):
        network.implied_vol_batch(sets, K, T, displacement=PHI, displacement_scale=[1, 2])


def test_hestons_network_never_ignores_a_displacement():
    with pytest.raises(ValueError, match=r"heston\+\+"):
        Surrogate.load().implied_vol(SPY, K, T, displacement=PHI)
    with pytest.raises(ValueError, match=r"heston\+\+"):
        heston_greeks(SPY, 1, 1, 1, True, displacement=0.01, surrogate=Surrogate.load())


def test_a_folder_with_only_hestons_weights_gets_the_shipped_ones(network, tmp_path):
    shutil.copy(SHIPPED_MODELS / "weights.json", tmp_path)
    assert Surrogate.load(tmp_path, "heston++").fingerprint == network.fingerprint


def test_one_models_weights_are_refused_for_the_other(network, tmp_path):
    (tmp_path / "weights.json").write_text(network.weights.to_json())
    with pytest.raises(WeightsError, match=r"network of heston\+\+, not of heston"):
        Surrogate.load(tmp_path)


@pytest.mark.parametrize(("engine", "tolerance"), [("surrogate", 1e-2), ("exact", 1e-5)])
def test_greeks_against_bumped_exact_prices(engine, tolerance):
    strikes, h = 100 * np.exp(K), 2e-3

    def price(forward=100.0, displacement=0.0, **bumps):
        moved = replace(SPY, **{name: getattr(SPY, name) + bump for name, bump in bumps.items()})
        return heston_price(moved, forward, strikes, T, False, displacement=PHI + displacement)

    def check(found, expected, share=1.0):
        assert (np.abs(found - expected).T / np.abs(expected).max(axis=1)).max() < share * tolerance

    greeks = heston_greeks(SPY, 100, strikes, T, False, displacement=PHI, engine=engine)
    assert (greeks.from_network == (engine == "surrogate")).all()
    check(greeks.price, price(), 0.02)
    check(greeks.delta, (price(100 + h) - price(100 - h)) / (2 * h), 0.1)
    check(greeks.gamma, (price(100 + h) - 2 * price() + price(100 - h)) / h**2)
    for name in (*PARAM_NAMES, "displacement"):
        check(greeks.sensitivities[name], (price(**{name: 1e-7}) - price(**{name: -1e-7})) / 2e-7)


def test_the_minimum_variance_delta_is_the_regression_of_the_price_on_the_forward():
    p, maturity = HestonParams(2, 0.04, 0.4, -0.8, 0.03), 0.25

    def phi(t):  # the coming days have as much of it as of Heston's variance
        return 0.03 * np.minimum(t, 0.05)

    spot, variance = (rows[1] for rows in simulate_paths(p, 100_000, 1, displacement=phi))
    left = {"variance": variance, "displacement": phi(maturity) - phi(1 / 252)}
    prices = heston_greeks(p, spot, 100, maturity - 1 / 252, True, **left).price
    today = heston_greeks(p, 100, 100, maturity, True, displacement=phi)
    assert today.min_variance_delta == pytest.approx(np.polyfit(spot, prices, 1)[0], abs=3e-3)
    assert today.delta - today.min_variance_delta > 0.05


@pytest.mark.parametrize("displacement", [None, lambda t: 0.002 * t])
@pytest.mark.parametrize("rho", [-0.744, -0.97])
def test_many_paths_share_passes_of_the_networks_at_no_loss(displacement, rho):
    p, maturity = replace(SPY, rho=rho), np.array([[0.1], [0.5]])
    spot, variance = (values[-1] for values in simulate_paths(p, 8000, 10, steps_per_day=2))
    assert (variance == 0).mean() > 0.1
    spot[:3] = 1, 1e3, 1e4  # outside the strike range
    network, exact = (
        heston_greeks(
            p, spot, 100, maturity, True, variance=variance, displacement=displacement, engine=e
        )
        for e in ("surrogate", "exact")
    )
    covered = variance >= (DOMAIN.v0[0] if displacement is None else 0)
    assert network.from_network[:, covered].mean() > 0.95
    assert not network.from_network[:, ~covered].any() and not network.from_network[:, :3].any()
    np.testing.assert_allclose(network.price, exact.price, atol=5e-3)
    np.testing.assert_allclose(network.delta, exact.delta, atol=2e-3)
    np.testing.assert_allclose(network.min_variance_delta, exact.min_variance_delta, atol=1e-2)
    np.testing.assert_allclose(network.gamma, exact.gamma, atol=0.03 * exact.gamma.max())
