"""Surfaces as rows of the database: their quotes, and the carry that was found."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.market.carry import DatedCarry
from vol_assets.market.surface import Surface
from vol_assets.market.tables import Columns
from vol_assets.store.columns import to_columns, to_table
from vol_assets.store.database import insert, insert_parts, read_parts, records, scalar

_DETAILS = (
    "surface_quotes",
    "wing_quotes",
    "surface_expiries",
    "surface_dividends",
    "surface_intervals",
)
_VOLS = "log_moneyness, maturity, implied_vol, bid_vol, ask_vol"
_FAIR = {"surface_quotes": _VOLS, "wing_quotes": _VOLS, "surface_intervals": f"{_VOLS}, weight"}


class SurfaceRows(NamedTuple):
    """A surface in a form that is cheap to store, to read and to send to a worker."""

    row: dict[str, Any]  # of the table surfaces
    details: dict[str, pa.Table]

    @classmethod
    def of(cls, surface: Surface, **origin: Any) -> "SurfaceRows":
        """`origin` gives the columns that a `Surface` doesn't know."""
        quotes, everything = map(surface.columns_of, ("quotes", "all_quotes"))
        names = "ticker", "trade_date", "rate", "implied_spot", "american", "warnings"
        row = {name: getattr(surface, name) for name in names} | {
            "n_quotes": len(quotes["strike"]),
            "dropped": json.dumps(surface.dropped),
            "carry": surface.carry.to_json(),
        }
        rows = to_table(everything)
        fitted = np.bincount(_points(everything).searchsorted(_points(quotes)), None, len(rows)) > 0
        expiries, intervals = (to_table(surface.columns_of(n)) for n in ("expiries", "intervals"))
        carry = surface.carry
        paid: tuple = carry.ex_dates, carry.dividends, carry.dividend_sources
        dividends = pa.table([[*column] for column in paid], ["ex_date", "amount", "source"])
        details = rows.filter(fitted), rows.filter(~fitted), expiries, dividends, intervals
        return cls(row | origin, dict(zip(_DETAILS, details, strict=True)))

    def to_surface(self) -> Surface:
        """What `read_surfaces` gave, as a surface that serves `fit_fair_surface` alone."""
        row, (quotes, wings, intervals) = self.row, self.details.values()
        return Surface(
            **{n: row[n] for n in ("ticker", "trade_date", "rate", "implied_spot", "american")},
            quotes=in_order(quotes),
            all_quotes=in_order(pa.concat_tables([quotes, wings])),
            expiries={},
            carry=DatedCarry.from_json(row["carry"]),
            dropped=json.loads(row["dropped"]),
            warnings=tuple(row["warnings"]),
            intervals=in_order(intervals),
        )


def add_surfaces(db: DuckDBPyConnection, surfaces: Sequence[SurfaceRows]) -> list[int]:
    """Append surfaces under the next numbers. A sequence would skip some after a kill."""
    first = scalar(db, "SELECT coalesce(max(surface_id), 0) + 1 FROM surfaces")
    ids = list(range(first, first + len(surfaces)))
    insert(db, "surfaces", [s.row | {"surface_id": n} for s, n in zip(surfaces, ids, strict=True)])
    for table in _DETAILS:
        insert_parts(db, table, [surface.details[table] for surface in surfaces], surface_id=ids)
    return ids


def read_surfaces(db: DuckDBPyConnection, surface_ids: Sequence[int]) -> list[SurfaceRows]:
    """Stored surfaces, in the order asked for, with only the details that a fair surface needs."""
    found = records(db, f"FROM surfaces WHERE {among(surface_ids)}")
    rows = {row["surface_id"]: row for row in found}
    tables = [_read_details(db, table, surface_ids, columns) for table, columns in _FAIR.items()]
    return [
        SurfaceRows(rows[surface_id], dict(zip(_FAIR, details, strict=True)))
        for surface_id, *details in zip(surface_ids, *tables, strict=True)
    ]


def read_quotes(db: DuckDBPyConnection, surface_ids: Sequence[int]) -> list[pa.Table]:
    """Each surface's rows of `surface_quotes`, by maturity and then strike."""
    tables = _read_details(db, "surface_quotes", surface_ids, "* EXCLUDE (surface_id)")
    return [rows.sort_by([("maturity", "ascending"), ("strike", "ascending")]) for rows in tables]


def read_fitted_quotes(db: DuckDBPyConnection, surface_ids: Sequence[int]) -> list[pa.Table]:
    """As much of each surface as `calibrate` reads, for a worker to put `in_order`."""
    return _read_details(db, "surface_quotes", surface_ids, f"expiry, {_VOLS}")


def in_order(rows: pa.Table) -> Columns:
    """By maturity and then moneyness. They were stored so, and the sort then takes one pass."""
    columns = to_columns(rows)
    order = (columns["maturity"] + 1j * columns["log_moneyness"]).argsort(kind="stable")
    return {name: each[order] for name, each in columns.items()}


def _read_details(
    db: DuckDBPyConnection, table: str, surface_ids: Sequence[int], columns: str
) -> list[pa.Table]:
    sql = f"SELECT surface_id, rowid, {columns} FROM {table} WHERE {among(surface_ids)}"
    return read_parts(db, sql, surface_ids)


def among(surface_ids: Sequence[int]) -> str:
    """The range lets DuckDB skip the other days' blocks, so the cost doesn't grow with history."""
    ids = sorted(map(int, surface_ids))
    return f"surface_id BETWEEN {ids[0]} AND {ids[-1]} AND surface_id IN {ids}"


def _points(quotes: Columns) -> np.ndarray:
    """A number for each quote, ascending, since a series has one quote at a strike."""
    return quotes["maturity"] + 1j * quotes["strike"]
