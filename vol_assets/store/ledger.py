"""raw/files_read.json: what each source file holds, and what its earlier versions gave.

It spares reading a file twice. If it is lost, the files are read again, and the archive's own
record of where each snapshot came from stands in for their history.
"""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import PurePath
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from vol_assets.atomic import atomic_path
from vol_assets.market.chain import Chain
from vol_assets.sources.files import Outline, outline
from vol_assets.store.archive import CHAINS, Archive, ChainName
from vol_assets.store.database import StoreError

LEDGER_NAME = "files_read.json"


class Part(NamedTuple):
    """A chain as one file states it: a whole snapshot, or a piece of one."""

    outline: Outline
    spot: float | None

    @classmethod
    def of(cls, chain: Chain) -> "Part":
        return cls(outline(chain, folder="")._replace(source=""), chain.spot)


class SourceFile(BaseModel):
    """Chains go by their names in the archive."""

    name: str  # its path within the source folder
    contents: tuple[int, int] = (-1, -1)  # size, and time of modification
    circumstances: tuple[str | None, int] = (None, -1)  # the ticker given, and its ctime
    unread: str | None = None
    parts: dict[str, Part] = {}
    changed: list[str] = []  # the parts that `corrections` has yet to look at
    unplaced: dict[str, str] = {}  # the parts whose day can't be told, with the message
    snapshots: dict[str, str] = {}  # for each part, the snapshot that it is or belongs to
    gave: list[str] = []  # the snapshots of all its versions, oldest first
    rolls_over: bool = False  # it has been overwritten with another day

    def hold(self, parts: dict[str, Part]) -> None:
        """Take the parts of a new version. A day that lost a part has changed too."""
        differ = {name for name, _ in parts.items() ^ self.parts.items()} | {*self.changed}
        days = {ChainName.parse(name)[:2] for name in differ}
        self.changed = [name for name in parts if ChainName.parse(name)[:2] in days]
        self.unplaced = {name: why for name, why in self.unplaced.items() if name in parts}
        self.parts = parts


class Ledger(BaseModel):
    version: Literal[2]
    files: dict[str, SourceFile] = {}  # by URI
    joined: dict[str, list[str]] = {}  # the parts of each snapshot that was joined from pieces
    lacks_history: bool = False

    @classmethod
    def load(cls, archive: Archive) -> "Ledger":
        text = b""
        with suppress(FileNotFoundError):
            text = (archive.root / LEDGER_NAME).read_bytes()
        with suppress(ValidationError):
            return cls.model_validate_json(text)
        ledger = cls(version=2, lacks_history=bool(archive.names(CHAINS)))
        with suppress(ValidationError):
            for uri, reading in _FirstLedger.model_validate_json(text).files.items():
                with suppress(StoreError):
                    ledger.files[uri] = reading.upgraded(archive)
        return ledger

    def save(self, archive: Archive) -> None:
        with atomic_path(archive.root / LEDGER_NAME) as scratch:
            scratch.write_text(self.model_dump_json(exclude_defaults=True), "utf-8")


def recover_history(files: list[SourceFile], archive: Archive) -> None:
    """Give each file the archived snapshots that bear its name and that no other file holds."""
    held = {name for file in files for name in file.parts}
    by_source = defaultdict(list)
    for name in archive.names(CHAINS):
        with suppress(StoreError):  # a damaged raw file is reported as it is loaded
            header = archive.read_header(name)
            first_piece = re.sub(r" and \d+ more$", "", header.source)
            by_source[first_piece].append((header.captured_at, name))
    for file in files:
        # Release 0.1 left out the subfolder.
        named = sorted({*by_source[file.name], *by_source[PurePath(file.name).name]})
        own = [name for _, name in named if name in file.parts or name not in held]
        file.gave = list(dict.fromkeys(own + file.gave))
        earlier = [name for name in file.gave if name not in file.parts]
        last = {*earlier[-1:], *file.parts}
        file.snapshots = {name: name for name in file.gave if name in last}
        file.rolls_over = len({ChainName.parse(name).trade_date for name in earlier}) > 1


class _FirstReading(BaseModel):
    """A file in the ledger of release 0.1."""

    contents: tuple[int, int]
    circumstances: tuple[str | None, int]
    usable: list[str]
    unread: list[str]
    flawed: list[str]
    pieces: dict[str, bool] = {}  # with whether each is sure of its day

    def upgraded(self, archive: Archive) -> SourceFile:
        file = SourceFile(name="", circumstances=self.circumstances)
        if not (self.unread or self.flawed):  # or else it is read again
            parts = {name: Part.of(archive.read_chain(name)) for name in self.usable}
            for name in self.pieces.keys() & parts:
                dated = parts[name].outline._replace(day_is_sure=self.pieces[name])
                parts[name] = parts[name]._replace(outline=dated)
            file.hold(parts)
            file.contents, file.gave = self.contents, list(parts)
        return file


class _FirstLedger(BaseModel):
    files: dict[str, _FirstReading]
