import json
import pickle
import subprocess
import sys
from dataclasses import asdict, replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from benchmarks.robustness import shortfalls
from tests.calibration.surfaces import CALM, SPY, exact_rmse_bp, real_surface, surface
from vol_assets import Surrogate, build_surface, calibrate, heston_implied_vol
from vol_assets.calibration.controls import search_region, to_x
from vol_assets.calibration.engines import evaluate, exact_problem
from vol_assets.calibration.quotes import read_market
from vol_assets.market.demo import DEMO_RATE, demo_chains
from vol_assets.pricing.params import LOWER, UPPER
from vol_assets.surrogate.weights import Layer


def test_real_surfaces_reach_their_best_fits(shared, route):
    for best in pd.read_csv(shared / "reference/fits.csv").itertuples():
        quotes = real_surface(shared, best.surface)
        fit = calibrate(*quotes, **route)
        assert exact_rmse_bp(fit, *quotes) == pytest.approx(best.rmse_bp, abs=0.002)
        assert fit.rmse_bp == pytest.approx(best.rmse_bp, abs=0.1)
        assert (fit.n_quotes, fit.converged, fit.unidentified) == (best.n_quotes, True, ())
        # At the crash's vols the network's worst quote is near the audit's limit, on either side.
        failed_audit = best.surface == "spy_2020-03-16" and (fit.audit_gap_bp or 0) > 1
        assert fit.engine == ("exact" if failed_audit else fit.requested_engine)


def test_a_calm_start_does_not_hold_back_a_crash(shared, route):
    fit = calibrate(*real_surface(shared, "spy_2020-03-16"), start=CALM, **route)
    assert fit.rmse_bp == pytest.approx(578.025, abs=0.1)


def test_the_published_dax_fit(shared, route):
    dax = pd.read_csv(shared / "reference/dax_2002_07_05.csv")
    published = json.loads((shared / "reference/dax_2002_expected.json").read_text())["published"]
    maturity = dax["days_quantlib"] / 365
    k = np.log(dax["strike"] / dax["spot"]) - dax["zero_rate_quantlib"] * maturity
    fit = calibrate(k, maturity, dax["implied_vol"], **route)
    squared_error = len(dax) * (exact_rmse_bp(fit, k, maturity, dax["implied_vol"]) / 100) ** 2
    assert squared_error == pytest.approx(published["sse_vol_points_squared"], abs=0.05)


def test_recovery_is_near_exact_on_an_engines_own_quotes():
    k, maturity, vol = surface()
    own = calibrate(k, maturity, Surrogate.load().implied_vol(SPY, k, maturity), audit=False)
    exact = calibrate(k, maturity, vol, engine="exact")
    assert own.params.to_array() == pytest.approx(SPY.to_array(), rel=2e-5)
    assert exact.params.to_array() == pytest.approx(SPY.to_array(), rel=1e-8)


def test_recovery_is_within_model_error_on_exact_quotes():
    fit = calibrate(*surface(), audit=False)
    assert (fit.engine, fit.audited) == ("surrogate", False)
    assert fit.params.to_array() == pytest.approx(SPY.to_array(), rel=1e-3)


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("value", [0.9, np.nan, -np.inf, 450])
def test_a_quote_of_zero_weight_is_left_out_whatever_it_holds(column, value):
    fit = calibrate(*spoilt(column, value), weights=np.arange(75) != 7)
    assert (fit.n_quotes, fit.rmse_bp < 0.1) == (74, True)


def test_unsigned_integers_are_read_as_numbers():
    k, maturity, vol = surface(maturities=(1, 2, 3))
    weights = np.tile([200, 100, 250], 15)
    unsigned = calibrate(k, maturity.astype(np.uint8), vol, weights=weights.astype(np.uint8))
    assert unsigned == calibrate(k, maturity, vol, weights=weights * 1.0)


@pytest.mark.parametrize(
    "form",
    [list, tuple, np.array, lambda _: asdict(SPY), lambda _: pd.Series(asdict(SPY)).sort_index()],
)
def test_a_start_may_be_a_list_an_array_or_named_values(form):
    quotes = surface(maturities=(0.25,), noise_bp=5)
    assert calibrate(*quotes, start=form(SPY.to_array())) == calibrate(*quotes, start=SPY)


def test_a_surface_gives_its_arrays_fit_and_its_errors_by_expiry():
    day = build_surface(next(demo_chains()), DEMO_RATE)
    fit, quotes = calibrate(day, fixed={"kappa": 9}), day.quotes
    arrays = day.log_moneyness, day.maturity, day.implied_vol
    assert fit == calibrate(*arrays, fixed={"kappa": 9})
    assert calibrate(*arrays).inside_spread is None

    model = heston_implied_vol(fit.params, day.log_moneyness, day.maturity)
    error = (model - quotes["implied_vol"]) * 1e4
    inside = (quotes["bid_vol"] <= model) & (model <= quotes["ask_vol"])
    assert 0 < fit.inside_spread == inside.mean() < 1
    by_expiry = pd.DataFrame({"bias_bp": error, "rmse_bp": error**2, "inside_spread": inside})
    expected = by_expiry.groupby(quotes["expiry"]).mean().eval("rmse_bp = rmse_bp ** 0.5")
    table = fit.expiry_errors.set_index("expiry")
    pd.testing.assert_frame_equal(table[expected.columns], expected, atol=1e-5)
    assert table["n_quotes"].sum() == fit.n_quotes


