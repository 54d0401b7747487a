"""The Dagster entry point. Assets and checks are found anywhere in the package `defs`."""

# ruff: noqa: E402
import gc
import os

# What is loaded here lives as long as the process. The collector would scan it again and again,
# and once more at exit, which is a fifth of a short run. So it waits, and then passes over it.
gc.disable()
# The matrices are small, and the workers have the cores. OpenBLAS's threads would only spin, for a
# tenth of a second as it loads and again after each fork.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Arrow's own allocator is no faster here, and keeps some 40 MB in each worker.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

import dagster as dg

import vol_assets.defs
from vol_assets.defs.alerts import alerts
from vol_assets.defs.dashboard import step_errors
from vol_assets.defs.jobs import correct_history, daily_job, rebuild_database
from vol_assets.defs.resources import DatabaseResource, FredResource, YahooResource
from vol_assets.defs.schedule import daily_schedule
from vol_assets.defs.settings import SettingsResource

defs = dg.Definitions(
    assets=dg.load_assets_from_package_module(vol_assets.defs),
    asset_checks=dg.load_asset_checks_from_package_module(vol_assets.defs),
    jobs=[correct_history, daily_job, rebuild_database],
    schedules=[daily_schedule],
    sensors=[alerts],
    resources={
        "settings": (settings := SettingsResource.configure_at_launch()),
        "database": DatabaseResource(settings=settings),
        "yahoo": YahooResource(),
        "fred": FredResource(),
        "step_errors": step_errors,
        "io_manager": dg.InMemoryIOManager(),  # the assets store their own results
    },
    executor=dg.in_process_executor,  # a process for each step would cost more than the steps
)

gc.freeze()
gc.enable()
