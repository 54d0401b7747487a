"""The checks on surfaces, fits and marks. A function's name and docstring are its check's.

A problem is reported by the run that makes it, however old its day, so that a backfill is checked
whole. It then stays until its cause is gone or is 30 days old.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.calibration.audit import AUDIT_TOLERANCE_BP
from vol_assets.ingest.capture import RECENT
from vol_assets.market.calendar import (
    previous_trading_day,
    session_close,
    trading_day_at,
    trading_days,
)
from vol_assets.store.database import query, scalar

ENGINE_GAP_BP = 0.5
PRIOR_GAP = 0.01  # of the RMSE, which is not what a fit with the prior minimises
_MODELS = {"Heston": "", "Heston++": "pp_"}  # with the prefix of their columns
HISTORY_MARKS = 20
RMSE_FACTOR = 2.0
RMSE_MARGIN_BP = 25.0
LEAST_INSIDE = 0.9
LARGEST_FALL = 0.05
_FEWEST_MARKS = 5
_FIRST_TRY = timedelta(hours=1)  # after the bell

_MARKS = """
    SELECT m.*, finished_at, exact_bp, pp_active_bounds, pp_audit_gap_bp FROM param_timeseries m
    JOIN (SELECT calibration_id, fitted_at AS finished_at FROM calibrations) USING (calibration_id)
    LEFT JOIN (
        SELECT surface_id, max(rmse_bp) FILTER (stage = 'exact') AS exact_bp,
               max(active_bounds) FILTER (stage = 'heston++') AS pp_active_bounds,
               max(audit_gap_bp) FILTER (stage = 'heston++') AS pp_audit_gap_bp
        FROM surface_fits GROUP BY surface_id
    ) USING (surface_id)
    ORDER BY ticker, trade_date
"""
# What to do about each stored day that has no mark, by its most promising snapshot.
_ADVICE = """
    SELECT ticker, trade_date, arg_min(CASE
        WHEN is_withdrawn THEN format('It was withdrawn: to undo that, restore {}', snapshot_id)
        WHEN aside_because = 'repeat' THEN 'Its chain repeats an earlier day: supply its own quotes'
        WHEN aside_because IS NOT NULL THEN NULL
        WHEN snapshot_id IN (SELECT snapshot_id FROM errors)
            THEN format('Snapshot {} gave none: see no_failed_days and failures', snapshot_id)
        ELSE 'Its chain is stored, and the next run fits it'
    END, (place IS NULL, NOT is_withdrawn, snapshot_id))
    FROM ranking ANTI JOIN param_timeseries USING (ticker, trade_date) GROUP BY ALL
