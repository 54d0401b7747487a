"""Capturing from a file or a folder, with a ledger so that no file is read twice for nothing."""

from itertools import groupby
from logging import Logger
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter, ValidationError

from vol_assets.daily.capture import Capture
from vol_assets.daily.progress import BAD_DATA, reason, with_progress
from vol_assets.files import atomic_path
from vol_assets.market.chain import ChainError
from vol_assets.market.files import chain_files, iter_chains
from vol_assets.market.files.pieces import group_pieces, join_pieces
from vol_assets.store.archive import Archive
from vol_assets.store.database import StoreError

_FILES_BETWEEN_SAVES = 10  # the most that a killed run reads again


class _Reading(BaseModel):
    """What came of reading a file, and what the file and the settings were at the time."""

    contents: tuple[int, int]  # size, and time of modification
    circumstances: tuple[str | None, int]  # the ticker given, and when permissions last changed
    usable: list[str]
    unread: list[str]
    flawed: list[str]

    def still_holds(self, now: "_Reading", archived: set[str]) -> bool:
        """A file that was read whole keeps its ticker when VOL_TICKERS moves on to another."""
        worth_retrying = self.unread and self.circumstances != now.circumstances
        unchanged = self.contents == now.contents and archived.issuperset(self.usable)
        return unchanged and not worth_retrying


_Ledger = TypeAdapter(dict[str, _Reading])


def capture_files(
    source: Path, ticker: str | None, archive: Archive, log: Logger, *, reread: bool = False
) -> Capture:
    """Archive the chains in new and changed files. `ticker` names the files that name none."""
    try:
        paths = chain_files(source)
    except (ChainError, OSError) as error:
        return Capture(unread=[reason(error, source.name)])
    capture, read = Capture(unread=[] if paths else [f"{source} holds no files"]), 0
    ledger_path = archive.root / "files_read.json"
    archive.root.mkdir(parents=True, exist_ok=True)
    with FileLock(archive.root / ".files_read.lock"):
        ledger, archived = _load(ledger_path), set(archive.names())
        for path in with_progress(paths, "Files checked", log):
            try:
                now = _before_reading(path, ticker)
            except OSError as error:
                capture.unread.append(f"{path.name}: {error.strerror}")
                continue
            key = path.absolute().as_uri()
            if reread or key not in ledger or not ledger[key].still_holds(now, archived):
                found = _read(path, ticker, archive)
                ledger[key] = _Reading(**vars(now) | vars(found))
                capture.new += found.new
                if (read := read + 1) % _FILES_BETWEEN_SAVES == 0:
                    _save(ledger_path, ledger)
            capture.usable += ledger[key].usable
            capture.unread += ledger[key].unread
            capture.flawed += ledger[key].flawed
        for names in _days_with_several(capture.usable):
            key = " ".join(names)
            if key not in ledger or not archived.issuperset(ledger[key].usable):
                found, read = _join(names, archive), read + 1
                ledger[key] = _Reading(contents=(0, 0), circumstances=(None, 0), **vars(found))
                capture.new += found.new
        if read:
            _save(ledger_path, ledger)
    return capture


def _days_with_several(names: list[str]) -> list[list[str]]:
    by_day = (list(same) for _, same in groupby(sorted(set(names)), key=Archive.day_of))
    return [same for same in by_day if len(same) > 1]


def _join(names: list[str], archive: Archive) -> Capture:
    """Archive the whole of each snapshot that came in pieces. It then outranks them."""
    found = Capture()
    try:
        for group in group_pieces(archive.read_chain(name)[0] for name in names):
            if len(group) > 1:
                found.add(join_pieces([archive.read_chain(names[i])[0] for i in group]), archive)
    except StoreError:
        pass  # a damaged raw file is reported as it is loaded
    return found


def _before_reading(path: Path, ticker: str | None) -> _Reading:
    """Taken first, so that a file which grows as it is read is read again next time."""
    status = path.stat()
    return _Reading(
        contents=(status.st_size, status.st_mtime_ns),
        circumstances=(ticker, status.st_ctime_ns),
        **vars(Capture()),
    )


def _read(path: Path, ticker: str | None, archive: Archive) -> Capture:
    found = Capture()
    try:
        for chain in iter_chains(path, ticker):
            found.add(chain, archive)
    except BAD_DATA as error:
        found.unread.append(reason(error, path.name))
    return found


def _load(path: Path) -> dict[str, _Reading]:
    try:
        return _Ledger.validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}  # it only saves time: the files are read again


def _save(path: Path, ledger: dict[str, _Reading]) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(_Ledger.dump_json(ledger))
