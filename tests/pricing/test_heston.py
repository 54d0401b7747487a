from dataclasses import asdict, replace

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from tests.pricing.gil_pelaez import gil_pelaez_call
from tests.strategies import (
    domain_maturities,
    domain_params,
    expected_total_variance,
    wild_maturities,
    wild_params,
)
from vol_assets import (
    HestonParams,
    black_price,
    black_vega,
    heston_implied_vol,
    heston_price,
    heston_price_gradient,
)
from vol_assets.pricing.carr_madan import carr_madan_call, carr_madan_implied_vol
from vol_assets.pricing.heston import characteristic_function
from vol_assets.pricing.params import PARAM_NAMES

TEXTBOOK = HestonParams(kappa=1.5, theta=0.04, xi=0.3, rho=-0.7, v0=0.04)
SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)


def lewis_in_mpmath(p, k, maturity, digits=20):
    """The out-of-the-money price by adaptive quadrature on two straight rays from s = 1/2."""
    with mpmath.workdps(digits):
        kappa, theta, xi, rho, v0, t, k = map(mpmath.mpf, (*p.to_array(), maturity, k))
        ray = mpmath.expj(
            mpmath.pi / 2 - 0.1 * mpmath.sign(k + rho * (v0 + kappa * theta * t) / xi)
        )

        def integrand(r):
            s = 0.5 + r * ray
            b = kappa - rho * xi * s
            d = mpmath.sqrt(b * b - xi * xi * s * (s - 1))
            g, e = (b - d) / (b + d), mpmath.exp(-d * t)
            level = kappa * theta * ((b - d) * t - 2 * mpmath.log((1 - g * e) / (1 - g)))
            power = (level + v0 * (b - d) * (1 - e) / (1 - g * e)) / xi**2 + (1 - s) * k
            return (mpmath.exp(power) * ray / (s * (s - 1))).imag

        edges = [0, *(mpmath.mpf(2) ** n for n in range(26))]
        integral = mpmath.quad(integrand, edges, method="gauss-legendre")
        return float(integral / mpmath.pi + mpmath.exp(min(k, 0)))


@given(wild_params, wild_maturities)
def test_phi_is_one_at_zero_and_the_forward_is_a_martingale(p, maturity):
    assert characteristic_function(p, [0, -1j], maturity) == pytest.approx([1, 1], abs=1e-9)


@settings(max_examples=25)
@given(domain_params, domain_maturities, st.floats(0.1, 30))
def test_phi_solves_the_riccati_equations(p, maturity, u):
    def riccati(t, y):
        b = y[1]
        slope = -u * (u + 1j) / 2 - (p.kappa - 1j * p.rho * p.xi * u) * b + (p.xi * b) ** 2 / 2
        return [p.kappa * p.theta * b, slope]

    a, b = solve_ivp(riccati, (0, maturity), [0j, 0j], "DOP853", rtol=1e-11, atol=1e-12).y[:, -1]
    assert characteristic_function(p, u, maturity) == pytest.approx(np.exp(a + p.v0 * b), abs=1e-8)


@settings(max_examples=10)
@given(domain_params, domain_maturities, st.floats(-4, 3))
def test_within_a_hundredth_of_a_basis_point_of_mpmath(p, maturity, z):
    k = z * np.sqrt(expected_total_variance(p, maturity))
    # Priced among other strikes, so that it may get a contour placed for one of them.
    vol = heston_implied_vol(p, k * np.linspace(0, 1, 9), maturity)[-1]
    error = black_price(1, np.exp(k), maturity, vol, k >= 0) - lewis_in_mpmath(p, k, maturity)
    assert abs(error) <= 1e-8 * black_vega(1, np.exp(k), maturity, vol) + 1e-18


def test_far_wings_keep_their_relative_precision():
    p = HestonParams(2.5, 0.06, 0.75, -0.6, 0.04)
    expected = lewis_in_mpmath(p, 0.7, 0.08, digits=34)
    assert expected < 1e-20
    assert heston_price(p, 1, np.exp(0.7), 0.08, True) == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("p", [TEXTBOOK, HestonParams(3, 0.09, 0.9, -0.3, 0.15)])
@pytest.mark.parametrize("maturity", [0.1, 1, 2])
def test_three_pricers_agree(p, maturity):
    strikes = np.array([0.8, 0.95, 1, 1.07, 1.2])
    exact = heston_price(p, 1, strikes, maturity, True)
    quadrature = [gil_pelaez_call(1, strike, maturity, **asdict(p)) for strike in strikes]
    assert quadrature == pytest.approx(exact, abs=1e-11)
    assert carr_madan_call(p, np.log(strikes), maturity) == pytest.approx(exact, abs=1e-7)


def test_carr_madan_drops_what_it_cannot_resolve():
    vols = carr_madan_implied_vol(TEXTBOOK, [-1.5, 0, 0.6], 0.1)
    assert np.isnan(vols[[0, 2]]).all()
    assert vols[1] == pytest.approx(heston_implied_vol(TEXTBOOK, 0, 0.1), abs=1e-6)
    assert np.isnan(carr_madan_call(HestonParams(0.5, 0.04, 2, 0.5, 0.04), 0, 10))  # explodes


