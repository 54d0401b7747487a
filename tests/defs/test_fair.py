"""The assets fair_surface and vol_metrics, and their files."""

import os
import shutil
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from tests.defs.harness import ASSETS, error_text, failed_checks, metadata
from tests.ingest.inbox import runner_in
from tests.ingest.synthetic import make_chain, true_params, true_spot, write_chain
from vol_assets import heston_implied_vol, load_fair_surface
from vol_assets.errors import Refusal, StoreError
from vol_assets.fair import fit
from vol_assets.pipeline import checks
from vol_assets.pipeline.fair import FAIR as FAIR_STAGE
from vol_assets.pipeline.metrics import METRICS
from vol_assets.store import fair as fair_rows
from vol_assets.store.database import Database
from vol_assets.store.exports import export

DAYS = [date(2025, 3, n) for n in (10, 11, 12)]
FAIR = ["fair_surface", "vol_metrics"]
ALL = list(dict.fromkeys([*ASSETS, *FAIR]))
CORRECT = ALL[ALL.index("market_surface") :]
FOLLOWS = """
    SELECT count(*), count(f.surface_id), count(m.surface_id) FROM param_timeseries
    FULL JOIN fair_surfaces f USING (ticker, trade_date, surface_id)
    FULL JOIN (FROM vol_metrics WHERE tenor_days = 30) m USING (ticker, trade_date, surface_id)
"""


def files(job):
    return sorted(job.data.glob("fair_surfaces/*/*"))


def exported(job):
    return pd.read_parquet(job.data / "vol_metrics.parquet")


def refresh(job, exports=("fair_surfaces", "vol_metrics")):
    """Run the two stages, and count the days that each tried."""
    with runner_in(job.data) as runner:
        outcomes = [runner.run(stage) for stage in (FAIR_STAGE, METRICS)]
        for table in exports:
            export(runner.db, job.data, table)
    return [len(outcome.done + outcome.errors) for outcome in outcomes]


@pytest.fixture
def marked(job):
    """Three marks, and no fair surface yet."""
    job.start_with(*DAYS)
    return job


def test_every_mark_gets_a_surface_and_metrics_that_are_read_without_the_database(marked):
    result = marked.succeed(FAIR)
    assert not failed_checks(result) and metadata(result, "fair_surface")["new_surfaces"] == 3
    assert marked.sql(FOLLOWS) == [(3, 3, 3)]
    database = Database.in_folder(marked.data)
    with database.write():  # as while the job runs
        first, latest = load_fair_surface("^xsp", "2025-03-10"), load_fair_surface("XSP")
    assert (first.trade_date, latest.trade_date) == (DAYS[0], DAYS[2])
    assert first.spot == pytest.approx(true_spot(DAYS[0]), rel=1e-3)
    month = exported(marked).query("tenor_days == 30")
    truth = [heston_implied_vol(true_params(day), 0, 30 / 365) for day in DAYS]
    assert month["atm_vol"].to_numpy() == pytest.approx(truth, abs=2e-3)  # between expiries
    assert month["atm_vol"].iloc[0] == pytest.approx(first.implied_vol(0, 30 / 365))
    outside = (exported(marked)["tenor_days"] / 365 < first.maturities[0]).iloc[0]
    assert marked.column(
        "SELECT atm_vol IS NULL FROM vol_metrics ORDER BY trade_date, tenor_days LIMIT 1"
    ) == [outside]

    for arguments, cause in [
        (("QQQ",), "no fair surface of QQQ. There are some of XSP"),
        (
            ("XSP", datetime(2025, 3, 7)),
            "03-07. Its days run from 2025-03-10 to 2025-03-12",
        ),
    ]:
        with pytest.raises(LookupError, match=cause):
            load_fair_surface(*arguments)

    written = [path.stat().st_mtime_ns for path in marked.data.rglob("*.parquet")]
    idle = marked.succeed(FAIR)
    assert [path.stat().st_mtime_ns for path in marked.data.rglob("*.parquet")] == written
    assert metadata(idle, "fair_surface")["XSP/trade_date"] == "2025-03-12"
    assert metadata(idle, "vol_metrics")["XSP/atm_vol_30d"] == pytest.approx(truth[2], abs=2e-3)


