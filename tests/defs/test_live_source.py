"""The whole job on replayed Yahoo and FRED, with the schedule."""

import os
from datetime import date

import pytest

from tests.defs.harness import error_text, failed_checks
from tests.defs.simulation import evaluate, simulate
from tests.ingest.servers import new_york
from tests.ingest.synthetic import true_params, true_spot

DAY = date(2025, 3, 12)


def test_a_live_chain_reaches_the_marks(job, servers):
    job.succeed()
    ((ticker, day, v0, spot, realised, stale),) = job.sql(
        "SELECT ticker, trade_date, v0, spot, realised_vol, rate_is_stale FROM param_timeseries"
    )
    assert (ticker, day, spot, stale) == ("XSP", DAY, true_spot(DAY), False)
    assert v0 == pytest.approx(true_params(DAY).v0, rel=0.02)
    assert 0.2 < realised < 0.5
    assert job.column("SELECT rate_date FROM surfaces") == [date(2025, 3, 11)]
    assert {path.parent.name for path in job.data.glob("raw/*/*.parquet")} == {
        "chains",
        "closes",
        "day_settings",
        "rates",
    }


def test_no_network_fails_in_one_line_and_stores_nothing(job, servers):
    servers.fault = lambda *_: "no_network"
    error = error_text(job.run()).strip()
    assert "VOL_SOURCE=demo" in error
    assert "\n" not in error
    assert job.sql("FROM snapshots") == []


def test_a_failed_ticker_or_failed_closes_cost_nothing_else(job, servers):
    job.set(tickers="XND, no good!, ^XSP")
    servers.fault = lambda kind, symbol, _: "html" if symbol == "^XND" or kind == "chart" else None
    checks = failed_checks(job.succeed())
    assert "XND" in checks["source_read"]
    assert "XSP" in checks["closes_fetched"]
    assert job.sql("SELECT ticker, spot FROM param_timeseries") == [("XSP", true_spot(DAY))]


def test_while_fred_is_down_irx_serves_flagged_until_the_curve_arrives(job, servers):
    servers.fault = lambda kind, *_: "html" if kind == "fred" else None
    assert "takes Yahoo's ^IRX of 2025-03-11" in failed_checks(job.succeed())["rate_is_current"]
    marks = "SELECT rate, rate_is_stale FROM param_timeseries"
    assert job.sql(marks) == [(pytest.approx(0.04486, abs=1e-5), True)]

    servers.fault, servers.has_curve = lambda *_: None, True
    assert "rate_is_current" not in failed_checks(job.succeed())
    assert job.sql("SELECT DISTINCT source FROM treasury_curve") == [("FRED",)]
    assert job.column("SELECT count(DISTINCT tenor) FROM treasury_curve") == [7]
    assert job.sql(marks) == [(pytest.approx(0.04, abs=3e-4), False)]


def test_with_no_rates_a_stored_rate_serves_then_the_implied_one_then_all_catches_up(job, servers):
    job.succeed()
    servers.fault = lambda kind, symbol, _: "html" if kind == "fred" or symbol == "^IRX" else None
    servers.now = new_york(date(2025, 3, 21), 17)
    assert "stale rate of 2025-03-11" in failed_checks(job.succeed())["rate_is_current"]
    assert job.column("SELECT rate_is_stale FROM param_timeseries ORDER BY trade_date") == [
        False,
        True,
    ]
    servers.now = new_york(date(2025, 3, 24), 17)
    warning = failed_checks(job.succeed())["rate_is_current"]
    assert "2025-03-24 has no rate from the 10 days before" in warning and "HTTP 503" in warning
    implied = "SELECT rate, rate_is_stale FROM param_timeseries WHERE day(trade_date) = 24"
    assert job.sql(implied) == [(pytest.approx(0.04, abs=0.002), True)]

    servers.fault = lambda *_: None
    servers.now = new_york(date(2025, 3, 25), 17)
    assert "rate_is_current" not in failed_checks(job.succeed())
    taken = job.sql(
        "SELECT day(p.trade_date), day(rate_date), p.rate_is_stale "
        "FROM param_timeseries p JOIN surfaces USING (surface_id) ORDER BY 1"
    )
    assert taken == [(12, 11, False), (21, 20, False), (24, 21, False), (25, 24, False)]


@pytest.mark.parametrize(
    ("tick", "last_try"),
    [
        (new_york(DAY, 17), "false"),
        (new_york(DAY, 21), "true"),
        (new_york(date(2025, 3, 14), 21), "true"),
        (new_york(date(2025, 11, 28), 17), "false"),  # a half day
        (new_york(date(2025, 4, 18), 17), None),  # Good Friday
    ],
)
def test_the_schedule_runs_on_trading_days(servers, tick, last_try):
    request = evaluate(tick)
    assert (request and request.tags["vol_assets/last_try"]) == last_try


def test_with_files_every_tick_runs(job):
    assert evaluate(new_york(date(2025, 4, 18), 17))


def test_unattended_running(job, servers):
    """Two weeks with a holiday and a half day. SIMULATE_A_YEAR=1 runs all of 2025."""
    if os.environ.get("SIMULATE_A_YEAR"):
        simulate(job, servers, date(2025, 1, 1), date(2025, 12, 31), quiet_days=12)
    else:
        simulate(job, servers, date(2025, 11, 18), date(2025, 12, 3), quiet_days=0)
