"""The real yfinance code, on replayed replies."""

import json
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from tests.ingest.servers import Servers, new_york
from tests.ingest.synthetic import make_chain, true_spot
from vol_assets.market.chain import ChainError
from vol_assets.market.surface import check_usable
from vol_assets.sources.vendors.yahoo.client import YahooClient, yahoo_symbol

DAY = date(2025, 3, 12)
EXPIRIES = sorted(set(make_chain(DAY).quotes["expiry"].dt.date))
CAUSES = {
    "rate_limit": "limiting the rate",
    "bad_crumb": "no options|no contracts|HTTP 401|no data",
    "unknown_ticker": "no options|no contracts|no data",
    "null_result": "no data",
    "html": "error page|HTTP 503",
    "no_network": "cannot be reached.*VOL_SOURCE=demo",
    "timeout": "cannot be reached .ReadTimeout",
}


@pytest.fixture
def servers(monkeypatch):
    return Servers(monkeypatch, new_york(DAY, 17))


@pytest.fixture
def client(servers):
    return YahooClient(clock=lambda: servers.now, sleep=servers.sleep)


def test_every_expiry_arrives_paced_and_with_a_timeout(servers, client):
    chain = client.chain("XSP")
    assert chain.snapshot_id == make_chain(DAY).snapshot_id
    assert (chain.is_close, chain.coverage, chain.spot) == (True, 1.0, true_spot(DAY))
    assert servers.sleeps == [client.pause_seconds] * len(EXPIRIES)
    assert {symbol for kind, symbol, *_ in servers.requests if kind == "options"} == {"^XSP"}
    assert all(options["timeout"] for *_, options in servers.requests)


@pytest.mark.parametrize(
    ("typed", "symbol"),
    [("SPY", "SPY"), ("SPX", "^SPX"), ("^SPX", "^SPX"), ("SPXW", "^SPX"), ("BRK.B", "BRK-B")],
)
def test_yahoo_symbol(typed, symbol):
    assert yahoo_symbol(typed) == symbol


def test_a_ticker_cannot_reach_into_the_url(servers, client):
    with pytest.raises(ChainError, match="not a ticker"):
        client.chain("../v1/test?x=")
    assert not servers.requests


@pytest.mark.parametrize("fault", CAUSES)
@pytest.mark.parametrize("call", ["list", "expiries", "history"])
def test_a_lasting_fault_is_named_in_one_line(servers, client, fault, call):
    servers.fault = lambda kind, _, expiry: fault if call != "expiries" or expiry else None
    with pytest.raises(ChainError, match=CAUSES[fault]) as raised:
        client.closes("XSP", date(2025, 3, 3)) if call == "history" else client.chain("XSP")
    assert "\n" not in str(raised.value)
    assert [wait for wait in servers.sleeps if wait >= 1] == [2, 4, 8]


@pytest.mark.parametrize("fault", ["bad_crumb", "null_result", "no_network"])
@pytest.mark.parametrize("call", ["list", "expiries", "history"])
def test_a_passing_fault_costs_nothing(servers, client, fault, call):
    def until_the_first_backoff(kind, symbol, expiry):
        waited = any(wait >= 1 for wait in servers.sleeps)
        return None if waited or (call == "expiries" and expiry is None) else fault

    servers.fault = until_the_first_backoff
    if call == "history":
        new_ticker = fault[:2].upper()  # so that the look-up of its time zone fails too
        assert len(client.closes(new_ticker, date(2025, 3, 3))) == 8
    else:
        assert client.chain("XSP").snapshot_id == make_chain(DAY).snapshot_id


@pytest.mark.parametrize("fault", ["rate_limit", "html", "empty", "wrong_expiry"])
def test_one_bad_expiry_is_retried_alone_and_leaves_a_partial_chain(servers, client, fault):
    servers.fault = lambda kind, _, expiry: fault if expiry == EXPIRIES[2] else None
    chain = client.chain("XSP")
    assert chain.coverage == 0.8
    assert set(chain.quotes["expiry"].dt.date) == set(EXPIRIES) - {EXPIRIES[2]}
    asked = Counter(expiry for _, _, expiry, *_ in servers.requests)
    assert asked[EXPIRIES[2]] >= client.attempts
    assert asked[EXPIRIES[3]] == 1


def test_bad_first_expiries_do_not_hide_the_later_ones(servers, client):
    servers.fault = lambda kind, _, expiry: "html" if expiry in EXPIRIES[:3] else None
    assert client.chain("XSP").coverage == 0.4


