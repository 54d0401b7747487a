"""The stage that writes `param_timeseries`, with the columns that depend on earlier days."""

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.pipeline.realised import realised_from
from vol_assets.pipeline.regime import regime_indicator
from vol_assets.pipeline.surfaces import archive_settings
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.runner import Runner, Stage, Task
from vol_assets.store.database import insert, query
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
_ORIGINS = f"""
    SELECT ticker, trade_date, source, calibration_id, rmse_bp,
           {", ".join([*PARAM_NAMES, *_CAUSES])}
    FROM param_timeseries
    LEFT JOIN (SELECT surface_id, curve, cleaning, fit_settings FROM surfaces) USING (surface_id)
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
        whole = marks[~marks["is_partial"]].groupby("ticker")
        marks["regime"] = pd.concat([pd.Series(), *(regime_indicator(own) for _, own in whole)])
        insert(db, "param_timeseries", marks)


_STAGE = Stage("marks", _INPUTS, _derive)


def refresh_marks(runner: Runner) -> pd.DataFrame:
    """Bring `param_timeseries` up to date in one transaction. Returns `changed_marks`."""
    before = mark_origins(runner.db)
    if not runner.run(_STAGE).done:
        return changed_marks(before[:0], before[:0])
    return changed_marks(before, mark_origins(runner.db))


def publish_marks(runner: Runner) -> pd.DataFrame:
    """Refresh the marks, archive their settings, and export them. Returns `changed_marks`."""
    changes = refresh_marks(runner)
    archive_settings(runner)
    for table in "param_timeseries", "heston_pp_timeseries", DAY_FITS:
        export(runner.db, runner.folder, table)
    return changes


def mark_origins(db: DuckDBPyConnection) -> pd.DataFrame:
    """Enough of each mark to tell whether it has changed, and why."""
    return query(db, _ORIGINS)


def changed_marks(
    before: pd.DataFrame, after: pd.DataFrame, *, rebuilt: bool = False
) -> pd.DataFrame:
    """The marks that are "new", "changed" or "removed", as the column `change` says.

    The old values are in columns that end in `_before`, and `because` names what differs. A new
    fit is a change, unless the database was `rebuilt`: then its figures must move by 0.01%.
    """
    before = before.reindex(columns=after.columns)
    both = after.merge(before, how="outer", on=_DAY, suffixes=("", "_before"), indicator=True)
    differs = both["snapshot_id"] != both["snapshot_id_before"]
    for name in [*PARAM_NAMES, "rmse_bp"] if rebuilt else ["calibration_id"]:
        now, then = (both[name + end].astype(float) for end in ("", "_before"))
        differs |= ~np.isclose(now, then, rtol=1e-4 * rebuilt, atol=0)
    names = {"left_only": "new", "both": "changed", "right_only": "removed"}
    both = both.assign(change=both.pop("_merge").astype(str).map(names))[differs]
    both["because"] = [
        _because(mark, rebuilt) if mark["change"] == "changed" else ""
        for mark in both.to_dict("records")
    ]
    return both.sort_values(_DAY[::-1]).reset_index(drop=True)


def _because(mark: dict, rebuilt: bool) -> str:
    causes = [
        cause
        for name, cause in _CAUSES.items()
        if pd.notna(then := mark[f"{name}_before"]) and then != mark[name]
    ]
    otherwise = (
        "today's code" if rebuilt else "recalibrated, other dividends, or a penalty's earlier day"
    )
    return ", ".join(dict.fromkeys(causes)) or otherwise
