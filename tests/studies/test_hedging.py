from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from vol_assets import HedgingSpec, HestonParams, hedging_study, heston_price, simulate_paths
from vol_assets.studies.hedging import study as hedging

SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)  # breaks Feller's condition
MILD = HestonParams(kappa=2, theta=0.04, xi=0.5, rho=-0.7, v0=0.04)


@pytest.fixture(autouse=True)
def few_paths_for_the_bias(monkeypatch):
    monkeypatch.setattr(hedging, "BIAS_PATHS_FACTOR", 1)


def assert_mean(samples, expected):
    error = samples.std(axis=-1) / np.sqrt(samples.shape[-1])
    assert (np.abs(samples.mean(axis=-1) - expected) < 3.5 * error).all()


@pytest.mark.parametrize("steps", [1, 8])
def test_the_discounted_spot_is_a_martingale(steps):
    spot = simulate_paths(SPY, 20_000, 63, steps_per_day=steps, spot=50, rate=0.05).spot
    days = np.array([1, 21, 63])
    assert_mean(spot[days] * np.exp(-0.05 * days / 252)[:, None], 50)


@pytest.mark.parametrize("v0", [0.0, 0.3])
def test_the_variance_reverts_to_its_mean(v0):
    variance = simulate_paths(replace(SPY, v0=v0), 10_000, 126, steps_per_day=8).variance
    days = np.array([21, 63, 126])
    assert variance.min() == 0
    assert_mean(variance[days], SPY.theta + (v0 - SPY.theta) * np.exp(-SPY.kappa * days / 252))


def test_the_paths_price_the_smile():
    spot, strike = simulate_paths(SPY, 60_000, 21).spot[-1], np.array([90, 97, 100, 103, 106])
    payoff = np.maximum(np.where(strike < 100, -1, 1) * (spot[:, None] - strike), 0)
    assert_mean(payoff.T, heston_price(SPY, 100, strike, 21 / 252, strike >= 100))


def test_paths_with_a_displacement_price_the_smile_of_heston_pp():
    def phi(t):  # earnings after the tenth day
        return 0.005 * t + 0.004 * (t > 10 / 252)

    spot, strike = simulate_paths(SPY, 60_000, 21, displacement=phi).spot, np.array([90, 100, 106])
    for day in 10, 11, 21:
        payoff = np.maximum(np.where(strike < 100, -1, 1) * (spot[day, :, None] - strike), 0)
        exact = heston_price(SPY, 100, strike, day / 252, strike >= 100, displacement=phi)
        assert_mean(payoff.T, exact)


@pytest.mark.parametrize(("phi", "cause"), [(0.01, "each of 2 days"), ([0.02, 0.01], "never fall")])
def test_a_displacement_that_is_no_term_structure_is_refused(phi, cause):
    with pytest.raises(ValueError, match=cause):
        simulate_paths(SPY, 10, 2, displacement=phi)


def test_the_seed_decides_the_run():
    specs = (HedgingSpec(n_paths=50, n_days=5, seed=seed) for seed in (3, 3, 4))
    first, again, other = (hedging_study(SPY, spec) for spec in specs)
    pd.testing.assert_frame_equal(first.pnl, again.pnl, check_exact=True)
    assert first.headline == again.headline != other.headline


@pytest.mark.parametrize("params", [SPY, MILD])
def test_minimum_variance_beats_black_scholes_which_beats_the_naive_delta(params):
    result = hedging_study(params, HedgingSpec(n_paths=4000, n_days=42))
    assert result.summary.at["min_variance", "ratio_high"] < 0.95
    assert result.summary.at["naive", "ratio_low"] > 1
    assert_mean(result.pnl.to_numpy().T, 0)


def test_the_engines_hedge_alike_through_zero_variance_and_expiry():
    specs = (HedgingSpec(n_paths=300, n_days=21, engine=e) for e in ("surrogate", "exact"))
    network, exact = (hedging_study(SPY, spec) for spec in specs)
    assert network.zero_variance_share > 0.3
    assert exact.network_share == 0 < 0.3 < network.network_share < 20 / 21
    np.testing.assert_allclose(network.pnl, exact.pnl, atol=2e-3 * exact.premium, equal_nan=False)


def test_in_a_black_scholes_market_only_the_error_of_daily_rebalancing_is_left():
    """Day i of N adds ½·(Γ·S²·σ²·dt)² to the variance, or (K·σ)²·dt/(4π·√(N² − i²)) on average."""
    result = hedging_study(HestonParams(1, 0.04, 0, 0, 0.04), HedgingSpec(steps_per_day=1))
    expected = 20 * np.sqrt(np.sum((63**2 - np.arange(63) ** 2) ** -0.5) / (4 * np.pi * 252))
    np.testing.assert_allclose(result.summary["std"], expected, rtol=0.05)
    np.testing.assert_allclose(result.summary["ratio"], 1, rtol=1e-6)
    row = result.summary.iloc[0]
    assert row.std_low < row["std"] < row.std_high < 1.15 * row.std_low


def test_the_bias_of_coarse_steps_is_measured_and_falls_with_finer_ones(monkeypatch):
    monkeypatch.setattr(hedging, "BIAS_PATHS_FACTOR", 1000)
    spec = HedgingSpec(n_paths=50, n_days=5, steps_per_day=64)
    bias = hedging_study(replace(SPY, xi=3), spec).bias
    scores = bias["bias_bp"] / bias["std_error_bp"]
    assert scores[1] > 10 and abs(scores[64]) < 3.5


@pytest.mark.parametrize(
    "bad", [{"n_paths": 1}, {"n_paths": 200_000, "n_days": 756}, {"paths": 9}, {"engine": "nn"}]
)
def test_a_bad_spec_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        hedging_study(SPY, HedgingSpec(**bad))
