"""Recalibrating, withdrawing and rebuilding, and what must never happen by itself."""

import shutil
from datetime import date

import dagster as dg
import duckdb
import pandas as pd
import pytest

from tests.defs.harness import (
    ASSETS,
    EVERYTHING,
    error_text,
    failed_checks,
    listed_changes,
    metadata,
    table_digests,
)
from tests.ingest.synthetic import make_chain, rates_text, write_chain
from vol_assets.definitions import defs
from vol_assets.defs.config import SurfaceConfig
from vol_assets.pipeline import rebuild
from vol_assets.surrogate.model import Surrogate

MON, TUE = date(2025, 3, 10), date(2025, 3, 11)
FITTING = ASSETS[3:]
NARROW = {"cleaning": {"min_delta": 0.2}}
FITS = "FROM calibrations ORDER BY calibration_id"
MARKED = "SELECT snapshot_id FROM param_timeseries ORDER BY trade_date"


def changed_days(result):
    rows = listed_changes(metadata(result, "param_timeseries"))
    return [(row["change"], row["day"]) for row in rows]


def refusal(job, *args, **config):
    """Why a run was refused before its first step."""
    result = job.run(*args, **config)
    assert not result.success and not result.get_step_success_events()
    return " ".join(str(event.event_specific_data) for event in result.all_events)


def test_new_settings_apply_only_to_a_range_that_is_asked_for(job):
    job.start_with(MON, TUE)
    before, fits = table_digests(job.data), job.sql(FITS)
    sizes = job.column("SELECT n_quotes FROM param_timeseries ORDER BY trade_date")
    assert "would do nothing" in error_text(job.run(FITTING, market_surface=NARROW))
    assert table_digests(job.data) == before

    job.succeed(FITTING, market_surface=NARROW | {"recalibrate_from": str(TUE)})
    assert job.sql(FITS)[:4] == fits
    assert [fit[4] for fit in job.sql(FITS)[4:]] == [TUE, TUE]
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
        ({"withdraw_reason": "stale"}, "would do nothing"),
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
    assert [delta for delta, _ in job.column(used)] == ["0.2", "0.02"]
    assert job.rebuild(standing_settings=True).success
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
    job.start_with(MON, TUE, assets=EVERYTHING)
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
    job.start_with(MON)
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


def test_a_rebuild_keeps_each_days_settings_even_without_the_old_database(job):
    job.start_with(MON, TUE)
    held = {"fit": {"fixed": {"kappa": 4.0}}}
    again = NARROW | {"recalibrate_from": str(TUE)}
    job.succeed(FITTING, market_surface=again, daily_calibration=held)
    marks = "SELECT n_quotes, kappa, rmse_bp FROM param_timeseries ORDER BY trade_date"
    before = job.sql(marks)
    assert [kappa == 4 for _, kappa, _ in before] == [False, True]
    (job.data / "vol.duckdb").unlink()
    assert changed_days(job.rebuild()) == []
    assert job.sql(marks) == before

    (job.data / "dashboard.html").unlink()
    assert changed_days(job.rebuild(min_delta=0.2)) == [("changed", str(MON))]
    exported = pd.read_parquet(job.data / "param_timeseries.parquet")
    assert exported["n_quotes"].tolist() == [n for n, *_ in job.sql(marks)] != [before[0][0]]
    assert (job.data / "dashboard.html").exists()


def test_a_rebuild_that_would_lose_a_mark_replaces_nothing(job):
    job.start_with(MON, TUE)
    before = table_digests(job.data)
    text = error_text(job.rebuild(min_quotes=9999))
    assert "would lose 2 mark(s)" in text and "too few quotes" in text
    assert table_digests(job.data) == before
    assert not list(job.data.glob("before-rebuild*"))


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ({"restore": ["nonesuch"]}, "No snapshot has the id 'nonesuch'"),
        ({"restore": [make_chain(TUE).snapshot_id]}, "is not withdrawn"),
        ({"recalibrate_from": "2030-01-01"}, "No stored day lies"),
        ({"recalibrate_from": str(MON), "recalibrate_tickers": ["XSP", "QQQ"]}, "day of QQQ"),
        ({"cleaning": {"min_days": 5000}}, "above max_days"),
    ],
)
def test_a_refused_configuration_applies_none_of_its_parts(job, rest, cause):
    job.start_with(MON, TUE)
    before = table_digests(job.data)
    withdraw = {"withdraw": [make_chain(MON).snapshot_id]}
    assert cause in error_text(job.run(FITTING, market_surface=withdraw | rest))
    assert table_digests(job.data) == before
    assert not (job.data / "raw/withdrawals").exists()


