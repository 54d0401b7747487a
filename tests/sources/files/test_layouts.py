"""Each layout, however it is saved, gives back the quotes that were written."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache

import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from tests.sources.files import samples
from tests.sources.files.samples import DAY, EDITS, LAYOUTS, SAVES, expected, found, make_quotes
from vol_assets.market.chain import QUOTE_DTYPES, ChainError
from vol_assets.market.symbols import parse_symbol
from vol_assets.sources.files import iter_chains, read_chain

QUOTES = make_quotes()
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@cache
def saved(layout, way):
    """The same bytes each time, though a zip or workbook records when it was written."""
    return SAVES[way](layout(QUOTES))


def assert_right(path):
    (chain,) = iter_chains(path, "XYZ")
    assert (chain.ticker, chain.trade_date, chain.is_close) == ("XYZ", DAY, True)
    assert found(chain) == expected(QUOTES)
    assert chain.quotes["volume"].sum() == sum(q.volume for q in QUOTES)
    assert chain.spot in (None, samples.SPOT)
    return chain


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(save, layout):
    assert_right(save(layout(QUOTES)))


@pytest.mark.parametrize("layout", [samples.optionmetrics, samples.cboe_table, samples.thinkorswim])
@pytest.mark.parametrize("edit", EDITS)
def test_edited_cells(save, layout, edit):
    assert_right(save(EDITS[edit](layout(QUOTES))))


@pytest.mark.parametrize("layout", [samples.yfinance, samples.thinkorswim])
@pytest.mark.parametrize("way", SAVES)
def test_ways_to_save(save, layout, way):
    assert_right(save(SAVES[way](layout(QUOTES))))


@pytest.mark.parametrize("way", samples.RECORD_SAVES)
@pytest.mark.parametrize(
    "layout", [samples.yfinance, samples.long, samples.datashop, samples.optionmetrics]
)
def test_json_with_a_record_for_each_contract(save, layout, way):
    assert_right(save(samples.RECORD_SAVES[way](layout(QUOTES))))


def test_cboes_json_gives_the_fields_around_its_records_but_not_the_stocks_prices(save):
    def wrap(options):
        del options[0]["bid"]
        data = {"options": options, "current_price": 1210.5, "bid": 1210.4, "ask": 1210.6}
        return {"timestamp": "2024-03-05 22:57:33", "data": data, "symbol": "_XYZ"}

    chain = read_chain(save(samples.as_json([row[3:] for row in samples.cboe_json(QUOTES)], wrap)))
    assert (chain.ticker, chain.trade_date, chain.is_close, chain.spot) == (
        "XYZ",
        DAY,
        True,
        1210.5,
    )
    assert chain.quotes["bid"].isna().tolist() == [True] + [False] * 29


def test_json_with_nested_fields_and_a_list_for_each_side(save):
    def record(q):
        details = {"strike_price": q.strike, "expiration_date": str(q.expiry)}
        return {"details": details, "quote": {"bid": q.bid, "ask": q.ask}, "volume": q.volume}

    sides = {f"{w}s": [record(q) for q in QUOTES if q.word == w] for w in ("call", "put")}
    assert_right(save(json.dumps({"ticker": "XYZ", "as_of": str(DAY), "chain": sides}).encode()))


def test_calls_and_puts_on_two_sheets_or_in_two_zipped_files(save):
    sides = {w: samples.long([q for q in QUOTES if q.word == w]) for w in ("call", "put")}
    assert_right(save(samples.workbook(sides)))
    assert_right(save(samples.zipped({w: samples.as_text(rows) for w, rows in sides.items()})))


@pytest.mark.parametrize("edit", ["as it is", "through a spreadsheet"])
def test_thinkorswims_sections_give_the_roots_that_its_rows_lack(save, edit):
    terms = {4: "100 (Weeklys)", 6: "100", 1: "19/100 (US$ 3.40)"}
    rows = samples.thinkorswim(make_quotes(root="SPX"), terms=lambda q: terms[q.expiry.month])
    chain = read_chain(save(EDITS[edit](rows)))
    assert (chain.ticker, chain.spot) == ("SPX", samples.SPOT)
    assert chain.quotes.groupby("expiry")["root"].first().tolist() == ["SPXW", "SPX", "SPX1"]


@pytest.mark.parametrize("stated", ["3/5/24 19:55:08", "05/03/24 19:55:08", "05.03.24 19:55"])
def test_thinkorswims_days_to_expiry_settle_the_order_of_its_date(save, stated):
    assert_right(save(samples.thinkorswim(QUOTES, stated=stated)))


@settings(reusing_fixtures, max_examples=60)
@given(
    st.sampled_from(LAYOUTS),
    st.sets(st.sampled_from(list(EDITS)), max_size=6),
    st.sampled_from(list(SAVES)),
)
def test_combined_changes(save, layout, edits, way):
    rows = layout(QUOTES)
    for name in (name for name in EDITS if name in edits):
        rows = EDITS[name](rows)
    assert_right(save(SAVES[way](rows)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_many_batches_read_like_one(save, small_batches, layout):
    rows = layout(QUOTES)
    for edit in "repeated header", "day first", "decimal commas", "footer":
        rows = EDITS[edit](rows)
    assert_right(save(rows))


@settings(reusing_fixtures, max_examples=70)
@given(st.sampled_from(LAYOUTS), st.data())
def test_a_spoilt_cell_is_refused_or_does_no_harm(save, layout, data):
    rows = layout(QUOTES)
    row = rows[data.draw(st.integers(-15, -1))]
    assume(len(row) > 1)
    junk = st.sampled_from(
        ["#VALUE!", "about 12", "1.2.3", "-inf", "Ünï\ncode", '5"', "13/13/2024"]
    )
    row[data.draw(st.integers(0, len(row) - 1))] = data.draw(junk)
    try:
        chains = list(iter_chains(save(rows), "XYZ"))
    except ChainError as error:
        assert "line" in str(error) or "secid" in str(error)
    else:
        assert [(c.trade_date, found(c)) for c in chains] == [(DAY, expected(QUOTES))]


@settings(reusing_fixtures, max_examples=70)
@given(st.sampled_from(LAYOUTS), st.sampled_from(list(SAVES)), st.data())
def test_damaged_bytes_never_crash(save, layout, way, data):
    contents = saved(layout, way)
    start = data.draw(st.integers(0, len(contents)))
    end = start + data.draw(st.sampled_from([0, 1, 30, len(contents)]))
    path = save(contents[:start] + data.draw(st.binary(max_size=4)) + contents[end:])
    try:
        assert all(len(chain.quotes) for chain in iter_chains(path, "XYZ"))
    except ChainError as error:
        assert str(error).startswith(f"{path.name}: ")


@pytest.mark.parametrize("layout", [samples.cboe_table, samples.cboe_dat, samples.optionsdx])
def test_a_stated_spot_is_kept(save, layout):
    chain = assert_right(save(layout(QUOTES)))
    assert chain.spot == samples.SPOT
    assert chain.quotes.dtypes.equals(chain.quotes.astype(QUOTE_DTYPES).dtypes)


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_parquet_with_typed_columns(tmp_path, small_batches, zone):
    traded = pd.to_datetime([q.traded.astimezone(UTC) for q in QUOTES]).tz_convert(zone)
    frame = pd.DataFrame(
        {
            "date": pd.Timestamp(DAY),
            "expiry": [q.expiry for q in QUOTES],
            "strike": pd.array([q.strike for q in QUOTES], "float32"),
            "flavour": pd.Categorical([q.word for q in QUOTES]),
            "bid": pd.array([q.bid for q in QUOTES], "float32"),
            "ask": [q.ask for q in QUOTES],
            "volume": [q.volume for q in QUOTES],
            "lastTradeDate": traded,
            "greeks": [{"delta": 0.5}] * len(QUOTES),
            "checksum": b"\xff\xfe",
            "time": pd.Timedelta(days=3),
        }
    )
    frame.set_index("expiry").to_parquet(tmp_path / "typed")
    chain = assert_right(tmp_path / "typed")
    assert chain.quotes["last_trade"].tolist() == [q.traded for q in QUOTES]


def test_a_table_that_pandas_saved_again(tmp_path, save):
    frame = pd.read_csv(save(samples.cboe_table(QUOTES)), skiprows=3)
    assert "Bid.1" in frame
    frame.assign(quote_date=DAY).to_csv(tmp_path / "again")
    assert_right(tmp_path / "again")


@pytest.mark.parametrize(
    "spell",
    [
        lambda q: f"{q.root:6}{q.occ[3:]}",
        lambda q: f"O:{q.occ}",
        lambda q: f".{q.occ[:10]}{q.strike:g}",
        lambda q: f"{q.root} {q.occ[3:10]}{q.strike:g}",
        lambda q: f"{q.root}_{q.occ[3:]}",
        lambda q: f"{q.root}_{q.expiry:%m%d%y}{q.letter}{q.strike:g}",
        lambda q: f"{q.root}|{q.expiry:%Y%m%d}|{q.strike:.2f}W{q.letter}",
    ],
)
def test_a_symbol_outranks_the_columns_beside_it(save, spell):
    wrong = {"ticker": lambda q: "ABC", "expiration": lambda q: DAY, "type": lambda q: "put"}
    assert_right(save(samples.long(QUOTES, **wrong, strike=lambda q: 1, anything=spell)))


def test_barcharts_weekly_mark_gives_the_root_that_settles_at_the_close():
    roots = [parse_symbol(f"$SPX|20240621|5000.00{mark}C").root for mark in ("", "W")]
    assert roots == ["SPX", "SPXW"]


@pytest.mark.parametrize(
    "renamed",
    [
        {"expiration": "expirDate", "spot": "stkPx"},
        {"expiration": "lastTradeDateOrContractMonth"},
        {"bid": "last_quote.bid", "ask": "last_quote.ask", "date": "last_quote.last_updated"},
        {"bid": "bid_px_00", "ask": "ask_px_00", "date": "ts_recv"},
        *({"date": name} for name in ("quoteTimeInLong", "updated", "created_at")),
        {"date": "Last Trade Date (EDT)"},
    ],
)
def test_other_vendors_names(save, renamed):
    header, *rows = samples.long(QUOTES, date=lambda q: "2024-03-05 15:59:30-05:00")
    assert_right(save([[renamed.get(name, name) for name in header], *rows]))


def test_the_day_that_a_contract_was_listed_is_not_that_of_its_quote(save):
    stamps = {"created_at": lambda q: "2023-11-02T02:06Z", "updated_at": lambda q: f"{DAY}T21:14Z"}
    assert_right(save(samples.long(QUOTES, date=None, **stamps)))


def test_columns_stand_in_for_a_missing_symbol_only_if_they_agree_elsewhere(save):
    def symbol(quote):
        return "" if quote is QUOTES[13] else quote.occ

    assert_right(save(samples.long(QUOTES, id=symbol)))
    assert_right(save(samples.optionmetrics(QUOTES, id=symbol)))
    day_early = samples.long(QUOTES, id=symbol, expiration=lambda q: q.expiry.replace(day=4))
    with pytest.raises(ChainError, match="line 15 has no value in column 'id'"):
        read_chain(save(day_early))


def test_strikes_are_scaled_by_their_values_not_their_name(save):
    assert_right(save(samples.optionmetrics(QUOTES, strike_price=lambda q: q.strike)))
    assert_right(save(samples.long(QUOTES, strike=lambda q: q.strike * 1000)))
    coarse = [q for q in QUOTES if q.strike == 1250]
    assert found(read_chain(save(samples.long(coarse)))) == expected(coarse)


def test_optionmetrics_flags_give_roots(save):
    flags = {
        "ticker": lambda q: "SPX",
        "am_settlement": lambda q: int(q.expiry.day > 14),
        "ss_flag": lambda q: int(q.expiry.year == 2025),
    }
    quotes = read_chain(save(samples.optionmetrics(QUOTES, **flags))).quotes
    assert quotes.groupby("expiry")["root"].first().tolist() == ["SPXW", "SPX", "SPX1"]


def test_a_saturday_expiry_of_old_ends_on_friday(save):
    quotes = [replace(q, expiry=date(2013, 6, 22)) for q in QUOTES[:10]]
    chain = read_chain(save(samples.long(quotes, date=lambda q: "2013-01-02")))
    assert set(chain.quotes["expiry"]) == {pd.Timestamp("2013-06-21")}


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: int(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()),
        lambda day: pd.Timestamp(day, tz="UTC").tz_convert("America/New_York"),
        lambda day: pd.Timestamp(day, tz="America/New_York").value // 10**6,
        lambda day: f"{day} 23:59:59-05:00",
    ],
)
def test_an_expiry_written_as_a_moment(save, spell):
    assert_right(save(samples.long(QUOTES, expiration=lambda q: spell(q.expiry))))


def test_a_total_row_is_no_quote(save):
    assert_right(save([*samples.long(QUOTES), ["Total", "", "", 30045, "", 4200.5, 4212.5, 1, ""]]))


def test_an_empty_price_is_kept_as_unknown(save):
    chain = read_chain(save(samples.long(QUOTES, bid=lambda q: q.bid or "N/A")))
    assert chain.quotes["bid"].isna().tolist() == [q.bid == 0 for q in QUOTES]


def test_a_side_written_as_a_flag(save):
    assert_right(save(samples.long(QUOTES, type=None, is_call=lambda q: q.is_call)))


def test_a_date_that_was_formatted_as_a_number(save):
    rows = samples.optionmetrics(QUOTES, exdate=lambda q: f"{int(f'{q.expiry:%Y%m%d}'):,}")
    assert_right(save(rows))


@pytest.mark.parametrize("layout", [samples.yfinance, samples.optionsdx, samples.cboe_dat])
def test_whole_batches_of_empty_rows(save, small_batches, layout):
    rows = layout(QUOTES)
    assert_right(save([*rows[:-3], *[[]] * 2000, *rows[-3:], *[[""] * len(rows[-1])] * 200]))


def test_iter_chains_goes_through_a_folder(tmp_path):
    days = [DAY, date(2024, 3, 6)]
    for day in days:
        (tmp_path / f"{day}.csv").write_text(samples.as_text(samples.yfinance(make_quotes(day))))
    assert [chain.trade_date for chain in iter_chains(tmp_path)] == days
