import os
import subprocess
import sys
import zipfile
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).parents[1]

# With the unpacked wheel ahead of the checkout, as after `pip install`.
DAILY_JOB = """
import sys
import vol_assets.definitions
from vol_assets.surrogate.model import weights_path
assert vol_assets.definitions.defs.resolve_job_def("daily").execute_in_process().success
assert "torch" not in sys.modules
print(weights_path())
"""


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def test_the_wheel_runs_the_daily_job_without_torch_and_writes_nothing_into_itself(tmp_path):
    wheel = pytest.importorskip("hatchling.builders.wheel")
    (built,) = wheel.WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site, home = tmp_path / "site", tmp_path / "home"
    zipfile.ZipFile(built).extractall(site)
    home.mkdir()
    installed = files(site)
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    run = subprocess.run(
        [sys.executable, "-c", DAILY_JOB], cwd=home, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr[-3000:]
    assert Path(run.stdout.splitlines()[-1]).is_relative_to(site)
    assert files(site) == installed
    assert (home / "data/dashboard.html").exists()
    with duckdb.connect(home / "data/vol.duckdb") as db:
        assert db.sql("SELECT count(*) FROM param_timeseries").fetchall() == [(60,)]
