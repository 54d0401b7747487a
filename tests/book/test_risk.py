"""VaR, expected shortfall and the shocks to the smile."""

import dataclasses
from datetime import date

import numpy as np
import pytest

from tests.book.market import JUNE, THURSDAY, WEDNESDAY, fair_on, symbol
from vol_assets import Book, book_totals, explain_pnl, shock_smiles, value_at_risk, value_book
from vol_assets.book.risk import Outline, _replay
from vol_assets.book.values import valued
from vol_assets.market.calendar import trading_days
from vol_assets.pricing.black import black_delta

DAYS = trading_days(date(2024, 10, 1), WEDNESDAY)[-100:]


def at(day, spot):
    fair = fair_on(WEDNESDAY)
    return dataclasses.replace(
        fair, trade_date=day, carry=dataclasses.replace(fair.carry, spot=spot)
    )


def test_the_var_of_shares_is_a_quantile_of_their_returns_and_a_split_is_no_loss():
    returns = np.random.default_rng(0).normal(0, 0.01, len(DAYS) - 1)
    spots = 500 * np.append(1, 1 + returns).cumprod()
    spots[50:] /= 4
    book = Book({"XSP": 100}, WEDNESDAY, {"XSP": {DAYS[50]: 4}})
    risk = value_at_risk(book, map(at, DAYS, spots)).set_index("level")
    losses = np.sort(-100 * spots[-1] * returns)[::-1]
    assert risk["value_at_risk"].tolist() == pytest.approx([losses[4], losses[0]])
    assert risk["expected_shortfall"][0.95] == pytest.approx(losses[:5].mean())

    few = value_at_risk(book, [*map(at, DAYS, spots)][-30:]).set_index("level")
    assert few["value_at_risk"].isna().tolist() == [False, True]
    assert few["problem"][0.99] == "it takes 99 days' moves, and only 29 are stored"


@pytest.mark.parametrize(("is_call", "strike"), [(False, 450), (True, 505), (True, 540)])
def test_a_days_own_move_replays_that_days_pnl(is_call, strike):
    before, after = fair_on(WEDNESDAY), fair_on(THURSDAY)
    book = {symbol("XSP", JUNE, is_call, strike): 10}
    (holding,), rows = valued(book, before)[1], explain_pnl(book, before, after)
    (replayed,) = _replay(holding, [(Outline.of(before), Outline.of(after), None)], 1 / 365)
    moved = rows[["delta_pnl", "vega_pnl"]].abs().sum(axis=None)
    assert replayed == pytest.approx(book_totals(rows)["pnl"], abs=0.03 * moved)


def test_the_smile_shocks_are_vega_times_the_move_that_they_promise():
    fair, month = fair_on(WEDNESDAY), date(2025, 4, 11)
    strikes = np.arange(450, 560)
    vols = fair.implied_vol(np.log(strikes / fair.forward(30 / 365)), 30 / 365)
    deltas = black_delta(fair.forward(30 / 365), strikes, 30 / 365, vols, True)
    for delta, skew in (0.25, 0.01), (0.75, -0.01):
        book = {symbol("XSP", month, True, strikes[np.abs(deltas - delta).argmin()]): 1}
        shocks, vega = shock_smiles(book, fair), 100 * value_book(book, fair)["vega"][0]
        slopes = (shocks[0.02] - shocks[-0.02]) / 2
        assert slopes.tolist() == pytest.approx([skew * vega, 0.02 * vega], rel=0.08)
    year = {symbol("XSP", date(2026, 3, 12), True, 500): 1}
    assert shock_smiles(year, fair).loc["term"].abs().max() < 1e-6
    assert value_book(book | year | {"XSP": 1}, fair)["tenor"].tolist()[:2] == ["0-1m", "6-12m"]
