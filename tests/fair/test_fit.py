from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fair.quotes import on_ticks, quotes_from, shifted, vols, worst_arbitrage
from vol_assets import HestonParams, black_implied_vol, black_price, heston_implied_vol, local_vol
from vol_assets.fair import arbitrage, spline
from vol_assets.fair.fit import fit_distribution, score
from vol_assets.studies.local_vol.market import heston_density

MILD = HestonParams(2, 0.04, 0.5, -0.7, 0.04)
STEEP = HestonParams(3.4, 0.059, 1.5, -0.66, 0.016)
CRASH = HestonParams(13.5, 0.146, 5.74, -0.88, 1.14)
DAYS = [2, 7, 14, 21, 30, 45, 60, 91, 120, 150, 182, 270, 365, 545, 730]
CLOSE_DAYS = [7, 14, 28, 29, 29.27, 31, 32, 60, 91]  # a morning and an evening settlement too


def heston(params):
    return partial(heston_implied_vol, params)


def flat(vol):
    return lambda k, t: vol + 0 * k


def over_earnings(k, t):
    """A vol of 25%, and a move of 8% up or down on the tenth day."""
    forwards = (1 + side * 0.08 * (t > 10 / 365) for side in (-1, 1))
    price = sum(0.5 * black_price(f, np.exp(k), t, 0.25, k >= 0) for f in forwards)
    return black_implied_vol(price, 1, np.exp(k), t, k >= 0)


@pytest.mark.parametrize("params", [MILD, STEEP])
@pytest.mark.parametrize("tick", [None, 2e-5])
def test_heston_quotes_give_back_hestons_vols_density_and_local_vol(params, tick):
    quotes = quotes_from(heston(params), DAYS, strikes=61)
    found = fit_distribution(on_ticks(quotes, tick) if tick else quotes)
    for t in 0.03, 0.1, 0.2, 0.45, 0.9, 1.25, 1.8:  # none is an expiry
        k = np.linspace(-2, 1.2, 30) * heston_implied_vol(params, 0, t) * t**0.5
        points, density = found.at(k, np.full(30, t)), heston_density(params, k, t, 1e-3)
        assert vols(found, k, t) == pytest.approx(heston_implied_vol(params, k, t), abs=10e-4)
        assert points.density == pytest.approx(density, abs=0.02 * density.max())
        assert points.local_variance**0.5 == pytest.approx(local_vol(params, k, t), rel=0.025)


@pytest.mark.parametrize(
    "quotes",
    [
        quotes_from(heston(MILD), [30], strikes=9),
        quotes_from(heston(MILD), [300], half_spread_bp=0),
        quotes_from(heston(STEEP), [7, 400], strikes=15),
        quotes_from(heston(MILD), DAYS, strikes=1, reach=(0.3, 0.3)),
        quotes_from(heston(MILD), CLOSE_DAYS, reach=(-4, -0.1)),
        quotes_from(heston(CRASH), DAYS, reach=(-3, 1.2), half_spread_bp=50),
        quotes_from(over_earnings, [2, 9, 11, 16, 30, 60], reach=(-2.5, 2.5), half_spread_bp=20),
        quotes_from(flat(0.02), [0.1, 7, 365]),
        quotes_from(flat(2.0), [7, 91, 1000], reach=(-1, 1.5)),
    ],
    ids=[
        "one_expiry",
        "locked",
        "two_expiries",
        "lone_quotes",
        "puts",
        "crash",
        "earnings",
        "quiet",
        "wild",
    ],
)
def test_awkward_chains_are_fitted_inside_their_spreads(quotes):
    found = fit_distribution(quotes)
    assert score(found, quotes)[1].all()
    assert worst_arbitrage(found, strikes=201) < 1e-12


@pytest.mark.parametrize("vol", [0.2, 0.8])
def test_a_flat_smile_stays_flat_before_between_and_after_far_apart_expiries(vol):
    found = fit_distribution(quotes_from(flat(vol), [30, 91, 365], reach=(-2.5, 2.5)))
    t = np.array([[0.01], [0.15], [0.6], [4.0]])
    assert vols(found, np.linspace(-1.5, 1.5, 7) * vol * t**0.5, t) == pytest.approx(vol, rel=5e-3)


@pytest.mark.parametrize("change", [-0.1, -0.02, 0.02, 0.2])
@pytest.mark.parametrize("expiry", [4, 8])
def test_a_bad_expiry_spoils_no_other(expiry, change):
    quotes = quotes_from(heston(MILD), CLOSE_DAYS)
    bad = quotes["maturity"] == CLOSE_DAYS[expiry] / 365
    assert score(fit_distribution(shifted(quotes, change * bad)), quotes[~bad])[1].all()


