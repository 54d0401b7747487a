import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import log_uniform
from vol_assets import black_delta, black_implied_vol, black_price, black_vega
from vol_assets.pricing.black import invert


def test_price_matches_hull():
    # Hull, Options, Futures and Other Derivatives: S 42, K 40, r 10%, vol 20%, six months.
    prices = np.exp(-0.05) * black_price(42 * np.exp(0.05), 40, 0.5, 0.2, [True, False])
    assert prices == pytest.approx([4.76, 0.81], abs=0.005)


@pytest.mark.parametrize("is_call", [True, False])
def test_delta_and_vega_are_derivatives_of_the_price(is_call):
    strike, h = np.array([70.0, 100.0, 140.0]), 1e-5

    def price(forward=100.0, vol=0.3):
        return black_price(forward, strike, 0.7, vol, is_call)

    delta = (price(forward=100 + h) - price(forward=100 - h)) / (2 * h)
    vega = (price(vol=0.3 + h) - price(vol=0.3 - h)) / (2 * h)
    assert black_delta(100, strike, 0.7, 0.3, is_call) == pytest.approx(delta, abs=1e-8)
    assert black_vega(100, strike, 0.7, 0.3) == pytest.approx(vega, rel=1e-7)


@given(log_uniform(0.01, 2), log_uniform(1 / 365, 10), st.floats(-12, 12))
def test_implied_vol_round_trips(vol, maturity, z):
    s = vol * np.sqrt(maturity)
    strike = 100 * np.exp(z * s)
    price = black_price(100, strike, maturity, vol, z > 0)
    found = black_implied_vol(price, 100, strike, maturity, z > 0)
    assert abs(found - vol) < 1e-10 * min(vol, 1)


def test_in_the_money_prices_invert_through_parity():
    price = black_price(100, [80, 120], 1, 0.25, [True, False])
    assert black_implied_vol(price, 100, [80, 120], 1, [True, False]) == pytest.approx(0.25, 1e-12)


def test_inverts_a_price_that_would_underflow():
    with mpmath.workdps(60):
        price = mpmath.ncdf(mpmath.mpf("-99.99")) - mpmath.e**2 * mpmath.ncdf(mpmath.mpf("-100.01"))
        log_price = float(mpmath.log(price))
    assert invert(np.array([2.0]), np.array([log_price]))[0][0] == pytest.approx(0.02, rel=1e-11)


def test_prices_outside_the_bounds_have_no_vol():
    vols = black_implied_vol([19.9, 20.0, 100.0, 101.0, np.nan, -1, 25], 100, 80, 1, True)
    assert np.isnan(vols[:-1]).all()
    assert vols[-1] > 0


def test_expiry_and_zero_vol_give_the_intrinsic_value():
    assert black_price(100, [90, 100, 110], [0, 0, 1], [0.2, 0.2, 0], True).tolist() == [10, 0, 0]


@pytest.mark.parametrize("flag", ["put", -1, ["C", "P"]])
def test_a_put_is_never_read_as_a_call(flag):
    with pytest.raises(ValueError, match="is_call"):
        black_price(100, 90, 1, 0.2, flag)
