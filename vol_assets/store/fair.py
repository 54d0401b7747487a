"""A fair surface as a row, of the table `fair_fits` or of a file, and reading it back."""

import hashlib
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from vol_assets.errors import StoreError
from vol_assets.fair.distribution import Distribution
from vol_assets.fair.spline import SIZE
from vol_assets.fair.surface import FairSurface
from vol_assets.market.carry import DatedCarry
from vol_assets.store.database import column, records
from vol_assets.store.surfaces import among

# Raise this, and convert the old rows in the migrations, with any change to what the stored
# numbers mean, such as a change to the spline's knots.
FORMAT = 1
_FIELDS = (
    *("ticker", "trade_date", "american", "n_quotes"),
    *("rmse_bp", "inside_spread", "inside_spread_all"),
)
_STORED_FLOAT = "<f8"


def as_row(fair: FairSurface) -> dict[str, Any]:
    """A fair surface as the columns that `from_row` reads, and a digest of them."""
    splines = np.column_stack([fair.maturities, fair.distribution.coefficients])
    row = {name: getattr(fair, name) for name in _FIELDS} | {"format": FORMAT}
    row["unfitted"] = [*map(float, fair.unfitted)]
    row |= {"carry": fair.carry.to_json(), "splines": splines.astype(_STORED_FLOAT).tobytes()}
    return row | {"digest": hashlib.sha256(repr(row).encode()).hexdigest()[:12]}


def from_row(row: dict[str, Any]) -> FairSurface:
    if row["format"] > FORMAT:
        raise StoreError(
            f"The fair surface of {row['ticker']} on {row['trade_date']} was written by a newer "
            "vol_assets: upgrade to read it"
        )
    splines = np.frombuffer(row["splines"], _STORED_FLOAT).reshape(-1, 1 + SIZE)
    return FairSurface(
        **{name: row[name] for name in _FIELDS},
        unfitted=tuple(row["unfitted"]),
        carry=DatedCarry.from_json(row["carry"]),
        distribution=Distribution(splines[:, 0].copy(), splines[:, 1:].copy()),
    )


def read_fair_surfaces(
    db: DuckDBPyConnection, surface_ids: Sequence[int]
) -> dict[int, FairSurface]:
    """The fair surfaces of those of the surfaces that have one, by surface_id."""
    rows = records(db, f"FROM fair_fits WHERE {among(surface_ids)}") if surface_ids else []
    return {row["surface_id"]: from_row(row) for row in rows}


def read_fair_surface(db: DuckDBPyConnection, ticker: str, trade_date: date) -> FairSurface | None:
    sql = "SELECT surface_id FROM fair_surfaces WHERE ticker = ? AND trade_date = ?"
    return next(iter(read_fair_surfaces(db, column(db, sql, ticker, trade_date)).values()), None)
