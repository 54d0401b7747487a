"""Between Arrow's tables and plain columns. Arrow's way to pandas outlasts a small fit."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from vol_assets.market.tables import Columns, own_arrays
from vol_assets.sources.files.cells import texts, utc_times


def to_table(columns: Columns, schema: pa.Schema | None = None) -> pa.Table:
    """The columns of `schema`, or else all. NaN becomes NULL."""
    kinds = (
        zip(schema.names, schema.types, strict=True) if schema else dict.fromkeys(columns).items()
    )
    arrays = {name: _array(columns[name], kind) for name, kind in kinds}
    return pa.Table.from_arrays([*arrays.values()], [*arrays])


def to_columns(table: pa.Table) -> Columns:
    """Dates and times become `datetime64[s]`, in UTC if they have a zone."""
    return dict(zip(table.column_names, map(_column, table.columns), strict=True))


def to_arrays(table: pa.Table) -> Columns:
    """Likewise, as copies. A kernel would be compiled again for Arrow's read-only arrays."""
    return own_arrays(to_columns(table))


def _array(values: Any, kind: pa.DataType | None) -> pa.Array:
    values = values() if callable(values) else values
    if values.dtype.kind == "M":  # as numpy's times, which are of UTC
        values = np.asarray(values, "datetime64[s]")
    return pa.array(values, kind, from_pandas=True)


def _column(cells: pa.ChunkedArray) -> Any:
    if cells.type in (pa.string(), pa.large_string()):
        return partial(texts, cells)
    values = cells.to_numpy()
    if getattr(cells.type, "tz", None):
        return partial(utc_times, values)
    return values.astype("datetime64[s]") if values.dtype.kind == "M" else values
