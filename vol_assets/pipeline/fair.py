"""Keeping a fair surface and its metrics for every mark, and checking them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from logging import Logger
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.market.chain import Chain
from vol_assets.pipeline.checks import Window
from vol_assets.pipeline.surfaces import clean_again
from vol_assets.runner import reason, with_progress
from vol_assets.store import fair as tables
from vol_assets.store.database import insert
from vol_assets.store.fair import Mark
from vol_assets.store.fair_files import mirror_metrics, mirror_surfaces
from vol_assets.store.snapshots import read_snapshots
from vol_assets.store.surfaces import SurfaceRows, as_surface, read_rows
from vol_assets.workers import batches, map_tasks

LEAST_INSIDE = 0.9
LARGEST_FALL = 0.05
HISTORY_DAYS = 20
_DAYS_IN_A_WRITE = 32
_METRICS_IN_A_WRITE = 256


@dataclass(frozen=True)
class FairFits:
    fitted: int
    failed: list[str]


def refresh_fair_surfaces(
    db: DuckDBPyConnection, folder: Path, log: Logger, scheduler: str | None = None
) -> FairFits:
    """Make `fair_surfaces`, and its files under `folder`, follow the marks.

    A fit that fails is recorded, and is tried again only when its day has a new surface.
    """
    tables.drop_outdated(db)
    marks, failed = tables.marks_to_fit(db), []
    made = map_tasks(_fit, _inputs(db, marks), scheduler)
    outcomes = zip(with_progress(marks, "Fair surfaces", log), made, strict=True)
    for batch in batches(outcomes, _DAYS_IN_A_WRITE):
        tables.add_outcomes(db, batch)
        failed += [why for _, why in batch if isinstance(why, str)]
    mirror_surfaces(db, folder)
    return FairFits(len(marks) - len(failed), failed)


def refresh_metrics(db: DuckDBPyConnection, folder: Path) -> int:
    """Make `vol_metrics` and its Parquet file follow the fair surfaces. Counts the new days."""
    ids = tables.lacking_metrics(db)
    for batch in batches(ids, _METRICS_IN_A_WRITE):
        insert(db, "vol_metrics", _metrics(tables.read_fair_rows(db, batch)))
    mirror_metrics(db, folder)
    return len(ids)


def _inputs(
    db: DuckDBPyConnection, marks: list[Mark]
) -> Iterator[tuple[SurfaceRows, Chain | None]]:
    """Each mark's surface, with its chain if release 0.1.0 stored it, which kept no carry."""
    for batch in batches(marks, _DAYS_IN_A_WRITE):
        surfaces = read_rows(db, [mark.surface_id for mark in batch])
        chains = iter(read_snapshots(db, [s.record for s in surfaces if s.record.carry is None]))
        for rows in surfaces:
            yield rows, next(chains) if rows.record.carry is None else None


def _fit(item: tuple[SurfaceRows, Chain | None]) -> dict[str, Any] | str:
    from vol_assets.fair.fit import fit_fair_surface  # slow to import, and most runs fit nothing

    rows, chain = item
    try:
        surface = as_surface(rows) if chain is None else clean_again(rows.record, chain)
        return tables.as_row(fit_fair_surface(surface))  # type: ignore[arg-type]
    except MemoryError:
        raise  # no fault of this day's
    except Exception as error:  # noqa: BLE001 (no fault in one fair surface may stop the run)
        return reason(error, f"{rows.record.ticker} on {rows.record.trade_date}")


def _metrics(surfaces: pa.Table) -> pd.DataFrame:
    from vol_assets.fair.metrics import METRICS, TENOR_DAYS, constant_maturity_metrics

    rows = surfaces.to_pylist()
    values = np.vstack([constant_maturity_metrics(tables.from_row(row)) for row in rows])
    keys = [(*(row[name] for name in Mark._fields), days) for row in rows for days in TENOR_DAYS]
    table = pd.DataFrame(keys, columns=[*Mark._fields, "tenor_days"])
    return table.assign(**dict(zip(METRICS, values.T, strict=True)))


@dataclass(frozen=True)
class FairHealth:
    """What the checks on `fair_surface` look at."""

    shares: pd.DataFrame
    failures: pd.DataFrame
    window: Window

    @staticmethod
    def window_before_fitting(db: DuckDBPyConnection) -> Window:
        last = tables.last_fitted_at(db) or datetime(2000, 1, 1)
        return replace(Window.before_marking(db), last_marked_at=last.replace(tzinfo=UTC))

    @classmethod
    def read(cls, db: DuckDBPyConnection, window: Window) -> Self:
        shares = tables.shares_inside(db, HISTORY_DAYS, below=1 - LARGEST_FALL)
        return cls(shares, tables.failures(db), window)

    def shown(self, rows: pd.DataFrame) -> list[Any]:
        return list(rows[self.window.shows(rows["trade_date"], rows["fitted_at"])].itertuples())


def fair_surface_inside_spread(health: FairHealth) -> list[str]:
    """The fair surface is inside the bid and ask of 90% of the quotes, and of no more than five
    points fewer than the median of the ticker's last 20 days."""
    shares = health.shares
    least = (shares["usual"] - LARGEST_FALL).fillna(0.0).clip(lower=LEAST_INSIDE)
    return [
        f"{row.ticker} on {row.trade_date}: the fair surface is inside the spread of only "
        f"{row.inside_spread:.1%} of the quotes"
        + (f", where {row.usual:.1%} is usual" if pd.notna(row.usual) else "")
        + ". Its quotes contradict each other, as they do when some are stale. Capture the "
        f"chain after the close, or withdraw snapshot {row.snapshot_id}."
        for row in health.shown(shares[shares["inside_spread"] < least])
    ]


def every_mark_has_a_fair_surface(health: FairHealth) -> list[str]:
    """No fit of a fair surface has failed."""
    return [
        f"No fair surface for {row.reason.rstrip('.')}. The mark stands. To try again, "
        f"recalibrate that day (snapshot {row.snapshot_id})."
        for row in health.shown(health.failures)
    ]
