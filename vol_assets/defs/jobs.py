"""The daily job, and the job that rebuilds the database."""

from functools import cache

import dagster as dg

from vol_assets.defs.config import RebuildConfig
from vol_assets.defs.dashboard import rewrite_dashboard
from vol_assets.defs.metadata import change_rows, changes_table, failure
from vol_assets.defs.resources import DatabaseResource
from vol_assets.pipeline.fits import load_networks
from vol_assets.pipeline.rebuild import rebuild
from vol_assets.settings import Settings
from vol_assets.store.database import StoreError

daily_job = dg.define_asset_job(
    "daily",
    selection=dg.AssetSelection.groups("daily"),
    description="Store what the source has that is new, and fit every day that lacks a mark.",
    # The daemon then ends a hung run, and clears a killed one out of its queue.
    tags={"dagster/max_runtime": 4 * 3600},
)

correct_history = dg.define_asset_job(
    "correct_history",
    selection=dg.AssetSelection.assets("market_surface").downstream() & daily_job.selection,
    description="Withdraw, restore or recalibrate stored days, as market_surface is configured. "
    "It fetches nothing.",
)


@dg.op
def rebuild_from_archive(
    context: dg.OpExecutionContext, config: RebuildConfig, database: DatabaseResource
) -> None:
    """Load the raw archive into a new database, fit it, and swap it in if it loses no mark."""
    settings, log = Settings.from_env(), context.log
    config.choose("", None)  # unsound settings are refused before any work
    networks, unloaded = load_networks(settings.models_dir)
    if unloaded:
        raise failure(unloaded)
    try:
        rebuilt = rebuild(database.file, networks, cache(config.choose), log, settings.scheduler)
    except StoreError as error:
        raise failure([str(error)]) from None
    rewrite_dashboard(database)
    for problem in rebuilt.problems:
        log.warning(problem)
    changes = rebuilt.changes
    log.info("Rebuilt %s: %d marks, %d changed", database.file.path, rebuilt.marks, len(changes))
    if len(changes):
        log.info("The marks that changed:\n%s", change_rows(changes).to_string(index=False))
    if rebuilt.backup:
        log.info("The old database is kept as %s", rebuilt.backup)
    context.add_output_metadata(
        {
            "marks": rebuilt.marks,
            "marks_changed": len(changes),
            **({"changed_marks": changes_table(changes)} if len(changes) else {}),
            "problems": rebuilt.problems,
        }
    )


@dg.job
def rebuild_database() -> None:
    """Make vol.duckdb again from the raw archive, with each day's own settings and no network."""
    rebuild_from_archive()
