"""The asset that cleans each day's best snapshot, and that takes corrections of history."""

from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

from vol_assets.defs.config import FitConfig, SurfaceConfig
from vol_assets.defs.dashboard import rewrite_dashboard
from vol_assets.defs.metadata import Checks, failure, table_metadata
from vol_assets.defs.preflight import step_config
from vol_assets.defs.resources import DatabaseResource
from vol_assets.ingest.load import load_archive
from vol_assets.pipeline import checks as health
from vol_assets.pipeline.choices import cleaning_config
from vol_assets.pipeline.surfaces import DaySettings, build_surfaces
from vol_assets.settings import Settings
from vol_assets.store import backlog
from vol_assets.store.marks import has_marks
from vol_assets.store.surfaces import carry_warnings, latest_dropped

_CHECKS = Checks("market_surface", health.carry_agrees_with_quotes)


@dg.asset(
    group_name="daily",
    kinds={"python", "duckdb"},
    deps=["spy_chain", "spot_history", "tbill_rate"],
    check_specs=_CHECKS.specs,
)
def market_surface(
    context: dg.AssetExecutionContext, config: SurfaceConfig, database: DatabaseResource
) -> dg.MaterializeResult:
    """Clean implied vols from each day's best snapshot, with the dropped quotes counted by reason.

    Forwards and discounts come from put-call parity, and the early-exercise premium is taken off.
    Its run configuration also recalibrates a range of days, and withdraws or restores snapshots.
    """
    settings, log, correction = Settings.from_env(), context.log, config.correction
    chosen = DaySettings(cleaning_config(settings.cleaning, config.cleaning.given))
    fit_config = FitConfig(**step_config(context.run.run_config, "daily_calibration"))
    fit_config.resolve()  # an unsound VOL_FIT must not leave a correction half done
    with database.get_connection() as db:
        load_archive(db, database.archive, log, settings.scheduler)
        if faults := correction.faults(db):
            raise failure(faults)
        again = correction.apply(db, database.archive, log)
        surfaces = build_surfaces(db, lambda _: chosen, log, again, settings.scheduler)
        for problem in surfaces.failed:
            log.warning(problem)
        is_idle = not (surfaces.built or correction.withdraw or correction.restore)
        lost = lost_days(db, surfaces.failed) if is_idle else []
        checks = _CHECKS.results(carry_warnings(db), health.Window.before_marking(db))
        metadata = _latest_figures(db) | table_metadata(db, "surface_quotes")
    if lost:
        rewrite_dashboard(database)
        raise failure(lost)
    if config.cleaning.given and not (correction or surfaces.chosen_for):
        raise failure([nothing_to_do("cleaning")])
    return dg.MaterializeResult(
        metadata={
            "days_built": surfaces.built,
            "days_failed": len(surfaces.failed),
            "days_waiting_for_a_rate": len(surfaces.waiting),
            **metadata,
        },
        check_results=checks,
    )


def lost_days(db: DuckDBPyConnection, failed: list[str]) -> list[str]:
    """For a step that made nothing: the days lost in it, or every failure if none was fitted."""
    fitted = has_marks(db)
    if (fitted and not failed) or any(day.lacks_heston for day in backlog.needing_fit(db)):
        return []
    return [why for _, _, why in backlog.failed_days(db) if why in failed or not fitted]


def nothing_to_do(kind: str) -> str:
    return (
        f"The {kind} configuration would do nothing, since no day is new. To apply it to stored "
        "days, set recalibrate_from on market_surface"
    )


def _latest_figures(db: DuckDBPyConnection) -> dict[str, Any]:
    day, kept, dropped = latest_dropped(db)
    if day is None:
        return {}
    return {
        "latest_day": str(day),
        "quotes_kept": kept,
        "quotes_dropped": dropped.total(),
        **{f"dropped/{reason}": count for reason, count in dropped.most_common()},
    }
