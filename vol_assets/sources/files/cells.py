"""Numbers and words in cells, which hold text unless their column has a type of its own."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vol_assets.market.chain import ChainError

EMPTY = {"", "-", "--", "—", "–", ".", "na", "n/a", "nan", "nat", "null", "none", "<na>", "<empty>"}
# A spreadsheet's #N/A, #REF! or #DIV/0!, in any language.
ERROR_CELL = re.compile(r"#N/A|#[¡¿]?[A-Z][^\sa-z]*$")
_PADDING = " \t\r\n\0\xa0\ufeff"
_EMPTY_CELLS, _NO_VALUE = pa.array(sorted(EMPTY)), pa.scalar(None, pa.string())
_OPENINGS = {text[:1] for text in (*EMPTY, *map(str.upper, EMPTY), *_PADDING) if text}
_MAY_OPEN_BLANK = np.isin(range(256), [text.encode()[0] for text in _OPENINGS])
_MAY_END_PADDING = np.isin(range(256), [text.encode()[-1] for text in _PADDING])
_NO_TEXT = pa.types.is_nested, pa.types.is_binary, pa.types.is_fixed_size_binary
SIDES = {
    **dict.fromkeys(["c", "call", "calls", "call option"], True),
    **dict.fromkeys(["p", "put", "puts", "put option"], False),
}
_DECORATION = re.compile(r"^(?:us\$|usd)|usd$|[$\s'’]")
# A number without its currency sign and spaces: with a decimal point, and with a decimal comma.
_WITH_POINT = re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[-+]?\d+)?")
_DECISIVE_LEAD = 100  # numbers, after which the rest of a file need not be read for its mark

DecimalComma = Callable[[], bool]  # asked only for a number such as 1,234 or 1.234


def has_text(kind: pa.DataType) -> bool:
    """Whether Arrow can print values of this type."""
    return not (isinstance(kind, pa.BaseExtensionType) or any(test(kind) for test in _NO_TEXT))


def as_array(values: Any) -> pa.Array:
    """A list or a pandas series as an array. Values of mixed or odd types become text."""
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    are_objects = not is_arrow and getattr(values, "dtype", "object") == "object"
    with suppress(pa.ArrowException, OverflowError):
        cells = values if is_arrow else pa.array(values)
        # Among numbers, Arrow would take true for 1.
        if has_text(cells.type) and not (are_objects and bool in map(type, values)):
            return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return pa.array(map(str, values), pa.string())


def by_cell(cells: pa.Array, parse: Callable[[str], Any], dtype: Any) -> np.ndarray:
    """Apply `parse` once to each distinct cell. A null cell reads as empty text."""
    encoded = cells.dictionary_encode("encode")
    distinct = encoded.dictionary.cast(pa.string()).to_pylist()
    parsed = np.array([parse(text or "") for text in distinct], dtype)
    return parsed.take(encoded.indices.to_numpy(), axis=0)


def bytes_at(cells: pa.Array, place: int) -> np.ndarray:
    """One byte of each text, counted as Python counts, or 0 where the text is too short.

    It shows far sooner than Arrow's functions that a column needs none of them.
    """
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    starts, ends = bounds[:-1], bounds[1:]
    found = np.frombuffer(data or b"\0", np.uint8).take(
        (ends if place < 0 else starts) + place, mode="clip"
    )
    return found * (ends - starts > max(place, ~place))


def as_integers(names: np.ndarray) -> np.ndarray:
    """Eight-byte values, such as roots, viewed as integers, which are quick to sort and group."""
    return np.ascontiguousarray(names).view(np.uint64)


def tidy(values: Any) -> pa.Array:
    """Strip the padding, and make every way to write "no value" a null.

    Doubles, integers and times keep their type. Arrow prints the rest, in the shortest text that
    gives a value back.
    """
    cells = as_array(values)
    if cells.type == pa.float64():
        return pa.array(cells.to_numpy(zero_copy_only=False), from_pandas=True)  # NaN is no value
    if cells.type == pa.int64() or pa.types.is_timestamp(cells.type):
        return cells
    cells = cells.cast(pa.string())
    doubted = _MAY_OPEN_BLANK.take(bytes_at(cells, 0)) | _MAY_END_PADDING.take(bytes_at(cells, -1))
    if np.count_nonzero(doubted) == cells.null_count:
        return cells
    cells = pc.utf8_trim(cells, _PADDING)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _EMPTY_CELLS), _NO_VALUE, cells)


@lru_cache(maxsize=4096)
def number_readings(text: str) -> tuple[float | None, float | None]:
    """A number read with a decimal point and with a decimal comma; None where it can't be."""
    text = _DECORATION.sub("", text.lower()).replace("−", "-")
    return (
        float(text.replace(",", "")) if _WITH_POINT.fullmatch(text) else None,
        float(text.replace(".", "").replace(",", ".")) if _WITH_COMMA.fullmatch(text) else None,
    )


def is_number(text: str) -> bool:
    return number_readings(text) != (None, None)


def parse_number(text: str, decimal_comma: DecimalComma) -> float:
    """A number, or NaN if the text is none."""
    with_point, with_comma = number_readings(text)
    if with_point is None or (with_comma not in (None, with_point) and decimal_comma()):
        return math.nan if with_comma is None else with_comma
    return with_point


def has_decimal_comma(cells: Iterable[str], separator: str, is_typed: bool = False) -> bool:
    """Whether most of the numbers that read only one way have a decimal comma.

    Where none tells, semicolons between cells go with decimal commas, and so leave it in doubt. So
    does a comma in a number, unless a person typed it, who means a thousand by 1,000.
    """
    votes, is_in_doubt = Counter[bool](), separator == ";"
    for text in cells:
        with_point, with_comma = number_readings(text)
        is_in_doubt |= not is_typed and "," in text and with_point is not None
        if (with_point is None) != (with_comma is None):
            votes[with_point is None] += 1
        if abs(votes[True] - votes[False]) >= _DECISIVE_LEAD:
            break
    if votes[True] == votes[False] and is_in_doubt:
        raise ChainError(
            "a number such as 1,234 or 1.234 is ambiguous, since no other shows which is the "
            "decimal mark: save it with commas between cells and no separator of thousands"
        )
    return votes[True] > votes[False]


def parse_numbers(cells: pa.Array, decimal_comma: DecimalComma) -> np.ndarray:
    """`parse_number` on a column, with plain numbers left to Arrow. Never infinite."""
    is_plain = cells.type in (pa.float64(), pa.int64())
    with suppress(pa.ArrowException):
        numbers = (cells if is_plain else cells.cast(pa.float64())).to_numpy(zero_copy_only=False)
        is_plain = is_plain or not (_may_have_thousands(cells) and decimal_comma())
    if not is_plain:
        numbers = by_cell(cells, lambda text: parse_number(text, decimal_comma), float)
    return np.where(np.isinf(numbers), np.nan, numbers)


def _may_have_thousands(cells: pa.Array) -> bool:
    """Only a point that stands before three digits may be a separator of thousands."""
    return ord(".") in bytes_at(cells, -4)


def parse_side(text: str) -> float:
    """1 for a call, 0 for a put, and NaN for anything else."""
    return SIDES.get(text.strip(" .").lower(), math.nan)


def parse_flag(text: str) -> float:
    """1 for yes, 0 for no, and NaN for anything else."""
    word = re.sub(r"[.,]0+$", "", text.strip().lower())
    return {"1": 1, "true": 1, "y": 1, "0": 0, "false": 0, "n": 0}.get(word, math.nan)
