"""The marks as Parquet files, for readers that should not wait on the database's lock."""

from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from vol_assets.atomic import atomic_path
from vol_assets.store.timeseries import daily_table

EXPORT_NAME = "param_timeseries.parquet"


def export_marks(db: DuckDBPyConnection, folder: Path, table: str = "param_timeseries") -> Path:
    path = folder / f"{table}.parquet"
    with atomic_path(path) as scratch:
        pq.write_table(daily_table(db, table), scratch)
    return path


def exported_marks(folder: Path) -> pd.DataFrame | None:
    """The marks as the last run exported them, if that file can be read."""
    try:
        return pq.read_table(folder / EXPORT_NAME).to_pandas()
    except (OSError, pa.ArrowInvalid):
        return None


def closing_marks(folder: Path, day: date) -> dict[str, bool]:
    """The tickers that have a closing mark on `day`, each with whether its chain was whole."""
    try:
        marks = pq.read_table(
            folder / EXPORT_NAME,
            columns=["ticker", "is_partial"],
            filters=[("trade_date", "=", day), ("is_intraday", "=", False)],
        )
    except (FileNotFoundError, pa.ArrowInvalid):
        return {}  # the next run writes it again
    return {mark["ticker"]: not mark["is_partial"] for mark in marks.to_pylist()}
