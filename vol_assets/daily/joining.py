"""Archiving the whole of a snapshot that came in several files. It then outranks its pieces."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

from vol_assets.daily.capture import Capture
from vol_assets.sources.files.pieces import Pull, group_pieces, join_pieces
from vol_assets.store.archive import Archive
from vol_assets.store.database import StoreError

Pieces = dict[str, bool]  # name in the archive -> whether the piece's day is sure
Joins = dict[str, list[str]]  # a hash of the names that were tried -> the usable wholes
_Names = TypeVar("_Names", bound=Collection[str])


def join_all(capture: Capture, files: dict[Path, Pieces], done: Joins, archive: Archive) -> Joins:
    """Add the wholes to `capture`. Give the result as `done` next time, to spare the work."""
    joins: Joins = {}

    def once(join: Callable[[_Names, Archive], Capture], names: _Names) -> list[str]:
        key = hashlib.sha256(repr(names).encode()).hexdigest()[:16]
        if key in done:
            joins[key] = done[key]
        else:
            with suppress(StoreError):  # a damaged raw file is reported as it is loaded
                found = join(names, archive)
                joins[key] = found.usable
                capture.new += found.new
        return joins.get(key, [])

    loose = dict.fromkeys([*capture.usable, *(name for file in files.values() for name in file)])
    pulled: set[str] = set()
    for pieces in _unsure_pulls(files):
        if wholes := once(_join_pull, pieces):
            capture.usable += wholes
            pulled.update(pieces)
    for names in _days_with_several([name for name in loose if name not in pulled]):
        capture.usable += once(_join_day, names)
    return joins


def _unsure_pulls(files: dict[Path, Pieces]) -> list[Pieces]:
    """The pieces of each folder and ticker where some can't tell their day."""
    pulls: dict[tuple[Path, str], Pieces] = defaultdict(dict)
    for path, pieces in files.items():
        for name, sure in pieces.items():
            pulls[path.parent, Archive.day_of(name)[1]][name] = sure
    return [pieces for pieces in pulls.values() if not all(pieces.values())]


def _join_pull(pieces: Pieces, archive: Archive) -> Capture:
    """Join them if they are one pull, and withdraw those that were filed under an earlier day."""
    found, pull, held = Capture(), Pull(), []
    for name, sure in pieces.items():
        held.append(replace(archive.read_chain(name)[0], day_is_sure=sure))
        if pull.add(held[-1]):
            return found
    whole, others = pull.join()
    if whole is None:
        return found
    early = [p.snapshot_id for p in held if p.trade_date < whole.trade_date and p not in others]
    if early:
        why = f"A piece of snapshot {whole.snapshot_id}, of {whole.trade_date}"
        rows = pd.DataFrame({"snapshot_id": early, "withdrawn": True, "reason": why})
        archive.append("withdrawals", rows)
    found.add(whole, archive)
    return found


def _days_with_several(names: list[str]) -> list[list[str]]:
    days: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in names:
        days[Archive.day_of(name)].append(name)
    return [same for same in days.values() if len(same) > 1]


def _join_day(names: list[str], archive: Archive) -> Capture:
    found = Capture()
    for group in group_pieces(archive.read_chain(name)[0] for name in names):
        if len(group) > 1:
            found.add(join_pieces([archive.read_chain(names[i])[0] for i in group]), archive)
    return found
