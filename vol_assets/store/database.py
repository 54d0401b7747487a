"""Opening `vol.duckdb`: one process at a time, and never on a schema from the future."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection
from filelock import FileLock
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from vol_assets.arrays import run_bounds
from vol_assets.atomic import atomic_path
from vol_assets.errors import StoreError
from vol_assets.store import schema

DATABASE_NAME = "vol.duckdb"
BUSY_WAIT_SECONDS = 20.0
# DuckDB would otherwise keep every block that a backfill writes in memory.
WRITER_CONFIG: dict[str, Any] = {"memory_limit": "300MB", "threads": 2}
_ROWS_IN_A_CHUNK = 16_384  # DuckDB grows a chunk by copying it, into memory that is new each time

Record: TypeAlias = dict[str, Any]  # a row, by column
Rows: TypeAlias = pd.DataFrame | pa.Table | list[Record]


class DatabaseBusyError(StoreError):
    """A program other than this one has the database open."""


class DatabaseDamagedError(StoreError):
    """DuckDB cannot read the file."""


@dataclass(frozen=True)
class Database:
    """A DuckDB file. Runs queue for it on an OS lock, which dies with its process.

    A connection keeps every other run waiting, so read what is needed, leave the block and then
    compute. Do not open one inside another.
    """

    path: Path
    busy_wait_seconds: float = BUSY_WAIT_SECONDS  # for programs that do not take the lock
    config: Mapping[str, Any] = field(default_factory=dict)  # DuckDB's own settings

    @classmethod
    def in_folder(cls, data_dir: Path | str) -> "Database":
        return cls(Path(data_dir) / DATABASE_NAME)

    @property
    def folder(self) -> Path:
        return self.path.parent

    def lock(self) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path.with_name(f".{self.path.name}.lock"))

    @contextmanager
    def write(self) -> Iterator[DuckDBPyConnection]:
        """A read-write connection. The database is created or migrated first if need be."""
        with self.lock(), self.prepared() as db:
            yield db

    @contextmanager
    def prepared(self) -> Iterator[DuckDBPyConnection]:
        """What `write` gives, for a caller that holds the lock."""
        if not self.path.exists():
            self._create()
        with self.open(read_only=False) as db:
            schema.migrate(db)
            yield db

    @contextmanager
    def read(self) -> Iterator[DuckDBPyConnection]:
        """A read-only connection. Where nothing is stored yet, the tables are there and empty."""
        if not self.path.exists():
            with closing(duckdb.connect()) as db:
                schema.migrate(db)
                yield db
            return
        with self.lock():
            with self.open(read_only=True) as db:
                if schema.version(db) == schema.VERSION:
                    yield db
                    return
            with self.prepared() as db:
                yield db

    @contextmanager
    def open(self, *, read_only: bool) -> Iterator[DuckDBPyConnection]:
        """A connection for a caller that holds the lock."""
        patiently = Retrying(
            retry=retry_if_exception_type(DatabaseBusyError),
            stop=stop_after_delay(self.busy_wait_seconds),
            wait=wait_fixed(0.25),
            reraise=True,
        )
        with closing(patiently(self._connect, read_only)) as db:
            found, known = schema.version(db), schema.VERSION
            if found > known:
                raise StoreError(
                    f"{self.path} was written by a newer vol_assets (schema version {found}; this "
                    f"one knows {known}). Upgrade vol_assets, or use another VOL_DATA_DIR."
                )
            yield db

    @property
    def log_path(self) -> Path:
        """DuckDB's write-ahead log, which a killed run leaves behind."""
        return self.path.with_name(f"{self.path.name}.wal")

    def _create(self) -> None:
        # The log of a deleted database must not be replayed into its successor.
        self.log_path.unlink(missing_ok=True)
        for abandoned in self.folder.glob(f".{self.path.name}.*.tmp*"):
            abandoned.unlink()
        with atomic_path(self.path) as scratch, closing(duckdb.connect(scratch)) as db:
            schema.migrate(db)
            db.execute("CHECKPOINT")  # the file then stands alone, without its log

    def _connect(self, read_only: bool) -> DuckDBPyConnection:
        config = {**({} if read_only else WRITER_CONFIG), **self.config}
        try:
            return duckdb.connect(self.path, read_only, config)
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            if isinstance(error, duckdb.ConnectionException) or any(
                sign in cause for sign in ("Could not set lock", "used by another process")
            ):
                raise DatabaseBusyError(
                    f"{self.path} is held open by another program, such as a notebook. Close it "
                    "and run again: captured snapshots are safe in raw/. Readers can use "
                    f"param_timeseries.parquet, which takes no lock. DuckDB said: {cause}"
                ) from None
            raise DatabaseDamagedError(
                f"{self.path} cannot be opened: {cause} If the file is damaged, the job "
                "rebuild_database makes a new one from raw/."
            ) from None


