"""From the raw archive to the database: the only way in for anything that was not computed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from logging import Logger
from pathlib import Path

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.ingest.comparison import compare_snapshots
from vol_assets.ingest.inspection import inspect_archived, inspect_stored
from vol_assets.runner import with_progress
from vol_assets.store import snapshots
from vol_assets.store.archive import CHAINS, Archive, decode_chain
from vol_assets.store.database import StoreError, transaction
from vol_assets.store.journals import (
    apply_journal,
    journal_tables,
    loaded_names,
    mark_loaded,
    rows_not_in,
)
from vol_assets.store.snapshots import QUOTES_IN_A_BATCH, NewSnapshot
from vol_assets.workers import batches, map_tasks

_FACTS_IN_A_BATCH = 500


@dataclass
class Load:
    files: int = 0
    quotes: int = 0
    snapshot_ids: set[str] = field(default_factory=set)
    damaged: list[str] = field(default_factory=list)


def load_archive(
    db: DuckDBPyConnection, archive: Archive, log: Logger, scheduler: str | None = None
) -> Load:
    """Load the files that the database has not seen. Workers decode and inspect the chains."""
    loaded, load = loaded_names(db), Load()
    names = [name for name in archive.names() if name not in loaded]
    _inspect_old_snapshots(db, log, scheduler)
    chains = [name for name in names if name.startswith(f"{CHAINS}/")]
    files = _contents(archive, with_progress(chains, "Snapshots stored", log), load)
    for batch in _batches(map_tasks(_decode_and_inspect, files, scheduler), load):
        with transaction(db):
            load.quotes += snapshots.add_snapshots(db, list(batch.values()))
            mark_loaded(db, list(batch))
        load.files += len(batch)
        load.snapshot_ids.update(new.record.snapshot_id for new in batch.values())
    _load_journals(db, archive, names, load)
    return load


def store_changes(
    db: DuckDBPyConnection, archive: Archive, journal: str, rows: pd.DataFrame, log: Logger
) -> int:
    """Archive and then load those rows that a table lacks. Returns how many."""
    load_journal(db, archive, journal, log)
    if len(changes := rows_not_in(db, journal, rows)):
        archive.append(journal, changes)
        load_journal(db, archive, journal, log)
    return len(changes)


def load_journal(db: DuckDBPyConnection, archive: Archive, journal: str, log: Logger) -> None:
    loaded, load = loaded_names(db, journal), Load()
    _load_journals(db, archive, [n for n in archive.names(journal) if n not in loaded], load)
    for problem in load.damaged:
        log.warning(problem)


def _load_journals(db: DuckDBPyConnection, archive: Archive, names: list[str], load: Load) -> None:
    tables = journal_tables(db) if names else set()
    for name in names:
        if (table := name.partition("/")[0]) in tables:
            try:
                rows = archive.read_table(name)
            except StoreError as error:
                load.damaged.append(str(error))
                continue
            with transaction(db):
                apply_journal(db, table, rows)
                mark_loaded(db, [name])
            load.files += 1
    compare_snapshots(db)


def _inspect_old_snapshots(db: DuckDBPyConnection, log: Logger, scheduler: str | None) -> None:
    days = snapshots.lacking_facts(db)
    chains = zip(
        with_progress([day.snapshot_id for day in days], "Earlier snapshots inspected", log),
        snapshots.read_snapshots(db, days),
        strict=True,
    )
    for facts in batches(map_tasks(inspect_stored, chains, scheduler), _FACTS_IN_A_BATCH):
        snapshots.add_facts(db, facts)


def _contents(archive: Archive, names: Iterable[str], load: Load) -> Iterator[tuple[Path, bytes]]:
    for name in names:
        try:
            yield archive.root / name, archive.read_bytes(name)
        except StoreError as error:
            load.damaged.append(str(error))


def _decode_and_inspect(file: tuple[Path, bytes]) -> tuple[str, NewSnapshot] | StoreError:
    path, data = file
    try:
        return f"{CHAINS}/{path.name}", inspect_archived(decode_chain(data, path))
    except StoreError as error:
        return error


def _batches(
    results: Iterable[tuple[str, NewSnapshot] | StoreError], load: Load
) -> Iterator[dict[str, NewSnapshot]]:
    batch: dict[str, NewSnapshot] = {}
    quotes = 0
    for result in results:
        if isinstance(result, StoreError):
            load.damaged.append(str(result))
            continue
        name, batch[name] = result
        if (quotes := quotes + len(batch[name].quotes)) >= QUOTES_IN_A_BATCH:
            yield batch
            batch, quotes = {}, 0
    if batch:
        yield batch