def test_a_fit_is_plain_data_that_later_edits_of_its_quotes_leave_alone():
    quotes = surface(noise_bp=20)
    fit, expected = calibrate(*quotes), asdict(calibrate(*quotes))
    for column in quotes:
        column[:] = 0.5
    assert asdict(pickle.loads(pickle.dumps(fit))) == expected
    assert json.loads(json.dumps(expected))["std_errors"] == fit.std_errors


def test_load_kernels_leaves_no_kernel_for_a_fit_to_load():
    script = """
from numba.core.dispatcher import Dispatcher
from tests.calibration.surfaces import CALM, ROUTES, surface
from vol_assets.calibration.fit import calibrate, load_kernels
quotes = surface(noise_bp=20, strikes=50)
quotes[2][:50] += 0.02  # a misfit, for the jackknife
load_kernels()
Dispatcher._compile_for_args = None
for route in ROUTES.values():
    fit = calibrate(*quotes, model="heston++", feller=True, start=CALM, penalty=1, **route)
    fit.to_row(), fit.expiry_errors, calibrate(*quotes, model="heston++", prior=True).to_row()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_order_of_the_quotes_makes_no_difference(route):
    quotes = np.array(surface(noise_bp=20))
    shuffled = np.random.default_rng(0).permutation(quotes, axis=1)
    assert calibrate(*shuffled, **route) == calibrate(*quotes, **route)


def test_every_quote_with_its_own_maturity(route):
    rng = np.random.default_rng(0)
    maturity = rng.uniform(0.05, 2, 120)
    k = rng.uniform(-0.3, 0.1, 120) * np.sqrt(maturity)
    fit = calibrate(k, maturity, heston_implied_vol(SPY, k, maturity), **route)
    assert fit.params.to_array() == pytest.approx(SPY.to_array(), rel=1e-3)


@pytest.mark.parametrize("outside", [False, True])
def test_random_noisy_surfaces_end_at_the_best_fit(outside):
    assert shortfalls(30, seed=7, outside=outside)["excess_bp"].max(skipna=False) < 0.1


@pytest.mark.parametrize("strikes", [15, 150])
def test_an_audited_rmse_is_the_exact_pricers(strikes):
    quotes = surface(noise_bp=20, strikes=strikes)
    fit = calibrate(*quotes)
    assert (fit.engine, fit.audited, fit.fallback_reason) == ("surrogate", True, None)
    assert fit.rmse_bp == pytest.approx(exact_rmse_bp(fit, *quotes), abs=1e-7)
    vols = Surrogate.load().implied_vol(fit.params, *quotes[:2])
    gap = np.abs(vols - heston_implied_vol(fit.params, *quotes[:2])).max() * 1e4
    assert fit.audit_gap_bp == pytest.approx(gap, abs=0.005)


@pytest.mark.parametrize(("bias", "reason"), [(5e-3, "differ by"), (1.5e-4, "better fit nearby")])
def test_the_audit_catches_a_wrong_network(bias, reason):
    weights = Surrogate.load().weights
    head = weights.layers[-1].decode().copy()
    head[-1, 0] += bias
    wrong = Surrogate(
        weights.model_copy(update={"layers": [*weights.layers[:-1], Layer.encode(head)]})
    )
    fit = calibrate(*surface(), surrogate=wrong)
    assert (fit.requested_engine, fit.engine) == ("surrogate", "exact")
    assert reason in fit.fallback_reason
    assert fit.params.to_array() == pytest.approx(SPY.to_array(), rel=1e-6)


@pytest.mark.parametrize("audit", [True, False])
@pytest.mark.parametrize(
    ("quotes", "reason"),
    [
        (lambda: surface(replace(SPY, xi=8.0)), "edge of the network's domain"),
        (lambda: surface(replace(SPY, rho=0.8)), "edge of the network's domain"),
        (lambda: surface(maturities=(1 / 365, 0.5, 1)), "maturity is outside"),
        (lambda: surface(maturities=(0.1, 1, 8)), "maturity is outside"),
        (lambda: surface(z=(-14, 1)), "strike is outside"),
    ],
)
def test_nothing_is_extrapolated(quotes, reason, audit):
    fit = calibrate(*quotes(), audit=audit)
    assert (fit.engine, fit.audited) == ("exact", True)
    assert reason in fit.fallback_reason
    assert fit.rmse_bp < 1e-4


def test_a_flat_surface(route):
    k, maturity, _ = surface()
    fit = calibrate(k, maturity, np.full(len(k), 0.2), **route)
    assert fit.rmse_bp < 0.01
    assert {"kappa", "rho"} <= set(fit.unidentified)
    assert fit.std_errors["kappa"] == np.inf
    assert fit.params.v0 == pytest.approx(0.04, rel=1e-3)


@pytest.mark.parametrize("model", ["heston", "heston++"])
def test_flat_quotes_with_thousands_of_maturities(model):
    rng = np.random.default_rng(0)
    maturity = rng.uniform(0.05, 2, 4000)
    k = rng.uniform(-0.3, 0.1, 4000) * np.sqrt(maturity)
    fit = calibrate(k, maturity, np.full(4000, 0.2), model=model)
    assert fit.rmse_bp < 0.001
    assert fit.evaluations < 10
    assert fit.displacement(2.0) == 0


def test_a_single_expiry(route):
    k, _, vol = surface(maturities=(0.25,), noise_bp=5)
    fit = calibrate(k, 0.25, vol, **route)
    assert fit.rmse_bp < 6
    assert {"kappa", "theta"} <= set(fit.unidentified)
    assert ((fit.params.to_array() >= LOWER) & (fit.params.to_array() <= UPPER)).all()


def test_a_single_expiry_does_not_jump_from_day_to_day(route):
    params = SPY
    for day in range(8):
        fit = calibrate(*surface(maturities=(0.25,), noise_bp=5, seed=day), start=params, **route)
        params = fit.params
        assert params.to_array() == pytest.approx(SPY.to_array(), rel=0.05)
        assert (fit.active_bounds, fit.unidentified[:2]) == ((), ("kappa", "theta"))


def test_a_single_expiry_leaves_a_start_that_it_rejects(route):
    quotes = surface(maturities=(0.25,), noise_bp=5)
    assert calibrate(*quotes, start=replace(SPY, theta=0.9), **route).rmse_bp < 6


def test_a_skew_too_steep_reports_its_bound(route):
    fit = calibrate(*surface(replace(SPY, rho=-1.0, xi=0.3), z=(-2.5, 0.8)), **route)
    assert fit.active_bounds == ("rho",)
    assert fit.params.rho == pytest.approx(-0.999)


def test_a_quote_that_fails_to_price_is_never_free():
    quotes = read_market([-0.1, 0, 0.1, 0, 0.1], [1, 1, 1, 50, 50], np.full(5, 0.2)).quotes
    exact = exact_problem(search_region("heston", None, None, feller=False))
    hopeless = evaluate(exact, quotes, to_x(np.array([1, 10, 1e-4, 0, 10.0])), True)
    assert np.isnan(hopeless.rows[0]).any()
    assert hopeless.rmse == np.inf


def as_ratios(quotes):
    return np.exp(quotes[0]), *quotes[1:]


def spoilt(column, value):
    quotes = list(surface())
    quotes[column][7] = value
    return quotes


@pytest.mark.parametrize(
    ("quotes", "options", "cause"),
    [
        (lambda: spoilt(0, np.nan), {}, "log_moneyness must be finite, got nan at position 7"),
        (lambda: spoilt(1, 0), {}, "maturity must be finite and above 0"),
        (lambda: spoilt(2, np.nan), {}, "implied_vol must be finite"),
        (lambda: spoilt(2, -0.2), {}, "implied_vol .* got -0.2"),
        (lambda: spoilt(1, 365), {}, "years, not days"),
        (lambda: spoilt(0, 450), {}, "not strikes"),
        (lambda: (np.linspace(0.8, 1.2, 9), 1.0, [0.2] * 9), {}, "or strike / forward"),
        (lambda: (np.zeros(5), np.timedelta64(30, "D"), [0.2] * 5), {}, "with time in years"),
        (lambda: (np.zeros(5), timedelta(30), [0.2] * 5), {}, "maturity must be numbers"),
        (lambda: (*surface()[:2], np.ma.masked_less(surface()[2], 0.2)), {}, "masked"),
        (lambda: (*surface()[:2], surface()[2] * 100), {}, "percent"),
        (lambda: (*surface()[:2], surface()[2][:-1]), {}, "mismatched lengths"),
        (lambda: [column[:4] for column in surface()], {}, "too few quotes"),
        (lambda: np.ones((3, 1_000_001)), {}, "too many quotes"),
        (surface, {"weights": np.zeros(75)}, "too few quotes"),
        (surface, {"weights": -np.ones(75)}, "weights must be"),
        (surface, {"engine": "fft"}, "engine must be"),
        (surface, {"model": "bates"}, "model must be"),
        (surface, {"start": [2, 0.05, 1]}, "must be the numbers"),
        (lambda: spoilt(2, np.nan), {"weights": np.arange(75) != 3}, "nan at position 7"),
        (lambda: as_ratios(surface()), {}, "or strike / forward"),
        (lambda: as_ratios(surface(z=(-2.5, -0.1))), {}, "or strike / forward"),
        (lambda: as_ratios(surface(z=(-9, 3))), {}, "or strike / forward"),
        (lambda: surface()[:1], {}, "give a Surface, or the three arrays"),
    ],
)
def test_bad_input_is_refused_by_name(quotes, options, cause):
    with pytest.raises(ValueError, match=cause):
        calibrate(*quotes(), **options)
