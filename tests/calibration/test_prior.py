import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.robustness import random_surface
from benchmarks.steady import earnings_found, fit_table, shares, surfaces
from tests.calibration.surfaces import CALM, SPY, exact_rmse_bp, real_surface, scipy_fit, surface
from vol_assets import FitSettings, HestonParams, build_surface, calibrate
from vol_assets.calibration.controls import to_x
from vol_assets.market.demo import DEMO_RATE, simulate_market
from vol_assets.pricing.params import MODELS

SHORT = (0.04, 0.08, 0.12)  # expiries that hold κ and θ only loosely
models = pytest.mark.parametrize("model", MODELS)


def with_spreads(quotes, half=0.004):
    half = half * np.random.default_rng(1).uniform(0.3, 3, len(quotes[2]))
    return {"bid_vol": quotes[2] - half, "ask_vol": quotes[2] + half}


@models
def test_the_fit_is_scipys_minimum_of_the_weighted_error_and_the_prior(model, route):
    quotes = surface(noise_bp=80, phi=[2e-4, 1e-3, 1e-3, 4e-3, 6e-3])
    fit = calibrate(*quotes, model=model, prior=True, **with_spreads(quotes), **route)
    centre, _, stiffness = fit.residuals.problem.springs[0]
    theirs, _ = scipy_fit(
        quotes,
        fit.residuals.market.quotes.weight,
        extra=lambda p: np.sqrt(stiffness) * (to_x(p.to_array()) - centre),
        displaced=model == "heston++",
    )
    assert fit.prior and fit.params.to_array() == pytest.approx(theirs.to_array(), rel=5e-3)
    assert fit.rmse_bp == pytest.approx(exact_rmse_bp(fit, *quotes), abs=0.1)


@models
@pytest.mark.parametrize("truth", [SPY, HestonParams(60, 0.3, 12, 0.4, 0.5)])
def test_it_gives_way_to_exact_quotes_even_far_beyond_its_ceilings(model, truth):
    fit = calibrate(*surface(truth, (0.02, 0.05, 0.15, 0.4, 1)), model=model, prior=True)
    assert fit.params.to_array() == pytest.approx(truth.to_array(), rel=0.02)
    assert fit.unidentified == ()


def test_it_counts_for_less_as_the_expiries_grow_in_number():
    def shift(n):
        days = [surface(SPY, np.geomspace(0.05, 2, n), 100, seed) for seed in range(8)]
        kappas = [[calibrate(*day, prior=p).params.kappa for day in days] for p in (True, False)]
        return np.abs(np.log(np.divide(*kappas))).mean()

    assert shift(40) < shift(4) / 4


@models
def test_it_steadies_what_the_quotes_hold_loosely_and_names_it(model):
    days = [surface(maturities=SHORT, noise_bp=100, seed=seed) for seed in range(12)]
    plain, steady = ([calibrate(*day, model=model, prior=p) for day in days] for p in (False, True))
    scatter = [np.log([fit.params.kappa for fit in fits]).std() for fits in (plain, steady)]
    assert scatter[1] < 0.2 * scatter[0]
    for fit in steady:
        assert "kappa" in fit.unidentified and "rho" not in fit.unidentified
        assert 0.5 < fit.std_errors["kappa"] / fit.params.kappa < 1.5  # the prior's factor of e


@pytest.mark.parametrize("maturities", [SHORT, (0.05, 0.15, 0.4, 1, 2)])
def test_its_intervals_hold_truths_that_are_drawn_as_it_expects(maturities):
    rng, held = np.random.default_rng(0), []
    for seed in range(100):
        kappa = min(np.exp(rng.normal() - np.log(maturities).mean()), 24)
        truth = HestonParams(kappa, 0.04 * rng.lognormal(0, 0.5), rng.uniform(0.7, 3), -0.5, 0.04)
        fit = calibrate(*surface(truth, maturities, 50, seed), prior=True, audit=False)
        errors = np.array(list(fit.std_errors.values()))
        found = fit.params.to_array()  # an error of a factor of e is not symmetric, except in logs
        held.append(np.abs(np.log(found / truth.to_array())) < 1.96 * errors / np.abs(found))
    assert np.mean(held) > 0.93 and np.mean(held, axis=0).min() > 0.85


def test_a_wide_quote_counts_for_less():
    k, maturity, vol = surface(noise_bp=10)
    vol[0] += 0.2
    half = np.where(np.arange(75) == 0, 0.25, 0.002)
    fit = calibrate(k, maturity, vol, prior=True, bid_vol=vol - half, ask_vol=vol + half)
    assert fit.params.to_array() == pytest.approx(SPY.to_array(), rel=0.05)
    assert fit.rmse_bp == pytest.approx(2000 / 75**0.5, rel=0.02)  # which still counts it in full


