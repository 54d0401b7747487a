"""The asset that chooses each day's mark, and checks the marks."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

from vol_assets.defs.metadata import Checks, changes_metadata, daily_asset, figures, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.pipeline import checks
from vol_assets.pipeline.marks import publish_marks
from vol_assets.pricing.params import PARAM_NAMES, as_params
from vol_assets.report.pictures import fit_picture, history_picture
from vol_assets.runner import Runner
from vol_assets.store.database import Record, records
from vol_assets.store.marks import mark_name, marked_tickers, read_implied_vols, read_marks

# From one evening's first try to the last try after a three-day weekend, with a clock change.
# Dagster's policies know no holidays, so it is the check no_missing_days that counts single days.
_FRESHNESS = dg.FreshnessPolicy.time_window(fail_window=timedelta(days=4, hours=6))
_TICKERS_SHOWN = 10
_FIGURES = ("trade_date", *PARAM_NAMES, "sqrt_v0", "realised_vol", "rmse_bp")
_LATEST = """
    FROM param_timeseries WHERE ticker IN $1::VARCHAR[]
    QUALIFY trade_date = max(trade_date) OVER (PARTITION BY ticker) ORDER BY ticker
"""
_CHECKS = Checks(
    "param_timeseries",
    checks.surrogate_matches_exact,
    checks.fit_error_is_usual,
    checks.parameters_off_bounds,
    checks.no_missing_days,
    checks.no_failed_days,
)


@daily_asset(
    "daily_calibration", kinds={"duckdb", "parquet"}, checks=_CHECKS, freshness_policy=_FRESHNESS
)
def param_timeseries(
    context: dg.AssetExecutionContext, settings: SettingsResource, database: DatabaseResource
) -> dg.MaterializeResult:
    """One mark for each ticker and day: the newest audited fit of the day's best snapshot.

    Beside the parameters are their standard errors, realised vol, the regime and quality flags.
    The table is also exported to Parquet, for readers that should not take the database's lock.
    """
    event = context.instance.get_latest_materialization_event(context.asset_key)
    last = event.asset_materialization.metadata if event and event.asset_materialization else None
    with database.runner(context.log) as runner:
        window = checks.Window.before(runner.db, "marks", settings.live_tickers)
        return describe(runner, window, publish_marks(runner), last)


def describe(
    runner: Runner, window: checks.Window, changes: list[Record], last: Mapping[str, Any] | None
) -> dg.MaterializeResult:
    """`last` is the metadata of the last run, or None if Dagster knows of none."""
    db = runner.db
    metadata = {
        "new_marks": sum(change["change"] != "removed" for change in changes),
        **changes_metadata(changes),
        "parquet": dg.MetadataValue.path(runner.folder / "param_timeseries.parquet"),
        **table_metadata(db, "param_timeseries"),
    }
    tickers = marked_tickers(db)[:_TICKERS_SHOWN]
    for mark in records(db, _LATEST, tickers):
        metadata |= figures(mark["ticker"], mark, _FIGURES)
    for ticker in tickers[:1]:
        history = read_marks(db, ticker)
        first, latest = history.iloc[0], history.iloc[-1]
        span = f"{first.trade_date} to {latest.trade_date}; stressed days shaded"
        picture = history_picture(history, f"{mark_name(latest)}, {span}")
        metadata["history"] = dg.MetadataValue.md(picture)
        # A run with nothing new shows the last run's picture again, and so loads no pricer.
        rmse = dg.MetadataValue.float(float(latest.rmse_bp))
        if last and "latest_fit" in last and last.get(f"{ticker}/rmse_bp") == rmse:
            metadata["latest_fit"] = last["latest_fit"]
        elif changes or last is not None:
            metadata["latest_fit"] = _fit_picture(db, latest)
    return dg.MaterializeResult(metadata=metadata, check_results=_CHECKS.results(db, window))


def _fit_picture(db: DuckDBPyConnection, mark: Any) -> dg.MetadataValue:
    quotes = read_implied_vols(db, mark.ticker, mark.trade_date)
    day = f"{mark_name(mark)} on {mark.trade_date}"
    title = f"{day}: RMSE {mark.rmse_bp:.1f} bp over {mark.n_quotes:,} quotes"
    return dg.MetadataValue.md(fit_picture(quotes, as_params(mark), title))
