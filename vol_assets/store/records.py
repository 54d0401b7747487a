"""The rows that the daily job writes one at a time, and the writes that go with them."""

import json
from datetime import UTC, date, datetime
from typing import Annotated, Literal

import pandas as pd
from duckdb import DuckDBPyConnection
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, FiniteFloat, PlainSerializer

from vol_assets.market.chain import QUOTE_DTYPES, Chain
from vol_assets.store.database import insert, transaction
from vol_assets.store.marks import SURFACE_COLUMNS

Stage = Literal["capture", "surface", "fit"]
# Stored without a zone, so that nothing depends on the zone of whoever reads it.
_Utc = Annotated[AwareDatetime, AfterValidator(lambda t: t.astimezone(UTC).replace(tzinfo=None))]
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


class SnapshotRecord(DayRecord):
    source: str
    quote_time: _Utc | None
    captured_at: _Utc
    is_close: bool
    coverage: float = Field(ge=0, le=1)
    n_quotes: int
    n_live: int
    stated_spot: FiniteFloat | None
    implied_spot: FiniteFloat | None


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
    fitted_at: _Utc


def add_snapshot(
    db: DuckDBPyConnection, record: SnapshotRecord, quotes: pd.DataFrame, refusal: str | None
) -> None:
    """Add a snapshot, in the caller's transaction. A repeat can only raise the first's standing."""
    raise_standing = """
        UPDATE snapshots SET is_close = is_close OR ?, coverage = greatest(coverage, ?)
        WHERE snapshot_id = ?
    """
    standing = [record.is_close, record.coverage, record.snapshot_id]
    if db.execute(raise_standing, standing).fetchall()[0][0]:
        if refusal is None:
            _clear_failure(db, record.snapshot_id)
        return
    _add(db, "snapshots", record.model_dump())
    stored = quotes.assign(last_trade=quotes["last_trade"].dt.tz_localize(None))
    insert(db, "option_quotes", stored, record.key())
    if refusal is not None:
        add_failure(db, record.snapshot_id, "capture", refusal)


def read_snapshot(db: DuckDBPyConnection, day: DayRecord) -> Chain:
    """A stored snapshot as the chain that it came from."""
    source, quote_time, is_close, spot, coverage = db.execute(
        "SELECT source, quote_time, is_close, stated_spot, coverage FROM snapshots "
        "WHERE snapshot_id = ?",
        [day.snapshot_id],
    ).fetchall()[0]
    # The date lets DuckDB skip the other days' blocks, so the cost does not grow with history.
    quotes = db.sql(
        f"SELECT {', '.join(QUOTE_DTYPES)} FROM option_quotes "
        "WHERE trade_date = ? AND snapshot_id = ?",
        params=[day.trade_date, day.snapshot_id],
    ).to_arrow_table()
    frame = quotes.to_pandas(date_as_object=False, use_threads=False)
    frame["last_trade"] = frame["last_trade"].dt.tz_localize(UTC)
    moment: datetime | None = quote_time and quote_time.replace(tzinfo=UTC)
    return Chain(
        day.ticker,
        day.trade_date,
        frame.astype(QUOTE_DTYPES),
        source,
        moment,
        is_close,
        spot,
        coverage,
    )


def add_surface(db: DuckDBPyConnection, record: SurfaceRecord, quotes: pd.DataFrame) -> None:
    with transaction(db):
        key = _next_id(db, "surfaces", "surface_id")
        _add(db, "surfaces", key | record.model_dump())
        insert(db, "surface_quotes", quotes[SURFACE_COLUMNS], key)


def add_calibrations(db: DuckDBPyConnection, records: list[CalibrationRecord]) -> None:
    """Append a day's fits, all or none."""
    with transaction(db):
        for record in records:
            _add(
                db,
                "calibrations",
                _next_id(db, "calibrations", "calibration_id") | record.model_dump(),
            )


def add_failure(db: DuckDBPyConnection, snapshot_id: str, stage: Stage, reason: str) -> None:
    _add(db, "failures", {"snapshot_id": snapshot_id, "stage": stage, "reason": reason})


def _clear_failure(db: DuckDBPyConnection, snapshot_id: str) -> None:
    db.execute("DELETE FROM failures WHERE snapshot_id = ? AND stage = 'capture'", [snapshot_id])


def _next_id(db: DuckDBPyConnection, table: str, column: str) -> dict[str, int]:
    # A sequence would skip numbers after a kill.
    return {
        column: db.execute(f"SELECT coalesce(max({column}), 0) + 1 FROM {table}").fetchall()[0][0]
    }


def _add(db: DuckDBPyConnection, table: str, row: dict) -> None:
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values()))