@pytest.mark.parametrize("change", [-0.05, 0.05])
@pytest.mark.parametrize("row", [0, 164, 184, 204])
def test_a_bad_quote_spoils_no_other(row, change):
    quotes = quotes_from(heston(MILD), CLOSE_DAYS)
    bad = quotes.index == row
    assert score(fit_distribution(shifted(quotes, change * bad)), quotes[~bad])[1].all()


def test_an_unquoted_wing_gives_way_to_the_quoted_wings_around_it():
    """Left alone, the narrow expiries' smiles would rise past the wide ones that follow them."""
    narrow = quotes_from(heston(STEEP), [29, 31], strikes=9, reach=(-0.5, 0.5))
    wide = quotes_from(heston(STEEP), [28, 30, 32], reach=(-8, 3))
    for quotes in [narrow, wide], [narrow[:9], wide[41:]]:
        every = pd.concat(quotes)
        assert score(fit_distribution(every), every)[1].all()


def test_tick_noise_leaves_one_peak_in_the_density():
    found = fit_distribution(on_ticks(quotes_from(heston(MILD), DAYS[1:], 121, (-5, 3), 1), 1e-4))
    for t in found.maturities:
        density = found.at(np.linspace(-4, 2, 400) * 0.2 * t**0.5, np.full(400, t)).density
        assert np.abs(np.diff(density)).sum() < 2.02 * density.max()


any_params = st.builds(
    HestonParams,
    kappa=st.floats(0.5, 10),
    theta=st.floats(0.01, 0.8),
    xi=st.floats(0.1, 3),
    rho=st.floats(-0.95, 0.5),
    v0=st.floats(0.005, 1.2),
)
any_days = st.lists(st.integers(1, 1100), min_size=1, max_size=8, unique=True)


@settings(max_examples=40)
@given(params=any_params, days=any_days, strikes=st.integers(5, 40))
def test_quotes_that_are_free_of_arbitrage_are_fitted(params, days, strikes):
    quotes = on_ticks(quotes_from(heston(params), days, strikes, (-2.5, 1.5), 10), 2e-5)
    assert score(fit_distribution(quotes), quotes)[1].mean() >= 0.95


@settings(max_examples=40)
@given(
    params=any_params,
    days=any_days,
    strikes=st.integers(2, 40),
    half_spread_bp=st.sampled_from([0, 3, 100]),
    noise=st.sampled_from([0.001, 0.02, 0.2]),
    seed=st.integers(0, 1000),
)
def test_no_noisy_chain_gives_arbitrage(params, days, strikes, half_spread_bp, noise, seed):
    quotes = quotes_from(heston(params), sorted(days), strikes, (-3, 1.5), half_spread_bp)
    rng, expiry = np.random.default_rng(seed), quotes.groupby("maturity").ngroup()
    error = rng.standard_t(3, len(quotes)) + rng.standard_normal(len(days))[expiry]
    factor = np.exp(noise * error.clip(-5, 5))
    found = fit_distribution(shifted(quotes, quotes["implied_vol"] * (factor - 1)))
    assert worst_arbitrage(found, strikes=201) < 1e-12


def test_the_search_for_arbitrage_finds_it():
    found = fit_distribution(quotes_from(heston(MILD), [30, 60]))
    crossed = found.coefficients.copy()
    crossed[0, 8:14] = 1.05 * crossed[1, 8:14]
    assert worst_arbitrage(type(found)(found.maturities, crossed)) > 1e-6


def test_if_the_solver_finds_nothing_the_surface_is_still_free_of_arbitrage(monkeypatch):
    monkeypatch.setattr(arbitrage, "_MARGIN", 10.0)  # so that every expiry asks the solver
    monkeypatch.setattr(arbitrage, "_least_move", lambda *_: np.full(spline.SIZE, np.nan))
    assert worst_arbitrage(fit_distribution(quotes_from(heston(MILD), DAYS)), 201) < 1e-12


def test_an_expiry_whose_vol_is_past_fitting_is_left_out():
    quotes = quotes_from(flat(2.5), [30, 365, 1000], reach=(-1.5, 1.5))
    found = fit_distribution(quotes)
    assert list(found.maturities * 365) == pytest.approx([30, 365])
    assert score(found, quotes[:82])[1].all()
    with pytest.raises(ValueError, match="too high in vol"):
        fit_distribution(quotes[82:])
