"""The assets that fit the fair surface, and read the constant-maturity metrics from it."""

import dagster as dg

from vol_assets.defs.metadata import Checks, rows_table, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.pipeline import fair
from vol_assets.settings import Settings
from vol_assets.store.fair import latest_figures, latest_metrics
from vol_assets.store.fair_files import METRICS_FILE, SURFACES_FOLDER

_TICKERS_SHOWN = 10
_CHECKS = Checks(
    "fair_surface", fair.fair_surface_inside_spread, fair.every_mark_has_a_fair_surface
)
_SURFACE_MEANINGS = {
    "rmse_bp": "Error in implied vol on the quotes of implied_vols, in basis points",
    "inside_spread": "The share of those quotes that have the surface inside their bid and ask",
    "inside_spread_all": "The same share of every quote that the surface was fitted to",
    "n_quotes": "The quotes that the surface was fitted to, far wings and first days included",
    "american": "The listed contracts can be exercised early",
    "carry": "The spot, discounts and dividends; load_fair_surface reads them",
    "splines": "The surface itself; load_fair_surface reads it",
    "digest": "A hash of the row, which is part of its file's name",
}
_METRIC_MEANINGS = {
    "tenor_days": "Calendar days from the quotes; outside the quoted expiries the figures are NULL",
    "forward": "The forward price",
    "atm_vol": "Implied vol at the forward, as a fraction",
    "risk_reversal_25": "The 25-delta call's vol less the 25-delta put's",
    "butterfly_25": "The mean of those two vols, less atm_vol",
    "variance_swap_vol": "The vol that the log contract implies, as the VIX does at 30 days",
}


@dg.asset(
    group_name="daily",
    kinds={"duckdb", "parquet"},
    deps=["param_timeseries"],
    check_specs=_CHECKS.specs,
)
def fair_surface(
    context: dg.AssetExecutionContext, database: DatabaseResource
) -> dg.MaterializeResult:
    """For each mark, the smooth surface that is inside the bid and ask and free of arbitrage.

    Each is also written to a file, which load_fair_surface reads without the database's lock.
    """
    folder = database.file.folder
    with database.get_connection() as db:
        window = fair.FairHealth.window_before_fitting(db)
        fits = fair.refresh_fair_surfaces(db, folder, context.log, Settings.from_env().scheduler)
        health, latest = fair.FairHealth.read(db, window), latest_figures(db, _TICKERS_SHOWN)
        metadata = table_metadata(db, "fair_surfaces", _SURFACE_MEANINGS)
    for why in fits.failed:
        context.log.warning("No fair surface for %s", why)
    metadata |= {
        "new_surfaces": fits.fitted,
        "files": dg.MetadataValue.path(folder / SURFACES_FOLDER),
    }
    for row in latest.itertuples():
        metadata[f"{row.ticker}/trade_date"] = str(row.trade_date)
        for name in "rmse_bp", "inside_spread":
            metadata[f"{row.ticker}/{name}"] = round(float(getattr(row, name)), 4)
    return dg.MaterializeResult(metadata=metadata, check_results=_CHECKS.results(health))


@dg.asset(group_name="daily", kinds={"duckdb", "parquet"}, deps=["fair_surface"])
def vol_metrics(database: DatabaseResource) -> dg.MaterializeResult:
    """The forward, at-the-money vol, 25-delta risk reversal and butterfly, and variance-swap vol.

    They are read from each fair surface at 7, 30, 60, 90, 180 and 365 days. See also the
    Parquet export.
    """
    folder = database.file.folder
    with database.get_connection() as db:
        metadata = {
            "new_days": fair.refresh_metrics(db, folder),
            "parquet": dg.MetadataValue.path(folder / METRICS_FILE),
            **table_metadata(db, "vol_metrics", _METRIC_MEANINGS),
        }
        latest = latest_metrics(db, _TICKERS_SHOWN)
    if len(latest):
        metadata["latest"] = rows_table(latest.round(4).round({"forward": 2}))
    for row in latest[latest["tenor_days"] == 30].dropna().itertuples():
        metadata[f"{row.ticker}/atm_vol_30d"] = round(float(row.atm_vol), 4)
    return dg.MaterializeResult(metadata=metadata)
