"""The database and the live sources, as Dagster resources."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import date
from logging import Logger
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg
import pandas as pd
from dagster_duckdb import DuckDBResource
from duckdb import DuckDBPyConnection
from pydantic import Field, PrivateAttr

from vol_assets.defs.settings import SettingsResource
from vol_assets.runner import Runner
from vol_assets.sources.fred import fetch_rates
from vol_assets.store.archive import Archive
from vol_assets.store.database import BUSY_WAIT_SECONDS, WRITER_CONFIG, Database
from vol_assets.workers import Workers

if TYPE_CHECKING:
    from vol_assets.sources.vendors.yahoo.client import YahooClient


class DatabaseResource(DuckDBResource):
    """vol.duckdb. Runs queue for it, and a connection is closed even after an error."""

    settings: SettingsResource
    database: str = Field(
        default="",
        description="Path of the database, with the raw archive beside it. "
        "If empty, vol.duckdb in VOL_DATA_DIR.",
    )
    busy_wait_seconds: float = Field(
        default=BUSY_WAIT_SECONDS,
        ge=0,
        description="How long to wait for another program, such as a notebook, to let go of it.",
    )

    _workers: Workers | None = PrivateAttr(None)

    def teardown_after_execution(self, _: dg.InitResourceContext) -> None:
        self.workers.close()

    @property
    def workers(self) -> Workers:
        """They serve all the steps of a run."""
        self._workers = self._workers or Workers(self.settings.values.scheduler)
        return self._workers

    @property
    def file(self) -> Database:
        default = Database.in_folder(self.settings.values.data_dir).path
        config = {"custom_user_agent": "dagster", **self.connection_config}  # as the library's
        return Database(Path(self.database or default), self.busy_wait_seconds, config)

    @property
    def archive(self) -> Archive:
        return Archive.in_folder(self.file.folder)

    def read(self) -> AbstractContextManager[DuckDBPyConnection]:
        return self.file.read()

    @contextmanager
    def get_connection(self) -> Iterator[DuckDBPyConnection]:
        """dagster-duckdb's connection, once it is this run's turn and the schema is today's."""
        file = self.file
        config = {**WRITER_CONFIG, **file.config}
        plain = DuckDBResource(database=str(file.path), connection_config=config)
        # The library would try a busy or damaged file for 100 s, and then not name the cause. So
        # the file is opened first, and the library's connection shares what DuckDB has loaded.
        with file.write(), plain.get_connection() as db, closing(db):
            yield db

    @contextmanager
    def runner(self, log: Logger) -> Iterator[Runner]:
        with self.get_connection() as db:
            yield Runner(db, self.archive, log, self.workers)


class YahooResource(dg.ConfigurableResource):
    """Option chains and closes from Yahoo Finance, through yfinance."""

    pause_seconds: float = Field(
        default=0.3, ge=0, description="Pause before each request for an expiry."
    )
    attempts: int = Field(default=4, ge=1, description="Fruitless tries in a row before giving up.")
    backoff_seconds: float = Field(
        default=2.0, ge=0, description="First wait after a failure. It doubles."
    )
    deadline_seconds: float = Field(
        default=600.0, gt=0, description="Most time spent on one ticker."
    )

    def client(self) -> "YahooClient":
        from vol_assets.sources.vendors.yahoo.client import (
            YahooClient,
        )  # yfinance is slow to import

        return YahooClient(**self.model_dump())


class FredResource(dg.ConfigurableResource):
    """The T-bill rate and the Treasury curve, from FRED."""

    timeout_seconds: float = Field(default=20.0, gt=0, description="How long to wait for a reply.")
    attempts: int = Field(default=3, ge=1, description="Tries before giving up.")
    backoff_seconds: float = Field(
        default=2.0, ge=0, description="First wait after a failure. It doubles."
    )

    def fetch(self, start: date) -> pd.Series | pd.DataFrame:
        return fetch_rates(start, **self.model_dump())
