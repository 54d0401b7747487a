"""What is left to do, worked out from the tables alone, so that any run can finish another's."""

from collections.abc import Collection
from datetime import date

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.market.terms import DEMO_TICKER
from vol_assets.store.database import query
from vol_assets.store.records import DayRecord


class Candidate(DayRecord):
    """The snapshot that a day's mark should come from, and its newest surface, if it has one."""

    is_synthetic: bool
    is_partial: bool = False
    surface_id: int | None = None
    rate: float | None = None
    rate_date: date | None = None
    rate_is_stale: bool | None = None
    curve: str | None = None
    cleaning: str | None = None
    fit_settings: str | None = None  # those that the surface was fitted with, or is to be
    lacks_heston: bool = True
    lacks_heston_pp: bool = True


_IS_SYNTHETIC = f"ticker = '{DEMO_TICKER}' AND source = 'demo' AS is_synthetic"
# The best snapshot of each day, passing over those that failed before they ever gave a fit.
_CANDIDATES = f"""
WITH best AS (
    SELECT snapshot_id, ticker, trade_date, is_partial, {_IS_SYNTHETIC}
    FROM ranked_snapshots
    WHERE snapshot_id NOT IN (SELECT snapshot_id FROM failures)
       OR snapshot_id IN (SELECT snapshot_id FROM calibrations)
    QUALIFY rank = min(rank) OVER (PARTITION BY ticker, trade_date)
), fitted AS (
    SELECT surface_id, coalesce(any_value(settings), '{{}}') AS settings
    FROM calibrations GROUP BY surface_id
), newest AS (
    SELECT snapshot_id, surface_id, rate, rate_date, rate_is_stale, curve, cleaning,
           coalesce(settings, fit_settings) AS fit_settings, settings IS NOT NULL AS has_heston,
           surface_id IN (
               SELECT surface_id FROM heston_pp_calibrations
               UNION ALL SELECT surface_id FROM heston_pp_failures
           ) AS has_heston_pp
    FROM surfaces LEFT JOIN fitted USING (surface_id)
    WHERE surface_id IN (SELECT max(surface_id) FROM surfaces GROUP BY snapshot_id)
)
SELECT *, has_heston IS NOT true AS lacks_heston, has_heston_pp IS NOT true AS lacks_heston_pp
FROM best ANTI JOIN failures USING (snapshot_id) LEFT JOIN newest USING (snapshot_id)
"""
_CONTENDING = """snapshot_id NOT IN (
    SELECT snapshot_id FROM withdrawals WHERE withdrawn UNION ALL SELECT snapshot_id FROM set_aside
)"""
_IN_RANGE = "trade_date BETWEEN $start AND $end AND (len($tickers) = 0 OR ticker IN $tickers)"


def needing_surface(db: DuckDBPyConnection) -> list[Candidate]:
    """Days with no surface, or with one that rests on a stale rate."""
    return _candidates(db, "surface_id IS NULL OR rate_is_stale")


def needing_fit(db: DuckDBPyConnection) -> list[Candidate]:
    """Days whose surface lacks the fit of either model."""
    return _candidates(db, "surface_id IS NOT NULL AND (lacks_heston OR lacks_heston_pp)")


def samples_by_rates(db: DuckDBPyConnection) -> list[Candidate]:
    """One day's surface for each date and set of rates in use, whatever the number of tickers."""
    same = "trade_date, is_synthetic, rate, rate_is_stale, curve"
    return _candidates(
        db, f"surface_id IS NOT NULL QUALIFY row_number() OVER (PARTITION BY {same}) = 1"
    )


def on_dates(db: DuckDBPyConnection, dates: Collection[date]) -> list[Candidate]:
    return _candidates(db, "trade_date IN $dates", dates=list(dates)) if dates else []


def failed_on_rates(db: DuckDBPyConnection) -> list[Candidate]:
    """Snapshots whose cleaning failed, each with the `curve` that it was given."""
    sql = f"""
        SELECT snapshot_id, ticker, trade_date, curve, {_IS_SYNTHETIC}
        FROM failures JOIN snapshots USING (snapshot_id) WHERE curve IS NOT NULL
    """
    return [Candidate(**row) for row in db.sql(sql).to_arrow_table().to_pylist()]


