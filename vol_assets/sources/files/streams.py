"""From a file to its text, JSON or Parquet, whatever it is packed in, within the size limits."""

import bz2
import csv
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, Self
from xml.etree.ElementTree import ParseError

import pyarrow as pa
from isal import igzip, isal_zlib
from python_calamine import CalamineError

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.paths import may_be_data
from vol_assets.sources.files.workbooks import sheets

MAX_COMPRESSED_GB = 2
MAX_GB = 8
MAX_WHOLE_MB = 250  # JSON and workbooks, which are held in memory whole
MAX_MEMBERS = 100_000

_SMALL_BYTES = 250_000  # a file under this is opened and unpacked once

# zipfile raises NotImplementedError for a method of compression that it lacks.
DAMAGE: tuple[Any, ...] = (
    *(OSError, EOFError, UnicodeError, csv.Error, pa.ArrowException),
    *(zlib.error, isal_zlib.error, lzma.LZMAError),
    *(zipfile.BadZipFile, NotImplementedError, CalamineError, ParseError),
)
_UNPACKERS: dict[str, Callable] = {"gz": igzip.open, "bz2": bz2.open, "xz": lzma.open}
_SIGNATURES = {
    **{"gz": rb"\x1f\x8b", "bz2": rb"BZh\d", "xz": rb"\xfd7zXZ", "zip": rb"PK[\3\5\7]"},
    **{"xls": rb"\xd0\xcf\x11\xe0", "Parquet": rb"PAR1", "7z": rb"7z\xbc\xaf"},
    **{"rar": rb"Rar!\x1a", "zst": rb"\x28\xb5\x2f\xfd", "tar": rb"(?s).{257}ustar"},
}
_JSON = re.compile(r'\s*(\{|\[\s*[]{"])')


def refuse_past(amount: float, limit: float, unit: str) -> None:
    if amount > limit:
        raise ChainError(
            f"it is too large: about {round(amount, 2):,.12g} {unit}, and the limit is {limit:,}. "
            "Split it into several files in one folder"
        )


@dataclass(frozen=True)
class Stream:
    """Bytes that can be read again from the start."""

    stored: Callable[[], IO[bytes]]
    size: int  # as stored
    name: str = ""  # of a sheet, or of a member of a zip
    unpack: Callable = nullcontext
    form: str = "text"  # or "Parquet", "JSON", or "sheet", which has been written out as CSV

    @classmethod
    def of(cls, source: Path | bytes, **fields: Any) -> Self:
        if isinstance(source, bytes):
            return cls(partial(io.BytesIO, source), len(source), **fields)
        return cls(lambda: source.open("rb"), source.stat().st_size, **fields)

    @contextmanager
    def open(self) -> Iterator[tuple[Any, Callable[[], float]]]:
        """The unpacked bytes, and a function that gives the share read so far."""
        with self.stored() as raw, self.unpack(raw) as data:
            yield data, lambda: raw.tell() / self.size

    @contextmanager
    def text(
        self, newline: str | None = None
    ) -> Iterator[tuple[io.TextIOWrapper, Callable[[], float]]]:
        encoding = json.detect_encoding(self.read(4))  # UTF-8, -16 or -32, with or without a mark
        with (
            self.open() as (data, share),
            io.TextIOWrapper(data, encoding, "replace", newline) as text,
        ):
            yield text, share

    def read(self, size: int) -> bytes:
        with self.open() as (data, _):
            return data.read(size)

    def whole(self) -> bytes:
        with self.open() as (data, share):
            parts = []
            while part := data.read(10**7):
                parts.append(part)
                refuse_past(sum(map(len, parts)) / share() / 1e6, MAX_WHOLE_MB, "MB uncompressed")
        return b"".join(parts)


def streams(stream: Stream, keep_percent: bool) -> Iterator[Stream]:
    """The parts of a file that may hold a table. Contents tell its kind, and never its name."""
    head = stream.read(_SMALL_BYTES)
    kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, head)), None)
    if kind in (*_UNPACKERS, "zip", "Parquet"):
        refuse_past(stream.size / 1e9, MAX_COMPRESSED_GB, "GB compressed")
    refuse_past(stream.size / 1e9, MAX_GB, "GB uncompressed")
    if kind in _UNPACKERS and stream.unpack is nullcontext:
        yield from streams(replace(stream, unpack=_UNPACKERS[kind]), keep_percent)
    elif kind == "zip":
        yield from _members(stream, keep_percent)
    elif kind == "xls":
        yield from _sheets(stream, keep_percent)
    elif kind not in (None, "Parquet"):
        raise ChainError(f"it holds a .{kind} archive: unpack it, or pack its files as a zip")
    else:
        is_json = _JSON.match(head[:512].decode(json.detect_encoding(head), "ignore"))
        stream = stream if len(head) == _SMALL_BYTES else Stream.of(head, name=stream.name)
        yield replace(stream, form=kind or ("JSON" if is_json else "text"))


def _members(stream: Stream, keep_percent: bool) -> Iterator[Stream]:
    with stream.open() as (data, _), zipfile.ZipFile(data) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        size = sum(member.file_size for member in members)  # zipfile never unpacks more than this
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # Excel, OpenDocument
            refuse_past(size / 1e6, MAX_WHOLE_MB, "MB uncompressed")
            yield from _sheets(stream, keep_percent)
            return
        if stream.name or any(member.flag_bits & 1 for member in members):
            raise ChainError("it holds a zip within a zip, or is encrypted: unpack it")
        refuse_past(size / 1e9, MAX_GB, "GB uncompressed")
        refuse_past(len(members), MAX_MEMBERS, "files")
        for member in members:
            if not member.is_dir() and all(map(may_be_data, PurePath(member.filename).parts)):
                inner = Stream(partial(archive.open, member), member.file_size, member.filename)
                yield from streams(inner, keep_percent)


def _sheets(stream: Stream, keep_percent: bool) -> Iterator[Stream]:
    """Each sheet as CSV, since a sheet has titles and notes around its table, as text has."""
    for name, rows in sheets(stream.whole(), keep_percent):
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        data = text.getvalue().encode(errors="replace")
        yield Stream.of(data, name=f"{stream.name} sheet {name}".strip(), form="sheet")
