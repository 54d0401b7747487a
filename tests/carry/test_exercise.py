"""American chains with known vols must give those vols back."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from tests.market.american_market import AMERICAN_MARKETS, EXPIRY_DAYS, TODAY, Market, quarterly
from vol_assets.market.chain import ChainError
from vol_assets.market.forwards import implied_spot
from vol_assets.market.surface import CleaningConfig, build_surface

# The mean and largest vol error in bp, as docs/cleaning.md gives them. The largest is on the expiry
# just after a dividend, whose day the quotes show only to within one or two.
TOLERANCES_BP = {
    "no dividend": (0.5, 2),
    "small dividend": (1, 4),  # too small to be seen, and left in the fee
    "index fund, ex-date on expiry": (0.5, 3),
    "ex-date just after an expiry": (1, 7),
    "large dividend": (0.5, 4),
    "eve of a large dividend": (0.5, 4),
    "special dividend": (3.5, 30),  # the tree's model is escrowed, and the product's here is not
    "hard to borrow": (1.5, 12),
    "zero rate": (0.5, 8),
    "negative rate": (0.5, 1),
    "sparse": (0.5, 2),
    "single expiry": (0.5, 2),
    "crash": (0.5, 8),
}


@pytest.mark.parametrize("name", AMERICAN_MARKETS)
def test_vols_and_forwards_come_back(name):
    market = AMERICAN_MARKETS[name]
    surface = build_surface(market.chain, market.rate)
    vol_error, forward_error = np.abs(market.errors_bp(surface))
    assert vol_error.mean() < TOLERANCES_BP[name][0]
    assert vol_error.max() < TOLERANCES_BP[name][1]
    assert forward_error.max() < 6
    assert surface.quotes["expiry"].nunique() == len(market.days)
    assert set(surface.dropped) <= {"in_the_money", "delta_range", "zero_quote", "exercise_value"}


def test_the_style_can_be_overridden_either_way():
    american, european = AMERICAN_MARKETS["no dividend"], Market(american=False)
    as_european = CleaningConfig(exercise="european")
    assert american.errors_bp(build_surface(american.chain, 0.045, as_european))[0].max() > 30
    assert np.abs(european.errors_bp(build_surface(european.chain, 0.045, as_european))).max() < 0.1

    index = Market(ticker="XSP", days=(77, 385))
    assert not build_surface(index.chain, 0.045).american
    surface = build_surface(index.chain, 0.045, CleaningConfig(exercise="american"))
    assert np.abs(index.errors_bp(surface)[0]).max() < 2


def test_one_tickers_style_leaves_the_others_alone():
    config = CleaningConfig(exercise_by_ticker={"xyz": "European", "^XSP": "american"})
    styles = {ticker: config.is_american(ticker) for ticker in ("XYZ", "XSP", "SPY", "SPX")}
    assert styles == {"XYZ": False, "XSP": True, "SPY": True, "SPX": False}
    assert build_surface(Market(ticker="XSP", days=(77, 385)).chain, 0.045, config).american


@pytest.mark.parametrize("name", ["no dividend", "eve of a large dividend", "hard to borrow"])
def test_implied_spot_needs_no_rate(name):
    market = AMERICAN_MARKETS[name]
    assert implied_spot(market.chain) == pytest.approx(market.spot, rel=1e-3)


@pytest.mark.parametrize("follows_term", [True, False])
def test_premiums_follow_the_term_structure_as_far_as_the_quotes_do(follows_term):
    market = Market(
        atm_vol=0.12, vol_rise=0.7, follows_term=follows_term, dividends=quarterly(30, 0.3)
    )
    vol_error, _ = market.errors_bp(build_surface(market.chain, market.rate))
    assert np.abs(vol_error).mean() < 3


@pytest.mark.parametrize(
    "name", ["index fund, ex-date on expiry", "large dividend", "eve of a large dividend", "crash"]
)
def test_dividends_come_back_with_their_dates(name):
    market = AMERICAN_MARKETS[name]
    surface = build_surface(market.chain, market.rate)
    days, amounts = np.array(market.dividends[:3]).T
    found = surface.dividends.iloc[:3]
    assert (found["ex_date"].dt.day_of_week < 5).all()
    found_days = [(day - TODAY).days for day in found["ex_date"].dt.date]
    np.testing.assert_allclose(found_days, days, atol=3)
    np.testing.assert_allclose(found["amount"], amounts, rtol=0.05)
    assert np.abs(surface.expiries["borrow"]).max() < 0.004


def test_spy_goes_ex_on_the_third_friday_though_no_whole_number_of_weeks_gives_it():
    days = 14, 112, 203, 294, 385
    market = Market(
        "SPY", atm_vol=0.15, dividends=tuple((day, 0.35) for day in days), days=EXPIRY_DAYS[:-1]
    )
    surface = build_surface(market.chain, market.rate)
    assert surface.carry.ex_dates[:5] == [TODAY + timedelta(day) for day in days]
    assert np.abs(market.errors_bp(surface)[0]).max() < 5


@pytest.mark.parametrize("name", ["no dividend", "hard to borrow"])
def test_a_borrow_fee_is_no_dividend_and_no_wrong_rate(name):
    market = AMERICAN_MARKETS[name]
    surface = build_surface(market.chain, market.rate)
    assert surface.dividends.empty
    assert not surface.warnings
    assert set(surface.expiries["rate_source"]) == {"given"}
    np.testing.assert_allclose(surface.expiries["borrow"], market.borrow, atol=0.005)


def test_a_monthly_payer_is_not_taken_for_a_higher_rate():
    market = Market(dividends=tuple((5 + 30 * n, 0.7) for n in range(24)))
    surface = build_surface(market.chain, market.rate)
    np.testing.assert_allclose(surface.expiries["rate"], market.rate, atol=0.002)
    assert np.abs(market.errors_bp(surface)[0]).mean() < 5


@pytest.mark.parametrize("amount", [3.0, 8.0, 20.0])
@pytest.mark.parametrize("ex_day", [5, 32, 70])
def test_a_large_dividend_that_is_not_given_is_found_or_its_expiries_are_dropped(amount, ex_day):
    market = Market(atm_vol=0.2, dividends=((ex_day, amount),), days=(14, 35, 77, 140))
    chain = replace(market.chain, spot=100.0)
    if amount == 20 and ex_day < 14:
        with pytest.raises(ChainError, match="large dividend"):
            build_surface(chain, market.rate)
        return
    surface = build_surface(chain, market.rate)
    assert any("dividend" in warning for warning in surface.warnings)
    kept = [day for day in market.days if amount < 20 or day < ex_day]
    assert np.unique(365 * surface.maturity).round().tolist() == kept
    errors = np.abs(market.errors_bp(surface)[0])
    assert errors.mean() < 10 and errors.max() < 150
