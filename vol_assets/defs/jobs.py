"""The daily job, and the job that rebuilds the database."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
import pandas as pd

from vol_assets.defs import book, exotics, fair, fits, marks, surfaces
from vol_assets.defs.config import RebuildConfig
from vol_assets.defs.dashboard import refresh_dashboard
from vol_assets.defs.metadata import changes_metadata, failure
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.errors import StoreError
from vol_assets.pipeline.checks import Window
from vol_assets.pipeline.fits import load_networks
from vol_assets.pipeline.marks import publish_marks
from vol_assets.pipeline.rebuild import rebuild
from vol_assets.report.dashboard import Limits
from vol_assets.store.database import scalar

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
    context: dg.OpExecutionContext,
    config: RebuildConfig,
    settings: SettingsResource,
    database: DatabaseResource,
) -> Iterator[Any]:
    """Load the raw archive into a new database, fit it, and swap it in if it loses no mark."""
    values, log = settings.values, context.log
    choice = settings.choice(config.given, config.fit, keeps_stored=not config.standing_settings)
    networks, unloaded = load_networks(values.models_dir)
    if unloaded:
        raise failure(unloaded)
    try:
        rebuilt = rebuild(database.file, networks, choice, log, database.workers)
    except StoreError as error:
        raise failure([str(error)]) from None
    changes = rebuilt.changes
    log.info("Rebuilt %s: %d marks, %d changed", database.file.path, rebuilt.marks, len(changes))
    if shown := changes_metadata(changes):
        listed = pd.DataFrame(row.data for row in shown["changed_marks"].records)
        listed = listed.drop(columns=["file", "snapshot_id", "parameters"])
        log.info("The marks that changed:\n%s", listed.to_string(index=False))
    if rebuilt.backup:
        log.info("The old database is kept as %s", rebuilt.backup)

    with database.runner(log) as runner:
        db, window = runner.db, Window.before(runner.db, None, settings.live_tickers)
        publish_marks(runner)
        yield from _events("market_surface", surfaces.describe(db, window))
        yield from _events("daily_calibration", fits.describe(db, window, unloaded))
        yield from _events("param_timeseries", marks.describe(runner, window, changes, {}))
        yield from _events("fair_surface", fair.refresh_fair_surfaces(runner))
        yield from _events("vol_metrics", fair.refresh_metrics(runner))
        if scalar(db, "SELECT count(*) FROM books"):
            yield from _events("book_value", book.refresh_book(runner))
        if scalar(db, "SELECT count(*) FROM products"):
            yield from _events("exotic_values", exotics.refresh_exotics(runner, []))
    yield from _events("dashboard", refresh_dashboard(database, Limits()))
    counts: dict[str, Any] = {
        "marks": rebuilt.marks,
        "marks_changed": len(changes),
        "problems": rebuilt.problems,
    }
    yield dg.Output(None, metadata=counts | shown)


def _events(asset: str, result: dg.MaterializeResult) -> Iterator[Any]:
    """What the asset itself would have reported, so that its page in the UI is current."""
    yield dg.AssetMaterialization(asset, metadata=result.metadata)
    for check in result.check_results:
        yield dg.AssetCheckEvaluation(
            dg.AssetKey(asset),
            str(check.check_name),
            check.passed,
            check.metadata,
            severity=check.severity,
            description=check.description,
        )


@dg.job
def rebuild_database() -> None:
    """Make vol.duckdb again from the raw archive, with each day's own settings and no network."""
    rebuild_from_archive()
