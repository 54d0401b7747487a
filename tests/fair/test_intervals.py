"""Every sound quote informs the fair surface, and a contract with no grounds gets no value."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from tests.fair.quotes import quotes_from, vols
from tests.market.american_market import TODAY, Market
from vol_assets import ChainError, black_price, build_surface, fit_fair_surface
from vol_assets.fair.fit import fit_distribution
from vol_assets.fair.score import score_chain

MARKET = Market(days=(7, 21, 49, 105), strike_step=0.4)
FIRST = pd.Timestamp(TODAY) + pd.Timedelta(days=7)


def chain_of(*frames):
    return replace(MARKET.with_quotes(*frames), spot=100.0)


def values(chain, quotes):
    """The chain's fair surface, its values of some rows, and whether each is inside its spread."""
    fair = fit_fair_surface(build_surface(chain, MARKET.rate))
    found = fair.value(
        f"ACME{row.expiry:%y%m%d}{'C' if row.is_call else 'P'}{round(1000 * row.strike):08d}"
        for row in quotes.itertuples()
    )
    price = found["price"].to_numpy()
    return fair, found, (quotes["bid"] - 0.005 <= price) & (price <= quotes["ask"] + 0.005)


def test_an_expiry_of_wide_quotes_is_fitted_though_heston_gets_none_of_them():
    wide = replace(MARKET, atm_vol=0.4, spread=0.5, days=(7,)).chain.quotes
    chain = chain_of(wide, MARKET.chain.quotes.query("expiry > @FIRST"))
    assert FIRST not in set(
        build_surface(chain, MARKET.rate).quotes.query("abs(log_moneyness) < 0.03")["expiry"]
    )
    assert values(chain, wide)[2].all()


def test_the_same_days_expiry_is_fitted_during_the_session():
    strike, is_call = np.repeat(np.arange(98.0, 102.1, 0.5), 2), np.tile([True, False], 9)
    price = black_price(100.0, strike, 4 / 24 / 365, 0.6, is_call)
    today = MARKET.chain.quotes.iloc[:18].assign(
        expiry=pd.Timestamp(TODAY),
        strike=strike,
        is_call=is_call,
        bid=0.97 * price,
        ask=1.03 * price,
    )
    noon = datetime(2024, 3, 1, 17, tzinfo=UTC)
    chain = replace(chain_of(today, MARKET.chain.quotes), quote_time=noon, is_close=False)
    assert values(chain, today)[2].all()


def test_quotes_in_the_money_stand_in_for_those_that_are_not_listed():
    steep = replace(MARKET, atm_vol=0.35, days=(7,)).chain.quotes
    inner = steep[steep["is_call"] == (steep["strike"] < 100)]
    assert values(chain_of(inner, MARKET.chain.quotes.query("expiry > @FIRST")), inner)[2].all()


def test_an_ask_with_no_bid_bounds_a_wing_and_does_not_lift_it():
    quotes = quotes_from(lambda k, t: 0.3 - 0.8 * k, [30], strikes=9, reach=(-1, 1))
    alone = vols(fit_distribution(quotes), -0.25, 30 / 365)

    def with_ask(vol):
        row = {"maturity": 30 / 365, "log_moneyness": -0.25, "bid_vol": 0.0, "ask_vol": vol}
        return vols(fit_distribution(pd.concat([quotes, pd.DataFrame([row])])), -0.25, 30 / 365)

    assert with_ask(2 * alone) == pytest.approx(alone, rel=1e-3)
    assert with_ask(0.9 * alone) <= 0.9 * alone


def test_a_lone_far_bid_under_a_wide_ask_hardly_moves_the_wing():
    quotes = quotes_from(
        lambda k, t: 0.3 - 0.3 * k, [30, 60], strikes=9, reach=(-2, 2), half_spread_bp=100
    )
    alone = vols(fit_distribution(quotes), -0.3, 30 / 365)
    row = {"maturity": 30 / 365, "log_moneyness": -0.3, "bid_vol": 0.95 * alone}
    row |= {"implied_vol": 1.6 * alone, "ask_vol": 1.8 * alone}
    both = fit_distribution(pd.concat([quotes, pd.DataFrame([row]).astype(float)]))
    assert vols(both, -0.3, 30 / 365) == pytest.approx(alone, rel=0.05)


