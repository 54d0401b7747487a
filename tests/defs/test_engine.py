"""What one stage's failure costs, what is tried again, and what a day's results depend on."""

import shutil
from datetime import date

import dagster as dg
import duckdb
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
from tests.defs.simulation import evaluate
from tests.ingest.servers import new_york
from tests.ingest.synthetic import make_chain, relabelled, unpaired, write_chain, zeroed
from vol_assets import ChainError, HestonParams, load_fair_surface
from vol_assets.definitions import defs
from vol_assets.ingest import folder
from vol_assets.pipeline import surfaces
from vol_assets.store.exports import closing_marks

MON, TUE, WED = DAYS = [date(2025, 3, n) for n in (10, 11, 12)]
WITH_BOOK = [*EVERYTHING, "book_value", "dashboard"]
CORRECTING = ASSETS[3:]
PARAMS = "SELECT kappa, theta, xi, rho, v0 FROM {} ORDER BY trade_date"
MONDAY_ALONE = {"recalibrate_from": str(MON), "recalibrate_to": str(MON)}


def fitted(job):
    return [job.sql(PARAMS.format(table)) for table in ("param_timeseries", "heston_pp_timeseries")]


def test_no_result_rests_on_the_order_of_a_tables_rows(job):
    job.start_with(*DAYS, assets=EVERYTHING)
    in_order = table_digests(job.data)
    shutil.rmtree(job.data)
    job.succeed(EVERYTHING[:4])
    with duckdb.connect(job.data / "vol.duckdb") as db:
        for table in "surface_quotes", "wing_quotes", "surface_expiries":
            db.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {table} t ORDER BY hash(t)")
    assert failed_checks(job.succeed(EVERYTHING[3:])) == {}
    assert table_digests(job.data) == in_order


@pytest.mark.parametrize("engine", ["surrogate", "exact"])
def test_a_failed_heston_fit_costs_neither_the_fair_surface_nor_the_book(job, tmp_path, engine):
    (book := tmp_path / "book.csv").write_text("symbol,quantity\nXSP,100\n")
    job.set(book=book)
    job.add(MON)
    job.break_fits(
        ChainError("no fit"), lambda options: options.get("engine", "surrogate") == engine
    )
    result = job.run(WITH_BOOK)
    assert load_fair_surface("XSP").trade_date == MON
    assert job.sql("SELECT trade_date, missing FROM book_totals") == [(MON, 0)]
    if engine == "exact":
        assert job.marked_days() == [MON]
        assert "No exact refit of XSP" in failed_checks(result)["surrogate_matches_exact"]
    else:
        assert (
            "no fit" in error_text(result) and "no fit" in (job.data / "dashboard.html").read_text()
        )


@pytest.mark.parametrize("model", ["heston", "heston++"])
def test_after_a_failed_recalibration_no_fit_of_the_old_surface_is_served(job, model):
    job.start_with(MON, TUE)
    job.break_fits(ChainError("no fit"), lambda options: options["model"] == model)
    job.run(CORRECTING, market_surface=MONDAY_ALONE)
    assert job.column("SELECT trade_date FROM heston_pp_timeseries") == [TUE]
    assert job.marked_days() == ([TUE] if model == "heston" else [MON, TUE])


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("reading", ValueError("shapes")),
        ("cleaning", IndexError("out")),
        ("fitting", MemoryError()),
    ],
)
def test_only_a_refusal_is_final(job, monkeypatch, step, error):
    def broken(*_, **__):
        raise error

    job.start_with(MON)
    job.add(TUE)
    with monkeypatch.context() as patch:
        job.monkeypatch = patch
        if step == "fitting":
            job.break_fits(error)
        else:
            patch.setattr(
                *{"reading": (folder, "file_chains")}.get(step, (surfaces, "build_surface")), broken
            )
        result = job.run()
    said = error_text(result) + " ".join(failed_checks(result).values())
    assert type(error).__name__ in said and "not in the data" in said
    assert job.sql("FROM failures") == []
    assert failed_checks(job.succeed()) == {} and job.marked_days() == [MON, TUE]


