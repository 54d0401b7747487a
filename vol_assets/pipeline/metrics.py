"""The stage that reads the constant-maturity metrics from each fair surface."""

from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.fair.metrics import METRIC_NAMES, TENOR_DAYS, constant_maturity_metrics
from vol_assets.runner import Stage, Task
from vol_assets.store.database import insert_parts, records
from vol_assets.store.fair import from_row
from vol_assets.store.surfaces import among


def _read(db: DuckDBPyConnection, tasks: list[Task]) -> list[dict[str, Any]]:
    ids = [task["surface_id"] for task in tasks]
    return records(db, f"FROM fair_fits WHERE {among(ids)} ORDER BY surface_id")


def _measure(row: dict[str, Any]) -> pa.Table:
    columns = (pa.array(c, from_pandas=True) for c in constant_maturity_metrics(from_row(row)).T)
    return pa.table({"tenor_days": TENOR_DAYS, **dict(zip(METRIC_NAMES, columns, strict=True))})


def _write(db: DuckDBPyConnection, tasks: list[Task], parts: list[pa.Table]) -> None:
    names = "ticker", "trade_date", "surface_id"
    insert_parts(db, "fair_metrics", parts, **{n: [task[n] for task in tasks] for n in names})


METRICS = Stage(
    "metrics",
    """
    SELECT surface_id, ticker, trade_date, surface_id::VARCHAR AS subject, '' AS key,
           format('The metrics of {} on {}', ticker, trade_date) AS label, n_quotes
    FROM fair_surfaces
    """,
    read=_read,
    compute=_measure,
    write=_write,
)
