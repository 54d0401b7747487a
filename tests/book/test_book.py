"""Values, scenarios and P&L, as a notebook asks for them."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from benchmarks.book import quantlib_greeks
from tests.book.market import FRIDAY, JUNE, MONDAY, THURSDAY, WEDNESDAY, fair_on, symbol
from vol_assets.book.pnl import PARTS, explain_pnl
from vol_assets.book.positions import Book
from vol_assets.book.scenarios import shock_book
from vol_assets.book.values import book_totals, value_book

CALL, PUT = symbol("XSP", JUNE, True, 520), symbol("XSP", JUNE, False, 480)
WEEKLY = symbol("XSP", FRIDAY, True, 495)
BOOK = {CALL: -3, "xsp": 150, PUT: 7}


def moved(fair, factor=1.0, **changes):
    """The same smiles about another spot."""
    carry = dataclasses.replace(fair.carry, spot=factor * fair.spot, **changes)
    return dataclasses.replace(fair, carry=carry, trade_date=carry.trade_date)


def total(book, surfaces):
    return book_totals(value_book(book, surfaces))


def test_values_are_prices_times_shares_over_several_tickers():
    xsp, xnd = fair_on(WEDNESDAY), fair_on(WEDNESDAY, "XND")
    other = symbol("XND", JUNE, True, 500)
    rows = value_book({other: 2, **BOOK}, [xsp, xnd])
    call, put = xsp.value([CALL, PUT])["price"]
    assert rows["symbol"].tolist() == [other, *BOOK] and rows["ticker"].tolist()[:2] == [
        "XND",
        "XSP",
    ]
    expected = [200 * xnd.value(other)["price"][0], -300 * call, 150 * xsp.spot, 700 * put]
    np.testing.assert_allclose(rows["value"], expected)
    assert book_totals(rows)[["value", "missing"]].tolist() == [pytest.approx(sum(expected)), 0]


def test_a_frame_of_lots_is_a_book_too():
    lots = pd.DataFrame({"symbol": [CALL, "xsp", PUT, CALL], "quantity": [-1, 150, 7, -2]})
    assert Book.of(lots) == Book.of(BOOK)
    with pytest.raises(ValueError, match="must be a number"):
        Book.of({CALL: float("nan")})


@pytest.mark.parametrize("american", [False, True])
def test_dollar_greeks_are_the_slopes_of_the_grid(american):
    fair = dataclasses.replace(fair_on(WEDNESDAY), american=american)
    greeks = total(BOOK, fair)
    grid = shock_book(BOOK, fair, [-0.02, -0.005, 0, 0.005, 0.02], [-0.01, 0, 0.01])
    by_spot, by_vol = grid[0.0], grid.loc[0.0]
    assert by_spot[0.0] == pytest.approx(0, abs=1e-8)
    assert (by_spot[0.005] - by_spot[-0.005]) / 0.01 == pytest.approx(greeks["delta"], rel=0.002)
    assert (by_spot[0.02] + by_spot[-0.02]) / 0.04 == pytest.approx(greeks["gamma"], rel=0.03)
    assert (by_vol[0.01] - by_vol[-0.01]) / 2 == pytest.approx(greeks["vega"], rel=0.01)


def test_a_large_shock_is_priced_in_full():
    fair = fair_on(WEDNESDAY)
    (put,) = fair.value(PUT).itertuples()
    rate = -np.log(fair.discount(put.maturity)) / put.maturity
    borrow = rate - np.log(fair.forward(put.maturity) / fair.spot) / put.maturity
    days = (JUNE - WEDNESDAY).days
    after = quantlib_greeks(0.8 * fair.spot, 480, days, put.implied_vol + 0.1, False, rate, borrow)
    assert shock_book({PUT: 1}, fair).loc[-0.2, 0.1] == pytest.approx(100 * (after[0] - put.price))


def test_sticky_delta_takes_the_smile_along_with_the_spot():
    fair = fair_on(WEDNESDAY)
    gain = total(BOOK, moved(fair, 0.9))["value"] - total(BOOK, fair)["value"]
    assert shock_book(BOOK, fair, sticky="delta").loc[-0.1, 0] == pytest.approx(gain)
    assert abs(shock_book(BOOK, fair).loc[-0.1, 0] - gain) > 100


@pytest.mark.parametrize(
    "wrong", [{"spot_shocks": [-5, 5]}, {"vol_shocks": [2]}, {"sticky": "both"}]
)
def test_shocks_in_percent_are_refused(wrong):
    with pytest.raises(ValueError, match=r"fractions|sticky"):
        shock_book(BOOK, fair_on(WEDNESDAY), **wrong)


def test_surfaces_of_two_days_are_refused():
    with pytest.raises(ValueError, match="all of one day"):
        value_book(BOOK, [fair_on(WEDNESDAY), fair_on(THURSDAY, "XND")])
    with pytest.raises(ValueError, match="must be the earlier"):
        explain_pnl(BOOK, fair_on(THURSDAY), fair_on(WEDNESDAY))


def test_a_total_says_what_it_lacks():
    bad = {"AAPL": "no fair surface of AAPL", "what?": "neither", "XSP1": "neither"}
    bad |= {symbol("XSP", WEDNESDAY, True, 500): "expired"}
    book, fair = BOOK | dict.fromkeys(bad, 1), fair_on(THURSDAY)
    with pytest.warns(UserWarning, match="AAPL"):
        rows, grid = value_book(book, fair), shock_book(book, fair)
    assert all(
        cause in found for cause, found in zip(bad.values(), rows["problem"][3:], strict=True)
    )
    lacking = book_totals(rows)
    assert lacking["value"] == total(BOOK, fair)["value"]
    assert (lacking["missing"], lacking["missing_symbols"]) == (4, ", ".join(bad))
    assert grid.attrs["missing_symbols"] == list(bad) and grid.equals(shock_book(BOOK, fair))
    with pytest.warns(UserWarning):
        assert np.isnan(total({"AAPL": 1}, fair)["value"])
        assert shock_book({"AAPL": 1}, fair).isna().all(axis=None)
    assert total({}, fair)["value"] == 0


def test_the_pnl_is_the_change_in_value_and_the_greeks_explain_it():
    before, after = fair_on(WEDNESDAY), fair_on(THURSDAY)
    rows = explain_pnl(BOOK, before, after)
    change = value_book(BOOK, after)["value"] - value_book(BOOK, before)["value"]
    np.testing.assert_allclose(rows["pnl"], change)
    np.testing.assert_allclose(rows[PARTS].sum(axis=1), change)
    assert (rows["unexplained_pnl"].abs() < 0.05 * rows[PARTS].abs().sum(axis=1)).all()


def test_a_weekend_costs_three_days_of_theta():
    before = fair_on(FRIDAY)
    after = moved(before, trade_date=MONDAY, quote_time=fair_on(MONDAY).carry.quote_time)
    rows = explain_pnl(BOOK, before, after)
    np.testing.assert_allclose(rows["theta_pnl"], 3 * value_book(BOOK, before)["theta"])
    assert not rows[["delta_pnl", "gamma_pnl"]].any(axis=None)
    assert (rows["unexplained_pnl"].abs() <= 0.1 * rows["theta_pnl"].abs()).all()


def test_a_contract_is_settled_once_at_its_expiry():
    thursday, friday, monday = map(fair_on, (THURSDAY, FRIDAY, MONDAY))
    book, cost = {WEEKLY: 2}, total({WEEKLY: 2}, thursday)["value"]
    assert explain_pnl(book, thursday, friday)["pnl"][0] == pytest.approx(
        200 * (friday.spot - 495) - cost
    )
    assert explain_pnl(book, friday, monday).empty

    (row,) = explain_pnl(book, thursday, monday, {"XSP": {"2025-03-14": 530.0}}).itertuples()
    assert row.pnl == pytest.approx(200 * 35 - cost)
    assert row.theta_pnl == pytest.approx(total(book, thursday)["theta"])
    (row,) = explain_pnl(book, thursday, monday).itertuples()
    assert row.pnl == pytest.approx(200 * (thursday.spot - 495) - cost)
    assert "an estimate, from the close of 2025-03-13" in row.note


def test_a_contract_settled_at_the_open_gets_the_close_before_as_an_estimate():
    eve, book = JUNE - pd.Timedelta(days=2), {symbol("SPX", JUNE, True, 480): 1}
    before, closes = fair_on(eve, "SPX"), {"SPX": {eve: 505, JUNE: 510}}
    (row,) = explain_pnl(book, before, fair_on(JUNE, "SPX"), closes).itertuples()
    assert row.cash == 100 * 25 and "an estimate" in row.note


@pytest.mark.parametrize("ratio", [4, 1.5, 0.1])
def test_a_split_changes_neither_value_nor_pnl(ratio):
    before, after = fair_on(WEDNESDAY), fair_on(THURSDAY)
    book = Book(BOOK, WEDNESDAY, {"XSP": {THURSDAY: ratio}})
    split = moved(after, 1 / ratio)
    rows, plain = value_book(book, split), value_book(BOOK, after)
    figures = ["value", "delta", "gamma", "vega", "theta"]
    np.testing.assert_allclose(rows[figures], plain[figures])
    assert np.allclose(rows["quantity"], ratio * plain["quantity"]) and "split" in rows["note"][0]
    np.testing.assert_allclose(
        explain_pnl(book, before, split)[PARTS], explain_pnl(BOOK, before, after)[PARTS], atol=1e-6
    )
    later = Book({"XSP": 100 * ratio}, THURSDAY, book.splits)
    assert total(later, before)["value"] == pytest.approx(100 * before.spot)