def test_a_recalibration_that_broke_is_finished_with_its_own_settings(job, monkeypatch):
    job.start_with(MON)
    with monkeypatch.context() as patch:
        patch.setattr(surfaces, "build_surface", lambda *_, **__: [][0])
        job.run(CORRECTING, market_surface=MONDAY_ALONE | {"cleaning": {"min_delta": 0.2}})
    job.succeed(CORRECTING)
    used = "SELECT cleaning ->> 'min_delta' FROM param_timeseries JOIN surfaces USING (surface_id)"
    assert job.column(used) == ["0.2"]


def test_a_days_fit_depends_on_that_day_alone(job, tmp_path):
    job.start_with(MON, TUE)
    among_others = [fits[1] for fits in fitted(job)]
    job.succeed(
        CORRECTING, market_surface=MONDAY_ALONE, daily_calibration={"fit": {"feller": True}}
    )
    before = fitted(job)
    assert listed_changes(metadata(job.rebuild(), "param_timeseries")) == []
    assert fitted(job) == before
    (job.source / f"{MON}.csv").unlink()
    job.data = tmp_path / "alone"
    job.set(data_dir=job.data)
    job.succeed()
    assert [fits[0] for fits in fitted(job)] == among_others


def test_with_a_penalty_a_correction_refits_the_later_days(job):
    job.set(fit='{"penalty": 5}')
    job.add(*DAYS)
    job.succeed()
    before, _ = fitted(job)
    write_chain(
        job.source / f"{MON}.csv", make_chain(MON, params=HestonParams(8, 0.03, 1.6, -0.4, 0.04))
    )
    changes = listed_changes(metadata(job.succeed(), "param_timeseries"))
    assert [row["because"] for row in changes] == [
        *["recalibrated, other dividends, or a penalty's earlier day"] * 2,
        "another snapshot",
    ]
    corrected = fitted(job)
    assert all(now != then for now, then in zip(corrected[0], before, strict=True))
    assert job.rebuild().success and fitted(job) == corrected


def test_settings_given_with_a_withdrawal_or_a_restoral_apply_or_nothing_does(job):
    first, second = make_chain(MON), make_chain(MON, seed=1)
    write_chain(job.source / "1.csv", first)
    write_chain(job.source / "2.csv", second)
    job.succeed()
    marks, held = (
        "SELECT snapshot_id, kappa, n_quotes FROM param_timeseries",
        {"fixed": {"kappa": 4}},
    )
    ((_, _, n_quotes),) = job.sql(marks)

    def withdraw(chain):
        asked = {"withdraw": [chain.snapshot_id]}
        return job.run(CORRECTING, market_surface=asked, daily_calibration={"fit": held})

    assert withdraw(second).success and job.sql(marks)[0][:2] == (first.snapshot_id, 4)
    before = table_digests(job.data)
    assert "would do nothing" in error_text(withdraw(first))  # no snapshot would be left to fit
    assert table_digests(job.data) == before
    narrow = {"restore": [second.snapshot_id], "cleaning": {"min_delta": 0.2}}
    job.succeed(CORRECTING, market_surface=narrow)
    ((restored, _, fewer),) = job.sql(marks)
    assert restored == second.snapshot_id and fewer < 0.7 * n_quotes


