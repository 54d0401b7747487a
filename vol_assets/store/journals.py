"""Which raw files the database holds, and how a journal's rows go into its table."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.store.database import insert
from vol_assets.store.inputs import RATES, replace_rates


def loaded_names(db: DuckDBPyConnection, folder: str = "") -> set[str]:
    sql = "SELECT name FROM raw_files WHERE starts_with(name, ?)"
    return set(db.sql(sql, params=[folder]).to_arrow_table()["name"].to_pylist())


def mark_loaded(db: DuckDBPyConnection, names: Sequence[str]) -> None:
    insert(db, "raw_files", pa.table({"name": pa.array(names, pa.string())}))


def journal_tables(db: DuckDBPyConnection) -> set[str]:
    """The tables that can have a journal: those whose rows have a key."""
    sql = "SELECT table_name FROM duckdb_tables() WHERE has_primary_key"
    return {name for (name,) in db.execute(sql).fetchall()}


def apply_journal(db: DuckDBPyConnection, table: str, rows: pa.Table) -> None:
    if table == RATES:
        replace_rates(db, rows)
    else:
        insert(db, table, rows, replace=True)


def rows_not_in(db: DuckDBPyConnection, table: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Those of the rows that the table lacks, or holds with other values."""
    if rows.empty:
        return rows
    offered = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
    db.register("offered", offered.append_column("_row", pa.array(range(len(rows)))))
    same = " AND ".join(f'o."{name}" IS NOT DISTINCT FROM t."{name}"' for name in rows.columns)
    sql = f"SELECT _row FROM offered o ANTI JOIN {table} t ON {same} ORDER BY _row"
    positions = db.execute(sql).fetchnumpy()["_row"]
    db.unregister("offered")
    return rows.iloc[positions]
