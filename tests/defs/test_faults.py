"""Recorded files that release 0.1.0 got wrong, through the daily job.

The figures are those published with the files, whose tolerances are regression pins. The
parameters there rest on one rate for every expiry, so today's differ by a few percent.
"""

import shutil
from datetime import date

import numpy as np
import pytest

from tests.defs.harness import failed_checks
from tests.ingest.synthetic import with_quotes
from vol_assets import build_surface, calibrate, read_chain


@pytest.fixture
def feed(job, shared):
    """Copy a faulty file into the source folder, and run the job."""
    job.set(rates=shared / "market/fred/DTB3.csv")

    def feed(name, as_name=None, ticker=""):
        path = shared / "market/faults" / name
        copy = shutil.copytree if path.is_dir() else shutil.copyfile
        copy(path, job.source / (as_name or path.name))
        job.set(tickers=ticker)
        return job.run()

    return feed


def fitted(chain, job):
    """A chain's parameters by the Python API, on the rate of the job's mark.

    The first have the prior, as the job's do. The second have none, as the published ones.
    """
    (rate,) = job.column("SELECT rate FROM param_timeseries")
    surface = build_surface(chain, rate)
    return [calibrate(surface, engine="exact", prior=prior).params for prior in (True, False)]


def at_the_money(job, expiry):
    """An expiry's days to go, forward and vol."""
    rows = job.sql(
        "SELECT log_moneyness, implied_vol, 365 * maturity, forward FROM implied_vols "
        f"WHERE expiry = '{expiry}' QUALIFY maturity = max(maturity) OVER () ORDER BY 1"
    )
    moneyness, vols, days, forwards = np.array(rows).T
    return days[0], forwards[0], np.interp(0, moneyness, vols)


@pytest.mark.parametrize(
    ("name", "ticker", "day", "expiry", "forward", "vol"),
    [
        ("overnight_spx.dat.gz", "SPX", "2019-05-10", "2019-06-21", 2850.8, 0.162),
        ("evening_trades_spx.csv.gz", "SPX", "2024-11-11", "2024-12-27", 6029.7, 0.118),
        ("thinkorswim_aig.csv", "AIG", "2019-04-05", "2019-05-17", 45.15, 0.241),
        ("cboe_spy.json.gz", "SPY", "2022-07-12", "2022-08-19", 381.4, 0.248),
    ],
)
def test_day_forward_and_vol(job, feed, name, ticker, day, expiry, forward, vol):
    job.set(cleaning='{"min_days": 1}')
    assert feed(name, ticker=ticker).success
    assert job.sql("SELECT ticker, trade_date::TEXT FROM param_timeseries") == [(ticker, day)]
    _, found, found_vol = at_the_money(job, expiry)
    assert (found, found_vol) == (pytest.approx(forward, rel=1e-3), pytest.approx(vol, abs=3e-3))
    if name.startswith("overnight"):
        assert job.column("SELECT is_intraday FROM param_timeseries") == [True]
        days, _, vol = at_the_money(job, "2019-05-17")
        assert (days, vol) == (pytest.approx(4.47, abs=0.01), pytest.approx(0.226, abs=3e-3))


@pytest.mark.parametrize("order", [("first", "second"), ("second", "first")])
def test_repeated(job, feed, order):
    for name in order:
        result = feed(f"repeated/{name}.csv.gz", ticker="SPX")
    assert job.marked_days() == [date(2025, 12, 24)]
    assert "repeats the prices of 2025-12-24" in failed_checks(result)["chain_quality"]


def test_stale_spot(job, feed):
    feed("stale_spot_iwm.csv.gz", ticker="IWM")
    marks = job.sql("SELECT trade_date, spot FROM param_timeseries")
    assert marks == [(date(2026, 8, 19), pytest.approx(302.85, abs=0.3))]


def test_stale_first_expiry(job, feed):
    feed("stale_first_expiry.csv.gz", ticker="SPY")
    chain = read_chain(job.source)
    expiries = chain.quotes["expiry"]
    sound, plain = fitted(with_quotes(chain, chain.quotes[expiries > expiries.min()]), job)
    marks = job.sql("SELECT spot, kappa FROM param_timeseries")
    assert marks == [(pytest.approx(758.3, abs=0.5), pytest.approx(sound.kappa, rel=0.01))]
    assert plain.kappa == pytest.approx(2.63, rel=0.06)


def test_undated_pieces(job, feed):
    feed("undated_pieces", ticker="SPY")
    assert job.marked_days() == [date(2026, 8, 3)]
    assert job.column("SELECT count(DISTINCT expiry) FROM implied_vols") == [4]


@pytest.mark.parametrize(
    ("versions", "theta"),
    [(["bad", "bad_rows_deleted"], 0.0605), (["good", "bad", "good"], 0.0598)],
)
def test_correction(job, feed, versions, theta):
    for version in versions:
        feed(f"correction/{version}.csv", "spy.csv", "SPY")
    last, plain = fitted(read_chain(job.source, ticker="SPY"), job)
    assert job.column("SELECT theta FROM param_timeseries") == [pytest.approx(last.theta, rel=3e-3)]
    assert plain.theta == pytest.approx(theta, rel=0.03)


def test_half_copied(job, feed, shared):
    history, flags = shared / "market/history", "SELECT is_partial FROM param_timeseries"
    shutil.copy(history / "2026-07-31.csv.gz", job.source)
    result = feed("half_copied.csv.gz", "2026-08-03.csv.gz")
    assert job.column(f"{flags} ORDER BY trade_date") == [False, True]
    assert "is partial" in failed_checks(result)["chain_quality"]
    shutil.copyfile(history / "2026-08-03.csv.gz", job.source / "2026-08-03.csv.gz")
    assert "chain_quality" not in failed_checks(job.succeed())
    assert job.column(flags) == [False, False]


def test_eight_quotes(job, feed):
    assert "chain_quality" in failed_checks(feed("eight_quotes.csv", ticker="SPY"))
    assert job.sql("FROM param_timeseries WHERE NOT is_partial") == []
