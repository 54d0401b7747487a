"""The checks on surfaces, fits and marks. A function's name and docstring are its check's.

A problem is reported by the run that makes it, however old its day, so that a backfill is checked
whole. It then stays until its cause is gone or is 30 days old. What is found on a day of the view
`thin_days` is only counted, unless it is the product's fault.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self

from duckdb import DuckDBPyConnection

from vol_assets.calibration.audit import AUDIT_TOLERANCE_BP
from vol_assets.causes import Finding
from vol_assets.ingest.capture import RECENT
from vol_assets.market.calendar import (
    previous_trading_day,
    session_close,
    trading_day_at,
    trading_days,
)
from vol_assets.store.database import arrow, records, registered, scalar, utc_now

ENGINE_GAP_BP = 0.5
PRIOR_GAP = 0.01  # of the RMSE, which is not what a fit with the prior minimises
HISTORY_MARKS = 20
RMSE_FACTOR = 2.0
RMSE_MARGIN_BP = 25.0
LEAST_INSIDE = 0.9
LARGEST_FALL = 0.05
_FEWEST_MARKS = 5
_FIRST_TRY = timedelta(hours=1)  # after the bell

_EARLIER = f"""(
    PARTITION BY ticker ORDER BY trade_date ROWS BETWEEN {HISTORY_MARKS} PRECEDING AND 1 PRECEDING
)"""
_DAY = "{ticker} on {trade_date} (snapshot {snapshot_id})"
# The fits of both models that belong to the marks.
_FITS = """(
    SELECT ticker, trade_date, snapshot_id, surface_id, stage, rmse_bp, audit_gap_bp, active_bounds,
           prior, fitted_at AS finished_at, replace(model, 'h', 'H') AS model_name
    FROM surface_fits SEMI JOIN param_timeseries USING (surface_id) WHERE stage <> 'exact'
)"""
_AUDITS = f"""(
    SELECT f.*, exact_bp, if(stage = 'heston', rmse_bp - exact_bp, NULL) AS excess_bp FROM {_FITS} f
    LEFT JOIN (SELECT surface_id, rmse_bp AS exact_bp FROM surface_fits WHERE stage = 'exact')
        USING (surface_id)
)"""
# The sessions of $4 with no mark. They lie before a mark or, for the live tickers $1, after the
# last one and up to the day $2. Those count as stored at the time $3. What to do about a stored
# day goes by its most promising snapshot.
_GAPS = f"""
    WITH marks AS (
        SELECT ticker, trade_date, finished_at FROM {_FITS} WHERE stage = 'heston'
    ), spans AS (
        SELECT ticker, lag(trade_date) OVER (PARTITION BY ticker ORDER BY trade_date) AS after,
               trade_date AS before, finished_at
        FROM marks
        UNION ALL
        SELECT ticker, coalesce(max(trade_date), $2 - 1), $2 + 1, $3
        FROM unnest($1::VARCHAR[]) live(ticker) LEFT JOIN marks USING (ticker) GROUP BY ticker
    ), gaps AS (
        SELECT ticker, unnest(range(after + 1, before, INTERVAL 1 DAY))::DATE AS trade_date,
               finished_at
        FROM spans WHERE before > after + 1
    )
    SELECT ticker, trade_date, finished_at, arg_min(CASE
        WHEN is_withdrawn THEN format('It was withdrawn: to undo that, restore {{}}', snapshot_id)
        WHEN aside_because = 'repeat' THEN 'Its chain repeats an earlier day: supply its own quotes'
        WHEN aside_because IS NOT NULL OR snapshot_id IS NULL
            THEN 'If you have its chain in a file, run the job on it'
        WHEN snapshot_id IN (SELECT snapshot_id FROM errors)
            THEN format('Snapshot {{}} gave none: see no_failed_days and failures', snapshot_id)
        ELSE 'Its chain is stored, and the next run fits it'
    END, (place IS NULL, NOT is_withdrawn, aside_because <> 'repeat' IS true, snapshot_id)) advice
    FROM gaps LEFT JOIN ranking USING (ticker, trade_date)
    WHERE trade_date IN (SELECT unnest($4::DATE[])) GROUP BY ALL
"""
# An error that is not settled is the product's fault, and already says what comes next.
_ERRORS = """
    SELECT ticker, trade_date, snapshot_id, finished_at, rtrim(reason, '.') AS reason, is_settled,
    CASE stage
        WHEN 'exact' THEN 'No exact refit of ' WHEN 'fair' THEN 'No fair surface for ' ELSE ''
    END AS opening,
    if(is_settled, if(is_lost, '. ', '. The recalibration changed nothing. ') || CASE stage
        WHEN 'capture' THEN 'Correct its source, or withdraw it'
        WHEN 'surface'
            THEN 'Correct its source, recalibrate the day with other settings, or withdraw it'
        ELSE 'To try again, recalibrate the day'
    END, '') AS remedy
    FROM day_errors WHERE stage IN ?
