"""The asset that cleans each day's best snapshot, and that takes corrections of history."""

import json
from collections import Counter
from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

from vol_assets.defs.config import BookConfig, SurfaceConfig
from vol_assets.defs.metadata import Checks, daily_asset, failure, table_metadata
from vol_assets.defs.preflight import is_resumed, step_config
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.ingest.load import load_archive
from vol_assets.pipeline.checks import Window, carry_agrees_with_quotes
from vol_assets.pipeline.choices import Choice
from vol_assets.pipeline.corrections import Correction
from vol_assets.pipeline.fits import fit_stage, load_networks
from vol_assets.pipeline.surfaces import clean_days, surface_stage
from vol_assets.runner import Outcome, Runner
from vol_assets.store.dashboard import read_failures
from vol_assets.store.database import scalar

_CHECKS = Checks("market_surface", carry_agrees_with_quotes)
_LATEST = """
    SELECT trade_date, n_quotes, dropped FROM surfaces SEMI JOIN day_surfaces USING (surface_id)
    QUALIFY trade_date = max(trade_date) OVER () ORDER BY ticker
"""


@daily_asset("spy_chain", "spot_history", "tbill_rate", kinds={"python", "duckdb"}, checks=_CHECKS)
def market_surface(
    context: dg.AssetExecutionContext,
    config: SurfaceConfig,
    settings: SettingsResource,
    database: DatabaseResource,
) -> dg.MaterializeResult:
    """Clean implied vols from each day's best snapshot, with the dropped quotes counted by reason.

    Forwards and discounts come from put-call parity, and the early-exercise premium is taken off.
    Its run configuration also recalibrates a range of days, and withdraws or restores snapshots.
    """
    run, correction, cleaning = context.run, config.correction, config.cleaning.given
    fit = step_config(run, "daily_calibration").get("fit", {})
    choice = settings.choice(cleaning, fit, keeps_stored=not (cleaning or fit or correction.days))
    if correction:
        load_networks(settings.values.models_dir)  # unsound weights would leave it half done
    with database.runner(context.log) as runner:
        db, window = runner.db, Window.before(runner.db, "surface")
        load_archive(runner)
        faults = correction.faults(db, resumed=is_resumed(run))
        faults += BookConfig(**step_config(run, "book_value")).faults(db)
        if faults or (faults := [] if is_resumed(run) else _unused(runner, correction, choice)):
            raise failure(faults)
        correction.apply(runner, choice)
        outcome = clean_days(runner, choice)
        lost = [] if correction.withdraw or correction.restore else lost_days(runner, outcome)
        if lost and not runner.due(fit_stage({}, "heston")):  # a failure would hold those up
            raise failure(lost)
        return describe(db, window, days_built=len(outcome.done), days_failed=len(outcome.errors))


def describe(db: DuckDBPyConnection, window: Window, **metadata: Any) -> dg.MaterializeResult:
    if latest := db.execute(_LATEST).fetchall():
        dropped = sum((Counter(json.loads(counts)) for *_, counts in latest), Counter())
        metadata |= {
            "latest_day": str(latest[0][0]),
            "quotes_kept": sum(kept for _, kept, _ in latest),
            "quotes_dropped": dropped.total(),
            **{f"dropped/{reason}": count for reason, count in dropped.most_common()},
        }
    metadata |= table_metadata(db, "surface_quotes")
    return dg.MaterializeResult(metadata=metadata, check_results=_CHECKS.results(db, window))


def lost_days(runner: Runner, outcome: Outcome) -> list[str]:
    """For a step that made nothing: the days newly lost in it, or all if there is no surface.

    A thin name's day is no loss.
    """
    is_empty = not scalar(runner.db, "SELECT count(*) FROM surfaces")
    new = set(outcome.errors) - outcome.old_errors
    if outcome.done or not (new or is_empty):
        return []
    return [reason for *_, reason in read_failures(runner.db) if is_empty or reason in new]


def nothing_to_do(kind: str) -> str:
    return (
        f"The {kind} configuration would do nothing, since no day is new. To apply it to stored "
        "days, set recalibrate_from on market_surface"
    )


def _unused(runner: Runner, correction: Correction, choice: Choice) -> list[str]:
    """The run's own settings that no day would take."""
    if not (choice.cleaning or choice.fit) or correction.reopened(runner.db, choice):
        return []
    due = runner.due(surface_stage(runner.db, choice))
    if {task["subject"] for task in due} - correction.withdraw:
        return []
    unfitted = {task["snapshot_id"] for task in runner.due(fit_stage({}, "heston"))}
    unused = {"cleaning": choice.cleaning, "fit": choice.fit and not unfitted - correction.withdraw}
    return [nothing_to_do(kind) for kind, is_unused in unused.items() if is_unused]
