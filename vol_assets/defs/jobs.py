"""The daily job, and the job that rebuilds the database."""

import dagster as dg

from vol_assets.daily.rebuild import rebuild
from vol_assets.defs.config import CleaningSettings
from vol_assets.defs.resources import DatabaseResource
from vol_assets.settings import Settings
from vol_assets.surrogate.model import Surrogate

daily_job = dg.define_asset_job(
    "daily",
    selection=dg.AssetSelection.groups("daily"),
    description="Store what the source has that is new, and fit every day that lacks a mark.",
    # The daemon then ends a hung run, and clears a killed one out of its queue.
    tags={"dagster/max_runtime": 4 * 3600},
)


@dg.op
def rebuild_from_archive(
    context: dg.OpExecutionContext, config: CleaningSettings, database: DatabaseResource
) -> None:
    """Load the raw archive into a new database, fit it, and swap it in when it is whole."""
    surrogate = Surrogate.load(Settings.from_env().models_dir)
    rebuilt = rebuild(database.file, surrogate, config.resolve(), context.log)
    for problem in rebuilt.problems:
        context.log.warning(problem)
    context.log.info("Rebuilt %s with %d marks", database.file.path, rebuilt.marks)
    if rebuilt.backup:
        context.log.info("The old database is kept as %s", rebuilt.backup)
    context.add_output_metadata({"marks": rebuilt.marks, "problems": rebuilt.problems})


@dg.job
def rebuild_database() -> None:
    """Make vol.duckdb again from the raw archive, with today's model. It uses no network."""
    rebuild_from_archive()
