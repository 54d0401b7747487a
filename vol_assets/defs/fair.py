"""The assets that fit the fair surface, and read the constant-maturity metrics from it."""

import dagster as dg
import pandas as pd

from vol_assets.defs.metadata import Checks, daily_asset, rows_table, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.pipeline import checks
from vol_assets.pipeline.fair import FAIR
from vol_assets.pipeline.metrics import METRICS
from vol_assets.runner import Runner
from vol_assets.store.database import query
from vol_assets.store.exports import FAIR_SURFACES, export

_CHECKS = Checks(
    "fair_surface", checks.fair_surface_inside_spread, checks.every_mark_has_a_fair_surface
)
# The newest surface of each of the tickers that were fitted most recently.
_LATEST = """
    SELECT surface_id, ticker, trade_date, rmse_bp, inside_spread, listed_inside
    FROM fair_surfaces
    QUALIFY trade_date = max(trade_date) OVER (PARTITION BY ticker)
    ORDER BY trade_date DESC, ticker LIMIT 10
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
    for row in query(db, _LATEST).itertuples():
        metadata[f"{row.ticker}/trade_date"] = str(row.trade_date)
        for name in "rmse_bp", "inside_spread", "listed_inside":
            if pd.notna(figure := getattr(row, name)):
                metadata[f"{row.ticker}/{name}"] = round(float(figure), 4)
    return dg.MaterializeResult(metadata=metadata, check_results=_CHECKS.results(db, window))


def refresh_metrics(runner: Runner) -> dg.MaterializeResult:
    metadata = {
        "new_days": len(runner.run(METRICS).done),
        "parquet": dg.MetadataValue.path(export(runner.db, runner.folder, "vol_metrics")),
        **table_metadata(runner.db, "vol_metrics"),
    }
    sql = f"FROM fair_metrics SEMI JOIN ({_LATEST}) USING (surface_id) ORDER BY ALL"
    if len(latest := query(runner.db, sql).drop(columns="surface_id")):
        metadata["latest"] = rows_table(latest.round(4).round({"forward": 2}))
    for row in latest[latest["tenor_days"] == 30].dropna().itertuples():
        metadata[f"{row.ticker}/atm_vol_30d"] = round(float(row.atm_vol), 4)
    return dg.MaterializeResult(metadata=metadata)
