from datetime import date

import dagster as dg
import pytest

from tests.defs.harness import error_text, metadata
from vol_assets import hedge_backtest, stored_days
from vol_assets.definitions import defs
from vol_assets.market.calendar import trading_days
from vol_assets.store.database import Database


def run(**config):
    return defs.resolve_implicit_global_asset_job_def().execute_in_process(
        {"ops": {"hedge_backtest": {"config": config}}},
        asset_selection=[dg.AssetKey("hedge_backtest")],
        raise_on_error=False,
    )


def test_it_runs_on_the_stored_days(job):
    assert "No mark is stored" in error_text(run())
    job.add(*trading_days(date(2025, 3, 10), date(2025, 3, 13)))
    job.succeed()
    shown = metadata(run(warm_up=1, last=3), "hedge_backtest")
    assert shown["nights"] == 2 and "ending 2025-03-12 to 2025-03-13" in shown["summary"]
    assert "too few" in shown["summary"]
    assert {"heston/ratio", "heston++/ratio", "estimated/ratio"} < shown.keys()
    assert "heston/low" not in shown
    assert "Plotly.newPlot" in (job.data / "studies/hedge_backtest.html").read_text("utf-8")


def test_on_the_recorded_history_blacks_delta_beats_hestons(job, shared):
    """The ratio is a regression pin."""
    job.set(source=shared / "market/history", rates=shared / "market/fred/DTB3.csv")
    job.succeed()
    with Database.in_folder(job.data).read() as db:
        days = stored_days(db, "SPY")
    result = hedge_backtest(days)
    assert len(result.nights) == 9 and result.too_few
    hedged = result.nights["n_contracts"] / [
        len(day.quotes) for day in days[1:-1]
    ]  # 07-23 is missing
    assert hedged.min() > 0.95
    assert result.overall.at["heston", "ratio"] == pytest.approx(2.04, abs=0.1)
