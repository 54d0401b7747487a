"""A daemon, in effect: it fires the real schedule, job and sensor through days of trouble."""

import itertools
import random

import dagster as dg
import pandas as pd
import pytest

from tests.ingest.servers import new_york
from tests.ingest.synthetic import make_chain, rates_text, true_params
from vol_assets.defs.alerts import alerts
from vol_assets.defs.schedule import daily_schedule
from vol_assets.defs.settings import SettingsResource
from vol_assets.market.calendar import is_trading_day, trading_days
from vol_assets.market.rates import rate_on
from vol_assets.sources.rates import parse_rates

TROUBLES = [
    "outage",  # no network all evening
    "rate_limit",  # until 19:00
    "down_until_dawn",  # the 21:00 tick fires at 08:00, on zeroed quotes
    "zeroed",  # until 18:00
    "down_until_noon",  # the 21:00 tick fires in the next session
    "bad_expiry",  # until 18:00
    "fred_down",
    "down_until_night",  # the 21:00 tick fires at 23:30
    "lasting_bad_expiry",
]
_TICKER = "XND"  # European, and with no overnight session to cut the evening short
_RESTARTS = {"down_until_night": 2.5, "down_until_dawn": 11, "down_until_noon": 15}  # hours late


def evaluate(tick):
    """The schedule's run request at a tick, or None."""
    made = daily_schedule(
        dg.build_schedule_context(scheduled_execution_time=tick), settings=SettingsResource()
    )
    return made if isinstance(made, dg.RunRequest) else None


def sense(instance):
    """One tick of the alert sensor."""
    alerts(dg.build_sensor_context(instance=instance), settings=SettingsResource())


def _fault(trouble, day, hour):
    third = sorted(set(make_chain(day).quotes["expiry"].dt.date))[2] if trouble else None

    def fault(kind, symbol, expiry):
        if kind == "hook":
            return None
        if trouble == "outage":
            return "no_network"
        if kind == "fred":
            return "timeout" if trouble == "fred_down" else None
        if (trouble, hour) in [("rate_limit", 17), ("rate_limit", 18), ("zeroed", 17)]:
            return trouble
        bad = trouble == "lasting_bad_expiry" or (trouble, hour) == ("bad_expiry", 17)
        return "html" if bad and expiry == third else None

    return fault


def simulate(job, servers, start, end, quiet_days):
    """Each trouble comes in turn, with about `quiet_days` good days to each round of them."""
    job.set(tickers=_TICKER, webhook_url="https://chat.invalid/hook")
    days, rng = trading_days(start, end), random.Random(0)
    rounds = (
        rng.sample(plan := TROUBLES + [None] * quiet_days, len(plan)) if quiet_days else TROUBLES
        for _ in days
    )
    troubles = dict(zip(days[:-1], itertools.chain.from_iterable(rounds), strict=False))
    lost, noon_only, runs = set(), set(), 0
    instance = dg.DagsterInstance.ephemeral()
    sense(instance)
    for day in pd.bdate_range(start, end).date:
        trouble = troubles.get(day)
        for hour in [21] if trouble in _RESTARTS else range(17, 22):
            tick = new_york(day, hour)
            servers.now = tick + pd.Timedelta(hours=_RESTARTS.get(trouble, 0))
            servers.fault = _fault(trouble, day, hour)
            servers.restart()
            if request := evaluate(tick):
                assert is_trading_day(day)
                job.run(config=request.run_config, tags=request.tags, instance=instance)
                sense(instance)
                runs += 1
        morrow = day + pd.Timedelta(days=1)
        if trouble == "down_until_noon" and is_trading_day(morrow):
            noon_only.add(morrow)
        asleep = trouble == "down_until_dawn" and morrow.weekday() < 5
        if trouble == "outage" or asleep or morrow in noon_only:
            lost.add(day)

    marks = job.sql(
        "SELECT trade_date, snapshot_id, v0, rate, is_intraday, is_partial "
        "FROM param_timeseries ORDER BY 1"
    )
    assert [mark[0] for mark in marks] == [day for day in days if day not in lost - noon_only]
    rates = parse_rates(rates_text(end), "rates")
    for day, snapshot_id, v0, rate, is_intraday, is_partial in marks:
        assert is_intraday == (day in lost)
        assert is_partial == (troubles.get(day) == "lasting_bad_expiry")
        assert (
            is_partial or snapshot_id == make_chain(day, _TICKER, seed=int(is_intraday)).snapshot_id
        )
        assert v0 == pytest.approx(true_params(day).v0, rel=0.03)
        assert rate == rate_on(rates, day).rate
    assert len(servers.posts) == len(lost)
    for day, post in zip(sorted(lost), servers.posts, strict=True):
        assert f"{_TICKER} on {day} after the last try" in post
    print(f"{len(days)} trading days, {runs} runs, {len(marks)} marks, {len(lost)} alerts")
