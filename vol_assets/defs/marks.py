"""The asset that chooses each day's mark, and checks the marks."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

import dagster as dg
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.defs.metadata import Checks, changes_metadata, daily_asset, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.defs.settings import SettingsResource
from vol_assets.pipeline import checks
from vol_assets.pipeline.marks import publish_marks
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.report.pictures import fit_picture, history_picture
from vol_assets.runner import Runner
from vol_assets.store.marks import mark_name, mark_params, marked_tickers, read_implied_vols

# From one evening's first try to the last try after a three-day weekend, with a clock change.
# Dagster's policies know no holidays, so it is the check no_missing_days that counts single days.
_FRESHNESS = dg.FreshnessPolicy.time_window(fail_window=timedelta(days=4, hours=6))
_TICKERS_SHOWN = 10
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
        window = checks.Window.before(runner.db, "marks")
        return describe(runner, window, publish_marks(runner), settings.live_tickers, last)


def describe(
    runner: Runner,
    window: checks.Window,
    changes: pd.DataFrame,
    live: Iterable[str],
    last_metadata: Mapping[str, Any] | None,
) -> dg.MaterializeResult:
    marks = checks.Marks.read(db := runner.db, window, live)
    metadata = {
        "new_marks": int((changes["change"] != "removed").sum()),
        **changes_metadata(changes),
        "parquet": dg.MetadataValue.path(runner.folder / "param_timeseries.parquet"),
        **table_metadata(db, "param_timeseries"),
    }
    latest = marks.rows.drop_duplicates("ticker", keep="last").set_index("ticker", drop=False)
    shown = [latest.loc[ticker] for ticker in marked_tickers(db)[:_TICKERS_SHOWN]]
    for mark in shown:
        metadata[f"{mark.ticker}/trade_date"] = str(mark.trade_date)
        numbers = mark[[*PARAM_NAMES, "sqrt_v0", "realised_vol", "rmse_bp"]].dropna()
        metadata |= {f"{mark.ticker}/{name}": float(value) for name, value in numbers.items()}
    for mark in shown[:1]:
        history = marks.rows[marks.rows["ticker"] == mark.ticker]
        span = f"{history['trade_date'].iloc[0]} to {mark.trade_date}; stressed days shaded"
        picture = history_picture(history, f"{mark_name(mark)}, {span}")
        metadata["history"] = dg.MetadataValue.md(picture)
        # A run with nothing new shows the last run's picture again, and so loads no pricer.
        rmse = f"{mark.ticker}/rmse_bp"
        last = last_metadata or {}
        if "latest_fit" in last and last.get(rmse) == dg.MetadataValue.float(metadata[rmse]):
            metadata["latest_fit"] = last["latest_fit"]
        elif len(changes) or last_metadata is not None:  # with None, the UI keeps no runs
            metadata["latest_fit"] = _fit_picture(db, mark)
    return dg.MaterializeResult(metadata=metadata, check_results=_CHECKS.results(marks))


def _fit_picture(db: DuckDBPyConnection, mark: Any) -> dg.MetadataValue:
    quotes = read_implied_vols(db, mark.ticker, mark.trade_date)
    day = f"{mark_name(mark)} on {mark.trade_date}"
    title = f"{day}: RMSE {mark.rmse_bp:.1f} bp over {mark.n_quotes:,} quotes"
    return dg.MetadataValue.md(fit_picture(quotes, mark_params(mark), title))
