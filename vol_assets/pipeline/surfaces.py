"""From each day's best snapshot to a stored surface."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from logging import Logger
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from vol_assets.ingest.inputs import bill_rate_for, rate_for, stored_rates
from vol_assets.market.chain import Chain
from vol_assets.market.cleaning import describe
from vol_assets.market.rates import DayRate
from vol_assets.market.surface import CleaningConfig, Surface, build_surface
from vol_assets.runner import BAD_DATA, reason, with_progress
from vol_assets.store import backlog
from vol_assets.store.backlog import Candidate
from vol_assets.store.database import transaction
from vol_assets.store.records import DayRecord, add_failure
from vol_assets.store.snapshots import read_snapshots
from vol_assets.store.surfaces import (
    SurfaceRecord,
    SurfaceRows,
    add_surfaces,
    curve_text,
)
from vol_assets.workers import batches, map_tasks

_DAYS_IN_A_WRITE = 32


class DaySettings(NamedTuple):
    cleaning: CleaningConfig
    fit: str | None = None  # as JSON; None leaves the choice to the run that makes the fit

    @classmethod
    def of(cls, day: Candidate) -> "DaySettings":
        """Those that a day's surface has."""
        return cls(CleaningConfig.model_validate_json(day.cleaning or "{}"), day.fit_settings)


SettingsFor = Callable[[DayRecord], DaySettings | None]  # None leaves the day for a later step


class _Task(NamedTuple):
    day: Candidate
    rate: DayRate
    settings: DaySettings


@dataclass
class Surfaces:
    built: int = 0
    chosen_for: int = 0  # days that took the caller's settings, not their own
    failed: list[str] = field(default_factory=list)
    waiting: list[Candidate] = field(default_factory=list)  # for a rate


def build_surfaces(
    db: DuckDBPyConnection,
    settings_for: SettingsFor,
    log: Logger,
    again: Sequence[Candidate] = (),
    scheduler: str | None = None,
) -> Surfaces:
    """Build the surfaces that are missing, and those of `again` anew.

    Where a snapshot fails, the day's next best is tried. A surface whose rates have since been
    corrected, or completed, is built again with the settings that it had.
    """
    rates, result = stored_rates(db), Surfaces()

    def has_other_rates(day: Candidate) -> bool:
        if day.curve is None:  # release 0.1.0 used the bill rate alone
            due = bill_rate_for(day, rates)
            return due is not None and (due.rate, due.is_stale) != (day.rate, day.rate_is_stale)
        due = rate_for(day, rates)
        return due is not None and (
            curve_text(due) != day.curve or day.rate_is_stale not in (None, due.is_stale)
        )

    for day in filter(has_other_rates, backlog.failed_on_rates(db)):
        backlog.forget_failure(db, day.snapshot_id)
    dates = {day.trade_date for day in backlog.samples_by_rates(db) if has_other_rates(day)}
    corrected = filter(has_other_rates, backlog.on_dates(db, dates))
    todo = {day.snapshot_id: (day, DaySettings.of(day)) for day in corrected}
    tried: set[str] = set()
    while True:
        missing = [day for day in backlog.needing_surface(db) if day.surface_id is None]
        for day in [*again, *missing]:
            if day.snapshot_id not in tried and (chosen := settings_for(day)):
                todo[day.snapshot_id] = day, chosen
                result.chosen_for += 1
        tasks = []
        for day, settings in sorted(todo.values(), key=lambda d: (d[0].trade_date, d[0].ticker)):
            if rate := rate_for(day, rates):
                tasks.append(_Task(day, rate, settings))
            else:
                result.waiting.append(day)
        failures = _build(db, tasks, log, scheduler)
        result.built += len(tasks) - len(failures)
        result.failed += failures
        if not failures:
            return result
        tried.update(todo)
        todo = {}


def clean_again(record: SurfaceRecord, chain: Chain) -> Surface:
    """The whole of a surface from release 0.1.0, which kept no carry or wings."""
    return build_surface(chain, record.rate, CleaningConfig.model_validate_json(record.cleaning))


def _build(
    db: DuckDBPyConnection, tasks: list[_Task], log: Logger, scheduler: str | None
) -> list[str]:
    """Clean on the workers, and write here. Returns why any failed."""

    def with_chains() -> Iterator[tuple[_Task, Chain]]:
        for batch in batches(tasks, _DAYS_IN_A_WRITE):
            yield from zip(batch, read_snapshots(db, [task.day for task in batch]), strict=True)

    failures = []
    made = map_tasks(_clean, with_chains(), scheduler)
    outcomes = zip(with_progress(tasks, "Surfaces", log), made, strict=True)
    for batch in batches(outcomes, _DAYS_IN_A_WRITE):
        with transaction(db):
            add_surfaces(db, [rows for _, rows in batch if isinstance(rows, SurfaceRows)])
            for task, why in batch:
                if isinstance(why, str):
                    add_failure(db, task.day.snapshot_id, "surface", why, curve_text(task.rate))
                    failures.append(why)
    return failures


def _clean(item: tuple[_Task, Chain]) -> SurfaceRows | str:
    (day, rate, (cleaning, fit)), chain = item
    try:
        surface = build_surface(chain, rate, cleaning)
    except BAD_DATA as error:
        return reason(error, describe(chain))
    return SurfaceRows.of(surface, day, rate, cleaning.model_dump_json(), fit)
