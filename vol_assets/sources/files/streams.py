"""From a file to its text or Parquet, whatever it is packed in, within the size limits."""

import bz2
import csv
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, Self
from xml.etree.ElementTree import ParseError

import puremagic
import pyarrow as pa
from isal import igzip, isal_zlib
from python_calamine import CalamineError

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.json_records import json_rows
from vol_assets.sources.files.paths import is_sidecar, may_be_data
from vol_assets.sources.files.workbooks import sheets

MAX_COMPRESSED_GB = 2
MAX_GB = 8
MAX_WHOLE_MB = 250  # JSON and workbooks, which are held in memory whole
MAX_MEMBERS = 100_000

# zipfile raises NotImplementedError for a method of compression that it lacks.
DAMAGE: tuple[Any, ...] = (
    *(OSError, EOFError, UnicodeError, csv.Error, pa.ArrowException),
    *(zlib.error, isal_zlib.error, lzma.LZMAError),
    *(zipfile.BadZipFile, NotImplementedError, CalamineError, ParseError),
)
_UNPACKERS: dict[str, Callable] = {".gz": igzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNREAD = {".7z", ".rar", ".tar", ".zst"}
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
    keep_percent: bool = False  # see `workbooks.sheets`
    unpack: Callable = nullcontext
    form: str = "text"  # or "Parquet"; or "JSON" or "sheet", which have been written out as text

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
    def text(self) -> Iterator[tuple[IO[str], Callable[[], float]]]:
        encoding = json.detect_encoding(self.read(4))  # UTF-8, -16 or -32, with or without a mark
        with self.open() as (data, share), io.TextIOWrapper(data, encoding, "replace") as text:
            yield text, share

    def read(self, size: int) -> bytes:
        with self.open() as (data, _):
            return data.read(size)

    @property
    def is_optional(self) -> bool:
        """Whether it may hold no table, provided that another part of the file does."""
        return self.form == "sheet" or is_sidecar(PurePath(self.name))


def streams(stream: Stream) -> Iterator[Stream]:
    """The parts of a file that may hold a table. Contents tell its kind, and never its name."""
    head = stream.read(512)
    kinds = _kinds(head)
    packing = next((kind for kind in _UNPACKERS if kind in kinds), None)
    if packing or kinds & {".zip", ".parquet"}:
        refuse_past(stream.size / 1e9, MAX_COMPRESSED_GB, "GB compressed")
    refuse_past(stream.size / 1e9, MAX_GB, "GB uncompressed")
    if packing and stream.unpack is nullcontext:
        yield from streams(replace(stream, unpack=_UNPACKERS[packing]))
    elif packing or kinds & _UNREAD:
        kind = packing or min(kinds & _UNREAD)
        raise ChainError(f"it holds a {kind} archive: unpack it, or pack its files as a zip")
    elif ".zip" in kinds:
        yield from _members(stream)
    elif ".xls" in kinds:
        yield from _sheets(stream)
    elif ".parquet" in kinds:
        yield replace(stream, form="Parquet")
    elif _JSON.match(head.decode(json.detect_encoding(head), "ignore")):
        data = _whole(stream)
        rows = json_rows(data.decode(json.detect_encoding(data), "replace"))
        yield _as_csv(rows, stream.name, "JSON")
    else:
        yield stream


def _kinds(head: bytes) -> set[str]:
    try:
        return {match.extension for match in puremagic.magic_string(head)}
    except (puremagic.PureError, ValueError):  # puremagic knows neither plain text nor Parquet
        return {".parquet"} if head.startswith(b"PAR1") else set()


def _whole(stream: Stream) -> bytes:
    with stream.open() as (data, share):
        parts = [data.read(10**7)]
        while parts[-1]:
            refuse_past(sum(map(len, parts)) / share() / 1e6, MAX_WHOLE_MB, "MB uncompressed")
            parts.append(data.read(10**7))
    return b"".join(parts)


def _members(stream: Stream) -> Iterator[Stream]:
    with stream.open() as (data, _), zipfile.ZipFile(data) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        size = sum(member.file_size for member in members)  # zipfile never unpacks more than this
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # Excel, OpenDocument
            refuse_past(size / 1e6, MAX_WHOLE_MB, "MB uncompressed")
            yield from _sheets(stream)
            return
        if stream.name or any(member.flag_bits & 1 for member in members):
            raise ChainError("it holds a zip within a zip, or is encrypted: unpack it")
        refuse_past(size / 1e9, MAX_GB, "GB uncompressed")
        refuse_past(len(members), MAX_MEMBERS, "files")
        for member in members:
            if not member.is_dir() and all(map(may_be_data, PurePath(member.filename).parts)):
                stored, name = partial(archive.open, member), member.filename
                yield from streams(Stream(stored, member.file_size, name, stream.keep_percent))


def _sheets(stream: Stream) -> Iterator[Stream]:
    for name, rows in sheets(_whole(stream), stream.keep_percent):
        yield _as_csv(rows, f"{stream.name} sheet {name}".strip(), "sheet")


def _as_csv(rows: Iterable[Iterable], name: str, form: str) -> Stream:
    """Rows as CSV, so that one parser serves every format."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return Stream.of(text.getvalue().encode(errors="replace"), name=name, form=form)
