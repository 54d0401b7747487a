"""The rows of one leg of a batch, read by role. A cell that matters is read rightly or refused."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import parse_root, parse_symbol
from vol_assets.sources.files.aliases import UTC_NAMES
from vol_assets.sources.files.cells import (
    ERROR_CELL,
    by_cell,
    bytes_at,
    is_number,
    parse_numbers,
    tidy,
)
from vol_assets.sources.files.dates import CALENDAR, Moments, Span, is_date, parse_moments
from vol_assets.sources.files.layout import Columns, Form, Layout, NoTable, plain_name
from vol_assets.sources.files.paths import AnyPath
from vol_assets.sources.files.spelling import Spelling
from vol_assets.sources.files.tables import Batch, naming, open_tables

_SMALL_BATCHES = 5  # the most that a table of rates, dividends or positions may fill
SUMMARY = re.compile(r"(grand |sub)?total|sum\b|average|count\b", re.IGNORECASE)


@dataclass(frozen=True)
class Rows:
    batch: Batch
    spelling: Spelling
    columns: Columns
    is_call: bool | None = None  # where the header says so

    def __len__(self) -> int:
        return len(self.batch.lines)

    def has(self, role: str) -> bool:
        """Whether a column has this role, and a value in any row."""
        return role in self.columns and self._column(role).null_count < len(self)

    def _column(self, role: str) -> pa.Array:
        if role not in self.columns:
            return pa.nulls(len(self), pa.string())
        return self.batch.cells[self.columns[role]]

    def cells(self, role: str) -> pa.Array:
        """The column as text."""
        return self._column(role).cast(pa.string())

    def filled(self, role: str) -> np.ndarray:
        return self._column(role).is_valid().to_numpy(zero_copy_only=False)

    def numbers(self, role: str) -> np.ndarray:
        return parse_numbers(self._column(role), self.spelling.decimal_comma)

    def moments(self, role: str, span: Span = CALENDAR) -> Moments:
        parsed, position = self.batch.moments, self.columns[role]
        if position not in parsed:
            parsed[position] = parse_moments(self._column(role), self.spelling.day_first, span)
        return parsed[position]

    def name(self, role: str) -> str:
        return self.spelling.table.layout.names[self.columns[role]]

    def suggests_utc(self, role: str) -> bool:
        return plain_name(self.name(role)).endswith(UTC_NAMES)

    def where(self, keep: np.ndarray) -> Self:
        return replace(self, batch=self.batch.where(keep))

    def with_roles(self, changes: dict[str, str | None]) -> Self:
        """Give columns another role, or none."""
        renamed = ((changes.get(role, role), i) for role, i in self.columns.items())
        return replace(self, columns={role: i for role, i in renamed if role})

    def refuse(self, bad: np.ndarray, role: str, expected: str) -> None:
        """Raise for the first of the `bad` rows, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            name, text = self.name(role), self.cells(role)[row].as_py()
            found = "no value" if text is None else repr(text[:60])
            raise ChainError(
                f"line {self.batch.lines[row]} has {found} in column {name!r}, which should hold "
                f"{expected}. Correct the cell, or delete the row"
            )

    def refuse_errors(self, roles: Iterable[str]) -> None:
        """Raise for a spreadsheet's error cell, which would otherwise pass for a missing value."""
        for role in roles:
            cells = self._column(role)
            if cells.type == pa.string() and ord("#") in bytes_at(cells, 0):
                errors = by_cell(cells, ERROR_CELL.match, bool)
                self.refuse(errors, role, "a value, and not a spreadsheet's error")


def check_is_note(line: int, cells: list[str], names: list[str], is_row: bool = False) -> None:
    """Make sure that a line with too few or too many cells is a note, not a damaged row."""
    numbers = sum(map(is_number, cells))
    dated = any(is_date(cell) and not is_number(cell) for cell in cells)
    has_ticker = any(cell.isupper() and parse_root(cell) for cell in cells)
    is_row |= (
        numbers >= 3 or any(map(parse_symbol, cells)) or (dated and (numbers > 0 or has_ticker))
    )
    if is_row and not SUMMARY.match(cells[0]):
        raise ChainError(
            f"line {line} has {len(cells)} cells, but the header has {len(names)}: "
            "it may be cut short, or a cell may hold the separator. Correct the row, or delete it"
        )


def _with_short_rows(batch: Batch, names: list[str], read: Collection[int]) -> Batch:
    """Take in the rows that have a number to read, and differ only in empty cells at their end."""
    taken = {}
    for line, cells in batch.ragged:
        is_row = any(is_number(c) or ERROR_CELL.match(c) for i, c in enumerate(cells) if i in read)
        if is_row and not any(cells[len(names) :]):
            taken[line] = cells + [""] * len(names)
        else:
            check_is_note(line, cells, names, is_row)
    if not taken:
        return batch
    lines = np.append(batch.lines, np.array([*taken], int))
    more = {i: tidy([row[i] for row in taken.values()]) for i in batch.cells}
    whole = {i: pa.concat_arrays([batch.cells[i], more[i]]).take(lines.argsort()) for i in more}
    return Batch(whole, np.sort(lines), is_last=True)


def read_tables(
    source: Path | bytes,
    aliases: Mapping[str, Sequence[str]],
    required: Sequence[str],
    what: str | None = None,
    keep_percent: bool = False,
) -> Iterator[Rows]:
    """All rows of each small table in a file, which may have any form that a chain may have.

    `aliases` gives the names of each role's column, as `plain_name` spells them, best first.
    `what` says what the header should name.
    """

    def columns(names: Sequence[str]) -> dict[str, int]:
        plain = list(map(plain_name, names))
        return {r: plain.index(a) for r, its in aliases.items() for a in its[::-1] if a in plain}

    def layout(names: list[str], *_: object) -> Layout:
        if missing := [role for role in required if role not in columns(names)]:
            raise NoTable(f"it has no column named {aliases[missing[0]][0]}")
        others = {f"column {i}": i for i in range(len(names))}  # they too show the decimal mark
        return Layout(names, {None: others | columns(names)})

    what = what or "the columns " + " and ".join(aliases[role][0] for role in required)
    form = Form(lambda names: set(columns(names)), set(aliases), layout, what, True, keep_percent)
    for table in open_tables(source, form):
        with naming(table.name):
            if not (batch := next(table.batches(_SMALL_BATCHES))).is_last:
                raise ChainError(
                    "it is too large: the limit is 20 MB of text, or 500,000 Parquet rows"
                )
            batch = _with_short_rows(
                batch, table.layout.names, columns(table.layout.names).values()
            )
        rows = Rows(batch, Spelling(table, batch), table.layout.legs[None])
        is_header = by_cell(rows.cells(required[0]), lambda text: bool(columns([text])), bool)
        yield rows.where(np.any([rows.filled(role) for role in aliases], axis=0) & ~is_header)


@contextmanager
def read_table(
    path: AnyPath, aliases: Mapping[str, Sequence[str]], required: Sequence[str]
) -> Iterator[Rows]:
    """A file's one table. A `ChainError` in the `with` block gets the file's name before it."""
    with naming(str(path)):
        rows, *others = islice(read_tables(Path(path).expanduser(), aliases, required), 2)
        if others:
            names = " and ".join(each.spelling.table.name for each in (rows, *others))
            raise ChainError(f"it holds two tables, {names}: keep one")
        rows.refuse_errors(aliases)
        yield rows
