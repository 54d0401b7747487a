"""Between Arrow's tables and plain columns. Arrow's way to pandas outlasts a small fit."""

from typing import Any

import numpy as np
import pyarrow as pa

from vol_assets.market.tables import UTC_TIMES, Columns


def to_table(columns: Columns, schema: pa.Schema | None = None) -> pa.Table:
    """The columns of `schema`, or else all. NaN becomes NULL."""
    kinds = (
        zip(schema.names, schema.types, strict=True) if schema else dict.fromkeys(columns).items()
    )
    arrays = {name: _array(columns[name], kind) for name, kind in kinds}
    return pa.Table.from_arrays([*arrays.values()], [*arrays])


def to_columns(table: pa.Table) -> Columns:
    """Dates and times become whole seconds. The arrays may be the table's own, and read-only."""
    return dict(zip(table.column_names, map(_column, table.columns), strict=True))


def _array(values: Any, kind: pa.DataType | None) -> pa.Array:
    if hasattr(values, "dtype") and values.dtype.kind == "M":  # as numpy's times, which are of UTC
        values = np.asarray(values, "datetime64[s]")
    return pa.array(values, kind, from_pandas=True)


def _column(cells: pa.ChunkedArray) -> Any:
    if cells.type in (pa.string(), pa.large_string()):
        return cells.combine_chunks()
    if getattr(cells.type, "tz", None):
        return cells.combine_chunks().cast(UTC_TIMES, safe=False)
    values = cells.to_numpy()
    return values.astype("datetime64[s]") if values.dtype.kind == "M" else values
