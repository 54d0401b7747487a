"""The asset that fits Heston and Heston++ to each new surface."""

from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

from vol_assets.defs.config import FitConfig
from vol_assets.defs.dashboard import rewrite_dashboard
from vol_assets.defs.metadata import Checks, failure, rows_table, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.surfaces import lost_days, nothing_to_do
from vol_assets.pipeline import checks as health
from vol_assets.pipeline.fits import fit_surfaces, load_networks
from vol_assets.settings import Settings
from vol_assets.store import backlog
from vol_assets.store.exports import export_marks
from vol_assets.store.fits import HESTON, heston_pp_failures, latest_events, latest_fits

_CHECKS = Checks("daily_calibration", health.heston_pp_fitted)


@dg.asset(
    group_name="daily",
    kinds={"python", "duckdb"},
    deps=["market_surface"],
    check_specs=_CHECKS.specs,
)
def daily_calibration(
    context: dg.AssetExecutionContext, config: FitConfig, database: DatabaseResource
) -> dg.MaterializeResult:
    """Each new surface's fits: Heston by the audited network and the exact engine, and Heston++.

    Each starts from the day before. Heston's are appended to `calibrations`, and Heston++'s make
    `heston_pp_timeseries`. The networks are those in VOL_MODELS_DIR, or else the shipped ones.
    """
    settings, log, choice = Settings.from_env(), context.log, config.resolve()
    networks, unloaded = load_networks(settings.models_dir)
    with database.get_connection() as db:
        if config.fit and all(day.fit_settings for day in backlog.needing_fit(db)):
            raise failure([nothing_to_do("fit")])
        fits = fit_surfaces(db, networks, lambda day: choice(day.ticker), log, settings.scheduler)
        for problem in fits.failed:
            log.warning(problem)
        lost = lost_days(db, fits.failed) if fits.failed and not fits.fitted else []
        export_marks(db, database.file.folder, "heston_pp_timeseries")
        window = health.Window.before_marking(db)
        checks = _CHECKS.results(heston_pp_failures(db), window, unloaded)
        metadata = _latest_figures(db) | table_metadata(db, "calibrations")
    if lost:
        rewrite_dashboard(database)
        raise failure(lost)
    return dg.MaterializeResult(
        metadata={
            "days_fitted": fits.fitted,
            "days_fitted_by_heston_pp": fits.fitted_pp,
            "days_failed": len(fits.failed),
            "finished_by_exact_engine": fits.handed_over,
            "model_fingerprint": networks[HESTON].fingerprint,
            **metadata,
        },
        check_results=checks,
    )


def _latest_figures(db: DuckDBPyConnection) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for fit in latest_fits(db).itertuples():
        name = fit.requested_engine if fit.model == HESTON else fit.model
        figures["latest_day"] = str(fit.trade_date)
        figures[f"{name}/median_fit_ms"] = round(fit.fit_ms, 2)
        figures[f"{name}/median_rmse_bp"] = round(fit.rmse_bp, 2)
    if len(events := latest_events(db)):
        events = events.assign(implied_move=events["implied_move"].map("{:.1%}".format))
        shown = ["ticker", "trade_date", "after_date", "by_expiry", "implied_move"]
        figures["implied_events"] = rows_table(events[shown][:20])
    return figures
