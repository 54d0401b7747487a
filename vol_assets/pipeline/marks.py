"""Choosing each day's mark, and deriving the columns that depend on earlier days."""

from logging import Logger

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.ingest.load import store_changes
from vol_assets.pipeline.realised import realised_vols
from vol_assets.pipeline.regime import regime_indicator
from vol_assets.store import timeseries
from vol_assets.store.archive import Archive

DAY = ["ticker", "trade_date"]


def refresh_marks(db: DuckDBPyConnection) -> pd.DataFrame:
    """Bring `param_timeseries` up to date in one transaction. Returns `changed_marks`.

    A ticker with any change is derived afresh, at one row a day, so that a day which arrives late
    or is withdrawn leaves the later days' realised vol and regime right.
    """
    marks = timeseries.due_marks(db)
    before = timeseries.mark_keys(db, none=marks is None)
    if marks is not None:
        if len(marks):
            marks = marks.merge(realised_vols(db), how="left", on=DAY)
            whole = marks[~marks["is_partial"]]
            marks["regime"] = pd.concat(
                [pd.Series(), *(regime_indicator(own) for _, own in whole.groupby("ticker"))]
            )
        timeseries.replace_marks(db, marks)
    return changed_marks(before, timeseries.mark_keys(db, none=marks is None), ["calibration_id"])


def changed_marks(before: pd.DataFrame, after: pd.DataFrame, compared: list[str]) -> pd.DataFrame:
    """The marks that are "new", "changed" or "removed", as the column `change` says.

    Both tables are `mark_keys`. A changed mark's old values are in columns that end in `_before`.
    """
    both = after.merge(before, how="outer", on=DAY, suffixes=("", "_before"), indicator=True)
    differs = both["snapshot_id"] != both["snapshot_id_before"]
    for name in compared:
        now, then = (both[name + end].astype(float) for end in ("", "_before"))
        differs |= ~np.isclose(now, then, rtol=1e-4 * (after[name].dtype.kind == "f"), atol=0)
    names = {"left_only": "new", "both": "changed", "right_only": "removed"}
    both["change"] = both.pop("_merge").astype(str).map(names)
    return both[differs].sort_values(DAY[::-1]).reset_index(drop=True)


def archive_settings(db: DuckDBPyConnection, archive: Archive, log: Logger) -> None:
    """Keep each mark's cleaning and fit settings in raw/, from which a rebuild takes them."""
    if len(rows := timeseries.unarchived_settings(db)):
        store_changes(db, archive, "day_settings", rows, log)
