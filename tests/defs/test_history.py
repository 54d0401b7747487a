"""Recalibrating, withdrawing and rebuilding, and what must never happen by itself."""

import shutil
from datetime import date

import dagster as dg
import duckdb
import pytest

from tests.daily.synthetic import make_chain, write_chain
from tests.defs.harness import ASSETS, error_text, table_digests
from vol_assets.daily import rebuild
from vol_assets.defs.config import SurfaceConfig
from vol_assets.surrogate.model import Surrogate

MON, TUE = date(2025, 3, 10), date(2025, 3, 11)
FITTING = ASSETS[3:]
NARROW = {"cleaning": {"min_delta": 0.2}}
MARKED = "SELECT snapshot_id FROM param_timeseries ORDER BY trade_date"


def test_new_settings_apply_only_to_a_range_that_is_asked_for(job):
    job.add(MON, TUE)
    job.succeed()
    before, fits = table_digests(job.data), job.sql("FROM calibrations")
    sizes = job.column("SELECT n_quotes FROM param_timeseries ORDER BY trade_date")
    job.succeed(FITTING, market_surface=NARROW)
    assert table_digests(job.data) == before

    job.succeed(FITTING, market_surface=NARROW | {"recalibrate_from": str(TUE)})
    assert job.sql("FROM calibrations")[:4] == fits
    assert job.column("SELECT trade_date FROM calibrations")[4:] == [TUE, TUE]
    now = job.column("SELECT n_quotes FROM param_timeseries ORDER BY trade_date")
    assert now[0] == sizes[0]
    assert now[1] < 0.7 * sizes[1]
    assert (
        job.column("SELECT count(*) FROM implied_vols GROUP BY trade_date ORDER BY trade_date")
        == now
    )

    impossible = {"cleaning": {"min_quotes": 9999}, "recalibrate_from": str(MON)}
    assert "too few quotes" in error_text(job.run(FITTING, market_surface=impossible))
    job.succeed(FITTING)
    assert job.column("SELECT n_quotes FROM param_timeseries ORDER BY trade_date") == now
    assert "No stored day" in error_text(
        job.run(FITTING, market_surface={"recalibrate_from": "2030-01-01"})
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"recalibrate_from": "03/10/2025' OR 1=1"}, "YYYY-MM-DD"),
        ({"recalibrate_to": "2025-03-10"}, "set recalibrate_from"),
        ({"recalibrate_from": "2025-03-11", "recalibrate_to": "2025-03-10"}, "is after"),
        ({"withdraw": ["a"], "restore": ["a"]}, "both"),
    ],
)
def test_unsound_configuration_is_refused(settings, cause):
    with pytest.raises((ValueError, dg.DagsterInvalidConfigError), match=cause):
        SurfaceConfig(**settings)


def test_standing_settings_serve_every_run_unless_its_own_override_them(job):
    job.set(cleaning='{"min_delta": 0.2, "exercise_by_ticker": {"^xsp": "American"}}')
    job.add(MON)
    job.succeed()
    job.add(TUE)
    job.succeed(market_surface={"cleaning": {"min_delta": 0.02, "exercise": "european"}})
    used = (
        "SELECT cleaning ->> ['min_delta', 'exercise_by_ticker'] FROM surfaces ORDER BY trade_date"
    )
    assert job.column(used) == [[delta, '{"XSP":"american"}'] for delta in ("0.2", "0.02")]
    narrow, wide = job.column("SELECT n_quotes FROM param_timeseries ORDER BY trade_date")
    assert narrow < 0.7 * wide

    assert job.rebuild().success
    assert [delta for delta, _ in job.column(used)] == ["0.2", "0.2"]


