"""Captured chains in the database."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC
from typing import Any, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.market.chain import Chain
from vol_assets.market.tables import UTC_TIMES
from vol_assets.store.archive import QUOTE_SCHEMA
from vol_assets.store.columns import to_columns
from vol_assets.store.database import column, insert, insert_parts, read_parts, records, registered
from vol_assets.workers import batches

QUOTES_IN_A_READ = 220_000
_WITHOUT_ZONE = pa.schema(
    field.with_type(pa.timestamp("us")) if field.name == "last_trade" else field
    for field in QUOTE_SCHEMA
)
# The same quotes can be seen again once they are known to be the close, or to be whole. The close
# then gives the spot, and its maturities run from the bell, so the snapshot is cleaned again.
_SEEN_AGAIN = """
    UPDATE work SET is_settled = false FROM snapshots s JOIN new USING (snapshot_id)
    WHERE stage = 'surface' AND subject = snapshot_id AND new.is_close AND NOT s.is_close;
    UPDATE snapshots s
    SET quote_time = new.quote_time, stated_spot = new.stated_spot, implied_spot = new.implied_spot,
        earnings_time = new.earnings_time, spot_is_contradicted = new.spot_is_contradicted
    FROM new WHERE s.snapshot_id = new.snapshot_id AND new.is_close AND NOT s.is_close;
    UPDATE snapshots s
    SET is_close = s.is_close OR new.is_close, coverage = greatest(s.coverage, new.coverage),
        refusal = if(new.refusal IS NULL, NULL, s.refusal), thin_because = new.thin_because,
        spot_is_contradicted = coalesce(s.spot_is_contradicted, new.spot_is_contradicted),
        reach_days = new.reach_days, price_sample = new.price_sample
    FROM new WHERE s.snapshot_id = new.snapshot_id
"""


class SnapshotRows(NamedTuple):
    """A snapshot in a form that is cheap to store, to read and to send to a worker."""

    row: dict[str, Any]  # of the table snapshots
    quotes: pa.Table

    @classmethod
    def of(cls, row: dict[str, Any], archived: pa.Table) -> "SnapshotRows":
        return cls(row, archived.select(QUOTE_SCHEMA.names).cast(_WITHOUT_ZONE))

    def to_chain(self) -> Chain:
        row, moment = self.row, self.row["quote_time"]
        columns = {**to_columns(self.quotes)}
        columns["last_trade"] = pa.array(columns["last_trade"], UTC_TIMES)
        return Chain(
            **{n: row[n] for n in ("ticker", "trade_date", "source", "is_close", "coverage")},
            quotes=columns,
            quote_time=moment and moment.replace(tzinfo=UTC),
            spot=row["stated_spot"],
        )


def add_snapshots(db: DuckDBPyConnection, snapshots: Sequence[SnapshotRows]) -> None:
    """Add snapshots. One that is there already keeps the best that is known of it."""
    sql = "SELECT snapshot_id FROM snapshots WHERE snapshot_id IN (SELECT unnest(?::VARCHAR[]))"
    known = set(column(db, sql, [each.row["snapshot_id"] for each in snapshots]))
    new: list[SnapshotRows] = []
    again: list[SnapshotRows] = []
    for each in snapshots:
        (again if each.row["snapshot_id"] in known else new).append(each)
        known.add(each.row["snapshot_id"])
    insert(db, "snapshots", [each.row for each in new])
    quotes = [each.quotes for each in new]
    names = "snapshot_id", "ticker", "trade_date"
    insert_parts(db, "option_quotes", quotes, **{n: [each.row[n] for each in new] for n in names})
    for each in again:
        with registered(db, new=[each.row]):
            db.execute(_SEEN_AGAIN)


def read_snapshots(db: DuckDBPyConnection, snapshot_ids: Iterable[str]) -> Iterator[SnapshotRows]:
    """Stored snapshots, in order. The connection is free between one and the next."""
    sql = """
        SELECT snapshot_id, ticker, trade_date, source, quote_time, is_close, stated_spot, coverage,
               n_quotes
        FROM snapshots WHERE snapshot_id IN (SELECT unnest(?::VARCHAR[]))
    """
    wanted = list(snapshot_ids)
    rows = {row["snapshot_id"]: row for row in records(db, sql, wanted)}
    for ids in batches(wanted, QUOTES_IN_A_READ, lambda id_: rows[id_]["n_quotes"]):
        quotes = _read_quotes(db, {id_: rows[id_] for id_ in ids})
        yield from (SnapshotRows(rows[id_], quotes[id_]) for id_ in ids)


def replace_texts(db: DuckDBPyConnection, table: str, texts: Iterable[str]) -> None:
    """Make these the rows of a table that has one column."""
    if (texts := sorted(texts)) != column(db, f"FROM {table} ORDER BY ALL"):
        db.execute(f"DELETE FROM {table}; INSERT INTO {table} SELECT unnest(?::VARCHAR[])", [texts])


def _read_quotes(db: DuckDBPyConnection, snapshots: dict[str, dict]) -> dict[str, pa.Table]:
    """Each snapshot's quotes in the order of its source."""
    # The dates and tickers let DuckDB skip most blocks, so the cost does not grow with the table.
    tickers = sorted(row["ticker"] for row in snapshots.values())
    days = sorted({row["trade_date"] for row in snapshots.values()})
    sql = f"""
        SELECT owner, option_quotes.rowid, {", ".join(QUOTE_SCHEMA.names)} FROM option_quotes
        JOIN unnest(?) WITH ORDINALITY AS chosen(snapshot_id, owner) USING (snapshot_id)
        WHERE trade_date IN ({", ".join("?" * len(days))}) AND ticker BETWEEN ? AND ?
    """
    owners = range(1, len(snapshots) + 1)
    parts = read_parts(db, sql, owners, list(snapshots), *days, tickers[0], tickers[-1])
    return dict(zip(snapshots, parts, strict=True))
