"""The rows that the daily job writes one at a time, and the writes that go with them."""

import json
from datetime import UTC, date
from typing import Annotated, Literal

import pandas as pd
from duckdb import DuckDBPyConnection
from pydantic import AfterValidator, AwareDatetime, BaseModel, FiniteFloat, PlainSerializer

from vol_assets.store.database import insert, transaction
from vol_assets.store.marks import SURFACE_COLUMNS

Stage = Literal["capture", "surface", "fit"]
# Stored without a zone, so that nothing depends on the zone of whoever reads it.
Utc = Annotated[AwareDatetime, AfterValidator(lambda t: t.astimezone(UTC).replace(tzinfo=None))]
_Names = Annotated[tuple[str, ...], PlainSerializer(lambda names: ",".join(names))]
_Counts = Annotated[dict[str, int], PlainSerializer(lambda counts: json.dumps(counts))]


class DayRecord(BaseModel):
    snapshot_id: str
    ticker: str
    trade_date: date

    def __str__(self) -> str:
        return f"{self.ticker} on {self.trade_date}"

    def key(self) -> dict:
        return self.model_dump(include=set(DayRecord.model_fields))


class SurfaceRecord(DayRecord):
    rate: FiniteFloat
    rate_date: date
    rate_is_stale: bool
    implied_spot: float
    n_quotes: int
    dropped: _Counts
    cleaning: str  # the cleaning settings, as JSON


class CalibrationRecord(DayRecord):
    surface_id: int
    requested_engine: str
    engine: str
    kappa: FiniteFloat
    theta: FiniteFloat
    xi: FiniteFloat
    rho: FiniteFloat
    v0: FiniteFloat
    rmse_bp: FiniteFloat
    n_quotes: int
    kappa_se: float
    theta_se: float
    xi_se: float
    rho_se: float
    v0_se: float
    active_bounds: _Names
    unidentified: _Names
    converged: bool
    stop_reason: str
    evaluations: int
    audited: bool
    audit_gap_bp: float | None
    fallback_reason: str | None
    model_fingerprint: str
    fit_ms: float
    fitted_at: Utc


def add_surface(db: DuckDBPyConnection, record: SurfaceRecord, quotes: pd.DataFrame) -> None:
    with transaction(db):
        key = _next_id(db, "surfaces", "surface_id")
        add_row(db, "surfaces", key | record.model_dump())
        insert(db, "surface_quotes", quotes[SURFACE_COLUMNS], key)


def add_calibrations(db: DuckDBPyConnection, records: list[CalibrationRecord]) -> None:
    """Append a day's fits, all or none."""
    with transaction(db):
        for record in records:
            add_row(
                db,
                "calibrations",
                _next_id(db, "calibrations", "calibration_id") | record.model_dump(),
            )


def add_failure(db: DuckDBPyConnection, snapshot_id: str, stage: Stage, reason: str) -> None:
    add_row(db, "failures", {"snapshot_id": snapshot_id, "stage": stage, "reason": reason})


def _next_id(db: DuckDBPyConnection, table: str, column: str) -> dict[str, int]:
    # A sequence would skip numbers after a kill.
    return {
        column: db.execute(f"SELECT coalesce(max({column}), 0) + 1 FROM {table}").fetchall()[0][0]
    }


def add_row(db: DuckDBPyConnection, table: str, row: dict) -> None:
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values()))