@pytest.mark.parametrize(
    ("standing", "own", "cause"),
    [
        ("min_delta=0.2", {}, "VOL_CLEANING can't be used: Invalid JSON"),
        ('{"min_dleta": 0.2}', {}, "VOL_CLEANING can't be used: min_dleta"),
        ('{"exercise_by_ticker": {"XSP": "bermudan"}}', {}, "XSP must be american or european"),
        ('{"max_days": 20}', {"min_days": 30}, "min_days (30) is above max_days (20)"),
    ],
)
def test_unsound_cleaning_settings_are_named_and_cost_no_chain(job, standing, own, cause):
    job.set(cleaning=standing)
    job.add(MON)
    assert cause in error_text(job.run(market_surface={"cleaning": own}))
    job.set(cleaning="")
    job.succeed(FITTING)
    assert job.marked_days() == [MON]


def test_a_withdrawal_deletes_nothing_and_survives_a_rebuild(job):
    first, second = make_chain(MON), make_chain(MON, seed=1)
    write_chain(job.source / "1.csv", first)
    write_chain(job.source / "2.csv", second)
    job.succeed()
    assert job.column(MARKED) == [second.snapshot_id]
    assert "No snapshot" in error_text(
        job.run(FITTING, market_surface={"withdraw": ["x' OR ''='"]})
    )

    job.succeed(
        FITTING, market_surface={"withdraw": [second.snapshot_id], "withdraw_reason": "it's bad"}
    )
    assert job.column(MARKED) == [first.snapshot_id]
    assert job.column("SELECT count(DISTINCT snapshot_id) FROM option_quotes") == [2]
    assert job.rebuild().success
    assert job.column(MARKED) == [first.snapshot_id]

    job.succeed(FITTING, market_surface={"withdraw": [first.snapshot_id]})
    assert job.column(MARKED) == job.sql("FROM implied_vols") == job.sql("FROM spot_prices") == []
    job.succeed(FITTING, market_surface={"restore": [second.snapshot_id]})
    assert job.column(MARKED) == [second.snapshot_id]


def test_a_rebuild_needs_only_the_archive_and_keeps_the_old_file(job):
    job.add(MON, TUE)
    job.succeed()
    before = table_digests(job.data)
    shutil.rmtree(job.source)
    job.rates.unlink()
    whole = (job.data / "vol.duckdb").read_bytes()
    torn = whole[:16384] + bytes(reversed(whole[16384:]))
    (job.data / "vol.duckdb").write_bytes(torn)
    assert "rebuild_database" in error_text(job.run(FITTING))
    assert job.rebuild().success
    assert table_digests(job.data) == before
    (backup,) = job.data.glob("before-rebuild-*.duckdb")
    assert backup.read_bytes() == torn


def test_a_rebuild_that_cannot_finish_leaves_the_database_alone(job, monkeypatch):
    job.add(MON)
    job.succeed()
    before = table_digests(job.data)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(rebuild, "refresh_marks", full_disk)
        assert "No space left" in error_text(job.rebuild())
    (raw,) = (job.data / "raw/chains").iterdir()
    raw.write_bytes(raw.read_bytes()[:100])
    assert raw.name in error_text(job.rebuild())
    assert table_digests(job.data) == before


def test_a_database_from_a_newer_version_is_refused_untouched(job):
    job.add(MON)
    job.succeed(["spy_chain"])
    with duckdb.connect(job.data / "vol.duckdb") as db:
        db.execute("INSERT INTO schema_version VALUES (99)")
    before = table_digests(job.data)
    job.add(TUE)
    assert "newer vol_assets" in error_text(job.run())
    assert "newer vol_assets" in error_text(job.rebuild())
    assert table_digests(job.data) == before
    assert len(list((job.data / "raw/chains").iterdir())) == 2


def test_corrupt_weights_are_refused_and_cost_no_day(job, tmp_path):
    job.add(MON)
    job.set(models_dir=tmp_path)
    (tmp_path / "weights.json").write_text('{"layers": [')
    assert "weights.json" in error_text(job.run())
    (tmp_path / "weights.json").unlink()
    job.succeed(FITTING)
    assert job.column("SELECT model_fingerprint FROM param_timeseries") == [
        Surrogate.load().fingerprint
    ]