def test_empty_options_for_every_expiry(servers, client):
    servers.fault = lambda *_: "empty"
    with pytest.raises(ChainError, match="no contracts"):
        client.chain("XSP")


def test_a_zeroed_expiry_counts_as_missing(servers, client):
    servers.fault = lambda kind, _, expiry: "zeroed" if expiry == EXPIRIES[1] else None
    assert client.chain("XSP").coverage == 0.8


def test_the_deadline_keeps_what_has_arrived(servers):
    slow = YahooClient(100, deadline_seconds=250, clock=lambda: servers.now, sleep=servers.sleep)
    assert slow.chain("XSP").coverage == 0.6


@pytest.mark.parametrize(
    ("now", "day", "is_close"),
    [
        (new_york(DAY, 11), DAY, False),
        (new_york(DAY, 16, 10), DAY, False),  # the options are still 15 minutes behind
        (new_york(DAY, 21), DAY, True),  # already tomorrow in UTC
        (new_york(date(2025, 3, 16), 12), date(2025, 3, 14), True),  # a Sunday
        (new_york(date(2025, 11, 28), 14), date(2025, 11, 28), True),  # a half day
    ],
)
def test_the_day_and_the_close_come_from_the_replies(servers, client, now, day, is_close):
    servers.now = now
    chain = client.chain("XND")
    assert (chain.trade_date, chain.is_close) == (day, is_close)


@pytest.mark.parametrize(
    ("now", "is_close"),
    [
        (new_york(DAY, 20), True),
        (new_york(DAY, 20, 15) - timedelta(seconds=1), False),  # it opens during the pull
        (new_york(DAY, 23, 30), False),
        (new_york(date(2025, 3, 14), 21), True),  # there is none on a Friday night
        (new_york(date(2025, 3, 16), 21), False),
    ],
)
def test_overnight_quotes_are_never_the_close(servers, client, now, is_close):
    servers.now = now
    assert client.chain("SPX").is_close == is_close


def test_irx_is_read_as_the_bills_discount_rate(servers, client):
    rates = client.bill_rates(date(2025, 3, 6))
    assert rates.index.tolist() == [date(2025, 3, n) for n in (6, 7, 10, 11)]
    assert rates.tolist() == pytest.approx([0.04486] * 4, abs=1e-5)  # of a discount of 4.40%


def test_irx_near_zero_is_not_taken_for_a_fraction(servers, client, monkeypatch):
    monkeypatch.setattr("tests.ingest.servers.IRX", 0.018)
    assert client.bill_rates(date(2025, 3, 11)).item() == pytest.approx(0.00018 * 365 / 360, 1e-4)


@pytest.mark.parametrize("hour", [(8, 0), (9, 35), (9, 50)])
def test_a_zeroed_morning_is_refused(servers, client, hour):
    servers.now = new_york(DAY, *hour)
    with pytest.raises(ChainError, match="zero"):
        check_usable(client.chain("XSP"))


def test_yesterdays_quotes_are_not_filed_under_today(servers, client):
    servers.fault = lambda *_: "lagging"
    with pytest.raises(ChainError, match="cannot be dated"):
        client.chain("XSP")


def test_closes_are_as_traded_and_leave_out_the_running_session(servers, client):
    servers.now, servers.splits = new_york(DAY, 11), {date(2025, 3, 10): 4}
    closes = client.closes("XSP", date(2025, 3, 6)).set_index("trade_date")
    days = [date(2025, 3, n) for n in (6, 7, 10, 11)]
    assert closes.index.tolist() == days
    assert (closes["close"] / [true_spot(day) for day in days]).tolist() == [4, 4, 1, 1]
    assert closes["split_ratio"].tolist() == [1, 1, 4, 1]


def test_dividends_are_as_paid_and_survive_a_day_with_no_price(servers, client):
    start, servers.splits = date(2025, 3, 4), {date(2025, 3, 10): 4}
    body = servers._chart("XSP", {"period1": new_york(start, 9).timestamp()})
    result = body["chart"]["result"][0]
    stamps, adjusted = result["timestamp"], {0: 0.25, 2: 0.1, 5: 0.3}
    result["events"]["dividends"] = {
        str(stamps[bar]): {"date": stamps[bar], "amount": cash} for bar, cash in adjusted.items()
    }
    result["indicators"]["quote"][0]["close"][2] = None
    servers.bodies["chart", None] = body
    closes = client.closes("XSP", start)
    assert [day.day for day in closes["trade_date"]] == [4, 5, 7, 10, 11, 12]
    assert closes["dividend"].tolist() == [1.0, 0, 0.4, 0, 0.3, 0]


