"""Small data frames, made and taken apart without the inference that costs more than their rows."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

_TEXT = pd.api.types.pandas_dtype("str")
_UTC = pd.api.types.pandas_dtype("datetime64[s, UTC]")


def frame_of(columns: Mapping[str, Any]) -> pd.DataFrame:
    """The frame that holds these arrays, of numpy or pandas, themselves."""
    arrays = [each[None] if isinstance(each, np.ndarray) else each for each in columns.values()]
    blocks = [(array, np.array([n])) for n, array in enumerate(arrays)]
    rows = pd.RangeIndex(arrays[0].shape[-1])
    return create_dataframe_from_blocks(blocks, rows, _index(*columns).view())


def texts(cells: pa.Array | pa.ChunkedArray) -> Any:
    """A column of pandas' type "str"."""
    return _TEXT.__from_arrow__(cells.cast(pa.large_string()))


def utc_times(times: np.ndarray) -> Any:
    """A column of times in UTC, from numpy's times or from seconds since 1970."""
    return pd.array(times.astype("datetime64[s]").view(np.int64), _UTC)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Dates and times become `datetime64[s]`, in UTC if they have a zone."""
    return frame_of(dict(zip(table.column_names, map(_column, table.columns), strict=True)))


def to_table(frame: pd.DataFrame, schema: pa.Schema | None = None) -> pa.Table:
    """The columns of `schema`, or else all. NaN becomes NULL."""
    names = schema.names if schema else frame.columns.tolist()
    types = schema.types if schema else [None] * len(names)
    values = (_values(frame[name]) for name in names)
    arrays = [pa.array(v, kind, from_pandas=True) for v, kind in zip(values, types, strict=True)]
    return pa.Table.from_arrays(arrays, names)


def _values(column: pd.Series) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _column(cells: pa.ChunkedArray) -> Any:
    if (kind := cells.type) in (pa.string(), pa.large_string()):
        return texts(cells)
    values = cells.to_numpy()
    if values.dtype.kind != "M":
        return values.copy()  # Arrow's own memory is read-only
    return utc_times(values) if getattr(kind, "tz", None) else values.astype("datetime64[s]")


@cache
def _index(*names: str) -> pd.Index:
    return pd.Index(names)
