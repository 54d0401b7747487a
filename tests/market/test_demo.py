from datetime import date

import numpy as np
import pytest

from vol_assets.calibration.fit import calibrate
from vol_assets.market.calendar import trading_days
from vol_assets.market.chain import QUOTE_DTYPES
from vol_assets.market.demo import DEMO_RATE, DEMO_TICKER, demo_chains, simulate_market
from vol_assets.market.surface import build_surface


def test_the_demo_is_sixty_fixed_trading_days():
    chains = list(demo_chains())
    assert [c.trade_date for c in chains] == trading_days(date(2024, 1, 2), date(2024, 3, 27))
    assert len({chain.snapshot_id for chain in chains}) == 60
    assert [c.snapshot_id for c in chains] == [c.snapshot_id for c in demo_chains()]
    assert {(chain.ticker, chain.source) for chain in chains} == {(DEMO_TICKER, "demo")}


def test_a_chain_looks_listed():
    chain = next(demo_chains())
    quotes = chain.quotes
    assert {name: str(dtype) for name, dtype in quotes.dtypes.items()} == QUOTE_DTYPES
    assert set(quotes["expiry"].dt.day_of_week) == {4}
    assert (quotes["strike"] % 0.5 == 0).all()
    cents = 100 * quotes[["bid", "ask"]].to_numpy()
    np.testing.assert_allclose(cents, cents.round(), atol=1e-9)
    assert (quotes["bid"] < quotes["ask"]).all()
    assert (quotes["bid"] == 0).any()
    assert (quotes["last_trade"] <= chain.quote_time).all()
    assert set(quotes["last_trade"].dt.date) == {chain.trade_date}


@pytest.mark.parametrize("index", [0, 20, 39, 40, 45, 59])
def test_a_fit_recovers_the_true_parameters(index):
    day = simulate_market()[index]
    surface = build_surface(day.chain(), DEMO_RATE)
    fit = calibrate(surface.log_moneyness, surface.maturity, surface.implied_vol, engine="exact")
    np.testing.assert_allclose(fit.params.to_array(), day.params.to_array(), rtol=0.03)
    assert fit.rmse_bp == pytest.approx(day.quote_noise_bp, rel=0.2)
    assert abs(surface.spot_gap) < 5e-4


def test_the_break_comes_on_its_day():
    days = simulate_market(n_days=30, break_day=12)
    assert [day.regime for day in days] == 12 * ["calm"] + 18 * ["stressed"]
    before, after = days[11].params, days[12].params
    assert after.kappa > 1.5 * before.kappa
    assert after.xi > 1.5 * before.xi
    assert after.rho < before.rho - 0.1
    assert before.v0 < before.theta < after.v0 / 2
    assert days[12].spot < 0.95 * days[11].spot


def test_the_noise_has_its_stated_size_and_the_spot_its_variance():
    days = simulate_market(n_days=4000, break_day=None, parameter_noise=0.05)
    log_kappa = np.log([day.params.kappa for day in days])
    assert log_kappa.std() == pytest.approx(0.05, rel=0.1)
    assert np.corrcoef(log_kappa[1:], log_kappa[:-1])[0, 1] == pytest.approx(0.85, abs=0.03)
    returns, v0 = np.diff(np.log([day.spot for day in days])), [day.params.v0 for day in days]
    assert 252 * returns.var() == pytest.approx(np.mean(v0), rel=0.1)
    assert np.corrcoef(returns, np.diff(v0))[0, 1] == pytest.approx(-0.63, abs=0.05)


def test_a_seed_fixes_the_path_whatever_its_length():
    assert simulate_market(seed=3, n_days=10) == simulate_market(seed=3)[:10]
    assert simulate_market(seed=3)[0].params != simulate_market(seed=4)[0].params


def test_wild_noise_stays_inside_the_surrogates_domain():
    days = simulate_market(n_days=300, parameter_noise=3.0)
    params = np.array([day.params.to_array() for day in days])
    assert (params > [0.1, 0.005, 0.05, -0.98, 0.002]).all()
    assert (params < [30, 1, 6, 0.5, 2]).all()
    for day in days[::15]:
        assert len(build_surface(day.chain(), DEMO_RATE).quotes) > 50


@pytest.mark.parametrize("bad", [{"n_days": 0}, {"break_day": -1}, {"quote_noise_bp": np.nan}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        simulate_market(**bad)