@contextmanager
def transaction(db: DuckDBPyConnection) -> Iterator[None]:
    """Make the block's writes all or nothing."""
    db.begin()
    try:
        yield
    except BaseException:
        db.rollback()
        raise
    db.commit()


@contextmanager
def one_thread(db: DuckDBPyConnection) -> Iterator[None]:
    """For many small queries, on which more threads only cost processor time and memory."""
    threads = scalar(db, "SELECT current_setting('threads')")
    db.execute("SET threads = 1")
    yield
    db.execute(f"SET threads = {threads}")


def query(db: DuckDBPyConnection, sql: str, *parameters: Any) -> pd.DataFrame:
    return db.execute(sql, list(parameters)).df(date_as_object=True)


def arrow(db: DuckDBPyConnection, sql: str, *parameters: Any) -> pa.Table:
    return db.sql(sql, params=list(parameters)).to_arrow_table(_ROWS_IN_A_CHUNK)


def read_parts(
    db: DuckDBPyConnection, sql: str, owners: Iterable[int], *parameters: Any
) -> list[pa.Table]:
    """Each owner's rows, in the order of their row ids. The query's first two columns are those.

    The rows come in long runs, so this costs a fraction of an ORDER BY.
    """
    table = arrow(db, sql, *parameters)
    owner, row = (table.column(n).to_numpy().astype(np.int64) for n in (0, 1))
    places, table = owner << 40 | row, table.select(range(2, table.num_columns))
    runs, parts = run_bounds(places - np.arange(len(places))), defaultdict(list)
    for run in places[runs[:-1]].argsort() if len(places) else ():
        parts[owner[runs[run]]].append(table[runs[run] : runs[run + 1]])
    return [pa.concat_tables(parts[each] or [table[:0]]) for each in owners]


def records(db: DuckDBPyConnection, sql: str, *parameters: Any) -> list[Record]:
    rows = db.execute(sql, list(parameters)).fetchall()
    names = [name for name, *_ in db.description]
    return [dict(zip(names, row, strict=True)) for row in rows]


def scalar(db: DuckDBPyConnection, sql: str, *parameters: Any) -> Any:
    return db.execute(sql, list(parameters)).fetchall()[0][0]


def column(db: DuckDBPyConnection, sql: str, *parameters: Any) -> list[Any]:
    return [value for (value,) in db.execute(sql, list(parameters)).fetchall()]


@contextmanager
def registered(db: DuckDBPyConnection, **tables: Rows) -> Iterator[None]:
    """Let the block's SQL read rows under a name. NaN in a data frame is read as NULL."""
    for name, rows in tables.items():
        if isinstance(rows, pd.DataFrame):
            rows = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
        db.register(name, pa.Table.from_pylist(rows) if isinstance(rows, list) else rows)
    yield
    for name in tables:
        db.unregister(name)


def insert(db: DuckDBPyConnection, table: str, rows: Rows) -> None:
    """Insert rows by column name."""
    if len(rows):
        with registered(db, incoming=rows):
            db.execute(f"INSERT INTO {table} BY NAME FROM incoming")


def insert_parts(
    db: DuckDBPyConnection, table: str, parts: Sequence[pa.Table], **owners: Sequence[Any]
) -> None:
    """Insert each part's rows, with further columns that have one value for each part."""
    owner = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])
    if len(owner):
        rows = pa.concat_tables(filter(len, parts), promote_options="permissive").combine_chunks()
        for name, values in owners.items():
            rows = rows.append_column(name, pa.DictionaryArray.from_arrays(owner, pa.array(values)))
        insert(db, table, rows)


def utc_now() -> datetime:
    """Times are stored without a zone, so that nothing depends on the zone of their reader."""
    return datetime.now(UTC).replace(tzinfo=None)
