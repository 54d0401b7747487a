from dataclasses import astuple, replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vol_assets import (
    HestonParams,
    LocalVolSpec,
    SabrParams,
    build_surface,
    fit_fair_surface,
    fit_sabr,
    heston_implied_vol,
    local_vol,
    local_vol_study,
    sabr_implied_vol,
)
from vol_assets.market.demo import DEMO_RATE, simulate_market
from vol_assets.report.studies.local_vol import write_local_vol_report
from vol_assets.surrogate.domain import DOMAIN

SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)
K, T = np.linspace(-0.5, 0.5, 11), np.array([[0.01], [0.3], [5.0]])
QUICK = LocalVolSpec(n_paths=1000, n_steps=2)


def test_a_flat_surface_comes_back():
    vols = local_vol(lambda k, t: 0.2, K, T)
    np.testing.assert_allclose(vols, np.full((3, 11), 0.2), atol=1e-10, rtol=0)


def test_a_flat_heston_model_comes_back():
    vols = local_vol(HestonParams(2, 0.04, 0, 0, 0.04), K * np.sqrt(T), T)
    np.testing.assert_allclose(vols, 0.2, atol=1e-10, rtol=0)


def test_without_a_smile_it_is_the_forward_vol():
    forward_vol = np.sqrt(SPY.theta + (SPY.v0 - SPY.theta) * np.exp(-SPY.kappa * T))
    np.testing.assert_allclose(local_vol(replace(SPY, xi=0), 0, T), forward_vol, rtol=1e-10)


def test_short_dated_at_the_money_it_tends_to_root_v0():
    gaps = np.abs(local_vol(SPY, 0, [1e-2, 1e-3, 1e-4, 1e-5]) - np.sqrt(SPY.v0))
    assert (gaps[1:] < gaps[:-1] / 5).all() and gaps[-1] < 1e-5


@settings(max_examples=80)
@given(st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_differenced_total_variances_agree_with_the_pricers_own_derivatives(unit):
    draw = DOMAIN.from_unit(np.array([unit]))
    p, t = HestonParams.from_array(draw[0, :5]), draw[0, 5]
    k = np.linspace(-4, 2.5, 14) * heston_implied_vol(p, 0, t) * np.sqrt(t)
    differenced = local_vol(partial(heston_implied_vol, p), k, t)
    np.testing.assert_allclose(local_vol(p, k, t), differenced, rtol=1e-3, equal_nan=False)


def test_arbitrage_gives_nan():
    def humped(k, t):
        return 0.2 + 0.1 * np.exp(-((k / 0.05) ** 2))

    assert np.isnan(local_vol(humped, [0, 0.5], 1)).tolist() == [True, False]
    assert np.isnan(local_vol(lambda k, t: 0.2 / t, 0, 1))


def test_the_skew_is_twice_the_implied_and_monte_carlo_reprices_the_vanillas():
    result = local_vol_study(SPY, LocalVolSpec(n_paths=60_000, n_steps=200))
    assert result.headline["one_day_skew_ratio"] == pytest.approx(2, abs=0.15)
    assert result.at_the_money["skew_ratio"].between(1.6, 2.6).all()
    assert result.headline["undefined_share"] == 0
    repriced = result.repriced
    assert np.ptp(repriced["heston_vol"]) > 0.1
    assert repriced["std_error_bp"].max() < 15
    assert (repriced["error_bp"].abs() < 3.5 * repriced["std_error_bp"]).all()


@pytest.mark.parametrize("rho", [-1, 1])
def test_strikes_that_the_spot_cannot_reach_have_no_local_vol(rho):
    result = local_vol_study(HestonParams(2, 0.04, 0.5, rho, 0.04), QUICK)
    unreachable = rho * result.surface["log_moneyness"] < -(0.04 + 0.08 * 2) / 0.5
    assert unreachable.any() and not (result.surface["local_vol"][unreachable] > 1e-4).any()
    assert 0 < len(result.repriced) < 9


def test_the_seed_decides_the_run():
    first, again = (local_vol_study(SPY, QUICK).headline for _ in range(2))
    assert first == again != local_vol_study(SPY, QUICK.model_copy(update={"seed": 1})).headline


@settings(max_examples=25)
@given(st.sampled_from([0, 0.5, 1]), st.floats(0.2, 0.9), st.floats(-0.9, 0.9), st.floats(0.02, 3))
def test_a_sabr_smile_gives_back_its_parameters(beta, bend, rho, maturity):
    truth = SabrParams(0.2 * 500 ** (1 - beta), beta, bend / np.sqrt(maturity), rho)
    strike = 500 * np.exp(np.linspace(-0.5, 0.3, 15) * np.sqrt(maturity))
    vols = sabr_implied_vol(truth, 500, strike, maturity)
    found = fit_sabr(500, strike, maturity, vols, beta=beta)
    assert astuple(found) == pytest.approx(astuple(truth), rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    ("strikes", "vols", "cause"),
    [(3, [0.2] * 3, "too few"), (6, [0.2] * 5, "lengths"), (5, [20] * 5, "percent")],
)
def test_bad_smiles_are_refused(strikes, vols, cause):
    with pytest.raises(ValueError, match=cause):
        fit_sabr(1, np.linspace(0.9, 1.1, strikes), 1, vols)


def test_the_yardstick_tells_the_models_error_from_noise():
    (day,) = simulate_market(n_days=1, quote_noise_bp=30)
    quotes = build_surface(day.chain(), DEMO_RATE).quotes
    hestons = local_vol_study(day.params, QUICK, quotes=quotes).headline
    assert hestons["heston_rmse_bp"] == pytest.approx(30, rel=0.15)
    assert hestons["sabr_rmse_bp"] > 0.8 * hestons["heston_rmse_bp"]

    terms = quotes[["forward", "strike", "maturity"]].to_numpy().T
    quotes["implied_vol"] = sabr_implied_vol(SabrParams(0.15, 1, 1, -0.6), *terms)
    thinned = quotes.iloc[(quotes["maturity"] == quotes["maturity"].min()).sum() - 4 :]
    result = local_vol_study(day.params, QUICK, quotes=thinned)
    assert len(result.quotes) == len(thinned) - 4 == result.sabr["n_quotes"].sum()
    assert result.headline["sabr_rmse_bp"] < 0.01 < 50 < result.headline["heston_rmse_bp"]


def test_the_leverage_undoes_a_wrong_level_of_vol_and_the_report_does_without_one(tmp_path):
    (day,) = simulate_market(n_days=1, quote_noise_bp=0)
    fair, p = fit_fair_surface(build_surface(day.chain(), DEMO_RATE)), day.params
    doubled = HestonParams(p.kappa, 4 * p.theta, 2 * p.xi, p.rho, 4 * p.v0)  # twice the vol
    spec = QUICK.model_copy(update={"max_maturity": 0.25})
    result = local_vol_study(doubled, spec, fair=fair)
    assert result.leverage.surface["leverage"].median() == pytest.approx(0.5, rel=0.03)
    page = write_local_vol_report(result, tmp_path / "with.html", "DEMO").read_text("utf-8")
    assert "Leverage by strike" in page

    result = local_vol_study(HestonParams(0.01, 1e-4, 20, -1, 1e-4), spec, fair=fair)
    page = write_local_vol_report(result, tmp_path / "without.html", "DEMO").read_text("utf-8")
    assert "No leverage function reprices DEMO" in page and "Leverage by strike" not in page
