"""A file of cash dividends, past or declared, on any tickers."""

from datetime import date

import numpy as np
import pandas as pd

from vol_assets.market.symbols import parse_root, underlying
from vol_assets.sources.files.cells import by_cell
from vol_assets.sources.files.dates import DAY, day_number, is_date
from vol_assets.sources.files.paths import AnyPath
from vol_assets.sources.files.rows import SUMMARY, read_table

_COLUMNS = {
    "ticker": ["ticker", "symbol", "underlying", "stock"],
    "business_day": ["exdate", "exdividenddate", "exdivdate", "exeffdate", "exdividend", "date"],
    "amount": ["amount", "cashamount", "dividendamount", "dividend", "dividends"],
}
_SPAN = day_number(date(1950, 1, 1)) * DAY, day_number(date(2050, 1, 1)) * DAY


def read_dividends(path: AnyPath) -> pd.DataFrame:
    """The columns ticker, ex_date and amount, sorted, with one row for each ticker and ex-date.

    Tickers are bare, dates are `datetime.date`, and amounts are dollars for one share. Copies of a
    row, and amounts of zero, are left out. Raises `ValueError`, naming the line, for a bad row.
    """
    with read_table(path, _COLUMNS, list(_COLUMNS)) as rows:
        is_dated = by_cell(rows.cells("business_day"), is_date, bool)
        is_total = by_cell(rows.cells("ticker"), SUMMARY.match, bool)
        is_note = ~by_cell(rows.cells("ticker"), parse_root, bool) & ~rows.filled("amount")
        rows = rows.where(is_dated | ~(is_total | is_note))
        tickers = by_cell(rows.cells("ticker"), lambda t: underlying(parse_root(t) or ""), object)
        days, amounts = rows.moments("business_day", _SPAN).days, rows.numbers("amount")
        rows.refuse(tickers == "", "ticker", "a US ticker, such as SPY")
        rows.refuse(np.isnan(days), "business_day", "a date, such as 2024-06-21")
        rows.refuse(~(amounts >= 0), "amount", "the dollars paid on one share, such as 0.25")
        paid = pd.DataFrame({"ticker": tickers, "ex_date": days.astype("datetime64[D]").tolist()})
        paid = paid.astype({"ticker": "str", "ex_date": object}).assign(amount=amounts)
        kept = (amounts > 0) & ~paid.duplicated().to_numpy()
        twice = paid[kept].duplicated(["ticker", "ex_date"]).to_numpy()
        rows.where(kept).refuse(twice, "amount", "that ticker's only amount on that ex-date")
    return paid[kept].sort_values(["ticker", "ex_date"], ignore_index=True)
