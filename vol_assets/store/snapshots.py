"""Captured chains in the database."""

from datetime import UTC, datetime

import pandas as pd
from duckdb import DuckDBPyConnection
from pydantic import Field, FiniteFloat

from vol_assets.market.chain import QUOTE_DTYPES, Chain
from vol_assets.store.database import insert
from vol_assets.store.records import DayRecord, Utc, add_failure, add_row


class SnapshotRecord(DayRecord):
    source: str
    quote_time: Utc | None
    captured_at: Utc
    is_close: bool
    coverage: float = Field(ge=0, le=1)
    n_quotes: int
    n_live: int
    stated_spot: FiniteFloat | None
    implied_spot: FiniteFloat | None


def add_snapshot(
    db: DuckDBPyConnection, record: SnapshotRecord, quotes: pd.DataFrame, refusal: str | None
) -> None:
    """Add a snapshot, in the caller's transaction. A repeat can only raise the first's standing."""
    raise_standing = """
        UPDATE snapshots SET is_close = is_close OR ?, coverage = greatest(coverage, ?)
        WHERE snapshot_id = ?
    """
    standing = [record.is_close, record.coverage, record.snapshot_id]
    if db.execute(raise_standing, standing).fetchall()[0][0]:
        if refusal is None:
            _clear_failure(db, record.snapshot_id)
        return
    add_row(db, "snapshots", record.model_dump())
    stored = quotes.assign(last_trade=quotes["last_trade"].dt.tz_localize(None))
    insert(db, "option_quotes", stored, record.key())
    if refusal is not None:
        add_failure(db, record.snapshot_id, "capture", refusal)


def read_snapshot(db: DuckDBPyConnection, day: DayRecord) -> Chain:
    """A stored snapshot as the chain that it came from."""
    source, quote_time, is_close, spot, coverage = db.execute(
        "SELECT source, quote_time, is_close, stated_spot, coverage FROM snapshots "
        "WHERE snapshot_id = ?",
        [day.snapshot_id],
    ).fetchall()[0]
    # The date lets DuckDB skip the other days' blocks, so the cost does not grow with history.
    quotes = db.sql(
        f"SELECT {', '.join(QUOTE_DTYPES)} FROM option_quotes "
        "WHERE trade_date = ? AND snapshot_id = ?",
        params=[day.trade_date, day.snapshot_id],
    ).to_arrow_table()
    frame = quotes.to_pandas(date_as_object=False, use_threads=False)
    frame["last_trade"] = frame["last_trade"].dt.tz_localize(UTC)
    moment: datetime | None = quote_time and quote_time.replace(tzinfo=UTC)
    return Chain(
        day.ticker,
        day.trade_date,
        frame.astype(QUOTE_DTYPES),
        source,
        moment,
        is_close,
        spot,
        coverage,
    )


def _clear_failure(db: DuckDBPyConnection, snapshot_id: str) -> None:
    db.execute("DELETE FROM failures WHERE snapshot_id = ? AND stage = 'capture'", [snapshot_id])
