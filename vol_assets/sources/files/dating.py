"""A snapshot's trading day and time, from its trades and from what the file states."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from vol_assets.market import calendar
from vol_assets.market.calendar import NEW_YORK
from vol_assets.market.terms import trades_overnight
from vol_assets.sources.files.dates import DAY, HOUR
from vol_assets.sources.files.times import Kind, to_utc

# Where else a script's local time may be, when trades fit neither New York's clock nor UTC.
_OTHER_ZONES = [
    *("America/Chicago", "America/Denver", "America/Los_Angeles", "America/Sao_Paulo"),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Europe/Moscow"),
    *("Asia/Kolkata", "Asia/Shanghai", "Asia/Tokyo", "Australia/Sydney"),
]
# A chain is active if this many contracts, or this share, traded in a session. An active chain
# trades every day, so its last trade tells its day.
_ACTIVE_CONTRACTS, _ACTIVE_SHARE = 20, 0.25
_NEAR_CLOSE = timedelta(minutes=5)
# Cboe dates evening trades with the next day. They are under this share of a day session's trades.
_EVENING_SHARE = 0.1
_DELAY = timedelta(minutes=30)  # the most that a delayed feed is behind the clock


class Dating(NamedTuple):
    trade_date: date
    quote_time: datetime | None
    is_close: bool
    day_is_sure: bool = True


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _share_in_session(utc: np.ndarray) -> float:
    offset = utc - to_utc(utc, NEW_YORK)  # wrong only on the Sundays when the clocks change
    new_york = (utc + offset).astype(int) % DAY
    return float(np.mean((new_york >= 9.5 * HOUR) & (new_york <= 16.3 * HOUR)))


def trades_in_utc(records: np.ndarray) -> np.ndarray:
    """Last trades in seconds of UTC. Bare times get the zone that puts most inside the session."""
    seconds, kinds = records["last_trade"].copy(), records["trade_kind"]
    bare = ~np.isnan(seconds) & (kinds != Kind.DATE) & (kinds != Kind.EXACT)
    if not bare.any():
        return seconds
    clock = seconds[bare]
    zones = [NEW_YORK.key, "UTC"][:: -1 if kinds[bare][0] == Kind.PROBABLY_UTC else 1]
    margin, best = max(0.05, 1.5 / len(clock)), -1.0
    for zone in zones + _OTHER_ZONES:
        utc = to_utc(clock, ZoneInfo(zone))
        if (share := _share_in_session(utc)) > best + margin:
            best, seconds[bare] = share, utc
        if best + margin >= 1:
            break
    return seconds


def _last_sessions(trades: np.ndarray) -> list[tuple[date, np.ndarray]]:
    """The last two sessions with a trade, latest first, each with its trades in order."""
    trades = np.sort(trades)
    sessions: list[tuple[date, np.ndarray]] = []
    while len(trades) and len(sessions) < 2:
        day = calendar.trading_day_at(_moment(trades[-1]))
        first = np.searchsorted(trades, calendar.session_open(day).timestamp())
        sessions.append((day, trades[first:]))
        trades = trades[:first]
    return sessions


def _is_overnight(ticker: str, moment: datetime) -> bool:
    return trades_overnight(ticker, moment.date()) and calendar.in_overnight_session(moment)


def _stopped_before(moment: datetime, trades: np.ndarray, day: date) -> bool:
    """Whether a session's trades end before `moment` by more than their own pace explains."""
    start = trades[-10] if len(trades) >= 10 else calendar.session_open(day).timestamp()
    return bool(moment.timestamp() - trades[-1] > 2 * (trades[-1] - start))


def date_by_clock(ticker: str, moment: datetime, kind: int = Kind.EXACT) -> Dating:
    """Date a snapshot by a stated time alone."""
    day = calendar.trading_day_at(moment)
    if kind == Kind.DATE:
        return Dating(day, None, True)
    in_session = moment < calendar.session_close(day) - _NEAR_CLOSE
    return Dating(day, moment, not in_session and not _is_overnight(ticker, moment))


def date_quotes(
    ticker: str, trades: np.ndarray, stated: datetime | None, stated_kind: int, timed: bool
) -> Dating | None:
    """Date a snapshot by its last trades (seconds of UTC, or NaN) and by the time that it states.

    `timed` is false where trades have only a date. Gives None if nothing tells the day.
    """
    label = date_by_clock(ticker, stated, stated_kind) if stated else None
    sessions = _last_sessions(trades[~np.isnan(trades)])
    if not sessions:
        return label
    (day, latest), (day_before, before) = sessions[0], sessions[-1]
    if len(before) >= _ACTIVE_CONTRACTS and len(latest) < _EVENING_SHARE * len(before):
        at_night = not timed or _moment(latest[0]) > calendar.session_close(day)
        labelled = label if label and label.trade_date == day_before else None
        if (day - day_before).days > 7:  # strays, such as a mistyped year
            day, latest = day_before, before
        elif at_night and (labelled or trades_overnight(ticker, day)):
            is_close = not trades_overnight(ticker, day)
            return Dating(day_before, labelled.quote_time if labelled else None, is_close)

    active = len(latest) >= min(_ACTIVE_CONTRACTS, max(_ACTIVE_SHARE * len(trades), 2))
    if label and label.trade_date > day and not active:
        return label
    sure = label is not None or len(latest) >= _ACTIVE_CONTRACTS
    label = label if label and label.trade_date == day else None
    if not timed:
        return label or Dating(day, None, True, sure)
    last, close = _moment(latest[-1]), calendar.session_close(day)
    is_close = not (
        _stopped_before(close - _NEAR_CLOSE, latest, day) or _is_overnight(ticker, last)
    )
    if label and label.quote_time and label.quote_time >= last:
        # The stated time is the quotes' time only if the market was open then. A stated time with
        # no zone must also lie soon after the last trade.
        time = label.quote_time
        borne_out = not is_close and not _stopped_before(time - _DELAY, latest, day)
        if (time < close or not label.is_close) and (stated_kind == Kind.EXACT or borne_out):
            return label
    return Dating(day, last, is_close, sure)
