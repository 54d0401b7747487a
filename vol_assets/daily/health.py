"""The checks on surfaces, fits and marks. A function's name and docstring are its check's.

A problem is reported by the run that makes it, however old its day, so that a backfill is checked
whole. It then stays until its cause is gone or is 30 days old.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.calibration.audit import AUDIT_TOLERANCE_BP
from vol_assets.daily.capture import RECENT
from vol_assets.daily.progress import Finding
from vol_assets.market.calendar import (
    previous_trading_day,
    session_close,
    trading_day_at,
    trading_days,
)
from vol_assets.store.backlog import newest_day
from vol_assets.store.timeseries import last_marked_at

ENGINE_GAP_BP = 0.5
HISTORY_MARKS = 20
RMSE_FACTOR = 2.0
RMSE_MARGIN_BP = 25.0
_FEWEST_MARKS = 5
_FIRST_TRY = timedelta(hours=1)  # after the bell


@dataclass(frozen=True)
class Window:
    """Which problems are still shown."""

    now: datetime  # UTC
    newest_day: date  # of any ticker
    last_marked_at: datetime  # UTC; whatever was stored since is news

    @classmethod
    def before_marking(cls, db: DuckDBPyConnection) -> "Window":
        now, last = datetime.now(UTC), last_marked_at(db) or datetime(2000, 1, 1)
        return cls(now, newest_day(db) or now.date(), last.replace(tzinfo=UTC))

    def shows(self, days: pd.Series, stored_at: pd.Series) -> pd.Series:
        stored_at = pd.to_datetime(stored_at, utc=True)
        is_recent = pd.to_datetime(days) >= pd.Timestamp(self.newest_day - RECENT)
        return (stored_at >= self.now - RECENT) & (is_recent | (stored_at > self.last_marked_at))


@dataclass(frozen=True)
class Marks:
    """What the checks on `param_timeseries` look at."""

    rows: pd.DataFrame  # `marks_for_checks`
    failed: pd.DataFrame  # `failed_snapshots`
    window: Window
    live: Iterable[str] = ()  # the bare tickers that are due a mark every day

    def shown(self, wrong: pd.Series, **columns: Any) -> list[Any]:
        rows = self.rows.assign(**columns)[wrong]
        rows = rows[self.window.shows(rows["trade_date"], rows["fitted_at"])]
        return list(rows.sort_values(["trade_date", "ticker"]).itertuples())


def surrogate_matches_exact(marks: Marks) -> Finding:
    """The network passed its audit, and its fit is within 0.5 bp of the exact engine's RMSE."""
    gap, excess = marks.rows["audit_gap_bp"], marks.rows["rmse_bp"] - marks.rows["exact_bp"]
    problems = [
        f"{_day(mark)}: RMSE {mark.excess:.2f} bp above the exact engine's. The exact fit is in "
        "the table calibrations; recalibrate the day, and retrain the network if it stays so"
        if mark.excess > ENGINE_GAP_BP
        else f"{_day(mark)}: the network was {mark.audit_gap_bp:.1f} bp off, so the exact engine "
        "finished the fit. The mark is sound; retrain the network if this is frequent"
        for mark in marks.shown(
            (excess > ENGINE_GAP_BP) | (gap > AUDIT_TOLERANCE_BP), excess=excess
        )
    ]
    shown = marks.window.shows(marks.rows["trade_date"], marks.rows["fitted_at"])
    worst = pd.DataFrame({"audit_gap_bp": gap, "excess_bp": excess})[shown].max().dropna()
    return Finding(problems, {f"largest_{name}": float(value) for name, value in worst.items()})


def fit_error_is_usual(marks: Marks) -> list[str]:
    """The RMSE is under twice the median of the ticker's last 20 marks, or within 25 bp of it."""
    rmse, tickers = marks.rows["rmse_bp"], marks.rows["ticker"]
    earlier = rmse.groupby(tickers).shift().groupby(tickers)
    usual = earlier.rolling(HISTORY_MARKS, min_periods=_FEWEST_MARKS).median().droplevel(0)
    usual = usual.reindex(rmse.index)
    wrong = (rmse > RMSE_FACTOR * usual) & (rmse > usual + RMSE_MARGIN_BP)
    return [
        f"{_day(mark)}: RMSE {mark.rmse_bp:.0f} bp, against a recent {mark.usual:.0f}. Look at its "
        "smiles in the dashboard, and correct or withdraw the snapshot if its quotes are wrong"
        for mark in marks.shown(wrong, usual=usual)
    ]


