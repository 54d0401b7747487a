"""What is left to do, worked out from the tables alone, so that any run can finish another's."""

from datetime import date

from duckdb import DuckDBPyConnection

from vol_assets.market.demo import DEMO_TICKER
from vol_assets.store.records import DayRecord


class Candidate(DayRecord):
    """The snapshot that a day's mark should come from, and its newest surface, if it has one."""

    is_synthetic: bool
    surface_id: int | None
    rate_date: date | None
    rate_is_stale: bool | None
    cleaning: str | None


# The best snapshot of each day, passing over those that failed before they ever gave a fit.
_CANDIDATES = """
WITH best AS (
    SELECT snapshot_id, ticker, trade_date, ticker = $demo AND source = 'demo' AS is_synthetic
    FROM ranked_snapshots
    WHERE snapshot_id NOT IN (SELECT snapshot_id FROM failures)
       OR snapshot_id IN (SELECT snapshot_id FROM calibrations)
    QUALIFY rank = min(rank) OVER (PARTITION BY ticker, trade_date)
), newest AS (
    SELECT snapshot_id, surface_id, rate_date, rate_is_stale, cleaning FROM surfaces
    QUALIFY surface_id = max(surface_id) OVER (PARTITION BY snapshot_id)
)
SELECT * FROM best ANTI JOIN failures USING (snapshot_id) LEFT JOIN newest USING (snapshot_id)
"""


def needing_surface(db: DuckDBPyConnection) -> list[Candidate]:
    """Days with no surface, or with one that rests on a stale rate."""
    return _candidates(db, "surface_id IS NULL OR rate_is_stale")


def needing_fit(db: DuckDBPyConnection) -> list[Candidate]:
    unfitted = "surface_id IS NOT NULL AND surface_id NOT IN (SELECT surface_id FROM calibrations)"
    return _candidates(db, unfitted)


def reopen(db: DuckDBPyConnection, start: date, end: date, tickers: list[str]) -> list[Candidate]:
    """Forget the failed surfaces and fits of a range of days, and return the days."""
    chosen = "trade_date BETWEEN $start AND $end AND (len($tickers) = 0 OR ticker IN $tickers)"
    days = {"start": start, "end": end, "tickers": tickers}
    db.execute(
        "DELETE FROM failures WHERE stage <> 'capture' "
        f"AND snapshot_id IN (SELECT snapshot_id FROM snapshots WHERE {chosen})",
        days,
    )
    return _candidates(db, chosen, **days)


def failed_days(db: DuckDBPyConnection) -> list[tuple[str, date, str]]:
    """Ticker, day and reason of each failed snapshot, unless withdrawn or outranked."""
    sql = """
        SELECT s.ticker, s.trade_date, reason
        FROM failures JOIN snapshots s USING (snapshot_id)
        LEFT JOIN ranked_snapshots failed USING (snapshot_id)
        WHERE snapshot_id NOT IN (SELECT snapshot_id FROM withdrawals WHERE withdrawn)
          AND NOT EXISTS (
              FROM ranked_snapshots other
              WHERE other.ticker = s.ticker AND other.trade_date = s.trade_date
                AND (failed.rank IS NULL OR other.rank < failed.rank)
                AND other.snapshot_id NOT IN (SELECT snapshot_id FROM failures)
          )
        ORDER BY s.trade_date, s.ticker, snapshot_id
    """
    return db.execute(sql).fetchall()


def newest_day(db: DuckDBPyConnection) -> date | None:
    return db.execute("SELECT max(trade_date) FROM ranked_snapshots").fetchall()[0][0]


def _candidates(db: DuckDBPyConnection, where: str, **parameters: object) -> list[Candidate]:
    sql = f"{_CANDIDATES} WHERE {where} ORDER BY trade_date, ticker"
    rows = db.sql(sql, params={"demo": DEMO_TICKER, **parameters}).to_arrow_table().to_pylist()
    return [Candidate(**row) for row in rows]