"""
_REMEDIES = {  # for a refusal by each stage
    "capture": "Correct its source, or withdraw it",
    "surface": "Correct its source, recalibrate the day with other settings, or withdraw it",
}


@dataclass(frozen=True)
class Finding:
    """What a check found."""

    problems: list[str]  # oldest first
    figures: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Window:
    """Which problems are still shown."""

    now: datetime  # UTC
    newest_day: date  # of any ticker
    news_since: datetime  # UTC

    @classmethod
    def before(cls, db: DuckDBPyConnection, stage: str | None) -> Self:
        """Whatever is stored after the stage's latest work so far is news. With None, all is."""
        last = scalar(db, "SELECT max(finished_at) FROM work WHERE stage = ?", stage)
        newest = scalar(db, "SELECT max(trade_date) FROM ranking WHERE place IS NOT NULL")
        since = (last or datetime(2000, 1, 1)).replace(tzinfo=UTC)
        return cls(now := datetime.now(UTC), newest or now.date(), since)

    def shown(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows in view, oldest first, by their trade_date and finished_at."""
        stored_at = pd.to_datetime(rows["finished_at"], utc=True)
        is_recent = pd.to_datetime(rows["trade_date"]) >= pd.Timestamp(self.newest_day - RECENT)
        shown = (stored_at >= self.now - RECENT) & (is_recent | (stored_at > self.news_since))
        return rows[shown].sort_values(["trade_date", "ticker"], kind="stable")


@dataclass(frozen=True)
class Marks:
    """What the checks on `param_timeseries` look at."""

    rows: pd.DataFrame  # by ticker and day, with the exact engine's RMSE as exact_bp
    errors: pd.DataFrame
    window: Window
    live: Iterable[str] = ()  # the bare tickers that are due a mark every day
    advice: dict[tuple[str, date], str] = field(default_factory=dict)  # for days with no mark

    @classmethod
    def read(cls, db: DuckDBPyConnection, window: Window, live: Iterable[str]) -> Self:
        advice = {(ticker, day): text for ticker, day, text in db.execute(_ADVICE).fetchall()}
        errors = read_errors(db, "capture", "surface", "heston", "exact")
        return cls(query(db, _MARKS), errors, window, live, advice)

    def shown(self, wrong: pd.Series, **columns: Any) -> list[Any]:
        return list(self.window.shown(self.rows.assign(**columns)[wrong]).itertuples())


def read_errors(db: DuckDBPyConnection, *stages: str) -> pd.DataFrame:
    return query(db, "FROM day_errors WHERE stage IN ? ORDER BY ALL", list(stages))


def told(errors: pd.DataFrame, window: Window, start: str = "") -> list[str]:
    """A sentence for each error in view. A fault of the product's already says what comes next."""
    sentences = []
    for error in window.shown(errors).itertuples():
        remedy = _REMEDIES.get(str(error.stage), "To try again, recalibrate the day")
        kept = "" if error.is_lost else "The recalibration changed nothing. "
        sentences.append(
            f"{start}{str(error.reason).rstrip('.')} (snapshot {error.snapshot_id})"
            + (f". {kept}{remedy}" if error.is_settled else "")
        )
    return sentences


def surrogate_matches_exact(marks: Marks) -> Finding:
    """Each model's network passed its audit, and Heston's RMSE is within 0.5 bp of the exact
    engine's, plus 1% for a fit with the prior."""
    rows = marks.rows
    excess = rows["rmse_bp"] - rows["exact_bp"]
    allowed = ENGINE_GAP_BP + PRIOR_GAP * rows["exact_bp"] * rows["prior"].eq(True).fillna(False)
    problems = [
        f"{_day(mark)}: RMSE {mark.excess:.2f} bp above the exact engine's. The exact fit is in "
        "the table calibrations; recalibrate the day, and retrain the network if it stays so"
        for mark in marks.shown(excess > allowed, excess=excess)
    ]
    for model, prefix in _MODELS.items():
        gap = rows[f"{prefix}audit_gap_bp"]
        problems += [
            f"{_day(mark)}: {model}'s network was {mark.gap:.1f} bp off, so the exact engine "
            "finished the fit. The fit is sound; retrain the network if this is frequent"
            for mark in marks.shown(gap > AUDIT_TOLERANCE_BP, gap=gap)
        ]
    problems += told(marks.errors.query("stage == 'exact'"), marks.window, "No exact refit of ")
    shown = marks.window.shown(marks.rows.assign(excess_bp=excess))
    worst = shown[["audit_gap_bp", "excess_bp"]].max().dropna()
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
    """No parameter of either model ended on a bound of the search."""
    return [
        f"{_day(mark)}: {model} has {mark.names} on a bound. Withdraw the snapshot if its quotes "
        "are wrong, or else change the bound or fix the parameter in VOL_FIT and recalibrate"
        for model, prefix in _MODELS.items()
        for names in [marks.rows[f"{prefix}active_bounds"].fillna("")]
        for mark in marks.shown(names != "", names=names)
    ]


def no_missing_days(marks: Marks) -> Finding:
    """Every NYSE trading day since a ticker's first mark has one."""
    window, rows = marks.window, marks.rows
    today = trading_day_at(window.now)
    is_due = window.now >= session_close(today) + _FIRST_TRY
    closed = today if is_due else previous_trading_day(today)
    # Each gap lies before a mark, or before the one that a live ticker is due next.
    ends = rows[["ticker", "trade_date"]].assign(
        finished_at=pd.to_datetime(rows["finished_at"], utc=True)
    )
    if live := sorted(marks.live):
        window = replace(window, newest_day=max(window.newest_day, closed))
        no_news = max(window.news_since, window.now - RECENT)
        due = {"ticker": live, "trade_date": closed + timedelta(1), "finished_at": no_news}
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
            (day, end.ticker, end.finished_at)
            for end in ends[ends["start"] < ends["stop"]].itertuples()
            for day in days[end.start : end.stop]
        ],
        columns=["trade_date", "ticker", "finished_at"],
    )
    problems = [
        f"{ticker} on {day} has no mark. "
        + (marks.advice.get((ticker, day)) or "If you have its chain in a file, run the job on it")
        for day, ticker, _ in window.shown(gaps).itertuples(index=False)
    ]
    return Finding(problems, {"missing_in_all_history": len(gaps)})


