"""raw/files_read.json: what each source file holds, and what its earlier versions gave.

It spares reading a file twice, and is no table because a capture must not wait for the database.
If it is lost, the files are read again, and the archive's own record of where each snapshot came
from stands in for their history.
"""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from vol_assets.atomic import atomic_path
from vol_assets.market.chain import Chain
from vol_assets.sources.files import Outline, outline
from vol_assets.store.archive import Archive, ChainName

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
    changed: list[str] = []  # the parts that `versions.settle` has yet to look at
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
    lacks_history: bool = False  # it was salvaged, and `recover_history` has yet to run

    @classmethod
    def load(cls, archive: Archive) -> "Ledger | None":
        try:
            return cls.model_validate_json((archive.root / LEDGER_NAME).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def save(self, archive: Archive) -> None:
        with atomic_path(archive.root / LEDGER_NAME) as scratch:
            scratch.write_text(self.model_dump_json(exclude_defaults=True), "utf-8")
