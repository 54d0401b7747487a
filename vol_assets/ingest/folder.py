"""Capturing from a file or a folder: only what is new or changed is read."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from logging import Logger
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

from filelock import FileLock

from vol_assets.errors import StoreError
from vol_assets.ingest.capture import RECENT, Capture, chains_of
from vol_assets.ingest.versions import settle
from vol_assets.market.chain import Chain, ChainError
from vol_assets.runner import Problem, with_progress
from vol_assets.sources.files import data_names, file_chains, is_sidecar, printable
from vol_assets.store.archive import CHAINS, Archive, chain_name, encode_chain, snapshot_id_in
from vol_assets.store.ledger import Ledger, Part, SourceFile
from vol_assets.store.migrations.ledger import recover_history, salvage_ledger
from vol_assets.workers import Workers

_SECONDS_BETWEEN_SAVES = 20  # the most reading that a killed run does again
_LARGE_FILE_BYTES = 16_000_000  # may hold more days than should wait in memory
_CHAINS_IN_A_WRITE = 32

_Encoded = tuple[str, Part, bytes | None]  # no bytes for what is archived already


@dataclass(frozen=True)
class _Task:
    """A file to read."""

    path: Path
    subject: str  # its path within the folder
    ticker: str | None  # for a file that names none
    status: os.stat_result  # taken first, so that a file that grows meanwhile is read again
    captured_at: datetime
    archived: frozenset[str]
    contents: bytes | None = None  # for a worker that lacks the folder


def capture_folder(
    source: Path,
    ticker: str | None,
    archive: Archive,
    log: Logger,
    workers: Workers,
    reread: bool = False,
) -> Capture:
    """Archive the chains in new and changed files, and record what they replace."""
    root = source.parent if source.is_file() else source
    try:
        subjects = data_names(root) if root == source else [source.name]
    except (ChainError, OSError) as error:
        return Capture(unread=[printable(str(error))])
    capture = Capture(unread=[] if subjects else [f"{printable(root)} holds no files"])
    archive.root.mkdir(parents=True, exist_ok=True)
    with FileLock(archive.root / ".files_read.lock"):
        ledger = Ledger.load(archive) or salvage_ledger(archive)
        files, is_dirty = _entries(ledger, root, subjects)
        tasks = _tasks(root, ticker, files, archive, capture, reread)
        saved, waiting = time.monotonic(), dict[str, bytes]()
        for task, reading in _read_all(tasks, log, workers):
            _archive(task, reading, files[task.subject], archive, capture, waiting)
            if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                _write(waiting, archive, capture)
                ledger.save(archive)
                saved = time.monotonic()
        _write(waiting, archive, capture)
        if ledger.lacks_history:
            recover_history(list(files.values()), archive)
            ledger.lacks_history, is_dirty = False, True
        if settle(list(files.values()), ledger.joined, archive, capture) or tasks or is_dirty:
            ledger.save(archive)
    long_ago = (time.time() - RECENT.total_seconds()) * 1e9
    read = {task.subject for task in tasks}
    for subject, file in files.items():
        capture.snapshot_ids.update(
            snapshot_id_in(name) for part, name in file.snapshots.items() if part in file.parts
        )
        if file.unread or file.unplaced:
            is_news = subject in read or file.circumstances[1] > long_ago
            problems = capture.unread if is_news else capture.long_unread
            problems += filter(None, dict.fromkeys([file.unread, *file.unplaced.values()]))
    given = {snapshot_id_in(name) for file in ledger.files.values() for name in file.gave}
    capture.departed = given - capture.snapshot_ids
    return capture


def _entries(
    ledger: Ledger, folder: Path, subjects: list[str]
) -> tuple[dict[str, SourceFile], bool]:
    """The ledger's entry for each file, and whether any is new.

    Where the folder has moved, a file takes over the entry of its namesake that is gone.
    """
    root = folder.absolute().as_uri().rstrip("/")
    uris = {subject: f"{root}/{quote_from_bytes(os.fsencode(subject))}" for subject in subjects}
    unseen = [subject for subject, uri in uris.items() if uri not in ledger.files]
    elsewhere = ledger.files.keys() - uris.values() if unseen else ()
    gone = {ledger.files[uri].name: uri for uri in sorted(elsewhere) if not _exists(uri)}
    for subject in unseen:
        name = printable(subject)
        entry = ledger.files.pop(gone.pop(name)) if name in gone else SourceFile(name=name)
        ledger.files[uris[subject]] = entry
    files = {subject: ledger.files[uri] for subject, uri in uris.items()}
    for subject, file in files.items():
        if file.name != subject:
            file.name = printable(subject)
    return files, bool(unseen)


def _exists(uri: str) -> bool:
    return os.path.lexists(unquote_to_bytes(uri.removeprefix("file://")))


def _tasks(
    folder: Path,
    ticker: str | None,
    files: dict[str, SourceFile],
    archive: Archive,
    capture: Capture,
    reread: bool,
) -> list[_Task]:
    archived, now, root = set(archive.names(CHAINS)), datetime.now(UTC), str(folder)
    tasks: list[_Task] = []
    for subject, file in files.items():
        try:
            status = os.stat(f"{root}/{subject}")  # noqa: PTH116  (Path takes five times as long)
        except OSError as error:
            capture.unread.append(f"{file.name}: {error.strerror}")
            continue
        is_unchanged = file.contents == (status.st_size, status.st_mtime_ns)
        # A file that was read whole keeps its ticker when VOL_TICKERS moves on to another.
        may_read_now = file.unread and file.circumstances != (ticker, status.st_ctime_ns)
        if reread or may_read_now or not is_unchanged or not archived.issuperset(file.parts):
            # Of two equal snapshots the later captured wins, whichever worker finishes first.
            moment = now + timedelta(microseconds=len(tasks))
            known = frozenset(archived.intersection(file.parts))
            tasks.append(_Task(folder / subject, subject, ticker, status, moment, known))
    return tasks


def _read_all(
    tasks: list[_Task], log: Logger, workers: Workers
) -> Iterator[tuple[_Task, Iterable[_Encoded | Problem]]]:
    """Workers read the small files. A large one is read here, and they encode its chains."""
    small, large = list[_Task](), list[_Task]()
    for task in tasks:
        # Only the folder shows whether spy.json is spy.csv's sidecar, and Dask's workers lack it.
        needs_folder = workers.scheduler and is_sidecar(task.path)
        (large if needs_folder or task.status.st_size > _LARGE_FILE_BYTES else small).append(task)
    sent = map(_with_contents, small) if workers.scheduler else small
    readings = workers.map(_read_whole, sent, count=len(small))
    yield from zip(with_progress(small, "Files read", log), readings, strict=True)
    for task in with_progress(large, "Large files read", log):
        yield task, _read(task, workers.map)


def _with_contents(task: _Task) -> _Task:
    with suppress(OSError):  # the worker fails to open it too, and says so
        return replace(task, contents=task.path.read_bytes())
    return task


def _read_whole(task: _Task) -> list[_Encoded | Problem]:
    return list(_read(task, map))


def _read(task: _Task, mapper: Callable) -> Iterator[_Encoded | Problem]:
    """Each chain of a file, and then any problem that ended the reading."""
    problems: list[Problem] = []
    read = partial(file_chains, task.path if task.contents is None else task.contents, task.ticker)
    timed = (
        (chain, None if task.archived and chain_name(chain) in task.archived else task.captured_at)
        for chain in chains_of(read, task.subject, problems)
    )
    yield from mapper(_encode, timed)
    yield from problems


def _encode(item: tuple[Chain, datetime | None]) -> _Encoded:
    chain, captured_at = item
    data = None if captured_at is None else encode_chain(chain, captured_at)
    return chain_name(chain), Part.of(chain), data


def _archive(
    task: _Task,
    reading: Iterable,
    file: SourceFile,
    archive: Archive,
    capture: Capture,
    waiting: dict[str, bytes],
) -> None:
    """Enter a file's chains in the ledger. The new ones join those `waiting` to be written."""
    parts, gave, problem = {}, set(file.gave), None
    for item in reading:
        if isinstance(item, Problem):
            problem = item
            continue
        name, part, data = item
        parts[name] = part
        if data is None:
            continue
        if name in waiting or len(waiting) == _CHAINS_IN_A_WRITE:
            _write(waiting, archive, capture)
        if not (archive.root / name).exists():
            waiting[name] = data
        elif name not in gave and not part.outline.is_piece and _is_copy(name, file, archive):
            ticker, day = part.outline.ticker, part.outline.trade_date
            capture.notes.append(
                f"{file.name} repeats {ticker} on {day}, snapshot {snapshot_id_in(name)}, "
                "and adds nothing"
            )
    file.hold(parts)
    file.contents = task.status.st_size, task.status.st_mtime_ns
    file.circumstances = task.ticker, task.status.st_ctime_ns
    file.unread = problem.reason if problem else None
    if problem and not problem.is_final:  # the product's fault, so the file is read again
        file.contents = -1, -1


def _write(waiting: dict[str, bytes], archive: Archive, capture: Capture) -> None:
    capture.new += archive.add_encoded(waiting)
    waiting.clear()


def _is_copy(name: str, file: SourceFile, archive: Archive) -> bool:
    """Whether the snapshot was archived from elsewhere, and not by a killed run from this file."""
    with suppress(StoreError):  # a damaged raw file is reported as it is loaded
        return archive.read_header(name).source != file.name
    return False
