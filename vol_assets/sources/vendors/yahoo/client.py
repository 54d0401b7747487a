"""The live client for Yahoo's option chains and closing prices, through yfinance."""

import json
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache, partial
from typing import Any, TypeVar

import pandas as pd
import yfinance as yf
from yfinance.data import YfData
from yfinance.exceptions import YFException, YFRateLimitError

from vol_assets.market.calendar import session_close, trading_day_at
from vol_assets.market.chain import Chain, ChainError
from vol_assets.market.symbols import bare_ticker
from vol_assets.market.terms import is_european
from vol_assets.sources.protocol import Source
from vol_assets.sources.rates import parse_rates
from vol_assets.sources.vendors.yahoo.replies import Reply, assemble, read_reply

_Answer = TypeVar("_Answer")

# Yahoo fails in many ways, and yfinance passes most on as whatever its parsing then trips over.
_FAILURES = (YFException, OSError, ValueError, TypeError, LookupError, AttributeError)
_FAILURES_IN_A_ROW = 3  # this many failed expiries mean trouble at Yahoo, so the client waits
_NEVER = datetime.max.replace(tzinfo=UTC)


@cache
def _cache_folder() -> tempfile.TemporaryDirectory[str]:
    """A new cache for each process, so that a damaged cookie file can't fail later runs."""
    folder = tempfile.TemporaryDirectory(prefix="yfinance-", ignore_cleanup_errors=True)
    yf.set_tz_cache_location(folder.name)
    return folder


@dataclass(frozen=True)
class YahooClient(Source):
    """Yahoo as a source. yfinance times out each request for options after 30 seconds."""

    pause_seconds: float = 0.3
    attempts: int = 4
    backoff_seconds: float = 2.0
    deadline_seconds: float = 600.0  # for one ticker's chain
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    sleep: Callable[[float], None] = time.sleep

    def __post_init__(self) -> None:
        _cache_folder()
        yf.config.debug.hide_exceptions = False  # else a network failure gives an empty frame

    def chains(self, ticker: str, /) -> list[Chain]:
        return [self.chain(ticker)]

    def chain(self, ticker: str) -> Chain:
        """Every expiry that can be had. Raises `ChainError`, with the cause, if none can."""
        began, remote = self.clock(), yf.Ticker(yahoo_symbol(ticker))
        (listed,) = self._ask([partial(_expiries, remote)])
        deadline = began + timedelta(seconds=self.deadline_seconds)

        def reply(expiry: date) -> Reply:
            self.sleep(self.pause_seconds)
            return read_reply(expiry, remote.option_chain(expiry.isoformat()))

        replies = self._ask([partial(reply, expiry) for expiry in listed], deadline)
        return assemble(bare_ticker(ticker), listed, replies, began, self.clock())

    def closes(self, ticker: str, start: date, /) -> pd.DataFrame:
        """Closes, splits and dividends, for the finished sessions since `start`."""
        remote = yf.Ticker(yahoo_symbol(ticker))
        (bars,) = self._ask([partial(_bars, remote, start)])
        ratios = bars["Stock Splits"].where(bars["Stock Splits"] > 0, 1.0)
        # Even unadjusted, Yahoo divides a close or a dividend by every later split.
        later_splits = ratios[::-1].cumprod()[::-1] / ratios
        priced = bars["Close"] > 0
        paid = bars["Dividends"].fillna(0).cumsum()[priced]
        bars, factor = bars[priced], later_splits[priced]
        # A split or dividend on a day with no price goes to the next day that has one.
        ratios = (factor.shift() / factor).fillna(ratios[priced])
        closes = pd.DataFrame(
            {
                "trade_date": bars.index.date,
                "close": (bars["Close"] * factor).round(4).to_numpy(),
                "split_ratio": ratios.round(8).to_numpy(),
                "dividend": (paid.diff().fillna(paid) * factor).round(6).to_numpy(),
            }
        )
        # Until the closing bell, the last bar holds the latest trade.
        latest = remote.get_history_metadata().get("regularMarketTime") or self.clock()
        day = trading_day_at(latest)
        over = latest >= session_close(day) - timedelta(minutes=1)
        finished = closes["trade_date"] <= day if over else closes["trade_date"] < day
        of_a_day = {"close": "last", "split_ratio": "prod", "dividend": "sum"}  # it may come twice
        return closes[finished].groupby("trade_date", as_index=False).agg(of_a_day)

    def bill_rates(self, start: date) -> pd.Series | pd.DataFrame:
        """^IRX, the 13-week bill's discount rate, read as FRED's DTB3 is."""
        (bars,) = self._ask([partial(_bars, yf.Ticker("^IRX"), start)])
        percent = pd.Series(bars["Close"].array, bars.index.date, name="DTB3")
        # The last bar may be of a session that is still running.
        finished = percent[percent.index < trading_day_at(self.clock())]
        text = finished.groupby(level=0).last().to_csv(index_label="DATE", float_format="%.3f%%")
        return parse_rates(text, "^IRX")

    def _ask(
        self, requests: list[Callable[[], _Answer]], until: datetime = _NEVER
    ) -> list[_Answer]:
        """The answers that can be had in time. Raises `ChainError`, with the cause, if none can.

        Each round asks once for what is missing, the untried first, and then the client waits.
        """
        answers: list[_Answer] = []
        missing, fruitless, error = deque(requests), 0, None
        while missing and fruitless < self.attempts and self.clock() < until:
            if error is not None:
                self.sleep(self.backoff_seconds * 2 ** max(fruitless - 1, 0))
            fruitless, in_a_row = fruitless + 1, 0
            for _ in range(len(missing)):
                if in_a_row == _FAILURES_IN_A_ROW or self.clock() >= until:
                    break
                request = missing.popleft()
                try:
                    answers.append(request())
                    fruitless = in_a_row = 0
                except _FAILURES as failure:
                    error, in_a_row = _explain(failure), in_a_row + 1
                    missing.append(request)
        if not answers:
            raise ChainError(error or "Yahoo was too slow to send any expiry")
        return answers


