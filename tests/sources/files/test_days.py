"""The trading day and the snapshots come from a file's contents."""

import random
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from tests.sources.files import samples
from tests.sources.files.samples import DAY, expected, found, long, make_quotes, yfinance
from vol_assets.market.calendar import NEW_YORK
from vol_assets.market.chain import ChainError
from vol_assets.sources.files import iter_chains, read_chain, snapshots

QUOTES = make_quotes()
FRIDAY, MONDAY, WEDNESDAY = date(2024, 3, 1), date(2024, 3, 4), date(2024, 3, 6)


def at(hour, minute, day=DAY):
    return datetime(day.year, day.month, day.day, hour, minute, tzinfo=NEW_YORK)


def dating(path):
    chain = read_chain(path)
    return chain.trade_date, chain.quote_time, chain.is_close


def joined(*tables):
    return [tables[0][0], *(row for table in tables for row in table[1:])]


@pytest.mark.parametrize(
    ("column", "stated", "day", "is_close"),
    [
        ("date", "2024-03-03", FRIDAY, True),
        ("date", "2024-02-19", date(2024, 2, 16), True),  # Washington's Birthday
        ("date", "2024-03-05T00:00:00Z", DAY, True),
        ("date", "2024-03-05T05:00:00Z", DAY, True),
        ("downloaded_at", "2024-03-05 08:10:00", MONDAY, True),
        ("downloaded_at", "2024-03-05 19:00:00-05:00", DAY, True),
        ("fetch_time_utc", "2024-03-06 01:30:00", DAY, True),
        ("fetch_time_utc", "2024-03-05 17:30:00", DAY, False),
        ("timestamp", "1709654400123", DAY, False),
        ("quote_datetime", "3/5/2024 4:00 PM", DAY, True),
        ("quote_datetime", "2023-11-24 13:00:00", date(2023, 11, 24), True),  # a half day
    ],
)
def test_a_stated_day(save, column, stated, day, is_close):
    columns = {"date": None, "expiration": lambda q: f"{q.expiry:%m/%d/%Y}"}
    chain = read_chain(save(long(QUOTES, **columns | {column: lambda q: stated})))
    assert (chain.trade_date, chain.is_close) == (day, is_close)


def test_a_time_in_a_column_of_its_own(save):
    assert dating(save(long(QUOTES, time=lambda q: "10:30"))) == (DAY, at(10, 30), False)
    assert dating(save(long(QUOTES, time=lambda q: 0.25))) == (DAY, None, True)


def test_history_that_was_saved_years_later_keeps_its_date(save):
    rows = long(QUOTES, downloaded_at=lambda q: "2026-01-05 11:00:00")
    assert dating(save(rows)) == (DAY, None, True)


@pytest.mark.parametrize("label", [MONDAY, DAY, WEDNESDAY])
def test_trades_outrank_a_stated_date(save, label):
    assert dating(save(samples.cboe_json(QUOTES, label))) == (DAY, at(15, 59), True)


def test_a_stated_date_stands_where_a_chain_hardly_trades(save):
    quotes = [replace(q, traded=q.traded - timedelta(days=7 * i)) for i, q in enumerate(QUOTES)]
    assert dating(save(samples.cboe_json(quotes, WEDNESDAY))) == (WEDNESDAY, None, True)


def test_one_stray_trade_does_not_move_the_day(save):
    quotes = [*QUOTES[:-1], replace(QUOTES[-1], traded=at(12, 0, date(2042, 3, 5)))]
    assert dating(save(yfinance(quotes))) == (DAY, at(15, 59), True)


def test_a_morning_pull_is_intraday(save):
    assert dating(save(yfinance(make_quotes(last_trade=(10, 50))))) == (DAY, at(10, 50), False)


def test_a_quiet_name_is_not_taken_for_intraday(save):
    times = (at(15, 40) - timedelta(minutes=10 * i) for i in range(30))
    quotes = [replace(q, traded=time) for q, time in zip(QUOTES, times, strict=True)]
    assert dating(save(yfinance(quotes))) == (DAY, at(15, 40), True)


