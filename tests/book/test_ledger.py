"""Trades, expiries, dividends and corporate actions, against sums that are done by hand."""

import dataclasses
from collections import Counter
from datetime import date
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.book.market import FRIDAY, JUNE, MONDAY, THURSDAY, WEDNESDAY, fair_on, symbol
from vol_assets.book.ledger import Ledger, Market
from vol_assets.book.pnl import PARTS, step_pnl
from vol_assets.book.positions import Action, Book, Trade
from vol_assets.book.values import Holding

DAYS = [WEDNESDAY, THURSDAY, FRIDAY, MONDAY]
SPOTS = dict.fromkeys(DAYS, 100.0)
CALL, FAR = symbol("XYZ", FRIDAY, True, 90), symbol("XYZ", JUNE, True, 90)
CONTRACTS = [(e, c, k) for e in (THURSDAY, FRIDAY, JUNE) for c in (True, False) for k in (480, 540)]


@cache
def fair_of(ticker, day, shares):
    fair = fair_on(day)
    carry = dataclasses.replace(fair.carry, ticker=ticker, spot=fair.spot / shares)
    return dataclasses.replace(fair, ticker=ticker, carry=carry)


@settings(max_examples=60)
@given(
    deals=st.lists(
        st.tuples(
            st.sampled_from(DAYS),
            st.sampled_from([None, None, *CONTRACTS]),
            st.integers(-9, 9).filter(bool),
            st.integers(1, 3000),
        ),
        min_size=1,
        max_size=12,
    ),
    split=st.tuples(st.sampled_from(DAYS[1:]), st.sampled_from([1, 2, 4, 1.5, 0.1])),
    ex_date=st.sampled_from(DAYS),
    marked=st.sets(st.sampled_from(DAYS[:-1])),
    ticker=st.sampled_from(["XYZ", "XSP"]),
)
def test_the_pnl_adds_up_to_cash_plus_value(deals, split, ex_date, marked, ticker):
    def shares(day):
        return split[1] if day >= split[0] else 1

    # By hand, everything is counted in the shares of the first day.
    cash, held, trades = 0.0, Counter(), []
    for day in DAYS:
        cash += held[None] * 1.25 * (day == ex_date)
        for _, terms, n, cents in (d for d in deals if d[0] == day and (d[1] or [day])[0] >= day):
            name = symbol(ticker, *terms[:2], terms[2] / shares(day)) if terms else ticker
            trades.append(Trade(day, name, n * shares(day), cents / 100 / shares(day), 0.65))
            cash -= n * cents / 100 * (100 if terms else 1) + 0.65
            held[terms] += n
        for _, is_call, strike in (terms for terms in CONTRACTS if terms[0] == day):
            spot, bought = (
                fair_on(day).spot,
                held.pop((day, is_call, strike), 0) * (200 * is_call - 100),
            )
            if (spot > strike) == is_call and ticker == "XYZ":
                cash, held[None] = cash - bought * strike, held[None] + bought
            elif (spot > strike) == is_call:
                cash += bought * (spot - strike)
    last = fair_on(MONDAY)
    value = held.pop(None, 0) * last.spot
    value += sum(
        100 * n * last.european_price(k, last.carry.maturity("XSP", e), c)
        for (e, c, k), n in held.items()
    )

    spots = {day: fair_on(day).spot / shares(day) for day in DAYS}
    market = Market(spots, [Action(split[0], "split", split[1])], {ex_date: 1.25 / shares(ex_date)})
    ledger, before, sums = Ledger(ticker, market, trades), None, Counter()
    for day in sorted({*marked, MONDAY}):
        ledger.advance(day)
        fair, step = fair_of(ticker, day, shares(day)), ledger.mark()
        rows = step_pnl(step, Holding(step.start, before or fair), Holding(step.end, fair))
        assert sum(rows[part] for part in PARTS) == pytest.approx(rows["pnl"])
        sums.update(pnl=rows["pnl"].sum(), cash=rows["cash"].sum())
        before = fair
    assert sums["cash"] == pytest.approx(cash, abs=0.005)
    assert sums["pnl"] == pytest.approx(cash + value, abs=0.005)
    assert np.sum(Holding(ledger.held, fair).values["value"]) == pytest.approx(value, abs=0.005)


def after(trades, ticker="XYZ", **market):
    """The positions and the cash on Monday."""
    ledger = Ledger(ticker, Market(**{"spots": SPOTS} | market), trades)
    ledger.advance(MONDAY)
    flows = ledger.mark().flows.values()
    cash = sum(flow.paid + flow.dividends + flow.proceeds for flow in flows)
    return {line.problem or line.symbol: line.quantity for line in ledger.held}, cash


