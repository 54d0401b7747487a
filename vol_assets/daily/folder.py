"""Capturing from a file or a folder, with a ledger so that no file is read twice for nothing."""

from logging import Logger
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from vol_assets.atomic import atomic_path
from vol_assets.daily.capture import Capture
from vol_assets.daily.joining import Joins, Pieces, join_all
from vol_assets.daily.progress import BAD_DATA, reason, with_progress
from vol_assets.market.chain import ChainError
from vol_assets.sources.files import chain_files, iter_chains
from vol_assets.sources.files.pieces import is_piece
from vol_assets.store.archive import Archive

_FILES_BETWEEN_SAVES = 10  # the most that a killed run reads again


class _Reading(BaseModel):
    """What came of reading a file, and what the file and the settings were at the time."""

    contents: tuple[int, int]  # size, and time of modification
    circumstances: tuple[str | None, int]  # the ticker given, and when permissions last changed
    usable: list[str]
    unread: list[str]
    flawed: list[str]
    pieces: Pieces = {}

    def still_holds(self, now: "_Reading", archived: set[str]) -> bool:
        """A file that was read whole keeps its ticker when VOL_TICKERS moves on to another."""
        worth_retrying = self.unread and self.circumstances != now.circumstances
        unchanged = self.contents == now.contents and archived >= {*self.usable, *self.pieces}
        return unchanged and not worth_retrying


class _Ledger(BaseModel):
    files: dict[str, _Reading] = {}
    joins: Joins = {}


def capture_files(
    source: Path, ticker: str | None, archive: Archive, log: Logger, *, reread: bool = False
) -> Capture:
    """Archive the chains in new and changed files. `ticker` names the files that name none."""
    try:
        paths = chain_files(source)
    except (ChainError, OSError) as error:
        return Capture(unread=[reason(error, source.name)])
    capture, read = Capture(unread=[] if paths else [f"{source} holds no files"]), 0
    pieces: dict[Path, Pieces] = {}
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
            reading = ledger.files.get(key)
            if reread or reading is None or not reading.still_holds(now, archived):
                found, found_pieces = _read(path, ticker, archive)
                reading = _Reading(**vars(now) | vars(found))
                reading.pieces = found_pieces
                ledger.files[key] = reading
                capture.new += found.new
                if (read := read + 1) % _FILES_BETWEEN_SAVES == 0:
                    _save(ledger_path, ledger)
            capture.usable += reading.usable
            capture.unread += reading.unread
            capture.flawed += reading.flawed
            pieces[path] = reading.pieces
        done = {key: names for key, names in ledger.joins.items() if archived.issuperset(names)}
        joins = join_all(capture, pieces, done, archive)
        if read or joins != ledger.joins:
            _save(ledger_path, _Ledger(files=ledger.files, joins=joins))
    return capture


def _before_reading(path: Path, ticker: str | None) -> _Reading:
    """Taken first, so that a file which grows as it is read is read again next time."""
    status = path.stat()
    return _Reading(
        contents=(status.st_size, status.st_mtime_ns),
        circumstances=(ticker, status.st_ctime_ns),
        **vars(Capture()),
    )


def _read(path: Path, ticker: str | None, archive: Archive) -> tuple[Capture, Pieces]:
    found, pieces = Capture(), {}
    try:
        for chain in iter_chains(path, ticker):
            name = found.add(chain, archive)
            if is_piece(chain):
                pieces[name] = chain.day_is_sure
    except BAD_DATA as error:
        found.unread.append(reason(error, path.name))
    return found, pieces


def _load(path: Path) -> _Ledger:
    try:
        return _Ledger.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return _Ledger()  # it only saves time: the files are read again


def _save(path: Path, ledger: _Ledger) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(ledger.model_dump_json(), "utf-8")