@pytest.mark.parametrize("column", ["lastTradeDate", "last_trade_time"])
@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "America/Chicago", "Asia/Tokyo"])
def test_the_zone_of_bare_trade_times_is_the_one_that_fits_the_session(save, column, zone):
    times = (at(15, 59) - timedelta(minutes=13 * i + i // 3) for i in range(30))
    quotes = [replace(q, traded=time) for q, time in zip(QUOTES, times, strict=True)]
    bare = {column: lambda q: f"{q.traded.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}"}
    chain = read_chain(save(long(quotes, date=None, **bare)))
    assert chain.quotes["last_trade"].tolist() == [q.traded for q in quotes]


def test_a_contract_that_never_traded(save):
    never = yfinance(QUOTES, lastTradeDate=lambda q: q.traded if q.bid else "1970-01-01 00:00:00")
    chain = read_chain(save(never))
    assert chain.quotes["last_trade"].isna().tolist() == [q.bid == 0 for q in QUOTES]


@pytest.mark.parametrize(
    ("title", "time"),
    [
        ("Date: 5 March 2024 at 22:31 GMT+1", at(16, 31)),
        ("Date: March 5, 2024 at 1:31\u202fPM PST", at(16, 31)),
        ("Date: 5 de marzo de 2024, 16:31 GMT-5", at(16, 31)),
        ("Date: 6. März 2024 um 03:00 MEZ", at(21, 0)),
        ("Date: March 6, 2024 at 3:01 AM GMT+5:30", at(16, 31)),
        ("Date: March 5, 2024 at 7:00 PM EST", at(19, 0)),
        ("Date: March 6, 2024 at 12:00 AM EST", at(0, 0, WEDNESDAY)),
    ],
)
def test_a_title_in_the_browsers_language_and_zone(save, title, time):
    assert dating(save(samples.cboe_table(QUOTES, title))) == (DAY, time, True)


def test_the_overnight_session_of_an_index_is_no_close(save):
    night = samples.datashop_interval(make_quotes(root="SPX"), datetime(2024, 3, 6, 4))
    assert dating(save(night)) == (DAY, at(4, 0, WEDNESDAY), False)


@pytest.mark.parametrize(("root", "is_close"), [("SPX", False), ("XSP", False), ("SPY", True)])
def test_an_index_pulled_at_night_is_of_that_time_though_nothing_has_traded(save, root, is_close):
    night = at(4, 47, WEDNESDAY)
    rows = yfinance(make_quotes(root=root), downloaded_at=lambda q: night)
    assert dating(save(rows)) == (DAY, at(15, 59) if is_close else night, is_close)


@pytest.mark.parametrize(
    ("root", "label", "next_day", "day", "is_close"),
    [
        ("SPX", None, 2, DAY, False),
        ("SPX", DAY, 2, DAY, False),
        ("SPX", WEDNESDAY, 2, DAY, False),
        ("XYZ", DAY, 2, DAY, True),
        ("XYZ", None, 2, WEDNESDAY, True),  # its options don't trade in the evening
        ("SPX", DAY, 20, WEDNESDAY, True),
    ],
)
def test_a_few_evening_trades_do_not_move_the_day(save, root, label, next_day, day, is_close):
    quotes = make_quotes(root=root)
    rows = long(
        quotes,
        date=label and (lambda q: label),
        last_trade_date=lambda q: WEDNESDAY if quotes.index(q) < next_day else DAY,
    )
    assert dating(save(rows)) == (day, None, is_close)


def test_a_few_trades_after_the_open_do_move_it(save):
    quotes = [replace(q, traded=at(15, 59)) for q in make_quotes(root="SPX")]
    quotes[0] = replace(quotes[0], traded=at(9, 31, WEDNESDAY))
    assert dating(save(yfinance(quotes))) == (WEDNESDAY, at(9, 31, WEDNESDAY), False)


@pytest.mark.parametrize(("stated", "time"), [("11:05", at(11, 5)), ("15:50", at(10, 50))])
def test_a_time_with_no_zone_counts_where_the_trades_bear_it_out(save, stated, time):
    rows = yfinance(make_quotes(last_trade=(10, 50)), timestamp=lambda q: f"{DAY} {stated}")
    assert dating(save(rows)) == (DAY, time, False)


@pytest.mark.parametrize(
    "title", ["Date: 5 марта 2024 г. в 16:31 GMT-5", "Date: 03/05/2024 16:31", "2024年3月5日"]
)
def test_a_title_that_cannot_be_read_yields_to_a_given_day(save, title):
    path = save(samples.cboe_table(QUOTES[10:], title))
    with pytest.raises(ChainError, match=r"trade_date=|nothing in it tells"):
        read_chain(path)
    chain = read_chain(path, trade_date=DAY)
    assert (chain.trade_date, found(chain)) == (DAY, expected(QUOTES[10:]))


@pytest.mark.parametrize(
    "day",
    [
        *("2024-03-05", "2024-03-05 16:00", "20240305", at(23, 0)),
        *(pd.Timestamp(DAY), np.datetime64(DAY), np.datetime64(DAY, "ns")),
    ],
    ids=repr,
)
def test_a_day_in_any_type(save, day):
    chain = read_chain(save(long(QUOTES, date=None)), trade_date=day)
    assert (type(chain.trade_date), chain.trade_date) == (date, DAY)
    assert replace(chain, trade_date=day).snapshot_id == chain.snapshot_id


@pytest.mark.parametrize("day", ["03/05/2024", pd.NaT, 45356, [DAY]], ids=repr)
def test_what_is_no_day_is_refused(save, day):
    with pytest.raises(ChainError, match=r"trade_date: .* is not a date"):
        read_chain(save(long(QUOTES)), trade_date=day)


@pytest.mark.parametrize("column", ["date", "trade_date", "timestamp"])
def test_last_trades_under_the_name_of_a_quote_date(save, column):
    for rows in (
        long(QUOTES, **{"date": None} | {column: lambda q: q.traded}),
        yfinance(QUOTES, **{column: lambda q: q.traded.date()}),
    ):
        (chain,) = iter_chains(save(rows))
        assert (chain.trade_date, found(chain)) == (DAY, expected(QUOTES))


def test_expiries_under_the_name_of_a_quote_date(save):
    (chain,) = iter_chains(save(yfinance(QUOTES, date=lambda q: q.expiry)))
    assert (chain.trade_date, found(chain)) == (DAY, expected(QUOTES))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_order_of_dates_is_settled_by_symbols_or_trades(save, form):
    quotes = QUOTES[:10]  # 5 March and 5 April read either way
    dates = {"date": lambda q: f"{DAY:{form}}", "expiration": lambda q: f"{q.expiry:{form}}"}
    for evidence in ({"id": lambda q: q.occ}, {"last_trade_time": lambda q: q.traded}):
        chain = read_chain(save(long(quotes, **dates, **evidence)))
        assert (chain.trade_date, found(chain)) == (DAY, expected(quotes))
    with pytest.raises(ChainError, match=r"ambiguous: '0./0./2024' \(line 2\).*YYYY-MM-DD"):
        read_chain(save(long(quotes, **dates)))


@pytest.mark.parametrize("batches", ["one", "many"])
def test_shuffled_days_and_tickers(save, request, monkeypatch, batches):
    if batches == "many":
        request.getfixturevalue("small_batches")
        monkeypatch.setattr(snapshots, "IN_MEMORY_BYTES", 1000)
    truth = {
        (root, day): make_quotes(day, root, bump=day.day)
        for root in ("ABC", "XYZ")
        for day in (FRIDAY, MONDAY, DAY)
    }
    header, *rows = joined(*(long(v, date=lambda q, d=d: d) for (_, d), v in truth.items()))
    random.Random(1).shuffle(rows)
    path = save([header, *rows])
    chains = {(c.ticker, c.trade_date): found(c) for c in iter_chains(path)}
    assert chains == {key: expected(quotes) for key, quotes in truth.items()}

    chosen = read_chain(path, ticker="abc", trade_date="2024-03-02")
    assert found(chosen) == expected(truth["ABC", FRIDAY])
    with pytest.raises(ChainError, match=r"ABC, XYZ on 3 days from 2024-03-01 .* choose one"):
        read_chain(path, ticker="ABC")
    with pytest.raises(ChainError, match="none of it matches"):
        read_chain(path, ticker="QQQ", trade_date=DAY)


@pytest.mark.parametrize("apart", [timedelta(seconds=20), timedelta(minutes=5), timedelta(hours=2)])
def test_pulls_stay_whole_and_apart_though_each_row_has_its_own_time(save, apart):
    def pull(quotes, start):
        step = min(apart / 60, timedelta(seconds=4))
        return long(quotes, fetched_at=lambda q: start + step * quotes.index(q))

    truth = [make_quotes(bump=i) for i in range(3)]
    path = save(joined(*(pull(quotes, at(11, 0) + i * apart) for i, quotes in enumerate(truth))))
    assert [found(chain) for chain in iter_chains(path)] == list(map(expected, truth))


def test_the_close_is_the_days_chain(save):
    times = [datetime(2024, 3, 5, hour) for hour in (16, 10, 13)]
    tables = (samples.datashop_interval(make_quotes(bump=t.hour), t) for t in times)
    path = save(joined(*tables))
    assert [chain.is_close for chain in iter_chains(path)] == [False, False, True]
    assert found(read_chain(path)) == expected(make_quotes(bump=16))


def test_dumps_appended_with_no_date_are_told_apart_by_their_trades(save):
    truth = {day: make_quotes(day, bump=day.day) for day in (MONDAY, DAY, WEDNESDAY)}
    path = save([row for quotes in truth.values() for row in yfinance(quotes)])
    chains = {chain.trade_date: found(chain) for chain in iter_chains(path)}
    assert chains == {day: expected(quotes) for day, quotes in truth.items()}


def test_joined_quote_tables_keep_their_own_titles(save):
    later = make_quotes(bump=1)
    rows = samples.cboe_table(QUOTES)
    rows += samples.cboe_table(later, "Date: March 6, 2024 at 4:31 PM EST")
    chains = {chain.trade_date: found(chain) for chain in iter_chains(save(rows))}
    assert chains == {DAY: expected(QUOTES), WEDNESDAY: expected(later)}


def test_mere_copies_of_rows_stay_in_one_chain(save):
    (chain,) = iter_chains(save(long(QUOTES * 2)))
    assert found(chain) == expected(QUOTES * 2)


def test_a_day_can_be_given_for_a_file_that_has_none(save):
    path = save(long(QUOTES, date=None))
    assert read_chain(path, trade_date=datetime(2024, 3, 5, tzinfo=UTC)).trade_date == DAY
    with pytest.raises(ChainError, match="nothing in it tells the trading day"):
        read_chain(path)
    with pytest.raises(ChainError, match="nothing in it tells the trading day"):
        read_chain(path.parent, trade_date=DAY)  # in a folder, the day only chooses