@pytest.mark.parametrize("booked", [FRIDAY, MONDAY])
@pytest.mark.parametrize("rows", [(), ("option",), ("shares",), ("option", "shares")])
def test_an_assignment_is_booked_once_whatever_the_history_records(rows, booked):
    opened = [Trade(WEDNESDAY, "XYZ", 200, 95), Trade(WEDNESDAY, CALL, -2, 6)]
    records = {
        "option": Trade(booked, CALL, 2, 0, closes=True),
        "shares": Trade(booked, "XYZ", -200, 90),
    }
    kept = rows == ("option",)  # the history says that it expired unexercised
    expected = ({"XYZ": 200}, -19_000 + 1200) if kept else ({}, -19_000 + 1200 + 18_000)
    assert after([*opened, *map(records.get, rows)]) == expected


def test_an_index_option_that_the_history_removes_at_no_price_still_pays():
    call = symbol("XSP", FRIDAY, True, 90)
    trades = [Trade(WEDNESDAY, call, 1, 6), Trade(FRIDAY, call, -1, 0, closes=True)]
    assert after(trades, "XSP") == ({}, 400)


def test_a_history_that_starts_in_the_middle_of_a_position_says_so():
    held, cash = after([Trade(WEDNESDAY, FAR, 1, 6), Trade(THURSDAY, FAR, -3, 7, closes=True)])
    ((problem, quantity),) = held.items()
    assert "the history starts after it was opened" in problem and (quantity, cash) == (-2, 100)


def test_an_expiry_with_no_spot_near_it_is_named():
    held, _ = after([Trade(WEDNESDAY, CALL, 1, 6)], spots={date(2025, 6, 2): 100.0})
    assert "what it then paid is not known" in next(iter(held))


@pytest.mark.parametrize("strike", [23.12, 23.13])
def test_a_trade_after_a_split_meets_its_position_and_the_brokers_row_is_not_added(strike):
    trades = [
        Trade(WEDNESDAY, symbol("XYZ", JUNE, True, 92.5), 1, 8),
        Trade(THURSDAY, "XYZ", 300, 0, problem="is in a row that is no trade: Stock Split"),
        Trade(FRIDAY, symbol("XYZ", JUNE, True, strike), -4, 3, closes=True),
    ]
    assert after(trades, actions=[Action(THURSDAY, "split", 4)]) == ({}, 400)


def test_a_spin_off_keeps_the_share_count_and_names_the_options():
    trades = [Trade(WEDNESDAY, "XYZ", 100, 100), Trade(WEDNESDAY, FAR, 1, 6)]
    held, _ = after(trades, actions=[Action(THURSDAY, "spin-off")])
    assert held == {
        "XYZ": 100,
        f"has terms that are not known across the spin-off of {THURSDAY}": 1,
    }


def edited(files, actions=()):
    """The positions on Monday, if the file is each of these on its day."""
    ledger = Ledger("XYZ", Market(SPOTS, actions))
    for day in DAYS:
        ledger.advance(day)
        ledger.mark()
        if day in files:
            ledger.state(Book(files[day]).lines.get("XYZ", []), day, is_close=True)
    return {line.symbol: line.quantity for line in ledger.held}


@pytest.mark.parametrize(
    ("file", "held"),
    [
        ({"XYZ": 300, CALL: -2, FAR: 1}, {"XYZ": 100, FAR: 1}),
        ({"XYZ": 100, CALL: -2}, {"XYZ": 100, CALL: 0}),
        ({"XYZ": 100}, {"XYZ": 100}),
        ({"XYZ": 300}, {"XYZ": 300}),
        ({}, {}),
    ],
)
def test_a_file_keeps_a_delivery_until_it_states_the_shares_anew(file, held):
    assert edited({WEDNESDAY: {"XYZ": 300, CALL: -2}, MONDAY: file}) == {
        name: n for name, n in held.items() if n
    }


@pytest.mark.parametrize("day", [THURSDAY, FRIDAY, MONDAY])
def test_a_split_counts_once_whenever_the_file_is_edited(day):
    old, new = {"XYZ": 100, FAR: -1}, {"XYZ": 400, symbol("XYZ", JUNE, True, 22.5): -4}
    split, put = [Action(FRIDAY, "split", 4)], {symbol("XYZ", JUNE, False, 20): 3}
    assert edited({WEDNESDAY: old, day: new | put}, split) == new | put
    assert edited({WEDNESDAY: old, MONDAY: old | put}, split) == new | put
