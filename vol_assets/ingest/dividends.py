"""Keeping the stored dividends in step with the file of VOL_DIVIDENDS."""

import pandas as pd

from vol_assets.ingest.load import load_archive, store_changes
from vol_assets.runner import Runner
from vol_assets.store.database import query, registered

# A new row is known from the day after its ticker's latest cleaned day, so that a declaration never
# changes the days before it. A row that has left the file loses its amount, unless it has gone ex
# and is older than its ticker's first row, or its ticker has no row left.
_ROWS = """
    SELECT ticker, ex_date, given.amount,
           coalesce(known_from, last_cleaned + 1, DATE '1900-01-01') AS known_from
    FROM given FULL JOIN stated_dividends USING (ticker, ex_date) LEFT JOIN (
        SELECT ticker, max(trade_date) AS latest,
               max(trade_date) FILTER (surface_id IS NOT NULL) AS last_cleaned
        FROM ranked_snapshots LEFT JOIN cleaned USING (snapshot_id) GROUP BY ticker
    ) USING (ticker)
    WHERE ticker IN (SELECT ticker FROM given)
    QUALIFY ex_date >= min(given.ex_date) OVER (PARTITION BY ticker) OR ex_date > latest
"""


def store_dividends(runner: Runner, given: pd.DataFrame) -> int:
    """Archive what has changed in the rows of `read_dividends`, and count it."""
    if given.empty:
        return 0
    load_archive(runner, "dividends")
    with registered(runner.db, given=given):
        rows = query(runner.db, _ROWS)
    return store_changes(runner, "dividends", rows)
