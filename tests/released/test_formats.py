"""What each release stored opens whole."""

import shutil
from datetime import date
from pathlib import Path

import duckdb
import pytest

from tests.defs.harness import EVERYTHING, Job, error_text
from vol_assets import HestonParams, Surrogate, load_fair_surface
from vol_assets.store.database import Database
from vol_assets.training.checkpoint import Checkpoint

MARKED = "SELECT ticker, trade_date, snapshot_id FROM param_timeseries ORDER BY ALL"
COLUMNS = "SELECT table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal"
# The releases' own bookkeeping, which their manuals said may change.
BOOKKEEPING = {
    "book_days",
    "compared_files",
    "mark_inputs",
    "repeats",
    "snapshot_facts",
    "usual_sizes",
}
# A view that now lists only the steps of φ that stand out. Its columns must still be there.
REDEFINED = "implied_events"
BOOKKEEPING_COLUMNS = {("failures", "curve"), ("surfaces", "fit_settings")}


def unpack(version, folder):
    shutil.unpack_archive(
        Path(__file__).with_name(f"version_{version}.tar.xz"), folder / "released"
    )
    return folder / "released"


@pytest.fixture(params=[1, 2])
def released(request, tmp_path):
    return unpack(request.param, tmp_path)


@pytest.fixture
def job(released, tmp_path, monkeypatch):
    """The daily job, on a copy of the released data folder and on its source files."""
    job = Job(tmp_path, monkeypatch)
    shutil.copytree(released / "data", job.data)
    job.set(source=released / "chains", rates=released / "DTB3.csv")
    if (released / "book.csv").exists():
        job.set(book=released / "book.csv")
    return job


def lost_rows(released, data_dir, revalued=()):
    """For each released table and view, its rows that are now missing or changed.

    The last bits of what is `revalued` depend on the processor, so it counts to a tenth of a cent.
    """
    lost = {}
    with (
        duckdb.connect(released / "data/vol.duckdb", read_only=True) as old,
        Database.in_folder(data_dir).read() as new,
    ):
        for name in {name for (name,) in old.execute("SHOW TABLES").fetchall()} - BOOKKEEPING:
            kept = [
                f'"{c}"' for c in old.table(name).columns if (name, c) not in BOOKKEEPING_COLUMNS
            ]
            select = f"SELECT {', '.join(kept)} FROM {name}"
            then, later = (db.execute(f"{select} ORDER BY ALL").fetchall() for db in (old, new))
            if name.startswith(revalued) and later == [pytest.approx(r, abs=1e-3) for r in then]:
                later = then
            before, now = {*map(repr, then)}, {*map(repr, later)}
            assert before or name in ("closes", "splits"), name
            if before - now and name != REDEFINED:
                lost[name] = before - now
    return lost


def test_every_row_survives_the_migration_and_a_run(released, job, tmp_path):
    marks = job.sql(MARKED)
    assert lost_rows(released, job.data) == {}
    with Database.in_folder(tmp_path / "new").read() as new:
        assert set(job.sql(COLUMNS)) == set(new.execute(COLUMNS).fetchall())
    job.succeed([*EVERYTHING, "book_value"])
    assert lost_rows(released, job.data, revalued="book_") == {}
    assert job.sql(MARKED) == marks
    assert [(ticker, day) for ticker, day, _ in marks if day.day < 14] == [
        *(("XSP", date(2025, 3, n)) for n in (10, 11, 12)),
        ("XYZ", date(2025, 3, 12)),
    ]


def test_the_archive_alone_gives_the_same_marks_with_their_own_settings(job):
    settings = (
        "SELECT ticker, trade_date, snapshot_id, cleaning ->> 'min_delta' FROM param_timeseries"
    )
    settings += " JOIN surfaces USING (ticker, trade_date, snapshot_id, surface_id) ORDER BY ALL"
    before = job.sql(settings)
    assert error_text(job.rebuild()) == ""
    assert job.sql(settings) == before


def test_a_users_own_table_and_view_survive(job):
    with duckdb.connect(job.data / "vol.duckdb") as db:
        db.execute(
            "CREATE TABLE notes AS SELECT 7 AS n; CREATE VIEW mine AS FROM notes, calibrations"
        )
    before = job.sql("SELECT sum(n) FROM mine")
    with Database.in_folder(job.data).read() as db:
        assert db.execute("SELECT sum(n) FROM mine").fetchall() == before


@pytest.mark.parametrize(
    ("ticker", "day", "vols", "put", "price"),
    [
        ("XSP", 11, [0.188579082667, 0.131128153842, 0.113453816023], "00500000", 10.2412541),
        ("XYZ", 14, [0.201912528873, 0.144287406690, 0.122757536899], "00500000", 8.6716337),
        ("ACME", 14, [0.284511198507, 0.250031145410, 0.236613659376], "00100000", 5.0911716),
    ],
)
def test_a_fair_surfaces_file_gives_the_releases_figures(tmp_path, ticker, day, vols, put, price):
    fair = load_fair_surface(ticker, date(2025, 3, day), data_dir=unpack(2, tmp_path) / "data")
    assert fair.implied_vol([-0.1, 0, 0.1], 0.25) == pytest.approx(vols, rel=1e-9)
    assert fair.value(f"{ticker}250620P{put}")["price"].tolist() == pytest.approx([price])


@pytest.mark.parametrize(
    ("version", "model", "extra", "vols", "fingerprint"),
    [
        (1, "heston", {}, [0.19118565, 0.19061920, 0.19088201], "17a53a5768c5"),
        (
            2,
            "heston++",
            {"displacement": 0.002},
            [0.20223731, 0.20231913, 0.2027732],
            "79d93c222195",
        ),
    ],
)
def test_weights_and_checkpoint_load(tmp_path, version, model, extra, vols, fingerprint):
    models = unpack(version, tmp_path) / "models"
    surrogate, params = Surrogate.load(models, model), HestonParams(2.5, 0.045, 0.8, -0.65, 0.03)
    found = surrogate.implied_vol(params, [-0.1, 0, 0.1], 0.5, **extra)
    assert found == pytest.approx(vols, rel=1e-5)  # the release's
    (path,) = models.rglob("checkpoint.pt")
    assert Checkpoint.load(path).fingerprint == surrogate.fingerprint == fingerprint
