"""Yahoo and FRED as replaying adapters, under the real yfinance and requests code."""

import json
from datetime import UTC, date, datetime, time, timedelta
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd
import requests
import yfinance as yf
from yfinance.data import SingletonMeta, YfData

from tests.ingest.synthetic import make_chain, rates_text, true_spot, zeroed
from vol_assets.market.calendar import (
    NEW_YORK,
    session_close,
    session_open,
    trading_day_at,
    trading_days,
)

IRX = 4.40
_NO_TICKER = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
# Status and body of each way in which Yahoo fails, for options and for charts.
FAULTS = {
    "rate_limit": (429, "Too Many Requests", "Too Many Requests"),
    "bad_crumb": (401, *[{"finance": {"result": None, "error": {"code": "Unauthorized"}}}] * 2),
    "unknown_ticker": (
        200,
        {"optionChain": {"result": [], "error": None}},
        {"chart": {"result": None, "error": _NO_TICKER}},
    ),
    "null_result": (
        200,
        {"optionChain": {"result": None}},
        {"chart": {"result": None, "error": None}},
    ),
    "html": (503, *["<html>Service Unavailable</html>"] * 2),
}


def new_york(day, hour, minute=0):
    return datetime.combine(day, time(hour, minute), NEW_YORK)


def _stamp(day):
    return int(datetime.combine(day, time(), UTC).timestamp())


