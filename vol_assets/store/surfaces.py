"""Surfaces in the database: their quotes, and the carry that was found."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection
from pydantic import FiniteFloat, PlainSerializer

from vol_assets.market.carry import DatedCarry
from vol_assets.market.rates import Curve, DayRate
from vol_assets.market.surface import Surface
from vol_assets.store.database import query
from vol_assets.store.marks import SURFACE_COLUMNS
from vol_assets.store.records import DayRecord, add_details, add_numbered

_EXPIRY_COLUMNS = [
    *["root", "expiry", "maturity", "forward"],
    *["discount", "rate", "rate_source", "borrow"],
]
_IN_USE = """
    SELECT s.* FROM surfaces s JOIN ranked_snapshots USING (snapshot_id)
    QUALIFY row_number() OVER (PARTITION BY s.ticker, s.trade_date ORDER BY rank, -surface_id) = 1
"""
_DETAILS = ("surface_quotes", "wing_quotes", "surface_expiries", "surface_dividends")


class SurfaceRecord(DayRecord):
    rate: FiniteFloat
    rate_date: date
    rate_is_stale: bool
    curve: str | None  # `curve_text` of the rates that were given
    implied_spot: float | None
    n_quotes: int
    dropped: Annotated[dict[str, int], PlainSerializer(lambda counts: json.dumps(counts))]
    cleaning: str  # the cleaning settings, as JSON
    fit_settings: str | None  # those that its fits must take; None for those of their run
    carry: str | None
    american: bool | None
    warnings: list[str] | None


@dataclass(frozen=True)
class SurfaceRows:
    """A surface as the rows to insert. Workers make these, which spares the one writer."""

    record: SurfaceRecord
    details: dict[str, pa.Table]

    @classmethod
    def of(
        cls, surface: Surface, day: DayRecord, rate: DayRate, cleaning: str, fit: str | None
    ) -> Self:
        record = SurfaceRecord(
            **day.key(),
            rate=surface.rate,
            rate_date=rate.rate_date,
            rate_is_stale=rate.is_stale,
            curve=curve_text(rate),
            implied_spot=surface.implied_spot,
            n_quotes=len(surface.quotes),
            dropped=surface.dropped,
            cleaning=cleaning,
            fit_settings=fit,
            carry=surface.carry.to_json(),
            american=surface.american,
            warnings=list(surface.warnings),
        )
        quotes = _arrow(surface.all_quotes, SURFACE_COLUMNS)
        fitted = np.isin(_points(surface.all_quotes), _points(surface.quotes))
        details = (
            quotes.filter(fitted),
            quotes.filter(~fitted),
            _arrow(surface.expiries, _EXPIRY_COLUMNS),
            _arrow(surface.dividends, ["ex_date", "amount"]),
        )
        return cls(record, dict(zip(_DETAILS, details, strict=True)))


def curve_text(rate: DayRate) -> str:
    """Zero rates by tenor in years, as JSON."""
    curve = Curve.of(rate)
    return json.dumps(dict(zip(curve.tenors, curve.rates, strict=True)))


def add_surfaces(db: DuckDBPyConnection, surfaces: Sequence[SurfaceRows]) -> None:
    """Append surfaces, in the caller's transaction."""
    ids = add_numbered(db, "surfaces", "surface_id", [surface.record for surface in surfaces])
    for table in _DETAILS:
        add_details(db, table, "surface_id", ids, [surface.details[table] for surface in surfaces])


def read_records(db: DuckDBPyConnection, surface_ids: Sequence[int]) -> list[SurfaceRecord]:
    """The rows of `surfaces`, in the order asked for."""
    rows = db.sql(f"FROM surfaces WHERE {among(surface_ids)}").to_arrow_table().to_pylist()
    by_id = {row["surface_id"]: row | {"dropped": json.loads(row["dropped"])} for row in rows}
    return [SurfaceRecord(**by_id[surface_id]) for surface_id in surface_ids]


