"""Each control, against SciPy on the exact pricer."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.optimize import minimize
from scipy.stats import norm

from tests.calibration.surfaces import CALM, SPY, scipy_fit, surface
from vol_assets import HestonParams, build_surface, calibrate, heston_implied_vol
from vol_assets.calibration.settings import FitSettings
from vol_assets.market.demo import DEMO_RATE, simulate_market

PHI = [0.0002, 0.001, 0.001, 0.004, 0.006]


@pytest.fixture(params=["heston", "heston++"])
def model(request):
    return request.param


def noisy(model="heston"):
    return surface(noise_bp=30, phi=PHI if model == "heston++" else None)


def agrees(fit, theirs):
    params, rmse_bp = theirs
    assert fit.rmse_bp == pytest.approx(rmse_bp, abs=0.002 if fit.engine == "exact" else 0.06)
    rel = 1e-3 if fit.engine == "exact" else 5e-3  # the network has errors of its own
    assert fit.params.to_array() == pytest.approx(params.to_array(), rel=rel)


@pytest.mark.parametrize("fixed", [{"kappa": 2.2}, {"rho": -0.5, "v0": 0.02}, {"kappa": 70}])
def test_fixed_parameters(fixed, model, route):
    quotes = noisy(model)
    fit = calibrate(*quotes, model=model, fixed=fixed, **route)
    agrees(fit, scipy_fit(quotes, fixed=fixed, displaced=model == "heston++"))
    for name, value in fixed.items():
        assert (getattr(fit.params, name), fit.std_errors[name]) == (value, 0)
        assert name not in fit.active_bounds


@pytest.mark.parametrize("fixed", [{"kappa": 0}, {"xi": 0}, {"v0": 0}, {"rho": -1}])
def test_a_parameter_may_be_fixed_at_the_end_of_its_range(fixed):
    quotes = surface(z=(-2.5, 0.2))
    fit = calibrate(*quotes, fixed=fixed)
    assert all(getattr(fit.params, name) == value for name, value in fixed.items())
    error = heston_implied_vol(fit.params, *quotes[:2]) - quotes[2]
    assert fit.rmse_bp == pytest.approx(np.sqrt(np.mean(error**2)) * 1e4, abs=1e-3)


def test_with_every_parameter_fixed_only_the_displacement_is_fitted(route):
    fit = calibrate(*surface(phi=PHI), model="heston++", fixed=asdict(SPY), **route)
    assert fit.params == SPY
    assert fit.phi == pytest.approx(PHI, abs=2e-5)


def test_bounds(model, route):
    quotes, bounds = noisy(model), {"xi": (0.1, 1.1), "kappa": (4, 9), "rho": (-0.95, 0)}
    fit = calibrate(*quotes, model=model, bounds=bounds, **route)
    agrees(fit, scipy_fit(quotes, bounds=bounds, displaced=model == "heston++"))
    assert (fit.params.xi, fit.params.kappa, fit.active_bounds[:2]) == (1.1, 4, ("kappa", "xi"))
    assert fit.engine == fit.requested_engine  # the user's bound is not the network's edge


def test_bounds_that_are_open_or_not_reached_change_nothing():
    bounds = {"xi": (0, np.inf), "kappa": (None, 20), "rho": [-1, None]}
    free = calibrate(*noisy()).params.to_array()
    assert calibrate(*noisy(), bounds=bounds).params.to_array() == pytest.approx(free, rel=1e-3)


def test_a_bound_of_minus_one_on_rho_still_prices_every_call():
    """At ρ = −1 the spot has a highest value. The nodes lie short of the farthest calls."""
    rng = np.random.default_rng(0)
    maturity = rng.uniform(0.05, 2, 300)
    k = rng.uniform(-0.4, 0.2, 300) * np.sqrt(maturity)
    vol = heston_implied_vol(SPY, k, maturity)
    fit = calibrate(k, maturity, vol, fixed={"rho": -1})
    assert np.isfinite(fit.implied_vol(k, maturity)).all()


@pytest.mark.parametrize("fixed", [{}, {"xi": 1.0}, {"kappa": 3.0, "theta": 0.05}])
def test_the_feller_condition(fixed, model, route):
    k, maturity, vol = quotes = noisy(model)
    steps = 5 * (model == "heston++")

    def rmse_bp(x):
        params = HestonParams(*np.exp(x[:3]), x[3], np.exp(x[4]))
        phi = np.repeat(np.cumsum(x[5:]), 15) / 100 if steps else None
        error = heston_implied_vol(params, k, maturity, displacement=phi) - vol
        return np.sqrt(np.mean(error**2)) * 1e4

    limits = [
        (np.log(fixed[name]),) * 2 if name in fixed else (-7, 4)
        for name in ("kappa", "theta", "xi")
    ]
    theirs = minimize(
        lambda x: rmse_bp(x) / 1000,
        [*np.log([fixed.get("kappa", 10), 0.05, 0.5]), -0.7, -4] + [0.01] * steps,
        method="SLSQP",
        bounds=[*limits, (-1, 0), (-9, 0)] + [(0, 2)] * steps,
        constraints={"type": "ineq", "fun": lambda x: np.log(2) + x[0] + x[1] - 2 * x[2]},
        options={"ftol": 1e-13, "maxiter": 300},
    )
    fit = calibrate(*quotes, model=model, feller=True, fixed=fixed, **route)
    assert fit.rmse_bp == pytest.approx(rmse_bp(theirs.x), abs=0.002 if fit.audited else 0.06)
    assert 2 * fit.params.kappa * fit.params.theta >= fit.params.xi**2
    assert "feller" in fit.active_bounds


def test_the_feller_condition_leaves_a_fit_that_meets_it():
    truth = replace(SPY, xi=0.5)
    fit = calibrate(*surface(truth), feller=True, engine="exact")
    assert fit.params.to_array() == pytest.approx(truth.to_array(), rel=1e-6)
    assert fit.active_bounds == ()


@pytest.mark.parametrize("kind", ["array", "spread", "vega"])
def test_weights(kind, model, route):
    k, maturity, vol = quotes = noisy(model)
    half = np.random.default_rng(1).uniform(0.001, 0.004, len(k))
    deviation = vol * np.sqrt(maturity)
    vega = norm.pdf(deviation / 2 - k / deviation) * np.sqrt(maturity)
    weights = {"array": half, "spread": half**-2, "vega": vega}[kind]
    given = {"weights": half if kind == "array" else kind}
    fit = calibrate(*quotes, model=model, bid_vol=vol - half, ask_vol=vol + half, **given, **route)
    agrees(fit, scipy_fit(quotes, weights, displaced=model == "heston++"))


@pytest.mark.parametrize("width", [0, 1e-7, -0.001, np.nan])
def test_a_locked_quote_does_not_take_over_a_fit_weighted_by_spread(width):
    k, maturity, vol = surface()
    vol[20] += 0.01
    ask = vol + np.where(np.arange(75) == 20, width, 0.004)
    fit = calibrate(k, maturity, vol, weights="spread", bid_vol=vol, ask_vol=ask)
    assert vol[20] - fit.implied_vol(k[20], maturity[20]) > 0.004


def test_quotes_that_are_all_locked_weigh_the_same():
    k, maturity, vol = noisy()
    fit = calibrate(k, maturity, vol, weights="spread", bid_vol=vol, ask_vol=vol)
    assert fit.params == calibrate(k, maturity, vol).params


def test_the_penalty(model, route):
    quotes, displaced = noisy(model), model == "heston++"
    start = replace(SPY, kappa=6, xi=2, rho=-0.6)

    def x(p):
        return np.array([*np.log([p.kappa, p.theta, p.xi, p.v0]), np.arctanh(0.99 * p.rho)])

    free, rmse_bp = scipy_fit(quotes, displaced=displaced)
    theirs = scipy_fit(
        quotes, extra=lambda p: 0.5**0.5 * rmse_bp * 1e-4 * (x(p) - x(start)), displaced=displaced
    )
    fit = calibrate(*quotes, model=model, start=start, penalty=0.5, **route)
    agrees(fit, theirs)
    assert 1.05 * free.kappa < fit.params.kappa < start.kappa


def test_the_penalty_lets_a_true_break_show_on_its_day():
    days = simulate_market()
    first = next(i for i, day in enumerate(days) if day.regime == "stressed")
    before, truth = days[first - 1].params.to_array(), days[first].params.to_array()
    day = build_surface(days[first].chain(), DEMO_RATE)
    for model in ("heston", "heston++"):
        fit = calibrate(day, model=model, start=before, penalty=0.3)
        assert (fit.params.to_array() - before) / (truth - before) == pytest.approx(1, abs=0.1)


def test_the_penalty_steadies_what_the_quotes_hold_loosely():
    days = [surface(maturities=(0.04, 0.08, 0.12), noise_bp=60, seed=seed) for seed in range(20)]

    def daily_moves(penalty):
        fits = [SPY]
        for day in days:
            fits.append(calibrate(*day, start=fits[-1], penalty=penalty).params)
        return np.abs(np.diff(np.log([fit.kappa for fit in fits]))).mean()

    assert daily_moves(0.1) < 0.2 * daily_moves(0)


def test_settings_are_calibrates_own_controls():
    text = '{"fixed": {"kappa": 3}, "bounds": {"xi": [0.1, 1]}, "weights": "vega", "penalty": 0.1}'
    controls = {"fixed": {"kappa": 3}, "bounds": {"xi": (0.1, 1)}, "weights": "vega"}
    options = FitSettings.model_validate_json(text).options()
    assert calibrate(*noisy(), start=CALM, **options) == calibrate(
        *noisy(), start=CALM, penalty=0.1, **controls
    )
    assert calibrate(*noisy(), **FitSettings().options()) == calibrate(*noisy())


@pytest.mark.parametrize(
    ("controls", "cause"),
    [
        ({"fixed": {"sigma": 1}}, "names 'sigma': the parameters are kappa"),
        ({"fixed": {"rho": -70}}, "from -1 to 1"),
        ({"fixed": {"xi": np.nan}}, "finite"),
        ({"fixed": {"v0": 0, "theta": 0}}, "zero for ever"),
        ({"fixed": {"xi": 4}, "bounds": {"xi": [0, 3]}}, "outside its bounds"),
        ({"bounds": {"xi": [3, 1]}}, "from low to high"),
        ({"bounds": {"xi": [3]}}, "a pair"),
        ({"bounds": {"kappa": [-1, 3]}}, "at least 0"),
        ({"fixed": {"kappa": 1, "theta": 0.04, "xi": 1}, "feller": True}, "Feller"),
        ({"weights": "delta"}, "'equal', 'spread'"),
        ({"penalty": -1}, "penalty"),
    ],
)
def test_bad_controls_are_refused_by_name(controls, cause):
    with pytest.raises(ValueError, match=cause):
        calibrate(*surface(), **controls)
    with pytest.raises(ValidationError, match=cause):
        FitSettings(**controls)


def test_weights_by_spread_need_a_spread():
    with pytest.raises(ValueError, match="needs a Surface, or bid_vol and ask_vol"):
        calibrate(*surface(), weights="spread")