"""


@dataclass(frozen=True)
class Window:
    """Which problems are still shown. Times are UTC, with no zone, as they are stored."""

    now: datetime
    newest_day: date  # of any ticker
    news_since: datetime
    live: Iterable[str] = ()  # the bare tickers that are due a mark every day

    @classmethod
    def before(cls, db: DuckDBPyConnection, stage: str | None, live: Iterable[str] = ()) -> Self:
        """Whatever is stored after the stage's latest work so far is news. With None, all is."""
        last = scalar(db, "SELECT max(finished_at) FROM work WHERE stage = ?", stage)
        newest = scalar(db, "SELECT max(trade_date) FROM ranking WHERE place IS NOT NULL")
        return cls(now := utc_now(), newest or now.date(), last or datetime.min, live)

    @property
    def is_shown(self) -> str:
        """In SQL, whether a row is in view, by its trade_date and finished_at."""
        return f"""
            finished_at >= '{self.now - RECENT}'
            AND (trade_date >= '{self.newest_day - RECENT}' OR finished_at > '{self.news_since}')
        """

    def tell(
        self,
        db: DuckDBPyConnection,
        sql: str,
        sentence: str,
        *parameters: Any,
        badness: str = "trade_date",
        is_fault: str = "false",
        total: str = "",
    ) -> Finding:
        """The sentence, filled in from each row of a query that is in view.

        `badness` and `is_fault` are SQL. Of rows that are as bad, the worse has the later day, and
        then the more liquid ticker. `total` names a figure that counts the rows of all history.
        """
        problems, thin, count = list[str](), list[str](), 0
        if len(rows := arrow(db, sql, *parameters)):  # thin_days reads all of history
            sql = f"""
                SELECT told.*, thin.ticker IS NOT NULL AND NOT ({is_fault}) AS is_thin,
                       if(is_thin, trade_date = '{self.newest_day}', {self.is_shown}) AS is_shown
                FROM told LEFT JOIN thin_days thin USING (ticker, trade_date)
                LEFT JOIN ticker_ranks USING (ticker)
                ORDER BY {badness} DESC, trade_date DESC, ticker_rank, told
            """
            with registered(db, told=rows):
                rows = arrow(db, sql)
            count = rows["is_thin"].to_pylist().count(False)
            for row in rows.filter(rows["is_shown"]).to_pylist():
                (thin if row["is_thin"] else problems).append(sentence.format_map(row))
        return Finding(problems, thin, {total: count} if total else {})


def _errors(db: DuckDBPyConnection, window: Window, *stages: str, total: str = "") -> Finding:
    if not scalar(db, "SELECT count(*) FROM errors WHERE stage IN ?", list(stages)):
        return Finding([], [], {total: 0} if total else {})  # day_errors ranks all of history
    sentence, fault = "{opening}{reason} (snapshot {snapshot_id}){remedy}", "is_settled IS false"
    return window.tell(
        db, _ERRORS, sentence, list(stages), badness=fault, is_fault=fault, total=total
    )


def surrogate_matches_exact(db: DuckDBPyConnection, window: Window) -> Finding:
    """Each model's network passed its audit, and Heston's RMSE is within 0.5 bp of the exact
    engine's, plus 1% for a fit with the prior."""
    worse = window.tell(
        db,
        f"FROM {_AUDITS} WHERE excess_bp > {ENGINE_GAP_BP} + if(prior, {PRIOR_GAP}, 0) * exact_bp",
        _DAY + ": RMSE {excess_bp:.2f} bp above the exact engine's. The exact fit is in the table "
        "calibrations; recalibrate the day, and retrain the network if it stays so",
        badness="excess_bp",
        is_fault="true",
    )
    handed_over = window.tell(
        db,
        f"FROM {_FITS} WHERE audit_gap_bp > {AUDIT_TOLERANCE_BP}",
        _DAY + ": {model_name}'s network was {audit_gap_bp:.1f} bp off, so the exact engine "
        "finished the fit. The fit is sound; retrain the network if this is frequent",
        badness="audit_gap_bp",
    )
    sql = f"""
        SELECT max(audit_gap_bp) AS largest_audit_gap_bp, max(excess_bp) AS largest_excess_bp
        FROM {_AUDITS} WHERE stage = 'heston' AND {window.is_shown}
    """
    (largest,), unrefitted = records(db, sql), _errors(db, window, "exact")
    return Finding(
        [*unrefitted.problems, *worse.problems, *handed_over.problems],
        [*unrefitted.thin, *handed_over.thin],
        {name: value for name, value in largest.items() if value is not None},
    )


