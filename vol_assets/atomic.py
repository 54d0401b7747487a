"""Atomic file writes."""

import os
import uuid
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

_FILES_AT_ONCE = 8  # a disk flushes several files in the time of one


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `target`, flushed to disk, if the block succeeds."""
    with _scratch_paths([target]) as (scratch,):
        yield scratch


def write_files(files: Mapping[Path, bytes]) -> None:
    """Write each file atomically."""
    with _scratch_paths(files) as scratches:
        for scratch, data in zip(scratches, files.values(), strict=True):
            scratch.write_bytes(data)


@contextmanager
def _scratch_paths(targets: Collection[Path]) -> Iterator[list[Path]]:
    for folder in {target.parent for target in targets}:
        folder.mkdir(parents=True, exist_ok=True)
    mark = uuid.uuid4().hex
    scratches = [target.with_name(f".{target.name}.{mark}.tmp") for target in targets]
    try:
        yield scratches
        with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
            list(threads.map(_flush, scratches))
        for scratch, target in zip(scratches, targets, strict=True):
            scratch.replace(target)
    except BaseException:
        for scratch in scratches:
            scratch.unlink(missing_ok=True)
        raise


def _flush(path: Path) -> None:
    with path.open("rb+", buffering=0) as written:
        os.fsync(written.fileno())
