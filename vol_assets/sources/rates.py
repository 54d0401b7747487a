"""FRED downloads of Treasury rates, read as continuous rates."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from vol_assets.errors import Refusal
from vol_assets.market.calendar import FIRST_DAY
from vol_assets.market.chain import ChainError
from vol_assets.market.rates import RATE_RANGE
from vol_assets.sources.files.aliases import ALIASES
from vol_assets.sources.files.cells import by_cell, parse_numbers, tidy
from vol_assets.sources.files.dates import DAY, day_number
from vol_assets.sources.files.rows import SUMMARY, Rows, read_tables
from vol_assets.sources.files.tables import naming

# Years to maturity. DTB3 is a discount rate, and the others are bond-equivalent yields.
_TENORS = {"DTB3": 0.25, "DGS1MO": 1 / 12, "DGS3MO": 0.25, "DGS6MO": 0.5}
_TENORS |= {f"DGS{years}": float(years) for years in (1, 2, 3, 5, 7, 10, 20, 30)}
_NAMES = {"business_day": ["observationdate", *ALIASES["quote_date"]]}
_NAMES |= {series: [series.lower()] for series in _TENORS}
_WHAT = "a date column and a FRED series, such as DTB3 or DGS3MO"
_NO_RATE = "^(ND|#N/A)$"  # a holiday, as the Federal Reserve and FRED's workbooks write it
# FRED's series start in 1954. A spreadsheet's two-digit years turn 1954 to 1979 into 2054 to 2079.
_EARLIEST, _MISREAD, _LATEST = (day_number(date(year, 1, 1)) for year in (1950, 2054, 2080))


class RatesError(Refusal):
    """Rates cannot be had. The message names the cause."""


def read_rates(path: Path | str) -> pd.Series | pd.DataFrame:
    """Continuous rates by `datetime.date`, in order, from a FRED download.

    One series gives a Series named by its tenor in years. Several give a DataFrame with a column
    for each tenor, and NaN where a series has no value.
    """
    return parse_rates(Path(path).expanduser(), str(path))


def parse_rates(download: Path | str | bytes, origin: str) -> pd.Series | pd.DataFrame:
    """As `read_rates`, from a download or its contents. `origin` names it in errors."""
    source = download.encode() if isinstance(download, str) else download
    try:
        with naming(origin):  # FRED zips a table for each frequency that its series have
            tables = read_tables(source, _NAMES, ["business_day"], _WHAT, keep_percent=True)
            percent = _by_day(pd.concat(map(_percent, tables)))
    except ChainError as error:
        raise RatesError(str(error)) from None
    rates: dict[float, pd.Series] = {}
    for series, rate in (percent / 100).items():
        bill = -365 / 91 * np.log1p(-rate * 91 / 360)
        rates.setdefault(_TENORS[series], bill if series == "DTB3" else 2 * np.log1p(rate / 2))
    return pd.DataFrame(rates).sort_index(axis=1).dropna(how="all").squeeze("columns")


def _percent(rows: Rows) -> pd.DataFrame:
    """A column for each series, indexed by days since 1970."""
    rows, columns = rows.where(~by_cell(rows.cells("business_day"), SUMMARY.match, bool)), {}
    days = rows.moments("business_day", (_EARLIEST * DAY, _LATEST * DAY)).days
    # No fit takes a rate from before the calendar starts, when the bill paid up to 17%.
    unused = (days < day_number(FIRST_DAY)) | (days >= _MISREAD)
    for series in filter(rows.has, _TENORS):
        cells = tidy(pc.replace_substring_regex(rows.cells(series), f"%$|{_NO_RATE}", ""))
        columns[series] = values = parse_numbers(cells, rows.spelling.decimal_comma)
        given, rate = np.array(cells.is_valid()), values / 100
        sound = (rate >= RATE_RANGE[0]) & (rate <= np.where(unused, 1, RATE_RANGE[1]))
        rows.refuse(given & ~sound, series, f"a rate in percent, up to {100 * RATE_RANGE[1]:g}")
        rows.refuse(given & np.isnan(days), "business_day", "a date, such as 2024-06-21")
        bare = values[~by_cell(rows.cells(series), lambda text: "%" in text, bool)]
        if not (abs(bare) >= 0.25).any() and (abs(bare - bare.round(2)) > 1e-6).any():
            raise ChainError("the rates look like fractions; FRED's are in percent, such as 4.40")
    return pd.DataFrame(columns, days)[days < _MISREAD].dropna(how="all")


def _by_day(percent: pd.DataFrame) -> pd.DataFrame:
    """One row for each `datetime.date`, in order."""
    if all(_TENORS[series] > 1 or rates.isna().all() for series, rates in percent.items()):
        raise ChainError("it holds no rates of a year or less, such as DTB3 or DGS3MO")
    by_day = percent[[series for series in _TENORS if series in percent]].groupby(level=0)
    percent, lowest = by_day.max(), by_day.min().to_numpy()
    percent.index = pd.Index(percent.index.to_numpy().astype("datetime64[D]").tolist())
    if (clashes := (percent > lowest).any(axis=1)).any():
        raise ChainError(f"{clashes.idxmax()} has two different rates")
    return percent
