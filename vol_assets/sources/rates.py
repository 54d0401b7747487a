"""FRED downloads of the three-month T-bill rate, read as continuous rates."""

import csv
import io
import re
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

MAX_FILE_BYTES = 20_000_000  # all of DTB3, since 1954, is 300 kB

_TENORS = {"DTB3": 0.25, "DGS1MO": 1 / 12, "DGS3MO": 0.25, "DGS6MO": 0.5}
_TENORS |= {f"DGS{years}": float(years) for years in (1, 2, 3, 5, 7)}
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
        days, columns = _columns(text)
        percent = pd.DataFrame({n: map(_percent, c) for n, c in columns.items()}, _dates(days))
        for name in percent:
            _check(percent[name].dropna())
    except (RatesError, csv.Error) as error:
        raise RatesError(f"{origin}: {error}") from None
    rates = {}
    for name, rate in (percent.groupby(level=0).first() / 100).items():
        bill = -365 / 91 * np.log1p(-rate * 91 / 360)
        rates.setdefault(_TENORS[name], bill if name == "DTB3" else 2 * np.log1p(rate / 2))
    return pd.DataFrame(rates).sort_index(axis=1).dropna(how="all").squeeze("columns")


def _columns(text: str) -> tuple[list[str], dict[str, list[str]]]:
    """The cells of the date column, and of each series."""
    for delimiter in ",;\t|":
        table = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = ([cell.strip().upper() for cell in row] for row in table)
        for header in rows:
            series = {name: header.index(name) for name in _TENORS if name in header}
            at = next((i for i, cell in enumerate(header) if cell.endswith("DATE")), None)
            if not series or at is None:
                continue
            body = [row + [""] * (len(header) - len(row)) for row in rows if row != header]
            body = [row for row in body if row[at] or any(row[i] for i in series.values())]
            for row in body:
                if any(row[len(header) :]):
                    raise RatesError(f"the row {delimiter.join(row)!r} has too many cells")
            return [row[at] for row in body], {n: [r[i] for r in body] for n, i in series.items()}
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