@settings(max_examples=300)
@given(wild_params, wild_maturities)
def test_any_parameters_give_prices_free_of_arbitrage(p, maturity):
    k = np.sinh(np.linspace(-3.5, 3.5, 41)) * min(
        np.sqrt(expected_total_variance(p, maturity)), 0.4
    )
    strike = np.exp(k)
    calls, puts = (heston_price(p, 1, strike, maturity, side) for side in (True, False))
    assert calls - puts == pytest.approx(1 - strike, abs=1e-12)
    assert (puts >= 0).all() and (calls >= 0).all() and (calls <= 1 + 1e-9).all()
    slope = np.diff(calls) / np.diff(strike)
    assert (slope <= 1e-7).all() and (np.diff(slope) >= -1e-6).all()


@given(wild_params, wild_maturities)
def test_a_price_does_not_depend_on_the_strikes_beside_it(p, maturity):
    strike = np.exp(np.array([-70, -8, -1, 0.3, 5, 70]) * min(np.sqrt(p.v0 * maturity), 0.1))
    alone = [heston_price(p, 1, each, maturity, each > 1) for each in strike]
    assert heston_price(p, 1, strike, maturity, strike > 1) == pytest.approx(alone, 1e-5, 1e-30)


@pytest.mark.parametrize("xi", [0, 1e-12, 1e-8])
def test_no_vol_of_vol_is_black_at_the_expected_variance(xi):
    p, maturity = replace(SPY, xi=xi), np.array([[1 / 365], [0.5], [10]])
    w = expected_total_variance(p, maturity)
    vols = heston_implied_vol(p, np.sqrt(w) * [-5, 0, 5], maturity)
    np.testing.assert_allclose(vols, np.sqrt(w / maturity) * np.ones(3), atol=1e-7)


def test_no_mean_reversion_and_no_vol_of_vol():
    assert heston_implied_vol(HestonParams(0, 0.5, 0, 0, 0.04), 0.1, 2) == pytest.approx(0.2)


def test_short_option_is_not_underpriced():
    price = heston_price(TEXTBOOK, 100 * np.exp(0.001), 100, 0.02, True) * np.exp(-0.001)
    assert price == pytest.approx(1.17752, abs=5e-6)


def test_one_day_at_twice_the_spot_is_zero_and_not_negative():
    assert (
        0
        <= heston_price(HestonParams(0.8, 0.007, 0.1, -0.2, 0.007), 100, 200, 1 / 365, True)
        < 1e-12
    )


def test_ten_years_with_exploding_moments():
    # Andersen (2008), case I.
    prices = heston_price(HestonParams(0.5, 0.04, 1, -0.9, 0.04), 100, [70, 100, 140], 10, True)
    assert prices == pytest.approx([35.8498, 13.0847, 0.2958], abs=1e-4)


def test_negative_correlation_lifts_the_low_strikes():
    low, high = heston_implied_vol(replace(TEXTBOOK, rho=-0.6), [-0.1, 0.1], 0.5)
    assert low > high + 0.02


@given(domain_params, domain_maturities)
def test_gradient_matches_central_differences(p, maturity):
    strike = np.exp(np.array([-2, -0.5, 0, 1]) * np.sqrt(expected_total_variance(p, maturity)))
    gradient = heston_price_gradient(p, 1, strike, maturity)
    for column, name in enumerate(PARAM_NAMES):
        value = getattr(p, name)
        scale = 0.1 if name == "rho" else value
        up, down = (
            heston_price(replace(p, **{name: value + h * scale}), 1, strike, maturity, strike >= 1)
            for h in (1e-4, -1e-4)
        )
        assert gradient[:, column] * scale == pytest.approx((up - down) / 2e-4, rel=1e-5, abs=1e-8)


def test_arrays_broadcast_in_any_order():
    strike, maturity = np.array([110.0, 90, 100]), np.array([[1.0], [0.0], [0.25]])
    prices = heston_price(SPY, 100, strike, maturity, True)
    singly = [[heston_price(SPY, 100, k, t, True) for k in strike] for t in maturity[:, 0]]
    np.testing.assert_allclose(prices, singly, rtol=1e-9)
    assert prices[1].tolist() == [0, 10, 0]
    assert isinstance(heston_implied_vol(SPY, 0.0, 1.0), float)
    assert heston_implied_vol(SPY, [], 1.0).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((0, 90, 1), "forward"), ((100, np.nan, 1), "strike"), ((100, 90, [1, -1]), "maturity")],
)
def test_bad_contracts_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        heston_price(SPY, *arguments, True)


@pytest.mark.parametrize(("name", "value"), [("rho", -66), ("v0", -0.1), ("xi", np.nan)])
def test_bad_parameters_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        replace(SPY, **{name: value})
