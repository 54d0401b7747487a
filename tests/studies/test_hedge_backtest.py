"""The backtest, on markets whose best hedge is known."""

from dataclasses import asdict, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from vol_assets import HestonParams, heston_implied_vol, simulate_paths
from vol_assets.market.calendar import trading_days
from vol_assets.report.studies.hedge_backtest import findings, write_backtest_report
from vol_assets.studies.hedge_backtest import study
from vol_assets.studies.hedge_backtest.hedgers import HedgeDay, Overnight, fit_slope
from vol_assets.studies.hedge_backtest.study import BacktestSpec, hedge_backtest

P = HestonParams(kappa=0.3, theta=0.04, xi=0.2, rho=-0.99, v0=0.04)
DATES = trading_days(date(2026, 1, 5), date(2026, 6, 30))
EXPIRIES = [DATES[-1] + timedelta(days) for days in (10, 400)]


def day_of(today, forward, vols, params=P, others=None):
    """`vols` takes strikes and maturities."""
    contracts = pd.MultiIndex.from_product([["X"], EXPIRIES, np.arange(70.0, 135, 5)])
    quotes = contracts.to_frame(index=False, name=["root", "expiry", "strike"])
    quotes["maturity"] = [(expiry - today).days / 365 for expiry in quotes["expiry"]]
    quotes = quotes.assign(forward=forward, implied_vol=vols(quotes["strike"], quotes["maturity"]))
    return HedgeDay(today, quotes, quotes, {"heston": params, **(others or {})})


def heston_pp(params, maturity, phi):
    return {"heston++": asdict(params) | {"maturities": [maturity], "displacement": [phi]}}


def forwards(n):
    return 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, n)))


def sticky_strike_days(n):
    def vols(strike, maturity):
        return 0.2 - 0.2 * np.log(strike / 100)

    return [day_of(today, f, vols) for today, f in zip(DATES, forwards(n), strict=False)]


@pytest.fixture(scope="module")
def heston_pp_days():
    """Heston++ is true. The Heston fit beside it has the wrong sign of ρ."""
    paths, days = simulate_paths(P, 1, 44, displacement=lambda t: 0.001 * t), []
    for today, (f,), (v,) in zip(DATES, *paths, strict=False):
        now = replace(P, v0=v)

        def vols(strike, t, now=now, f=f):
            return heston_implied_vol(now, np.log(strike / f), t, displacement=0.001 * t)

        wrong = replace(now, rho=0.5)
        days.append(day_of(today, f, vols, wrong, heston_pp(now, 2, 0.002)))
    return days


def test_where_a_model_is_true_its_delta_wins_and_the_estimate_follows(heston_pp_days):
    result = hedge_backtest(heston_pp_days)
    found = result.overall
    assert found.at["heston++", "high"] < 1 < found.at["heston", "low"]
    assert found.at["heston++", "ratio"] <= found.at["estimated", "high"] < 1
    assert found["n_nights"].tolist() == [44, 44, 44, 41]
    assert not result.too_few


def test_where_each_strike_keeps_its_vol_blacks_delta_wins():
    found = hedge_backtest(sticky_strike_days(12)).overall
    assert found.at["heston", "low"] > 1
    assert found.at["estimated", "ratio"] == pytest.approx(1)
    assert "heston++" not in found.index


def test_the_estimate_recovers_a_known_slope():
    before = sticky_strike_days(1)[0]
    base = before.quotes["implied_vol"]
    after = day_of(DATES[1], before.quotes["forward"][0] * 1.01, lambda strike, t: base)
    night = Overnight.between(before, after)
    slope = (-0.3 + 0.2 * night.delta - 0.1 * night.delta**2) / np.sqrt(night.maturity)
    moved = night._replace(vol_change=slope * 0.01)
    np.testing.assert_allclose(fit_slope([moved.slope_moments]), [-0.3, 0.2, -0.1])


def test_a_nights_hedges_use_nothing_from_its_end_or_later(heston_pp_days, monkeypatch):
    def deltas(days):
        seen = []
        with monkeypatch.context() as patch:
            ratios = study.hedge_ratios
            patch.setattr(study, "hedge_ratios", lambda *a: seen.append(ratios(*a)) or seen[-1])
            hedge_backtest(days)
        return [pd.DataFrame(each) for each in seen]

    other = [day._replace(fits=day.fits | heston_pp(P, 1, 0)) for day in sticky_strike_days(8)]
    true, changed = deltas(heston_pp_days[:8]), deltas(heston_pp_days[:6] + other[6:])
    assert "estimated" in true[5]
    assert all(true[night].equals(changed[night]) for night in range(6))
    assert not (true[6] == changed[6]).any(axis=None)


def test_intervals_resample_nights_so_more_contracts_do_not_narrow_them(heston_pp_days):
    def doubled(day):
        quotes = pd.concat([day.quotes, day.quotes.assign(root="Y")])
        return day._replace(quotes=quotes, all_quotes=quotes)

    days = heston_pp_days[:8]
    once, twice = hedge_backtest(days), hedge_backtest(map(doubled, days))
    assert (twice.nights["n_contracts"] == 2 * once.nights["n_contracts"]).all()
    pd.testing.assert_frame_equal(once.summary, twice.summary)


def test_a_step_over_a_missing_day_or_a_split_is_left_out():
    days = sticky_strike_days(7)
    days[5] = days[5]._replace(split=True)
    result = hedge_backtest(days[:2] + days[3:], BacktestSpec(warm_up=1))
    assert result.nights["trade_date"].tolist() == [DATES[1], DATES[4], DATES[6]]
    assert result.left_out == 2


@pytest.mark.parametrize(
    ("n", "words"),
    [(0, "nothing to test"), (1, "nothing to test"), (2, "too few"), (7, "too few")],
)
def test_the_report_says_when_there_are_too_few_days(n, words, tmp_path):
    result = hedge_backtest(sticky_strike_days(n))
    assert words in findings(result)[-1]
    assert result.summary["low"].notna().any() == (n == 7)
    page = write_backtest_report(result, tmp_path / "report.html", "<b>").read_text("utf-8")
    assert words in page and "Hedges on real days: &lt;b&gt;" in page
