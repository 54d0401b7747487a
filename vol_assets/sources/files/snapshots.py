"""Sort a file's records into snapshots: one ticker's quotes from one pull, in bounded memory."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import pandas as pd

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.cells import as_integers
from vol_assets.sources.files.records import RECORD, joined
from vol_assets.sources.files.times import Kind

MAX_SNAPSHOT_ROWS = 1_000_000
IN_MEMORY_BYTES = 32_000_000
# In seconds. Rows of one pull may carry the times of their last change, which span a session.
_LONGEST_PAUSE = 7 * 3600
# SPX and SPXW repeat about a fifth of a chain where a file doesn't tell them apart.
_MOST_REPEATS = 1 / 3
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


def snapshots(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Each ticker's snapshots in order of time, whatever the order of the rows.

    Rows go to a temporary file by ticker and minute, and are read back one snapshot at a time.
    So a file with a bad row is refused before any of it is used.
    """
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as spool:
        places: dict[tuple[bytes, float], list[tuple[int, int]]] = defaultdict(list)
        counts: dict[tuple[bytes, float], int] = defaultdict(int)
        for records in filter(len, batches):
            minutes = np.fmax(np.floor(records["stamp"] / 60), 0)
            for rows in _groups(as_integers(records["ticker"]), minutes):
                key = records["ticker"][rows[0]], minutes[rows[0]]
                counts[key] += len(rows)
                _check_size(counts[key])
                places[key].append((spool.tell(), spool.write(records.take(rows).data)))

        def load(key: tuple[bytes, float]) -> np.ndarray:
            parts = []
            for start, size in places[key]:
                spool.seek(start)
                parts.append(spool.read(size))
            return np.frombuffer(b"".join(parts), RECORD)

        for _, keys in groupby(sorted(places), key=lambda key: key[0]):
            for pull in _join(map(load, keys)):
                yield from _separate(_best_of_all_venues(pull))


def _check_size(rows: int) -> None:
    if rows > MAX_SNAPSHOT_ROWS:
        raise ChainError(
            f"it is too large: one ticker has over {MAX_SNAPSHOT_ROWS:,} quotes for one moment, "
            "which is the limit. If they are of several days, add a quote_date column"
        )


def _groups(*keys: np.ndarray) -> list[np.ndarray]:
    """The rows of each distinct key, in their order."""
    if not any(np.ptp(key) for key in keys):
        return [np.arange(len(keys[0]))]
    order = np.lexsort(keys)
    changes = np.any([np.diff(key[order]) for key in keys], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)


def _hashes(records: np.ndarray, *more: str) -> np.ndarray:
    """A 64-bit hash of each row's contract, and of any more fields."""
    hashes = np.zeros(len(records), np.uint64)
    for name in ("root", "expiry", "strike", "is_call", *more):
        field = records[name] if name == "root" else records[name].astype(float)
        hashes = (hashes ^ (hashes >> 32) ^ as_integers(field)) * _MIXER
    return hashes


def _join(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Join consecutive blocks into pulls. One ends at a long pause, or as contracts come again."""
    pull: list[np.ndarray] = []
    seen: set[int] = set()
    for block in blocks:
        if pull and not block["stamp"].min() - pull[-1]["stamp"].max() > _LONGEST_PAUSE:
            seen = seen or set(_hashes(pull[0]).tolist())
            contracts = set(_hashes(block).tolist())
            if 2 * len(contracts & seen) <= len(contracts):
                pull.append(block)
                seen |= contracts
                _check_size(len(seen))
                continue
        if pull:
            yield joined(pull)
        pull, seen = [block], set()
    if pull:
        yield joined(pull)


def _best_of_all_venues(records: np.ndarray) -> np.ndarray:
    """Leave out a single exchange's quote of a contract that also has a consolidated one."""
    if not records["one_venue"].any():
        return records
    contracts = _hashes(records)
    return records[~(records["one_venue"] & np.isin(contracts, contracts[~records["one_venue"]]))]


def _holds_several_pulls(records: np.ndarray) -> bool:
    records = records[~records["one_venue"]] if records["one_venue"].any() else records
    contracts = len(pd.unique(_hashes(records)))
    if len(records) - contracts <= _MOST_REPEATS * len(records):
        return False
    quotes = len(pd.unique(_hashes(records, "bid", "ask")))
    return quotes - contracts > 0.1 * contracts  # copies of a row are no second pull


def _separate(records: np.ndarray) -> list[np.ndarray]:
    """Split pulls that are under a minute apart, or were appended with no time of their own."""
    if not _holds_several_pulls(records):
        return [records]
    pulls = []
    if np.ptp(records["stamp"]) > 0:
        pulls = list(_join(records[rows] for rows in _groups(records["stamp"])))
    elif (records["trade_kind"] != Kind.DATE).any():
        starts = np.flatnonzero(np.diff(records["expiry"]) < 0) + 1
        pulls = list(_join(np.split(records, starts))) if len(starts) < len(records) / 10 else []
    sizes = [len(pull) for pull in pulls]
    if not pulls or 2 * min(sizes) < max(sizes) or any(map(_holds_several_pulls, pulls)):
        raise ChainError(
            "it quotes the same contracts several times at different prices, and no column tells "
            "those rows apart: add a quote_time, ticker or root column, or split the file"
        )
    return pulls
