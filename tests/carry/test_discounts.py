"""Discount factors come from the quotes where they show, and from the given curve elsewhere."""

import pickle
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.market.american_market import Market, quarterly
from vol_assets.market.carry import DatedCarry
from vol_assets.market.demo import DEMO_RATE, simulate_market
from vol_assets.market.rates import Curve
from vol_assets.market.surface import build_surface

INDEX = Market(ticker="XSP", american=False, rate=0.004, rate_slope=0.01, borrow=0.015)
SHARE = Market(rate=0.004, rate_slope=0.01, dividends=quarterly(30, 0.4))
NEAR_ZERO = 0.0009


def true_curve(market):
    days = np.array([30, 91, 182, 365, 730])
    return Curve(days / 365, market.zero_rate(days))


@pytest.mark.parametrize("whole_curve", [True, False], ids=["curve", "bill rate"])
def test_vols_come_back_under_a_steep_curve(whole_curve):
    for market, measure, limit_bp in (INDEX, np.max, 2), (SHARE, np.mean, 5):
        rate = true_curve(market) if whole_curve else market.zero_rate(91)
        surface = build_surface(market.chain, rate)
        assert measure(np.abs(market.errors_bp(surface)[0])) < limit_bp
        assert set(surface.expiries["rate_source"]) == {"given" if whole_curve else "quotes"}
        assert surface.rate == pytest.approx(market.zero_rate(91), abs=1e-5)
        assert not surface.warnings


@settings(max_examples=15)
@given(st.floats(-0.005, 0.06), st.floats(-0.01, 0.01), st.floats(0, 0.1), st.floats(0, 0.1))
def test_european_discounts_do_not_depend_on_the_given_rate(rate, slope, borrow, stated):
    market = replace(INDEX, rate=rate, rate_slope=slope, borrow=borrow)
    found = build_surface(market.chain, stated).expiries
    np.testing.assert_allclose(
        found["discount"], market.discount(365 * found["maturity"]), atol=1e-3
    )


@pytest.mark.parametrize("market", [INDEX, SHARE], ids=["european", "american"])
def test_a_figure_in_percent_is_overruled_with_a_warning(market, caplog):
    market = replace(market, rate=NEAR_ZERO, rate_slope=0.0)
    surface = build_surface(market.chain, 100 * NEAR_ZERO)
    assert np.abs(market.errors_bp(surface)[0]).mean() < 2
    (warning,) = surface.warnings
    assert "in place of the given 9.00%" in warning
    assert warning in caplog.text


def test_a_rate_that_the_quotes_cannot_check_is_doubted():
    market = replace(INDEX, rate=NEAR_ZERO, rate_slope=0.0, strike_step=1.0, spread=0.1)
    surface = build_surface(replace(market, days=(21, 49, 77)).chain, 0.09)
    assert "too few or too wide to confirm" in surface.warnings[0]


def test_an_expiry_with_one_pair_takes_the_given_curve_and_its_neighbours_gap():
    quotes = INDEX.chain.quotes
    expiry = quotes["expiry"].unique()[-3]
    in_the_money = (quotes["expiry"] == expiry) & (quotes["is_call"] == (quotes["strike"] < 100))
    chain = INDEX.with_quotes(quotes[~in_the_money | quotes["strike"].between(96, 100)])
    treasuries = true_curve(replace(INDEX, rate=INDEX.rate - 0.005))
    found = build_surface(chain, treasuries).expiries.set_index("expiry").loc[expiry]
    assert found["rate"] == pytest.approx(INDEX.zero_rate(294), abs=2e-4)


def test_stale_quotes_deep_in_the_money_do_not_tilt_the_discount():
    quotes = INDEX.chain.quotes.copy()
    stale = quotes["is_call"] & (quotes["strike"] < 85) & (np.arange(len(quotes)) % 6 == 0)
    quotes.loc[stale, ["bid", "ask"]] -= 4.0
    assert np.abs(INDEX.errors_bp(build_surface(INDEX.with_quotes(quotes), 0.01))[0]).max() < 2


def test_noise_does_not_move_a_right_rate():
    for day in simulate_market()[::6]:
        found = build_surface(day.chain(), DEMO_RATE).expiries
        np.testing.assert_allclose(found["rate"], DEMO_RATE, atol=1e-9)


@pytest.mark.parametrize("market", [INDEX, SHARE], ids=["european", "american"])
def test_the_carry_serves_unquoted_dates_and_survives_storage(market):
    carry = build_surface(market.chain, true_curve(market)).carry
    days = np.array([1, 60, 250, 500, 800])
    np.testing.assert_allclose(carry.forward(days / 365), [*map(market.forward, days)], rtol=5e-3)
    np.testing.assert_allclose(
        carry.forward(days[:3] / 365), [*map(market.forward, days[:3])], rtol=3e-4
    )
    assert 365 * carry.maturity(market.ticker, date(2024, 3, 13)) == pytest.approx(12)
    for copy in DatedCarry.from_json(carry.to_json()), pickle.loads(pickle.dumps(carry)):
        assert copy.to_json() == carry.to_json()
        np.testing.assert_array_equal(copy.forward(days / 365), carry.forward(days / 365))
