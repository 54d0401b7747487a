"""Term sheets are checked, and a product that has begun takes its past from them or the closes."""

from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.quantlib_exotics import heston_market
from tests.exotics.markets import EXPIRY, MILD, TODAY, market, model, row, sheet
from vol_assets import fit_slv
from vol_assets.exotics.terms import read_sheet
from vol_assets.market.calendar import is_trading_day, trading_days
from vol_assets.market.terms import SESSION_DAYS
from vol_assets.pricing.carry import Carry

START = date(2026, 7, 27)
CLOSES = dict(zip(trading_days(START, TODAY), [98.0, 104, 96, 101, 99, 100], strict=True))
NOTE = {"notional": 100, "call_level": 103, "coupon": 0.02, "strike": 100, "barrier": 97}
OUT = sheet("barrier", start=START, style="up_out", barrier=103)


def problem(terms, **options):
    with pytest.warns(UserWarning, match="Not valued: 1 of 2"):
        bad, good = model().value([terms, sheet("vanilla")], **options).itertuples()
    assert np.isnan([bad.price, bad.delta]).all() and good.price > 0 and pd.isna(good.problem)
    return bad.problem


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("SPY261016C00723000", "is not a term sheet"),
        (sheet("lookback"), "kind must be one of 'vanilla', 'barrier'"),
        (sheet("vanilla", strike=-1), "strike: Input should be greater than 0"),
        (sheet("vanilla", strike=np.nan), "strike: Input should be a finite number"),
        (sheet("vanilla", barier=90), "barier: Extra inputs"),
        (sheet("vanilla", expiry="11/02/2026"), "expiry: '11/02/2026' may be month first or"),
        (sheet("vanilla", expiry="soon"), "expiry: 'soon' is not a date"),
        (sheet("vanilla", expiry="2027-08-03"), "longer horizon"),
        (sheet("vanilla", ticker="SPY"), "is on SPY, and this model is of DEMO"),
        (sheet("barrier", barrier=90), "style: Field required"),
        (sheet("asian", start="2027-01-04"), "is after expiry"),
        (sheet("asian", dates=[EXPIRY, TODAY]), "in order"),
        (sheet("cliquet", local_floor=0.1, local_cap=0), "floor 0.1 is above the cap 0"),
        (sheet("cliquet", local_cap=2), "local_cap: Input should be less than"),
        (sheet("variance_swap", strike=20), "strike: Input should be less than 5"),
        (sheet("forward_start", start=TODAY, is_call=True, strike=100), "strike: Input should"),
        (sheet("autocall", **NOTE | {"call_level": [101, 102]}), "2 call levels for 1 dates"),
        (sheet("autocall", **NOTE | {"call_level": 1, "barrier": 0.7}), "in dollars"),
        (sheet("autocall", **NOTE | {"call_level": 1, "barrier": 0.4, "strike": 1}), "in dollars"),
        (OUT | {"barrier": 1.15}, "in dollars"),
        (OUT | {"start": "2026-08-10"}, "only a daily barrier can start later"),
        (OUT, "lacks the close of 2026-07-28 and 3 more"),
        (sheet("asian", start=START), "lacks the close of 2026-07-28"),
        (sheet("vanilla", expiry=START), "lacks the close of 2026-07-27"),
    ],
)
def test_a_sheet_that_cannot_be_valued_is_named_and_costs_no_other(terms, cause):
    assert cause in problem(terms)


def test_an_autocall_in_percent_of_the_spot_is_not_taken_for_one_in_dollars():
    slv = fit_slv(heston_market(MILD, Carry.flat(750.0, 0.04, 0.01)), MILD, horizon=0.25)
    with pytest.warns(UserWarning, match="not multiples or percent of the spot"):
        assert np.isnan(row(slv, sheet("autocall", **NOTE)).price)


def test_terms_are_read_as_people_type_them():
    typed = {" Kind": "Barrier ", "STYLE": "Up_Out", "barrier": "103", "is_call": "true"}
    typed |= {"strike": 100, "start": "2026-07-27", "expiry": pd.Timestamp(EXPIRY)}
    assert read_sheet(typed) == read_sheet(OUT)
    assert read_sheet(OUT | {"style": "Up-and-Out"}) == read_sheet(OUT)
    for start in "7/27/2026", "27.07.2026", "27 Jul 2026", "July 27, 2026", "20260727":
        assert read_sheet(OUT | {"start": start}) == read_sheet(OUT)
    assert read_sheet(OUT | {"expiry": datetime(2026, 11, 1, 16)}).expiry == date(2026, 10, 30)


def test_a_data_frame_of_sheets_has_blanks_for_the_terms_that_a_kind_lacks():
    sheets = [sheet("vanilla"), sheet("barrier", style="up_out", barrier=110)]
    assert model().value(pd.DataFrame(sheets)).equals(model().value(sheets))


