"""The assets that turn stored chains into each day's mark."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import Any

import dagster as dg
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.daily import health
from vol_assets.daily.exported import export_marks
from vol_assets.daily.fits import fit_surfaces, load_kernels
from vol_assets.daily.load import load_archive
from vol_assets.daily.surfaces import build_surfaces, set_withdrawn
from vol_assets.daily.timeseries import refresh_marks
from vol_assets.defs.config import SurfaceConfig
from vol_assets.defs.metadata import check_result, check_specs, failure, table_metadata
from vol_assets.defs.resources import DatabaseResource
from vol_assets.market.symbols import bare_ticker
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.settings import YAHOO, Settings
from vol_assets.store import backlog
from vol_assets.store.marks import mark_name, mark_params, marked_tickers, read_surface_quotes
from vol_assets.surrogate.model import Surrogate

# From one evening's first try to the last try after a three-day weekend, with a clock change.
# Dagster's policies know no holidays, so it is the check no_missing_days that counts single days.
_FRESHNESS = dg.FreshnessPolicy.time_window(fail_window=timedelta(days=4, hours=6))


@dg.asset(
    group_name="daily", kinds={"python", "duckdb"}, deps=["spy_chain", "spot_history", "tbill_rate"]
)
def market_surface(
    context: dg.AssetExecutionContext, config: SurfaceConfig, database: DatabaseResource
) -> dg.MaterializeResult:
    """Clean implied vols from each day's best snapshot, with the dropped quotes counted by reason.

    Forwards come from put-call parity, and the early-exercise premium is taken off. Its run
    configuration also recalibrates a range of days, and withdraws or restores snapshots.
    """
    archive, log, cleaning = database.archive, context.log, config.cleaning.resolve()
    with database.get_connection() as db:
        load_archive(db, archive, log)
        set_withdrawn(db, archive, config.withdraw, log, withdrawn=True, why=config.withdraw_reason)
        set_withdrawn(db, archive, config.restore, log, withdrawn=False)
        again = []
        if config.days:
            tickers = [bare_ticker(ticker) for ticker in config.recalibrate_tickers]
            if not (again := backlog.reopen(db, *config.days, tickers)):
                raise failure(["No stored day lies in the range to recalibrate"])
        surfaces = build_surfaces(db, cleaning, log, again)
        for problem in surfaces.failed:
            log.warning(problem)
        if not (config.withdraw or config.restore or backlog.needing_fit(db)):
            _fail_if_all_failed(db, surfaces.failed)
        table = table_metadata(db, "surface_quotes")
    dropped = sum((Counter(surface.dropped) for surface in surfaces.built), Counter())
    return dg.MaterializeResult(
        metadata={
            "days_built": len(surfaces.built),
            "days_failed": len(surfaces.failed),
            "days_waiting_for_a_rate": len(surfaces.waiting),
            "quotes_kept": sum(surface.n_quotes for surface in surfaces.built),
            "quotes_dropped": dropped.total(),
            **{f"dropped/{reason}": count for reason, count in dropped.most_common()},
            **table,
        }
    )


def _fail_if_all_failed(db: DuckDBPyConnection, failed: list[str]) -> None:
    """For a step that made nothing: fail if a day was lost in it, or no day was ever fitted."""
    fitted = db.execute("FROM calibrations LIMIT 1").fetchall()
    if lost := [why for _, _, why in backlog.failed_days(db) if why in failed or not fitted]:
        raise failure(lost)


@dg.asset(group_name="daily", kinds={"python", "duckdb"}, deps=[market_surface, "weights_json"])
def daily_calibration(
    context: dg.AssetExecutionContext, database: DatabaseResource
) -> dg.MaterializeResult:
    """Heston fits of each new surface, by the audited surrogate and by the exact engine.

    Each starts from the day before, and is appended to `calibrations` with the model's fingerprint.
    """
    surrogate = Surrogate.load(Settings.from_env().models_dir)
    load_kernels(surrogate)
    with database.get_connection() as db:
        fits = fit_surfaces(db, surrogate, context.log)
        for problem in fits.failed:
            context.log.warning(problem)
        if fits.failed and not fits.made:
            _fail_if_all_failed(db, fits.failed)
        metadata = table_metadata(db, "calibrations")
    for engine in ("surrogate", "exact"):
        if own := [fit for fit in fits.made if fit.requested_engine == engine]:
            metadata[f"{engine}/median_fit_ms"] = median(fit.fit_ms for fit in own)
            metadata[f"{engine}/median_rmse_bp"] = median(fit.rmse_bp for fit in own)
    return dg.MaterializeResult(
        metadata={
            "days_fitted": len({fit.surface_id for fit in fits.made}),
            "days_failed": len(fits.failed),
            "finished_by_exact_engine": sum(f.engine != f.requested_engine for f in fits.made),
            "model_fingerprint": surrogate.fingerprint,
            **metadata,
        }
    )


@dg.asset(
    group_name="daily",
    kinds={"duckdb", "parquet"},
    deps=[daily_calibration],
    freshness_policy=_FRESHNESS,
    check_specs=check_specs(
        "param_timeseries",
        surrogate_matches_exact="The network passed its audit, and its fit is within "
        f"{health.ENGINE_GAP_BP} bp of the exact engine's RMSE.",
        fit_error_is_usual=f"The RMSE is under {health.RMSE_FACTOR:g} times the median of the last "
        f"{health.HISTORY_MARKS} marks, or within {health.RMSE_MARGIN_BP:g} bp of it.",
        parameters_off_bounds="No parameter ended on a bound of the search.",
        no_missing_days="Every NYSE trading day since a ticker's first mark has one.",
        no_failed_days="No day's best snapshot was refused, or failed in cleaning or fitting.",
    ),
)
def param_timeseries(database: DatabaseResource) -> dg.MaterializeResult:
    """One mark for each ticker and day: the newest audited fit of the day's best snapshot.

    Beside the parameters are their standard errors, realised vol, the regime and quality flags.
    The table is also exported to Parquet, for readers that should not take the database's lock.
    """
    settings = Settings.from_env()
    live = settings.tickers if settings.source == YAHOO else ()
    with database.get_connection() as db:
        marks = refresh_marks(db)
        metadata = {
            "new_marks": int(marks["is_new"].sum()),
            "parquet": dg.MetadataValue.path(export_marks(db, database.file.folder)),
            **table_metadata(db, "param_timeseries"),
        }
        findings = {
            "surrogate_matches_exact": health.engine_agreement(db, marks),
            "fit_error_is_usual": health.fit_error(marks),
            "parameters_off_bounds": health.bounds(marks),
            "no_missing_days": health.missing_days(marks, live, datetime.now(UTC)),
            "no_failed_days": health.failed_days(db, marks),
        }
        latest = marks.drop_duplicates("ticker", keep="last").set_index("ticker", drop=False)
        shown = [latest.loc[ticker] for ticker in marked_tickers(db)]
        quotes = read_surface_quotes(db, shown[0].surface_id) if shown else None
    for mark in shown:
        metadata[f"{mark.ticker}/trade_date"] = str(mark.trade_date)
        numbers = mark[[*PARAM_NAMES, "sqrt_v0", "realised_vol", "rmse_bp"]].dropna()
        metadata |= {f"{mark.ticker}/{name}": float(value) for name, value in numbers.items()}
    if shown:
        metadata |= _pictures(marks[marks["ticker"] == shown[0].ticker], quotes)
    return dg.MaterializeResult(
        metadata=metadata,
        check_results=[check_result(name, f.problems, f.figures) for name, f in findings.items()],
    )


def _pictures(history: pd.DataFrame, quotes: pd.DataFrame) -> dict[str, Any]:
    from vol_assets.report.pictures import fit_picture, history_picture  # matplotlib loads slowly

    mark = history.iloc[-1]
    name = mark_name(mark)
    title = f"{name} on {mark.trade_date}: RMSE {mark.rmse_bp:.1f} bp over {mark.n_quotes:,} quotes"
    span = f"{name}, {history['trade_date'].iloc[0]} to {mark.trade_date}; stressed days shaded"
    return {
        "latest_fit": dg.MetadataValue.md(fit_picture(quotes, mark_params(mark), title)),
        "history": dg.MetadataValue.md(history_picture(history, span)),
    }
