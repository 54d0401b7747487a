"""The stage that fits each day's fair surface. It needs the cleaned surface, and not Heston."""

from collections.abc import Iterator
from typing import Any

from duckdb import DuckDBPyConnection

from vol_assets.fair.fit import fit_fair_surface
from vol_assets.fair.score import score_chain
from vol_assets.runner import Stage, Task
from vol_assets.store.database import insert, utc_now
from vol_assets.store.fair import as_row
from vol_assets.store.migrations.surfaces import clean_again, is_incomplete
from vol_assets.store.snapshots import SnapshotRows, read_snapshots
from vol_assets.store.surfaces import SurfaceRows, read_surfaces

_Item = tuple[SurfaceRows, SnapshotRows]


def _read(db: DuckDBPyConnection, tasks: list[Task]) -> Iterator[_Item]:
    surfaces = read_surfaces(db, [task["surface_id"] for task in tasks])
    return zip(surfaces, read_snapshots(db, [task["snapshot_id"] for task in tasks]), strict=True)


def _fit(item: _Item) -> dict[str, Any]:
    rows, chain = item[0], item[1].to_chain()
    fair = fit_fair_surface(clean_again(rows, chain) if is_incomplete(rows) else rows.to_surface())
    contracts, inside = score_chain(fair, chain)
    score = {"listed_contracts": contracts, "listed_inside": inside if contracts else None}
    return as_row(fair) | score | {"surface_id": rows.row["surface_id"], "fitted_at": utc_now()}


FAIR = Stage(
    "fair",
    """
    SELECT surface_id, snapshot_id, surface_id::VARCHAR AS subject, '' AS key,
           format('{} on {}', ticker, trade_date) AS label, n_quotes
    FROM day_surfaces JOIN (SELECT snapshot_id, n_quotes FROM snapshots) USING (snapshot_id)
    """,
    read=_read,
    compute=_fit,
    write=lambda db, _, rows: insert(db, "fair_fits", rows),
)
