"""Prices and Greeks, against QuantLib, other methods and identities."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import QuantLib as ql

from benchmarks import quantlib_exotics as peer
from tests.exotics.markets import (
    DAYS,
    EXPIRY,
    MILD,
    STEEP,
    TODAY,
    T,
    market,
    mean_and_error,
    model,
    row,
    sheet,
)
from vol_assets import HestonParams, fit_slv, heston_price
from vol_assets.exotics.terms import read_sheet
from vol_assets.fair.metrics import METRIC_NAMES, TENOR_DAYS, constant_maturity_metrics
from vol_assets.market.calendar import trading_days

GREEKS = ["delta", "gamma", "vega", "theta"]
BARRIERS = [
    sheet("barrier", style="up_out", barrier=110),
    sheet("barrier", style="down_out", barrier=95),
    sheet("barrier", style="down_in", barrier=88, is_call=False),
    sheet("barrier", style="up_in", barrier=104, is_call=False),
]
FIXINGS = [date(2026, 9, 2), date(2026, 10, 2), EXPIRY]
NOTE = {"notional": 100, "call_level": 102, "coupon": 0.01, "strike": 100, "barrier": 90}


def heston():
    return peer.heston_process(market(), MILD, DAYS)


def asian(sheet, average):
    dates = [*map(ql.Date.from_date, sheet["dates"])]
    neutral = float(average == ql.Average.Geometric)
    return ql.DiscreteAveragingAsianOption(average, neutral, 0, dates, *peer.terms(sheet))


@pytest.mark.parametrize("terms", BARRIERS, ids=lambda terms: terms["style"])
def test_barriers_match_quantlib_under_heston_and_under_local_vol(terms):
    """QuantLib's error halves as its grid doubles, so two grids give its limit."""
    grids = (80, 160, 50), (160, 320, 100)
    engines = (ql.FdHestonBarrierEngine(ql.HestonModel(heston()), *grid) for grid in grids)
    coarse, fine = (peer.barrier_price(terms, engine) for engine in engines)
    assert row(model(), terms).price == pytest.approx(2 * fine - coarse, rel=0.005)

    process, scheme = peer.local_vol_process(market(), DAYS), ql.FdmSchemeDesc.Douglas()
    engines = (ql.FdBlackScholesBarrierEngine(process, n, n, 0, scheme, True) for n in (200, 400))
    coarse, fine = (peer.barrier_price(terms, engine) for engine in engines)
    assert row(model(mixing=0), terms).price == pytest.approx(2 * fine - coarse, abs=0.005)


def test_an_american_put_matches_quantlib_under_heston():
    terms = sheet("vanilla", strike=105, is_call=False, american=True)
    engine = ql.FdHestonVanillaEngine(ql.HestonModel(heston()), 200, 200, 30)
    exercise = ql.AmericanExercise(*map(ql.Date.from_date, (TODAY, EXPIRY)))
    expected = peer.price(ql.VanillaOption(peer.terms(terms)[0], exercise), engine)
    assert row(model(), terms).price == pytest.approx(expected, abs=0.005)
    assert expected > market().european_price(105, T, False) + 0.1


def test_a_vanilla_in_the_listed_style_has_the_books_price_and_greeks():
    fair = replace(market(dividend=2.0), american=True)
    found = row(fit_slv(fair, MILD, horizon=0.25), sheet("vanilla", american=True))
    listed = fair.value(f"DEMO{EXPIRY:%y%m%d}C00100000").iloc[0]
    assert found[["price", *GREEKS]].tolist() == listed[["price", *GREEKS]].tolist()


def test_an_asian_matches_quantlib_under_heston():
    terms = sheet("asian", dates=FIXINGS, average="geometric")
    engine = ql.AnalyticDiscreteGeometricAveragePriceAsianHestonEngine(heston())
    found, expected = row(model(), terms), peer.price(asian(terms, ql.Average.Geometric), engine)
    assert found.price == pytest.approx(expected, abs=3 * found.std_error + 5e-4)
    assert found.bias <= found.std_error < 0.002


