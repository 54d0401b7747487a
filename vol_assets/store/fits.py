"""Fits in the database. Heston's and Heston++'s have the same columns, in a table each."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Final, NamedTuple

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection
from pydantic import FiniteFloat, PlainSerializer

from vol_assets.pricing.params import PARAM_NAMES, HestonParams
from vol_assets.store.backlog import Candidate
from vol_assets.store.database import query
from vol_assets.store.records import DayRecord, Utc, add_details, add_numbered, add_row

HESTON: Final = "heston"
HESTON_PP: Final = "heston++"
_TABLES = {HESTON: "calibrations", HESTON_PP: "heston_pp_calibrations"}
_Names = Annotated[tuple[str, ...], PlainSerializer(lambda names: ",".join(names))]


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
    inside_spread: float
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
    settings: str  # as JSON
    fit_ms: float
    fitted_at: Utc


class DisplacedRecord(CalibrationRecord):
    maturities: list[float]
    displacement: list[FiniteFloat]  # φ at each of them


@dataclass(frozen=True)
class FitRows:
    model: str
    record: CalibrationRecord
    errors: pa.Table  # rows of calibration_errors


class Start(NamedTuple):
    trade_date: date
    params: HestonParams


def add_fits(db: DuckDBPyConnection, fits: Sequence[FitRows]) -> None:
    """Append fits, in the caller's transaction."""
    for model, table in _TABLES.items():
        if own := [fit for fit in fits if fit.model == model]:
            ids = add_numbered(db, table, "calibration_id", [fit.record for fit in own])
            add_details(db, "calibration_errors", "calibration_id", ids, [f.errors for f in own])


def add_heston_pp_failure(db: DuckDBPyConnection, day: Candidate, reason: str) -> None:
    row = {"surface_id": day.surface_id, "snapshot_id": day.snapshot_id, "reason": reason}
    add_row(db, "heston_pp_failures", row)


def earlier_fits(
    db: DuckDBPyConnection, model: str, days: Sequence[Candidate], unfitted: Sequence[Candidate]
) -> dict[str, Start]:
    """By snapshot id, the latest fit of a whole chain before each of `days`.

    The days in `unfitted` are about to get a new fit, so an old one of theirs is passed over.
    """
    ids = {day.snapshot_id for day in unfitted}
    rows = [day.key() | {"unfitted": day.snapshot_id in ids} for day in days]
    db.register("pending", pa.Table.from_pylist(rows))
    sql = f"""
        WITH best AS (
            SELECT c.*, is_partial FROM {_TABLES[model]} c JOIN ranked_snapshots USING (snapshot_id)
            WHERE requested_engine = 'surrogate'
            QUALIFY row_number() OVER (
                PARTITION BY c.ticker, c.trade_date ORDER BY rank, calibration_id DESC
            ) = 1
        ), usable AS (
            FROM best ANTI JOIN (FROM pending WHERE unfitted) USING (ticker, trade_date)
            WHERE NOT is_partial
        )
        SELECT p.snapshot_id, u.trade_date, {", ".join(PARAM_NAMES)}
        FROM pending p ASOF JOIN usable u ON p.ticker = u.ticker AND p.trade_date > u.trade_date
    """
    found = db.execute(sql).fetchall()
    db.unregister("pending")
    return {id_: Start(day, HestonParams(*params)) for id_, day, *params in found}


def latest_fits(db: DuckDBPyConnection) -> pd.DataFrame:
    """The fits of the newest day, by model and requested engine: their count and median figures."""
    columns = "trade_date, requested_engine, engine, fit_ms, rmse_bp"
    fits = " UNION ALL ".join(
        f"SELECT '{model}' AS model, {columns} FROM {table} WHERE surface_id IN "
        "(SELECT max(surface_id) FROM surfaces SEMI JOIN ranked_snapshots USING (snapshot_id) "
        "GROUP BY snapshot_id)"
        for model, table in _TABLES.items()
    )
    sql = f"""
        SELECT trade_date, model, requested_engine, count(*) AS fits,
               median(fit_ms) AS fit_ms, median(rmse_bp) AS rmse_bp
        FROM (FROM ({fits}) QUALIFY trade_date = max(trade_date) OVER ()) GROUP BY ALL ORDER BY ALL
    """
    return query(db, sql)


def heston_pp_failures(db: DuckDBPyConnection) -> pd.DataFrame:
    """Ticker, trade_date, snapshot_id, captured_at and reason of each that still stands."""
    sql = """
        SELECT ticker, trade_date, snapshot_id, captured_at, reason
        FROM heston_pp_failures JOIN snapshots USING (snapshot_id)
        WHERE surface_id IN (SELECT max(surface_id) FROM surfaces GROUP BY snapshot_id)
          AND snapshot_id IN (SELECT snapshot_id FROM ranked_snapshots WHERE rank = 1)
        ORDER BY trade_date, ticker
    """
    return query(db, sql)


def latest_events(db: DuckDBPyConnection) -> pd.DataFrame:
    """The rows of `implied_events` for each ticker's latest day."""
    sql = """
        FROM implied_events QUALIFY trade_date = max(trade_date) OVER (PARTITION BY ticker)
        ORDER BY rank, implied_move DESC
    """
    return query(db, sql)
