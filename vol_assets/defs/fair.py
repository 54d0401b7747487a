"""The assets that fit the fair surface, and read the constant-maturity metrics from it."""

import dagster as dg

from vol_assets.defs.metadata import (
    LEADING,
    Checks,
    daily_asset,
    figures,
    rows_table,
    table_metadata,
)
from vol_assets.defs.resources import DatabaseResource
from vol_assets.pipeline import checks
from vol_assets.pipeline.fair import FAIR
from vol_assets.pipeline.metrics import METRICS
from vol_assets.runner import Runner
from vol_assets.store.database import records
from vol_assets.store.exports import FAIR_SURFACES, export

_CHECKS = Checks(
    "fair_surface", checks.fair_surface_inside_spread, checks.every_mark_has_a_fair_surface
)
_LATEST = f"""
    SELECT surface_id, ticker, trade_date, round(COLUMNS('rmse_bp|inside'), 4)
    FROM fair_fits SEMI JOIN (FROM day_surfaces WHERE ticker IN {LEADING}) USING (surface_id)
    QUALIFY trade_date = max(trade_date) OVER (PARTITION BY ticker) ORDER BY ticker
"""
_FIGURES = ("trade_date", "rmse_bp", "inside_spread", "listed_inside")
_LATEST_METRICS = f"""
    SELECT ticker, trade_date, tenor_days, round(forward, 2) AS forward, round(COLUMNS('vol|25'), 4)
    FROM fair_metrics SEMI JOIN ({_LATEST}) USING (surface_id) ORDER BY ALL
"""


@daily_asset("market_surface", kinds={"duckdb", "parquet"}, checks=_CHECKS)
def fair_surface(
    context: dg.AssetExecutionContext, database: DatabaseResource
) -> dg.MaterializeResult:
    """For each day, the smooth surface that is inside the bid and ask and free of arbitrage.

    Each is also written to a file, which load_fair_surface reads without the database's lock.
    """
    with database.runner(context.log) as runner:
        return refresh_fair_surfaces(runner)


@daily_asset("fair_surface", kinds={"duckdb", "parquet"})
def vol_metrics(
    context: dg.AssetExecutionContext, database: DatabaseResource
) -> dg.MaterializeResult:
    """The forward, at-the-money vol, 25-delta risk reversal and butterfly, and variance-swap vol.

    They are read from each fair surface at 7, 30, 60, 90, 180 and 365 days. See also the
    Parquet export.
    """
    with database.runner(context.log) as runner:
        return refresh_metrics(runner)


def refresh_fair_surfaces(runner: Runner) -> dg.MaterializeResult:
    db, window = runner.db, checks.Window.before(runner.db, FAIR.name)
    metadata = {
        "new_surfaces": len(runner.run(FAIR).done),
        "files": dg.MetadataValue.path(export(db, runner.folder, FAIR_SURFACES)),
        **table_metadata(db, "fair_surfaces"),
    }
    for row in records(db, _LATEST):
        metadata |= figures(row["ticker"], row, _FIGURES)
    return dg.MaterializeResult(metadata=metadata, check_results=_CHECKS.results(db, window))


def refresh_metrics(runner: Runner) -> dg.MaterializeResult:
    metadata = {
        "new_days": len(runner.run(METRICS).done),
        "parquet": dg.MetadataValue.path(export(runner.db, runner.folder, "vol_metrics")),
        **table_metadata(runner.db, "vol_metrics"),
    }
    if latest := records(runner.db, _LATEST_METRICS):
        metadata["latest"] = rows_table(latest)
    for row in latest:
        if row["tenor_days"] == 30 and row["atm_vol"]:
            metadata[f"{row['ticker']}/atm_vol_30d"] = row["atm_vol"]
    return dg.MaterializeResult(metadata=metadata)
