"""Time and peak memory of the daily job on one close of many tickers, beside those of a release.

    python -m benchmarks.market FOLDER --rates FILE [--release CHECKOUT]

FOLDER holds a file of each ticker's chain, as text or JSON with contract symbols, plain or gzipped.
It is run as it is, and then with three more copies of each file under other tickers, which shows
whether the time is linear.
"""

import argparse
import gzip
import re
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import jobs
from benchmarks.tables import show_ratios
from vol_assets.sources.files import chain_files, read_chain

_TIMES = 4


def write_copies(originals: Path, folder: Path, times: int) -> None:
    """Write the originals, and `times - 1` copies of each under tickers that nobody lists."""
    shutil.copytree(originals, folder, copy_function=shutil.copyfile)
    for n, path in enumerate(chain_files(originals)):
        spelt = read_chain(path).ticker.replace("-", "[-.]?").encode()
        ticker = re.compile(rb"\b%s(?=\d{6,7}[CP]\d{8}|\b)" % spelt)
        for copy in range(1, times):
            name = "QZ" + "".join(chr(65 + (n * times + copy) // 26**i % 26) for i in range(3))
            text = ticker.sub(name.encode(), jobs.text_of(path))
            (folder / f"{name}.gz").write_bytes(gzip.compress(text, 6))


def measure(source: Path, rates: Path, checkouts: dict[str, Path]) -> dict[str, pd.Series]:
    """A first run of each checkout, and then a run with nothing new."""
    with tempfile.TemporaryDirectory() as scratch:
        data, files = Path(scratch) / "data", len(chain_files(source))
        first, idle = (
            jobs.least_costs(source.absolute(), data, checkouts, VOL_RATES=str(rates.absolute()))
            for _ in range(2)
        )
        fitted = {n: len([*Path(f"{data}_{n}").glob("fair_surfaces/*/*")]) for n in checkouts}
    return {
        f"{files:,} files, s": first["seconds"],
        f"Each of {files:,} files, ms": 1e3 * (first - idle)["seconds"] / files,
        f"Processor time for each of {files:,}, ms": 1e3 * (first - idle)["cpu_seconds"] / files,
        f"Peak memory for {files:,} files, MB": first["peak_mb"],
        f"Names of {files:,} with a fair surface": pd.Series(fitted),
        f"A run with nothing new after {files:,} files, s": idle["seconds"],
    }


def report(folder: Path, rates: Path, release: Path | None) -> None:
    checkouts = jobs.checkouts(release)
    with tempfile.TemporaryDirectory() as scratch:
        few, larger = Path(scratch) / "few", Path(scratch) / "larger"
        few.mkdir()
        for path in chain_files(folder)[:40]:
            shutil.copy(path, few)
        # This compiles the kernels, if need be.
        jobs.least_costs(few, few, checkouts, VOL_RATES=str(rates.absolute()))
        rows = measure(folder, rates, checkouts)
        write_copies(folder, larger, _TIMES)
        show_ratios("The market", rows | measure(larger, rates, checkouts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rates", type=Path, required=True)
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    report(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
