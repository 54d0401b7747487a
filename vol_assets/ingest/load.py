"""From the raw archive to the database: the only way in for anything that was not computed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.errors import StoreError
from vol_assets.ingest.inspection import inspect_archived
from vol_assets.ingest.ranking import rank_snapshots
from vol_assets.runner import Outcome, Problem, Runner, Stage, Task
from vol_assets.store.archive import CHAINS, Archive, decode_chain, decode_table
from vol_assets.store.database import arrow, insert, registered
from vol_assets.store.migrations import upgrade_journal
from vol_assets.store.snapshots import SnapshotRows, add_snapshots

# Each journal's table, and the columns by which its rows replace earlier ones.
_JOURNALS = {
    "books": ("books", "book_id"),
    "closes": ("closes", "ticker, trade_date"),
    "day_settings": ("day_settings", "ticker, trade_date"),
    "dividends": ("stated_dividends", "ticker, ex_date"),
    "products": ("products", "name"),
    "rates": ("treasury_curve", "rate_date"),
    "replacements": ("replacements", "snapshot_id"),
    "withdrawals": ("withdrawals", "snapshot_id"),
}
_BYTES_PER_QUOTE = 10  # or more, in an archived file


def load_archive(runner: Runner, *folders: str) -> Outcome:
    """Load the files that the database has not seen, of some journals or all folders."""
    names = [
        name for kind in folders or (CHAINS, *_JOURNALS) for name in runner.archive.names(kind)
    ]
    stage = Stage(
        "load",
        "SELECT name AS subject, '' AS key, name AS label FROM files",
        tables={"files": pa.table({"name": pa.array(names, pa.string())})},
        read=partial(_read, runner.archive),
        compute=_decode,
        write=_write,
    )
    outcome = runner.run(stage)
    if not folders or "withdrawals" in folders:
        rank_snapshots(runner)
    return outcome


def append_journal(runner: Runner, journal: str, rows: pd.DataFrame) -> None:
    """Archive rows, and then load them."""
    runner.archive.append(journal, rows)
    load_archive(runner, journal)


def store_changes(runner: Runner, journal: str, rows: pd.DataFrame) -> int:
    """Archive and load those rows that the journal's table lacks. Returns how many."""
    if rows.empty:
        return 0
    load_archive(runner, journal)
    names = ", ".join(rows.columns)
    sql = f"FROM offered EXCEPT SELECT {names} FROM {_JOURNALS[journal][0]} ORDER BY ALL"
    with registered(runner.db, offered=rows):
        changes = arrow(runner.db, sql)
    if len(changes):
        append_journal(runner, journal, changes.to_pandas())
    return len(changes)


def _read(
    archive: Archive, _: DuckDBPyConnection, tasks: list[Task]
) -> Iterator[tuple[Path, bytes] | Problem]:
    for task in tasks:
        name = task["subject"]
        try:
            data = archive.read_bytes(name)
        except StoreError as error:
            yield Problem.of(error, name)
        else:
            task["n_quotes"] = len(data) // _BYTES_PER_QUOTE  # which sizes the runner's writes
            yield archive.root / name, data


def _decode(file: tuple[Path, bytes]) -> SnapshotRows | pa.Table:
    path, data = file
    if path.parent.name == CHAINS:
        return inspect_archived(decode_chain(data, path))
    return upgrade_journal(path.parent.name, decode_table(data, path))


def _write(db: DuckDBPyConnection, tasks: list[Task], files: list[SnapshotRows | pa.Table]) -> None:
    add_snapshots(db, [file for file in files if isinstance(file, SnapshotRows)])
    for task, rows in zip(tasks, files, strict=True):
        if isinstance(rows, pa.Table):
            table, key = _JOURNALS[task["subject"].partition("/")[0]]
            with registered(db, entry=rows):
                db.execute(f"DELETE FROM {table} WHERE ({key}) IN (SELECT ({key}) FROM entry)")
            # A row with no rate only takes its day's rates away.
            has_rate = table == "treasury_curve"
            insert(db, table, rows.filter(rows["rate"].is_valid()) if has_rate else rows)
