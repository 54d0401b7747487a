"""The stage that writes `param_timeseries`, with the columns that depend on earlier days."""

import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.pipeline.realised import realised_from
from vol_assets.pipeline.regime import regime_indicator
from vol_assets.pipeline.surfaces import archive_settings
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.runner import Runner, Stage, Task
from vol_assets.store.database import Record, arrow, insert, query, registered
from vol_assets.store.exports import DAY_FITS, export

_DAY = ["ticker", "trade_date"]
_MARKS = """
    SELECT ticker, trade_date, engine, kappa, theta, xi, rho, v0, rmse_bp, n_quotes,
           kappa_se, theta_se, xi_se, rho_se, v0_se, sqrt(v0) AS sqrt_v0,
           coalesce(spot, implied_spot) AS spot, rate, is_intraday, is_partial, rate_is_stale,
           active_bounds, unidentified, audit_gap_bp, fallback_reason, model_fingerprint, f.source,
           snapshot_id, surface_id, calibration_id, inside_spread, prior
    FROM day_fits f JOIN (SELECT surface_id, rate, rate_is_stale FROM surfaces) USING (surface_id)
    LEFT JOIN spot_prices USING (ticker, trade_date) WHERE model = 'heston'
"""
# A ticker's rows follow from its fits and its spots. One that has neither any more is still here.
_INPUTS = f"""
    SELECT ticker AS subject, sum(digest)::VARCHAR AS key FROM (
        SELECT ticker, hash(m) AS digest FROM ({_MARKS}) m
        UNION ALL SELECT ticker, hash(s) FROM spot_prices s
        UNION ALL SELECT ticker, 0 FROM snapshots
    ) GROUP BY ticker
"""
# What a mark was made from, in the order in which to name it as the cause of a change.
_CAUSES = {
    "snapshot_id": "another snapshot",
    "curve": "other rates",
    "rate_is_stale": "other rates",
    "cleaning": "other cleaning settings",
    "fit_settings": "other fit settings",
    "model_fingerprint": "another network",
}
_OTHER_CAUSES = "recalibrated, other dividends, or a penalty's earlier day"
_ORIGINS = f"""
    SELECT ticker, trade_date, source, calibration_id, rmse_bp,
           {", ".join([*PARAM_NAMES, *_CAUSES])}
    FROM param_timeseries
    LEFT JOIN (SELECT surface_id, curve, cleaning, fit_settings FROM surfaces) USING (surface_id)
"""
# Each day's mark and its earlier one, where they differ. A side that has none is all NULL, and so
# is a column that the earlier marks lack.
_PAIRS = f"""
    WITH now AS ({_ORIGINS}), old AS (FROM now WHERE false UNION ALL BY NAME FROM earlier)
    SELECT now, old FROM now FULL JOIN old USING (ticker, trade_date)
    WHERE now.snapshot_id IS DISTINCT FROM old.snapshot_id OR {{}} ORDER BY trade_date, ticker
"""


def _derive(db: DuckDBPyConnection, tasks: list[Task], _: object) -> None:
    """A ticker is derived afresh, so a day that comes late or goes leaves later ones right."""
    tickers, chosen = [task["subject"] for task in tasks], "ticker IN (SELECT unnest(?::VARCHAR[]))"
    db.execute(f"DELETE FROM param_timeseries WHERE {chosen}", [tickers])
    marks, spots = (
        query(db, f"FROM {rows} WHERE {chosen} ORDER BY ticker, trade_date", tickers)
        for rows in (f"({_MARKS})", "spot_prices")
    )
    if len(marks):
        marks = marks.merge(realised_from(spots), how="left", on=_DAY)
        marks["regime"] = regime_indicator(marks[~marks["is_partial"]])
        insert(db, "param_timeseries", marks)


_STAGE = Stage("marks", _INPUTS, _derive)


def refresh_marks(runner: Runner) -> list[Record]:
    """Bring `param_timeseries` up to date in one transaction. Returns `changed_marks`."""
    before = mark_origins(runner.db)
    return changed_marks(runner.db, before) if runner.run(_STAGE).done else []


def publish_marks(runner: Runner) -> list[Record]:
    """Refresh the marks, archive their settings, and export them. Returns `changed_marks`."""
    changes = refresh_marks(runner)
    archive_settings(runner)
    for table in "param_timeseries", "heston_pp_timeseries", DAY_FITS, "thin_days":
        export(runner.db, runner.folder, table)
    return changes


def mark_origins(db: DuckDBPyConnection) -> pa.Table:
    """Enough of each mark to tell whether it has changed, and why."""
    return arrow(db, _ORIGINS)


def changed_marks(
    db: DuckDBPyConnection, before: pa.Table, *, rebuilt: bool = False
) -> list[Record]:
    """The marks that are "new", "changed" or "removed" since `before`, oldest first.

    A new fit is a change, unless the database was `rebuilt`: then its figures must move by 0.01%.
    """
    moved = (f"abs(now.{n} - old.{n}) > 1e-4 * abs(old.{n})" for n in [*PARAM_NAMES, "rmse_bp"])
    differs = " OR ".join(moved) if rebuilt else "now.calibration_id <> old.calibration_id"
    with registered(db, earlier=before):
        pairs = db.execute(_PAIRS.format(differs)).fetchall()
    return [_change(now, old, rebuilt) for now, old in pairs]


def _change(now: Record, old: Record, rebuilt: bool) -> Record:
    mark = now if now["ticker"] else old
    change = {
        "change": "new" if now["ticker"] else "removed",
        "ticker": mark["ticker"],
        "day": mark["trade_date"],
        "because": "",
        "file": mark["source"],
        "snapshot_id": mark["snapshot_id"],
        "rmse_bp": now["rmse_bp"] and round(now["rmse_bp"], 1),
        "rmse_bp_before": old["rmse_bp"] and round(old["rmse_bp"], 1),
        "parameters": "",
    }
    if not (now["ticker"] and old["ticker"]):
        return change
    causes = (cause for name, cause in _CAUSES.items() if old[name] not in (None, now[name]))
    otherwise = "today's code" if rebuilt else _OTHER_CAUSES
    return change | {
        "change": "changed",
        "because": ", ".join(dict.fromkeys(causes)) or otherwise,
        "parameters": ", ".join(f"{n} {old[n]:.4g} → {now[n]:.4g}" for n in PARAM_NAMES),
    }
