"""The leverage function gives Heston's dynamics the fair surface's prices."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.exotics.markets import EXPIRY, MILD, STEEP, TODAY, T, market, mean_and_error, model
from vol_assets import (
    HestonParams,
    build_surface,
    calibrate,
    fit_fair_surface,
    fit_slv,
    heston_implied_vol,
    read_chain,
)
from vol_assets.exotics import adi, paths
from vol_assets.exotics.variance import Variance


def within_deviations(fair, t, low=-3, high=2):
    t = np.reshape(t, (-1, 1))
    return np.linspace(low, high, 31) * fair.implied_vol(0, t) * np.sqrt(t), t


def test_the_leverage_is_one_on_a_surface_that_heston_has_priced():
    k, t = within_deviations(market(), np.linspace(0.02, 0.24, 40))
    assert model().leverage(k, t) == pytest.approx(1, abs=0.02)


def test_the_leverage_has_no_spike_where_the_mesh_drops_nodes():
    leverage = model(STEEP).leverage(np.linspace(-0.04, 0.04, 801), 0.22)
    assert np.abs(leverage - np.median(leverage)).max() < 0.02


def test_with_no_mixing_the_leverage_is_the_local_vol_over_hestons_mean_vol():
    fair, p = market(STEEP), STEEP
    k, t = within_deviations(fair, [0.05, 0.1, 0.15, 0.21])
    vol = np.sqrt(p.theta + (p.v0 - p.theta) * np.exp(-p.kappa * t))
    assert model(STEEP, 0).leverage(k, t) * vol == pytest.approx(fair.local_vol(k, t), rel=0.02)


@settings(max_examples=12)
@given(
    st.builds(
        HestonParams,
        kappa=st.floats(0.1, 15),
        theta=st.floats(0.01, 0.5),
        xi=st.floats(0.05, 3),
        rho=st.floats(-0.9, 0.5),
        v0=st.floats(0.01, 0.5),
    ),
    st.floats(0, 1),
)
def test_any_dynamics_reprice_the_surface_between_its_nodes_and_dates(params, mixing):
    fair = market(STEEP)
    k, t = within_deviations(fair, [0.02, 0.057, 0.1], high=1.5)
    slv = fit_slv(fair, params, mixing, horizon=0.1)
    error = slv.implied_vol(k, t) - fair.implied_vol(k, t)
    assert np.sqrt(np.mean(error**2)) < 1e-4 and slv.rmse_bp < 1


def test_a_step_forward_is_the_transpose_of_a_step_back():
    rng, times = np.random.default_rng(0), np.array([0.1, 0.11])
    variance, x = Variance(STEEP), np.sort(rng.uniform(0.5, 2, 19))
    u = variance.nodes(times, 1)[0]
    first, second = adi.derivatives(x)
    stencils = 1e-4 * np.array([second, first, first]), variance.stencils(times, u)[0]
    for damped in False, True:
        values, mass, later = (adi.field(len(x), len(u)) for _ in range(3))
        values[1:-1], mass[1:-1] = rng.random((2, len(x), len(u)))
        adi.step_forward(
            mass, *map(adi.transposed, stencils), u, damped, adi.workspace(mass), later
        )
        expected = np.sum(later * values)
        adi.step_back(values, *stencils, u, damped, adi.workspace(values))
        assert np.sum(mass * values) == pytest.approx(expected, rel=1e-12)


def test_a_plain_euler_simulation_on_the_leverage_gives_the_surfaces_prices():
    """The dynamics are not those that priced the surface, so the leverage is far from 1."""
    fair, p, mixing, t, steps, n = market(STEEP), MILD, 0.8, 0.1, 150, 60_000
    slv, dt, rng = fit_slv(fair, p, mixing, horizon=t), t / steps, np.random.default_rng(1)
    log_x, v = np.zeros(n), np.full(n, p.v0)
    for step in range(steps):
        own, shared = np.sqrt(dt) * np.hstack([z := rng.standard_normal((2, n // 2)), -z])
        nodes, root = np.linspace(-1, 0.5, 1501), np.sqrt(np.maximum(v, 0))
        vol = np.interp(log_x, nodes, slv.leverage(nodes, (step + 0.5) * dt)) * root
        log_x += vol * (p.rho * shared + np.sqrt(1 - p.rho**2) * own) - 0.5 * vol**2 * dt
        v += p.kappa * (p.theta - root**2) * dt + mixing * p.xi * root * shared
    for k in -0.1, -0.04, 0, 0.03:
        payoffs = np.maximum((np.exp(log_x) - np.exp(k)) * (1 if k >= 0 else -1), 0)
        scale = fair.forward(t) * fair.discount(t)
        price = fair.european_price(fair.forward(t) * np.exp(k), t, k >= 0) / scale
        assert payoffs.mean() == pytest.approx(price, abs=3 * payoffs.std() / np.sqrt(n))
    assert abs(heston_implied_vol(p, 0, t) - fair.implied_vol(0, t)) > 0.04


@pytest.mark.parametrize("mixing", [0, 1])
def test_simulated_closes_have_the_forwards_and_the_surfaces_prices(mixing):
    slv, fair = model(STEEP, mixing, 2.0), market(STEEP, 2.0)
    days = [EXPIRY, TODAY, "2026-09-04", "2026-09-06", "2026-09-08"]  # ex on the last
    closes = slv.simulate(days, 32_768, seed=3)
    assert closes.shape == (32_768, 5) and (closes[:, 1] == 100).all()
    assert (closes[:, 2] == closes[:, 3]).all()  # a Sunday stands for its Friday
    forwards = 100 * np.exp(0.03 * np.array([32, 36]) / 365) - [0, 2]
    assert closes[:, [2, 4]].mean(axis=0) == pytest.approx(forwards, abs=0.02)
    for strike in 85, 98, 105:
        mean, error = mean_and_error(slv.discount(EXPIRY) * np.maximum(strike - closes[:, 0], 0))
        assert mean == pytest.approx(fair.european_price(strike, T, False), abs=4 * error)


def test_paths_are_seeded():
    first, again, other = (model().simulate(EXPIRY, 10, seed) for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()


def test_dynamics_that_cannot_reach_the_surface_are_refused():
    with pytest.raises(ValueError, match="No leverage function reprices DEMO"):
        fit_slv(market(), HestonParams(0.01, 1e-4, 20, 1.0, 1e-4), horizon=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fit_slv(market(), MILD, mixing=50), "mixing must be from 0 to 1"),
        (lambda: fit_slv(market(), MILD, mixing=np.nan), "mixing must be from 0 to 1"),
        (lambda: fit_slv(market(), MILD, horizon=365), "horizon is in years"),
        (lambda: fit_slv(MILD, market()), "pass the result of fit_fair_surface"),
        (lambda: fit_slv(market(), None), "pass the result of calibrate"),
        (lambda: model().leverage(0, 0.3), "to the horizon"),
        (lambda: model().implied_vol(100, 0.1), "not strikes"),
        (lambda: model().simulate("2027-08-03", 10), "longer horizon"),
        (lambda: model().simulate("2026-07-31", 10), "before the quotes"),
        (lambda: model().simulate(EXPIRY, 10**9), "ask for 1 to"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_a_fit_of_heston_pp_is_refused():
    k, t = np.broadcast_arrays(*within_deviations(market(), [0.1, 0.2]))
    fit = calibrate(k, t, heston_implied_vol(MILD, k, t))
    with pytest.raises(ValueError, match="plain Heston"):
        fit_slv(market(), replace(fit, model="heston++"))


@pytest.mark.parametrize(
    ("file", "ticker", "rate", "most_bp"),
    [
        ("chains/long_spx_2026-08-03.csv.gz", "SPX", 0.0375, 0.5),
        ("chains/long_spy_2020-03-16.csv.gz", "SPY", 0.003, 5),
        ("stocks/ORCL/2026-06-09.csv.gz", "ORCL", 0.0375, 3),  # the day before its earnings
    ],
)
def test_recorded_surfaces_are_repriced(shared, file, ticker, rate, most_bp):
    chain, paid = (
        read_chain(shared / "market" / file, ticker=ticker),
        shared / "market/dividends.csv",
    )
    surface = build_surface(chain, rate, dividends=pd.read_csv(paid))
    fair, fit = fit_fair_surface(surface), calibrate(surface)
    k, t = surface.quotes.query("maturity <= 1")[["log_moneyness", "maturity"]].to_numpy().T
    for mixing in 0, 0.5, 1:
        slv = fit_slv(fair, fit, mixing, horizon=1)
        error = slv.implied_vol(k, t) - fair.implied_vol(k, t)
        assert max(1e4 * np.sqrt(np.mean(error**2)), slv.rmse_bp) < most_bp


def thin_name(shared, ticker):
    (path,) = shared.glob(f"market/names/2026-07-14/{ticker}.*")
    surface = build_surface(read_chain(path, ticker=ticker), 0.0375)
    return fit_fair_surface(surface), surface


def test_paths_take_shorter_steps_on_a_thin_names_rough_leverage(shared):
    fair, surface = thin_name(shared, "LOAR")
    slv, t = fit_slv(fair, calibrate(surface, prior=True), horizon=0.45), 157 / 365
    closes = slv.simulate("2026-12-18", 32_768)[:, 0]
    put = slv.discount("2026-12-18") * np.maximum(fair.forward(t) - closes, 0).mean()
    assert put == pytest.approx(fair.european_price(fair.forward(t), t, False), rel=0.012)


def test_paths_that_miss_the_market_say_so(monkeypatch):
    monkeypatch.setattr(paths, "refinements", lambda _, dates: [np.append(0, dates)])  # one step
    with pytest.warns(UserWarning, match="miss the market's puts by"):
        model(STEEP).simulate(EXPIRY, 32_768)


def test_a_mesh_that_only_seems_to_reprice_is_refused(shared):
    """The mesh's own vols are within 5 bp, and a simulation's are 10% of themselves too high."""
    fair = thin_name(shared, "ALKS")[0]
    with pytest.raises(ValueError, match="No leverage function reprices ALKS"):
        fit_slv(fair, HestonParams(20.85, 0.42, 20, -0.74, 2.22), horizon=0.4)
