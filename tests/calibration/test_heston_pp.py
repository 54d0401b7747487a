import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.robustness import random_surface
from tests.calibration.surfaces import MATURITIES, SPY, exact_rmse_bp, real_surface, surface
from vol_assets import (
    HestonParams,
    Surrogate,
    build_surface,
    calibrate,
    heston_implied_vol,
    read_chain,
)
from vol_assets.surrogate.weights import Layer

PHI = np.array([0.0002, 0.003, 0.003, 0.004, 0.008])  # with an event before the second expiry


def test_real_surfaces_reach_the_best_fits_known(shared, route):
    for best in pd.read_csv(shared / "reference/fits_heston_pp.csv").itertuples():
        quotes = real_surface(shared, best.surface)
        fit = calibrate(*quotes, model="heston++", **route)
        assert exact_rmse_bp(fit, *quotes) < best.rmse_bp + 0.05
        assert fit.converged
        assert (fit.params.rho == -1) == (best.rho == -1) == ("rho" in fit.active_bounds)


def test_the_network_finishes_most_real_days(shared):
    chains = map(read_chain, sorted((shared / "market/history").iterdir())[::3])
    fits = [calibrate(build_surface(chain, 0.04), model="heston++") for chain in chains]
    assert sum(fit.engine == "surrogate" for fit in fits) >= 3


def test_known_parameters_and_displacement_are_recovered(route):
    fit = calibrate(*surface(phi=PHI), model="heston++", **route)
    close = 1e-6 if fit.engine == "exact" else 5e-3
    assert (fit.model, fit.knots) == ("heston++", MATURITIES)
    # With no noise to hide it, the audit may see a gain in the network's own small error.
    assert fit.engine == fit.requested_engine or "better fit nearby" in fit.fallback_reason
    assert fit.params.to_array() == pytest.approx(SPY.to_array(), rel=close)
    assert fit.displacement(MATURITIES) == pytest.approx(PHI, abs=close * PHI[-1])


def test_the_displacement_starts_at_zero_and_is_linear_between_expiries():
    fit = calibrate(*surface(phi=PHI), model="heston++", engine="exact")
    expected = [0, PHI[0] / 2, PHI[:2].mean(), PHI[-1]]
    assert fit.displacement([0, 0.025, 0.1, 9]) == pytest.approx(expected, abs=1e-8)
    between = heston_implied_vol(SPY, -0.05, 0.1, displacement=PHI[:2].mean())
    assert fit.implied_vol(-0.05, 0.1) == pytest.approx(between, abs=1e-7)
    assert calibrate(*surface()).displacement([0.5, 1]).tolist() == [0, 0]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from(["surrogate", "exact"]))
def test_it_is_never_worse_than_heston_and_phi_never_falls(seed, outside, engine):
    quotes = random_surface(np.random.default_rng(seed), outside=outside)[1]
    heston = calibrate(*quotes, engine=engine)
    fit = calibrate(*quotes, model="heston++", engine=engine)
    assert fit.rmse_bp <= heston.rmse_bp
    assert fit.rmse_bp == pytest.approx(exact_rmse_bp(fit, *quotes), abs=1e-5)
    assert (np.diff(fit.phi, prepend=0) >= 0).all()
    assert fit == calibrate(*quotes, model="heston++", engine=engine, heston=heston)


def test_hestons_own_quotes_get_no_displacement():
    fit = calibrate(*surface(), model="heston++", engine="exact")
    assert (fit.model, fit.phi) == ("heston++", (0,) * 5)


def test_a_heston_fit_that_is_handed_in_does_not_weaken_the_audit():
    unaudited = calibrate(*surface(), audit=False)
    assert calibrate(*surface(), model="heston++", heston=unaudited).audited
    exact = calibrate(*surface(), model="heston++", heston=calibrate(*surface()), engine="exact")
    assert (exact.engine, exact.rmse_bp < 1e-4) == ("exact", True)


def test_an_event_that_bends_hestons_fit_does_not_trap_the_displacement():
    """From Heston's fit alone, this ends at ρ = −1, with φ far too large."""
    truth, phi = HestonParams(1.9, 0.069, 0.32, -0.33, 0.02), [0, 0.005, 0.005, 0.005, 0.005]
    quotes = surface(truth, phi=phi, z=(-5, 2.5))
    fit = calibrate(*quotes, model="heston++", engine="exact")
    assert fit.phi == pytest.approx(phi, abs=1e-6)


def test_scattered_maturities_share_their_steps():
    rng = np.random.default_rng(0)
    maturity = rng.uniform(0.05, 2, 1000)
    k = rng.uniform(-0.3, 0.1, 1000) * np.sqrt(maturity)
    phi = 0.004 * maturity**2
    vol = heston_implied_vol(SPY, k, maturity, displacement=phi) + rng.normal(0, 5e-4, 1000)
    fit = calibrate(k, maturity, vol, model="heston++")
    assert len(fit.knots) == 32
    assert 4.5 < fit.rmse_bp == pytest.approx(exact_rmse_bp(fit, k, maturity, vol), abs=1e-6)
    assert fit.rmse_bp < 5.2
    assert fit.displacement(maturity) == pytest.approx(phi, abs=5e-4)


def test_a_single_expiry_keeps_its_start(route):
    quotes = surface(maturities=(0.25,), phi=[0.002], noise_bp=2, strikes=40)
    fit = calibrate(*quotes, model="heston++", start=SPY, **route)
    assert (fit.params.kappa, fit.params.theta) == pytest.approx((SPY.kappa, SPY.theta))
    assert fit.phi == pytest.approx([0.002], rel=0.2)
    assert calibrate(*quotes, model="heston++", **route).rmse_bp <= fit.rmse_bp + 0.01


def test_the_audit_catches_a_wrong_network():
    weights = Surrogate.load(model="heston++").weights
    head = weights.layers[-1].decode().copy()
    head[-1, 0] += 5e-3
    layers = [*weights.layers[:-1], Layer.encode(head)]
    wrong = Surrogate(weights.model_copy(update={"layers": layers}))
    fit = calibrate(*surface(phi=PHI), model="heston++", surrogate=wrong)
    assert (fit.engine, "differ by" in fit.fallback_reason) == ("exact", True)
    assert fit.phi == pytest.approx(PHI, abs=1e-8)


def test_a_displacement_beyond_the_network_is_not_extrapolated():
    quotes = surface(phi=np.full(5, 0.06), z=(-9, 6))
    fit = calibrate(*quotes, model="heston++", audit=False)
    assert (fit.engine, fit.rmse_bp < 1e-3) == ("exact", True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": "vega"}, "same quotes and weights"),
        ({"fixed": {"kappa": 1}}, "same fixed, bounds, feller and prior"),
        ({"feller": True}, "same fixed, bounds, feller and prior"),
        ({"model": "heston"}, "use start instead"),
    ],
)
def test_a_heston_fit_of_another_problem_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        calibrate(*surface(), heston=calibrate(*surface()), **{"model": "heston++"} | options)