@pytest.mark.parametrize("from_step", [0, 1])
def test_a_re_execution_resumes_a_correction(job, from_step):
    job.start_with(MON, TUE)
    asked = {
        "market_surface": {"withdraw": [make_chain(TUE).snapshot_id]} | MONDAY_ALONE,
        "daily_calibration": {"fit": {"fixed": {"kappa": 4}}},
    }
    mend = job.break_fits(MemoryError())
    failed = job.run(CORRECTING, **asked)
    assert not failed.success
    mend()
    lineage = dict.fromkeys(["dagster/parent_run_id", "dagster/root_run_id"], failed.run_id)
    resumed = defs.resolve_job_def("daily").execute_in_process(
        {"ops": {step: {"config": config} for step, config in asked.items()}},
        asset_selection=[*map(dg.AssetKey, CORRECTING[from_step:])],
        tags=lineage,
    )
    assert resumed.success
    assert job.sql("SELECT trade_date, kappa FROM param_timeseries") == [(MON, 4)]


def test_a_damaged_export_stops_no_tick_and_is_mended(job, servers):
    job.succeed()
    path = job.data / "param_timeseries.parquet"
    whole = path.read_bytes()
    for start in range(0, len(whole) - 200, 200):
        path.write_bytes(whole[:start] + b"\xff" * 200 + whole[start + 200 :])
        assert closing_marks(job.data, WED) in ({}, {"XSP": True})
    path.write_bytes(whole[:4] + bytes(len(whole) - 12) + whole[-8:])
    assert evaluate(new_york(WED, 18))
    job.succeed()
    assert evaluate(new_york(WED, 19)) is None


def test_a_deleted_files_warnings_clear(job):
    job.add(MON)
    spoilt = (
        zeroed(make_chain(TUE)),
        unpaired(make_chain(WED)),
        relabelled(make_chain(MON), date(2025, 3, 13)),
    )
    paths = [write_chain(job.source / f"bad {n}.csv", chain) for n, chain in enumerate(spoilt)]
    assert set(failed_checks(job.succeed())) == {"chain_quality", "no_failed_days"}
    for path in paths:
        path.unlink()
    assert failed_checks(job.succeed(WITH_BOOK)) == {}
    assert "bad 0.csv" not in (job.data / "dashboard.html").read_text()


def test_advice_fits_the_case_and_an_idle_run_lists_the_ids(job):
    job.add(*DAYS, date(2025, 3, 14))
    write_chain(job.source / "asleep.csv", zeroed(make_chain(date(2025, 3, 13))))
    job.succeed()
    wrong = make_chain(TUE).snapshot_id
    checks = failed_checks(job.succeed(CORRECTING, market_surface={"withdraw": [wrong]}))
    assert (
        f"{TUE} has no mark. It was withdrawn: to undo that, restore {wrong}"
        in checks["no_missing_days"]
    )
    assert "recalibrate" not in checks["no_failed_days"]  # which can't help a chain of zeros
    listed = metadata(job.succeed(["spy_chain"]), "spy_chain")["recent_snapshots"].records
    standings = {row.data["snapshot_id"]: row.data["standing"] for row in listed}
    assert (standings[wrong], standings[make_chain(WED).snapshot_id]) == ("withdrawn", "best")


def test_the_assets_pages_are_current_after_a_rebuild(job):
    job.add(MON)
    with dg.DagsterInstance.ephemeral() as instance:
        job.succeed(EVERYTHING, instance=instance)
        rebuilt = job.rebuild(instance, fit={"bounds": {"kappa": [4, 9]}})
        pages = {
            name: instance.get_latest_materialization_event(dg.AssetKey(name))
            for name in EVERYTHING[3:]
        }
    assert {page.run_id for page in pages.values()} == {rebuilt.run_id}
    assert pages["param_timeseries"].asset_materialization.metadata["XSP/kappa"].value == 4
    assert "kappa on a bound" in failed_checks(rebuilt)["parameters_off_bounds"]


def test_the_settings_resource_outranks_the_variables(job, tmp_path):
    job.add(MON)
    elsewhere = {"settings": {"config": {"data_dir": str(tmp_path / "other"), "rates": "3%"}}}
    job.succeed(config={"resources": elsewhere})
    assert not job.data.exists()
    job.data = tmp_path / "other"
    assert job.column("SELECT rate FROM param_timeseries") == [0.03]
