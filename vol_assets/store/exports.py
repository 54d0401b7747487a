"""Copies of results as Parquet files, for readers that should not wait for the database.

A table is <name>.parquet. A fair surface is fair_surfaces/<ticker>/<day>.<digest>.parquet. `export`
compares the files with the database, so it mends whatever became of them or of the last run.
"""

from contextlib import suppress
from datetime import date
from pathlib import Path
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from vol_assets.atomic import write_files
from vol_assets.calibration.result import Fit
from vol_assets.errors import StoreError
from vol_assets.fair.surface import FairSurface
from vol_assets.market.calendar import DateLike, as_date
from vol_assets.market.symbols import bare_ticker
from vol_assets.pricing.inputs import one_of
from vol_assets.pricing.params import MODELS, Model
from vol_assets.settings import default_data_dir
from vol_assets.store.archive import listing
from vol_assets.store.database import arrow
from vol_assets.store.fair import from_row
from vol_assets.store.migrations import upgrade_fair_row
from vol_assets.store.surfaces import among
from vol_assets.workers import batches

FAIR_SURFACES, DAY_FITS = "fair_surfaces", "day_fits"
_FILES_IN_A_READ = 256
_TRIES = 3


def export(db: DuckDBPyConnection, folder: Path, table: str) -> Path:
    """Bring a table's copy under `folder` up to date, and give its path."""
    if table == FAIR_SURFACES:
        return _export_fair_surfaces(db, folder / table)
    rows, path = arrow(db, f"FROM {table} ORDER BY ALL"), folder / f"{table}.parquet"
    if (copy := read_export(path)) is None or not copy.equals(rows):
        write_files({path: _encode(rows)})
    return path


def read_export(path: Path, filters: list[tuple] | None = None) -> pa.Table | None:
    """An exported file's rows, or None if it is missing or damaged."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            rows = file.read(use_threads=False)
        return rows.filter(pq.filters_to_expression(filters)) if filters else rows
    except (OSError, ValueError, pa.ArrowException):
        return None


def closing_marks(folder: Path, day: date) -> dict[str, bool]:
    """The tickers that have a closing mark on `day`, each with whether its chain was whole."""
    closing = [("trade_date", "=", day), ("is_intraday", "=", False)]
    marks = read_export(folder / "param_timeseries.parquet", closing)
    return {mark["ticker"]: not mark["is_partial"] for mark in marks.to_pylist()} if marks else {}


def load_fit(
    ticker: str,
    trade_date: DateLike | None = None,
    *,
    model: Model = "heston",
    data_dir: Path | str | None = None,
) -> Fit:
    """The fit that the daily job stored for a day, or for the ticker's latest day.

    As `load_fair_surface`, it reads one file and takes no lock. The fit comes without its quotes.
    """
    one_of("model", model, MODELS)
    path = Path(data_dir or default_data_dir()).expanduser() / f"{DAY_FITS}.parquet"
    ticker, day = bare_ticker(ticker), None if trade_date is None else as_date(trade_date)
    rows = read_export(path, filters=[("ticker", "=", ticker), ("model", "=", model)])
    if rows is None and path.exists():
        raise StoreError(f"{path} is damaged. The next run writes it again.")
    if not (fits := {row["trade_date"]: row for row in rows.to_pylist()} if rows else {}):
        raise LookupError(f"{path} holds no {model} fit of {ticker}. Run the daily job.")
    if day and day not in fits:
        raise LookupError(
            f"{path} holds no {model} fit of {ticker} on {day}. Its days run from {min(fits)} to "
            f"{max(fits)}, and the view errors says why a stored day has none."
        )
    return Fit.from_row(fits[day or max(fits)])


def load_fair_surface(
    ticker: str,
    trade_date: DateLike | None = None,
    *,
    data_dir: Path | str | None = None,
) -> FairSurface:
    """The fair surface that the daily job stored for a day, or for the ticker's latest day.

    It reads one file under `data_dir`, by default VOL_DATA_DIR, and takes no lock, so it works
    while the job runs. Raises `LookupError` where there is no such surface.
    """
    root = Path(data_dir or default_data_dir()).expanduser() / FAIR_SURFACES
    ticker, day = bare_ticker(ticker), None if trade_date is None else str(as_date(trade_date))
    for _ in range(_TRIES):
        with suppress(FileNotFoundError):  # the job has just replaced the file
            path = _find(root, ticker, day)
            if rows := read_export(path):
                return from_row(upgrade_fair_row(rows.to_pylist()[0]))
    raise StoreError(
        f"The fair surface of {ticker} on {day or 'its latest day'} in {root} is damaged. Delete "
        "its file, and the next run writes it again."
    )


def _encode(rows: pa.Table) -> bytes:
    is_long, sink = len(rows) > 1, pa.BufferOutputStream()  # a single row gains from neither
    options = {"use_dictionary": is_long, "write_statistics": is_long}
    pq.write_table(rows, sink, write_page_checksum=True, **options)
    return sink.getvalue().to_pybytes()


def _export_fair_surfaces(db: DuckDBPyConnection, root: Path) -> Path:
    """A file's name tells its contents, so a listing shows which are missing or out of date."""
    sql = """
        SELECT ticker, list(concat(trade_date, '.', digest, '.parquet')), list(surface_id)
        FROM fair_surfaces GROUP BY ticker
    """
    due = {
        _folder_name(ticker): dict(zip(names, ids, strict=True))
        for ticker, names, ids in db.execute(sql).fetchall()
    }
    found = {name: set(listing(root / name)) for name in {*due, *listing(root)}}
    missing = {
        names[name]: root / ticker / name
        for ticker, names in due.items()
        for name in names.keys() - found[ticker]
    }
    for ids in batches(sorted(missing), _FILES_IN_A_READ):
        sql = f"SELECT * EXCLUDE (surface_id) FROM fair_fits WHERE {among(ids)} ORDER BY surface_id"
        rows = arrow(db, sql)
        write_files({missing[id_]: _encode(rows[i : i + 1]) for i, id_ in enumerate(ids)})
    for ticker, names in found.items():
        for name in names - due.get(ticker, {}).keys():
            if name.endswith((".parquet", ".tmp")):
                (root / ticker / name).unlink(missing_ok=True)
    return root


def _folder_name(ticker: str) -> str:
    return quote(ticker, safe="").replace(".", "%2E")


def _surface_files(folder: Path) -> list[str]:
    return sorted(name for name in listing(folder) if name.endswith(".parquet"))


def _find(root: Path, ticker: str, day: str | None) -> Path:
    folder = root / _folder_name(ticker)
    names = _surface_files(folder)
    if not names:
        others = sorted(unquote(name) for name in listing(root) if _surface_files(root / name))
        known = f"There are some of {', '.join(others[:10])}" if others else "Run the daily job"
        raise LookupError(f"{root} holds no fair surface of {ticker}. {known}.")
    first, last = (name.partition(".")[0] for name in (names[0], names[-1]))
    paths = [folder / name for name in names if name.startswith(day or last)]
    if not paths:
        raise LookupError(
            f"{root} holds no fair surface of {ticker} on {day}. Its days run from {first} to "
            f"{last}, and the tables failures and fair_failures say why a stored day has none."
        )
    return max(paths, key=lambda path: path.stat().st_mtime_ns)  # two while one replaces the other
