"""Atomic file writes."""

import os
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

_FILES_AT_ONCE = 8  # a disk flushes several files in the time of one


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `target`, flushed to disk, if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_files(files: Mapping[Path, bytes]) -> None:
    """Write each file atomically."""

    def write(target: Path) -> None:
        with atomic_path(target) as scratch:
            scratch.write_bytes(files[target])

    with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
        list(threads.map(write, files))
