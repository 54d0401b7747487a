"""Arrays and tables as compact JSON values. js/model/packed.js reads them back."""

import base64
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

_LONGEST_TEXT = 500


def pack(values: ArrayLike, kind: Literal["f2", "f4", "f8"] = "f4") -> dict[str, str]:
    """Little-endian floats of 2, 4 or 8 bytes, in base64."""
    return {kind: base64.b64encode(np.asarray(values, f"<{kind}").tobytes()).decode()}


def pack_table(table: pa.Table, kind: Literal["f4", "f8"] = "f4") -> dict[str, Any]:
    """Numbers and flags as floats, with NaN for NULL. Each distinct text or date is held once."""
    numbers, words = {}, {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_string(column.type) or pa.types.is_date(column.type):
            coded = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
            texts = [shorten(text) for text in coded.dictionary.to_pylist()]
            words[name] = {"texts": texts, "codes": coded.indices.to_numpy().tolist()}
        else:
            numbers[name] = pack(column.cast(pa.float64()).to_numpy(), kind)
    return {"length": len(table), "numbers": numbers, "words": words}


def shorten(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}…{text[-half:]}"
