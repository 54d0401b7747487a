import os
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
for name in [name for name in os.environ if name.startswith("VOL_")]:
    del os.environ[name]
os.environ["VOL_SOURCE"] = "demo"  # no test may reach for the live default by accident


@pytest.fixture(scope="session")
def shared():
    """The folder of recorded quotes and published values, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the recorded data in ../shared is absent")
    return SHARED
