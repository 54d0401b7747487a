"""Time and peak memory of a backfill, and of one more day after it, as history grows.

    python -m benchmarks.backfill FOLDER

FOLDER holds full closing chains, one day a file, as CSV or gzipped CSV with ISO dates. They are
moved by whole weeks to fill a year, and keep all their columns.
"""

import argparse
import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import pandas as pd

from vol_assets.market.calendar import trading_days
from vol_assets.sources.files import chain_files, read_chain
from vol_assets.store.database import Database
from vol_assets.store.marks import read_marks

FIRST_DAY = date(2024, 1, 2)
_DATES = re.compile(rb"\d{4}-\d\d-\d\d|(?<=[A-Z])\d{6}(?=[CP]\d{8})")  # ISO, or in a symbol
_COMMAND = "-m dagster asset materialize -m vol_assets.definitions --select group:daily"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def write_days(originals: Path, folder: Path, count: int) -> list[Path]:
    """Write chains for `count` trading days into `folder`, and a rates file beside it."""
    dated = {read_chain(path).trade_date: path for path in chain_files(originals)}
    days = trading_days(FIRST_DAY, FIRST_DAY + timedelta(2 * count + 10))[:count]
    folder.mkdir()
    for n, day in enumerate(days):
        choices = [known for known in dated if known.weekday() == day.weekday()] or list(dated)
        original = choices[n // 5 % len(choices)]
        path = dated[original]
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (folder / f"{day}.csv.gz").write_bytes(gzip.compress(_moved(text, day - original), 1))
    weekdays = pd.bdate_range(FIRST_DAY - timedelta(10), days[-1])
    rates = pd.DataFrame({"observation_date": weekdays, "DTB3": 3.75})
    rates.to_csv(folder.with_name("DTB3.csv"), index=False)
    return sorted(folder.iterdir())


def _moved(text: bytes, shift: timedelta) -> bytes:
    @cache
    def move(spelt: bytes) -> bytes:
        in_symbol = len(spelt) == 6
        day = date.fromisoformat("20" * in_symbol + spelt.decode()) + shift
        return day.strftime("%y%m%d" if in_symbol else "%Y-%m-%d").encode()

    return _DATES.sub(lambda match: move(match[0]), text)


def start_job(source: Path, data_dir: Path) -> "subprocess.Popen[bytes]":
    """Start the daily job as a user would. Its log goes beside the data folder."""
    inherited = {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"}
    variables = {
        "VOL_SOURCE": str(source),
        "VOL_RATES": str(source.with_name("DTB3.csv")),
        "VOL_DATA_DIR": str(data_dir),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    with data_dir.with_suffix(".log").open("wb") as log:
        command = [sys.executable, *_COMMAND.split()]
        return subprocess.Popen(
            command, env=inherited | variables, cwd=source.parent, stdout=log, stderr=log
        )


def run_job(source: Path, data_dir: Path, days: int) -> Cost:
    """Run the job to its end, and insist on a mark for each of the `days`."""
    began, process = time.perf_counter(), start_job(source, data_dir)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - began, status
    with Database.in_folder(data_dir).read() as db:
        marks = len(read_marks(db))
    if status or marks != days:
        sys.exit(
            f"{marks} marks for {days} days:\n{data_dir.with_suffix('.log').read_text()[-3000:]}"
        )
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_mb)


def measure(files: list[Path], work: Path, days: int) -> dict[str, float]:
    source, data_dir = work / f"chains_{days}", work / f"data_{days}"
    source.mkdir()
    for path in files[:days]:
        (source / path.name).hardlink_to(path)
    backfill = run_job(source, data_dir, days)
    idle = run_job(source, data_dir, days)
    (source / files[days].name).hardlink_to(files[days])
    daily = run_job(source, data_dir, days + 1)
    return {
        "days": days,
        "backfill s": backfill.seconds,
        "CPU s": backfill.cpu_seconds,
        "peak MB": backfill.peak_mb,
        "ms a day": 1e3 * (backfill.seconds - idle.seconds) / days,
        "CPU ms a day": 1e3 * (backfill.cpu_seconds - idle.cpu_seconds) / days,
        "rerun s": idle.seconds,
        "next day s": daily.seconds,
        "disk MB": sum(path.stat().st_size for path in data_dir.rglob("*")) / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", type=int, nargs="+", default=[25, 250])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        files = write_days(args.folder, work / "all", max(args.days) + 1)
        measure(files, work, 1)  # compiles the kernels, if need be
        table = pd.DataFrame([measure(files, work, days) for days in args.days])
    print(table.round(1).to_string(index=False))
    print("The cost a day leaves out that of a rerun: starting Python and Dagster, and reporting.")


if __name__ == "__main__":
    main()
