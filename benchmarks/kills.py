"""Kill a backfill at random moments, finish it, and compare its tables with an unbroken run's.

    python -m benchmarks.kills FOLDER

FOLDER is as for `benchmarks.backfill`.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.jobs import run_job, start_job, write_days
from vol_assets.store.database import Database

_TIMINGS = ["fit_ms", "fitted_at", "captured_at", "finished_at"]
_PROGRESS = ["snapshots", "surfaces", "calibrations", "param_timeseries", "fair_surfaces"]


def contents(data_dir: Path) -> dict[str, tuple[int, int]]:
    """Each table's row count and a hash of its rows, less the columns that hold timings."""
    kept = f"SELECT COLUMNS(lambda name: name NOT IN {_TIMINGS})"
    with Database.in_folder(data_dir).read() as db:
        return {
            name: db.execute(
                f"SELECT count(*), sum(hash(t)) FROM ({kept} FROM {name}) t"
            ).fetchall()[0]
            for (name,) in db.execute("SHOW TABLES").fetchall()
        }


def kill_once(source: Path, data_dir: Path, cue: str, delay: float) -> bool:
    """Kill the job `delay` seconds after its log shows the cue. False if it had ended by then."""
    process, log = start_job(source, data_dir), data_dir.with_suffix(".log")
    while process.poll() is None and cue not in log.read_text():
        time.sleep(0.005)
    time.sleep(delay)
    running = process.poll() is None
    if running:
        process.kill()
    process.wait()
    return running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    # How many kills fall in each stage, and within how long of its start. Moments drawn over the
    # whole run would mostly fall before the first step or after the last.
    plan = [
        ("spy_chain - STEP_START", 6, 0.08 * args.days),
        ("tbill_rate - STEP_START", 1, 0.3),
        ("market_surface - STEP_START", 3, 0.04 * args.days),
        ("daily_calibration - STEP_START", 3, 0.03 * args.days),
        ("param_timeseries - STEP_START", 2, 0.3),
        ("fair_surface - STEP_START", 3, 0.04 * args.days),
        ("vol_metrics - STEP_START", 2, 0.3),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        source, clean, killed = (Path(scratch) / name for name in ("chains", "clean", "killed"))
        write_days(args.folder, source, args.days)
        run_job(source, clean, args.days)
        rows = []
        for cue, kills, window in plan:
            for delay in (rng.uniform(0, window) for _ in range(kills)):
                hit = kill_once(source, killed, cue, delay)
                stored = contents(killed)
                raw = len(list(killed.glob("raw/chains/*.parquet")))
                counts = {name: stored[name][0] for name in _PROGRESS}
                rows.append(
                    {
                        "from": cue.partition(" -")[0],
                        "after s": delay,
                        "killed": hit,
                        "raw": raw,
                        **counts,
                    }
                )
        print(pd.DataFrame(rows).round(2).to_string(index=False))
        run_job(source, killed, args.days)
        expected, found = contents(clean), contents(killed)
    if differing := [name for name in expected if found[name] != expected[name]]:
        sys.exit(f"These tables differ: {', '.join(differing)}")
    print(f"All {len(expected)} tables and views are the same as those of an unbroken run.")


if __name__ == "__main__":
    main()