def parameters_off_bounds(marks: Marks) -> list[str]:
    """No parameter ended on a bound of the search."""
    return [
        f"{_day(mark)}: {mark.active_bounds} on a bound. Withdraw the snapshot if its quotes are "
        "wrong, or else change the bound or fix the parameter in VOL_FIT and recalibrate the day"
        for mark in marks.shown(marks.rows["active_bounds"] != "")
    ]


def no_missing_days(marks: Marks) -> Finding:
    """Every NYSE trading day since a ticker's first mark has one."""
    window, rows = marks.window, marks.rows
    today = trading_day_at(window.now)
    is_due = window.now >= session_close(today) + _FIRST_TRY
    closed = today if is_due else previous_trading_day(today)
    # Each gap lies before a mark, or before the one that a live ticker is due next.
    ends = rows[["ticker", "trade_date"]].assign(
        noticed_at=pd.to_datetime(rows["fitted_at"], utc=True)
    )
    if live := sorted(marks.live):
        window = replace(window, newest_day=max(window.newest_day, closed))
        no_news = max(window.last_marked_at, window.now - RECENT)
        due = {"ticker": live, "trade_date": closed + timedelta(1), "noticed_at": no_news}
        ends = pd.concat([ends, pd.DataFrame(due)], ignore_index=True)
    days = trading_days(min([closed, *ends["trade_date"]]), max([closed, *ends["trade_date"]]))
    stop = np.array(days, "datetime64[D]").searchsorted(
        ends["trade_date"].to_numpy("datetime64[D]")
    )
    ends["stop"], is_mark = stop, np.arange(len(ends)) < len(rows)
    first = pd.Series(np.where(is_mark, stop, stop - 1), ends.index)
    ends["start"] = (ends.groupby("ticker")["stop"].shift() + 1).fillna(first).astype(int)
    gaps = pd.DataFrame(
        [
            (day, end.ticker, end.noticed_at)
            for end in ends[ends["start"] < ends["stop"]].itertuples()
            for day in days[end.start : end.stop]
        ],
        columns=["day", "ticker", "noticed_at"],
    )
    shown = gaps[window.shows(gaps["day"], gaps["noticed_at"])]
    problems = [
        f"{gap.ticker} on {gap.day} has no mark. If you have its chain in a file, run the job on it"
        for gap in shown.sort_values(["day", "ticker"]).itertuples()
    ]
    return Finding(problems, {"missing_in_all_history": len(gaps)})


def no_failed_days(marks: Marks) -> Finding:
    """No day's best snapshot was refused, or failed in cleaning or fitting."""
    remedy = "Correct its source, recalibrate the day with other settings, or withdraw it"
    problems = of_snapshots(marks.failed, marks.window, remedy)
    return Finding(problems, {"failed_in_all_history": len(marks.failed)})


def carry_agrees_with_quotes(warnings: pd.DataFrame, window: Window) -> list[str]:
    """The quotes don't contradict the given rates, and leave no dividend in doubt."""
    return of_snapshots(warnings, window, "A corrected rates file or chain refits the day")


def heston_pp_fitted(failures: pd.DataFrame, window: Window, unloaded: list[str]) -> list[str]:
    """Every day has its Heston++ fit. A failure here never costs the Heston mark."""
    return of_snapshots(failures, window, "Recalibrate the day to try again") + unloaded


def of_snapshots(rows: pd.DataFrame, window: Window, remedy: str) -> list[str]:
    """A line for each row in view, from its reason, snapshot_id, trade_date and captured_at."""
    shown = rows[window.shows(rows["trade_date"], rows["captured_at"])]
    return [
        f"{row.reason.rstrip('.')} (snapshot {row.snapshot_id}). {remedy}"
        for row in shown.itertuples()
    ]


def _day(mark: Any) -> str:
    return f"{mark.ticker} on {mark.trade_date} (snapshot {mark.snapshot_id})"
