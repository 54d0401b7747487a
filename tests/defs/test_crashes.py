"""Kills, full disks, notebooks and rival runs."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import pytest

from tests.defs.harness import EVERYTHING, error_text, table_digests
from vol_assets.store.database import Database
from vol_assets.store.marks import read_marks

DAYS = [date(2025, 3, n) for n in (10, 11, 12)]

# Runs the job in a fork for each named stage, and kills it in the transaction that writes it.
KILLER = """
import os, signal, sys
from vol_assets.definitions import defs
from vol_assets import runner

record = runner._record
for victim in sys.argv[1:]:
    if os.fork() == 0:
        def record_or_die(stage, *rest):  # after the results are written, and before the commit
            if stage.name == victim:
                os.kill(os.getpid(), signal.SIGKILL)
            return record(stage, *rest)
        runner._record = record_or_die
        defs.resolve_job_def("daily").execute_in_process()
        os._exit(0)
    assert os.WTERMSIG(os.wait()[1]) == signal.SIGKILL
"""


@pytest.fixture
def undisturbed(job):
    """The tables that one clean run makes of three days."""
    job.start_with(*DAYS, assets=EVERYTHING)
    digests = table_digests(job.data)
    shutil.rmtree(job.data)
    return digests


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_kills_in_the_middle_of_each_transaction(job, undisturbed):
    stages = "load", "surface", "heston++", "marks"
    subprocess.run([sys.executable, "-c", KILLER, *stages], check=True, capture_output=True)
    assert job.sql("SELECT count(*) FROM fits") == [(3 * len(DAYS),)]
    assert job.marked_days() == []
    job.succeed(EVERYTHING)
    assert table_digests(job.data) == undisturbed


def test_a_full_disk_is_not_blamed_on_the_day(job, undisturbed, monkeypatch):
    def half_write(path, data):
        with path.open("wb") as file:
            file.write(data[:4])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half_write)
        assert "No space left" in error_text(job.run())
    assert not list(job.data.glob("raw/chains/*"))
    job.succeed(EVERYTHING)
    assert table_digests(job.data) == undisturbed


def test_two_runs_and_a_reader_at_once(job, undisturbed):
    command = [
        sys.executable,
        "-m",
        "dagster",
        "asset",
        "materialize",
        "-m",
        "vol_assets.definitions",
    ]
    command += ["--select", "group:daily"]
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(subprocess.run, command, cwd=job.source, capture_output=True) for _ in "ab"
        ]
        seen = set()
        while wait(runs, timeout=0.2).not_done:
            with Database.in_folder(job.data).read() as db:
                seen.add(len(read_marks(db)))
    assert [run.result().returncode for run in runs] == [0, 0]
    assert seen <= {0, len(DAYS)}
    assert table_digests(job.data) == undisturbed
    assert len(list(job.source.iterdir())) == len(DAYS)


@contextmanager
def notebook(path):
    script = (
        "import duckdb, sys; db = duckdb.connect(sys.argv[1], True); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as process:
        process.stdout.readline()
        yield
        process.communicate(b"\n")


def test_an_open_notebook_is_named_and_costs_no_snapshot(job, servers):
    job.succeed()
    with notebook(job.data / "vol.duckdb"):
        servers.sleep(86400)
        assert "such as a notebook" in error_text(job.run())
        assert "such as a notebook" in error_text(job.rebuild())
    servers.sleep(86400)
    job.succeed()
    assert job.marked_days() == [date(2025, 3, n) for n in (12, 13, 14)]
