"""A vendor's closes, splits and dividends. They never hold up the capture of a chain, or a fit."""

from collections.abc import Iterable
from datetime import date, timedelta

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.ingest.capture import bare_tickers
from vol_assets.runner import Problem, attempt
from vol_assets.sources.protocol import Source
from vol_assets.store.database import scalar

_FIRST_CLOSES = timedelta(days=800)  # enough to show a schedule of dividends, even a yearly one
_OVERLAP = timedelta(days=20)  # in which a vendor may still correct a close


def first_days(db: DuckDBPyConnection, tickers: Iterable[str]) -> dict[str, date]:
    """The day from which to ask for each ticker's closes."""
    sql = "SELECT ticker, max(trade_date) FROM closes WHERE dividend IS NOT NULL GROUP BY ALL"
    last = dict(db.execute(sql).fetchall())
    first = (scalar(db, "SELECT max(trade_date) FROM snapshots") or date.today()) - _FIRST_CLOSES
    return {
        spelling: last[ticker] - _OVERLAP if ticker in last else first
        for ticker, spelling in bare_tickers(tickers).items()
    }


def fetch_closes(source: Source, starts: dict[str, date]) -> tuple[pd.DataFrame, list[str]]:
    """Rows for the table `closes`, and why any ticker has none."""
    closes, errors = [], []
    for ticker, spelling in bare_tickers(starts).items():
        rows = attempt(ticker, source.closes, spelling, starts[spelling])
        if isinstance(rows, Problem):
            errors.append(rows.reason)
        elif rows is not None:
            closes.append(rows.assign(ticker=ticker))
    return pd.concat(closes) if closes else pd.DataFrame(), errors
