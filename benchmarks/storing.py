"""What it costs to store a chain, and to find that a folder holds nothing new.

    python -m benchmarks.storing FOLDER [FILES]

FOLDER holds full chains, one a file. FILES is the number of small synthetic ones, 2,000 by default.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from vol_assets.daily.folder import capture_folder
from vol_assets.daily.load import load_archive
from vol_assets.daily.source_checks import Intake
from vol_assets.market.demo import simulate_market
from vol_assets.sources.folder import Folder
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database

_DAYS = 250
_LOG = logging.getLogger(__name__)


def cpu_ms(step: Callable[[], object]) -> float:
    start = time.process_time()
    step()
    return 1e3 * (time.process_time() - start)


def store(folder: Folder, data_dir: Path) -> None:
    archive = Archive.in_folder(data_dir)
    capture = capture_folder(folder, archive, _LOG)
    with Database.in_folder(data_dir).write() as db:
        Intake.review(db, capture, load_archive(db, archive, _LOG))


def write_small_chains(folder: Path, count: int) -> None:
    for day in simulate_market(n_days=min(count, _DAYS), break_day=None):
        quotes = day.chain().quotes.drop(columns=["root", "last_trade"])
        quotes = quotes[quotes["expiry"].isin(quotes["expiry"].unique()[2::2])]
        text = quotes.assign(ticker="TICKER", quote_date=day.trade_date).to_csv(index=False)
        for number in range(max(count // _DAYS, 1)):
            ticker = "T" + chr(65 + number // 26) + chr(65 + number % 26)
            (folder / f"{day.trade_date}_{ticker}.csv").write_text(text.replace("TICKER", ticker))


def report(title: str, source: Path, scratch: Path) -> None:
    folder = Folder.at(source, None)
    subjects = folder.subjects()
    store(replace(folder, only=subjects[0]), scratch / "warm-up")
    with Database.in_folder(scratch / "data").write():
        pass  # making the tables is no part of a day's cost
    sample = subjects[:: max(len(subjects) // 200, 1)]
    reading = cpu_ms(lambda: [list(folder.chains(name)) for name in sample]) / len(sample)
    first = cpu_ms(lambda: store(folder, scratch / "data")) / len(subjects)
    again = cpu_ms(lambda: store(folder, scratch / "data"))
    print(
        f"{title}, {len(subjects):,} files, in CPU time: {reading:.1f} ms to read one, "
        f"{first - reading:.1f} ms to store it, {again:.0f} ms to find nothing new"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        report("Full chains", Path(sys.argv[1]).absolute(), Path(scratch, "full"))
        (small := Path(scratch, "files")).mkdir()
        write_small_chains(small, int(sys.argv[2]) if len(sys.argv) > 2 else 2000)
        report("Small chains", small, Path(scratch, "small"))


if __name__ == "__main__":
    main()
