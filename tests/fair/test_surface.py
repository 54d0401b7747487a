import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.integrate import simpson
from scipy.optimize import brentq
from scipy.stats import norm

from tests.fair.quotes import quotes_from
from vol_assets import (
    HestonParams,
    black_delta,
    black_price,
    build_surface,
    heston_implied_vol,
    local_vol,
)
from vol_assets.fair import spline
from vol_assets.fair.distribution import Distribution
from vol_assets.fair.fit import fit_distribution, fit_fair_surface
from vol_assets.fair.metrics import METRIC_NAMES, TENOR_DAYS, constant_maturity_metrics
from vol_assets.market.demo import DEMO_RATE, simulate_market

PARAMS = HestonParams(2, 0.06, 0.6, -0.7, 0.03)
EVERYWHERE = [1e-4, 0.02, 0.13, 0.7, 3.0, 20.0]  # before, between and after the expiries


@pytest.fixture(scope="module")
def surface():
    return build_surface(simulate_market()[0].chain(), DEMO_RATE)


@pytest.fixture(scope="module")
def fair(surface):
    """The demo's carry, under Heston's own smiles."""
    days = [14, 28, 35, 63, 91, 150, 182, 270]
    quotes = quotes_from(partial(heston_implied_vol, PARAMS), days, 61, (-6, 2.5))
    return replace(fit_fair_surface(surface), distribution=fit_distribution(quotes))


def test_the_figures_are_those_of_its_own_vols(surface):
    fair, quotes = fit_fair_surface(surface), surface.quotes
    vol = fair.implied_vol(surface.log_moneyness, surface.maturity)
    assert fair.rmse_bp == pytest.approx(1e4 * np.sqrt(np.mean((vol - surface.implied_vol) ** 2)))
    assert fair.inside_spread == np.mean((quotes["bid_vol"] <= vol) & (vol <= quotes["ask_vol"]))
    assert fair.forward(surface.maturity) == pytest.approx(quotes["forward"].to_numpy())
    assert pickle.loads(pickle.dumps(fair)).implied_vol(0.1, 0.5) == fair.implied_vol(0.1, 0.5)


@pytest.mark.parametrize("t", EVERYWHERE)
def test_the_density_has_mass_one_and_gives_the_forward_and_the_prices(fair, t):
    deviation = fair.implied_vol(0, t) * t**0.5
    k = (deviation * np.sinh(np.linspace(-6, 5, 4001))).clip(-45, 45)
    k = np.unique(k)
    density, strike = fair.density(k, t), np.exp(-deviation)
    assert simpson(density, x=k) == pytest.approx(1, abs=1e-6)
    assert simpson(density * np.exp(k), x=k) == pytest.approx(1, abs=1e-6)
    put = black_price(1, strike, t, fair.implied_vol(-deviation, t), False)
    assert simpson(density * np.maximum(strike - np.exp(k), 0), x=k) == pytest.approx(put, 1e-4)


@pytest.mark.parametrize("t", EVERYWHERE)
def test_the_local_vol_is_dupires_of_the_implied_vols_far_into_the_tails(fair, t):
    k = np.array([-25, -14, -3, -1, 0, 1, 2.5, 7, 12]) * fair.implied_vol(0, t) * t**0.5
    assert fair.local_vol(k, t) == pytest.approx(local_vol(fair.implied_vol, k, t), rel=2e-3)


def test_vols_exist_at_any_strike_and_maturity_and_keep_to_lees_bound(fair):
    k, t = np.linspace(-20, 20, 81), np.geomspace(1e-9, 100, 23)[:, None]
    vol = fair.implied_vol(k, t)
    assert vol.shape == (23, 81) and (vol > 0).all()
    assert np.isfinite([vol, fair.density(k, t), fair.local_vol(k, t)]).all()
    assert (np.abs(np.diff(vol[:20] ** 2 * t[:20]) / np.diff(k)) < 2).all()
    assert vol[0, 40] == pytest.approx(fair.implied_vol(0, 14 / 365), rel=0.02)


def test_european_prices_keep_put_call_parity(fair):
    strike, t = fair.spot * np.array([0.3, 0.9, 1.1, 3.0]), np.array([[0.1], [5.0]])
    calls, puts = (fair.european_price(strike, t, is_call) for is_call in (True, False))
    assert calls - puts == pytest.approx(fair.discount(t) * (fair.forward(t) - strike))
    vol = fair.implied_vol(np.log(strike / fair.forward(t)), t)
    black = fair.discount(t) * black_price(fair.forward(t), strike, t, vol, False)
    assert puts == pytest.approx(black)


def test_a_number_gives_a_number_and_nothing_gives_nothing(fair):
    for read in fair.implied_vol, fair.density, fair.local_vol:
        assert isinstance(read(0, 1), float)
        assert read([], 1).shape == (0,)


@pytest.mark.parametrize(
    ("k", "t", "cause"),
    [
        (0.0, 0.0, "maturity must be"),
        (np.nan, 1.0, "log_moneyness must be finite"),
        ([450.0, 500.0], 1.0, "not strikes"),
        ([0.9, 1.0, 1.1], 1.0, "strike / forward"),
        (0.0, np.timedelta64(30, "D"), "in years"),
    ],
)
def test_bad_input_is_refused_with_its_cause(fair, k, t, cause):
    with pytest.raises(ValueError, match=cause):
        fair.implied_vol(k, t)


def test_only_a_surface_is_fitted():
    with pytest.raises(TypeError, match="build_surface"):
        fit_fair_surface(simulate_market()[0].chain())


def test_the_metrics_are_hestons_own_and_missing_outside_the_expiries(fair):
    table = dict(zip(TENOR_DAYS, constant_maturity_metrics(fair), strict=True))
    assert np.isnan([table.pop(7), table.pop(365)]).all()
    for days, row in table.items():
        t, found = days / 365, dict(zip(METRIC_NAMES, row, strict=True))

        def vol_at(delta, t=t):
            def gap(k):
                return black_delta(1, np.exp(k), t, heston_implied_vol(PARAMS, k, t), True) - delta

            return heston_implied_vol(PARAMS, brentq(gap, -0.5, 0.3), t)

        atm, call, put = heston_implied_vol(PARAMS, 0, t), vol_at(0.25), vol_at(0.75)
        decay = -np.expm1(-PARAMS.kappa * t) / (PARAMS.kappa * t)
        expected = {
            "forward": fair.forward(t),
            "atm_vol": atm,
            "risk_reversal_25": call - put,
            "butterfly_25": (call + put) / 2 - atm,
            "variance_swap_vol": np.sqrt(PARAMS.theta + (PARAMS.v0 - PARAMS.theta) * decay),
        }
        assert found == pytest.approx(expected, abs=3e-4)


def test_stored_coefficients_keep_their_meaning():
    """Stored surfaces hold only coefficients, so changing the knots needs a migration."""
    assert (spline.SIZE, spline.EDGE) == (41, 4.5)
    z = 4.5 * np.sinh(1.3 * np.linspace(-1, 1, 37)) / np.sinh(1.3)
    assert pytest.approx(z) == spline.KNOTS
    bachelier = Distribution(np.ones(1), np.full((1, spline.SIZE), 0.1))
    put = np.exp(bachelier.at(np.log([0.9]), np.ones(1)).log_price)
    assert put == pytest.approx(0.1 * (norm.pdf(-1) - norm.cdf(-1)))
