"""A text, gzipped or Parquet file as batches of text cells, within the size limits."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Self, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.cells import is_empty, tidy
from vol_assets.sources.files.layout import Layout, find_layout, known_roles

MAX_COMPRESSED_GB = 2
MAX_GB = 8
MAX_ROWS = 50_000_000
MAX_COLUMNS = 1_000

BATCH_CHARACTERS = 4_000_000
BATCH_ROWS = 100_000
_HEAD_CHARACTERS = 100_000
_TITLE_LINES = 50
_CELL_LINES = 100  # the most that a quoted cell is taken to span
_SAMPLE_ROWS = 40
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Batch:
    cells: dict[int, pa.Array]  # by position: the columns that have a role, tidied
    lines: np.ndarray  # each row's line in the file
    is_last: bool
    ragged: list[tuple[int, list[str]]] = field(default_factory=list)  # lines of another width

    def where(self, keep: np.ndarray) -> Self:
        if keep.all():
            return self
        cells = {position: column.filter(keep) for position, column in self.cells.items()}
        return replace(self, cells=cells, lines=self.lines[keep])


def _refuse_past(amount: float, limit: float, unit: str) -> None:
    if amount > limit:
        raise ChainError(
            f"it is too large: about {round(amount, 2):,.12g} {unit}, and the limit is {limit:,}. "
            "Split it into several files in one folder"
        )


def _check_size(uncompressed: float, rows: float = 0) -> None:
    _refuse_past(uncompressed / 1e9, MAX_GB, "GB uncompressed")
    _refuse_past(round(rows), MAX_ROWS, "rows")


def _check_width(names: list[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise ChainError(f"it has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")


class ParquetTable:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.titles: list[list[str]] = []
        with pyarrow.parquet.ParquetFile(path) as file:
            metadata = file.metadata
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            _check_size(sum(group.total_byte_size for group in groups), metadata.num_rows)
            names = [f.name for f in file.schema_arrow if _is_printable(f.type)]
            _check_width(names)
            head = next(file.iter_batches(_SAMPLE_ROWS, columns=names), None)
        if head is None:
            raise ChainError("it has no rows")
        columns = [_as_text(head[name]).fill_null("").to_pylist() for name in names]
        self.layout: Layout = find_layout(names, [list(row) for row in zip(*columns, strict=True)])

    def batches(self) -> Iterator[Batch]:
        names = {i: self.layout.names[i] for i in self.layout.positions()}
        done = 0
        with pyarrow.parquet.ParquetFile(self._path, pre_buffer=False) as file:
            for rows in file.iter_batches(BATCH_ROWS, columns=[*names.values()], use_threads=False):
                cells = {i: tidy(_as_text(rows[name])) for i, name in names.items()}
                lines = done + 1 + np.arange(len(rows))
                done += len(rows)
                yield Batch(cells, lines, done == file.metadata.num_rows)


def _is_printable(kind: pa.DataType) -> bool:
    others = (pa.types.is_nested, pa.types.is_binary, pa.types.is_fixed_size_binary)
    return not any(is_other(kind) for is_other in others)


def _as_text(column: pa.Array) -> pa.Array:
    # Arrow prints the shortest text that gives the value back, so one parser serves every format.
    return column.cast(pa.string())


class TextTable:
    def __init__(self, path: Path, gzipped: bool) -> None:
        self._path, self._gzipped = path, gzipped
        with self._open() as (text, _):
            head = text.read(_HEAD_CHARACTERS)
        if not head.strip():
            raise ChainError("it is empty")
        if head.count("\0", 0, 100) > 25:
            raise ChainError("it is not text in UTF-8. Save it as CSV in UTF-8, or as Parquet")
        lines = head.split("\n")[: -1 if len(head) == _HEAD_CHARACTERS else None]
        header, self._separator = _find_header(lines[:_TITLE_LINES])
        self._lines_above = header + 1
        *self.titles, names = map(self._split, lines[: header + 1])
        rows = (row for row in map(self._split, lines[header + 1 :]) if sum(map(bool, row)) > 1)
        sample = list(islice((row for row in rows if row != names), _SAMPLE_ROWS))
        sample = [row for row in sample if re.search(r"\d", "".join(row))]
        if not sample:
            raise ChainError("it has a header but no rows")
        names = _align(names, sample)
        _check_width(names)
        sample = [row for row in sample if len(row) == len(names)]
        self.layout: Layout = find_layout(names, sample, self.titles[-1] if self.titles else ())

    @contextmanager
    def _open(self) -> Iterator[tuple[TextIO, BinaryIO]]:
        with self._path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if self._gzipped else raw
            with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
                yield text, raw

    def _split(self, line: str) -> list[str]:
        return _split(line, self._separator)

    def batches(self) -> Iterator[Batch]:
        size = self._path.stat().st_size
        with self._open() as (text, raw):
            for _ in range(self._lines_above):
                text.readline()
            line, characters = self._lines_above + 1, 0
            block = _read_block(text)
            while block:
                # gzip doesn't record a large file's size, so project it from the share read so far.
                share, lines = raw.tell() / size, block.count("\n")
                characters += len(block)
                _check_size(characters / share, (line + lines) / share)
                following = _read_block(text)
                yield self._parse(block, line, is_last=not following)
                block, line = following, line + lines

    def _parse(self, block: str, first_line: int, is_last: bool) -> Batch:
        ragged = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append((first_line + row.number - 1, self._split(row.text)))
            return "skip"

        wanted = [str(i) for i in self.layout.positions()]
        data = block.encode()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=[str(i) for i in range(len(self.layout.names))],
                block_size=len(data) + 1,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
        lines = first_line + np.arange(len(table) + len(ragged))
        if '"' in block and block.count("\n", 0, -1) >= len(lines):
            self._check_no_rows_in_quotes(block, len(table), first_line)
        lines = np.delete(lines, [line - first_line for line, _ in ragged])
        cells = {int(name): tidy(table[name].combine_chunks()) for name in wanted}
        written = reduce(pc.or_, map(pc.is_valid, cells.values()))
        return Batch(cells, lines, is_last, ragged).where(written.to_numpy(zero_copy_only=False))

    def _check_no_rows_in_quotes(self, block: str, rows: int, first_line: int) -> None:
        """A cell may span lines, but not lines that are as wide as rows."""
        lines, width = block.split("\n"), len(self.layout.names)
        if sum(line.count(self._separator) >= width - 1 for line in lines) > rows - lines[
            :-1
        ].count(""):
            odd = next((i for i, line in enumerate(lines) if line.count('"') % 2), 0)
            raise ChainError(f'line {first_line + odd} has a quote (") that is not closed')


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The line and separator that give the most known column names."""
    best, found = 1, None
    for number, line in enumerate(lines):
        for separator in (s for s in _SEPARATORS if s in line):
            roles = known_roles(_split(line, separator))
            if len(roles) > best:
                best, found = len(roles), (number, separator)
            if roles >= {"bid", "ask", "strike"}:
                return number, separator
    if found is None:
        raise ChainError(
            f"it has no header that names an option chain's columns (such as strike, bid and ask) "
            f"in its first {_TITLE_LINES} lines. Save it as CSV in UTF-8, or as Parquet"
        )
    return found


