"""A start from the tick before gives what a cold start gives."""

import pickle
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache

import numpy as np
import pandas as pd
import pytest

from tests.market.american_market import Market
from vol_assets import CleaningConfig, build_surface, fit_fair_surface, read_chain

RATE, DAYS = 0.045, (7, 21, 49, 140)
MARKETS = {
    "european": Market(ticker="XSP", american=False, days=DAYS),
    "american": Market(dividends=((28, 0.4), (119, 0.4)), days=DAYS),
}
PAID = pd.DataFrame({"ex_date": ["2024-03-29", "2024-06-28"], "amount": 0.4})
both_styles = pytest.mark.parametrize("style", MARKETS)


@cache
def market(style, spot=1.0, vol=1.0, **changes):
    """The same contracts, with the spot and the vol multiplied."""
    first = MARKETS[style]
    moved = {"spot": spot * first.spot, "atm_vol": vol * first.atm_vol}
    return replace(first, listed_at=(first.spot, first.atm_vol), **moved | changes)


def build(chain, start=None, rate=RATE, dividends=PAID, **more):
    return build_surface(chain, rate, dividends=dividends, start=start, **more)


def gap_bp(warm, cold):
    """Of two fair surfaces, each read at its own forwards."""
    maturity = cold.quotes["maturity"].to_numpy()
    k = cold.quotes["log_moneyness"].to_numpy()
    near = np.abs(k) < 2 * cold.implied_vol(0, maturity) * np.sqrt(maturity)
    shift = np.log(cold.forward(maturity) / warm.forward(maturity))
    gaps = warm.implied_vol(k + shift, maturity) - cold.implied_vol(k, maturity)
    return 1e4 * np.sqrt(np.mean(gaps[near] ** 2))


def is_warm(surface, start):
    return start.anchor is not None and surface.anchor is start.anchor


def assert_same(found, cold):
    pd.testing.assert_frame_equal(found.intervals, cold.intervals, check_exact=True)
    assert (found.dropped, found.warnings) == (cold.dropped, cold.warnings)


@both_styles
@pytest.mark.parametrize(("spot", "vol"), [(1.002, 1.0), (0.998, 1.05), (1.0, 0.95)])
def test_a_tick_has_the_true_vols_and_the_cold_start_s_fair_surface(style, spot, vol):
    first, moved = build(market(style).chain), market(style, spot, vol)
    warm, cold = build(moved.chain, first), build(moved.chain)
    assert is_warm(warm, first)
    vols, forwards = moved.errors_bp(warm)
    assert np.sqrt(np.mean(vols**2)) < 1 and np.abs(forwards).max() < 0.3
    assert warm.dropped == cold.dropped
    fair = fit_fair_surface(warm, start=fit_fair_surface(first))
    assert gap_bp(fair, fit_fair_surface(cold)) < 0.5


def test_a_thousand_ticks_do_not_drift():
    chains = [
        market("american", *move).chain for move in [(1.002, 1.0), (0.998, 1.05), (1.0, 0.95)]
    ]
    surface = first = build(market("american").chain)
    fair = fit_fair_surface(first)
    for n in np.random.default_rng(0).integers(0, 3, 1000):
        surface = build(chains[n], surface)
        fair = fit_fair_surface(surface, start=fair)
    assert is_warm(surface, first)
    assert_same(surface, build(chains[n], first))
    assert gap_bp(fair, fit_fair_surface(build(chains[n]))) < 0.5


@both_styles
def test_contracts_come_and_go_and_a_bad_quote_is_dropped(style):
    before, after = market(style), market(style, 1.002)
    quotes, rng = after.chain.quotes.copy(), np.random.default_rng(0)
    bad = quotes.query("not is_call and strike < 97").index[-3]
    quotes.loc[bad, ["bid", "ask"]] *= 1.5
    first = build(before.with_quotes(before.chain.quotes.sample(frac=0.9, random_state=rng)))
    others = quotes.drop(bad).sample(frac=0.9, random_state=rng)
    chain = after.with_quotes(others, quotes.loc[[bad]])
    warm, cold = build(chain, first), build(chain)
    assert is_warm(warm, first)
    assert warm.quotes["strike"].tolist() == cold.quotes["strike"].tolist()
    assert np.abs(after.errors_bp(warm)[0]).max() < 3


@both_styles
@pytest.mark.parametrize(
    "change",
    [
        lambda style: (market(style, 0.97).chain, {}),
        lambda style: (market(style, 1.0, 1.3).chain, {}),
        lambda style: (market(style, borrow=0.02).chain, {}),
        lambda style: (market(style, days=DAYS[1:]).chain, {}),
        lambda style: (market(style, ticker="XND" if style == "european" else "OTHER").chain, {}),
        lambda style: (replace(market(style).chain, trade_date=date(2024, 3, 4)), {}),
        lambda style: (market(style).chain, {"rate": 0.046}),
        lambda style: (market(style).chain, {"config": CleaningConfig(min_days=14)}),
    ],
    ids=["spot", "vol", "borrow", "expiries", "ticker", "day", "rate", "settings"],
)
def test_any_other_change_starts_cold(style, change):
    first, (chain, options) = build(market(style).chain), change(style)
    found, cold = build(chain, first, **options), build(chain, **options)
    assert first.anchor and not is_warm(found, first)
    assert_same(found, cold)
    fair = fit_fair_surface(found, start=fit_fair_surface(first))
    assert gap_bp(fair, fit_fair_surface(cold)) < 0.5


def test_a_dividend_that_is_declared_anew_starts_cold():
    chain, raised = market("american").chain, PAID.assign(amount=[0.4, 0.41])
    assert_same(build(chain, build(chain), dividends=raised), build(chain, dividends=raised))


@both_styles
def test_time_passes_between_ticks(style):
    def at(hour):
        moment = datetime(2024, 3, 1, hour, tzinfo=UTC)
        return replace(market(style).chain, quote_time=moment, is_close=False)

    first = build(at(16))
    warm, cold = build(at(20), first), build(at(20))
    assert is_warm(warm, first)
    assert warm.maturity.tolist() == cold.maturity.tolist()
    assert np.abs(warm.implied_vol - cold.implied_vol).max() < 1e-4
    assert warm.dividends["ex_date"].tolist() == cold.dividends["ex_date"].tolist()


def test_a_start_can_be_pickled():
    first, chain = build(market("american").chain), market("american", 1.002).chain
    assert_same(build(chain, pickle.loads(pickle.dumps(first))), build(chain, first))


def test_wrong_arguments_say_what_to_call():
    chain = market("european").chain
    with pytest.raises(TypeError, match="call read_chain first"):
        build_surface(chain.quotes, RATE)
    surface = build(chain)
    with pytest.raises(TypeError, match="earlier Surface, not a FairSurface"):
        build(chain, fit_fair_surface(surface))
    with pytest.raises(TypeError, match="FairSurface, not a Surface"):
        fit_fair_surface(surface, start=surface)


def test_recorded_ticks_hours_apart(shared):
    surface = fair = None
    for path in sorted((shared / "market/intraday").iterdir()):
        chain = read_chain(path)
        surface = build_surface(chain, 0.0375, start=surface)
        fair = fit_fair_surface(surface, start=fair)
        assert gap_bp(fair, fit_fair_surface(build_surface(chain, 0.0375))) < 1
