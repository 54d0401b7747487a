import importlib
import sys

import pytest

import vol_assets
from vol_assets import compiled

KERNEL = """
from vol_assets.compiled import kernel
from vol_assets.constants import SCALE

@kernel
def scaled(x):
    return SCALE * x
"""


@pytest.fixture
def result_and_hits(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would, and call it."""
    (tmp_path / "scaling.py").write_text(KERNEL)
    monkeypatch.setattr(vol_assets, "__path__", [*vol_assets.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def run(scale):
        (tmp_path / "constants.py").write_text(f"SCALE = {scale}")
        importlib.invalidate_caches()
        compiled._source_digest.cache_clear()
        scaled = importlib.import_module("vol_assets.scaling").scaled
        result = scaled(1), len(scaled.stats.cache_hits)
        del sys.modules["vol_assets.scaling"], sys.modules["vol_assets.constants"]
        return result

    return run


def test_a_cached_kernel_follows_a_change_in_a_module_that_it_imports(result_and_hits):
    assert [result_and_hits(scale) for scale in (2, 2, 3)] == [(2, 0), (2, 1), (3, 0)]


def test_a_damaged_cache_is_made_again(result_and_hits, tmp_path):
    result_and_hits(2)
    for path in (tmp_path / "cache").glob("*/*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert [result_and_hits(2), result_and_hits(2)] == [(2, 0), (2, 1)]


def test_a_cache_that_cannot_be_written_stops_nothing(result_and_hits, tmp_path):
    (tmp_path / "cache").write_text("a file, so that not even root can make a folder in it")
    assert result_and_hits(2) == (2, 0)