def test_configuration_is_checked_before_the_first_step(job):
    job.add(MON)
    left_out = defs.resolve_job_def("daily").execute_in_process(
        {"ops": {"market_surface": {"config": NARROW}}},
        asset_selection=[dg.AssetKey("spy_chain")],
        raise_on_error=False,
    )
    assert "does not materialize" in error_text(left_out)
    assert "fit configuration can" in refusal(job, daily_calibration={"fit": {"felller": True}})
    assert "YYYY-MM-DD" in refusal(job, market_surface={"recalibrate_from": "Monday"})
    assert not job.data.exists()
    job.succeed()
    assert "would do nothing" in error_text(job.run(daily_calibration={"fit": {"feller": True}}))


def test_a_corrected_rates_file_refits_the_days_that_it_changes_with_their_own_settings(job):
    job.add(MON, TUE)
    job.succeed(market_surface=NARROW, daily_calibration={"fit": {"fixed": {"kappa": 4.0}}})
    marks = "SELECT rate, calibration_id, n_quotes, kappa FROM param_timeseries ORDER BY trade_date"
    monday, tuesday = job.sql(marks)
    lines = rates_text(date(2025, 12, 31)).splitlines()
    job.rates.write_text("\n".join(f"{MON},4.5" if str(MON) in line else line for line in lines))
    result = job.succeed()
    assert job.sql(marks)[0] == monday
    rate, _, n_quotes, kappa = job.sql(marks)[1]
    assert rate == pytest.approx(0.04589, abs=1e-5) != tuesday[0]
    assert (n_quotes, kappa) == (pytest.approx(tuesday[2], abs=2), 4.0)
    (row,) = metadata(result, "param_timeseries")["changed_marks"].records
    shown = [row.data[name] for name in ("change", "day", "file", "snapshot_id", "because")]
    assert shown == ["changed", str(TUE), f"{TUE}.csv", make_chain(TUE).snapshot_id, "other rates"]
    assert row.data["parameters"].startswith("kappa 4 → 4, theta")


def test_fit_settings_apply_by_ticker_and_each_fit_records_its_own(job):
    job.set(fit='{"bounds": {"xi": [0.1, 0.7]}, "by_ticker": {"^xsp": {"fixed": {"kappa": 3.3}}}}')
    job.add(MON)
    write_chain(job.source / "other.csv", make_chain(MON, "XEO"))
    result = job.succeed()
    for table in (
        "param_timeseries JOIN calibrations USING (calibration_id, kappa, xi, ticker)",
        "heston_pp_timeseries",
    ):
        rows = job.sql(f"SELECT kappa, xi, settings ->> 'fixed' FROM {table} ORDER BY ticker")
        assert [(kappa == 3.3, fixed) for kappa, _, fixed in rows] == [
            (False, "{}"),
            (True, '{"kappa":3.3}'),
        ]
        assert [xi for _, xi, _ in rows] == pytest.approx([0.7, 0.7])
    assert "xi on a bound" in failed_checks(result)["parameters_off_bounds"]


def test_a_run_with_nothing_new_shows_the_latest_figures(job):
    job.add(MON, TUE)
    instance = dg.DagsterInstance.ephemeral()
    first, idle = job.succeed(instance=instance), job.succeed(FITTING, instance=instance)
    for asset, names in {
        "param_timeseries": ["latest_fit", "history", "XSP/v0"],
        "market_surface": ["latest_day", "quotes_kept", "quotes_dropped"],
        "daily_calibration": ["surrogate/median_fit_ms", "heston++/median_rmse_bp"],
    }.items():
        for name in names:
            assert metadata(idle, asset)[name] == metadata(first, asset)[name] != 0
