"""Data frames that are made when they are first read. pandas takes longer than a small fit."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from vol_assets.arrays import column_arrays

# Arrays of one length. A column of text, or of times in a zone, is a pandas array or a function
# that gives one.
Columns = Mapping[str, Any]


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


def own_arrays(columns: Columns) -> Columns:
    """Every column as an array that shares no memory with others."""
    return {name: each() if callable(each) else each.copy() for name, each in columns.items()}


def frame_of(columns: Columns) -> pd.DataFrame:
    """`pd.DataFrame` infers and checks for five times as long."""
    arrays = [a[None] if isinstance(a, np.ndarray) else a for a in own_arrays(columns).values()]
    blocks = [(array, np.array([n])) for n, array in enumerate(arrays)]
    rows = pd.RangeIndex(arrays[0].shape[-1])
    return create_dataframe_from_blocks(blocks, rows, index_of(*columns).view())


@cache
def index_of(*names: str) -> pd.Index:
    return pd.Index(names)
