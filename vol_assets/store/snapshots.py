"""Captured chains in the database."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection
from pydantic import BaseModel, Field, FiniteFloat

from vol_assets.market.chain import Chain
from vol_assets.store.database import insert, transaction
from vol_assets.store.quote_tables import QUOTE_SCHEMA, to_frame
from vol_assets.store.records import DayRecord, Utc, add_failure

QUOTES_IN_A_BATCH = 250_000  # two of DuckDB's row groups, and 30 MB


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


class Facts(BaseModel):
    """What a snapshot's own quotes show."""

    snapshot_id: str
    thin_because: str | None
    spot_is_contradicted: bool
    reach_days: int  # to the last expiry with both a live call and a live put
    price_sample: list[int]


@dataclass(frozen=True)
class NewSnapshot:
    record: SnapshotRecord
    facts: Facts
    quotes: pa.Table
    refusal: str | None


def add_snapshots(db: DuckDBPyConnection, snapshots: Sequence[NewSnapshot]) -> int:
    """Add snapshots in the caller's transaction, and count the quotes that are new.

    One that is there already can only have its standing raised.
    """
    sql = "SELECT snapshot_id FROM snapshots WHERE snapshot_id IN (SELECT unnest(?))"
    ids = [snapshot.record.snapshot_id for snapshot in snapshots]
    known = {id_ for (id_,) in db.execute(sql, [ids]).fetchall()}
    new: list[NewSnapshot] = []
    again: list[NewSnapshot] = []
    for id_, snapshot in zip(ids, snapshots, strict=True):
        (again if id_ in known else new).append(snapshot)
        known.add(id_)
    if new:
        insert(db, "snapshots", pa.Table.from_pylist([s.record.model_dump() for s in new]))
        insert(db, "option_quotes", _quote_rows(new))
        add_facts(db, [snapshot.facts for snapshot in new])
    for snapshot in new:
        if snapshot.refusal is not None:
            add_failure(db, snapshot.record.snapshot_id, "capture", snapshot.refusal)
    for snapshot in again:
        _raise_standing(db, snapshot)
    return sum(len(snapshot.quotes) for snapshot in new)


def add_facts(db: DuckDBPyConnection, facts: Sequence[Facts]) -> None:
    rows = pa.Table.from_pylist([fact.model_dump(exclude={"price_sample"}) for fact in facts])
    samples = pa.array([fact.price_sample for fact in facts], pa.list_(pa.uint64()))
    insert(db, "snapshot_facts", rows.append_column("price_sample", samples), {"compared": False})


def lacking_facts(db: DuckDBPyConnection) -> list[DayRecord]:
    """The snapshots that an earlier release stored."""
    sql = """
        SELECT snapshot_id, ticker, trade_date FROM snapshots
        ANTI JOIN snapshot_facts USING (snapshot_id) ORDER BY trade_date, ticker, snapshot_id
    """
    return [DayRecord(**row) for row in db.sql(sql).to_arrow_table().to_pylist()]


def read_snapshot(db: DuckDBPyConnection, day: DayRecord) -> Chain:
    """A stored snapshot as the chain that it came from."""
    return next(read_snapshots(db, [day]))


def read_snapshots(db: DuckDBPyConnection, days: Iterable[DayRecord]) -> Iterator[Chain]:
    """Stored snapshots as chains, in order. The connection is free between one and the next."""
    sql = """
        SELECT snapshot_id, ticker, trade_date, source, quote_time, is_close, stated_spot AS spot,
               coverage, n_quotes
        FROM snapshots WHERE snapshot_id IN (SELECT unnest(?))
    """
    ids = [day.snapshot_id for day in days]
    found = db.sql(sql, params=[ids]).to_arrow_table().to_pylist()
    rows = {row["snapshot_id"]: row for row in found}
    filled = np.cumsum([rows[id_]["n_quotes"] for id_ in ids]) // QUOTES_IN_A_BATCH
    for batch in np.split(np.array(ids, dtype=object), np.flatnonzero(np.diff(filled)) + 1):
        quotes = _read_quotes(db, {id_: rows[id_] for id_ in batch}) if len(batch) else {}
        for id_ in batch:
            stated = {k: v for k, v in rows[id_].items() if k not in ("snapshot_id", "n_quotes")}
            stated["quote_time"] = stated["quote_time"] and stated["quote_time"].replace(tzinfo=UTC)
            yield Chain(quotes=to_frame(quotes[id_]), **stated)


def unread_sources(db: DuckDBPyConnection) -> list[str]:
    """Each file or ticker that the latest capture could not read, with the cause."""
    return [reason for (reason,) in db.execute("SELECT reason FROM unread_sources").fetchall()]


def set_unread_sources(db: DuckDBPyConnection, reasons: list[str]) -> None:
    if reasons != unread_sources(db):
        with transaction(db):
            db.execute("DELETE FROM unread_sources")
            insert(db, "unread_sources", pd.DataFrame({"reason": reasons}, dtype="str"))


def _quote_rows(snapshots: Sequence[NewSnapshot]) -> pa.Table:
    rows = pa.concat_tables(
        snapshot.quotes.select(QUOTE_SCHEMA.names).cast(_STORED) for snapshot in snapshots
    ).combine_chunks()
    sizes = [len(snapshot.quotes) for snapshot in snapshots]
    owner = pa.array(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes))
    for name in DayRecord.model_fields:
        values = pa.array([getattr(snapshot.record, name) for snapshot in snapshots])
        rows = rows.append_column(name, pa.DictionaryArray.from_arrays(owner, values))
    return rows


# Without a zone, so that nothing depends on the zone of whoever writes or reads.
_STORED = pa.schema(
    field.with_type(pa.timestamp("us")) if field.name == "last_trade" else field
    for field in QUOTE_SCHEMA
)


def _read_quotes(db: DuckDBPyConnection, snapshots: dict[str, dict]) -> dict[str, pa.Table]:
    # The dates let DuckDB skip the other days' blocks, so the cost does not grow with history.
    days = sorted({row["trade_date"] for row in snapshots.values()})
    sql = f"""
        SELECT owner, option_quotes.rowid AS row, {", ".join(QUOTE_SCHEMA.names)} FROM option_quotes
        JOIN unnest(?) WITH ORDINALITY AS chosen(snapshot_id, owner) USING (snapshot_id)
        WHERE trade_date IN ({", ".join("?" * len(days))})
    """
    table = db.sql(sql, params=[list(snapshots), *days]).to_arrow_table()
    owner = table["owner"].to_numpy().astype(np.int64)
    order = np.argsort(owner << 44 | table["row"].to_numpy(), kind="stable")
    ends = np.cumsum(np.bincount(owner, minlength=len(snapshots) + 1))
    table = table.select(QUOTE_SCHEMA.names).cast(QUOTE_SCHEMA).take(order)
    return {id_: table[ends[n] : ends[n + 1]] for n, id_ in enumerate(snapshots)}


def _raise_standing(db: DuckDBPyConnection, snapshot: NewSnapshot) -> None:
    sql = """
        UPDATE snapshots SET is_close = is_close OR ?, coverage = greatest(coverage, ?)
        WHERE snapshot_id = ?
    """
    record = snapshot.record
    db.execute(sql, [record.is_close, record.coverage, record.snapshot_id])
    if snapshot.refusal is None:
        sql = "DELETE FROM failures WHERE snapshot_id = ? AND stage = 'capture'"
        db.execute(sql, [record.snapshot_id])
