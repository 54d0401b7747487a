"""The tables `fair_surfaces`, `fair_failures` and `vol_metrics`."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.market.carry import DatedCarry
from vol_assets.store.database import insert, query, transaction
from vol_assets.store.surfaces import among

if TYPE_CHECKING:
    from vol_assets.fair.surface import FairSurface

_FIGURES = "ticker", "trade_date", "rmse_bp", "inside_spread", "inside_spread_all", "n_quotes"
_STORED_FLOAT = "<f8"


class Mark(NamedTuple):
    ticker: str
    trade_date: date
    surface_id: int


def as_row(fair: "FairSurface") -> dict[str, Any]:
    """A fair surface as the columns that `from_row` reads, and a digest of them."""
    splines = np.column_stack([fair.maturities, fair.distribution.coefficients])
    row = {name: getattr(fair, name) for name in (*_FIGURES, "american")}
    row |= {"carry": fair.carry.to_json(), "splines": splines.astype(_STORED_FLOAT).tobytes()}
    return row | {"digest": hashlib.sha256(repr(row).encode()).hexdigest()[:12]}


def from_row(row: Mapping[str, Any]) -> "FairSurface":
    # These load SciPy's splines, which a run with nothing new does without.
    from vol_assets.fair.distribution import Distribution
    from vol_assets.fair.spline import SIZE
    from vol_assets.fair.surface import FairSurface

    splines = np.frombuffer(row["splines"], _STORED_FLOAT).reshape(-1, 1 + SIZE)
    return FairSurface(
        **{name: row[name] for name in (*_FIGURES, "american")},
        carry=DatedCarry.from_json(row["carry"]),
        distribution=Distribution(splines[:, 0].copy(), splines[:, 1:].copy()),
    )


def drop_outdated(db: DuckDBPyConnection) -> None:
    """Delete the rows of every surface that is no longer a mark's."""
    with transaction(db):
        for table in "fair_surfaces", "fair_failures", "vol_metrics":
            db.execute(
                f"DELETE FROM {table} WHERE surface_id NOT IN "
                "(SELECT surface_id FROM param_timeseries)"
            )


def marks_to_fit(db: DuckDBPyConnection) -> list[Mark]:
    """The marks that have neither a fair surface nor a failure, in the order they were stored."""
    sql = """
        SELECT ticker, trade_date, surface_id FROM param_timeseries
        ANTI JOIN fair_surfaces USING (surface_id) ANTI JOIN fair_failures USING (surface_id)
        ORDER BY surface_id
    """
    return [Mark(*row) for row in db.execute(sql).fetchall()]


def add_outcomes(
    db: DuckDBPyConnection, outcomes: Sequence[tuple[Mark, dict[str, Any] | str]]
) -> None:
    """Store each mark's `as_row`, or the reason why it has none, in one transaction."""
    fitted = [mark._asdict() | row for mark, row in outcomes if isinstance(row, dict)]
    failed = [mark._asdict() | {"reason": why} for mark, why in outcomes if isinstance(why, str)]
    now = {"fitted_at": datetime.now(UTC).replace(tzinfo=None)}
    with transaction(db):
        for table, rows in ("fair_surfaces", fitted), ("fair_failures", failed):
            if rows:
                insert(db, table, pa.Table.from_pylist(rows), now)


def read_fair_rows(db: DuckDBPyConnection, surface_ids: Sequence[int]) -> pa.Table:
    return db.sql(f"FROM fair_surfaces WHERE {among(surface_ids)}").to_arrow_table()


def read_fair_surfaces(
    db: DuckDBPyConnection, surface_ids: Sequence[int]
) -> dict[int, "FairSurface"]:
    """The fair surfaces of those of the surfaces that have one, by surface_id."""
    rows = read_fair_rows(db, surface_ids).to_pylist() if len(surface_ids) else []
    return {row["surface_id"]: from_row(row) for row in rows}


