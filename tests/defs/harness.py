"""The daily job in a temporary folder, as the tests drive it."""

import os
import shutil
import tempfile
from datetime import date
from functools import cache
from pathlib import Path

import dagster as dg
import duckdb
import pytest

from tests.ingest.synthetic import make_chain, rates_text, write_chain
from vol_assets import calibrate
from vol_assets.definitions import defs
from vol_assets.defs import resources
from vol_assets.pipeline import fits
from vol_assets.sources.vendors.yahoo.client import YahooClient

ASSETS = [
    "spy_chain",
    "spot_history",
    "tbill_rate",
    "market_surface",
    "daily_calibration",
    "param_timeseries",
]
EVERYTHING = [*ASSETS, "fair_surface", "vol_metrics"]
_UNREPEATABLE = ("fit_ms", "fitted_at", "captured_at", "finished_at")
_PREPARED = tempfile.TemporaryDirectory()
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@cache
def _daily_job(*assets):
    """Dagster takes longer to make a selection's job than most tests take to run it."""
    return defs.resolve_job_def("daily").get_subset(asset_selection={*map(dg.AssetKey, assets)})


@cache
def _forgetful():
    """An instance that keeps only how each run ended. Storing its events is a third of a run.

    A test of what Dagster remembers brings its own instance.
    """
    instance = dg.DagsterInstance.ephemeral()
    events = instance.event_log_storage
    events.store_event = lambda event: None
    events.get_asset_records = lambda *_: []
    events.get_latest_materialization_events = lambda *_: {}
    events.fetch_observations = lambda *_, **__: dg.EventRecordsResult([], "", False)
    return instance


@cache
def _prepared(days, assets):
    """A job's folder after one run with the default settings, made once for all the tests."""
    folder = Path(tempfile.mkdtemp(dir=_PREPARED.name))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("VOL_")]:
            patch.delenv(name)
        job = Job(folder, patch)
        job.add(*days)
        job.succeed(assets)
    return folder.rename(f"{folder}.moved")  # so that the job takes a copy for the same files


class Job:
    def __init__(self, folder, monkeypatch):
        self.source, self.data, self.rates = folder / "chains", folder / "data", folder / "DTB3.csv"
        self.monkeypatch = monkeypatch
        self.source.mkdir()
        monkeypatch.chdir(folder)  # away from any .env in the checkout
        self.rates.write_text(rates_text(date(2025, 12, 31)))
        self.set(source=self.source, rates=self.rates, data_dir=self.data)

    def set(self, **variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(f"VOL_{name.upper()}", str(value))

    def go_live(self, servers, tickers="XSP"):
        """Switch to Yahoo and FRED as `servers` replays them, on its clock."""
        self.set(source="yahoo", rates="fred", tickers=tickers)
        self.monkeypatch.setattr(
            resources.YahooResource,
            "client",
            lambda _: YahooClient(clock=lambda: servers.now, sleep=servers.sleep),
        )

    def add(self, *days):
        for day in days:
            write_chain(self.source / f"{day}.csv", make_chain(day))

    def start_with(self, *days, assets=ASSETS):
        """As `add` and then `succeed` in an empty folder, but copied from the first such run."""
        shutil.copytree(_prepared(days, tuple(assets)), self.data.parent, dirs_exist_ok=True)

    def run(self, assets=None, *, config=None, tags=None, instance=None, **ops):
        """By default `ASSETS`, less spot_history where it has nothing to store."""
        is_idle = os.environ["VOL_SOURCE"] != "yahoo" and "VOL_DIVIDENDS" not in os.environ
        assets = assets or [name for name in ASSETS if not (is_idle and name == "spot_history")]
        ops = {name: {"config": settings} for name, settings in ops.items()}
        no_waits = {"fred": {"config": {"backoff_seconds": 0.0}}} if "tbill_rate" in assets else {}
        patience = {"database": {"config": {"busy_wait_seconds": 0.3}}}
        return _daily_job(*assets).execute_in_process(
            {**_QUIET, "resources": no_waits | patience, "ops": ops, **(config or {})},
            instance=instance or _forgetful(),
            tags=tags,
            raise_on_error=False,
        )

    def succeed(self, *args, **kwargs):
        result = self.run(*args, **kwargs)
        assert result.success, error_text(result)
        return result

    def rebuild(self, instance=None, **config):
        patience = {"database": {"config": {"busy_wait_seconds": 0.3}}}
        return defs.resolve_job_def("rebuild_database").execute_in_process(
            {**_QUIET, "resources": patience, "ops": {"rebuild_from_archive": {"config": config}}},
            instance=instance or _forgetful(),
            raise_on_error=False,
        )

    def break_fits(self, error, when=lambda options: True):
        """Make `calibrate` raise for some options. Returns a function that mends it."""

        def broken(*args, **options):
            if when(options):
                raise error
            return calibrate(*args, **options)

        self.monkeypatch.setattr(fits, "calibrate", broken)
        return lambda: self.monkeypatch.setattr(fits, "calibrate", calibrate)

    def sql(self, text):
        with duckdb.connect(self.data / "vol.duckdb", read_only=True) as db:
            return db.execute(text).fetchall()

    def column(self, text):
        return [value for (value,) in self.sql(text)]

    def marked_days(self):
        return self.column("SELECT trade_date FROM param_timeseries ORDER BY ALL")


def table_digests(data_dir):
    """The size and a hash of each table and view, less the columns that hold timings."""
    with duckdb.connect(data_dir / "vol.duckdb", read_only=True) as db:
        kept = f"COLUMNS(lambda name: name NOT IN {list(_UNREPEATABLE)})"
        return {
            name: db.execute(
                f"SELECT count(*), sum(hash(t)) FROM (SELECT {kept} FROM {name}) t"
            ).fetchone()
            for (name,) in db.execute("SHOW TABLES").fetchall()
        }


def listed_changes(shown):
    """The rows of the table of changed marks in an asset's metadata."""
    return [row.data for row in shown["changed_marks"].records] if "changed_marks" in shown else []


def error_text(result):
    texts = []
    for event in result.all_events:
        if event.is_step_failure or event.is_resource_init_failure:
            error = event.event_specific_data.error
            texts.append((error.cause or error).message)
    return "".join(texts)


def failed_checks(result):
    return {
        c.check_name: c.description for c in result.get_asset_check_evaluations() if not c.passed
    }


def metadata(result, asset):
    events = result.get_asset_materialization_events()
    (made,) = (e.materialization for e in events if e.asset_key == dg.AssetKey(asset))
    return {name: entry.value for name, entry in made.metadata.items()}
