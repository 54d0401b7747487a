import re
import subprocess
import sys
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import dagster as dg
import pandas as pd

from tests.defs.harness import ASSETS
from vol_assets.definitions import defs
from vol_assets.market.calendar import trading_days

GRAPH = defs.resolve_asset_graph()


def parents(name):
    return {key.to_user_string() for key in GRAPH.get(dg.AssetKey(name)).parent_keys}


def test_the_graph_and_the_daily_job():
    dg.Definitions.validate_loadable(defs)
    assert parents("market_surface") == {"spy_chain", "spot_history", "tbill_rate"}
    assert parents("daily_calibration") == {"market_surface"}
    assert parents("param_timeseries") == {"daily_calibration"}
    selected = defs.resolve_job_def("daily").asset_layer.executable_asset_keys
    assert selected == GRAPH.asset_keys_for_group("daily") >= set(map(dg.AssetKey, ASSETS))


def test_the_documented_correction_only_corrects():
    manual = (Path(__file__).parents[2] / "docs/corrections.md").read_text("utf-8")
    selected = dg.AssetSelection.from_string(re.search(r"--select '(.*?)'", manual)[1]).resolve(
        GRAPH
    )
    fetching = {dg.AssetKey(name) for name in parents("market_surface")}
    assert selected == GRAPH.asset_keys_for_group("daily") - fetching
    assert selected == defs.resolve_job_def("correct_history").asset_layer.executable_asset_keys


def test_the_schedule_and_sensors_are_on():
    schedule = defs.resolve_schedule_def("daily_schedule")
    assert (schedule.cron_schedule, schedule.execution_timezone) == (
        "0 17-21 * * 1-5",
        "America/New_York",
    )
    assert [each.default_status.value for each in (schedule, *defs.sensors)] == ["RUNNING"] * 2
    assert all(each.description for each in (schedule, *defs.sensors))


def test_every_asset_and_check_is_described():
    for node in GRAPH.asset_nodes:
        assert node.description or not node.is_materializable, node.key
        assert node.kinds or not node.is_materializable, node.key
    assert all(GRAPH.get_check_spec(key).description for key in GRAPH.asset_check_keys)


def test_the_freshness_policy_outlasts_every_holiday():
    window = GRAPH.get(dg.AssetKey("param_timeseries")).freshness_policy.fail_window.to_timedelta()
    days = trading_days(*pd.to_datetime(["2013-01-01", "2040-01-01"]).date)
    longest = max(after - before for before, after in pairwise(days))
    assert longest + timedelta(hours=5) < window < longest + timedelta(days=1)


def test_loading_is_light_and_takes_the_cron_override(monkeypatch, tmp_path):
    monkeypatch.setenv("VOL_CRON", "*/5 * * * *")
    script = (
        "import sys; from vol_assets.definitions import defs;"
        "print(defs.schedules[0].cron_schedule);"
        "slow = {'torch', 'yfinance', 'matplotlib', 'scipy.interpolate', 'scipy.optimize'};"
        "slow |= {'vol_assets.exotics'};"
        "print(slow & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.splitlines() == ["*/5 * * * *", "set()"]
    assert not list(tmp_path.iterdir())
