"""Time and peak memory of the daily job from the command line, beside those of a release.

    python -m benchmarks.backfill FOLDER [--release CHECKOUT] [--parts days tickers small demo dask]

FOLDER holds full closing chains with contract symbols, one day a file, as CSV or gzipped CSV with
ISO dates. They are moved by whole weeks to fill a year, and keep all their columns.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks import jobs
from benchmarks.jobs import run_job
from vol_assets.market.demo import simulate_market
from vol_assets.sources.files import chain_files

_IDLE_RUNS = 3
_DAYS_ON_DASK = 60


@dataclass(frozen=True)
class Bench:
    """The checkouts take turns at each run, so that a slow spell of the machine falls on both."""

    originals: Path
    work: Path
    checkouts: dict[str, Path]

    def run(self, source: Path, marks: int, rounds: int = 1) -> pd.DataFrame:
        """The least cost of each checkout, which keeps a data folder of its own for the source."""
        costs = [
            {"checkout": name, **vars(run_job(source, Path(f"{source}_{name}"), marks, path))}
            for _ in range(rounds)
            for name, path in self.checkouts.items()
        ]
        return pd.DataFrame(costs).groupby("checkout").min()

    def days(self, count: int) -> dict[str, pd.Series]:
        source = self.work / f"days_{count}"
        last = jobs.write_days(self.originals, source, count + 1)[-1]
        held = last.rename(self.work / last.name)
        backfill, idle = self.run(source, count), self.run(source, count, _IDLE_RUNS)
        held.rename(last)
        return {
            f"{count} days: backfill, s": backfill["seconds"],
            f"{count} days: each day, ms": 1e3 * (backfill - idle)["seconds"] / count,
            f"{count} days: peak memory, MB": backfill["peak_mb"],
            f"{count} days: nothing new, s": idle["seconds"],
            f"{count} days: one more, s": self.run(source, count + 1)["seconds"],
        }

    def tickers(self, count: int) -> dict[str, pd.Series]:
        source = self.work / "tickers"
        jobs.write_tickers(chain_files(self.originals)[0], source, count)
        return {f"{count} tickers: one run, s": self.run(source, count)["seconds"]}

    def small(self, count: int, n_days: int) -> dict[str, pd.Series]:
        """Small synthetic chains, in a file for each ticker."""
        source, frames = self.work / "small", []
        for day in simulate_market(seed=1, n_days=n_days, break_day=n_days // 2):
            quotes = day.chain().quotes[["expiry", "strike", "is_call", "bid", "ask"]]
            kept = quotes["expiry"].isin(quotes["expiry"].unique()[2::3])
            frames.append(quotes[kept].assign(quote_date=day.trade_date))
        source.mkdir()
        for name in map(jobs.ticker, range(count)):
            pd.concat(frames).assign(ticker=name).to_parquet(source / f"{name}.parquet")
        jobs.write_rates(source)
        what, marks = f"{n_days} days of {count} small chains", count * n_days
        return {
            f"{what}: backfill, s": self.run(source, marks)["seconds"],
            f"{what}: nothing new, s": self.run(source, marks, _IDLE_RUNS)["seconds"],
        }

    def demo(self) -> dict[str, pd.Series]:
        seconds = {}
        for name, checkout in self.checkouts.items():
            module = "demo" if (checkout / "vol_assets/demo.py").exists() else "defs.demo"
            log = self.work / f"demo_{name}" / "log"
            log.parent.mkdir()
            uncompiled = {"NUMBA_CACHE_DIR": str(log.with_name("kernels")), "VOL_SOURCE": "demo"}
            process = jobs.start(["-m", f"vol_assets.{module}"], log, checkout, **uncompiled)
            seconds[name] = jobs.cost_of(process, log).seconds
        return {"the first demo, s": pd.Series(seconds)}

    def dask(self, count: int) -> dict[str, pd.Series]:
        """The writer's own processor time bounds the rate that any number of workers can reach."""
        source = self.work / "on_dask"
        jobs.write_days(self.originals, source, count)
        costs = {name: jobs.on_dask(source, path) for name, path in self.checkouts.items()}
        each = pd.Series({name: cost.cpu_seconds for name, cost in costs.items()}) / count
        return {
            "the writer's CPU for each day, ms": 1e3 * each,
            "the writer's limit, days a second": 1 / each,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--parts", nargs="+", default=["days", "tickers", "small", "demo", "dask"])
    parser.add_argument("--days", type=int, nargs="+", default=[25, 250])
    parser.add_argument("--tickers", type=int, default=100)
    parser.add_argument("--small-days", type=int, default=5, help="250 takes most of an hour")
    args = parser.parse_args()
    checkouts = {"now": jobs.HERE} | ({"release": args.release} if args.release else {})
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.folder, Path(scratch), checkouts)
        parts = {
            "days": lambda: {k: v for count in args.days for k, v in bench.days(count).items()},
            "tickers": lambda: bench.tickers(args.tickers),
            "small": lambda: bench.small(args.tickers, args.small_days),
            "demo": bench.demo,
            "dask": lambda: bench.dask(_DAYS_ON_DASK),
        }
        jobs.write_days(args.folder, bench.work / "first", 2)
        bench.run(bench.work / "first", 2)  # compiles the kernels, if need be
        for part in args.parts:
            table = pd.DataFrame(parts[part]()).T
            if "release" in table:
                table["ratio"] = table["now"] / table["release"]
            print(table.round(2).to_string(), end="\n\n", flush=True)
    print("The cost of each day leaves out that of a run with nothing new.")


if __name__ == "__main__":
    main()
