"""Reading a ledger that release 0.1.0 wrote, or that is lost."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import PurePath

from pydantic import BaseModel, ValidationError

from vol_assets.errors import StoreError
from vol_assets.store.archive import CHAINS, Archive, ChainName
from vol_assets.store.ledger import LEDGER_NAME, Ledger, Part, SourceFile


class _FirstReading(BaseModel):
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


def salvage_ledger(archive: Archive) -> Ledger:
    """As much of a ledger as there is, where none of today's format can be read."""
    ledger = Ledger(version=2, lacks_history=bool(archive.names(CHAINS)))
    with suppress(ValidationError, FileNotFoundError):
        first = _FirstLedger.model_validate_json((archive.root / LEDGER_NAME).read_bytes())
        for uri, reading in first.files.items():
            with suppress(StoreError):
                ledger.files[uri] = reading.upgraded(archive)
    return ledger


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
