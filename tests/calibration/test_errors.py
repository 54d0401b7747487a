import numpy as np
import pandas as pd
import pytest

from tests.calibration.surfaces import SPY, real_surface, surface
from vol_assets import calibrate


def stated(fit):
    return np.array(list(fit.std_errors.values()))


def coverage(fits):
    """The share of 95% intervals that hold the truth, and the mean error over the true scatter."""
    found, errors = (
        np.array([fit.params.to_array() for fit in fits]),
        np.array([*map(stated, fits)]),
    )
    covered = np.abs(found - SPY.to_array()) < 1.96 * errors
    return covered.mean(axis=0), errors.mean(axis=0) / found.std(axis=0)


@pytest.mark.parametrize("expiries", [3, 5, 20])
def test_coverage_is_right_on_independent_noise(expiries):
    maturities = np.geomspace(0.05, 2, expiries)
    days = (surface(maturities=maturities, noise_bp=10, seed=seed) for seed in range(400))
    covered, size = coverage([calibrate(*day, audit=False) for day in days])
    assert covered == pytest.approx(0.95, abs=0.035)
    assert size == pytest.approx(1, abs=0.15)


def test_coverage_is_right_for_heston_pp():
    phi = [0.0005, 0.002, 0.004, 0.008, 0.015]
    days = (surface(noise_bp=2, seed=seed, phi=phi, strikes=25) for seed in range(200))
    covered, size = coverage([calibrate(*day, model="heston++", engine="exact") for day in days])
    assert covered == pytest.approx(0.95, abs=0.045)
    assert size == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("weights", ["equal", "vega"])
def test_coverage_is_right_where_the_weights_are_not_the_noises(weights):
    k, maturity, vol = surface(strikes=30)
    noise = np.random.default_rng(0).normal(0, 2e-4, (300, len(k))) / np.sqrt(maturity)
    covered, size = coverage([calibrate(k, maturity, vol + n, weights=weights) for n in noise])
    assert covered == pytest.approx(0.95, abs=0.04)
    assert size == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("expiries", [4, 8, 25])
def test_intervals_hold_where_each_expiry_has_an_error_of_its_own(expiries):
    k, maturity, vol = surface(maturities=np.geomspace(0.05, 2, expiries), strikes=40)
    rng, shapes = np.random.default_rng(0), np.vander(np.linspace(-1, 1, 40), 3).T
    errors = (rng.normal(0, 10e-4, (200, expiries, 3)) @ shapes).reshape(200, -1)
    errors += rng.normal(0, 3e-4, errors.shape)
    covered, size = coverage([calibrate(k, maturity, vol + e, audit=False) for e in errors])
    assert covered.min() > 0.85
    assert (size > 0.8).all() and (size < 2).all()


def test_as_many_quotes_as_parameters_show_nothing_of_the_noise():
    fit = calibrate(*(column[::16] for column in surface()))
    assert (fit.n_quotes, len(fit.unidentified)) == (5, 5)


@pytest.mark.parametrize("model", ["heston", "heston++"])
def test_real_errors_are_those_of_a_bootstrap_over_expiries(shared, model):
    rng = np.random.default_rng(0)
    for name in pd.read_csv(shared / "reference/fits.csv")["surface"]:
        quotes = real_surface(shared, name)
        expiries, smile = np.unique(quotes[1], return_inverse=True)
        counts = rng.multinomial(len(expiries), np.full(len(expiries), 1 / len(expiries)), 40)
        refits = [calibrate(*quotes, model=model, weights=c[smile], audit=False) for c in counts]
        scatter = np.std([fit.params.to_array() for fit in refits], axis=0, ddof=1)
        fit = calibrate(*quotes, model=model)
        inner = [name not in fit.active_bounds for name in fit.std_errors]
        ratio = stated(fit) / scatter  # a bound narrows its parameter's scatter, but not its error
        assert (ratio > 0.5).all() and (ratio[inner] < 2).all(), (name, ratio)
