"""FRED downloads of Treasury rates, read as continuous rates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from vol_assets.errors import Refusal
from vol_assets.market.chain import ChainError
from vol_assets.sources.files.aliases import ALIASES
from vol_assets.sources.files.cells import by_cell, parse_numbers, tidy
from vol_assets.sources.files.dates import DAY
from vol_assets.sources.files.rows import SUMMARY, Rows, read_table

# Years to maturity. DTB3 is a discount rate, and the others are bond-equivalent yields.
_TENORS = {"DTB3": 0.25, "DGS1MO": 1 / 12, "DGS3MO": 0.25, "DGS6MO": 0.5}
_TENORS |= {f"DGS{years}": float(years) for years in (1, 2, 3, 5, 7, 10, 20, 30)}
_NAMES = {"business_day": ["observationdate", *ALIASES["quote_date"]]}
_NAMES |= {series: [series.lower()] for series in _TENORS}
_WHAT = "a date column and a FRED series, such as DTB3 or DGS3MO"
_PERCENT_RANGE = (-5.0, 25.0)  # DTB3's record is 17.14, in December 1980
_DAYS = np.array(["1950-01-01", "2054-01-01", "2080-01-01"], "datetime64[D]").astype(int)


class RatesError(Refusal):
    """Rates cannot be had. The message names the cause."""


def read_rates(path: Path | str) -> pd.Series | pd.DataFrame:
    """Continuous rates by `datetime.date`, in order, from a FRED download.

    One series gives a Series named by its tenor in years. Several give a DataFrame with a column
    for each tenor, and NaN where a series has no value.
    """
    return _read(Path(path).expanduser(), str(path))


def parse_rates(text: str, origin: str) -> pd.Series | pd.DataFrame:
    """As `read_rates`, from the text of a download. `origin` names it in errors."""
    return _read(text.encode(), origin)


def _read(source: Path | bytes, name: str) -> pd.Series | pd.DataFrame:
    try:
        with read_table(source, _NAMES, ["business_day"], name, _WHAT) as rows:
            percent = _percent(rows)
    except ChainError as error:
        raise RatesError(str(error)) from None
    rates: dict[float, pd.Series] = {}
    for series, rate in (percent / 100).items():
        bill = -365 / 91 * np.log1p(-rate * 91 / 360)
        rates.setdefault(_TENORS[series], bill if series == "DTB3" else 2 * np.log1p(rate / 2))
    return pd.DataFrame(rates).sort_index(axis=1).dropna(how="all").squeeze("columns")


def _percent(rows: Rows) -> pd.DataFrame:
    rows, columns = rows.where(~by_cell(rows.cells("business_day"), SUMMARY.match, bool)), {}
    for series in filter(rows.has, _TENORS):
        cells = tidy(pc.replace_substring_regex(rows.cells(series), "%$|^ND$", ""))
        columns[series] = values = parse_numbers(cells, rows.spelling.decimal_comma)
        sound = (values >= _PERCENT_RANGE[0]) & (values <= _PERCENT_RANGE[1])
        rows.refuse(np.array(cells.is_valid()) & ~sound, series, "a rate in percent, such as 4.40")
        if not (abs(values) >= 0.25).any() and (abs(values - values.round(2)) > 1e-6).any():
            raise ChainError("the rates look like fractions; FRED's are in percent, such as 4.40")
    if all(_TENORS[series] > 1 or np.isnan(values).all() for series, values in columns.items()):
        raise ChainError("it holds no rates of a year or less, such as DTB3 or DGS3MO")
    percent = pd.DataFrame(columns)
    given = percent.notna().any(axis=1).to_numpy()
    days = rows.moments("business_day", (_DAYS[0] * DAY, _DAYS[2] * DAY)).days
    rows.refuse(given & np.isnan(days), "business_day", "a date, such as 2024-06-21")
    given = given & (days < _DAYS[1])  # later ones are FRED's 1954 to 1979, with two-digit years
    by_day = percent[given].groupby(days[given])
    percent, lowest = by_day.max(), by_day.min().to_numpy()
    percent.index = pd.Index(percent.index.to_numpy().astype("datetime64[D]").tolist())
    if (clashes := (percent > lowest).any(axis=1)).any():
        raise ChainError(f"{clashes.idxmax()} has two different rates")
    return percent
