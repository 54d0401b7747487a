"""What the rows of the daily job's tables have in common."""

from collections.abc import Sequence
from datetime import UTC, date
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection
from pydantic import AfterValidator, AwareDatetime, BaseModel

from vol_assets.store.database import insert

Stage = Literal["capture", "surface", "fit"]
# Stored without a zone, so that nothing depends on the zone of whoever reads it.
Utc = Annotated[AwareDatetime, AfterValidator(lambda t: t.astimezone(UTC).replace(tzinfo=None))]


class DayRecord(BaseModel):
    snapshot_id: str
    ticker: str
    trade_date: date

    def __str__(self) -> str:
        return f"{self.ticker} on {self.trade_date}"

    def key(self) -> dict:
        return self.model_dump(include=set(DayRecord.model_fields))


def add_failure(
    db: DuckDBPyConnection, snapshot_id: str, stage: Stage, reason: str, curve: str | None = None
) -> None:
    """`curve` is the rates that a cleaning failed on. Other rates earn it another try."""
    row = {"snapshot_id": snapshot_id, "stage": stage, "reason": reason, "curve": curve}
    add_row(db, "failures", row)


def add_row(db: DuckDBPyConnection, table: str, row: dict) -> None:
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values()))


def add_numbered(
    db: DuckDBPyConnection, table: str, column: str, records: Sequence[BaseModel]
) -> list[int]:
    """Append records with the next numbers in `column`. A sequence would skip some after a kill."""
    first = db.execute(f"SELECT coalesce(max({column}), 0) + 1 FROM {table}").fetchall()[0][0]
    ids = list(range(first, first + len(records)))
    rows = [record.model_dump() | {column: n} for record, n in zip(records, ids, strict=True)]
    if rows:
        insert(db, table, pa.Table.from_pylist(rows))
    return ids


def add_details(
    db: DuckDBPyConnection, table: str, column: str, ids: Sequence[int], parts: Sequence[pa.Table]
) -> None:
    """Append each part's rows, with its number in `column`."""
    numbers = np.repeat(ids, [len(part) for part in parts])
    if len(numbers):
        rows = pa.concat_tables([part for part in parts if len(part)], promote_options="permissive")
        insert(db, table, rows.append_column(column, pa.array(numbers)))
