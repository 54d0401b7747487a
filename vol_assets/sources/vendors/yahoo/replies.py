"""From Yahoo's replies, one an expiry, to a chain dated by what the replies themselves say."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import pandas as pd

from vol_assets.market.calendar import session_close, trading_day_at
from vol_assets.market.chain import QUOTE_DTYPES, Chain, ChainError
from vol_assets.market.cleaning import check_usable
from vol_assets.market.symbols import parse_symbol
from vol_assets.settings import YAHOO
from vol_assets.sources.files.dating import date_by_clock

# SPY options trade for 15 minutes after the bell, and Yahoo shows them 15 minutes late.
_SETTLING = timedelta(minutes=30)
_COLUMNS = {"bid": "bid", "ask": "ask", "volume": "volume"}
_COLUMNS |= {"lastTradeDate": "last_trade", "openInterest": "open_interest"}


@dataclass(frozen=True)
class Reply:
    expiry: date
    quotes: pd.DataFrame
    moment: datetime  # of the latest trade in the session, in the underlying or an option
    in_session: bool
    spot: float | None

    @property
    def trade_date(self) -> date:
        return trading_day_at(self.moment)

    @property
    def is_blank(self) -> bool:
        """Whether no contract is quoted, though some have traded. A new listing has no trades."""
        return bool(self.quotes["last_trade"].notna().any() and not (self.quotes["ask"] > 0).any())


def read_reply(expiry: date, options: Any) -> Reply:
    """Read what yfinance's `option_chain` returned for an expiry."""
    if options.calls is None or (options.calls.empty and options.puts.empty):
        raise ChainError(f"Yahoo sent no contracts for {expiry}")
    rows = pd.concat([side for side in (options.calls, options.puts) if len(side)])
    contracts = [parse_symbol(str(symbol)) for symbol in rows["contractSymbol"]]
    rows, terms = rows[[c is not None for c in contracts]], [c for c in contracts if c is not None]
    if not any(contract.expiry == expiry for contract in terms):
        raise ChainError(f"Yahoo sent other contracts than those of {expiry}")
    quotes = pd.DataFrame(terms).assign(**{new: rows[old].array for old, new in _COLUMNS.items()})
    quotes["last_trade"] = quotes["last_trade"].where(quotes["last_trade"].dt.year > 1970)
    quotes = quotes[list(QUOTE_DTYPES)].astype(QUOTE_DTYPES)
    underlying = options.underlying or {}
    stated = pd.to_datetime(underlying.get("regularMarketTime"), unit="s", utc=True)
    moments = [t for t in (stated, quotes["last_trade"].max()) if pd.notna(t)]
    if not moments:
        raise ChainError(f"Yahoo's reply for {expiry} holds no time to date it by")
    moment = max(moments).to_pydatetime().astimezone(UTC)
    before_bell = moment < session_close(trading_day_at(moment)) - timedelta(minutes=1)
    state = underlying.get("marketState")
    in_session = before_bell if state is None else state == "REGULAR"
    return Reply(expiry, quotes, moment, in_session, underlying.get("regularMarketPrice"))


def assemble(
    ticker: str, listed: list[date], replies: list[Reply], began: datetime, ended: datetime
) -> Chain:
    """Join the replies of the latest day among them, which came between `began` and `ended`."""
    latest = max(replies, key=lambda reply: reply.moment)
    day = latest.trade_date
    replies = sorted((r for r in replies if r.trade_date == day), key=lambda reply: reply.expiry)
    alive = {expiry for expiry in listed if expiry > day}
    arrived = alive & {reply.expiry for reply in replies if not reply.is_blank}
    # Nothing in a reply says whether its quotes are the overnight session's, so the clock must.
    was_shut = all(date_by_clock(ticker, moment).is_close for moment in (began, ended))
    settled = was_shut and began >= session_close(day) + _SETTLING
    chain = Chain(
        ticker,
        day,
        pd.concat([reply.quotes for reply in replies], ignore_index=True),
        YAHOO,
        latest.moment,
        is_close=settled and not any(reply.in_session for reply in replies),
        spot=latest.spot,
        coverage=len(arrived) / len(alive) if alive else 0.0,
    )
    last_trade = chain.quotes["last_trade"].max()
    if pd.notna(last_trade) and trading_day_at(last_trade) < day:
        check_usable(chain)  # blank quotes, just after the open, are the likelier cause
        raise ChainError(
            f"Yahoo's quotes cannot be dated: {ticker} has traded on {day}, "
            f"but none of its options has since {trading_day_at(last_trade)}"
        )
    return chain
