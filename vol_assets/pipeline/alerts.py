"""What to alert about, and the outbox that holds an alert until the webhook takes it."""

import html
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

import requests
from pydantic import BaseModel, SecretStr

from vol_assets.causes import Cause, digest
from vol_assets.market.calendar import trading_days
from vol_assets.store.database import Record
from vol_assets.store.exports import read_export

FOLLOWED_DAYS = 5  # trading days after its last mark for which a ticker from files is expected
_NAMED = 10  # the most tickers that a lost day's sentence names
_LONGEST_TEXT = 3000
_REMEMBERED_PROBLEMS = 500
_TIMEOUT_SECONDS = 10


class WebhookError(RuntimeError):
    """The webhook did not take an alert. The message never holds its URL."""


class Outbox(BaseModel):
    """All that must outlast a restart for each alert to be sent once."""

    read_at: float | None = None  # when the runs were last looked at, in seconds since 1970
    seen_runs: list[str] = []  # those that had ended lately by then
    reported_to: date | None = None  # lost days up to this one have had their alert
    reported_problems: list[str] = []
    waiting: list[str] = []

    def add(self, text: str) -> None:
        whole = f"vol_assets: {text}".encode(errors="backslashreplace").decode()
        self.waiting.append(whole[:_LONGEST_TEXT])

    def new_problems(self, causes: list[Cause]) -> list[Cause]:
        """The causes, less the problems that an alert has told of. All now count as told."""
        told = set(self.reported_problems)
        current = dict.fromkeys(problem for cause in causes for problem in cause.worst)
        older = [problem for problem in self.reported_problems if problem not in current]
        self.reported_problems = [*older[-_REMEMBERED_PROBLEMS:], *current]
        untold = (Cause(total, [p for p in worst if p not in told]) for total, worst in causes)
        return [cause for cause in untold if cause.worst]

    def new_lost_days(self, folder: Path, day: date, live: Iterable[str] | None) -> list[str]:
        """A sentence for each trading day up to `day` that lacks a closing mark, once.

        `live` names the tickers that are fetched. For files it is None, and a ticker is expected
        if it had a closing mark lately. A thin name is not expected.
        """
        # A day after the last one reported had no last try: the machine was off.
        first = day if self.reported_to is None else self.reported_to + timedelta(1)
        days = trading_days(first - timedelta(3 * FOLLOWED_DAYS), day)
        closing = [("trade_date", "in", days), ("is_intraday", "=", False)]
        marks = _exported(folder, "param_timeseries", closing)
        quotes = {mark["ticker"]: mark["n_quotes"] for mark in marks}
        marked = {each: set[str]() for each in days}
        for mark in marks:
            marked[mark["trade_date"]].add(mark["ticker"])
        lost = []
        for n, each in enumerate(days):
            if each < first:
                continue
            recent = set().union(*map(marked.__getitem__, days[max(n - FOLLOWED_DAYS, 0) : n]))
            missed = (recent if live is None else set(live)) - marked[each] - thin_on(folder, each)
            if names := sorted(missed, key=lambda ticker: (-quotes.get(ticker, 0), ticker)):
                more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
                listed = ", ".join(names[:_NAMED]) + more
                lost.append(f"No closing mark for {listed} on {each} after the last try.")
        self.reported_to = max(day, self.reported_to or day)
        return digest(lost[::-1])


def thin_on(folder: Path, day: date) -> set[str]:
    """The day's thin names, read without the database's lock."""
    return {row["ticker"] for row in _exported(folder, "thin_days", [("trade_date", "=", day)])}


def _exported(folder: Path, table: str, filters: list[tuple]) -> list[Record]:
    rows = read_export(folder / f"{table}.parquet", filters)
    return rows.to_pylist() if rows else []


def post(url: SecretStr, text: str) -> None:
    """Send one alert, or raise `WebhookError`."""
    # Chat services read <...> as links and mentions, and a cause can quote a file.
    body = {"text": html.escape(text, quote=False)}
    try:
        # A redirect would be followed with a GET, which delivers nothing and still succeeds.
        status = requests.post(
            url.get_secret_value(), json=body, timeout=_TIMEOUT_SECONDS, allow_redirects=False
        ).status_code
        trouble = None if 200 <= status < 300 else f"HTTP {status}"
    except (requests.RequestException, ValueError) as error:
        trouble = type(error).__name__  # its text would give the secret URL away
    if trouble:
        raise WebhookError(f"VOL_WEBHOOK_URL did not take an alert ({trouble}). It is kept.")