def read_fair_surface(
    db: DuckDBPyConnection, ticker: str, trade_date: date
) -> "FairSurface | None":
    sql = "SELECT surface_id FROM fair_surfaces WHERE ticker = ? AND trade_date = ?"
    ids = [surface_id for (surface_id,) in db.execute(sql, [ticker, trade_date]).fetchall()]
    return next(iter(read_fair_surfaces(db, ids).values()), None)


def file_names(db: DuckDBPyConnection) -> dict[str, dict[str, int]]:
    """By ticker, the name that each fair surface's file should have, with its surface_id."""
    sql = """
        SELECT ticker, list(concat(trade_date, '.', digest, '.parquet')), list(surface_id)
        FROM fair_surfaces GROUP BY ticker
    """
    rows = db.execute(sql).fetchall()
    return {ticker: dict(zip(names, ids, strict=True)) for ticker, names, ids in rows}


def last_fitted_at(db: DuckDBPyConnection) -> datetime | None:
    """When the newest fair surface or failure was stored, in UTC."""
    sql = """
        SELECT greatest((SELECT max(fitted_at) FROM fair_surfaces),
                        (SELECT max(fitted_at) FROM fair_failures))
    """
    return db.execute(sql).fetchall()[0][0]


def shares_inside(db: DuckDBPyConnection, history: int, below: float) -> pd.DataFrame:
    """The fair surfaces with a share inside the spread under `below`, oldest first.

    Each has its snapshot_id, and `usual`: the median share of the `history` days before it.
    """
    sql = f"""
        SELECT ticker, trade_date, inside_spread, usual, fitted_at, snapshot_id FROM (
            SELECT ticker, trade_date, inside_spread, fitted_at, median(inside_spread) OVER (
                PARTITION BY ticker ORDER BY trade_date
                ROWS BETWEEN {history} PRECEDING AND 1 PRECEDING
            ) AS usual
            FROM fair_surfaces
        ) JOIN (SELECT ticker, trade_date, snapshot_id FROM param_timeseries)
            USING (ticker, trade_date)
        WHERE inside_spread < ? ORDER BY trade_date, ticker
    """
    return query(db, sql, below)


def failures(db: DuckDBPyConnection) -> pd.DataFrame:
    """The rows of `fair_failures`, oldest first, with their snapshot_id."""
    sql = """
        SELECT f.*, snapshot_id FROM fair_failures f JOIN param_timeseries USING (surface_id)
        ORDER BY f.trade_date, f.ticker
    """
    return query(db, sql)


def latest_figures(db: DuckDBPyConnection, tickers: int) -> pd.DataFrame:
    """How well each ticker's newest fair surface fits, for the tickers marked most recently."""
    return query(db, _latest("fair_surfaces", ", ".join(_FIGURES)), tickers)


def latest_metrics(db: DuckDBPyConnection, tickers: int) -> pd.DataFrame:
    """Each ticker's newest rows of `vol_metrics`, for the tickers marked most recently."""
    return query(db, _latest("vol_metrics", "* EXCLUDE (surface_id)"), tickers)


def lacking_metrics(db: DuckDBPyConnection) -> list[int]:
    sql = "SELECT surface_id FROM fair_surfaces ANTI JOIN vol_metrics USING (surface_id) ORDER BY 1"
    return [surface_id for (surface_id,) in db.execute(sql).fetchall()]


def metrics_digest(db: DuckDBPyConnection) -> str:
    """Changes whenever `vol_metrics` does."""
    return str(db.execute("SELECT sum(hash(m)) FROM vol_metrics m").fetchall()[0][0])


def read_metrics(db: DuckDBPyConnection) -> pa.Table:
    return db.sql("FROM vol_metrics ORDER BY ticker, trade_date, tenor_days").to_arrow_table()


def _latest(table: str, columns: str) -> str:
    return f"""
        SELECT {columns} FROM {table} SEMI JOIN (
            SELECT ticker, max(trade_date) AS trade_date FROM fair_surfaces
            GROUP BY ticker ORDER BY trade_date DESC, ticker LIMIT ?
        ) USING (ticker, trade_date) ORDER BY ALL
    """