@models
@pytest.mark.parametrize("maturities", [SHORT, (0.25,)])
def test_a_start_changes_nothing_without_a_penalty(model, maturities):
    quotes, options = surface(maturities=maturities, noise_bp=50), {"model": model, "prior": True}
    assert calibrate(*quotes, start=CALM, **options) == calibrate(*quotes, **options)


def test_a_penalty_pulls_towards_the_start_and_leaves_the_errors_as_wide():
    quotes = surface(maturities=SHORT, noise_bp=100)
    free = calibrate(*quotes, prior=True)
    held = calibrate(*quotes, prior=True, start=SPY, penalty=3)
    assert SPY.kappa < held.params.kappa < 0.6 * free.params.kappa
    assert held.std_errors["kappa"] / held.params.kappa > 0.5


@models
@pytest.mark.parametrize("weights", ["equal", "spread", "vega"])
def test_the_other_controls_hold(model, weights, route):
    quotes = surface(noise_bp=50)
    controls = {"fixed": {"kappa": 70}, "bounds": {"rho": [-0.4, 0]}, "weights": weights}
    options = FitSettings(prior=True, feller=True, **controls).options()
    fit = calibrate(*quotes, model=model, **with_spreads(quotes), **options, **route)
    plain = calibrate(*quotes, model=model, **with_spreads(quotes), feller=True, **controls)
    assert (fit.params.kappa, fit.std_errors["kappa"], fit.params.rho) == (70, 0, -0.4)
    assert 2 * fit.params.kappa * fit.params.theta >= fit.params.xi**2
    assert "rho" in fit.active_bounds and "kappa" not in fit.unidentified
    assert plain.rmse_bp - 0.1 < fit.rmse_bp < 1.3 * plain.rmse_bp


def test_a_heston_fit_without_the_prior_is_refused_as_the_start_of_one_with_it():
    with pytest.raises(ValueError, match="feller and prior"):
        calibrate(*surface(), model="heston++", prior=True, heston=calibrate(*surface()))


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([1, 3, 11]))
def test_any_surface_gets_finite_errors_and_heston_pp_is_no_worse(seed, outside, every):
    quotes = random_surface(np.random.default_rng(seed), outside=outside)[1]
    quotes = [column[:: min(every, len(column) // 5)] for column in quotes]
    heston, plus = (calibrate(*quotes, model=m, prior=True, **with_spreads(quotes)) for m in MODELS)
    assert plus.rmse_bp <= heston.rmse_bp
    for fit in heston, plus:
        assert fit.converged and np.isfinite(list(fit.std_errors.values())).all()
        assert fit.rmse_bp == pytest.approx(exact_rmse_bp(fit, *quotes), abs=1e-4)


@models
def test_a_true_break_shows_on_its_day(model):
    days = simulate_market()
    first = next(i for i, day in enumerate(days) if day.regime == "stressed")
    before, truth = days[first - 1].params.to_array(), days[first].params.to_array()
    fit = calibrate(build_surface(days[first].chain(), DEMO_RATE), model=model, prior=True)
    assert (fit.params.to_array() - before) / (truth - before) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("model", "file"), [("heston", "fits"), ("heston++", "fits_heston_pp")])
def test_it_costs_an_index_under_three_percent_of_its_rmse(shared, model, file):
    for best in pd.read_csv(shared / f"reference/{file}.csv").itertuples():
        fit = calibrate(*real_surface(shared, best.surface), model=model, prior=True)
        assert fit.rmse_bp < 1.03 * best.rmse_bp, best.surface


def test_a_stock_is_steady_through_its_earnings_which_are_found(shared):
    paths = (shared / "market/stocks/ABBV").iterdir()
    table = fit_table(surfaces(paths))
    steady, plain = (shares(table).xs(prior, level="prior") for prior in (True, False))
    assert steady[["on a bound", "network"]].to_numpy().tolist() == [[0, 1]] * 2
    assert steady["jump"].mean() < 0.1 < plain["jump"].mean()
    assert (steady["inside_spread"] > plain["inside_spread"]).all()
    assert earnings_found(table, stated=False).loc["ABBV"].tolist() == [15, 15, 0]


def test_a_surface_of_calls_alone_is_not_taken_for_ratios():
    table = build_surface(simulate_market(n_days=1)[0].chain(), DEMO_RATE).quotes[:6].copy()
    table["log_moneyness"] = np.linspace(0.6, 1.1, 6)
    assert calibrate(table, prior=True).n_quotes == 6
