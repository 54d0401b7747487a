"""Data frames that are made when they are first read. pandas takes longer than a small fit."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from vol_assets.arrays import column_arrays

# Arrays of one length. Text, and times in a zone, are Arrow's or pandas', and the rest are NumPy's.
Columns = Mapping[str, Any]
UTC_TIMES = pa.timestamp("s", "UTC")


class LazyFrame:
    """A dataclass's field that takes a data frame or `Columns`, and gives a data frame."""

    def __init__(self, *default: None) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, owner: object, table: pd.DataFrame | Columns | None) -> None:
        vars(owner)[self._name] = table

    def __get__(self, owner: object, _: type) -> Any:
        if owner is None:  # the dataclass asks for the default
            if not self._default:
                raise AttributeError(self._name)
            return None
        if isinstance(table := vars(owner)[self._name], dict):
            table = vars(owner)[self._name] = frame_of(table)
        return table


def held_columns(owner: object, field: str) -> Columns:
    """A `LazyFrame` field's table, as arrays to be read only. Its data frame need not be made."""
    held = vars(owner)[field]
    return column_arrays(held) if isinstance(held, pd.DataFrame) else held or {}


def frame_of(columns: Columns) -> pd.DataFrame:
    """A copy of NumPy's and Arrow's arrays. `pd.DataFrame` would take five times as long."""
    blocks = [
        (
            each[None].copy() if isinstance(each, np.ndarray) else each.to_pandas().array,
            np.array([n]),
        )
        for n, each in enumerate(columns.values())
    ]
    rows = pd.RangeIndex(blocks[0][0].shape[-1])
    return create_dataframe_from_blocks(blocks, rows, _index_of(*columns).view())


@cache
def _index_of(*names: str) -> pd.Index:
    return pd.Index(names)
