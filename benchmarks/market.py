"""Time and peak memory of the daily job on one close of many tickers, beside those of a release.

    python -m benchmarks.market FOLDER --rates FILE [--release CHECKOUT] [--also FOLDER ...]

FOLDER holds a file of each ticker's chain, as text or JSON with contract symbols, plain or gzipped.
It is run as it is, and then with three more copies of each file under other tickers, which shows
whether the time is linear. The folders of `--also` are run as they are.
"""

import argparse
import gzip
import re
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import jobs
from vol_assets.sources.files import chain_files, read_chain

_TIMES = 4


def write_copies(originals: Path, folder: Path, times: int) -> None:
    """Write the originals, and `times - 1` copies of each under tickers that nobody lists."""
    shutil.copytree(originals, folder, copy_function=shutil.copyfile)
    for n, path in enumerate(chain_files(originals)):
        spelt = read_chain(path).ticker.replace("-", "[-.]?").encode()
        ticker = re.compile(rb"\b%s(?=\d{6,7}[CP]\d{8}|\b)" % spelt)
        for copy in range(1, times):
            name = f"Q{jobs.ticker(n * times + copy, letters=3)}"
            text = ticker.sub(name.encode(), jobs.text_of(path))
            (folder / f"{name}.gz").write_bytes(gzip.compress(text, 6))


def measure(source: Path, rates: Path, checkouts: dict[str, Path]) -> pd.DataFrame:
    """A first run of each checkout, and then a run with nothing new."""
    costs = {}
    for name, checkout in checkouts.items():
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch) / "data"
            first, idle = (
                jobs.run_job(
                    source.absolute(), data, None, checkout, VOL_RATES=str(rates.absolute())
                )
                for _ in range(2)
            )
            costs[name] = {
                "seconds": first.seconds,
                "CPU seconds": first.cpu_seconds,
                "peak memory, MB": first.peak_mb,
                "nothing new, seconds": idle.seconds,
                "marks": len(pd.read_parquet(data / "param_timeseries.parquet")),
                "fair surfaces": len([*data.glob("fair_surfaces/*/*.parquet")]),
            }
    table = pd.DataFrame(costs)
    return table.assign(ratio=table["now"] / table["release"]) if "release" in table else table


def report(folder: Path, rates: Path, release: Path | None, also: list[Path]) -> None:
    checkouts = {"now": jobs.HERE} | ({"release": release} if release else {})

    def show(source: Path, title: str) -> pd.DataFrame:
        table = measure(source, rates, checkouts)
        print(f"{title}: {len(chain_files(source)):,} files\n{table.round(2)}\n", flush=True)
        return table

    with tempfile.TemporaryDirectory() as scratch:
        few, larger = Path(scratch) / "few", Path(scratch) / "larger"
        few.mkdir()
        for path in chain_files(folder)[:40]:
            shutil.copy(path, few)
        measure(few, rates, checkouts)  # compiles the kernels, if need be
        write_copies(folder, larger, _TIMES)
        once, more = show(folder, folder.name), show(larger, f"{folder.name}, {_TIMES} times")
    work = [t["now"]["seconds"] - t["now"]["nothing new, seconds"] for t in (once, more)]
    print(
        f"{_TIMES} times the files take {work[1] / work[0]:.2f} times as long, idle runs aside.\n"
    )
    for other in also:
        show(other, other.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rates", type=Path, required=True)
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--also", type=Path, nargs="+", default=[])
    report(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
