"""A `Fit` as users keep it, show it and price with it."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest

import vol_assets as va
from tests.calibration.surfaces import SPY, surface
from vol_assets import Fit, Surrogate, calibrate
from vol_assets.pricing.params import MODELS

K, MATURITY, VOL = surface(phi=[0.002, 0.003, 0.003, 0.004, 0.008], noise_bp=5)
QUOTES = pd.DataFrame(
    {"log_moneyness": K, "maturity": MATURITY, "implied_vol": VOL, "bid_vol": VOL - 5e-4}
).assign(
    ask_vol=VOL + 5e-4, expiry=pd.Timestamp("2026-01-02") + pd.to_timedelta(MATURITY * 365, "D")
)
PRICERS = {
    "vol": lambda p, **phi: va.heston_implied_vol(p, 0, 0.1, **phi),
    "price": lambda p, **phi: va.heston_price(p, 100, 100, 0.1, True, **phi),
    "gradient": lambda p, **phi: va.heston_price_gradient(p, 100, 100, 0.1, **phi),
    "greeks": lambda p, **phi: va.heston_greeks(p, 100, 100, 0.1, True, **phi).min_variance_delta,
    "paths": lambda p, **phi: va.simulate_paths(p, 3, 2, **phi).spot,
    "network": lambda p, **phi: Surrogate.load(model="heston++").implied_vol(p, 0, 0.1, **phi),
    "jacobian": lambda p, **phi: Surrogate.load(model="heston++").jacobian(p, 0, 0.1, **phi),
}


@pytest.fixture(scope="module")
def fits():
    return {model: calibrate(QUOTES, model=model, prior=True) for model in MODELS}


@pytest.fixture(scope="module")
def stored(fits):
    """Both fits, as DuckDB gives them back from one table."""
    return duckdb.from_df(pd.DataFrame([fit.to_row() for fit in fits.values()])).df()


@pytest.mark.parametrize("name", PRICERS)
@pytest.mark.parametrize("model", MODELS)
def test_a_fit_or_its_stored_row_prices_as_its_own_model(name, model, fits, stored):
    fit, rows, price = fits[model], stored[stored["model"] == model], PRICERS[name]
    expected = price(fit.params, displacement=fit.displacement if model == "heston++" else None)
    for form in fit, fit.to_row(), rows, rows.iloc[0], next(rows.itertuples()):
        np.testing.assert_array_equal(price(form), expected)


def test_a_displacement_that_is_given_takes_the_place_of_the_fits(fits):
    plus = fits["heston++"]
    assert PRICERS["vol"](plus, displacement=0) == PRICERS["vol"](plus.params)
    assert PRICERS["vol"](plus) > PRICERS["vol"](plus.params) + 0.03


@pytest.mark.parametrize(
    "change",
    [
        {"maturities": None},
        {"displacement": None},
        {"displacement": "[0.1]"},
        {"displacement": 0.1},
    ],
)
def test_a_row_of_heston_pp_that_lost_its_lists_is_refused(fits, change):
    with pytest.raises(ValueError, match="needs its lists maturities and displacement"):
        PRICERS["vol"](fits["heston++"].to_row() | change)


def test_what_cannot_take_a_displacement_refuses_heston_pp(fits, stored):
    plus, network = fits["heston++"], Surrogate.load(model="heston++")
    for refused in (
        lambda: Surrogate.load().implied_vol(plus, 0, 0.1),
        lambda: network.implied_vol_batch([SPY, plus], 0, 0.1),
        lambda: network.implied_vol_batch(stored, 0, 0.1),
        lambda: va.hedging_study(plus),
    ):
        with pytest.raises(ValueError, match=r"[Hh]eston\+\+"):
            refused()


@pytest.mark.parametrize("model", MODELS)
def test_a_fit_comes_back_from_its_row(model, fits):
    fit = fits[model]
    row = json.loads(json.dumps(fit.to_row()))
    assert Fit.from_row(row) == fit and Fit.from_row(row).to_row() == row
    pd.testing.assert_frame_equal(Fit.from_row(row, QUOTES).expiry_errors, fit.expiry_errors)
    with pytest.raises(ValueError, match="without its quotes"):
        Fit.from_row(row).plot()


def test_a_stored_fit_has_the_events_that_it_had(fits):
    events = va.implied_events(fits["heston++"])
    loaded = Fit.from_row(fits["heston++"].to_row(), QUOTES)
    assert len(events) == 1
    pd.testing.assert_frame_equal(va.implied_events(loaded), events)


def test_the_repr_is_one_line_that_names_a_bound():
    fit = calibrate(QUOTES, model="heston++", bounds={"xi": (0, 1)})
    assert len(repr(fit)) < 200 and "heston++" in repr(fit) and "xi on its bound" in repr(fit)


def test_the_plot_shows_each_expirys_quotes_against_the_fit(fits):
    fit = fits["heston++"]
    traces = fit.plot().data
    lines, points = (np.concatenate([trace.y for trace in traces[i::2]]) for i in (0, 1))
    assert len(traces) == 10 and (points == VOL).all()
    np.testing.assert_allclose(lines, fit.implied_vol(K, MATURITY), atol=1e-8)
    np.testing.assert_allclose(traces[1].error_y.array, 5e-4)