def no_failed_days(marks: Marks) -> Finding:
    """No day's best snapshot was refused, or failed in cleaning or fitting."""
    errors = marks.errors.query("stage != 'exact'")
    return Finding(told(errors, marks.window), {"failed_in_all_history": len(errors)})


def carry_agrees_with_quotes(db: DuckDBPyConnection, window: Window) -> list[str]:
    """The quotes don't contradict the given rates, and leave no dividend in doubt."""
    sql = """
        SELECT ticker, trade_date, snapshot_id, finished_at, unnest(warnings) AS warning
        FROM surfaces SEMI JOIN day_surfaces USING (surface_id)
        JOIN work ON stage = 'surface' AND subject = snapshot_id ORDER BY ALL
    """
    return [
        f"{_day(row)}: {str(row.warning).rstrip('.')}. Corrected rates or quotes refit the day"
        for row in window.shown(query(db, sql)).itertuples()
    ]


def heston_pp_fitted(db: DuckDBPyConnection, window: Window, unloaded: list[str]) -> list[str]:
    """Every mark has its Heston++ fit, with its events. A failure here never costs the mark."""
    return told(read_errors(db, "heston++", "events"), window) + unloaded


def fair_surface_inside_spread(db: DuckDBPyConnection, window: Window) -> list[str]:
    """The fair surface values 90% of the raw chain's liquid contracts inside their bid and ask, and
    no more than five points fewer than the median of the ticker's last 20 days."""
    sql = f"""
        SELECT ticker, trade_date, snapshot_id, fitted_at AS finished_at,
               coalesce(listed_inside, inside_spread) AS inside, median(listed_inside) OVER (
                   PARTITION BY ticker ORDER BY trade_date
                   ROWS BETWEEN {HISTORY_MARKS} PRECEDING AND 1 PRECEDING
               ) AS usual
        FROM fair_fits JOIN day_surfaces USING (surface_id, ticker, trade_date)
        QUALIFY inside < greatest(usual - {LARGEST_FALL}, {LEAST_INSIDE})
    """
    return [
        f"{row.ticker} on {row.trade_date}: the fair surface is inside the spread of only "
        f"{row.inside:.1%} of the listed contracts"
        + (f", where {row.usual:.1%} is usual" if pd.notna(row.usual) else "")
        + ". Its quotes contradict each other, as they do when some are stale. Capture the "
        f"chain after the close, or withdraw snapshot {row.snapshot_id}."
        for row in window.shown(query(db, sql)).itertuples()
    ]


def every_mark_has_a_fair_surface(db: DuckDBPyConnection, window: Window) -> list[str]:
    """No fit of a fair surface has failed, nor the reading of its metrics."""
    return told(read_errors(db, "fair"), window, "No fair surface for ") + told(
        read_errors(db, "metrics"), window
    )


def _day(mark: Any) -> str:
    return f"{mark.ticker} on {mark.trade_date} (snapshot {mark.snapshot_id})"
