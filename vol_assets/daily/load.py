"""From the raw archive to the database: the only way in for anything that was not computed."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from logging import Logger
from typing import get_args

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.daily.capture import refusal
from vol_assets.daily.progress import with_progress
from vol_assets.market.chain import Chain
from vol_assets.market.forwards import implied_spot
from vol_assets.store.archive import CHAINS, Archive, Journal
from vol_assets.store.database import StoreError, insert, transaction
from vol_assets.store.snapshots import SnapshotRecord, add_snapshot


@dataclass
class Load:
    files: int = 0
    quotes: int = 0
    damaged: list[str] = field(default_factory=list)


def load_archive(db: DuckDBPyConnection, archive: Archive, log: Logger) -> Load:
    """Load the files that the database has not seen, each in one transaction."""
    loaded, load = loaded_names(db), Load()
    kinds = (CHAINS, *get_args(Journal))
    names = [name for name in archive.names() if name.startswith(kinds) and name not in loaded]
    for name in with_progress(names, "Raw files loaded", log):
        kind = name.partition("/")[0]
        try:
            with transaction(db):
                if kind == CHAINS:
                    chain, captured_at = archive.read_chain(name)
                    _load_chain(db, chain, captured_at)
                    load.quotes += len(chain.quotes)
                else:
                    insert(db, kind, archive.read_table(name), replace=True)
                db.execute("INSERT INTO raw_files (name) VALUES (?)", [name])
        except StoreError as error:
            load.damaged.append(str(error))
        else:
            load.files += 1
    return load


def loaded_names(db: DuckDBPyConnection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM raw_files").fetchall()}


def store_changes(
    db: DuckDBPyConnection, archive: Archive, journal: Journal, rows: pd.DataFrame, log: Logger
) -> int:
    """Archive and then load those rows that the journal's table lacks. Returns how many."""
    load_archive(db, archive, log)
    stored = db.execute(f"SELECT {', '.join(rows.columns)} FROM {journal}").fetchall()
    known = set(stored)
    changes = rows.loc[[row not in known for row in rows.itertuples(index=False, name=None)]]
    if len(changes):
        archive.append(journal, changes)
        load_archive(db, archive, log)
    return len(changes)


def _load_chain(db: DuckDBPyConnection, chain: Chain, captured_at: datetime) -> None:
    cause = refusal(chain)
    record = SnapshotRecord(
        snapshot_id=chain.snapshot_id,
        captured_at=captured_at,
        n_quotes=len(chain.quotes),
        n_live=((chain.quotes["bid"] > 0) & (chain.quotes["ask"] > 0)).sum(),
        stated_spot=_price(chain.spot),
        implied_spot=None if cause else _price(implied_spot(chain)),
        **{name: getattr(chain, name) for name in _STATED},
    )
    add_snapshot(db, record, chain.quotes, cause)


_STATED = ("ticker", "trade_date", "source", "quote_time", "is_close", "coverage")


def _price(value: float | None) -> float | None:
    return value if value is not None and 0 < value < math.inf else None
