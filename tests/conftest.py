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


def _no_skips_in_ci(report):
    """A skip would hide a missing program or folder. Only a GPU may be absent."""
    if os.environ.get("CI") and report.skipped and "CUDA" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


@pytest.fixture(scope="session")
def shared():
    """The folder of recorded quotes, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the recorded data in ../shared is absent")
    return SHARED
