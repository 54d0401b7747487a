"""From each day's best snapshot to a stored surface."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from logging import Logger

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.daily.inputs import rate_for, stored_rates
from vol_assets.daily.load import store_changes
from vol_assets.daily.progress import BAD_DATA, reason, with_progress
from vol_assets.market.cleaning import describe
from vol_assets.market.rates import DayRate
from vol_assets.market.surface import CleaningConfig, build_surface
from vol_assets.store import backlog
from vol_assets.store.archive import Archive
from vol_assets.store.backlog import Candidate
from vol_assets.store.records import SurfaceRecord, add_failure, add_surface
from vol_assets.store.snapshots import read_snapshot


@dataclass
class Surfaces:
    built: list[SurfaceRecord] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    waiting: list[Candidate] = field(default_factory=list)  # for a rate


def build_surfaces(
    db: DuckDBPyConnection, config: CleaningConfig, log: Logger, again: Sequence[Candidate] = ()
) -> Surfaces:
    """Build the surfaces that are missing, and those of `again` anew.

    Where a snapshot fails, the day's next best is tried. A surface on a stale rate is built again,
    with the settings that it had, once a later rate is stored.
    """
    rates, result = stored_rates(db), Surfaces()
    forced = {day.snapshot_id: day for day in again}
    tried: set[str] = set()
    while True:
        days = {day.snapshot_id: day for day in backlog.needing_surface(db)} | forced
        todo = [day for day in days.values() if day.snapshot_id not in tried]
        if not todo:
            return result
        tried.update(days)
        todo.sort(key=lambda day: (day.trade_date, day.ticker))
        for day in with_progress(todo, "Surfaces", log):
            rate = rate_for(day, rates)
            if rate is None:
                result.waiting.append(day)
            elif day.cleaning is None or day.snapshot_id in forced:
                _build(db, day, rate, config, result)
            elif rate.rate_date != day.rate_date:
                _build(db, day, rate, CleaningConfig.model_validate_json(day.cleaning), result)


def set_withdrawn(
    db: DuckDBPyConnection,
    archive: Archive,
    snapshot_ids: Sequence[str],
    log: Logger,
    *,
    withdrawn: bool,
    why: str = "",
) -> None:
    """Take snapshots out of the marks, or put them back. The choice is archived."""
    if not snapshot_ids:
        return
    known = {id_ for (id_,) in db.execute("SELECT snapshot_id FROM snapshots").fetchall()}
    if unknown := sorted(set(snapshot_ids) - known):
        raise ValueError(f"No snapshot has the id {unknown[0]!r}: see the table snapshots")
    rows = {"snapshot_id": sorted(set(snapshot_ids)), "withdrawn": withdrawn, "reason": why}
    store_changes(db, archive, "withdrawals", pd.DataFrame(rows), log)


def _build(
    db: DuckDBPyConnection, day: Candidate, rate: DayRate, config: CleaningConfig, result: Surfaces
) -> None:
    chain = read_snapshot(db, day)
    try:
        surface = build_surface(chain, rate.rate, config)
    except BAD_DATA as error:
        result.failed.append(reason(error, describe(chain)))
        add_failure(db, day.snapshot_id, "surface", result.failed[-1])
        return
    record = SurfaceRecord(
        **day.key(),
        rate=rate.rate,
        rate_date=rate.rate_date,
        rate_is_stale=rate.is_stale,
        implied_spot=surface.implied_spot,
        n_quotes=len(surface.quotes),
        dropped=surface.dropped,
        cleaning=config.model_dump_json(),
    )
    add_surface(db, record, surface.quotes)
    result.built.append(record)