def test_an_asian_and_a_forward_start_match_quantlibs_paths_under_local_vol():
    process, terms = peer.local_vol_process(market(), DAYS), sheet("asian", dates=FIXINGS)
    sobol = ql.GaussianLowDiscrepancySequenceGenerator(
        ql.UniformLowDiscrepancySequenceGenerator(DAYS)
    )
    walk = ql.GaussianSobolPathGenerator(process, T, DAYS, sobol, True)
    days = [(day - TODAY).days for day in FIXINGS]
    paths = (walk.next().value() for _ in range(8191))
    closes, discount = np.array([[path[n] for n in days] for path in paths]), market().discount(T)
    expected = discount * np.maximum(closes.mean(axis=1) - 100, 0).mean()
    assert row(model(mixing=0), terms).price == pytest.approx(expected, rel=0.005)
    expected = discount * np.maximum(closes[:, 2] - closes[:, 0], 0).mean()
    terms = sheet("forward_start", start=FIXINGS[0], is_call=True)
    assert row(model(mixing=0), terms).price == pytest.approx(expected, rel=0.01)


def test_a_forward_start_matches_quantlib_under_heston():
    terms = sheet("forward_start", start=FIXINGS[0], strike=1.02, is_call=True)
    engine = ql.AnalyticHestonForwardEuropeanEngine(heston())
    option = ql.ForwardVanillaOption(1.02, ql.Date.from_date(FIXINGS[0]), *peer.terms(terms))
    found = row(model(), terms)
    assert found.price == pytest.approx(peer.price(option, engine), abs=3 * found.std_error)


def test_a_cliquet_of_one_period_is_a_call_spread():
    found = row(model(STEEP), sheet("cliquet", dates=[EXPIRY], local_cap=0.05, notional=100))
    low, high = market(STEEP).european_price([100, 105], T, True)
    assert found.price == pytest.approx(low - high, abs=3 * found.std_error)


def test_a_variance_swap_matches_the_surfaces_metric_and_a_vol_swap_is_cheaper():
    expiry = date(2026, 10, 2)  # in 60 days
    metric = constant_maturity_metrics(market(STEEP))[TENOR_DAYS.index(60)]
    years = (len(trading_days(TODAY, expiry)) - 1) / 252  # as a term sheet counts them
    fair_variance = metric[METRIC_NAMES.index("variance_swap_vol")] ** 2 * 60 / 365 / years
    swaps = [sheet(kind, expiry=expiry, strike=0.1) for kind in ("variance_swap", "vol_swap")]
    variance, vol = model(STEEP).value(swaps).itertuples()
    discount = model(STEEP).discount(expiry)
    for price in variance.price_low, variance.price_high:
        assert np.sqrt(price / discount + 0.01) == pytest.approx(fair_variance**0.5, abs=3e-4)
    assert vol.price == vol.price_low < vol.price_high < discount * (fair_variance**0.5 - 0.1)


@pytest.mark.parametrize(
    "terms",
    [
        sheet("barrier", style="up_out", barrier=106, monitoring="daily"),
        sheet("barrier", style="down_out", barrier=99.5, monitoring="daily"),
        sheet("autocall", **NOTE, frequency="weekly", coupon_level=97),
        sheet("autocall", **NOTE, dates=FIXINGS, monitoring="daily", memory=False),
    ],
    ids=["up", "near", "memory", "watched"],
)
def test_the_grid_agrees_with_paths_over_a_dividend(terms):
    slv, days = model(STEEP, 1.0, 2.0), trading_days(TODAY, EXPIRY)[1:]
    closes, product = slv.simulate(days, 98_304, seed=5), read_sheet(terms | {"start": TODAY})
    watched = closes[:, [days.index(day) for day in product.schedule()]]
    discounts = [slv.discount(day) for day in product.schedule()]
    is_up = terms.get("style") == "up_out"
    hit = (closes >= product.barrier if is_up else closes <= product.barrier).any(axis=1)
    if terms["kind"] == "barrier":
        payoffs = discounts[-1] * product.payoff(watched) * ~hit
    else:
        payoffs = product.flows(watched, hit & (product.monitoring == "daily"))[0] @ discounts
    mean, error = mean_and_error(payoffs)
    assert row(slv, terms).price == pytest.approx(mean, abs=3.5 * error)


