"""Opening `vol.duckdb`: one process at a time, and never on a schema from the future."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection
from filelock import FileLock
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from vol_assets.atomic import atomic_path
from vol_assets.store import schema

DATABASE_NAME = "vol.duckdb"
BUSY_WAIT_SECONDS = 20.0
# DuckDB would otherwise keep every block that a backfill writes in memory.
_WRITER_CONFIG: dict[str, Any] = {"memory_limit": "400MB", "threads": 2}


class StoreError(RuntimeError):
    """The database or the raw archive cannot be used. The message says why, and what to do."""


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
        with self.lock():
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
                if schema.version(db) == len(schema.MIGRATIONS):
                    yield db
                    return
            with self.open(read_only=False) as db:
                schema.migrate(db)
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
            found, known = schema.version(db), len(schema.MIGRATIONS)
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
            checkpoint(db)

    def _connect(self, read_only: bool) -> DuckDBPyConnection:
        config = {**({} if read_only else _WRITER_CONFIG), **self.config}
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


def query(db: DuckDBPyConnection, sql: str, *parameters: Any) -> pd.DataFrame:
    return db.execute(sql, list(parameters)).df(date_as_object=True)


def checkpoint(db: DuckDBPyConnection) -> None:
    """Move the write-ahead log into the file, which then stands alone."""
    db.execute("CHECKPOINT")


def column_types(db: DuckDBPyConnection, table: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in db.execute(f"DESCRIBE {table}").fetchall()}


def count_rows(db: DuckDBPyConnection, table: str) -> int:
    return db.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0]


def insert(
    db: DuckDBPyConnection,
    table: str,
    rows: pd.DataFrame | pa.Table,
    constants: Mapping[str, Any] | None = None,
    *,
    replace: bool = False,
) -> None:
    """Insert rows by column name, with `constants` in further columns. NaN is stored as NULL."""
    if isinstance(rows, pd.DataFrame):
        rows = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
    constants = constants or {}
    names = [f'"{name}"' for name in rows.column_names]
    db.register("incoming", rows)
    db.execute(
        f"INSERT {'OR REPLACE' if replace else ''} INTO {table} "
        f"({', '.join([*constants, *names])}) "
        f"SELECT {', '.join(['?'] * len(constants) + names)} FROM incoming",
        list(constants.values()),
    )
    db.unregister("incoming")