def read_details(db: DuckDBPyConnection, table: str, surface_ids: Sequence[int]) -> list[pa.Table]:
    """Each surface's rows of one table, in the order in which they were stored."""
    rows = db.sql(f"FROM {table} WHERE {among(surface_ids)}").to_arrow_table().combine_chunks()
    owners, rows = rows["surface_id"].to_numpy(), rows.drop_columns("surface_id")
    return [rows.take(np.flatnonzero(owners == surface_id)) for surface_id in surface_ids]


def read_rows(db: DuckDBPyConnection, surface_ids: Sequence[int]) -> list[SurfaceRows]:
    """Stored surfaces, in a form that is cheap to read and to send to a worker."""
    tables = [read_details(db, table, surface_ids) for table in _DETAILS[:3]]
    return [
        SurfaceRows(record, dict(zip(_DETAILS, details, strict=False)))
        for record, *details in zip(read_records(db, surface_ids), *tables, strict=True)
    ]


def as_surface(rows: SurfaceRows) -> Surface | None:
    """The surface that the rows came from. None for one stored by 0.1.0, which kept no carry."""
    record, details = rows.record, rows.details
    if record.carry is None:
        return None
    everything = pa.concat_tables([details["surface_quotes"], details["wing_quotes"]])
    order = np.lexsort([everything[name].to_numpy() for name in ("strike", "maturity")])
    return Surface(
        ticker=record.ticker,
        trade_date=record.trade_date,
        rate=record.rate,
        quotes=as_frame(details["surface_quotes"]),
        all_quotes=as_frame(everything.take(order)),
        expiries=as_frame(details["surface_expiries"]),
        carry=DatedCarry.from_json(record.carry),
        dropped=record.dropped,
        implied_spot=record.implied_spot,
        american=bool(record.american),
        warnings=tuple(record.warnings or ()),
    )


def latest_dropped(db: DuckDBPyConnection) -> tuple[date | None, int, Counter[str]]:
    """The newest day with a surface, and its quotes kept and dropped by reason, of all tickers."""
    sql = f"""
        SELECT trade_date, n_quotes, dropped FROM ({_IN_USE})
        QUALIFY trade_date = max(trade_date) OVER ()
    """
    rows = db.execute(sql).fetchall()
    dropped = sum((Counter(json.loads(counts)) for *_, counts in rows), Counter())
    return rows[0][0] if rows else None, sum(kept for _, kept, _ in rows), dropped


def carry_warnings(db: DuckDBPyConnection) -> pd.DataFrame:
    """Each warning of a surface in use, as reason, with snapshot_id, trade_date and captured_at."""
    sql = f"""
        SELECT s.trade_date, snapshot_id, captured_at,
               format('{{}} on {{}}: {{}}', s.ticker, s.trade_date, unnest(warnings)) AS reason
        FROM ({_IN_USE}) s JOIN snapshots USING (snapshot_id) ORDER BY ALL
    """
    return query(db, sql)


def as_frame(rows: pa.Table) -> pd.DataFrame:
    expiry = rows.column_names.index("expiry")
    rows = rows.set_column(expiry, "expiry", rows["expiry"].cast(pa.timestamp("s")))
    return rows.to_pandas(use_threads=False)


def among(surface_ids: Sequence[int]) -> str:
    """The range lets DuckDB skip the other days' blocks, so the cost doesn't grow with history."""
    ids = sorted(map(int, surface_ids))
    return f"surface_id BETWEEN {ids[0]} AND {ids[-1]} AND surface_id IN {ids}"


def _arrow(frame: pd.DataFrame, columns: list[str]) -> pa.Table:
    return pa.table({name: pa.array(frame[name], from_pandas=True) for name in columns})


def _points(quotes: pd.DataFrame) -> np.ndarray:
    """A number for each quote that no other shares: a series has one quote at a strike."""
    return quotes["maturity"].to_numpy() + 1j * quotes["strike"].to_numpy()
