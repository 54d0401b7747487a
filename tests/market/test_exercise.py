"""American chains with known vols must give those vols back."""

import numpy as np
import pytest

from tests.market.american_market import AMERICAN_MARKETS, Market
from vol_assets.market.forwards import implied_spot
from vol_assets.market.surface import CleaningConfig, build_surface

# Mean and largest vol error, in bp. Quotes place an ex-date only between two expiries, so the
# expiry just after a dividend carries the largest error.
TOLERANCES_BP = {
    "no dividend": (0.5, 2),
    "small dividend": (0.5, 3),
    "index fund, ex-date on expiry": (3, 35),
    "ex-date just after an expiry": (1, 10),
    "large dividend": (3, 30),
    "eve of a large dividend": (2, 12),
    "special dividend": (10, 120),
    "hard to borrow": (3, 20),
    "zero rate": (1, 10),
    "negative rate": (0.5, 1),
    "sparse": (0.5, 2),
    "single expiry": (0.5, 2),
    "crash": (0.5, 2),
}


@pytest.mark.parametrize("name", AMERICAN_MARKETS)
def test_vols_and_forwards_come_back(name):
    market = AMERICAN_MARKETS[name]
    surface = build_surface(market.chain, market.rate)
    vol_error, forward_error = np.abs(market.errors_bp(surface))
    assert vol_error.mean() < TOLERANCES_BP[name][0]
    assert vol_error.max() < TOLERANCES_BP[name][1]
    assert forward_error.max() < 20
    assert surface.quotes["expiry"].nunique() == len(market.days)
    assert set(surface.dropped) <= {"in_the_money", "delta_range", "zero_quote", "exercise_value"}


def test_the_style_can_be_overridden_either_way():
    american, european = AMERICAN_MARKETS["no dividend"], Market(american=False)
    as_european = CleaningConfig(exercise="european")
    assert american.errors_bp(build_surface(american.chain, 0.045, as_european))[0].max() > 100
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