def test_a_correction_a_withdrawal_and_a_rebuild_carry_through(marked):
    refresh(marked)
    higher = replace(true_params(DAYS[0]), v0=0.09)
    write_chain(marked.source / f"{DAYS[0]}.csv", make_chain(DAYS[0], params=higher))
    last = marked.column("SELECT snapshot_id FROM param_timeseries ORDER BY trade_date")[-1]
    marked.succeed(ALL, market_surface={"withdraw": [last]})

    def check():
        assert marked.sql(FOLLOWS) == [(2, 2, 2)] and len(files(marked)) == 2
        assert load_fair_surface("XSP").trade_date == DAYS[1]
        vol = load_fair_surface("XSP", DAYS[0]).implied_vol(0, 30 / 365)
        assert vol == pytest.approx(heston_implied_vol(higher, 0, 30 / 365), abs=5e-3)  # was 0.21
        month = exported(marked).query("tenor_days == 30")
        assert len(month) == 2 and month["atm_vol"].iloc[0] == pytest.approx(vol)

    check()
    (marked.data / "vol.duckdb").unlink()
    result = marked.rebuild()
    assert result.success, error_text(result)
    check()


def test_a_failure_is_recorded_and_costs_nothing_else(marked, monkeypatch):
    def failing(surface, fit_fair_surface=fit.fit_fair_surface):
        if surface.trade_date == DAYS[1]:
            raise Refusal("too far from the forward")
        return fit_fair_surface(surface)

    monkeypatch.setattr("vol_assets.pipeline.fair.fit_fair_surface", failing)
    warning = failed_checks(marked.succeed(FAIR))["every_mark_has_a_fair_surface"]
    assert "XSP on 2025-03-11: too far from the forward" in warning
    assert marked.sql(FOLLOWS) == [(3, 2, 2)]
    assert refresh(marked) == [0, 0]

    monkeypatch.setattr("vol_assets.pipeline.fair.fit_fair_surface", failing.__defaults__[0])
    again = marked.succeed(CORRECT, market_surface={"recalibrate_from": str(DAYS[1])})
    assert "every_mark_has_a_fair_surface" not in failed_checks(again)
    assert marked.sql(FOLLOWS) == [(3, 3, 3)]


def test_the_check_warns_when_the_share_inside_falls(marked):
    refresh(marked)

    def problems(usual, last):
        with Database.in_folder(marked.data).write() as db:
            update = "UPDATE fair_fits SET listed_inside = if(trade_date = ?, ?, ?)"
            db.execute(update, [DAYS[2], last, usual])
            window = checks.Window.before(db, "fair")
            return checks.fair_surface_inside_spread(db, window).problems

    assert problems(1.0, 0.96) == problems(0.93, 0.91) == []
    (fall,) = problems(1.0, 0.93)
    assert "2025-03-12" in fall and "93.0% of the listed contracts, where 100.0% is usual" in fall
    assert len(problems(0.85, 0.85)) == 3


def test_the_next_run_mends_the_files_whatever_became_of_them(marked):
    refresh(marked, exports=())  # as if killed after the rows are committed
    assert refresh(marked) == [0, 0]
    whole, metrics = files(marked), exported(marked)
    assert len(whole) == 3

    outdated = whole[0].with_name("2025-03-10.ffffffffffff.parquet")
    shutil.copy(whole[1], outdated)
    os.utime(outdated, (0, 0))
    assert load_fair_surface("XSP", DAYS[0]).trade_date == DAYS[0]
    whole[1].write_bytes(whole[1].read_bytes()[:-100])
    with pytest.raises(StoreError, match="damaged"):
        load_fair_surface("XSP", DAYS[1])
    whole[1].unlink()
    whole[2].with_name(".half-written.tmp").touch()
    (marked.data / "vol_metrics.parquet").write_text("damaged")
    refresh(marked)
    assert files(marked) == whole and exported(marked).equals(metrics)


def test_a_file_of_a_later_format_is_refused_and_not_misread(marked, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(fair_rows, "FORMAT", fair_rows.FORMAT + 1)
        refresh(marked)
    with pytest.raises(StoreError, match="written by a newer vol_assets"):
        load_fair_surface("XSP")


def test_any_ticker_stays_inside_the_folder(marked):
    refresh(marked)
    for ticker in "..", "A/B", "BRK.B":
        with duckdb.connect(marked.data / "vol.duckdb") as db:
            db.execute("UPDATE fair_fits SET ticker = ?", [ticker])
            export(db, marked.data, "fair_surfaces")
        (folder,) = {path.parent for path in files(marked)}
        assert len(files(marked)) == 3 and not set(folder.name) & set("./")


def test_a_database_of_release_0_1_catches_up(job, tmp_path):
    archive = Path(__file__).parents[1] / "released/version_1.tar.xz"
    shutil.unpack_archive(archive, tmp_path / "released")
    shutil.copytree(tmp_path / "released/data", job.data)
    assert refresh(job) == [4, 4]
    assert job.sql(FOLLOWS) == [(4, 4, 4)]
    quotes = "SELECT log_moneyness, maturity, implied_vol FROM implied_vols WHERE ticker = 'XYZ'"
    k, t, vol = np.transpose(job.sql(quotes))
    assert np.abs(load_fair_surface("XYZ").implied_vol(k, t) - vol).mean() < 30e-4
