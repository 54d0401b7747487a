"""What is known holds against stale and wide quotes, and gives way to tight ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.market.american_market import AMERICAN_MARKETS, EXPIRY_DAYS, Market
from vol_assets import build_surface, fit_fair_surface
from vol_assets.carry.pairs import weighted_median
from vol_assets.market.chain import ChainError, NoRateError

MARKET = Market(days=EXPIRY_DAYS[:9], strike_step=0.4)
INDEX = Market(ticker="XSP", american=False, borrow=0.013)


def at_spot(market, *frames):
    return replace(market.with_quotes(*frames), spot=market.spot)


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 9)), min_size=1, max_size=40))
def test_a_weighted_median_is_the_median_of_the_values_repeated(points):
    values, weights = np.array(points).T
    repeated = np.sort(np.repeat(values, weights))
    assert weighted_median(1.0 * values, 1.0 * weights) == repeated[(len(repeated) - 1) // 2]


@pytest.mark.parametrize("old_spot", [10.0, 56.0, 88.0, 115.0, 400.0, 1000.0])
def test_strikes_from_another_share_price_are_dropped_though_they_are_the_most(old_spot):
    old = replace(MARKET, spot=old_spot, strike_step=0.13, days=MARKET.days[3:]).chain.quotes
    old = old[~old["strike"].isin(MARKET.chain.quotes["strike"])].assign(last_trade=pd.NaT)
    assert len(old) > 1.9 * len(MARKET.chain.quotes)
    surface = build_surface(at_spot(MARKET, MARKET.chain.quotes, old), MARKET.rate)
    assert (surface.carry.spot, len(surface.dividends)) == (100.0, 0)
    assert not surface.all_quotes["strike"].isin(old["strike"]).any()
    assert surface.quotes["expiry"].nunique() == len(MARKET.days)
    assert np.abs(MARKET.errors_bp(surface)[0]).max() < 10


def test_one_stale_pair_does_not_move_the_stated_spot():
    quotes = MARKET.chain.quotes
    stale = replace(MARKET, spot=78.0, days=(35,)).chain.quotes.iloc[16:18]
    unpaired = quotes[quotes["is_call"] == (quotes["strike"] > 100)]
    surface = build_surface(at_spot(MARKET, unpaired, stale), MARKET.rate)
    assert surface.carry.spot == 100.0
    assert "stated spot was used" in surface.warnings[0]
    assert np.abs(MARKET.errors_bp(surface)[0]).max() < 10


def test_a_stated_spot_that_tight_quotes_deny_is_overruled_with_a_warning():
    surface = build_surface(replace(MARKET.chain, spot=104.0), MARKET.rate)
    assert surface.spot_gap == pytest.approx(0.04, abs=2e-4)
    assert "in place of the stated 104.00" in surface.warnings[0]
    assert surface.dividends.empty
    assert np.abs(MARKET.errors_bp(surface)[0]).max() < 3


def test_wide_calls_deep_in_the_money_are_no_dividend():
    quotes = MARKET.chain.quotes.copy()
    quotes.loc[quotes["is_call"] & (quotes["strike"] < 95), "ask"] += 5.0
    surface = build_surface(at_spot(MARKET, quotes), MARKET.rate)
    assert (surface.carry.spot, len(surface.dividends)) == (100.0, 0)


def test_puts_that_are_mostly_premium_at_a_low_vol_are_no_dividend():
    market = replace(MARKET, atm_vol=0.05, rate=0.05, skew=0.0, days=(28, 91, 182, 364))
    surface = build_surface(at_spot(market, market.chain.quotes), market.rate)
    assert surface.dividends.empty
    assert np.abs(market.errors_bp(surface)[0]).mean() < 5


def test_two_weeks_of_tilted_mids_show_no_rate():
    """Each spread leans as it would at a rate of 15%, and still holds the true price."""
    market = replace(INDEX, days=(7, 14), spread=0.03)
    quotes = market.chain.quotes.copy()
    years = (quotes["expiry"] - quotes["expiry"].min()).dt.days / 365 + 7 / 365
    payoff = np.maximum(np.where(quotes["is_call"], 1, -1) * (100 - quotes["strike"]), 0)
    quotes[["bid", "ask"]] = quotes[["bid", "ask"]].sub(0.105 * years * payoff, axis=0)
    found = build_surface(market.with_quotes(quotes), market.rate).expiries
    np.testing.assert_allclose(found["rate"], market.rate)


@pytest.mark.parametrize("market", [INDEX, AMERICAN_MARKETS["no dividend"]], ids=["index", "share"])
def test_with_no_rate_long_expiries_give_one_and_say_so(market):
    surface = build_surface(market.chain, None)
    assert surface.rate == pytest.approx(market.rate, abs=0.001)
    assert set(surface.expiries["rate_source"]) == {"quotes"}
    assert "no rate was given" in surface.warnings[0]
    assert np.abs(market.errors_bp(surface)[0]).mean() < 2


def test_with_no_rate_short_expiries_give_no_surface():
    with pytest.raises(NoRateError, match="no rate is given"):
        build_surface(replace(MARKET, days=(7, 14)).chain, None)


def widened(market, width, seed):
    """Spreads that hold the true prices anywhere inside them."""
    quotes, rng = market.chain.quotes.copy(), np.random.default_rng(seed)
    below = rng.uniform(0, width, len(quotes))
    quotes["bid"] = np.maximum(quotes["bid"] - below, 0)
    quotes["ask"] += width - below
    return quotes


@pytest.mark.parametrize("width", [0.5, 16, 32])
def test_with_no_spot_wide_quotes_give_none_that_is_wrong_in_silence(width):
    market, doubted = Market(days=(49, 77, 105), strike_step=1.2, atm_vol=0.9), []
    for seed in range(12):
        quotes = widened(market, width, seed)
        try:
            surface = build_surface(market.with_quotes(quotes), market.rate)
        except ChainError as error:
            assert "states no spot" in str(error)
            continue
        doubted.append("no spot is stated" in str(surface.warnings))
        assert doubted[-1] or surface.carry.spot == pytest.approx(market.spot, rel=0.03)
    assert (len(doubted) < 12) == (width > 16)  # only the widest are ever refused
    assert any(doubted) == (width > 1)


def test_a_spot_that_the_quotes_cannot_show_must_be_stated():
    market = Market(days=(49, 77, 105), strike_step=1.2, atm_vol=1.5)
    quotes = widened(market, 55, 0)
    with pytest.raises(ChainError, match=r"states no spot.*column named spot"):
        build_surface(market.with_quotes(quotes), market.rate)
    assert build_surface(at_spot(market, quotes), market.rate).carry.spot == market.spot


def test_with_no_spot_two_camps_of_quotes_are_told_of():
    fresh, stale = (replace(MARKET, spot=spot).chain.quotes for spot in (100, 87))
    chain = MARKET.with_quotes(fresh, stale)
    assert "either side may be stale" in str(build_surface(chain, MARKET.rate).warnings)
    stated = build_surface(replace(chain, spot=100.0), MARKET.rate)
    assert stated.carry.spot == 100
    assert "no spot is stated" not in str(stated.warnings)


@pytest.mark.parametrize("name", AMERICAN_MARKETS)
def test_a_dividend_or_a_fee_casts_no_doubt_on_the_spot(name):
    market = AMERICAN_MARKETS[name]
    assert "no spot is stated" not in str(build_surface(market.chain, market.rate).warnings)


@pytest.mark.parametrize(
    "name", ["no dividend", "small dividend", "large dividend", "hard to borrow"]
)
def test_a_few_rows_less_change_no_dividend_and_no_vol(name):
    market, rng = AMERICAN_MARKETS[name], np.random.default_rng(0)
    quotes = market.chain.quotes.copy()
    jitter = rng.uniform(-0.3, 0.3, len(quotes)) * (quotes["ask"] - quotes["bid"])
    quotes.loc[quotes["bid"] > 0.01, ["bid", "ask"]] += (
        jitter[quotes["bid"] > 0.01].to_frame().values
    )
    whole = build_surface(at_spot(market, quotes), market.rate)
    spread = (whole.quotes["ask_vol"] - whole.quotes["bid_vol"]).groupby(whole.maturity).min()
    for _ in range(5):
        part = build_surface(
            at_spot(market, quotes.sample(frac=0.95, random_state=rng)), market.rate
        )
        assert len(part.dividends) == len(whole.dividends)
        vols = [fit_fair_surface(each).implied_vol(0.0, spread.index) for each in (part, whole)]
        assert (np.abs(vols[0] - vols[1]) < spread).all()


def test_the_same_quotes_give_the_same_bits_wherever_their_arrays_lie():
    chain, rng, held, found = Market().chain, np.random.default_rng(0), [], set()
    for _ in range(30):
        held += [np.ones(size) for size in rng.integers(1, 3000, 99)][::3]
        found.add(build_surface(chain, 0.045).carry.to_json())
    assert len(found) == 1