def _align(names: list[str], sample: list[list[str]]) -> list[str]:
    """Make the header as wide as the rows, where a trailing separator or row labels explain it."""
    width = Counter(map(len, sample)).most_common(1)[0][0]
    rows = [row for row in sample if len(row) == width]
    if all(map(is_empty, names[width:])) and not any(any(row[len(names) :]) for row in rows):
        return (names + [""] * width)[:width]
    raise ChainError(
        f"its header has {len(names)} cells, but its rows have {width}. "
        "Check the separator, and that cells which contain it are in quotes"
    )


def _read_block(text: TextIO) -> str:
    """About `BATCH_CHARACTERS` of text, ending where a row ends."""
    block = text.read(BATCH_CHARACTERS)
    quotes = block.count('"')
    rest: list[str] = []
    while len(rest) < _CELL_LINES and (line := text.readline(_HEAD_CHARACTERS)):
        if len(line) == _HEAD_CHARACTERS:
            raise ChainError(f"it has a line of over {_HEAD_CHARACTERS:,} characters")
        rest.append(line)
        quotes += line.count('"')
        if quotes % 2 == 0:
            break
    return block + "".join(rest)


Table = TextTable | ParquetTable


def open_table(path: Path) -> Table:
    """Recognise a file by its first bytes, never by its name, and read its header."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in (b"PK\x03\x04", b"7z\xbc\xaf", b"\xd0\xcf\x11\xe0"):
        raise ChainError("it is an archive or an Excel workbook: unpack it, or save it as CSV")
    is_parquet, gzipped = magic == b"PAR1", magic.startswith(b"\x1f\x8b")
    if is_parquet or gzipped:
        _refuse_past(path.stat().st_size / 1e9, MAX_COMPRESSED_GB, "GB compressed")
    _check_size(path.stat().st_size)
    return ParquetTable(path) if is_parquet else TextTable(path, gzipped)
