"""When each row's quote stood and its contract last traded, and how surely that is known."""

import re
from datetime import datetime, timedelta, tzinfo
from enum import IntEnum

import numpy as np
import pandas as pd

from vol_assets.market.calendar import NEW_YORK
from vol_assets.sources.files.cells import as_integers, by_cell
from vol_assets.sources.files.dates import DAY, HOUR, SLACK_DAYS, Moments, parse_time_of_day
from vol_assets.sources.files.layout import STAMP_ROLES
from vol_assets.sources.files.rows import Rows

Times = tuple[np.ndarray, np.ndarray]  # seconds since 1970, NaN where unknown; and a `Kind` each

_NEVER = re.compile(r"^0+([.,]0+)?$|\b(0000|0001|1899|1900|1969|1970)\b")
_NOON = datetime(1970, 1, 1, 12)
_MIDDAY_UTC = 17 * HOUR  # inside the session in summer and in winter


class Kind(IntEnum):
    DATE = 0  # a day with no time
    PROBABLY_NEW_YORK = 1  # a time with no zone
    PROBABLY_UTC = 2
    EXACT = 3


def to_utc(clock: np.ndarray, zone: tzinfo) -> np.ndarray:
    """Seconds on a zone's clock, as seconds of UTC. The offset is that of each day's noon."""
    codes, days = pd.factorize(np.nan_to_num(np.floor(clock / DAY)))
    offsets = [zone.utcoffset(_NOON + timedelta(day)) or timedelta() for day in days.tolist()]
    return clock - np.array([offset.total_seconds() for offset in offsets]).take(codes)


def _times(moments: Moments, timed: bool, probably_utc: bool) -> Times:
    """UTC where the zone is stated, and otherwise the clock as written."""
    if not timed:
        return moments.days * DAY + _MIDDAY_UTC, np.full(len(moments.clock), Kind.DATE)
    likely = Kind.PROBABLY_UTC if probably_utc else Kind.PROBABLY_NEW_YORK
    kinds = np.where(np.isnan(moments.offset), likely, Kind.EXACT)
    return moments.clock - np.nan_to_num(moments.offset), kinds


def read_trades(rows: Rows) -> Times:
    """Each contract's last trade. A bare time's zone is left to `dating`, which sees them all."""
    if not rows.has("last_trade"):
        return np.full(len(rows), np.nan), np.full(len(rows), Kind.DATE)
    moments = rows.moments("last_trade")
    unread = np.isnan(moments.clock) & rows.filled("last_trade")
    if unread.any():
        unread &= by_cell(rows.cells("last_trade"), lambda text: not _NEVER.search(text), bool)
    rows.refuse(unread, "last_trade", "a time, such as 2024-06-21 15:59:00")
    return _times(moments, moments.timed, rows.suggests_utc("last_trade"))


def stamps_from(moments: Moments, timed: bool, probably_utc: bool = False) -> Times:
    """Moments in UTC, with a bare time taken to be in its likely zone."""
    seconds, kinds = _times(moments, timed, probably_utc)
    in_new_york = kinds == Kind.PROBABLY_NEW_YORK
    if in_new_york.any():
        seconds = np.where(in_new_york, to_utc(seconds, NEW_YORK), seconds)
    return seconds, np.where(kinds == Kind.PROBABLY_UTC, Kind.EXACT, kinds)


def true_roles(rows: Rows, records: np.ndarray) -> dict[str, str | None]:
    """What each column that is named like a day of quotes holds instead, where it holds another.

    Scripts call the expiry `date`, or the last trade `trade_date`. Taken at its name, such a
    column would cut one chain into many, and file its quotes under days that they are not of.
    """
    roles: dict[str, str | None] = {}
    for role in filter(rows.has, STAMP_ROLES):
        days = rows.moments(role).days
        if not np.fmax.reduce(days) > np.fmin.reduce(days):
            continue
        if not rows.has("expiry") and (abs(days - records["expiry"]) <= 1).all():
            roles[role] = None
        elif _is_one_chain(records, days, rows.batch.is_last):
            roles[role] = None if rows.has("last_trade") else "last_trade"
    return roles


def _is_one_chain(records: np.ndarray, days: np.ndarray, is_whole_file: bool) -> bool:
    """Whether the days are scattered over the strikes, with hardly a contract on two of them."""
    quotes = pd.DataFrame({name: records[name] for name in ("expiry", "is_call", "strike")})
    quotes = quotes.assign(root=as_integers(records["root"]), day=days).dropna().drop_duplicates()
    on_other_days = len(quotes) - quotes.groupby(["root", "day"]).size().groupby("root").max().sum()
    repeats = quotes.duplicated(["root", "expiry", "is_call", "strike"]).sum()
    # A whole file may repeat some contracts, where SPX and SPXW look alike. One batch of a
    # shuffled history shows few of its repeats, so a batch needs stronger evidence.
    fewest, most_repeats = (1, 0.3) if is_whole_file else (100, 0.01)
    return bool(
        on_other_days >= fewest
        and repeats < most_repeats * on_other_days
        and quotes.groupby(["root", "expiry", "is_call"])["day"].nunique().max() > 1
        and quotes["day"].max() - quotes["expiry"].min() <= SLACK_DAYS
    )


def _stamp_column(rows: Rows, role: str) -> Times:
    clock, offset = moments = rows.moments(role)
    unread = np.isnan(clock)
    if unread.any() and len(np.unique(clock[~unread])) == 1:  # stated once for the whole table
        blank, stated = ~rows.filled(role), unread.argmin()
        clock[blank], offset[blank] = clock[stated], offset[stated]
    rows.refuse(np.isnan(clock), role, "a date, such as 2024-06-21")
    if rows.has("time_of_day") and not moments.timed:
        time = Moments.of(rows.cells("time_of_day"), parse_time_of_day)
        rows.refuse(np.isnan(time.clock), "time_of_day", "a time, such as 16:00")
        moments, role = Moments(moments.days * DAY + time.clock, time.offset), "time_of_day"
    return stamps_from(moments, moments.timed, rows.suggests_utc(role))


def read_stamps(rows: Rows) -> Times | None:
    """When the columns say that each quote stood, in UTC. None if no column does."""
    if rows.has("quote_time"):
        return _stamp_column(rows, "quote_time")
    stated = [_stamp_column(rows, role) for role in ("quote_date", "saved_at") if rows.has(role)]
    if len(stated) < 2:
        return stated[0] if stated else None
    (day, day_kinds), (saved, saved_kinds) = stated
    # The time of saving counts only if it is on the stated day. History may be saved years later.
    prompt = (day_kinds == Kind.DATE) & (abs(saved - day + 6 * HOUR) < 18 * HOUR)
    prompt &= saved_kinds != Kind.DATE
    return np.where(prompt, saved, day), np.where(prompt, saved_kinds, day_kinds)
