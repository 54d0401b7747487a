"""The whole job on replayed Yahoo and FRED, with the schedule and the alerts."""

import os
from datetime import date

import dagster as dg
import pytest

from tests.daily.servers import new_york
from tests.daily.synthetic import true_params, true_spot
from tests.defs.harness import error_text, failed_checks
from tests.defs.simulation import evaluate, sense, simulate
from vol_assets.defs import alerts

DAY = date(2025, 3, 12)
SECRET = "https://chat.invalid/hook/s3cret"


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


def test_with_fred_down_a_stored_rate_serves_then_the_fit_waits_then_all_catches_up(job, servers):
    job.succeed()
    servers.fault = lambda kind, *_: "html" if kind == "fred" else None
    servers.now = new_york(date(2025, 3, 21), 17)
    assert "stale rate of 2025-03-11" in failed_checks(job.succeed())["rate_is_current"]
    assert job.column("SELECT rate_is_stale FROM param_timeseries ORDER BY trade_date") == [
        False,
        True,
    ]
    servers.now = new_york(date(2025, 3, 24), 17)
    assert "waits for a rate from the 10 days before | FRED answered with HTTP 503" in error_text(
        job.run()
    )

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


def test_a_day_that_cannot_be_captured_alerts_once_after_its_last_try(job, servers):
    job.set(tickers="XSP,XND", webhook_url=SECRET)
    servers.fault = lambda kind, symbol, _: "rate_limit" if symbol == "^XND" else None
    instance = dg.DagsterInstance.ephemeral()
    for hour, posts in (17, 0), (20, 0), (21, 1):
        servers.now = new_york(DAY, hour)
        request = evaluate(servers.now)
        sense(job.run(config=request.run_config, tags=request.tags, instance=instance), instance)
        assert len(servers.posts) == posts
    assert "No closing mark for XND on 2025-03-12" in servers.posts[0]
    assert "limiting the rate" in servers.posts[0]
    assert job.marked_days() == [DAY]


def test_a_last_try_that_succeeds_for_one_ticker_alerts_for_the_other(job, servers):
    job.set(tickers="XSP,XND", webhook_url=SECRET)
    servers.fault = lambda kind, symbol, _: "unknown_ticker" if symbol == "^XND" else None
    instance, request = dg.DagsterInstance.ephemeral(), evaluate(new_york(DAY, 21))
    sense(job.succeed(config=request.run_config, tags=request.tags, instance=instance), instance)
    (post,) = servers.posts
    assert "No closing mark for XND on 2025-03-12" in post


def test_a_manual_run_alerts_at_once_as_plain_text_and_the_url_stays_secret(
    job, servers, monkeypatch
):
    job.set(source=job.source / "<!channel>.csv", webhook_url=SECRET)
    instance = dg.DagsterInstance.ephemeral()
    result = job.run(instance=instance)
    sense(result, instance)
    assert "&lt;!channel&gt;.csv" in servers.posts[0]

    servers.fault = lambda *_: "no_network"
    monkeypatch.setattr(alerts._send.retry, "sleep", servers.sleep)
    with pytest.raises(RuntimeError, match="ConnectionError") as raised:
        sense(result, instance)
    assert raised.value.__context__ is None
    assert "s3cret" not in str(raised.value) + str(result.all_events)
    assert sum(kind == "hook" for kind, *_ in servers.requests) == 4


def test_unattended_running(job, servers):
    """Two weeks with a holiday and a half day. SIMULATE_A_YEAR=1 runs all of 2025."""
    if os.environ.get("SIMULATE_A_YEAR"):
        simulate(job, servers, date(2025, 1, 1), date(2025, 12, 31), quiet_days=12)
    else:
        simulate(job, servers, date(2025, 11, 18), date(2025, 12, 3), quiet_days=0)