def edit_replies(servers, monkeypatch, edit):
    def options(*request):
        body = Servers._options(servers, *request)
        edit(body["optionChain"]["result"][0])
        return body

    monkeypatch.setattr(servers, "_options", options)


MORNING, EVENING, APRIL = new_york(DAY, 8), new_york(DAY, 16), new_york(date(2025, 4, 24), 8)


@pytest.mark.parametrize(
    ("stamp", "start", "is_estimate", "earnings"),
    [
        (None, None, None, None),
        (EVENING, EVENING, False, EVENING),
        (MORNING, MORNING, False, None),
        (MORNING, APRIL, False, APRIL),
        (APRIL, APRIL, True, None),
    ],
)
def test_the_next_stated_earnings(
    servers, client, monkeypatch, stamp, start, is_estimate, earnings
):
    times = {"earningsTimestamp": stamp, "earningsTimestampStart": start}
    quote = {name: int(time.timestamp()) for name, time in times.items() if time}
    quote["isEarningsDateEstimate"] = is_estimate
    edit_replies(servers, monkeypatch, lambda result: result["quote"].update(quote))
    assert client.chain("XSP").earnings_time == earnings


def test_a_merged_companys_root_is_left_out(servers, client, monkeypatch):
    def add_root(result):
        calls = result["options"][0]["calls"]
        calls.append(calls[0] | {"contractSymbol": "OLD" + calls[0]["contractSymbol"][3:]})

    edit_replies(servers, monkeypatch, add_root)
    assert client.chain("XSP").snapshot_id == make_chain(DAY).snapshot_id


def replay(servers, path):
    """Serve a recorded reply, for the list of expiries and for its own expiry alone."""
    body = json.loads(path.read_text())
    result = body["optionChain"]["result"][0]
    own = [datetime.fromtimestamp(o["expirationDate"], UTC).date() for o in result["options"]]
    servers.now = datetime(2026, 12, 1, tzinfo=UTC)
    listed = [datetime.fromtimestamp(stamp, UTC).date() for stamp in result["expirationDates"]]
    servers.bodies = {("options", expiry): body for expiry in [None, *own, *listed]}
    return result


@pytest.mark.parametrize(
    ("name", "day", "is_close"),
    [
        ("options_v7_AAPL", date(2025, 10, 29), True),
        ("options_v7_AAPL_1757030400", date(2025, 8, 29), True),
        ("options_v7_AAPL_1758844800", date(2025, 9, 25), False),
        ("options_v7_AAPL_1760659200", date(2025, 10, 15), True),
    ],
)
def test_recorded_replies(shared, servers, client, name, day, is_close):
    result = replay(servers, shared / f"market/yahoo/{name}.json")
    chain = client.chain("AAPL")
    contracts = result["options"][0]["calls"] + result["options"][0]["puts"]
    assert (chain.trade_date, chain.is_close) == (day, is_close)
    assert chain.quotes["ask"].tolist() == [contract["ask"] for contract in contracts]
    assert chain.coverage == 1 / len(result["expirationDates"])
    if name == "options_v7_AAPL":
        assert chain.earnings_time == new_york(date(2025, 10, 30), 16)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("ADH_no_options", "no options"), ("AAPL_unknown_expiry_empty", "no contracts")],
)
def test_recorded_empty_replies(shared, servers, client, name, cause):
    replay(servers, shared / f"market/yahoo/{name}.json")
    with pytest.raises(ChainError, match=cause):
        client.chain("AAPL")


def test_recorded_premarket_reply(shared, servers, client):
    replay(servers, shared / "market/yahoo/QQQ_premarket_zero_bid_ask.json")
    with pytest.raises(ChainError, match="zero"):
        check_usable(client.chain("QQQ"))


def test_recorded_chart(shared, servers, client):
    body = json.loads((shared / "market/yahoo/SPY_chart_v8.json").read_text())
    servers.bodies["chart", None] = body
    result = body["chart"]["result"][0]
    closes = client.closes("SPY", date(2020, 1, 1))
    recorded = pd.Series(result["indicators"]["quote"][0]["close"])[:-1].dropna()  # taken at 13:31
    paid = {
        datetime.fromtimestamp(d["date"], UTC).date(): d["amount"]
        for d in result["events"]["dividends"].values()
    }
    assert closes[closes["dividend"] > 0].set_index("trade_date")["dividend"].to_dict() == paid
    assert closes["trade_date"].iloc[-1] == date(2026, 3, 23)
    assert closes["close"].to_numpy() == pytest.approx(recorded.to_numpy(), abs=1e-4)
