from itertools import count

import pytest

from tests.sources.files.samples import as_text
from vol_assets.sources.files import tables


@pytest.fixture
def save(tmp_path):
    """Write rows or bytes under a name that tells nothing."""
    numbers = count()

    def write(contents):
        path = tmp_path / f"file{next(numbers)}"
        path.write_bytes(contents if isinstance(contents, bytes) else as_text(contents).encode())
        return path

    return write


@pytest.fixture
def small_batches(monkeypatch):
    """Make a small file go the way of a large one."""
    monkeypatch.setattr(tables, "BATCH_CHARACTERS", 500)
    monkeypatch.setattr(tables, "BATCH_ROWS", 7)
