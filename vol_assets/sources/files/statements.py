"""A broker's statement or a typed list: small tables, one after another, with titles and notes."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from xml.etree import ElementTree

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.cells import (
    EMPTY,
    ERROR_CELL,
    has_decimal_comma,
    is_number,
    parse_number,
)
from vol_assets.sources.files.layout import Form, Layout, plain_name
from vol_assets.sources.files.streams import Stream, streams
from vol_assets.sources.files.tables import SEPARATORS, open_tables

_MOST_CHARACTERS = 20_000_000
_HEAD_LINES = 200  # in which the separator is sought
_NEGATIVE = re.compile(r"\((.*)\)|(.*)-")  # an accountant's (5), and 5- as SAP writes it

Aliases = Mapping[str, Sequence[str]]  # by role, the columns' plain names, best first
_Line = tuple[int, list[str]]


@dataclass(frozen=True, eq=False)
class Section:
    """The lines under one header."""

    sheet: str
    names: list[str]
    columns: dict[str, list[int]]  # by role, best first
    decimal_comma: Callable[[], bool]

    @cached_property
    def plain(self) -> list[str]:
        return [*map(plain_name, self.names)]


@dataclass(frozen=True, eq=False)
class Row:
    section: Section
    line: int
    cells: list[str]  # at least as many as the header has
    title: str  # the nearest above it, in lower case

    def position(self, role: str) -> int | None:
        """The role's best column that has a value here, or else its best."""
        columns = self.section.columns.get(role, [])
        filled = (i for i in columns if self.cells[i].lower() not in EMPTY)
        return next(filled, columns[0] if columns else None)

    def every(self, role: str) -> list[str]:
        """The values in all columns of a role."""
        texts = (self.cells[i] for i in self.section.columns.get(role, ()))
        return [text for text in texts if text.lower() not in EMPTY]

    def __getitem__(self, role: str) -> str:
        texts = self.every(role)
        if texts and ERROR_CELL.match(texts[0]):
            raise self.fault(role, "a value, and not a spreadsheet's error")
        return texts[0] if texts else ""

    def number(self, text: str) -> float:
        """NaN if the text is no number."""
        return parse_number(_signed(text), self.section.decimal_comma) if text else math.nan

    def fault(self, role: str, expected: str) -> ChainError:
        if (i := self.position(role)) is None:
            return ChainError(f"line {self.line} needs a column named {role}, for {expected}")
        found = repr(self.cells[i][:60]) if self.cells[i] else "no value"
        return ChainError(
            f"line {self.line} has {found} in column {self.section.names[i]!r}, which should hold "
            f"{expected}"
        )


def read_statement(
    path: Path, aliases: Aliases, is_title: Callable[[str], object]
) -> tuple[list[Section], list[Row]]:
    """A file's sections and their rows. A lone cell above a header is a title, and so is any other
    that `is_title`."""
    sections, rows = list[Section](), list[Row]()
    for stream in streams(Stream.of(path), keep_percent=False):
        lines, separator = _lines(stream, aliases)
        lines = [(number, cells) for number, cells in lines if any(cells)]
        headers = [_header(cells, aliases) for _, cells in lines]
        decimal_comma, title, section = cache(partial(_decimal_comma, lines, separator)), "", None
        for (number, cells), columns, below in zip(
            lines, headers, [*headers[1:], {}], strict=False
        ):
            if columns or "Header" in cells[1:2]:  # which is how Interactive Brokers marks one
                sections.append(section := Section(stream.name, cells, columns, decimal_comma))
                title = cells[0].lower() if "Header" in cells[1:2] else title
            elif not any(cells[1:]) and (below or is_title(cells[0])):
                title = cells[0].lower()
            elif section:
                padding = [""] * (len(section.names) - len(cells))
                rows.append(Row(section, number, cells + padding, title))
    return sections, rows


def _header(cells: list[str], aliases: Aliases) -> dict[str, list[int]]:
    """The columns of each role, if these cells name an instrument or a date, and something more."""
    if any(cell[:1].isdigit() and is_number(cell) for cell in cells):
        return {}
    plain = [*map(plain_name, cells)]
    ranked = ((role, filter(plain.__contains__, names)) for role, names in aliases.items())
    places = {r: [i for n in names for i, p in enumerate(plain) if p == n] for r, names in ranked}
    columns = {role: found for role, found in places.items() if found}
    named = {i for found in columns.values() for i in found}
    return columns if len(named) > 1 and {"symbol", "description", "date"} & {*columns} else {}


def _lines(stream: Stream, aliases: Aliases) -> tuple[Iterable[_Line], str]:
    """Each line's number and cells, and the separator."""
    if stream.form in ("JSON", "Parquet"):
        return enumerate(_records(stream)), ""
    with stream.text() as (file, _):
        text = file.read(_MOST_CHARACTERS + 1)
    _check_size(len(text))
    if not text.strip() and stream.form == "text":
        raise ChainError("it is empty")
    if text.lstrip().startswith("<"):
        return enumerate(_elements(text), 1), ""
    head = "\n".join(text.split("\n", _HEAD_LINES)[:_HEAD_LINES])

    def roles(separator: str) -> int:
        rows = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        return max((len(_header(cells, aliases)) for cells in rows), default=0)

    separator = max(SEPARATORS, key=roles)
    return _split(unicodedata.normalize("NFKC", text), separator), separator


def _check_size(characters: int) -> None:
    if characters > _MOST_CHARACTERS:
        raise ChainError(f"it is too large: the limit is {_MOST_CHARACTERS // 10**6} MB of text")


def _split(text: str, separator: str) -> Iterator[_Line]:
    reader, first = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        within = (line for cell in cells for line in cell.split("\n")[1:])
        if any(is_number(cell) for line in within for cell in line.split(separator)[1:]):
            raise ChainError(f'line {first} has a quote (") that is not closed')
        yield first, [" ".join(cell.strip("\0\ufeff").split()) for cell in cells]
        first = reader.line_num + 1


def _records(stream: Stream) -> Iterator[list[str]]:
    def layout(names: list[str], *_: object) -> Layout:
        return Layout(names, {None: {str(i): i for i in range(len(names))}})

    table = next(open_tables(stream.whole(), Form(set, set(), layout, "fields")))
    yield table.layout.names
    size = 0
    for batch in table.batches():
        _check_size(size := size + sum(cells.nbytes for cells in batch.cells.values()))
        columns = (cells.cast("string").fill_null("").to_pylist() for cells in batch.cells.values())
        yield from map(list, zip(*columns, strict=True))


def _elements(text: str) -> Iterator[list[str]]:
    """A Flex statement of Interactive Brokers: each element as a section, with its tag as title."""
    for element in ElementTree.fromstring(text.strip()).iter():
        if element.attrib:
            yield [element.tag, "Header", *element.attrib]
            yield [element.tag, "Data", *element.attrib.values()]


def _signed(text: str) -> str:
    text = text.replace("–", "-").lstrip("@")
    negative = _NEGATIVE.fullmatch(text)
    return f"-{negative[1] or negative[2]}" if negative else text


def _decimal_comma(lines: list[_Line], separator: str) -> bool:
    texts = (_signed(cell) for _, cells in lines for cell in cells)
    return has_decimal_comma(texts, separator, is_typed=True)
