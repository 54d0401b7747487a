from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vol_assets import (
    HestonParams,
    black_delta,
    black_vega,
    heston_greeks,
    heston_implied_vol,
    heston_price,
    simulate_paths,
)
from vol_assets.pricing import contour
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.surrogate.domain import DOMAIN

SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)
STRIKES, MATURITIES = np.array([85.0, 95, 100, 103, 110]), np.array([[0.1], [0.5], [2.0]])
engines = pytest.mark.parametrize("engine", ["surrogate", "exact"])


def table(greeks):
    shown = greeks.price, greeks.delta, greeks.gamma, greeks.min_variance_delta
    return np.array([*shown, *greeks.sensitivities.values()])


@pytest.mark.parametrize("is_call", [True, False])
@pytest.mark.parametrize(("engine", "tolerance"), [("surrogate", 1e-2), ("exact", 1e-5)])
def test_against_bumped_exact_prices(engine, tolerance, is_call):
    def price(forward=100.0, **bumps):
        moved = {name: getattr(SPY, name) + bump for name, bump in bumps.items()}
        return heston_price(replace(SPY, **moved), forward, STRIKES, MATURITIES, is_call)

    def check(found, expected, share=1.0):
        scale = np.abs(expected).max(axis=1, keepdims=True)
        assert (np.abs(found - expected) / scale).max() < share * tolerance

    greeks, h = heston_greeks(SPY, 100, STRIKES, MATURITIES, is_call, engine=engine), 2e-3
    assert (greeks.from_network == (engine == "surrogate")).all()
    check(greeks.price, price(), 0.02)
    check(greeks.delta, (price(100 + h) - price(100 - h)) / (2 * h), 0.1)
    check(greeks.gamma, (price(100 + h) - 2 * price() + price(100 - h)) / h**2)
    for name in PARAM_NAMES:
        check(greeks.sensitivities[name], (price(**{name: 1e-5}) - price(**{name: -1e-5})) / 2e-5)
    carried = SPY.rho * SPY.xi * h / 100  # the variance's regression on the forward
    along = (price(100 + h, v0=carried) - price(100 - h, v0=-carried)) / (2 * h)
    check(greeks.min_variance_delta, along, 0.2)


@engines
def test_without_vol_of_vol_they_are_blacks(engine):
    flat = HestonParams(kappa=0, theta=0.04, xi=0, rho=-0.5, v0=0.04)
    greeks = heston_greeks(flat, 100, STRIKES, MATURITIES, True, engine=engine)
    vega = black_vega(100, STRIKES, MATURITIES, 0.2)
    np.testing.assert_allclose(greeks.delta, black_delta(100, STRIKES, MATURITIES, 0.2, True))
    np.testing.assert_allclose(greeks.gamma, vega / (100**2 * 0.2 * MATURITIES))
    np.testing.assert_allclose(greeks.vega * 2 * 0.2, vega)


@settings(max_examples=150)
@given(st.lists(st.floats(0.05, 0.95), min_size=6, max_size=6))
def test_the_engines_agree_across_the_domain(unit):
    *values, maturity = DOMAIN.from_unit(np.array([unit]))[0]
    p = HestonParams(*values)
    strikes = np.exp(np.linspace(-2, 2, 9) * heston_implied_vol(p, 0, maturity) * maturity**0.5)
    network, exact = (
        heston_greeks(p, 1, strikes, maturity, True, engine=e) for e in ("surrogate", "exact")
    )
    assert network.from_network.all()
    np.testing.assert_allclose(network.delta, exact.delta, atol=2e-3)
    np.testing.assert_allclose(network.min_variance_delta, exact.min_variance_delta, atol=5e-3)
    np.testing.assert_allclose(network.gamma, exact.gamma, atol=0.03 * exact.gamma.max())