@pytest.mark.parametrize("side", ["up", "down"])
def test_in_plus_out_is_the_vanilla_with_the_books_greeks(side):
    level = {"up": 107, "down": 94}[side]
    halves = [sheet("barrier", style=f"{side}_{way}", barrier=level) for way in ("in", "out")]
    slv = model(STEEP, 1.0, 2.0)
    both, whole = slv.value(halves)[["price", *GREEKS]].sum(), row(slv, sheet("vanilla"))
    assert both.price == pytest.approx(whole.price, rel=1e-7)
    assert both[GREEKS].tolist() == pytest.approx(whole[GREEKS].tolist(), rel=0.01)
    assert whole.price == pytest.approx(
        market(STEEP, 2.0).discount(T) * heston_price(STEEP, slv.fair.forward(T), 100, T, True),
        rel=1e-3,
    )


def test_greeks_on_paths_are_the_books():
    found, whole = (
        model(STEEP).value([sheet("asian", dates=[EXPIRY]), sheet("vanilla")]).itertuples()
    )
    for name, tolerance in (
        ("price", 1e-3),
        ("delta", 5e-3),
        ("gamma", 0.05),
        ("vega", 0.02),
        ("theta", 0.1),
    ):
        assert getattr(found, name) == pytest.approx(getattr(whole, name), rel=tolerance)


def test_greeks_are_steady_as_the_barrier_nears_the_spot():
    gaps = np.linspace(0.01, 2, 12)
    found = model(STEEP).value([sheet("barrier", style="down_out", barrier=100 - g) for g in gaps])
    # At the barrier the price falls to 0, so delta there is the price over the distance.
    assert found.delta[0] == pytest.approx(found.price[0] / gaps[0], rel=0.02)
    assert (np.diff(found.delta) < 0).all() and (np.diff(found.delta, 2) > 0).all()
    assert (np.diff(found.gamma) > 0).all()


@pytest.mark.parametrize("level", [99.9, 97, 90])
def test_a_barriers_greeks_are_black_and_scholess_on_a_flat_surface(level):
    flat = HestonParams(2, 0.04, 1e-4, 0, 0.04)
    terms = sheet("barrier", style="down_out", barrier=level, strike=102)

    def price(spot=100.0, vol=0.2, days=0):
        today = ql.Settings.instance().evaluationDate = ql.Date.from_date(TODAY) + days
        curves = (ql.FlatForward(today, rate, peer.BASIS) for rate in (0.01, 0.04))
        vols = ql.BlackConstantVol(today, ql.NullCalendar(), vol, peer.BASIS)
        process = ql.BlackScholesMertonProcess(
            ql.QuoteHandle(ql.SimpleQuote(spot)),
            *map(ql.YieldTermStructureHandle, curves),
            ql.BlackVolTermStructureHandle(vols),
        )
        return peer.barrier_price(terms, ql.AnalyticBarrierEngine(process))

    expected = {
        "price": price(),
        "delta": (price(100.01) - price(99.99)) / 0.02,
        "gamma": (price(100.01) - 2 * price() + price(99.99)) / 1e-4,
        "vega": (price(vol=0.201) - price(vol=0.199)) / 0.2,
        "theta": (price(days=1) - price(days=-1)) / 2,
    }
    found = row(model(flat), terms)[[*expected]].to_dict()
    assert found == pytest.approx(expected, rel=0.01, abs=2e-4)


def test_the_range_holds_the_prices_at_other_mixings():
    terms = BARRIERS[0]
    found, prices = (
        row(model(STEEP, 0.3), terms),
        [row(model(STEEP, m), terms).price for m in (0, 1)],
    )
    assert [found.price_low, found.price_high] == prices
    assert prices[0] + 0.02 < found.price < prices[1] - 0.02


def test_prices_are_seeded_and_do_not_depend_on_the_other_sheets():
    terms = sheet("cliquet", local_cap=0.02)
    alone, other = (row(model(), terms, seed=seed) for seed in (0, 1))
    assert fit_slv(market(), MILD, horizon=0.25).value([BARRIERS[0], terms]).price[1] == alone.price
    assert 0 < abs(other.price - alone.price) < 5 * alone.std_error
