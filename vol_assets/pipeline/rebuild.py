"""Making the database again from the raw archive."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from logging import Logger
from pathlib import Path

import duckdb
import pyarrow as pa

from vol_assets.atomic import atomic_path
from vol_assets.errors import StoreError
from vol_assets.ingest.load import load_archive
from vol_assets.pipeline.choices import Choice
from vol_assets.pipeline.fits import Networks, fit_days
from vol_assets.pipeline.marks import changed_marks, mark_origins, refresh_marks
from vol_assets.pipeline.surfaces import archive_settings, clean_days
from vol_assets.runner import Runner
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database, DatabaseDamagedError, Record, column, scalar
from vol_assets.store.exports import read_export
from vol_assets.workers import Workers


@dataclass(frozen=True)
class Rebuilt:
    marks: int
    changes: list[Record]  # as `changed_marks` gives them
    problems: list[str]
    backup: Path | None  # the old database, whose fits the archive does not hold


def rebuild(
    database: Database, networks: Networks, choice: Choice, log: Logger, workers: Workers
) -> Rebuilt:
    """Build the marks in a new database, and swap it in only if it loses nothing.

    The fair surfaces, the book and the exotics then follow, as they do in any run.
    """
    archive = Archive.in_folder(database.folder)
    fresh = Database(database.folder / ".rebuild" / database.path.name)
    with database.lock():
        if not archive.names():
            raise StoreError(f"{archive.root} holds nothing to rebuild from")
        needed, before = _read_old(database, archive, log, workers)
        shutil.rmtree(fresh.folder, ignore_errors=True)  # what a killed rebuild left
        try:
            with fresh.write() as db:
                runner = Runner(db, archive, log, workers)
                problems = load_archive(runner).errors
                if lost := sorted(needed - {*column(db, "FROM raw_files")}):
                    raise StoreError(
                        f"The database holds {len(lost)} raw file(s) now missing or damaged, such "
                        f"as {archive.root / lost[0]}. Restore them, or move the database away to "
                        "rebuild without them."
                    )
                problems += clean_days(runner, choice).errors
                problems += fit_days(runner, networks, choice)["heston"].errors
                refresh_marks(runner)
                changes = changed_marks(db, before, rebuilt=True)
                marks = scalar(db, "SELECT count(*) FROM param_timeseries")
                _refuse_to_lose_marks(db, changes)
                db.execute("CHECKPOINT")  # the file then stands alone, without its log
            _read_old(database, archive, log, workers)  # a notebook may have opened it meanwhile
            backup = _back_up(database)
            fresh.path.replace(database.path)
        finally:
            shutil.rmtree(fresh.folder, ignore_errors=True)
    return Rebuilt(marks, changes, problems, backup)


def _refuse_to_lose_marks(db: duckdb.DuckDBPyConnection, changes: list[Record]) -> None:
    """A mark whose snapshot was withdrawn, or replaced by a correction, is not lost."""
    sql = """
        SELECT concat_ws('. ', snapshot_id, reason)
        FROM ranking ANTI JOIN set_aside USING (snapshot_id) LEFT JOIN errors USING (snapshot_id)
        WHERE NOT is_withdrawn AND snapshot_id IN (SELECT unnest(?::VARCHAR[]))
        ORDER BY trade_date, ticker
    """
    removed = [change["snapshot_id"] for change in changes if change["change"] == "removed"]
    if lost := column(db, sql, removed):
        raise StoreError(
            f"Nothing was replaced: the rebuild would lose {len(lost)} mark(s), the first from "
            f"snapshot {lost[0]}. Change the settings, or withdraw the snapshots that "
            "should give no mark."
        )


def _read_old(
    database: Database, archive: Archive, log: Logger, workers: Workers
) -> tuple[set[str], pa.Table]:
    """The old database's raw files and marks. Refuses one that is busy or from a newer version.

    Settings that only it holds are archived. If it is gone or damaged, the exported marks say what
    there was.
    """
    if database.path.exists():
        try:
            with database.prepared() as db:
                needed = set(column(db, "FROM raw_files"))
                archive_settings(Runner(db, archive, log, workers))
                return needed, mark_origins(db)
        except (DatabaseDamagedError, duckdb.Error):  # damage can also show only in a query
            log.warning("%s is damaged, and can't be compared with the new one", database.path)
    exported = read_export(database.folder / "param_timeseries.parquet")
    return set(), exported or pa.table({"ticker": pa.array([], pa.string())})


def _back_up(database: Database) -> Path | None:
    if not database.path.exists():
        database.log_path.unlink(missing_ok=True)
        return None
    backup = Database(database.path.with_stem(f"before-rebuild-{datetime.now(UTC):%Y%m%dT%H%M%S}"))
    with atomic_path(backup.path) as scratch:
        shutil.copyfile(database.path, scratch)
    if database.log_path.exists():
        database.log_path.replace(backup.log_path)
    return backup.path
