"""The tables in a file, as batches of cells under a header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import islice, repeat
from pathlib import Path, PurePath
from typing import IO, Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.cells import EMPTY, as_array, has_text, tidy
from vol_assets.sources.files.dates import Moments
from vol_assets.sources.files.json_records import json_columns
from vol_assets.sources.files.layout import Form, NoTable
from vol_assets.sources.files.paths import is_sidecar, printable
from vol_assets.sources.files.streams import DAMAGE, MAX_GB, Stream, refuse_past, streams

MAX_ROWS = 50_000_000
MAX_COLUMNS = 1_000

BATCH_CHARACTERS = 4_000_000
BATCH_ROWS = 100_000
_PARQUET_BATCH_BYTES = 50_000_000
_HEAD_CHARACTERS = 100_000
_TITLE_LINES = 50
_CELL_LINES = 100  # the most that a quoted cell is taken to span
_SAMPLE_ROWS = 40
SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Batch:
    cells: dict[int, pa.Array]  # by position: the columns that have a role, tidied
    lines: np.ndarray  # each row's line in the file
    is_last: bool
    ragged: list[tuple[int, list[str]]] = field(default_factory=list)  # lines of another width
    moments: dict[int, Moments] = field(default_factory=dict, init=False)  # columns parsed so far

    def where(self, keep: np.ndarray) -> Self:
        if keep.all():
            return self
        cells = {position: column.filter(keep) for position, column in self.cells.items()}
        return replace(self, cells=cells, lines=self.lines[keep])


def _check_size(uncompressed: float, rows: float) -> None:
    refuse_past(uncompressed / 1e9, MAX_GB, "GB uncompressed")
    refuse_past(round(rows), MAX_ROWS, "rows")


# Gives the columns at some positions, so many rows at a time.
_Slices = Callable[[Sequence[int], int], Iterator[Sequence[Any]]]


class ColumnTable:
    """A table whose columns have names, and that has no titles: Parquet, JSON or a data frame."""

    titles: Sequence[list[str]] = ()
    separator = ""

    def __init__(self, name: str, names: list[str], rows: int, slices: _Slices, form: Form) -> None:
        self.name, self._rows, self._slices = name, rows, slices
        refuse_past(len(names), MAX_COLUMNS, "columns")
        if not rows:
            raise ChainError("it has no rows")
        head = next(slices(range(len(names)), _SAMPLE_ROWS))
        texts = (c if isinstance(c, list) else c.cast(pa.string()).to_pylist() for c in head)
        self.layout = form.layout(names, [*texts], ())

    def batches(self, scale: int = 1) -> Iterator[Batch]:
        done, positions = 0, self.layout.positions()
        for columns in self._slices(positions, scale * BATCH_ROWS):
            cells = dict(zip(positions, map(tidy, columns), strict=True))
            lines = done + 1 + np.arange(len(columns[0]))
            done += len(lines)
            yield Batch(cells, lines, done == self._rows)


def _frame_table(frame: pd.DataFrame, form: Form) -> ColumnTable:
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [as_array(column) for _, column in frame.items()]

    def slices(positions: Sequence[int], size: int) -> Iterator[list]:
        for row in range(0, len(frame), size):
            yield [columns[i][row : row + size] for i in positions]

    return ColumnTable("", [*map(str, frame.columns)], len(frame), slices, form)


def _json_table(stream: Stream, form: Form) -> ColumnTable:
    columns = json_columns(stream.whole())
    fields = list(columns.values())

    def slices(positions: Sequence[int], size: int) -> Iterator[list]:
        wanted = [fields[i] for i in positions]
        for row in range(0, len(fields[0][0]), size):
            yield [[*map(dict.get, rows[row : row + size], repeat(name))] for rows, name in wanted]

    with suppress(NoTable):
        if len(form.roles([*columns])) > 1:
            return ColumnTable(stream.name, [*columns], len(fields[0][0]), slices, form)
    raise NoTable(f"its JSON holds no records with {form.what}")


def _parquet_table(stream: Stream, form: Form) -> ColumnTable:
    with stream.open() as (data, _), pyarrow.parquet.ParquetFile(data) as file:
        total = file.metadata.num_rows
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_size(sum(group.total_byte_size for group in groups), total)
        names = [f.name for f in file.schema_arrow if has_text(f.type)]
        most_rows = max(_PARQUET_BATCH_BYTES // _widest_row(data, file, names), 1)

    def slices(positions: Sequence[int], size: int) -> Iterator[list]:
        wanted = [names[i] for i in positions]
        with stream.open() as (data, _):
            file = pyarrow.parquet.ParquetFile(data, pre_buffer=False)
            for rows in file.iter_batches(min(size, most_rows), columns=wanted, use_threads=False):
                if size != _SAMPLE_ROWS:  # a few rows come with a whole dictionary
                    _check_size(rows.nbytes * total / len(rows), total)
                yield [rows[name] for name in wanted]

    return ColumnTable(stream.name, names, total, slices, form)


def _widest_row(data: IO[bytes], file: pyarrow.parquet.ParquetFile, names: list[str]) -> int:
    """The bytes that a row may take once read, of which a stored size says little.

    A text that fills a column is stored once, in a dictionary that comes with a group's first row.
    """
    widest = 1
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        columns = map(group.column, range(group.num_columns))
        texts = (c for c in columns if c.physical_type == "BYTE_ARRAY" and c.has_dictionary_page)
        coded = [c.path_in_schema for c in texts if c.path_in_schema in names]
        reader = pyarrow.parquet.ParquetFile(data, metadata=file.metadata, read_dictionary=coded)
        for row in islice(reader.iter_batches(1, [index], coded, use_threads=False), 1):
            longest = sum(pc.max(pc.binary_length(each.dictionary)).as_py() or 0 for each in row)
            widest = max(widest, longest, group.total_byte_size // group.num_rows)
    return widest


class TextTable:
    def __init__(self, stream: Stream, form: Form) -> None:
        self._stream, self.name = stream, stream.name
        with stream.text() as (text, _):
            head = text.read(_HEAD_CHARACTERS)
            # Arrow reads Windows' line ends, and translating them would take as long as unpacking.
            self._newline = "\n" if text.newlines in ("\n", "\r\n") else None
        if not head.strip() and stream.form == "text":
            raise NoTable("it is empty")
        lines = head.split("\n")[: -1 if len(head) == _HEAD_CHARACTERS else None]
        header, self.separator = _find_header(lines[:_TITLE_LINES], form)
        self._lines_above = header + 1
        *self.titles, names = (_split(line, self.separator) for line in lines[: header + 1])
        rows = (_split(line, self.separator) for line in lines[header + 1 :])
        rows = (row for row in rows if len(row) - row.count("") > 1 and row != names)
        sample = [row for row in islice(rows, _SAMPLE_ROWS) if re.search(r"\d", "".join(row))]
        is_short = form.short_rows and all(len(row) <= len(names) for row in sample)
        names = _align(names, sample) if sample and not is_short else names
        refuse_past(len(names), MAX_COLUMNS, "columns")
        columns = list(zip(*(row for row in sample if len(row) == len(names)), strict=True))
        self.layout = form.layout(names, columns, self.titles[-1] if self.titles else ())

    def batches(self, scale: int = 1) -> Iterator[Batch]:
        with self._stream.text(self._newline) as (text, share):
            for _ in range(self._lines_above):
                text.readline()
            line, characters = self._lines_above + 1, 0
            block = _read_block(text, scale) or pa.py_buffer(b"\n")
            while block:
                following = _read_block(text, scale)
                batch, lines = self._parse(block, line, is_last=not following)
                line, characters = line + lines, characters + len(block)
                # A packed file doesn't record its size, so project it from the share read so far.
                done = share() * characters / (characters + len(following))
                _check_size(characters / done, line / done)
                yield batch
                block = following

    def _parse(self, block: pa.Buffer, first_line: int, is_last: bool) -> tuple[Batch, int]:
        """A block's rows, and its number of lines. Column 0 is always read: titles stand there."""
        ragged = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append((first_line + row.number - 1, _split(row.text, self.separator)))
            return "skip"

        wanted = {str(i): pa.string() for i in sorted({0, *self.layout.positions()})}
        names = [str(i) for i in range(len(self.layout.names))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block)),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=[*wanted],
                column_types=wanted,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        lines = first_line + np.arange(len(table) + len(ragged))
        count = int(np.count_nonzero(np.frombuffer(block, np.uint8)[:-1] == ord("\n"))) + 1
        if count > len(lines):
            self._check_no_rows_in_quotes(block.to_pybytes().decode(), len(table), first_line)
        lines = np.delete(lines, [line - first_line for line, _ in ragged])
        cells = {int(name): tidy(table[name]) for name in wanted}
        written = reduce(pc.or_, map(pc.is_valid, cells.values())).to_numpy(zero_copy_only=False)
        return Batch(cells, lines, is_last, ragged).where(written), count

    def _check_no_rows_in_quotes(self, block: str, rows: int, first_line: int) -> None:
        """A cell may span lines, but not lines that are as wide as rows."""
        lines, width = re.split("\r?\n", block), len(self.layout.names)
        wide = sum(line.count(self.separator) >= width - 1 for line in lines)
        if wide > rows - lines[:-1].count(""):
            odd = next((i for i, line in enumerate(lines) if line.count('"') % 2), 0)
            raise ChainError(f'line {first_line + odd} has a quote (") that is not closed')


