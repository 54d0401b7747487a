"""What the checks on the marks look for.

Each looks at the marks that this run made and at each ticker's latest, so that a backfill is
checked whole, and an old blemish does not keep a check red for ever.
"""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Any

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.calibration.fit import AUDIT_TOLERANCE_BP
from vol_assets.daily.capture import bare_tickers
from vol_assets.daily.progress import Finding
from vol_assets.market.calendar import (
    previous_trading_day,
    session_close,
    trading_day_at,
    trading_days,
)
from vol_assets.store import backlog
from vol_assets.store.database import query

ENGINE_GAP_BP = 0.5
HISTORY_MARKS = 20
RMSE_FACTOR = 2.0
RMSE_MARGIN_BP = 25.0
RECENT = timedelta(days=30)
_FEWEST_MARKS = 5
_FIRST_TRY = timedelta(hours=1)  # after the bell


def engine_agreement(db: DuckDBPyConnection, marks: pd.DataFrame) -> Finding:
    """The network's vols are the exact pricer's, and its route found as good a fit."""
    sql = (
        "SELECT surface_id, rmse_bp AS exact_bp FROM calibrations WHERE requested_engine = 'exact'"
    )
    marks = _in_view(marks).merge(query(db, sql), on="surface_id")
    marks["excess_bp"] = marks["rmse_bp"] - marks["exact_bp"]
    problems = []
    for mark in marks.itertuples():
        if mark.excess_bp > ENGINE_GAP_BP:
            problems.append(f"{_day(mark)}: RMSE {mark.excess_bp:.2f} bp above the exact engine's")
        if mark.audit_gap_bp > AUDIT_TOLERANCE_BP:
            problems.append(
                f"{_day(mark)}: the network was {mark.audit_gap_bp:.1f} bp off, "
                "so the exact engine finished the fit"
            )
    worst = marks[["audit_gap_bp", "excess_bp"]].max().dropna()
    return Finding(problems, {f"largest_{name}": float(value) for name, value in worst.items()})


def fit_error(marks: pd.DataFrame) -> Finding:
    """The RMSE is not far above the median of the ticker's earlier marks."""
    usual = marks.groupby("ticker")["rmse_bp"].transform(
        lambda rmse: rmse.shift().rolling(HISTORY_MARKS, min_periods=_FEWEST_MARKS).median()
    )
    return Finding(
        [
            f"{_day(mark)}: RMSE {mark.rmse_bp:.0f} bp, against a recent {mark.usual:.0f}"
            for mark in _in_view(marks.assign(usual=usual)).itertuples()
            if mark.rmse_bp > max(RMSE_FACTOR * mark.usual, mark.usual + RMSE_MARGIN_BP)
        ]
    )


def bounds(marks: pd.DataFrame) -> Finding:
    rows = _in_view(marks).itertuples()
    return Finding([f"{_day(m)}: {m.active_bounds} on a bound" for m in rows if m.active_bounds])


def missing_days(marks: pd.DataFrame, live: Iterable[str], now: datetime) -> Finding:
    """Trading days without a mark, from a ticker's first to its last, or to now if it is live."""
    today = trading_day_at(now)
    closed = today if now >= session_close(today) + _FIRST_TRY else previous_trading_day(today)
    due = dict.fromkeys(bare_tickers(live), closed)
    problems, total = [], 0
    for ticker in sorted({*marks["ticker"], *due}):
        own = marks[marks["ticker"] == ticker]
        ends = [*own["trade_date"], *([due[ticker]] if ticker in due else [])]
        gaps = sorted(set(trading_days(min(ends), max(ends))) - set(own["trade_date"]))
        # A gap is news when the mark that follows it is.
        before_new = own["trade_date"][own["is_new"].shift(-1, fill_value=False)]
        since = min([max(ends) - RECENT, *before_new])
        problems += [f"{ticker} on {day} has no mark" for day in gaps if day >= since]
        total += len(gaps)
    return Finding(problems, {"missing_in_all_history": total})


def failed_days(db: DuckDBPyConnection, marks: pd.DataFrame) -> Finding:
    """Snapshots that should have given their day's mark, and were refused or failed."""
    failures = backlog.failed_days(db)
    latest = marks.groupby("ticker")["trade_date"].max()
    first_new = marks[marks["is_new"]].groupby("ticker")["trade_date"].min()
    problems = [
        why
        for ticker, day, why in failures
        if day >= min(latest.get(ticker, day) - RECENT, first_new.get(ticker, date.max))
    ]
    return Finding(problems, {"failed_in_all_history": len(failures)})


def _in_view(marks: pd.DataFrame) -> pd.DataFrame:
    chosen = marks["is_new"] | ~marks["ticker"].duplicated(keep="last")
    return marks[chosen].sort_values(["trade_date", "ticker"])


def _day(mark: Any) -> str:
    return f"{mark.ticker} on {mark.trade_date}"
