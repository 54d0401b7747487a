import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

from benchmarks.robustness import shortfalls
from vol_assets import HestonParams, Surrogate, calibrate, heston_implied_vol
from vol_assets.calibration.engines import EXACT, evaluate, to_x
from vol_assets.calibration.quotes import prepare_quotes
from vol_assets.surrogate.weights import Layer

SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)
CALM = HestonParams(kappa=2, theta=0.05, xi=1, rho=-0.7, v0=0.03)
ROUTES = {"unaudited": {"audit": False}, "audited": {}, "exact": {"engine": "exact"}}


@pytest.fixture(params=ROUTES)
def route(request):
    return ROUTES[request.param]


def surface(p=SPY, maturities=(0.05, 0.15, 0.4, 1, 2), noise_bp=0, seed=0, z=(-2.5, 1.2)):
    maturity = np.repeat(maturities, 15)
    k = np.tile(np.linspace(*z, 15), len(maturities)) * np.sqrt(p.v0 * maturity)
    noise = np.random.default_rng(seed).normal(0, noise_bp * 1e-4, len(k))
    return k, maturity, heston_implied_vol(p, k, maturity) + noise


def exact_rmse_bp(params, k, maturity, vol):
    return np.sqrt(np.mean((heston_implied_vol(params, k, maturity) - vol) ** 2)) * 1e4


def real_surface(shared, name):
    table = pd.read_csv(shared / f"reference/surfaces/{name}.csv")
    return table["log_moneyness"], table["days"] / 365, table["implied_vol"]


def test_real_surfaces_reach_their_best_fits(shared, route):
    for best in pd.read_csv(shared / "reference/fits.csv").itertuples():
        quotes = real_surface(shared, best.surface)
        fit = calibrate(*quotes, **route)
        assert exact_rmse_bp(fit.params, *quotes) == pytest.approx(best.rmse_bp, abs=0.002)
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
    squared_error = (
        len(dax) * (exact_rmse_bp(fit.params, k, maturity, dax["implied_vol"]) / 100) ** 2
    )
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


def test_weighted_fit_agrees_with_scipy(route):
    k, maturity, vol = surface(noise_bp=30)
    weights = np.random.default_rng(1).uniform(0.1, 9, len(k))
    theirs = least_squares(
        lambda p: np.sqrt(weights) * (heston_implied_vol(HestonParams(*p), k, maturity) - vol),
        SPY.to_array(),
        x_scale="jac",
        gtol=1e-14,
        ftol=1e-14,
    )
    fit = calibrate(k, maturity, vol, weights=weights, **route)
    assert fit.params.to_array() == pytest.approx(theirs.x, rel=1e-3)
    assert fit.rmse_bp == pytest.approx(np.sqrt(2 * theirs.cost / weights.sum()) * 1e4, abs=0.02)


def test_a_quote_of_zero_weight_is_left_out(route):
    k, maturity, vol = surface()
    vol[3] = 0.9
    fit = calibrate(k, maturity, vol, weights=np.arange(len(k)) != 3, **route)
    assert (fit.n_quotes, fit.rmse_bp < 0.1) == (len(k) - 1, True)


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


def test_standard_errors_match_the_scatter_of_repeated_fits():
    fits = [calibrate(*surface(noise_bp=20, seed=seed), audit=False) for seed in range(300)]
    scatter = np.std([fit.params.to_array() for fit in fits], axis=0)
    stated = np.mean([list(fit.std_errors.values()) for fit in fits], axis=0)
    assert stated == pytest.approx(scatter, rel=0.15)


@pytest.mark.parametrize("outside", [False, True])
def test_random_noisy_surfaces_end_at_the_best_fit(outside):
    assert shortfalls(60, seed=7, outside=outside)["excess_bp"].max(skipna=False) < 0.1


def test_an_audited_rmse_is_the_exact_pricers():
    quotes = surface(noise_bp=20)
    fit = calibrate(*quotes)
    assert (fit.engine, fit.audited, fit.fallback_reason) == ("surrogate", True, None)
    assert fit.rmse_bp == pytest.approx(exact_rmse_bp(fit.params, *quotes), abs=1e-7)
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


def test_a_single_expiry(route):
    k, _, vol = surface(maturities=(0.25,), noise_bp=5)
    fit = calibrate(k, 0.25, vol, **route)
    assert fit.rmse_bp < 6
    assert {"kappa", "theta"} <= set(fit.unidentified)
    assert ((EXACT.low <= fit.params.to_array()) & (fit.params.to_array() <= EXACT.high)).all()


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
    quotes = prepare_quotes([-0.1, 0, 0.1, 0, 0.1], [1, 1, 1, 50, 50], np.full(5, 0.2))
    hopeless = evaluate(EXACT, quotes, to_x(np.array([1, 10, 1e-4, 0, 10.0])))
    assert np.isnan(hopeless.vols).any()
    assert hopeless.rmse == np.inf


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
    ],
)
def test_bad_input_is_refused_by_name(quotes, options, cause):
    with pytest.raises(ValueError, match=cause):
        calibrate(*quotes(), **options)
