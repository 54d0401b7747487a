"""Keeping the stored dividends in step with the file of VOL_DIVIDENDS."""

import pandas as pd

from vol_assets.ingest.load import load_archive, store_changes
from vol_assets.runner import Runner
from vol_assets.store.database import query, registered

# A new row is known from the day after its ticker's latest cleaned day, so that a declaration never
# changes the days before it. A row that has left the span of its ticker's rows loses its amount.
_ROWS = """
    SELECT ticker, ex_date, given.amount,
           coalesce(known_from, latest + 1, DATE '1900-01-01') AS known_from
    FROM given FULL JOIN stated_dividends USING (ticker, ex_date)
    LEFT JOIN (SELECT ticker, max(trade_date) AS latest FROM surfaces GROUP BY ticker)
        USING (ticker)
    QUALIFY ex_date >= min(given.ex_date) OVER (PARTITION BY ticker)
"""


def store_dividends(runner: Runner, given: pd.DataFrame) -> int:
    """Archive what has changed in the rows of `read_dividends`, and count it."""
    if given.empty:
        return 0
    load_archive(runner, "dividends")
    with registered(runner.db, given=given):
        rows = query(runner.db, _ROWS)
    return store_changes(runner, "dividends", rows)