def test_a_thin_name_gets_a_fair_surface_and_no_quotes_for_heston():
    quotes = replace(MARKET, spread=0.97, strike_step=0.9, days=(49, 105)).chain.quotes
    quotes = quotes[quotes["strike"].between(70, 130)]
    assert len(build_surface(chain_of(quotes), MARKET.rate).quotes) < 5
    fair, _, inside = values(chain_of(quotes), quotes)
    assert inside.all() and fair.inside_spread == 1 and np.isfinite(fair.rmse_bp)


def test_a_thin_chain_is_refused_for_its_few_bids_and_not_as_blank():
    quotes = MARKET.chain.quotes
    quotes = quotes[quotes["is_call"] == (quotes["strike"] > 100)]
    near = quotes["strike"].between(97.5, 101.5) & (
        quotes["expiry"] <= FIRST + pd.Timedelta(days=14)
    )
    with pytest.raises(ChainError, match="too few quotes"):
        build_surface(chain_of(quotes.assign(bid=quotes["bid"] * near)), MARKET.rate)


@pytest.mark.parametrize("change", [{"spot": 95.0}, {"atm_vol": 0.1}], ids=["forward", "calendar"])
def test_an_expiry_that_contradicts_the_rest_has_a_problem_and_no_price(change):
    stale = replace(MARKET, days=(49,), **change).chain.quotes
    fresh = MARKET.chain.quotes.query("expiry != @stale.expiry[0]")
    more = replace(MARKET, days=(35, 42, 77)).chain.quotes
    chain = chain_of(stale, fresh, more)
    with pytest.warns(UserWarning, match="could not fit"):
        fair, found, inside = values(chain, chain.quotes)
    is_stale = (chain.quotes["expiry"] == stale["expiry"][0]).to_numpy()
    assert np.array_equal(found["problem"].notna(), is_stale)
    assert np.array_equal(found["price"].isna(), is_stale)
    assert inside[~is_stale].mean() > 0.98
    assert fair.value("ACME240424C00100000")["problem"].isna().all()  # a day that is not listed


def test_no_date_past_the_last_good_expiry_is_valued_after_a_dividend_that_was_not_resolved():
    market = replace(MARKET, dividends=((30, 20.0),))
    fair = fit_fair_surface(build_surface(replace(market.chain, spot=100.0), market.rate))
    with pytest.warns(UserWarning, match="could not fit"):
        found = fair.value(["ACME240322P00100000", "ACME240424P00100000", "ACME260116P00100000"])
    assert found["problem"].notna().tolist() == [False, True, True]


def test_the_score_counts_the_raw_chains_contracts_that_cleaning_dropped():
    quotes = MARKET.chain.quotes.assign(open_interest=500.0)
    stale = quotes.index[(quotes["strike"].between(96, 104)) & quotes["is_call"]][::4]
    quotes.loc[stale, ["bid", "ask"]] += 1.0
    quotes.loc[quotes["strike"] > 110, "open_interest"] = 99.0
    chain = chain_of(quotes)
    liquid = quotes.query("bid > 0 and 77.9 < strike <= 110")
    fair, _, inside = values(chain, liquid)
    assert fair.inside_spread == 1
    assert score_chain(fair, chain) == (len(liquid), inside.mean())
    assert (~inside).sum() == len(stale)

    unknown = chain_of(quotes.assign(open_interest=np.nan))
    assert score_chain(fair, unknown).n_contracts == len(
        quotes.query("bid > 0 and 77.9 < strike < 128.4")
    )
    with pytest.raises(ValueError, match="OTHER's"):
        score_chain(fair, replace(chain, ticker="OTHER"))
