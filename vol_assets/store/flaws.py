"""Snapshots that give no mark, or a doubtful one, for the checks on the capture."""

from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection


class Flaw(NamedTuple):
    kind: Literal["refused", "partial", "repeat"]
    snapshot_id: str
    ticker: str
    trade_date: date
    source: str
    detail: str  # the reason, or what it repeats
    is_recent: bool


def flaws(db: DuckDBPyConnection, recent: timedelta) -> list[Flaw]:
    """Refused snapshots, days whose best is partial, and days that only a repeat claims.

    A recent one is near its ticker's latest day, and was not captured long ago.
    """
    sql = """
        WITH best AS MATERIALIZED (
            SELECT snapshot_id, ticker, trade_date, partial_because FROM ranked_snapshots
            WHERE rank = 1
        ), found AS (
            SELECT 'refused' AS kind, snapshot_id, reason AS detail FROM failures
            WHERE stage = 'capture' AND snapshot_id NOT IN (SELECT snapshot_id FROM set_aside)
            UNION ALL
            SELECT 'partial', snapshot_id, partial_because FROM best
            WHERE partial_because IS NOT NULL
            UNION ALL
            SELECT 'repeat', r.snapshot_id,
                   format('{} ({}, snapshot {})', o.trade_date, o.source, original_id)
            FROM repeats r JOIN snapshots o ON o.snapshot_id = original_id
            WHERE r.snapshot_id IN (
                SELECT snapshot_id FROM snapshots ANTI JOIN best USING (ticker, trade_date)
                EXCEPT SELECT snapshot_id FROM replacements WHERE reason IS NOT NULL
            )
        ), latest AS (SELECT ticker, max(trade_date) AS latest FROM snapshots GROUP BY ticker)
        SELECT kind, snapshot_id, ticker, trade_date, source, detail,
               trade_date >= latest - $recent AND captured_at >= $now - $recent
        FROM found JOIN snapshots USING (snapshot_id) JOIN latest USING (ticker)
        WHERE snapshot_id NOT IN (SELECT snapshot_id FROM withdrawals WHERE withdrawn)
        ORDER BY trade_date, ticker, snapshot_id
    """
    now = datetime.now(UTC).replace(tzinfo=None)
    return [Flaw(*row) for row in db.execute(sql, {"recent": recent, "now": now}).fetchall()]


def contradicted_spots(db: DuckDBPyConnection, snapshot_ids: Collection[str]) -> list[tuple]:
    """Ticker, day, source, stated spot and implied spot, of those whose quotes belie their spot."""
    sql = """
        SELECT ticker, trade_date, source, stated_spot, implied_spot
        FROM snapshots JOIN snapshot_facts USING (snapshot_id)
        WHERE spot_is_contradicted AND snapshot_id IN (FROM chosen) ORDER BY trade_date, ticker
    """
    db.register("chosen", pa.table({"id": pa.array(list(snapshot_ids), pa.string())}))
    rows = db.execute(sql).fetchall()
    db.unregister("chosen")
    return rows


def refused_ids(db: DuckDBPyConnection) -> set[str]:
    sql = "SELECT snapshot_id FROM failures WHERE stage = 'capture'"
    return {id_ for (id_,) in db.execute(sql).fetchall()}


def latest_snapshots(db: DuckDBPyConnection) -> list[tuple[str, date, int]]:
    """Each ticker's latest day, and the quotes in its fullest snapshot of that day."""
    sql = """
        SELECT ticker, max(trade_date), arg_max(n_quotes, (trade_date, n_live)) FROM snapshots
        GROUP BY ticker ORDER BY 2 DESC, 1
    """
    return db.execute(sql).fetchall()
