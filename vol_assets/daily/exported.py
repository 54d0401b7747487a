"""The marks as a Parquet file, for readers that should not wait on the database's lock."""

from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from vol_assets.atomic import atomic_path

EXPORT_NAME = "param_timeseries.parquet"


def export_marks(db: DuckDBPyConnection, folder: Path) -> Path:
    table = db.sql("FROM param_timeseries ORDER BY ticker, trade_date").to_arrow_table()
    with atomic_path(folder / EXPORT_NAME) as scratch:
        pq.write_table(table, scratch)
    return folder / EXPORT_NAME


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
