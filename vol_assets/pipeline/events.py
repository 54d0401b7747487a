"""The stage that reads the implied events from each fit of Heston++."""

from collections.abc import Iterator
from datetime import UTC

import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.calibration.events import event_columns
from vol_assets.calibration.result import Fit
from vol_assets.runner import Stage, Task
from vol_assets.store.columns import to_table
from vol_assets.store.database import insert_parts, records
from vol_assets.store.surfaces import among, in_order, read_fitted_quotes

_Item = tuple[Task, dict, pa.Table]  # with the fit's row and its quotes

# The earnings that bear on a day are the first, stated by then, that are at most four days past.
_INPUTS = """
    WITH fitted AS (FROM day_fits WHERE model = 'heston++')
    SELECT surface_id, calibration_id, surface_id::VARCHAR AS subject, earnings,
           concat_ws(' ', calibration_id, earnings) AS key,
           format('The events of {} on {}', ticker, trade_date) AS label, n_quotes
    FROM (
        SELECT *, (
            SELECT arg_max(earnings_time, (earnings_time < f.trade_date, s.trade_date, captured_at))
            FROM snapshots s WHERE s.ticker = f.ticker AND earnings_time > f.trade_date - 4
               AND s.trade_date BETWEEN f.trade_date - 7 AND f.trade_date
        ) AS earnings FROM fitted f
    )
"""


def _read(db: DuckDBPyConnection, tasks: list[Task]) -> Iterator[_Item]:
    ids = [task["surface_id"] for task in tasks]
    sql = f"FROM surface_fits WHERE stage = 'heston++' AND {among(ids)} ORDER BY surface_id"
    rows = records(db, sql)
    return zip(tasks, rows, read_fitted_quotes(db, ids), strict=True)


def _find(item: _Item) -> pa.Table:
    task, row, quotes = item
    earnings = task["earnings"] and task["earnings"].replace(tzinfo=UTC)
    return to_table(event_columns(Fit.from_row(row, in_order(quotes)), earnings))


def _clear(db: DuckDBPyConnection, tasks: list[Task]) -> None:
    ids = [task["calibration_id"] for task in tasks]
    db.execute("DELETE FROM fit_events WHERE calibration_id IN (SELECT unnest(?))", [ids])


def _write(db: DuckDBPyConnection, tasks: list[Task], events: list[pa.Table]) -> None:
    insert_parts(db, "fit_events", events, calibration_id=[t["calibration_id"] for t in tasks])


EVENTS = Stage("events", _INPUTS, read=_read, compute=_find, clear=_clear, write=_write)
