"""Time and peak memory of the daily job from the command line, beside those of a release.

    python -m benchmarks.backfill FOLDER [--release CHECKOUT] [--parts days tickers small demo dask]

FOLDER holds full closing chains with contract symbols, one day a file, as CSV or gzipped CSV with
ISO dates. They are moved by whole weeks to fill a year, and keep all their columns.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks import jobs
from benchmarks.jobs import run_job
from vol_assets.market.demo import simulate_market
from vol_assets.sources.files import chain_files

Measure = Callable[[Path, Path], dict[str, float]]  # of a checkout, with a new data folder
_IDLE_RUNS = 2
_DAYS_ON_DASK = 100


def _idle_seconds(source: Path, data: Path, marks: int, checkout: Path) -> float:
    return min(run_job(source, data, marks, checkout).seconds for _ in range(_IDLE_RUNS))


def days(originals: Path, work: Path, counts: list[int]) -> Measure:
    files = jobs.write_days(originals, work / "all", max(counts) + 1)

    def measure(checkout: Path, data: Path) -> dict[str, float]:
        figures: dict[str, float] = {}
        for count in counts:
            source, own = (data.with_name(f"{data.name}_{end}{count}") for end in ("chains", ""))
            source.mkdir()
            for path in files[:count]:
                (source / path.name).hardlink_to(path)
            backfill = run_job(source, own, count, checkout)
            idle = _idle_seconds(source, own, count, checkout)
            (source / files[count].name).hardlink_to(files[count])
            figures |= {
                f"{count} days: backfill, s": backfill.seconds,
                f"{count} days: each day, ms": 1e3 * (backfill.seconds - idle) / count,
                f"{count} days: peak memory, MB": backfill.peak_mb,
                f"{count} days: nothing new, s": idle,
                f"{count} days: one more, s": run_job(source, own, count + 1, checkout).seconds,
                f"{count} days: on disk, MB": sum(p.stat().st_size for p in own.rglob("*")) / 1e6,
            }
        return figures

    return measure


def tickers(originals: Path, work: Path, count: int) -> Measure:
    source = work / "tickers"
    jobs.write_tickers(chain_files(originals)[0], source, count)

    def measure(checkout: Path, data: Path) -> dict[str, float]:
        return {f"{count} tickers: one run, s": run_job(source, data, count, checkout).seconds}

    return measure


def small(work: Path, count: int, n_days: int) -> Measure:
    """Small synthetic chains, in a file for each ticker."""
    source, frames = work / "small", []
    for day in simulate_market(seed=1, n_days=n_days, break_day=n_days // 2):
        quotes = day.chain().quotes[["expiry", "strike", "is_call", "bid", "ask"]]
        kept = quotes["expiry"].isin(quotes["expiry"].unique()[2::3])
        frames.append(quotes[kept].assign(quote_date=day.trade_date))
    source.mkdir()
    for name in map(jobs.ticker, range(count)):
        pd.concat(frames).assign(ticker=name).to_parquet(source / f"{name}.parquet", index=False)
    jobs.write_rates(source)

    def measure(checkout: Path, data: Path) -> dict[str, float]:
        what, marks = f"{n_days} days of {count} small chains", count * n_days
        return {
            f"{what}: backfill, s": run_job(source, data, marks, checkout).seconds,
            f"{what}: nothing new, s": _idle_seconds(source, data, marks, checkout),
        }

    return measure


def dask(originals: Path, work: Path, count: int) -> None:
    """The writer's own processor time bounds the rate that any number of workers can reach."""
    from distributed import LocalCluster

    source, options = work / "on_dask", {"host": "127.0.0.1", "dashboard_address": None}
    jobs.write_days(originals, source, count)
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        backfill, idle = (
            run_job(source, work / "dask", count, VOL_SCHEDULER=cluster.scheduler_address)
            for _ in range(2)
        )
    each = (backfill.cpu_seconds - idle.cpu_seconds) / count
    print(
        f"{count} days on a local Dask cluster: {backfill.seconds:.0f} s. The writer takes "
        f"{1e3 * each:.0f} ms of CPU a chain, so its limit is {1 / each:.0f} chains a second.\n"
    )


def demo(checkout: Path, data: Path) -> dict[str, float]:
    module = "demo" if (checkout / "vol_assets/demo.py").exists() else "defs.demo"
    data.mkdir()
    nothing_compiled = {"NUMBA_CACHE_DIR": str(data / "kernels"), "VOL_SOURCE": "demo"}
    process = jobs.start(["-m", f"vol_assets.{module}"], data / "log", checkout, **nothing_compiled)
    return {"the first demo, s": jobs.cost_of(process, data / "log").seconds}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--parts", nargs="+", default=["days", "tickers", "small", "demo", "dask"])
    parser.add_argument("--days", type=int, nargs="+", default=[25, 250])
    parser.add_argument("--tickers", type=int, default=100)
    parser.add_argument("--small-days", type=int, default=10, help="250 takes most of an hour")
    args = parser.parse_args(arguments)
    checkouts = {"now": jobs.HERE} | ({"release": args.release} if args.release else {})
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        parts: dict[str, Callable[[], Measure]] = {
            "days": lambda: days(args.folder, work, args.days),
            "tickers": lambda: tickers(args.folder, work, args.tickers),
            "small": lambda: small(work, args.tickers, args.small_days),
            "demo": lambda: demo,
        }
        jobs.write_days(args.folder, work / "first", 2)
        for name, checkout in checkouts.items():  # compiles the kernels, if need be
            run_job(work / "first", work / f"first_{name}", 2, checkout)
        for part in args.parts:
            if part == "dask":
                dask(args.folder, work, _DAYS_ON_DASK)
                continue
            measure = parts[part]()
            table = pd.DataFrame(
                {name: measure(path, work / f"{part}_{name}") for name, path in checkouts.items()}
            )
            if args.release:
                table["ratio"] = table["now"] / table["release"]
            print(table.round(2).to_string(), end="\n\n", flush=True)
    print("The cost of each day leaves out that of a run with nothing new.")


if __name__ == "__main__":
    main()
