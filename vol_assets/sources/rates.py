"""FRED downloads of the three-month T-bill rate, read as continuous rates."""

import csv
import io
import re
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

MAX_FILE_BYTES = 20_000_000  # all of DTB3, since 1954, is 300 kB

_TO_CONTINUOUS = {
    "DTB3": lambda discount: -365 / 91 * np.log1p(-discount * 91 / 360),
    "DGS3MO": lambda bond_yield: 2 * np.log1p(bond_yield / 2),
}
_PERCENT_RANGE = (-5.0, 25.0)  # the record is 17.14, in December 1980
_NO_VALUE = {"", ".", "#N/A", "N/A", "NA", "ND", "NAN", "NULL"}
_DATE_FORMATS = [
    *["%Y %m %d", "%Y%m%d", "%m %d %Y", "%d %m %Y", "%m %d %y", "%d %m %y"],
    *["%d %b %Y", "%d %b %y", "%b %d %Y", "%d %B %Y", "%B %d %Y"],
]


class RatesError(ValueError):
    """Rates cannot be had. The message names the cause."""


def read_rates(path: Path | str) -> pd.Series:
    """Continuous rates by `datetime.date`, in order, from a FRED download of DTB3 or DGS3MO."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise RatesError(f"{path} is over {MAX_FILE_BYTES:,} bytes: not a FRED download")
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise RatesError(f"The rates file {path} cannot be read: {error.strerror}") from None
    return parse_rates(text, str(path))


def parse_rates(text: str, origin: str) -> pd.Series:
    """As `read_rates`, from the text of a download. `origin` names it in errors."""
    try:
        series, days, cells = _columns(text)
        percent = pd.Series([_percent(cell) for cell in cells], _dates(days)).dropna()
        _check(percent)
    except (RatesError, csv.Error) as error:
        raise RatesError(f"{origin}: {error}") from None
    percent = percent[~percent.index.duplicated()].sort_index()
    return _TO_CONTINUOUS[series](percent / 100).rename("rate")


def _columns(text: str) -> tuple[str, list[str], list[str]]:
    """The name of the series, and the cells of its date and value columns."""
    for delimiter in ",;\t|":
        table = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = ([cell.strip().upper() for cell in row] for row in table)
        for header in rows:
            series = next((name for name in _TO_CONTINUOUS if name in header), None)
            at = next((i for i, cell in enumerate(header) if cell.endswith("DATE")), None)
            if series is None or at is None:
                continue
            body = [row + [""] * (len(header) - len(row)) for row in rows if row != header]
            body = [row for row in body if row[at] or row[header.index(series)]]
            for row in body:
                if any(row[len(header) :]):
                    raise RatesError(f"the row {delimiter.join(row)!r} has too many cells")
            return series, [row[at] for row in body], [row[header.index(series)] for row in body]
    raise RatesError(
        "no header names a date column and DTB3 or DGS3MO. Download one of those series from "
        "FRED as CSV, and keep it in UTF-8"
    )


def _percent(cell: str) -> float:
    if cell in _NO_VALUE:
        return np.nan
    try:
        return float(cell.removesuffix("%").replace(",", ".").replace("−", "-"))
    except ValueError:
        raise RatesError(f"{cell!r} is not a rate") from None


def _dates(cells: list[str]) -> list[date]:
    """Read the whole column in one format. FRED lists weekdays only, which settles most doubt."""
    words = pd.Series([" ".join(re.findall(r"[A-Z]+|\d+", _no_time(cell))) for cell in cells])
    readings = [pd.to_datetime(words, format=form, errors="coerce") for form in _DATE_FORMATS]
    readings = [days.where(days.dt.year > 1900) for days in readings]
    whole = {tuple(days.dt.date) for days in readings if days.notna().all()}
    if not whole:
        nearest = max(readings, key=lambda days: days.count())
        raise RatesError(f"{cells[nearest.isna().argmax()]!r} is not a date like the others")
    if len(whole) > 1:
        whole = {days for days in whole if all(day.weekday() < 5 for day in days)}
    if len(whole) != 1:
        raise RatesError(f"{cells[0]!r} may be day-first or month-first: write dates as YYYY-MM-DD")
    return list(whole.pop())


def _no_time(cell: str) -> str:
    return re.sub(r"[T ]\d{1,2}:\d\d.*", "", cell)


def _check(percent: pd.Series) -> None:
    if percent.empty:
        raise RatesError("it holds no rates")
    wild = percent[~percent.between(*_PERCENT_RANGE)]
    if len(wild):
        raise RatesError(f"{wild.iloc[0]:g} on {wild.index[0]} is not a T-bill rate in percent")
    if percent.abs().max() < 0.25 and (percent - percent.round(2)).abs().max() > 1e-6:
        raise RatesError("the rates look like fractions; FRED's are in percent, such as 4.40")
    clashes = percent.groupby(level=0).nunique() > 1
    if clashes.any():
        raise RatesError(f"{clashes.idxmax()} has two different rates")
