"""Heston++ in the exact pricer."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import simpson

from tests.strategies import expected_total_variance, wild_maturities, wild_params
from vol_assets import HestonParams, heston_implied_vol, heston_price, heston_price_gradient
from vol_assets.pricing.params import PARAM_NAMES

SPY = HestonParams(4.67, 0.055, 2.23, -0.744, 0.007)
SHARES = st.floats(1e-4, 0.999)


def averaged_over_a_lognormal_forward(p, strike, maturity, phi):
    """Plain Heston's out-of-the-money price, on a grid fine enough for its sharpest smile here."""
    z = np.linspace(-10, 10, 8001)
    forward = np.exp(np.sqrt(phi) * z - phi / 2)
    prices = heston_price(p, forward, strike, maturity, strike >= 1)
    return simpson(prices * np.exp(-z * z / 2), x=z) / np.sqrt(2 * np.pi)


@pytest.mark.parametrize(
    ("p", "maturity", "phi"),
    [
        (SPY, 7 / 365, 2e-4),
        (SPY, 2.0, 0.02),
        (HestonParams(7.28, 0.044, 2.38, -1.0, 0.0036), 0.05, 5e-4),
        (HestonParams(19.2, 0.11, 6.15, -1.0, 1.25), 0.3, 1e-3),
        (HestonParams(5.0, 0.05, 2.2, -0.8, 0.0), 0.02, 3e-4),
        (HestonParams(8.7, 0.08, 3.3, 1.0, 0.05), 3 / 365, 0.01),
    ],
)
def test_a_price_is_hestons_averaged_over_a_lognormal_forward(p, maturity, phi):
    strikes = np.exp(
        np.array([-4, -1, 0, 1, 3]) * np.sqrt(expected_total_variance(p, maturity) + phi)
    )
    expected = [averaged_over_a_lognormal_forward(p, strike, maturity, phi) for strike in strikes]
    found = heston_price(p, 1, strikes, maturity, strikes >= 1, displacement=phi)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-13)


@given(wild_params, wild_maturities, SHARES)
def test_every_strike_has_a_vol_above_each_part_alone(p, maturity, share):
    w = expected_total_variance(p, maturity)
    phi = min(w * share / (1 - share), 4.0)
    k = np.linspace(-8, 5, 27) * np.sqrt(w + phi)
    vols = heston_implied_vol(p, k, maturity, displacement=phi)
    assert (vols**2 * maturity >= phi * (1 - 1e-7)).all()
    assert not (vols < heston_implied_vol(p, k, maturity) * (1 - 1e-7)).any()


def test_without_vol_of_vol_the_variances_add():
    p, maturity, phi = replace(SPY, xi=0.0), np.array([0.1, 0.1, 1.0]), np.array([0.02, 0.0, 0.03])
    vols = heston_implied_vol(p, [0.1, -0.1, 0.0], maturity, displacement=phi)
    np.testing.assert_allclose(vols**2 * maturity, expected_total_variance(p, maturity) + phi)


def test_a_displacement_may_be_a_function_of_maturity():
    maturity = np.array([0.5, 0.0, 0.1])
    by_function = heston_price(SPY, 100, 95, maturity, True, displacement=lambda t: 0.01 * t)
    by_value = heston_price(SPY, 100, 95, maturity, True, displacement=0.01 * maturity)
    assert by_function.tolist() == by_value.tolist()
    assert by_value[1] == 5
    with pytest.raises(ValueError, match="displacement must be finite and at least 0"):
        heston_price(SPY, 100, 95, 1, True, displacement=-0.01)


@pytest.mark.parametrize("p", [SPY, HestonParams(7.28, 0.044, 2.38, -0.9999, 1e-4)])
def test_derivatives_match_differences(p):
    strikes, phi = np.array([70, 95, 100, 104, 110]), 1e-3

    def price(name, step):
        if name == "phi":
            return heston_price(p, 100, strikes, 0.2, True, displacement=phi + step * phi), phi
        moved = replace(p, **{name: getattr(p, name) + step})
        return heston_price(moved, 100, strikes, 0.2, True, displacement=phi), 1.0

    gradient = heston_price_gradient(p, 100, strikes, 0.2, displacement=phi)
    for column, name in enumerate([*PARAM_NAMES, "phi"]):
        (up, unit), (down, _) = price(name, 1e-5), price(name, -1e-5)
        expected = (up - down) / (2e-5 * unit)
        np.testing.assert_allclose(gradient[:, column], expected, rtol=1e-5, atol=1e-6)