def yahoo_symbol(ticker: str) -> str:
    """Yahoo's name for a ticker, however it is spelt: ^SPX for SPX, BRK-B for BRK.B."""
    bare = bare_ticker(ticker)
    return f"^{bare}" if ticker.startswith("^") or is_european(bare) or bare == "OEX" else bare


def _expiries(remote: yf.Ticker) -> list[date]:
    if not (listed := remote.options):
        raise ChainError(
            "Yahoo lists no options: the ticker is unknown or has none, or the request was refused"
        )
    return sorted(date.fromisoformat(expiry) for expiry in listed)


def _bars(remote: yf.Ticker, start: date) -> pd.DataFrame:
    YfData.cache_get.cache_clear()  # which would repeat a failed look-up of the time zone
    bars = remote.history(start=start.isoformat(), auto_adjust=False, timeout=30)
    if bars.empty:
        raise ChainError("Yahoo sent no prices")
    return bars


def _explain(failure: Exception) -> str:
    """What an exception from yfinance means, in one line."""
    status: Any = getattr(getattr(failure, "response", None), "status_code", None)
    if isinstance(failure, ChainError):
        return str(failure)
    if isinstance(failure, YFRateLimitError):
        return "Yahoo is limiting the rate of requests (HTTP 429)"
    if isinstance(failure, json.JSONDecodeError):
        return "Yahoo sent an error page instead of data"
    if status and status >= 400:
        return f"Yahoo answered with HTTP {status}"
    if isinstance(failure, OSError):
        return (
            f"Yahoo cannot be reached ({type(failure).__name__}). With no network, "
            "VOL_SOURCE=demo runs on a synthetic market."
        )
    return f"Yahoo's reply holds no data ({type(failure).__name__}: {failure})"
