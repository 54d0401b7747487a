"""`fair.value`: listed contracts by their symbols."""

import dataclasses
from datetime import date
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.book import quantlib_greeks
from tests.book.market import FRIDAY, JUNE, THURSDAY, WEDNESDAY, fair_on, symbol, symbols_of
from tests.ingest.synthetic import make_chain, true_params, true_spot
from vol_assets import heston_price
from vol_assets.market.demo import DEMO_DIVIDEND_YIELD, DEMO_RATE

FIGURES = ["price", "implied_vol", "delta", "gamma", "vega", "theta"]
CALL = "XSP250620C00510000"


def test_quoted_contracts_are_valued_inside_their_spreads_in_the_order_given():
    quotes = make_chain(WEDNESDAY).quotes.query("bid > 0").sample(frac=1, random_state=0)
    values = fair_on(WEDNESDAY).value(pd.Series(symbols_of(quotes), quotes.index))
    assert values["symbol"].tolist() == symbols_of(quotes)
    price = values["price"].to_numpy()
    assert np.mean((quotes["bid"] - 0.005 <= price) & (price <= quotes["ask"] + 0.005)) > 0.99


@pytest.mark.parametrize(("is_call", "strike"), [(True, 431.5), (True, 533.0), (False, 580.0)])
def test_an_unquoted_contract_has_the_markets_price_and_quantlibs_greeks(is_call, strike):
    fair = fair_on(WEDNESDAY)
    days = round(365 * fair.maturities[2]) + 7
    (row,) = fair.value(
        symbol("XSP", WEDNESDAY + pd.Timedelta(days=days), is_call, strike)
    ).itertuples()
    t = days / 365
    forward = true_spot(WEDNESDAY) * np.exp((DEMO_RATE - DEMO_DIVIDEND_YIELD) * t)
    true = np.exp(-DEMO_RATE * t) * heston_price(
        true_params(WEDNESDAY), forward, strike, t, is_call
    )
    assert row.price == pytest.approx(true, abs=0.02 + 0.3 * row.vega)
    rate = -np.log(fair.discount(t)) / t
    borrow = rate - np.log(fair.forward(t) / fair.spot) / t
    theirs = quantlib_greeks(fair.spot, strike, days, row.implied_vol, is_call, rate, borrow)
    np.testing.assert_allclose([row.price, row.delta, row.gamma, row.vega, row.theta], theirs, 1e-8)


def test_every_spelling_of_a_symbol_gives_the_same_row():
    spellings = [
        *(CALL, " xsp250620c00510000 ", "XSP   250620C00510000", "O:XSP250620C00510000"),
        *(".XSP250620C510", "-XSP250620C510.0", "XSP 250620C510000", "XSP_062025C510"),
        *("25 Jun 510.00 (XSP2520F510-E)", "XSP|20250620|510.00C"),
    ]
    values = fair_on(WEDNESDAY).value(spellings)[FIGURES]
    assert values.notna().all(axis=None) and len(values.drop_duplicates()) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("XSP250311C00510000", "expired on 2025-03-11"),
        ("XSP850315C00510000", "expired on 1985-03-15"),
        ("XSP1250620C00510000", "adjusted"),
        ("2XSP250620C00510000", "FLEX"),
        ("SPY250620C00510000", "is a contract on SPY, and this surface is of XSP"),
        ("XSP250622C00510000", "Sunday 2025-06-22"),
        ("XSP250621C00510000", "Saturday 2025-06-21"),
        ("XSP|20990619|510.00C", "no contract expires"),
        ("XSP250620C0051230", "neither 51230 nor 51.23"),
        *[(text, "not a contract symbol") for text in ("XSP", "", None, "XSP251340C00510000")],
        ("XSP250620C00000000", "not a contract symbol"),
    ],
)
def test_what_cannot_be_valued_is_named_and_the_rest_is_valued(text, cause):
    with pytest.warns(UserWarning, match=cause):
        values = fair_on(WEDNESDAY).value([text, CALL])
    assert cause in values["problem"][0] and values[FIGURES].iloc[0].isna().all()
    assert (
        values["problem"].isna()[1]
        and values["price"][1] == fair_on(WEDNESDAY).value(CALL)["price"][0]
    )


def test_a_contract_that_expires_at_this_close_is_worth_its_payoff():
    fair = fair_on(FRIDAY)
    values = fair.value([symbol("XSP", FRIDAY, call, 450) for call in (True, False)])
    assert values["price"].tolist() == [fair.spot - 450, 0]
    assert not values[["delta", "gamma", "vega", "theta"]].any(axis=None)


def test_settlement_at_the_open_shortens_a_contracts_life():
    am, pm = (
        fair_on(WEDNESDAY, "SPX")
        .value([symbol(r, JUNE, True, 510) for r in ("SPX", "SPXW")])
        .itertuples()
    )
    assert (pm.maturity - am.maturity) * 365 * 24 == pytest.approx(6.5) and am.price < pm.price


def test_no_symbols_give_no_rows():
    assert list(fair_on(WEDNESDAY).value([])[FIGURES].shape) == [0, 6]


@given(st.integers(1, 99_999_999), st.integers(0, 500))
def test_any_strike_and_expiry_has_finite_figures_and_keeps_parity(thousandths, weeks):
    fair, expiry = fair_on(WEDNESDAY), FRIDAY + pd.Timedelta(weeks=weeks)
    call, put = (
        rows := fair.value([symbol("XSP", expiry, c, thousandths / 1000) for c in (1, 0)])
    ).itertuples()
    assert np.isfinite(rows[FIGURES]).all(axis=None) and min(call.price, put.price) >= 0
    parity = fair.discount(call.maturity) * (fair.forward(call.maturity) - call.strike)
    assert call.price - put.price == pytest.approx(parity, abs=1e-8)


def test_american_contracts_far_from_the_money_keep_their_bounds():
    fair = dataclasses.replace(fair_on(WEDNESDAY), american=True)
    strikes, expiries = np.geomspace(0.01, 99_000, 40), [THURSDAY, JUNE, date(2030, 12, 20)]
    rows = fair.value([symbol("XSP", *each) for each in product(expiries, (0, 1), strikes)])
    payoff = np.where(rows["is_call"], 1, -1) * (fair.spot - rows["strike"])
    ceiling = np.where(rows["is_call"], fair.spot, rows["strike"])
    assert np.isfinite(rows[FIGURES]).all(axis=None) and (rows["delta"].abs() < 1.001).all()
    assert (payoff.clip(0) <= rows["price"]).all() and (rows["price"] <= ceiling).all()
