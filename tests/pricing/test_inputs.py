"""The public pricers read an input as it was meant, or refuse it by name."""

from collections import namedtuple
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import vol_assets as va
from vol_assets import HestonParams, Surrogate

SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)
SABR = va.SabrParams(0.2, 1, 1.2, -0.6)

ON_STRIKES = {
    "heston_price": lambda f, k, t: va.heston_price(SPY, f, k, t, [[True], [False]]),
    "heston_price_gradient": lambda f, k, t: va.heston_price_gradient(SPY, f, k, t),
    "heston_greeks": lambda f, k, t: va.heston_greeks(SPY, f, k, t, [[True], [False]]).price,
    "black_price": lambda f, k, t: va.black_price(f, k, t, 0.2, [[True], [False]]),
    "black_delta": lambda f, k, t: va.black_delta(f, k, t, 0.2, True),
    "black_vega": lambda f, k, t: va.black_vega(f, k, t, 0.2),
    "black_implied_vol": lambda f, k, t: va.black_implied_vol(t * 7, f, k, t, [[True], [False]]),
    "sabr_implied_vol": lambda f, k, t: va.sabr_implied_vol(SABR, f, k, t),
}
ON_MONEYNESS = {
    "heston_implied_vol": va.heston_implied_vol,
    "implied_vol": lambda *args: Surrogate.load().implied_vol(*args),
    "jacobian": lambda *args: Surrogate.load().jacobian(*args),
    "implied_vol_batch": lambda p, *args: Surrogate.load().implied_vol_batch([p], *args),
}
ON_PARAMS = {
    **{name: lambda p, f=f: f(p, [-0.1, 0.1], 0.5) for name, f in ON_MONEYNESS.items()},
    "heston_price": lambda p: va.heston_price(p, 100, 90, 1, True),
    "heston_price_gradient": lambda p: va.heston_price_gradient(p, 100, 90, 1),
    "heston_greeks": lambda p: va.heston_greeks(p, 100, 90, 1, True).min_variance_delta,
    "simulate_paths": lambda p: va.simulate_paths(p, 3, 2).spot,
}


@pytest.mark.parametrize("name", ON_STRIKES)
@pytest.mark.parametrize("kind", [np.uint8, np.uint32, np.uint64, np.int8, np.float16])
def test_the_type_of_a_number_does_not_matter(name, kind):
    inputs = [100, 100], [90, 110], [2, 3]
    found = ON_STRIKES[name](*(np.array(values, dtype=kind) for values in inputs))
    np.testing.assert_array_equal(found, ON_STRIKES[name](*np.array(inputs, dtype=float)))


@pytest.mark.parametrize("name", ON_MONEYNESS)
@pytest.mark.parametrize(
    "wrong",
    [
        pytest.param([0.9, 1.0, 1.1], id="three ratios"),
        pytest.param(np.linspace(0.3, 1.6, 60), id="a full chain"),
        pytest.param(np.linspace(0.2, 0.99, 40), id="puts alone"),
        pytest.param(np.linspace(1.01, 1.3, 20), id="calls alone"),
        pytest.param([90, 100], id="strikes"),
    ],
)
def test_strike_over_forward_is_not_read_as_its_logarithm(name, wrong):
    with pytest.raises(ValueError, match=r"give ln\(strike / forward\)"):
        ON_MONEYNESS[name](SPY, wrong, 0.5)


@pytest.mark.parametrize(
    "k", [1.0, np.linspace(0.005, 0.3, 20), np.linspace(0.01, 2, 50), [0, 0.9, 1, 1.1], []]
)
def test_calls_alone_and_far_wings_are_priced(k):
    assert np.isfinite(va.heston_implied_vol(SPY, k, 2.0)).all()


@pytest.mark.parametrize("name", ON_PARAMS)
def test_parameters_go_by_name_where_they_have_names_and_else_by_order(name):
    backwards = dict(reversed(asdict(SPY).items()))
    row = namedtuple("Row", [*backwards, "ticker"])(*backwards.values(), "SPY")
    values = SPY.to_array()
    for form in values, values.tolist(), tuple(values), backwards, pd.Series(row._asdict()), row:
        np.testing.assert_array_equal(ON_PARAMS[name](form), ON_PARAMS[name](SPY))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ([1, 0.04, 0.5], "shape"),
        (np.tile(SPY.to_array(), (2, 1)), "shape"),
        ({"kappa": 1, "theta": 0.04, "sigma": 0.5, "rho": -0.5, "v0": 0.04}, "lacks xi"),
        ("SPY", "must be numbers"),
    ],
)
def test_what_is_not_one_parameter_set_is_refused(params, cause):
    with pytest.raises(ValueError, match=cause):
        va.heston_price(params, 100, 100, 1, True)


def test_a_parameter_is_one_float():
    p = HestonParams(np.uint8(20), np.array([0.04]), np.uint8(17), np.float32(-0.5), 1)
    assert {type(value) for value in asdict(p).values()} == {float}
    assert HestonParams.from_array([20, 0.04, 17, -0.5, 1]) == p
    with pytest.raises(ValueError, match="theta must be one number, got 2"):
        HestonParams(1, [0.04, 0.05], 1, 0, 0.04)
