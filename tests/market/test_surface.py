"""Faults put into a clean chain must be dropped, counted, and leave the rest as it was."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.market.american_market import AMERICAN_MARKETS, TODAY, Market
from vol_assets.fair.fit import fit_fair_surface
from vol_assets.market.chain import ChainError
from vol_assets.market.cleaning import MAX_ROWS_PER_EXPIRY
from vol_assets.market.forwards import implied_spot
from vol_assets.market.surface import CleaningConfig, build_surface, check_usable
from vol_assets.market.symbols import bare_ticker
from vol_assets.market.terms import trades_overnight

MARKET = AMERICAN_MARKETS["no dividend"]
RATE = MARKET.rate
EXPIRY = pd.Timestamp(TODAY) + pd.Timedelta(days=77)


@pytest.fixture
def quotes():
    return MARKET.chain.quotes.copy()


def row(quotes, strike, is_call=False):
    """The index of the option on EXPIRY that is nearest a strike."""
    side = quotes[(quotes["expiry"] == EXPIRY) & (quotes["is_call"] == is_call)]
    return (side["strike"] - strike).abs().idxmin()


def assert_invariants(surface, chain):
    q = surface.quotes
    assert len(q) + sum(surface.dropped.values()) == len(chain.quotes)
    assert np.isfinite(q.select_dtypes("number")).all(axis=None)
    assert ((q.bid_vol > 0) & (q.bid_vol <= q.implied_vol) & (q.implied_vol <= q.ask_vol)).all()
    assert (q.is_call == (q.log_moneyness >= 0)).all()
    assert pd.MultiIndex.from_frame(q[["maturity", "strike"]]).is_monotonic_increasing
    assert not q.duplicated(["maturity", "strike"]).any()
    assert 0 < surface.carry.spot < np.inf
    assert len(q.merge(surface.all_quotes)) == len(q)
    np.testing.assert_allclose(surface.carry.forward(q.maturity), q.forward, rtol=1e-12)
    assert np.isfinite(surface.expiries.select_dtypes("number")).all(axis=None)
    assert (surface.carry.forward([1e-6, 0.5, 30]) > 0).all()


def clean(*frames, max_error_bp=3):
    chain = MARKET.with_quotes(*frames)
    surface = build_surface(chain, RATE)
    assert_invariants(surface, chain)
    assert np.abs(MARKET.errors_bp(surface)).max() < max_error_bp
    return surface


@pytest.mark.parametrize(
    ("reason", "column", "value"),
    [
        ("zero_quote", "bid", 0.0),
        ("zero_quote", "ask", np.nan),
        ("invalid", "bid", -1.0),
        ("invalid", "ask", np.inf),
        ("invalid", "strike", np.nan),
        ("invalid", "expiry", pd.NaT),
        ("crossed", "bid", 50.0),
        ("expired", "expiry", pd.Timestamp(TODAY)),
        ("expired", "expiry", pd.Timestamp("2023-01-20")),
        ("adjusted_contract", "root", "ACME1"),
        ("dead_contract", "last_trade", pd.Timestamp("2022-06-01", tz="UTC")),
        ("out_of_bounds", ["bid", "ask"], 200.0),
        ("dead_contract", ["bid", "ask"], 9.0),
        ("maturity_range", "expiry", pd.Timestamp("2030-01-18")),
        ("no_forward", "expiry", pd.Timestamp("2024-05-24")),
    ],
)
def test_a_faulty_quote_is_dropped_for_its_own_reason(quotes, reason, column, value):
    before = clean(quotes)
    quotes.loc[row(quotes, 90), column] = value
    after = clean(quotes)
    assert after.dropped[reason] == before.dropped.get(reason, 0) + 1
    assert len(after.quotes) == len(before.quotes) - 1


def test_a_quote_that_is_dearer_than_those_nearer_the_money_is_dropped(quotes):
    quotes.loc[row(quotes, 90), ["bid", "ask"]] = 3.0
    assert clean(quotes.drop(row(quotes, 90, is_call=True))).dropped["not_monotonic"] == 1


def test_an_absurd_spread_is_dropped_though_its_mid_is_right(quotes):
    at = row(quotes, 90)
    quotes.loc[at, ["bid", "ask"]] = [0.01, quotes.bid[at] + quotes.ask[at] - 0.01]
    assert clean(quotes).dropped["too_wide"] == 1


def test_a_quote_below_intrinsic_is_counted(quotes):
    quotes.loc[row(quotes, 80, is_call=True), ["bid", "ask"]] = [10.0, 10.2]
    assert clean(quotes).dropped["below_intrinsic"] == 1


@pytest.mark.parametrize("factor", [0.84, 1.22])
def test_a_stale_quote_that_keeps_its_order_is_found_by_its_neighbours(quotes, factor):
    before = clean(quotes)
    quotes.loc[row(quotes, 85), ["bid", "ask"]] *= factor
    after = clean(quotes)
    assert after.dropped.get("off_smile", 0) + after.dropped.get("not_convex", 0) == 1
    assert len(after.quotes) == len(before.quotes) - 1


def test_a_butterfly_for_a_credit_loses_its_stale_leg_alone(quotes):
    at = row(quotes, 96)
    quotes.loc[at, ["bid", "ask"]] *= 1.07
    assert clean(quotes).dropped["not_convex"] == 1


def test_no_butterfly_of_any_width_is_left_that_pays_a_credit():
    market = Market(
        ticker="XSP", american=False, spot=5e3, days=(77,), strike_step=0.02, spread=0.0
    )
    quotes = market.chain.quotes.copy()
    quotes[["bid", "ask"]] *= 1 + 5e-4 * np.random.default_rng(0).standard_normal((len(quotes), 1))
    surface = build_surface(market.with_quotes(quotes), RATE)
    puts = surface.all_quotes.query("~is_call").merge(quotes)
    strike, bid, ask = puts[["strike", "bid", "ask"]].to_numpy().T
    left, body, right = np.array(list(combinations(range(len(puts)), 3))).T
    share = (strike[right] - strike[body]) / (strike[right] - strike[left])
    assert (bid[body] - share * ask[left] - (1 - share) * ask[right]).max() < 0.005
    assert 0 < surface.dropped["not_convex"] < 0.2 * len(surface.all_quotes)


def test_of_duplicates_the_tightest_is_kept_whatever_the_order(quotes):
    wider = quotes.assign(bid=0.9 * quotes.bid, ask=1.3 * quotes.ask)
    shuffled = pd.concat([wider, quotes]).sample(frac=1, random_state=0)
    surface = clean(shuffled)
    pd.testing.assert_frame_equal(surface.quotes, clean(quotes).quotes)
    assert surface.dropped["duplicate"] == (quotes.bid > 0).sum()


def test_the_forward_stands_up_to_bad_pairs(quotes):
    for strike, is_call, shift in (95, True, 1.5), (98, True, 0.8), (106, False, -1.0):
        quotes.loc[row(quotes, strike, is_call), ["bid", "ask"]] += shift
    clean(quotes)


def test_an_expiry_whose_only_pair_is_stale_gets_no_forward(quotes):
    stale = row(quotes, 95, is_call=True)
    quotes.loc[stale, ["bid", "ask"]] += 3.0
    in_the_money = (quotes.expiry == EXPIRY) & (quotes.is_call == (quotes.strike < 101))
    surface = clean(quotes[~in_the_money | (quotes.index == stale)])
    assert EXPIRY not in set(surface.quotes["expiry"])


@pytest.mark.parametrize("spot", [96.0, 104.0])
@pytest.mark.parametrize("days", [7, 77, 658], ids=["first", "middle", "last"])
def test_an_expiry_left_whole_from_an_earlier_day_is_dropped(quotes, spot, days):
    earlier = replace(MARKET, spot=spot, atm_vol=0.3, days=(days,)).chain.quotes
    fresh = quotes[quotes.expiry != earlier.expiry[0]]
    surface = clean(fresh, earlier)
    assert set(surface.all_quotes["expiry"]) == set(fresh.expiry)
    assert surface.implied_spot == pytest.approx(100, abs=0.02)
    assert implied_spot(MARKET.with_quotes(fresh, earlier)) == pytest.approx(100, abs=0.05)


@pytest.mark.parametrize("spot", [98.8, 101.2])
def test_an_index_expiry_that_is_a_day_old_is_dropped_at_the_front(spot):
    market = Market(ticker="XSP", american=False, borrow=0.015)
    earlier = replace(market, spot=spot, days=(7,)).chain.quotes
    fresh = replace(market, days=market.days[1:]).chain.quotes
    surface = build_surface(market.with_quotes(earlier, fresh), RATE)
    assert set(surface.quotes["expiry"]) == set(fresh.expiry)


@pytest.mark.parametrize("ex_day", [10, 40])
def test_a_dividend_between_the_end_expiries_is_not_taken_for_staleness(ex_day):
    market = Market(dividends=((ex_day, 1.5),), days=(7, 14, 21, 49))
    assert build_surface(market.chain, RATE).quotes["expiry"].nunique() == 4


def test_all_quotes_run_from_one_day_and_into_the_wings():
    market = Market(days=(3, 7, 77, 385), spot=1000.0, dividends=((30, 4.0),))
    surface = build_surface(market.chain, RATE, CleaningConfig(max_days=100))
    assert np.unique(365 * surface.all_quotes["maturity"]).round().tolist() == [3, 7, 77, 385]
    assert surface.expiries["maturity"].tolist() == sorted(set(surface.all_quotes["maturity"]))
    wings = surface.all_quotes.eval("log_moneyness / implied_vol / maturity**0.5")
    assert wings.max() > 2.5
    assert np.abs(market.errors_bp(replace(surface, quotes=surface.all_quotes))[0]).max() < 10


@pytest.mark.parametrize("split", [2, 10])
@pytest.mark.parametrize("last_trade", [pd.NaT, pd.Timestamp("2024-02-10", tz="UTC")])
def test_contracts_from_before_a_split_are_dropped(quotes, split, last_trade):
    dead = quotes[quotes.expiry >= EXPIRY].assign(last_trade=last_trade)
    dead[["strike", "bid", "ask"]] *= 1.003 * split
    surface = clean(quotes, dead, max_error_bp=5)
    assert len(surface.quotes) >= len(clean(quotes).quotes) - 2


def test_a_chain_that_states_no_spot_has_no_gap():
    assert build_surface(MARKET.chain, RATE).spot_gap is None


def test_the_ranges_are_settings():
    config = CleaningConfig(min_days=21, max_days=105, min_delta=0.25)
    surface = build_surface(MARKET.chain, RATE, config)
    assert np.unique(365 * surface.maturity).round().tolist() == [21, 35, 49, 77, 105]
    assert np.abs(surface.log_moneyness / surface.implied_vol / surface.maturity**0.5).max() < 0.75
    with pytest.raises(ValidationError, match="above max_days"):
        CleaningConfig(min_days=30, max_days=10)


def test_atm_vols_are_read_at_the_forward():
    atm = build_surface(MARKET.chain, RATE).atm_vols()
    assert len(atm) == len(MARKET.days)
    np.testing.assert_allclose(atm["atm_vol"], MARKET.atm_vol, atol=4e-4)


def days_of(chain, expiry):
    """Days to settlement of each root on one expiry."""
    quotes = build_surface(chain, RATE).quotes
    return (365 * quotes[quotes.expiry == expiry].groupby("root").maturity.first()).to_dict()


def test_spx_and_spxw_on_one_date_settle_at_their_own_times():
    market = Market(ticker="SPX", days=(14, 21), american=False)  # the 15th is the monthly
    weeklies = market.chain.quotes.assign(root="SPXW")
    chain = market.with_quotes(market.chain.quotes, weeklies)
    assert days_of(chain, "2024-03-15") == pytest.approx({"SPX": 14 - 6.5 / 24, "SPXW": 14})
    # A file without symbols calls the weeklies SPX too.
    assert days_of(market.chain, "2024-03-22") == pytest.approx({"SPX": 21})


def test_a_saturday_expiry_ends_on_the_friday(quotes):
    quotes["expiry"] += pd.Timedelta(days=1)
    assert days_of(MARKET.with_quotes(quotes), "2024-03-16") == pytest.approx({"ACME": 14})


def test_an_intraday_snapshot_has_the_rest_of_its_day():
    ten_in_new_york = datetime(2024, 3, 1, 15, tzinfo=UTC)
    chain = replace(MARKET.chain, quote_time=ten_in_new_york, is_close=False)
    assert days_of(chain, "2024-03-15") == pytest.approx({"ACME": 14.25})


def test_overnight_quotes_have_less_time_left_than_the_close_before():
    market = Market(ticker="XSP", days=(7, 14), american=False)
    monday_at_four = datetime(2024, 3, 4, 9, tzinfo=UTC)
    chain = replace(market.chain, quote_time=monday_at_four, is_close=False)
    assert days_of(chain, "2024-03-08") == pytest.approx({"XSP": 4.5})


def test_spxo_weeklies_settle_at_the_open_and_nanos_are_european():
    market = Market(ticker="SPX", days=(7, 21), american=False)
    chain = market.with_quotes(market.chain.quotes.assign(root="SPXO"))
    assert days_of(chain, "2024-03-22") == pytest.approx({"SPXO": 21 - 6.5 / 24})
    assert not any(map(CleaningConfig().is_american, ["NANOS", "SPEQX", "MXUSA", "CBTX"]))


def test_speqx_settles_at_the_open_and_its_weekly_root_at_the_close():
    market = Market(ticker="SPEQX", days=(14, 21), american=False)
    chain = market.with_quotes(market.chain.quotes, market.chain.quotes.assign(root="SPEQW"))
    assert days_of(chain, "2024-03-15") == pytest.approx({"SPEQX": 14 - 6.5 / 24, "SPEQW": 14})
    assert [bare_ticker(root) for root in ("SPEQW", "MGTNW", "MBTXW")] == ["SPEQX", "MGTN", "MBTX"]


def test_rut_trades_overnight_from_february_2026():
    days = date(2026, 2, 6), date(2026, 2, 9)
    assert [trades_overnight("RUT", day) for day in days] == [False, True]
    assert trades_overnight("SPX", days[0]) and not trades_overnight("SPY", days[1])


@pytest.mark.parametrize(
    ("rate", "cause"), [(4.4, "percent"), (0.15, "percent"), (np.nan, "finite")]
)
def test_a_bad_rate_is_refused(rate, cause):
    with pytest.raises(ChainError, match=cause):
        build_surface(MARKET.chain, rate)


def test_vix_is_refused():
    with pytest.raises(ChainError, match="volatility index"):
        build_surface(replace(MARKET.chain, ticker="VIX"), RATE)


@pytest.mark.parametrize("columns", [["bid"], ["bid", "ask"]])
@pytest.mark.parametrize("whole_expiries", [False, True])
@pytest.mark.parametrize("share", [0.7, 0.95])
def test_a_mostly_zeroed_chain_gives_no_mark(quotes, columns, whole_expiries, share):
    place = np.arange(len(quotes))
    place = place if whole_expiries else np.random.default_rng(0).permutation(place)
    quotes.loc[place < share * len(quotes), columns] = 0.0
    with pytest.raises(ChainError, match="quotes are zero"):
        check_usable(MARKET.with_quotes(quotes))


def test_zero_bids_in_the_wings_are_normal(quotes):
    quotes.loc[quotes.ask < 2.0, ["bid", "ask"]] = 0.0
    cheap = quotes[quotes.ask < 8.0]
    assert (cheap.bid == 0).mean() > 0.5
    assert len(clean(cheap).quotes) > 40


@pytest.mark.parametrize(
    ("choose", "cause"),
    [
        (lambda q: q.iloc[:0], "too few quotes"),
        (lambda q: q.iloc[400:412], "too few quotes"),
        (lambda q: q[q.is_call], "only calls"),
        (lambda q: q[q.is_call == (q.strike > 100)], "no forward"),
        (lambda q: q.assign(root="ACME1"), "too few quotes.*adjusted_contract"),
        (lambda q: q.assign(expiry=pd.Timestamp(date(2024, 2, 1))), "too few quotes.*expired"),
        (lambda q: q.iloc[np.zeros(MAX_ROWS_PER_EXPIRY + 1, int)], "limits"),
    ],
)
def test_a_chain_that_can_give_no_mark_names_the_cause(quotes, choose, cause):
    with pytest.raises(ChainError, match=f"ACME on 2024-03-01.*synthetic.csv.*{cause}"):
        build_surface(MARKET.with_quotes(choose(quotes)), RATE)


def test_no_pair_implies_no_spot(quotes):
    assert implied_spot(MARKET.with_quotes(quotes[quotes.is_call])) is None
    assert implied_spot(MARKET.with_quotes(quotes.iloc[:0])) is None


@settings(max_examples=100)
@given(
    name=st.sampled_from(["no dividend", "eve of a large dividend", "hard to borrow", "sparse"]),
    seed=st.integers(0, 2**32),
    kept=st.floats(0.03, 1),
    damaged=st.floats(0, 1),
    violence=st.sampled_from([0.01, 0.3, 5.0]),
)
def test_any_damage_gives_a_sound_surface_or_a_refusal(name, seed, kept, damaged, violence):
    market, rng = AMERICAN_MARKETS[name], np.random.default_rng(seed)
    quotes = market.chain.quotes.sample(frac=kept, random_state=rng)
    for columns in ["bid", "ask"], ["ask"], ["strike"]:
        hit = rng.random(len(quotes)) < damaged * len(columns) / 2
        quotes.loc[hit, columns] *= np.exp(violence * rng.standard_normal((hit.sum(), 1)))
    chain = market.with_quotes(quotes)
    spot = implied_spot(chain)
    assert spot is None or 0 < spot < np.inf
    try:
        surface = build_surface(chain, market.rate)
    except ChainError:
        return
    assert_invariants(surface, chain)
    with suppress(ChainError):
        assert np.isfinite(fit_fair_surface(surface).implied_vol([-1.0, 0.0, 1.0], 0.3)).all()