def fit_error_is_usual(db: DuckDBPyConnection, window: Window) -> Finding:
    """The RMSE is under twice the median of the ticker's last 20 marks, or within 25 bp of it."""
    sql = f"""
        SELECT *, median(rmse_bp) OVER earlier AS usual FROM {_FITS} WHERE stage = 'heston'
        WINDOW earlier AS {_EARLIER}
        QUALIFY count(*) OVER earlier >= {_FEWEST_MARKS}
            AND rmse_bp > greatest({RMSE_FACTOR} * usual, usual + {RMSE_MARGIN_BP})
    """
    sentence = (
        ": RMSE {rmse_bp:.0f} bp, against a recent {usual:.0f}. Look at its smiles in the "
        "dashboard, and correct or withdraw the snapshot if its quotes are wrong"
    )
    return window.tell(db, sql, _DAY + sentence, badness="rmse_bp / usual")


def parameters_off_bounds(db: DuckDBPyConnection, window: Window) -> Finding:
    """No parameter of either model ended on a bound of the search."""
    sentence = (
        ": {model_name} has {active_bounds} on a bound. Withdraw the snapshot if its quotes are "
        "wrong, or else change the bound or fix the parameter in VOL_FIT and recalibrate"
    )
    return window.tell(db, f"FROM {_FITS} WHERE active_bounds <> ''", _DAY + sentence)


def last_closed_day(moment: datetime) -> date:
    day = trading_day_at(moment)
    return day if moment >= session_close(day) else previous_trading_day(day)


def no_missing_days(db: DuckDBPyConnection, window: Window) -> Finding:
    """Every NYSE trading day since a ticker's first mark has one."""
    closed = last_closed_day(window.now.replace(tzinfo=UTC) - _FIRST_TRY)
    if live := list(window.live):
        window = replace(window, newest_day=max(window.newest_day, closed))
    no_news = max(window.news_since, window.now - RECENT)
    first = scalar(db, "SELECT least(min(trade_date), ?) FROM param_timeseries", closed)
    sessions = trading_days(first, window.newest_day)
    sentence = "{ticker} on {trade_date} has no mark. {advice}"
    return window.tell(
        db, _GAPS, sentence, live, closed, no_news, sessions, total="missing_in_all_history"
    )


def no_failed_days(db: DuckDBPyConnection, window: Window) -> Finding:
    """No day's best snapshot was refused, or failed in cleaning or fitting."""
    return _errors(db, window, "capture", "surface", "heston", total="failed_in_all_history")


def carry_agrees_with_quotes(db: DuckDBPyConnection, window: Window) -> Finding:
    """The quotes don't contradict the given rates, and leave no dividend in doubt."""
    sql = """
        SELECT ticker, trade_date, snapshot_id, finished_at, rtrim(unnest(warnings), '.') AS warning
        FROM surfaces SEMI JOIN day_surfaces USING (surface_id)
        JOIN work ON stage = 'surface' AND subject = snapshot_id
    """
    return window.tell(db, sql, _DAY + ": {warning}. Corrected rates or quotes refit the day")


def heston_pp_fitted(db: DuckDBPyConnection, window: Window, unloaded: list[str]) -> Finding:
    """Every mark has its Heston++ fit, with its events. A failure here never costs the mark."""
    found = _errors(db, window, "heston++", "events")
    return Finding([*unloaded, *found.problems], found.thin)


def fair_surface_inside_spread(db: DuckDBPyConnection, window: Window) -> Finding:
    """The fair surface values 90% of the raw chain's liquid contracts inside their bid and ask, and
    no more than five points fewer than the median of the ticker's last 20 days."""
    sql = f"""
        SELECT ticker, trade_date, snapshot_id, fitted_at AS finished_at,
               coalesce(listed_inside, inside_spread) AS inside,
               (1 - inside) * coalesce(nullif(listed_contracts, 0), n_quotes) AS contracts_outside,
               median(listed_inside) OVER {_EARLIER} AS usual,
               coalesce(format(', where {{:.1f}}% is usual', 100 * usual), '') AS against
        FROM fair_fits JOIN day_surfaces USING (surface_id, ticker, trade_date)
        QUALIFY inside < greatest(usual - {LARGEST_FALL}, {LEAST_INSIDE})
    """
    sentence = (
        "{ticker} on {trade_date}: the fair surface is inside the spread of only {inside:.1%} of "
        "the listed contracts{against}. Its quotes contradict each other, as they do when some are "
        "stale. Capture the chain after the close, or withdraw snapshot {snapshot_id}."
    )
    return window.tell(db, sql, sentence, badness="contracts_outside")


def every_mark_has_a_fair_surface(db: DuckDBPyConnection, window: Window) -> Finding:
    """No fit of a fair surface has failed, nor the reading of its metrics."""
    return _errors(db, window, "fair", "metrics")