def _split(line: str, separator: str) -> list[str]:
    return [*map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))]


def _find_header(lines: list[str], form: Form) -> tuple[int, str]:
    """The line and separator that give the most known column names."""
    best, found = 1, None
    for number, line in enumerate(lines):
        for separator in (s for s in SEPARATORS if s in line):
            roles = form.roles(_split(line, separator))
            if len(roles) > best:
                best, found = len(roles), (number, separator)
            if roles >= form.enough:
                return number, separator
    if found is None:
        raise NoTable(f"it has no header that names {form.what} in its first {_TITLE_LINES} lines")
    return found


def _align(names: list[str], sample: list[list[str]]) -> list[str]:
    """Make the header as wide as the rows, where a trailing separator or row labels explain it."""
    width = Counter(map(len, sample)).most_common(1)[0][0]
    rows = [row for row in sample if len(row) == width]
    if EMPTY.issuperset(names[width:]) and not any(any(row[len(names) :]) for row in rows):
        return (names + [""] * width)[:width]
    raise ChainError(
        f"its header has {len(names)} cells, but its rows have {width}. "
        "Check the separator, and that cells which contain it are in quotes"
    )


def _read_block(text: IO[str], scale: int) -> pa.Buffer:
    """About `scale` times `BATCH_CHARACTERS` of text as UTF-8, ending where a row ends."""
    block, quotes = pa.BufferOutputStream(), 0
    for part in islice(iter(partial(text.read, BATCH_CHARACTERS // 40), ""), 40 * scale):
        block.write(part.encode())  # in small parts, which stay in the processor's cache
        quotes += part.count('"') if '"' in part else 0
    for line in islice(iter(partial(text.readline, _HEAD_CHARACTERS), ""), _CELL_LINES):
        if len(line) == _HEAD_CHARACTERS:
            raise ChainError(f"it has a line of over {_HEAD_CHARACTERS:,} characters")
        block.write(line.encode())
        if (quotes := quotes + line.count('"')) % 2 == 0:
            break
    return block.getvalue()


Table = TextTable | ColumnTable
Contents: TypeAlias = Path | bytes | pd.DataFrame


def open_tables(source: Contents, form: Form) -> Iterator[Table]:
    """The file's one table, or that of each sheet or zipped file. Gives at least one, or raises."""
    if isinstance(source, pd.DataFrame):
        yield _frame_table(source, form)
        return
    readers: dict[str, Callable[..., Table]] = {"Parquet": _parquet_table, "JSON": _json_table}
    found, passed_over = False, NoTable("it holds no data files")
    for stream in streams(Stream.of(source), form.keep_percent):
        with naming(stream.name):
            try:
                table = readers.get(stream.form, TextTable)(stream, form)
            except NoTable as error:
                if stream.form != "sheet" and not is_sidecar(PurePath(stream.name)):
                    raise
                passed_over = error
                continue
        found = True
        yield table
    if not found:
        raise passed_over


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a file's name before the cause of whatever goes wrong in reading it."""
    prefix = f"{name}: " if name else ""
    try:
        yield
    except ChainError as error:
        raise type(error)(printable(f"{prefix}{error}")) from None
    except DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise ChainError(printable(f"{prefix}it is damaged or can't be opened: {cause}")) from error
