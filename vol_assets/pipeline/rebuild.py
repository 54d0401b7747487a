"""Making the database again from the raw archive."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from logging import Logger
from pathlib import Path

import duckdb
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.atomic import atomic_path
from vol_assets.calibration.settings import FitSettings
from vol_assets.ingest.load import load_archive
from vol_assets.market.surface import CleaningConfig
from vol_assets.pipeline.book import refresh_book
from vol_assets.pipeline.fair import refresh_fair_surfaces, refresh_metrics
from vol_assets.pipeline.fit_days import Networks
from vol_assets.pipeline.fits import fit_surfaces
from vol_assets.pipeline.marks import archive_settings, changed_marks, refresh_marks
from vol_assets.pipeline.surfaces import DaySettings, build_surfaces
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.store import backlog, schema, timeseries
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database, DatabaseDamagedError, StoreError, checkpoint
from vol_assets.store.exports import export_marks, exported_marks
from vol_assets.store.journals import loaded_names
from vol_assets.store.records import DayRecord

# A day's settings, given its ticker and those that its mark was made with, if it had one.
ChooseSettings = Callable[[str, tuple[str, str] | None], tuple[CleaningConfig, FitSettings]]


@dataclass(frozen=True)
class Rebuilt:
    marks: int
    changes: pd.DataFrame  # as `changed_marks` gives them
    problems: list[str]
    backup: Path | None  # the old database, whose fits the archive does not hold


def rebuild(
    database: Database,
    networks: Networks,
    choose: ChooseSettings,
    log: Logger,
    scheduler: str | None = None,
) -> Rebuilt:
    """Build a new database beside the old one, and swap it in only if it loses nothing."""
    archive = Archive.in_folder(database.folder)
    fresh = Database(database.folder / ".rebuild" / database.path.name)
    with database.lock():
        if not archive.names():
            raise StoreError(f"{archive.root} holds nothing to rebuild from")
        needed, before = _read_old(database, archive, log)
        shutil.rmtree(fresh.folder, ignore_errors=True)  # what a killed rebuild left
        try:
            with fresh.write() as db:
                problems = load_archive(db, archive, log, scheduler).damaged
                if lost := sorted(needed - loaded_names(db)):
                    raise StoreError(
                        f"The database holds {len(lost)} raw file(s) now missing or damaged, such "
                        f"as {archive.root / lost[0]}. Restore them, or move the database away to "
                        "rebuild without them."
                    )
                problems += _mark(db, networks, choose, log, scheduler)
                after = timeseries.mark_keys(db)
                before = after[:0] if before is None else before[after.columns]
                changes = changed_marks(before, after, [*PARAM_NAMES, "rmse_bp"])
                _refuse_to_lose_marks(db, changes, problems)
                checkpoint(db)
            _read_old(database, archive, log)  # a notebook may have opened it meanwhile
            backup = _back_up(database)
            fresh.path.replace(database.path)
        finally:
            shutil.rmtree(fresh.folder, ignore_errors=True)
        with database.open(read_only=False) as db:
            archive_settings(db, archive, log)
            for table in ("param_timeseries", "heston_pp_timeseries"):
                export_marks(db, database.folder, table)
            # These follow the marks in any run, so a kill here only leaves them to the next.
            problems += refresh_fair_surfaces(db, database.folder, log, scheduler).failed
            refresh_metrics(db, database.folder)
            refresh_book(db, database.folder, log)
    return Rebuilt(len(after), changes, problems, backup)


def _mark(
    db: DuckDBPyConnection,
    networks: Networks,
    choose: ChooseSettings,
    log: Logger,
    scheduler: str | None,
) -> list[str]:
    """Clean, fit and mark every day. Returns the problems."""
    own = timeseries.day_settings(db)

    def chosen(day: DayRecord) -> tuple[CleaningConfig, FitSettings]:
        return choose(day.ticker, own.get((day.ticker, day.trade_date)))

    surfaces = build_surfaces(db, lambda day: DaySettings(chosen(day)[0]), log, scheduler=scheduler)
    fits = fit_surfaces(db, networks, lambda day: chosen(day)[1], log, scheduler)
    refresh_marks(db)
    return surfaces.failed + fits.failed + [f"{day} waits for a rate" for day in surfaces.waiting]


def _refuse_to_lose_marks(
    db: DuckDBPyConnection, changes: pd.DataFrame, problems: list[str]
) -> None:
    """A mark whose snapshot was withdrawn, or replaced by a correction, is not lost."""
    removed = changes[changes["change"] == "removed"]
    lost = removed[removed["snapshot_id_before"].isin(backlog.contending(db))]
    if len(lost):
        first = lost.iloc[0]
        day = f"{first.ticker} on {first.trade_date}"
        causes = [why for why in problems + [r for *_, r in backlog.failed_days(db)] if day in why]
        raise StoreError(
            f"Nothing was replaced: the rebuild would lose {len(lost)} mark(s), the first from "
            f"snapshot {first.snapshot_id_before}. {(causes or [day])[0]}. Change the settings, or "
            "withdraw the snapshots that should give no mark."
        )


def _read_old(
    database: Database, archive: Archive, log: Logger
) -> tuple[set[str], pd.DataFrame | None]:
    """The old database's raw files and marks. Refuses one that is busy or from a newer version.

    Settings that only it holds, as after release 0.1.0, are archived. If it is gone or damaged,
    the exported marks say what there was.
    """
    if database.path.exists():
        try:
            with database.open(read_only=False) as db:
                schema.migrate(db)
                needed = loaded_names(db)
                archive_settings(db, archive, log)
                return needed, timeseries.mark_keys(db)
        except (DatabaseDamagedError, duckdb.Error):  # damage can also show only in a query
            log.warning("%s is damaged, and can't be compared with the new one", database.path)
    return set(), exported_marks(database.folder)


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
