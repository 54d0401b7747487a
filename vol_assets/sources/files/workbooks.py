"""The sheets of a workbook as rows of cells. An error cell gives its text, such as #REF!."""

import fnmatch
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from python_calamine import CalamineWorkbook

from vol_assets.market.chain import ChainError

MAX_CELLS = 10_000_000
# A cell that has a value, by the pattern of its place. A cell that has only a format holds no tag.
_FILLED = rb' r="%s"[^>/]*>\s*<[^/]'
_PERCENT_FORMAT = re.compile(r'(?:"[^"]*"|\\.|[^"\\%])*%')  # a % that is not quoted or escaped


def sheets(contents: bytes, keep_percent: bool) -> Iterator[tuple[str, Iterable]]:
    """Each sheet's name and rows. With `keep_percent`, 0.044 formatted as percent is "4.4%"."""
    styles = b""
    if contents.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(contents))
        for name in fnmatch.filter(archive.namelist(), "*sheets/*.xml"):
            _check_extent(archive.read(name))
        styles = b"".join(map(archive.read, fnmatch.filter(archive.namelist(), "xl/styles.xml")))
    workbook, formatted = CalamineWorkbook.from_filelike(io.BytesIO(contents)), None
    if keep_percent and re.search(rb'%|numFmtId="(9|10)"', styles):  # Excel's own percent formats
        import openpyxl  # far slower than calamine, which does not read formats

        formatted = openpyxl.load_workbook(io.BytesIO(contents), read_only=True, data_only=True)
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        rows: Iterable = sheet.iter_rows(preserve_errors=True)
        if formatted and sheet.end:
            height, width = sheet.end[0] + 1, sheet.end[1] + 1
            rows = (map(_as_shown, row) for row in formatted[name].iter_rows(1, height, 1, width))
        yield name, rows


def _check_extent(sheet: bytes) -> None:
    """calamine takes 32 bytes for every cell up to the furthest that has a value, empty or not."""
    last = re.match(b"(?s).*" + _FILLED % rb"[A-Z]+(\d+)", sheet)
    height = int(last[1]) if last else 0
    # Most sheets are so short that only a column with a long name could pass the limit.
    letters = 1 + sum(height * width <= MAX_CELLS for width in (26, 26 * 27))
    columns = re.findall(_FILLED % (rb"([A-Z]{%d,})\d+" % letters), sheet)
    column = max(set(columns), key=lambda name: (len(name), name), default=b"")
    width = sum((letter - ord("@")) * 26**i for i, letter in enumerate(column[::-1]))
    if width * height > MAX_CELLS:
        raise ChainError(
            f"it is too large: a sheet reaches to column {column.decode()} and row {height}, "
            f"and the limit is {MAX_CELLS:,} cells. Delete any stray cell far from the table"
        )


def _as_shown(cell: Any) -> object:
    if cell.data_type == "n" and _PERCENT_FORMAT.match(cell.number_format or ""):
        return None if cell.value is None else f"{100 * cell.value:.12g}%"
    return cell.value
