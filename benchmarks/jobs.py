"""Running the daily job as a user would, on chains moved to other days and tickers."""

import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import pandas as pd
import psutil

from vol_assets.market.calendar import trading_days
from vol_assets.sources.files import chain_files, read_chain

HERE = Path(__file__).parents[1]
FIRST_DAY = date(2024, 1, 2)
_DATES = re.compile(rb"\d{4}-\d\d-\d\d|(?<=[A-Z])\d{6}(?=[CP]\d{8})")  # ISO, or in a symbol
_DAILY = [
    "-m",
    "dagster",
    "asset",
    "materialize",
    "-m",
    "vol_assets.definitions",
    "--select",
    "group:daily",
]
# Prints its address, and ends when its input does.
_CLUSTER = """
import sys, distributed
options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
with distributed.LocalCluster(n_workers=2, **options) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float  # of all its processes together, with what they share counted once


def checkouts(release: Path | None) -> dict[str, Path]:
    return {"now": HERE} | ({"release": release.absolute()} if release else {})


def _write_rates(folder: Path, last: date) -> None:
    """A rates file beside a folder of chains, where `start_job` looks for it."""
    weekdays = pd.bdate_range(FIRST_DAY - timedelta(10), max(last, FIRST_DAY + timedelta(840)))
    rates = pd.DataFrame({"observation_date": weekdays, "DTB3": 3.75})
    rates.to_csv(folder.with_name("DTB3.csv"), index=False)


def write_days(originals: Path, folder: Path, count: int) -> list[Path]:
    """Write `count` trading days, each a chain of the same weekday that is moved by whole weeks."""
    paths = [originals] if originals.is_file() else chain_files(originals)
    dated = {read_chain(path).trade_date: path for path in paths}
    weekdays = {day.weekday() for day in dated}
    days = trading_days(FIRST_DAY, FIRST_DAY + timedelta(weeks=2 * count + 2))
    days = [day for day in days if day.weekday() in weekdays][:count]
    folder.mkdir()
    for n, day in enumerate(days):
        choices = [known for known in dated if known.weekday() == day.weekday()]
        original = choices[n // 5 % len(choices)]
        text = _moved(text_of(dated[original]), day - original)
        (folder / f"{day}.csv.gz").write_bytes(gzip.compress(text, 1))
    _write_rates(folder, days[-1])
    return sorted(folder.iterdir())


def text_of(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def _moved(text: bytes, shift: timedelta) -> bytes:
    @cache
    def move(spelt: bytes) -> bytes:
        in_symbol = len(spelt) == 6
        day = date.fromisoformat("20" * in_symbol + spelt.decode()) + shift
        return day.strftime("%y%m%d" if in_symbol else "%Y-%m-%d").encode()

    return _DATES.sub(lambda match: move(match[0]), text)


def start(arguments: list[str], log: Path, checkout: Path = HERE, **variables: str) -> psutil.Popen:
    """Start Python on a checkout's code, in the folder of the log."""
    ours = ("DAGSTER_HOME", "VOL_", "PYTHONDONTWRITEBYTECODE")  # an installed package has bytecode
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    variables |= {"PYTHONPATH": str(checkout.absolute()), "DAGSTER_DISABLE_TELEMETRY": "1"}
    with log.open("wb") as file:
        return psutil.Popen(
            [sys.executable, *arguments],
            env=inherited | variables,
            cwd=log.parent,
            stdout=file,
            stderr=subprocess.STDOUT,
        )


def start_job(source: Path, data_dir: Path, checkout: Path = HERE, **more: str) -> psutil.Popen:
    """Start the daily job. Its log goes beside the data folder."""
    rates = source.with_name("DTB3.csv")
    folders = {"VOL_SOURCE": str(source), "VOL_RATES": str(rates), "VOL_DATA_DIR": str(data_dir)}
    return start(_DAILY, data_dir.with_suffix(".log"), checkout, **folders | more)


def cost_of(process: psutil.Popen, log: Path) -> Cost:
    """Wait for a process that has just started. Memory is sampled twice a second."""
    began, before, peak = time.perf_counter(), os.times(), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(map(_memory, family)))
            process.wait(0.5)
    seconds, after = time.perf_counter() - began, os.times()
    if process.returncode:
        sys.exit(f"{process.args} failed:\n{log.read_text()[-3000:]}")
    return Cost(seconds, sum(after[2:4]) - sum(before[2:4]), peak / 1e6)


def _memory(process: psutil.Process) -> int:
    """The proportional set size. Only Linux gives one, and only there does the job fork."""
    return process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss


def run_job(
    source: Path, data_dir: Path, marks: int | None, checkout: Path = HERE, **more: str
) -> Cost:
    """Run the job to its end, and insist on that many marks, if a number is given."""
    cost = cost_of(start_job(source, data_dir, checkout, **more), data_dir.with_suffix(".log"))
    found = len(pd.read_parquet(data_dir / "param_timeseries.parquet"))
    if marks not in (None, found):
        sys.exit(f"{found} marks, not {marks}:\n{data_dir.with_suffix('.log').read_text()[-3000:]}")
    return cost


def least_costs(
    source: Path,
    data: Path,
    checkouts: dict[str, Path],
    marks: int | None = None,
    rounds: int = 1,
    **more: str,
) -> pd.DataFrame:
    """A row for each checkout, whose data folder is `data` with its name added.

    They take turns, so that a slow spell of the machine falls on both.
    """
    costs = [
        {"checkout": name, **vars(run_job(source, Path(f"{data}_{name}"), marks, path, **more))}
        for _ in range(rounds)
        for name, path in checkouts.items()
    ]
    return pd.DataFrame(costs).groupby("checkout").min()


def on_dask(sources: list[Path], checkout: Path) -> list[Cost]:
    """The job's own cost on each source, while two Dask workers of its checkout compute."""
    cluster = subprocess.Popen(
        [sys.executable, "-c", _CLUSTER],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout.absolute())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    assert cluster.stdout
    with cluster, tempfile.TemporaryDirectory() as scratch:
        address = cluster.stdout.readline().strip()
        return [
            run_job(source, Path(scratch) / source.name, None, checkout, VOL_SCHEDULER=address)
            for source in sources
        ]
