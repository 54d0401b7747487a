"""A snapshot's trading day and time, from its trades and from what the file states."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np

from vol_assets.market import calendar
from vol_assets.market.calendar import NEW_YORK
from vol_assets.sources.files.dates import DAY, HOUR
from vol_assets.sources.files.times import Kind, to_utc

# Where else a script's local time may be, when trades fit neither New York's clock nor UTC.
_OTHER_ZONES = [
    *("America/Chicago", "America/Denver", "America/Los_Angeles", "America/Sao_Paulo"),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Europe/Moscow"),
    *("Asia/Kolkata", "Asia/Shanghai", "Asia/Tokyo", "Australia/Sydney"),
]
# A chain in which this many contracts traded on one day doesn't go the next without a trade.
_ACTIVE_CONTRACTS, _ACTIVE_SHARE = 20, 0.25
_NEAR_CLOSE = timedelta(minutes=5)
# These indices' options also trade from 20:15 to 09:25, on the night before a trading day.
_OVERNIGHT_TICKERS = {"SPX", "XSP", "VIX"}
_EVENING = timedelta(hours=4, minutes=15)


class Dating(NamedTuple):
    trade_date: date
    quote_time: datetime | None
    is_close: bool
    day_is_sure: bool = True


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _share_in_session(utc: np.ndarray) -> float:
    new_york = (2 * utc - to_utc(utc, NEW_YORK)) % DAY  # exact but on the nights that clocks change
    return float(np.mean((new_york >= 9.5 * HOUR) & (new_york <= 16.3 * HOUR)))


def trades_in_utc(records: np.ndarray) -> np.ndarray:
    """Last trades in seconds of UTC. Bare times get the zone that puts most inside the session."""
    seconds, kinds = records["last_trade"].copy(), records["trade_kind"]
    bare = ~np.isnan(seconds) & np.isin(kinds, [Kind.PROBABLY_NEW_YORK, Kind.PROBABLY_UTC])
    if not bare.any():
        return seconds
    clock = seconds[bare]
    zones = [NEW_YORK.key, "UTC"][:: -1 if kinds[bare][0] == Kind.PROBABLY_UTC else 1]
    margin, best = max(0.05, 1.5 / len(clock)), -1.0
    for zone in zones + _OTHER_ZONES:
        utc = to_utc(clock, zone)
        if (share := _share_in_session(utc)) > best + margin:
            best, seconds[bare] = share, utc
        if best + margin >= 1:
            break
    return seconds


def _latest_trades(trades: np.ndarray) -> tuple[date, np.ndarray]:
    """The last session with a trade, and its trades in order. Strays far beyond it are ignored."""
    trades = np.sort(trades)
    sessions: list[tuple[date, np.ndarray]] = []
    while len(trades) and len(sessions) < 2:
        day = calendar.trading_day_at(_moment(trades[-1]))
        first = np.searchsorted(trades, calendar.session_open(day).timestamp())
        sessions.append((day, trades[first:]))
        trades = trades[:first]
    (last_day, last), (day_before, before) = sessions[0], sessions[-1]
    is_stray = (last_day - day_before).days > 7 and len(before) >= _ACTIVE_CONTRACTS * len(last)
    return (day_before, before) if is_stray else (last_day, last)


def _is_overnight(ticker: str, moment: datetime, day: date) -> bool:
    if ticker not in _OVERNIGHT_TICKERS or moment < calendar.session_close(day) + _EVENING:
        return False
    morning = moment.astimezone(NEW_YORK) + timedelta(hours=3, minutes=45)
    return morning.date() > day and calendar.is_trading_day(morning.date())


def _stopped_early(trades: np.ndarray, day: date) -> bool:
    """Whether trades end before the close by more than their own pace explains."""
    start = trades[-10] if len(trades) >= 10 else calendar.session_open(day).timestamp()
    silence = calendar.session_close(day) - _NEAR_CLOSE - _moment(trades[-1])
    return bool(silence.total_seconds() > 2 * (trades[-1] - start))


def _by_stamp(ticker: str, moment: datetime, kind: int) -> Dating:
    day = calendar.trading_day_at(moment)
    if kind == Kind.DATE:
        return Dating(day, None, True)
    in_session = moment < calendar.session_close(day) - _NEAR_CLOSE
    return Dating(day, moment, not in_session and not _is_overnight(ticker, moment, day))


def find_dating(ticker: str, records: np.ndarray, trades: np.ndarray) -> Dating | None:
    """Date a snapshot, given its `trades_in_utc`. None if nothing in it tells the day."""
    stated, kind = None, records["stamp_kind"].max()
    if not np.isnan(stamp := records["stamp"].max()):
        stated = _by_stamp(ticker, _moment(stamp), kind)
    traded = ~np.isnan(trades)
    if not traded.any():
        return stated

    day, latest = _latest_trades(trades[traded])
    if stated is not None and stated.trade_date > day:
        active = len(latest) >= min(_ACTIVE_CONTRACTS, max(_ACTIVE_SHARE * len(records), 2))
        if not active:
            return stated
    agreed = stated if stated is not None and stated.trade_date == day else None
    sure = stated is not None or len(latest) >= _ACTIVE_CONTRACTS
    if (records["trade_kind"][traded] == Kind.DATE).all():
        return agreed or Dating(day, None, True, sure)
    last = _moment(latest[-1])
    is_close = not _stopped_early(latest, day) and not _is_overnight(ticker, last, day)
    # A time of saving that is after the close, or in no known zone, says less than the trades do.
    if agreed and agreed.quote_time and last <= agreed.quote_time < calendar.session_close(day):
        return agreed if kind == Kind.EXACT or not is_close else Dating(day, last, True)
    return Dating(day, last, is_close, sure)