@engines
def test_a_batch_over_paths_equals_each_path_alone(engine):
    rng = np.random.default_rng(0)
    forward, is_call = rng.uniform(70, 130, 40), rng.random(40) < 0.5
    variance, maturity = rng.choice([0, 1e-4, 0.02, 0.3], 40), rng.choice([0, 0.004, 0.3], 40)
    batch = heston_greeks(SPY, forward, 100, maturity, is_call, variance=variance, engine=engine)
    alone = [
        table(heston_greeks(replace(SPY, v0=v), f, 100, t, call, engine=engine))
        for f, t, call, v in zip(forward, maturity, is_call, variance, strict=True)
    ]
    np.testing.assert_allclose(table(batch), np.transpose(alone), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("rho", [-0.66, -0.98])
def test_interpolation_in_the_variance_adds_less_than_the_networks_own_error(rho, monkeypatch):
    rng, p = np.random.default_rng(0), replace(SPY, rho=rho)
    forward, variance = rng.uniform(90, 110, 20_000), np.geomspace(0.002, 2, 20_000)
    options = p, forward, 100, rng.choice([0.1, 1.0], 20_000), True
    shared = table(heston_greeks(*options, variance=variance))
    monkeypatch.setattr("vol_assets.surrogate.options.MANY", np.inf)
    alone = table(heston_greeks(*options, variance=variance))
    exact = table(heston_greeks(*options, variance=variance, engine="exact"))
    assert (shared != alone).any()
    assert (np.abs(shared - alone).mean(axis=1) < 0.3 * np.abs(alone - exact).mean(axis=1)).all()


def test_the_exact_pricer_takes_over_where_the_network_ends():
    options = SPY, 100, [100, 100, 100, 100, 20], [0.5, 0.5, 1 / 365, 5, 0.05], True
    variance = [0.02, 0, 0.02, 0.02, 0.02]
    mixed = heston_greeks(*options, variance=variance)
    exact = heston_greeks(*options, variance=variance, engine="exact")
    assert mixed.from_network.tolist() == [True, False, False, False, False]
    np.testing.assert_array_equal(table(mixed)[:, 1:], table(exact)[:, 1:])


def assert_all_but_exact(found, exact):
    """Prices to a share of their own size, and the Greeks to one of their largest."""
    np.testing.assert_allclose(found[0], exact[0], rtol=1e-7, atol=1e-300)
    assert (np.abs(found - exact) <= 1e-7 * np.abs(exact).max(axis=1, keepdims=True)).all()


@pytest.mark.parametrize("rho", [-0.66, -0.98])
@pytest.mark.parametrize("displacement", [None, 1e-5])
def test_many_paths_outside_the_networks_domain_keep_the_exact_pricers_values(rho, displacement):
    p, maturity = replace(SPY, rho=rho), np.array([[1 / 252], [0.02], [0.25], [4.0]])
    spot, variance = (values[-1] for values in simulate_paths(p, 6000, 10, steps_per_day=2))
    options, more = (p, spot, 100, maturity, True), {"displacement": displacement}
    mixed = heston_greeks(*options, variance=variance, **more)
    exact = table(heston_greeks(*options, variance=variance, engine="exact", **more))
    assert not mixed.from_network[[0, -1]].any()
    if displacement is None:
        assert not mixed.from_network[:, variance < DOMAIN.v0[0]].any()
    for row, outside in enumerate(~mixed.from_network):
        if outside.any():
            assert_all_but_exact(table(mixed)[:, row, outside], exact[:, row, outside])


@settings(max_examples=25)
@given(
    st.sampled_from([0, 0.01, 3, 40]),
    st.sampled_from([0, 0.3, 2, 8]),
    st.sampled_from([-1, -0.99, -0.5, 0, 0.9]),
    st.sampled_from([1e-3, 0.05, 1]),
    st.sampled_from([0, 1e-3, 0.1]),
    st.sampled_from([0, 1e-6, 0.0019]),
)
def test_low_variance_keeps_the_exact_pricers_values_at_any_parameters(
    kappa, xi, rho, maturity, spread, most
):
    rng, p = np.random.default_rng(0), replace(SPY, kappa=kappa, xi=xi, rho=rho)
    options = p, np.exp(spread * rng.standard_normal(6000)), 1, maturity, True
    variance = most * rng.uniform(-0.5, 1, 6000).clip(0)
    mixed, exact = (
        table(heston_greeks(*options, variance=variance, engine=e)) for e in ("surrogate", "exact")
    )
    priced = np.isfinite(exact).all(axis=0)
    assert_all_but_exact(mixed[:, priced], exact[:, priced])


def test_paths_at_low_variance_share_their_integrals(monkeypatch):
    spot, variance = (values[-1] for values in simulate_paths(SPY, 20_000, 10, steps_per_day=2))
    strikes, price_smiles = [], contour.price_smiles
    monkeypatch.setattr(
        contour, "price_smiles", lambda *args: strikes.append(len(args[2])) or price_smiles(*args)
    )
    greeks = heston_greeks(SPY, spot, 100, 0.25, True, variance=variance)
    assert 0 < sum(strikes) < 0.4 * np.count_nonzero(~greeks.from_network)


@engines
def test_zero_variance_on_the_last_day_gives_sound_greeks(engine):
    forward = 100 * np.exp(np.linspace(-0.5, 0.5, 401))
    greeks = heston_greeks(SPY, forward, 100, 1 / 252, True, variance=0, engine=engine)
    assert np.isfinite(table(greeks)).all()
    assert (np.diff(greeks.delta) >= 0).all() and greeks.delta[[0, -1]] == pytest.approx([0, 1])
    assert greeks.gamma.min() >= 0


@pytest.mark.parametrize(("params", "maturity"), [(SPY, 0), (replace(SPY, kappa=0), 1)])
def test_an_option_that_cannot_move_is_its_payoff(params, maturity):
    greeks = heston_greeks(params, 100, [90, 100, 110], maturity, [[True], [False]], variance=0)
    assert greeks.price.tolist() == [[10, 0, 0], [0, 0, 10]]
    assert greeks.delta.tolist() == [[1, 0.5, 0], [0, -0.5, -1]]
    assert not greeks.gamma.any()


def test_shapes_follow_the_input():
    assert table(heston_greeks(SPY, 100, 100, 1, True)).shape == (9,)
    assert table(heston_greeks(SPY, 100, [], 1, True)).shape == (9, 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [("forward", 0), ("maturity", -1), ("variance", -0.01), ("is_call", "put"), ("engine", "nn")],
)
def test_bad_input_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        heston_greeks(SPY, **{"forward": 1, "strike": 1, "maturity": 1, "is_call": 1, name: value})
