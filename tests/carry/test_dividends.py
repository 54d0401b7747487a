"""Dividends that are given: how a history is projected, and how the quotes adjust it."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.market.american_market import EXPIRY_DAYS, TODAY, Market, quarterly
from vol_assets import ChainError, build_surface
from vol_assets.carry.dividends import Clock, expected_dividends
from vol_assets.market.calendar import business_days
from vol_assets.market.carry import DatedCarry

DAYS = EXPIRY_DAYS[:9]
PAYER = Market(dividends=quarterly(40, 1.2), days=DAYS)


def project(today, history, spot=100.0):
    """The next four dates and amounts, from text such as '2025-03-21 1.5, 2025-06-20 1.5'."""
    dates, amounts = zip(*(row.split() for row in history.split(", ")), strict=True)
    clock = Clock(date.fromisoformat(today), 0.0, business_days())
    found = expected_dividends(clock, np.array(dates, "M8[D]"), np.array(amounts, float), spot, 400)
    days = np.datetime64(today) + found.days[:4]
    return ", ".join(f"{day} {cash:g}" for day, cash in zip(days, found.amount, strict=False))


@pytest.mark.parametrize(
    ("today", "history", "expected"),
    [
        pytest.param(
            "2026-01-05",
            "2025-03-21 1, 2025-06-20 1, 2025-09-19 1, 2025-12-19 1",
            "2026-03-20 1, 2026-06-18 1, 2026-09-18 1, 2026-12-18 1",
            id="third Friday, and the day before a holiday",
        ),
        pytest.param(
            "2025-11-03",
            "2024-07-15 1, 2024-10-15 1, 2025-01-15 1, 2025-04-15 1, 2025-07-15 1, 2025-10-15 1.1",
            "2026-01-15 1.1, 2026-04-15 1.1, 2026-07-15 1.1, 2026-10-15 1.1",
            id="a day of the month, after a rise",
        ),
        pytest.param(
            "2026-03-10",
            "2026-01-02 0.3, 2026-02-02 0.3, 2026-03-02 0.3",
            "2026-04-01 0.3, 2026-04-30 0.3, 2026-05-29 0.3, 2026-06-29 0.3",
            id="a new monthly payer",
        ),
        pytest.param(
            "2026-01-05",
            "2024-06-17 0.3, 2024-12-16 0.8, 2025-06-16 0.3, 2025-12-15 0.9",
            "2026-06-15 0.3, 2026-12-21 0.9",
            id="half-yearly and seasonal",
        ),
        pytest.param(
            "2026-01-05",
            "2025-02-07 1, 2025-05-02 1, 2025-08-01 1, 2025-11-07 1, 2025-12-26 15",
            "2026-02-06 1, 2026-05-01 1, 2026-08-07 1, 2026-11-06 1",
            id="a special off the schedule does not repeat",
        ),
        pytest.param(
            "2026-01-05",
            "2025-02-07 1, 2025-05-02 1, 2025-08-01 1, 2025-11-07 16",
            "2026-02-06 1, 2026-05-01 1, 2026-08-07 1, 2026-11-06 1",
            id="nor one that was paid with a regular dividend",
        ),
        pytest.param(
            "2026-01-05",
            "2025-05-02 1, 2025-08-01 1, 2025-11-07 1, 2026-02-13 1.2",
            "2026-02-13 1.2, 2026-05-01 1.2, 2026-08-07 1.2, 2026-11-06 1.2",
            id="a declared dividend comes first, and sets the amount",
        ),
        pytest.param(
            "2026-02-09",
            "2025-02-07 1, 2025-05-02 1, 2025-08-01 1, 2025-11-07 1",
            "2026-02-10 1, 2026-05-01 1, 2026-08-07 1, 2026-11-06 1",
            id="one that is just overdue is still to come",
        ),
        pytest.param("2026-01-05", "2024-11-01 1, 2025-02-07 1, 2025-05-02 1", "", id="lapsed"),
        pytest.param("2026-01-05", "2026-03-04 50", "2026-03-04 50", id="one declared, alone"),
    ],
)
def test_a_history_is_projected_on_its_own_schedule(today, history, expected):
    assert project(today, history) == expected


def paid(first_day, amount, count=6):
    """The quarterly dividends before the one that goes ex in `first_day` days."""
    days = [TODAY + timedelta(first_day - 91 * n) for n in range(count, 0, -1)]
    return pd.DataFrame({"ex_date": days, "amount": amount})


def next_dividend(surface):
    first = surface.dividends.iloc[0]
    return (first["ex_date"].date() - TODAY).days, first["amount"], first["source"]


@pytest.mark.parametrize("amount", [1.2, 0.1])
def test_a_history_gives_the_vols_though_the_dividend_is_too_small_to_see(amount):
    market = replace(PAYER, dividends=quarterly(40, amount))
    surface = build_surface(market.chain, market.rate, dividends=paid(40, amount))
    assert next_dividend(surface) == (40, pytest.approx(amount, rel=0.02), "projected")
    assert np.abs(market.errors_bp(surface)[0]).max() < 4
    assert DatedCarry.from_json(surface.carry.to_json()).dividend_sources[0] == "projected"


@pytest.mark.parametrize("last", [0.8, 2.0])
def test_tight_quotes_overrule_the_last_amount_and_wide_ones_do_not(last):
    tight = build_surface(PAYER.chain, PAYER.rate, dividends=paid(40, last))
    assert next_dividend(tight)[1] == pytest.approx(1.2, rel=0.05)
    wide = replace(PAYER, spread=0.25, days=DAYS[:6], strike_step=0.5)
    found = build_surface(replace(wide.chain, spot=100.0), wide.rate, dividends=paid(40, last))
    assert next_dividend(found)[1] == pytest.approx(last, rel=0.05)


def test_a_fund_that_pays_out_its_whole_price_in_a_year_keeps_its_next_dividend():
    days = 12 + 30 * np.arange(-12, 12)
    amounts = 9.0 * 0.92 ** np.arange(12)
    market = Market(
        atm_vol=0.6, dividends=tuple(zip(days[12:], amounts, strict=True)), days=(21, 49, 77)
    )
    history = pd.DataFrame(
        {"ex_date": [TODAY + timedelta(int(d)) for d in days[:12]], "amount": 9.0}
    )
    surface = build_surface(replace(market.chain, spot=100.0), market.rate, dividends=history)
    assert next_dividend(surface)[1] == pytest.approx(9.0, rel=0.05)
    assert surface.carry.forward(5.0) > 0 and surface.quotes["expiry"].nunique() == 3


def test_a_declared_dividend_is_taken_as_it_is():
    declared = pd.DataFrame({"ex_date": [TODAY + timedelta(40)], "amount": [1.21]})
    surface = build_surface(PAYER.chain, PAYER.rate, dividends=pd.concat([paid(40, 1.1), declared]))
    assert next_dividend(surface) == (40, 1.21, "declared")
    assert set(surface.dividends["source"][1:]) == {"projected"}


def test_the_schedule_after_a_lone_declared_dividend_is_implied():
    declared = pd.DataFrame({"ex_date": [TODAY + timedelta(40)], "amount": [1.2]})
    surface = build_surface(PAYER.chain, PAYER.rate, dividends=declared)
    assert list(surface.dividends["source"][:2]) == ["declared", "implied"]
    assert np.abs(PAYER.errors_bp(surface)[0]).mean() < 2


def test_a_projected_day_moves_across_an_expiry_that_denies_it():
    surface = build_surface(PAYER.chain, PAYER.rate, dividends=paid(33, 1.2))
    assert 35 < next_dividend(surface)[0] <= 42


def test_a_dividend_that_a_lagging_history_lacks_is_not_paid_twice():
    market = replace(PAYER, dividends=quarterly(89, 1.2))
    surface = build_surface(replace(market.chain, spot=100.0), market.rate, dividends=paid(-2, 1.2))
    assert next_dividend(surface)[0] == pytest.approx(89, abs=1)
    assert surface.carry.spot == 100.0


def test_a_frame_as_people_give_it_is_read_like_a_clean_one():
    clean = paid(40, 1.2)
    stamps = pd.to_datetime(clean["ex_date"]).dt.tz_localize("Asia/Tokyo")
    others = paid(10, 3.0).assign(ticker="OTHER")
    frames = [
        clean.astype(str),
        clean.assign(ex_date=stamps),
        pd.concat([others, clean[::-1].assign(ticker="acme"), clean.assign(ticker="ACME")]),
    ]
    expected = build_surface(PAYER.chain, PAYER.rate, dividends=clean).dividends
    for frame in frames:
        found = build_surface(PAYER.chain, PAYER.rate, dividends=frame).dividends
        pd.testing.assert_frame_equal(found, expected)
    for frame in others, clean[:0]:
        assert (
            next_dividend(build_surface(PAYER.chain, PAYER.rate, dividends=frame))[2] == "implied"
        )


@pytest.mark.parametrize(
    ("dividends", "cause"),
    [
        ([1.2], "data frame"),
        (paid(40, 1.2).rename(columns={"ex_date": "date"}), "ex_date and amount"),
        (paid(40, 1.2).assign(ex_date="03/04/2024"), "03/04/2024"),
        (paid(40, -1.2), "amount -1.2"),
        (paid(40, np.nan), "amount nan"),
        (paid(40, 120.0), "a dividend of 120 is due"),
    ],
)
def test_bad_dividends_are_refused_with_the_cause(dividends, cause):
    with pytest.raises(ChainError, match=cause):
        build_surface(PAYER.chain, PAYER.rate, dividends=dividends)
