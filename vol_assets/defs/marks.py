"""The asset that chooses each day's mark, and checks the marks."""

from datetime import timedelta
from typing import Any

import dagster as dg
import pandas as pd

from vol_assets.defs.metadata import Checks, changes_table, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.ingest.capture import bare_tickers
from vol_assets.pipeline import checks as health
from vol_assets.pipeline.marks import archive_settings, refresh_marks
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.report.pictures import fit_picture, history_picture
from vol_assets.settings import Settings
from vol_assets.sources import vendors
from vol_assets.store import backlog
from vol_assets.store.exports import export_marks
from vol_assets.store.marks import mark_name, mark_params, marked_tickers, read_surface_quotes
from vol_assets.store.timeseries import marks_for_checks

# From one evening's first try to the last try after a three-day weekend, with a clock change.
# Dagster's policies know no holidays, so it is the check no_missing_days that counts single days.
_FRESHNESS = dg.FreshnessPolicy.time_window(fail_window=timedelta(days=4, hours=6))
_TICKERS_SHOWN = 10
_CHECKS = Checks(
    "param_timeseries",
    health.surrogate_matches_exact,
    health.fit_error_is_usual,
    health.parameters_off_bounds,
    health.no_missing_days,
    health.no_failed_days,
)


@dg.asset(
    group_name="daily",
    kinds={"duckdb", "parquet"},
    deps=["daily_calibration"],
    freshness_policy=_FRESHNESS,
    check_specs=_CHECKS.specs,
)
def param_timeseries(
    context: dg.AssetExecutionContext, database: DatabaseResource
) -> dg.MaterializeResult:
    """One mark for each ticker and day: the newest audited fit of the day's best snapshot.

    Beside the parameters are their standard errors, realised vol, the regime and quality flags.
    The table is also exported to Parquet, for readers that should not take the database's lock.
    """
    settings = Settings.from_env()
    live = bare_tickers(settings.tickers) if vendors.is_live(settings.source) else ()
    with database.get_connection() as db:
        window = health.Window.before_marking(db)
        changes = refresh_marks(db)
        archive_settings(db, database.archive, context.log)
        metadata = {
            "new_marks": int((changes["change"] != "removed").sum()),
            **({"changed_marks": changes_table(changes)} if len(changes) else {}),
            "parquet": dg.MetadataValue.path(export_marks(db, database.file.folder)),
            **table_metadata(db, "param_timeseries"),
        }
        marks, failed = marks_for_checks(db), backlog.failed_snapshots(db)
        latest = marks.drop_duplicates("ticker", keep="last").set_index("ticker", drop=False)
        shown = [latest.loc[ticker] for ticker in marked_tickers(db)[:_TICKERS_SHOWN]]
        quotes = read_surface_quotes(db, shown[0].surface_id) if shown else None
    for mark in shown:
        metadata[f"{mark.ticker}/trade_date"] = str(mark.trade_date)
        numbers = mark[[*PARAM_NAMES, "sqrt_v0", "realised_vol", "rmse_bp"]].dropna()
        metadata |= {f"{mark.ticker}/{name}": float(value) for name, value in numbers.items()}
    if shown:
        history = marks[marks["ticker"] == shown[0].ticker]
        span = f"{history['trade_date'].iloc[0]} to {shown[0].trade_date}; stressed days shaded"
        picture = history_picture(history, f"{mark_name(shown[0])}, {span}")
        metadata["history"] = dg.MetadataValue.md(picture)
        metadata |= _fit_picture(context, shown[0], quotes, is_news=len(changes) > 0)
    checks = _CHECKS.results(health.Marks(marks, failed, window, live))
    return dg.MaterializeResult(metadata=metadata, check_results=checks)


def _fit_picture(
    context: dg.AssetExecutionContext, mark: Any, quotes: pd.DataFrame, *, is_news: bool
) -> dict[str, Any]:
    """A run with nothing new shows the last run's picture again, and so loads no pricer."""
    if not is_news:
        event = context.instance.get_latest_materialization_event(context.asset_key)
        if event is None or event.asset_materialization is None:
            return {}
        last = event.asset_materialization.metadata
        same = last.get(f"{mark.ticker}/rmse_bp") == dg.MetadataValue.float(float(mark.rmse_bp))
        if same and "latest_fit" in last:
            return {"latest_fit": last["latest_fit"]}
    day = f"{mark_name(mark)} on {mark.trade_date}"
    title = f"{day}: RMSE {mark.rmse_bp:.1f} bp over {mark.n_quotes:,} quotes"
    return {"latest_fit": dg.MetadataValue.md(fit_picture(quotes, mark_params(mark), title))}
