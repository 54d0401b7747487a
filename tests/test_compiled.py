import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import vol_assets.compiled

KERNEL = """
from vol_assets.compiled import kernel
from vol_assets.constants import SCALE

@kernel
def scaled(x):
    return SCALE * x
"""


@pytest.fixture
def result_and_hits(tmp_path):
    package = tmp_path / "vol_assets"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "scaling.py").write_text(KERNEL)
    shutil.copy(Path(vol_assets.compiled.__file__), package)
    code = "from vol_assets.scaling import scaled; print(scaled(1), len(scaled.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(scale):
        (package / "constants.py").write_text(f"SCALE = {scale}")
        command = [sys.executable, "-B", "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


def test_a_cached_kernel_follows_a_change_in_a_module_that_it_imports(result_and_hits):
    assert [result_and_hits(scale) for scale in (2, 2, 3)] == [["2", "0"], ["2", "1"], ["3", "0"]]


def test_a_damaged_cache_is_made_again(result_and_hits, tmp_path):
    result_and_hits(2)
    for path in (tmp_path / "cache").glob("*/*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert [result_and_hits(2), result_and_hits(2)] == [["2", "0"], ["2", "1"]]


def test_a_cache_that_cannot_be_written_stops_nothing(result_and_hits, tmp_path):
    (tmp_path / "cache").write_text("a file, so that not even root can make a folder in it")
    assert result_and_hits(2) == ["2", "0"]
