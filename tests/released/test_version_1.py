"""What release 0.1.0 stored opens whole."""

import shutil
from datetime import date
from pathlib import Path

import duckdb
import pytest

from tests.defs.harness import Job
from vol_assets import HestonParams, Surrogate
from vol_assets.store.database import Database
from vol_assets.training.checkpoint import Checkpoint

MARKED = "SELECT ticker, trade_date, snapshot_id, n_quotes FROM param_timeseries ORDER BY ALL"


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version_1.tar.xz"), tmp_path / "released")
    return tmp_path / "released"


@pytest.fixture
def job(released, tmp_path, monkeypatch):
    """The daily job, on a copy of the released data folder and on its source files."""
    job = Job(tmp_path, monkeypatch)
    shutil.copytree(released / "data", job.data)
    job.set(source=released / "chains", rates=released / "DTB3.csv")
    return job


def lost_rows(released, data_dir):
    """For each released table and view, its rows that are now missing or changed."""
    lost = {}
    with (
        duckdb.connect(released / "data/vol.duckdb", read_only=True) as old,
        Database.in_folder(data_dir).read() as new,
    ):
        for (name,) in old.execute("SHOW TABLES").fetchall():
            columns = ", ".join(f'"{column}"' for column in old.table(name).columns)
            select = f"SELECT {columns} FROM {name}"
            before, now = (set(db.execute(select).fetchall()) for db in (old, new))
            assert before or name == "closes", name
            if before - now:
                lost[name] = before - now
    return lost


def test_every_row_survives_the_migration(released, job):
    assert lost_rows(released, job.data) == {}


def test_a_run_changes_no_old_row_and_adds_no_mark(released, job):
    marks = job.sql(MARKED)
    job.succeed()
    assert lost_rows(released, job.data) == {}
    assert job.sql(MARKED) == marks
    assert [(ticker, day) for ticker, day, *_ in marks] == [
        *(("XSP", date(2025, 3, n)) for n in (10, 11, 12)),
        ("XYZ", date(2025, 3, 12)),
    ]


def test_weights_and_checkpoint_load(released):
    surrogate = Surrogate.load(released / "models")
    vols = surrogate.implied_vol(HestonParams(2.5, 0.045, 0.8, -0.65, 0.03), [-0.1, 0, 0.1], 0.5)
    assert vols == pytest.approx([0.19118565, 0.19061920, 0.19088201], rel=1e-5)  # the release's
    checkpoint = Checkpoint.load(released / "models/checkpoint.pt")
    assert checkpoint.fingerprint == surrogate.fingerprint == "17a53a5768c5"
