from datetime import date

import dagster as dg

from tests.defs.harness import ASSETS, metadata
from tests.report.dashboard.stores import marks_in
from vol_assets.definitions import defs

DAYS = [date(2025, 3, 10), date(2025, 3, 11), date(2025, 3, 12)]


def days_on_the_page(job):
    (marks,) = marks_in(job.data / "dashboard.html").values()
    return [date.fromisoformat(day) for day in marks["trade_date"]]


def test_it_ends_the_daily_job():
    node = defs.resolve_asset_graph().get(dg.AssetKey("dashboard"))
    parents = "param_timeseries", "vol_metrics", "book_value", "exotic_values"
    assert (node.group_name, node.parent_keys) == ("daily", set(map(dg.AssetKey, parents)))


def test_each_run_writes_the_page_again(job):
    job.start_with(*DAYS[:2])
    job.succeed(["dashboard"])
    assert days_on_the_page(job) == DAYS[:2]

    job.add(DAYS[2])
    found = metadata(job.succeed([*ASSETS, "dashboard"], dashboard={"max_marks": 2}), "dashboard")
    assert days_on_the_page(job) == DAYS[1:]
    assert found["path"] == str(job.data / "dashboard.html")
    assert (found["marks"], found["marks_left_out"], found["days_with_quotes"]) == (2, 1, 2)
