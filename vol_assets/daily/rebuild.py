"""Making the database again from the raw archive."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from logging import Logger
from pathlib import Path

import duckdb

from vol_assets.atomic import atomic_path
from vol_assets.daily.exported import export_marks
from vol_assets.daily.fits import fit_surfaces
from vol_assets.daily.load import load_archive, loaded_names
from vol_assets.daily.surfaces import build_surfaces
from vol_assets.daily.timeseries import refresh_marks
from vol_assets.market.surface import CleaningConfig
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database, DatabaseDamagedError, StoreError
from vol_assets.surrogate.model import Surrogate


@dataclass(frozen=True)
class Rebuilt:
    marks: int
    problems: list[str]
    backup: Path | None  # the old database, whose fits the archive does not hold


def rebuild(
    database: Database, surrogate: Surrogate, config: CleaningConfig, log: Logger
) -> Rebuilt:
    """Build a new database beside the old one, and swap it in only when it is whole."""
    archive = Archive.in_folder(database.folder)
    fresh = Database(database.folder / ".rebuild" / database.path.name)
    with database.lock():
        if not archive.names():
            raise StoreError(f"{archive.root} holds nothing to rebuild from")
        needed = _loaded(database)
        shutil.rmtree(fresh.folder, ignore_errors=True)  # what a killed rebuild left
        try:
            with fresh.write() as db:
                problems = load_archive(db, archive, log).damaged
                if lost := sorted(needed - loaded_names(db)):
                    raise StoreError(
                        f"The database holds {len(lost)} raw file(s) now missing or damaged, such "
                        f"as {archive.root / lost[0]}. Restore them, or move the database away to "
                        "rebuild without them."
                    )
                surfaces = build_surfaces(db, config, log)
                problems += surfaces.failed + fit_surfaces(db, surrogate, log).failed
                problems += [f"{day} waits for a rate" for day in surfaces.waiting]
                marks = len(refresh_marks(db))
                db.execute("CHECKPOINT")
            _loaded(database)  # a notebook may have opened it meanwhile
            backup = _back_up(database)
            fresh.path.replace(database.path)
        finally:
            shutil.rmtree(fresh.folder, ignore_errors=True)
        with database.open(read_only=True) as db:
            export_marks(db, database.folder)
    return Rebuilt(marks, problems, backup)


def _loaded(database: Database) -> set[str]:
    """The raw files in the old database. Refuses one that is busy or from a newer version."""
    if not database.path.exists():
        return set()
    try:
        with database.open(read_only=False) as db:
            return loaded_names(db)
    except (DatabaseDamagedError, duckdb.Error):  # damage can also show only in a query
        return set()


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