def forget_failure(db: DuckDBPyConnection, snapshot_id: str) -> None:
    db.execute("DELETE FROM failures WHERE snapshot_id = ?", [snapshot_id])


def reopen(db: DuckDBPyConnection, start: date, end: date, tickers: list[str]) -> list[Candidate]:
    """Forget the failed surfaces and fits of a range of days, and return the days."""
    days = {"start": start, "end": end, "tickers": tickers}
    db.execute(
        "DELETE FROM failures WHERE stage <> 'capture' "
        f"AND snapshot_id IN (SELECT snapshot_id FROM snapshots WHERE {_IN_RANGE})",
        days,
    )
    return _candidates(db, _IN_RANGE, **days)


def snapshots_between(
    db: DuckDBPyConnection, start: date, end: date, also: Collection[str]
) -> dict[str, str]:
    """The ticker of each snapshot in a range of days that could give a mark, or is in `also`."""
    sql = """
        SELECT snapshot_id, ticker FROM snapshots WHERE trade_date BETWEEN ? AND ?
        AND (snapshot_id IN (SELECT snapshot_id FROM ranked_snapshots) OR snapshot_id IN ?)
    """
    return dict(db.execute(sql, [start, end, list(also)]).fetchall())


def is_withdrawn(db: DuckDBPyConnection, snapshot_ids: Collection[str]) -> dict[str, bool]:
    """Whether each snapshot is withdrawn, or out as a repeat. An unknown id is left out."""
    sql = """
        SELECT snapshot_id, withdrawn IS true OR snapshot_id IN (SELECT snapshot_id FROM repeats)
        FROM snapshots LEFT JOIN withdrawals USING (snapshot_id) WHERE snapshot_id IN ?
    """
    return dict(db.execute(sql, [list(snapshot_ids)]).fetchall()) if snapshot_ids else {}


def contending(db: DuckDBPyConnection) -> set[str]:
    """The snapshots that are neither withdrawn nor set aside, the refused ones included."""
    sql = f"SELECT snapshot_id FROM snapshots WHERE {_CONTENDING}"
    return {snapshot_id for (snapshot_id,) in db.execute(sql).fetchall()}


def failed_snapshots(db: DuckDBPyConnection) -> pd.DataFrame:
    """The snapshots that should have given their day's mark, and were refused or failed.

    The columns are ticker, trade_date, reason, snapshot_id, stage and captured_at.
    """
    sql = f"""
        WITH ranked AS MATERIALIZED (FROM ranked_snapshots), serving AS (
            SELECT ticker, trade_date, min(rank) AS best FROM ranked
            WHERE snapshot_id NOT IN (SELECT snapshot_id FROM failures) GROUP BY ALL
        )
        SELECT ticker, trade_date, reason, snapshot_id, stage, captured_at
        FROM failures JOIN snapshots USING (snapshot_id)
        LEFT JOIN (SELECT snapshot_id, rank FROM ranked) USING (snapshot_id)
        LEFT JOIN serving USING (ticker, trade_date)
        WHERE {_CONTENDING} AND (best IS NULL OR rank < best)
        ORDER BY trade_date, ticker, snapshot_id
    """
    return query(db, sql)


def failed_days(db: DuckDBPyConnection) -> list[tuple[str, date, str]]:
    """Ticker, day and reason of each of `failed_snapshots`."""
    failed = failed_snapshots(db)
    return list(zip(failed["ticker"], failed["trade_date"], failed["reason"], strict=True))


def newest_day(db: DuckDBPyConnection) -> date | None:
    return db.execute("SELECT max(trade_date) FROM ranked_snapshots").fetchall()[0][0]


def _candidates(db: DuckDBPyConnection, where: str, **parameters: object) -> list[Candidate]:
    sql = f"FROM ({_CANDIDATES}) WHERE {where} ORDER BY trade_date, ticker"
    return [Candidate(**row) for row in db.sql(sql, params=parameters).to_arrow_table().to_pylist()]
