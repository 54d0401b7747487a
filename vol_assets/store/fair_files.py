"""The fair surfaces and their metrics as files, for readers that must not open the database.

A surface's file is fair_surfaces/<ticker>/<day>.<digest>.parquet. The name tells the contents, so
a listing shows which files are missing or out of date, whatever happened to the last run.
"""

import os
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from vol_assets.atomic import atomic_path
from vol_assets.market.calendar import as_date
from vol_assets.market.symbols import bare_ticker
from vol_assets.settings import Settings
from vol_assets.store import fair as tables
from vol_assets.store.database import StoreError
from vol_assets.workers import batches

if TYPE_CHECKING:
    from vol_assets.fair.surface import FairSurface

SURFACES_FOLDER = "fair_surfaces"
METRICS_FILE = "vol_metrics.parquet"
_FILES_IN_A_READ = 256
_TRIES = 3


def load_fair_surface(
    ticker: str,
    trade_date: date | np.datetime64 | str | None = None,
    *,
    data_dir: Path | str | None = None,
) -> "FairSurface":
    """The fair surface that the daily job stored for a day, or for the ticker's latest day.

    It reads one file under `data_dir`, by default VOL_DATA_DIR, and takes no lock, so it works
    while the job runs. Raises `LookupError` where there is no such surface.
    """
    root = Path(data_dir or Settings.from_env().data_dir).expanduser() / SURFACES_FOLDER
    ticker, day = bare_ticker(ticker), None if trade_date is None else str(as_date(trade_date))
    for _ in range(_TRIES):
        with suppress(FileNotFoundError):  # the job has just replaced the file
            return _read(_find(root, ticker, day))
    raise StoreError(f"The fair surfaces of {ticker} in {root} keep changing. Try again.")


def mirror_surfaces(db: DuckDBPyConnection, folder: Path) -> None:
    """Make the files under `folder` those of the table `fair_surfaces`."""
    root = folder / SURFACES_FOLDER
    due = {_folder_name(ticker): names for ticker, names in tables.file_names(db).items()}
    found = {name: _listing(root / name) for name in due.keys() | _listing(root)}
    missing = {
        names[name]: root / ticker / name
        for ticker, names in due.items()
        for name in names.keys() - found[ticker]
    }
    for ids in batches(sorted(missing), _FILES_IN_A_READ):
        rows = tables.read_fair_rows(db, ids)
        for i, surface_id in enumerate(rows["surface_id"].to_pylist()):
            with atomic_path(missing[surface_id]) as scratch:
                row = rows.slice(i, 1).drop_columns(["surface_id"])
                pq.write_table(row, scratch, write_statistics=False, write_page_checksum=True)
    for ticker, names in found.items():
        for name in names - due.get(ticker, {}).keys():
            if name.endswith((".parquet", ".tmp")):
                (root / ticker / name).unlink(missing_ok=True)


def mirror_metrics(db: DuckDBPyConnection, folder: Path) -> None:
    """Write the table `vol_metrics` as a Parquet file, unless that file holds it already."""
    path, stamp = folder / METRICS_FILE, {b"digest": tables.metrics_digest(db).encode()}
    with suppress(OSError, pa.ArrowInvalid):
        if pq.read_schema(path).metadata == stamp:
            return
    with atomic_path(path) as scratch:
        pq.write_table(tables.read_metrics(db).replace_schema_metadata(stamp), scratch)


def _folder_name(ticker: str) -> str:
    return quote(ticker, safe="").replace(".", "%2E")


def _listing(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208 (a Path for each name costs ten times as much)
    except (FileNotFoundError, NotADirectoryError):
        return set()


def _surface_files(folder: Path) -> list[str]:
    return sorted(name for name in _listing(folder) if name.endswith(".parquet"))


def _find(root: Path, ticker: str, day: str | None) -> Path:
    folder = root / _folder_name(ticker)
    names = _surface_files(folder)
    if not names:
        others = sorted(unquote(name) for name in _listing(root) if _surface_files(root / name))
        known = f"There are some of {', '.join(others[:10])}" if others else "Run the daily job"
        raise LookupError(f"{root} holds no fair surface of {ticker}. {known}.")
    first, last = (name.partition(".")[0] for name in (names[0], names[-1]))
    paths = [folder / name for name in names if name.startswith(day or last)]
    if not paths:
        raise LookupError(
            f"{root} holds no fair surface of {ticker} on {day}. Its days run from {first} to "
            f"{last}, and the table fair_failures says why a day with a mark has none."
        )
    return max(paths, key=lambda path: path.stat().st_mtime_ns)  # two while one replaces the other


def _read(path: Path) -> "FairSurface":
    data = pa.BufferReader(path.read_bytes())
    try:
        (row,) = pq.ParquetFile(data, page_checksum_verification=True).read().to_pylist()
        return tables.from_row(row)
    except (OSError, ValueError, KeyError) as error:
        raise StoreError(
            f"{path} is damaged ({error}). Delete it, and the next run writes it again."
        ) from None
