"""The Dagster entry point. Assets and checks are found anywhere in the package `defs`."""

import gc

import dagster as dg

import vol_assets.defs
from vol_assets.defs.alerts import alerts
from vol_assets.defs.jobs import correct_history, daily_job, rebuild_database
from vol_assets.defs.preflight import checked_run
from vol_assets.defs.resources import DatabaseResource, FredResource, YahooResource
from vol_assets.defs.schedule import daily_schedule

defs = dg.Definitions(
    assets=dg.load_assets_from_package_module(vol_assets.defs),
    asset_checks=dg.load_asset_checks_from_package_module(vol_assets.defs),
    jobs=[correct_history, daily_job, rebuild_database],
    schedules=[daily_schedule],
    sensors=[alerts],
    resources={
        "database": DatabaseResource(),
        "yahoo": YahooResource(),
        "fred": FredResource(),
        "io_manager": checked_run,
    },
    executor=dg.in_process_executor,  # a process for each step would cost more than the steps
)

# What is loaded by now lives as long as the process. Left in the collector's view, it would be
# scanned again and again, and once more at exit: about a sixth of a short run.
gc.freeze()