@given(
    st.dates(date(2020, 1, 1), date(2030, 1, 1)),
    st.integers(7, 1500),
    st.sampled_from(["daily", "weekly", "monthly", "quarterly", "annual"]),
)
def test_a_schedule_is_trading_days_in_order_up_to_expiry(start, days, frequency):
    expiry = date.fromordinal(start.toordinal() + days)
    product = read_sheet(sheet("asian", start=start, expiry=expiry, frequency=frequency))
    schedule = product.schedule()
    assert schedule == sorted(set(schedule)) and all(map(is_trading_day, schedule))
    assert start < schedule[0] and schedule[-1] == product.expiry
    period = {"daily": 1.45, "weekly": 7, "monthly": 30.44, "quarterly": 91.3, "annual": 365.25}
    assert len(schedule) == pytest.approx(days / period[frequency], rel=0.02, abs=2.5)


RETURNS = np.log(np.divide([*CLOSES.values()][1:], [*CLOSES.values()][:-1]))


@pytest.mark.parametrize(
    ("terms", "payoff"),
    [
        (sheet("vanilla", strike=97), 3),
        (sheet("asian", strike=99), 1),
        (sheet("asian", strike=103, is_call=False, dates=["2026-07-28", "2026-07-30"]), 0.5),
        (sheet("forward_start", is_call=True), 2),
        (sheet("cliquet", frequency="daily", local_floor=0, local_cap=0.02), 0.04 + 1 / 99),
        (sheet("variance_swap", strike=0.2), 252 * np.mean(RETURNS**2) - 0.04),
        (sheet("vol_swap", strike=0.2, cap=0.5, notional=10), 3),
        (sheet("barrier", strike=97, style="down_in", barrier=96), 3),
        (sheet("barrier", strike=97, style="down_in", barrier=95), 0),
        (sheet("autocall", **NOTE | {"strike": 125}), 100),
        (sheet("autocall", **NOTE | {"strike": 125}, monitoring="daily"), 80),
    ],
)
def test_a_product_that_ends_at_this_close_is_worth_its_payoff(terms, payoff):
    found = row(model(), terms | {"start": START, "expiry": TODAY}, closes=CLOSES)
    assert [found.price, found.delta, found.paid] == pytest.approx([payoff, 0, 0])


def test_a_hit_comes_from_the_closes_or_the_sheet():
    vanilla, later = row(model(), sheet("vanilla")), {"hit": date(2026, 8, 20)}
    by_closes = row(model(), OUT, closes=pd.Series(CLOSES).rename(pd.Timestamp))
    assert (by_closes.price, by_closes.note) == (0, "knocked out on 2026-07-28")
    assert row(model(), OUT | {"fixings": {"2026-07-28": 103}}).price == 0
    assert row(model(), OUT | {"style": "up_in", "hit": True}).price == vanilla.price
    fresh = row(model(), OUT | {"start": None}).price
    assert 0 < fresh == row(model(), OUT | {"hit": False}).price == row(model(), OUT | later).price
    assert row(model(), OUT | {"start": None, "barrier": 100}).price == 0  # the spot is at it


def test_an_asian_that_has_begun_is_a_smaller_one_with_another_strike():
    dates = ["2026-07-28", "2026-09-02", EXPIRY]
    begun = row(model(), sheet("asian", start=START, dates=dates), closes=CLOSES)
    fresh = row(model(), sheet("asian", strike=(300 - 104) / 2, dates=dates[1:]))
    assert [begun.price, begun.delta] == pytest.approx([2 / 3 * fresh.price, 2 / 3 * fresh.delta])


def test_a_cliquet_with_no_start_begins_at_its_first_date():
    terms = sheet("cliquet", dates=["2026-07-28", "2026-07-29", "2026-07-30"], local_floor=0)
    found = row(model(), terms, closes=CLOSES)
    assert found.price == pytest.approx((101 / 96 - 1) * model().discount(EXPIRY))


def test_a_forward_start_that_has_begun_is_a_vanilla():
    begun = row(model(), sheet("forward_start", start=START, is_call=True), closes=CLOSES)
    assert begun.price == row(model(), sheet("vanilla", strike=98)).price


def test_an_autocall_remembers_its_coupons_and_ends_when_it_is_called():
    def note(*dates, **terms):
        terms = sheet("autocall", **NOTE, start=START, dates=[*dates, EXPIRY], **terms)
        return row(model(), terms, closes=CLOSES)

    called = note("2026-07-28", "2026-07-30")
    assert (called.price, called.paid, called.note) == (0, 102, "called on 2026-07-28")
    assert note("2026-07-29", "2026-07-30", coupon_level=100).paid == 4
    forgets, owed = (note("2026-07-29", memory=memory) for memory in (False, True))
    spread = -np.diff(model().fair.european_price([102.99, 103.01], 91 / 365, True))[0] / 0.02
    assert owed.price - forgets.price == pytest.approx(2 * spread, rel=0.005)


def test_a_close_that_is_no_price_is_refused():
    with pytest.raises(ValueError, match="the close of 2026-07-28 is 0"):
        model().value([OUT], {"2026-07-28": 0})


def test_the_default_horizon_reaches_the_close_of_an_expiry_that_settles_at_the_open():
    fair = market()
    last_day = TODAY + timedelta(round(365 * fair.maturities[-1]))
    at_open = replace(fair.distribution, maturities=fair.maturities - SESSION_DAYS / 365)
    slv = fit_slv(replace(fair, distribution=at_open), MILD)
    assert slv.horizon == pytest.approx((last_day - TODAY).days / 365)
