"""Time and peak memory of the daily job from the command line, beside those of a release.

    python -m benchmarks.backfill CHAINS [CHAINS ...] [--release CHECKOUT] [--days 250 60]

Each CHAINS is a file or a folder of one ticker's full closing chains with contract symbols, one day
a file, as CSV or gzipped CSV with ISO dates. They are moved by whole weeks to fill its number of
days, and keep all their columns. The first also serves for the book and for Dask.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import book_times, jobs
from benchmarks.exotics import products
from benchmarks.tables import show_ratios
from vol_assets import FairSurface, load_fair_surface, read_chain

_DAYS_ON_DASK = 4, 64  # their difference leaves out what a run pays only once
_SMALL_BOOK, _LARGE_BOOK = 10, 2000
_FEW_LIVES, _MANY_LIVES = [91], [30, 60, 91, 182, 273, 364]  # of the exotics, in days

Rows = dict[str, pd.Series]


@dataclass(frozen=True)
class Bench:
    work: Path
    checkouts: dict[str, Path]

    def days(self, originals: Path, count: int, with_book: bool) -> tuple[Rows, Rows]:
        """A backfill and the runs after it, and then those with a book."""
        source = self.work / f"days_{originals.name}"
        last = jobs.write_days(originals, source, count + 1)[-1]
        chain, held = read_chain(last), last.rename(self.work / last.name)
        backfill = self._run(source, count)
        idle = self._run(source, count, rounds=2 if with_book else 1)
        ticker = chain.ticker
        rows = {
            f"A backfill of {count} days of {ticker}, s": backfill["seconds"],
            f"Each day of {ticker}, ms": 1e3 * (backfill - idle)["seconds"] / count,
            f"Processor time for each day of {ticker}, ms": 1e3
            * (backfill - idle)["cpu_seconds"]
            / count,
            f"Peak memory for {ticker}, MB": backfill["peak_mb"],
        }
        if not with_book:
            return rows, {}
        held.rename(last)
        rows["A run with nothing new, s"] = idle["seconds"]
        rows["One more day, s"] = self._run(source, count + 1)["seconds"]
        book_rows = {}
        # The first book is valued on every day, and a changed one on the last day alone.
        for size, span in (_SMALL_BOOK, f"{count + 1} days"), (_LARGE_BOOK, "one day"):
            book = self.work / f"book_{size}.csv"
            _draw_book(chain.quotes, size).to_csv(book, index=False)
            seconds = (self._run(source, count + 1, VOL_BOOK=str(book)) - idle)["seconds"]
            book_rows[f"{size:,} positions: the job on {span}, ms"] = 1e3 * seconds
            for call, times in self._calls(ticker, source, book).iterrows():
                book_rows[f"{size:,} positions: `{call}`, ms"] = times
        fair = load_fair_surface(ticker, data_dir=f"{source}_now")
        for lives in _FEW_LIVES, _MANY_LIVES:
            count = _write_products(path := self.work / "products.toml", fair, lives)
            only_now = jobs.least_costs(
                source, source, jobs.checkouts(None), VOL_PRODUCTS=str(path)
            )
            task = f"{count} exotics: the job on one day, ms"
            book_rows[task] = 1e3 * (only_now - idle)["seconds"]
        return rows, book_rows

    def demo(self) -> Rows:
        seconds = {}
        for name, checkout in self.checkouts.items():
            log = self.work / f"demo_{name}" / "log"
            log.parent.mkdir()
            uncompiled = {"NUMBA_CACHE_DIR": str(log.with_name("kernels")), "VOL_SOURCE": "demo"}
            process = jobs.start(["-m", "vol_assets.demo"], log, checkout, **uncompiled)
            seconds[name] = jobs.cost_of(process, log).seconds
        return {"The first `make demo`, with nothing compiled, s": pd.Series(seconds)}

    def dask(self, originals: Path) -> Rows:
        """The writer's own processor time bounds the rate that any number of workers can reach."""
        sources = [self.work / f"dask_{count}" for count in _DAYS_ON_DASK]
        for source, count in zip(sources, _DAYS_ON_DASK, strict=True):
            jobs.write_days(originals, source, count)
        runs = [  # single runs differ by a third
            [[cost.cpu_seconds for cost in jobs.on_dask(sources, path)] for path in paths]
            for paths in 3 * [self.checkouts.values()]
        ]
        few, many = np.median(runs, axis=0).T
        each = pd.Series(many - few, [*self.checkouts]) / np.ptp(_DAYS_ON_DASK)
        return {
            "The writer's processor time for each day, ms": 1e3 * each,
            "The writer's limit, days a second": 1 / each,
        }

    def compile(self, originals: Path) -> None:
        """An untimed run, for a checkout whose kernels are not yet cached."""
        source, book = self.work / "first", self.work / "book.csv"
        last = jobs.write_days(originals, source, 2)[-1]
        _draw_book(read_chain(last).quotes, _SMALL_BOOK).to_csv(book, index=False)
        self._run(source, 2, VOL_BOOK=str(book))

    def _run(self, source: Path, marks: int, rounds: int = 1, **more: str) -> pd.DataFrame:
        return jobs.least_costs(source, source, self.checkouts, marks, rounds, **more)

    def _calls(self, ticker: str, source: Path, book: Path) -> pd.DataFrame:
        times, log = {}, self.work / "calls.log"
        for name, checkout in self.checkouts.items():
            arguments = [book_times.__file__, ticker, f"{source}_{name}", str(book)]
            jobs.cost_of(jobs.start(arguments, log, checkout), log)
            times[name] = json.loads(log.read_text().splitlines()[-1])
        return pd.DataFrame(times)


def _draw_book(quotes: pd.DataFrame, size: int) -> pd.DataFrame:
    """Contracts with a bid and some open interest, long or short."""
    rng = np.random.default_rng(0)
    held = quotes.query("bid > 0 and open_interest > 0 and expiry > expiry.min()")
    symbols = [
        f"{c.root}{c.expiry:%y%m%d}{'PC'[c.is_call]}{round(1000 * c.strike):08d}"
        for c in held.sample(size, random_state=rng).itertuples()
    ]
    return pd.DataFrame({"symbol": symbols, "quantity": rng.choice([-10, -1, 1, 10], size)})


def _write_products(path: Path, fair: FairSurface, lives: list[int]) -> int:
    """The manual's products with each of these lives, in days. Returns how many there are."""
    tables = [
        f"['{sheet.pop('name')}, {days} of {len(lives)}']\n"
        + "".join(f"{term} = {json.dumps(value, default=str)}\n" for term, value in sheet.items())
        for days in lives
        for sheet in (each | {"ticker": fair.ticker} for each in products(fair, days))
    ]
    path.write_text("".join(tables))
    return len(tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chains", type=Path, nargs="+")
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--days", type=int, nargs="+", default=[250, 60], help="of each CHAINS")
    args = parser.parse_args()
    if len(args.days) < len(args.chains):
        parser.error("--days needs a number for each CHAINS")
    with tempfile.TemporaryDirectory() as scratch:
        bench, first = Bench(Path(scratch), jobs.checkouts(args.release)), args.chains[0]
        bench.compile(first)
        rows, book = bench.days(first, args.days[0], with_book=True)
        for chains, count in zip(args.chains[1:], args.days[1:], strict=False):
            rows |= bench.days(chains, count, with_book=False)[0]
        show_ratios("The daily job", rows | bench.demo())
        show_ratios("On Dask", bench.dask(first))
        show_ratios("The book", book)


if __name__ == "__main__":
    main()
