"""The asset that fits Heston and Heston++ to each new surface."""

from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

from vol_assets.defs.config import FitConfig
from vol_assets.defs.metadata import Checks, daily_asset, failure, rows_table, table_metadata
from vol_assets.defs.preflight import is_resumed
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.defs.surfaces import lost_days, nothing_to_do
from vol_assets.pipeline.checks import Window, heston_pp_fitted
from vol_assets.pipeline.fits import choose_for_unfitted, fit_days, load_networks
from vol_assets.store.database import records, scalar
from vol_assets.store.exports import export

_CHECKS = Checks("daily_calibration", heston_pp_fitted)
_LATEST = """
    SELECT if(stage = 'heston', 'surrogate', stage), trade_date, median(fit_ms), median(rmse_bp)
    FROM (
        FROM surface_fits SEMI JOIN day_fits USING (surface_id)
        QUALIFY trade_date = max(trade_date) OVER ()
    ) GROUP BY ALL ORDER BY ALL
"""
_EVENTS = """
    SELECT ticker, trade_date, after_date, by_expiry, format('{:.1f}%', 100 * implied_move) AS move,
           format('{:.1f}%', 100 * vol_without) AS vol_without, is_earnings
    FROM (
        SELECT ticker, max(trade_date) AS trade_date, arg_max(calibration_id, trade_date) AS id
        FROM heston_pp_timeseries GROUP BY ticker
    ) JOIN fit_events ON calibration_id = id JOIN ticker_ranks USING (ticker)
    ORDER BY rank, ticker_rank LIMIT 20
"""
_HANDED_OVER = """
    SELECT count(*) FROM fits WHERE fitted_at > ?::TIMESTAMP AND engine <> requested_engine
"""


@daily_asset("market_surface", kinds={"python", "duckdb"}, checks=_CHECKS)
def daily_calibration(
    context: dg.AssetExecutionContext,
    config: FitConfig,
    settings: SettingsResource,
    database: DatabaseResource,
) -> dg.MaterializeResult:
    """Each new surface's fits: Heston by the audited network and the exact engine, and Heston++.

    They are appended to `fits`. The networks are those in VOL_MODELS_DIR, or else the shipped ones.
    """
    choice = settings.choice({}, config.fit, keeps_stored=not config.fit)
    networks, unloaded = load_networks(settings.values.models_dir)
    with database.runner(context.log) as runner:
        db, window = runner.db, Window.before(runner.db, "heston++")
        if config.fit and not (choose_for_unfitted(runner, choice) or is_resumed(context.run)):
            raise failure([nothing_to_do("fit")])
        outcomes = fit_days(runner, networks, choice)
        export(db, database.file.folder, "heston_pp_timeseries")
        if lost := lost_days(runner, outcomes["heston"]):
            raise failure(lost)
        return describe(
            db,
            window,
            unloaded,
            days_fitted=len(outcomes["heston"].done),
            days_fitted_by_heston_pp=len(outcomes["heston++"].done),
            days_failed=len(outcomes["heston"].errors),
            finished_by_exact_engine=scalar(db, _HANDED_OVER, window.now),
            model_fingerprint=networks["heston"].fingerprint,
        )


def describe(
    db: DuckDBPyConnection, window: Window, unloaded: list[str], **metadata: Any
) -> dg.MaterializeResult:
    for name, day, fit_ms, rmse_bp in db.execute(_LATEST).fetchall():
        metadata["latest_day"] = str(day)
        metadata[f"{name}/median_fit_ms"] = round(fit_ms, 2)
        metadata[f"{name}/median_rmse_bp"] = round(rmse_bp, 2)
    if events := records(db, _EVENTS):
        metadata["implied_events"] = rows_table(events)
    checks = _CHECKS.results(db, window, unloaded)
    return dg.MaterializeResult(
        metadata=metadata | table_metadata(db, "fits"), check_results=checks
    )