class Servers(requests.adapters.BaseAdapter):
    """The market as it stands at `now`. `fault(kind, symbol, expiry)` names a failure, or None."""

    def __init__(self, monkeypatch, now):
        self.now = now
        self.fault = lambda kind, symbol, expiry: None
        self.bodies = {}  # by (kind, expiry): sent in place of the generated ones
        self.splits, self.dividends, self.earnings = {}, {}, None
        self.has_curve = False  # the synthetic chains are priced on one rate
        self.requests, self.posts, self.sleeps = [], [], []
        self._chains = {}
        monkeypatch.setattr(requests.Session, "get_adapter", lambda session, url: self)
        monkeypatch.setattr(SingletonMeta, "_instances", {})
        monkeypatch.setattr(yf.base, "_tz_info_fetch_ctr", 0)
        self.restart()

    def restart(self):
        """Forget what a new process would not know."""
        SingletonMeta._instances.clear()
        YfData.cache_get.cache_clear()
        YfData(session=requests.Session())

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.now += timedelta(seconds=seconds)

    def close(self):
        pass

    def send(self, request, **options):
        url = urlsplit(request.url)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        symbol = unquote(url.path.rpartition("/")[2])
        kinds = {"/options/": "options", "/chart/": "chart", "fredgraph": "fred", "/hook": "hook"}
        kind = next((kind for mark, kind in kinds.items() if mark in url.path), "login")
        expiry = datetime.fromtimestamp(int(query["date"]), UTC).date() if "date" in query else None
        self.requests.append((kind, symbol, expiry, request, options))
        fault = self.fault(kind, symbol, expiry)
        if fault == "no_network":
            raise requests.ConnectionError(f"Failed to resolve {request.url}")
        if fault == "timeout":
            raise requests.ReadTimeout
        if fault in FAULTS and kind != "login":
            status, body = FAULTS[fault][0], FAULTS[fault][1 + (kind == "chart")]
        elif (kind, expiry) in self.bodies:
            status, body = 200, self.bodies[kind, expiry]
        else:
            status, body = 200, self._answer(kind, symbol, expiry, query, fault, request)
        reply = requests.Response()
        reply.status_code, reply.url, reply.request = status, request.url, request
        body = body if isinstance(body, str | bytes) else json.dumps(body)
        reply._content = body if isinstance(body, bytes) else body.encode()
        return reply

    def _answer(self, kind, symbol, expiry, query, fault, request):
        if kind == "options":
            return self._options(symbol, expiry, fault)
        if kind == "chart":
            return self._chart(symbol, query)
        if kind == "fred":
            yesterday = self.now.astimezone(NEW_YORK).date() - timedelta(1)
            start = date.fromisoformat(query["cosd"])
            return rates_text(yesterday, start, query["id"].split(",") if self.has_curve else ())
        if kind == "hook":
            self.posts.append(json.loads(request.body)["text"])
        return "crumb"

    def _session(self):
        day = trading_day_at(self.now)
        return day, min(self.now, session_close(day))

    def chain(self, symbol):
        """Quotes are zero overnight and until 09:55, and move until the close."""
        day, latest = self._session()
        key = (symbol, day, int(latest < session_close(day)))
        if key not in self._chains:
            self._chains = {key: make_chain(day, symbol.lstrip("^"), seed=key[2])}
        local = self.now.astimezone(NEW_YORK)
        asleep = local.weekday() < 5 and local.time() < time(9, 55)
        return zeroed(self._chains[key]) if asleep else self._chains[key]

    def _options(self, symbol, expiry, fault):
        (day, latest), chain = self._session(), self.chain(symbol)
        expiries = sorted(set(chain.quotes["expiry"].dt.date))
        expiry = expiries[0] if expiry is None or fault == "wrong_expiry" else expiry
        quotes = (zeroed(chain) if fault == "zeroed" else chain).quotes
        # For a while after the open, the options still show the day before.
        lagging = fault == "lagging" or self.now < session_open(day) + timedelta(minutes=15)
        traded = int(latest.timestamp()) - (86400 if lagging else 60)
        sides = {"calls": [], "puts": []}
        for row in quotes[quotes["expiry"] == pd.Timestamp(expiry)].itertuples():
            name = f"{row.root}{expiry:%y%m%d}{'PC'[row.is_call]}{round(row.strike * 1000):08d}"
            contract = {"contractSymbol": name, "strike": row.strike, "lastTradeDate": traded}
            sides["calls" if row.is_call else "puts"].append(
                contract | {"bid": row.bid, "ask": row.ask}
            )
        result = {
            "expirationDates": [_stamp(listed) for listed in expiries],
            "quote": {
                "marketState": "REGULAR" if latest < session_close(day) else "POST",
                "regularMarketTime": int(latest.timestamp()),
                "regularMarketPrice": chain.spot,
                "earningsTimestamp": self.earnings and int(self.earnings.timestamp()),
            },
            "options": [] if fault == "empty" else [{"expirationDate": _stamp(expiry), **sides}],
        }
        return {"optionChain": {"result": [result], "error": None}}

    def _chart(self, symbol, query):
        day, latest = self._session()
        start = datetime.fromtimestamp(int(query.get("period1", latest.timestamp())), NEW_YORK)
        days = trading_days(start.date(), day)
        stamps = [int(session_open(each).timestamp()) for each in days]
        prices = [IRX if symbol == "^IRX" else true_spot(each) for each in days]
        splits = {
            str(stamp): {"date": stamp, "numerator": ratio, "denominator": 1, "splitRatio": ""}
            for each, stamp in zip(days, stamps, strict=True)
            if (ratio := self.splits.get(each))
        }
        dividends = {
            str(stamp): {"date": stamp, "amount": amount}
            for each, stamp in zip(days, stamps, strict=True)
            if (amount := self.dividends.get(each))
        }
        events = {k: v for k, v in {"splits": splits, "dividends": dividends}.items() if v}
        meta = {
            "symbol": symbol,
            "currency": "USD",
            "instrumentType": "INDEX",
            "exchangeTimezoneName": NEW_YORK.key,
            "regularMarketTime": int(latest.timestamp()),
            "priceHint": 2,
            "validRanges": ["1d", "max"],
        }
        bars = dict.fromkeys(["open", "high", "low", "close"], prices) | {"volume": [1] * len(days)}
        adjusted = [{"adjclose": [0.9 * price for price in prices]}]
        result = {
            "meta": meta,
            "timestamp": stamps,
            "indicators": {"quote": [bars], "adjclose": adjusted},
        }
        return {
            "chart": {
                "result": [result | ({"events": events} if events else {})],
                "error": None,
            }
        }
