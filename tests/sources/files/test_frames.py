"""A data frame gives the chain that a file of the same table gives."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from tests.sources.files import samples
from tests.sources.files.samples import DAY, expected, found, long, make_quotes
from vol_assets.market.chain import QUOTE_DTYPES, ChainError
from vol_assets.sources.files import iter_chains, read_chain

QUOTES = make_quotes()
CHANGES = {
    "as it is": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "text": lambda frame: frame.astype(str),
    "nullable types": lambda frame: frame.convert_dtypes(),
    "Arrow types": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda frame: frame.astype("category"),
    "joined halves": lambda frame: pd.concat([frame[:9], frame[9:].reset_index(drop=True)]),
    "an index": lambda frame: frame.set_index(list(frame.columns[1:4])),
    "odd columns": lambda frame: frame.assign(
        greeks=[{"delta": 0.5}] * len(frame),
        month=pd.Period("2024-03"),
        mixed=[1, *"x" * (len(frame) - 1)],
        raw=b"\xff",
        nothing=None,
    ),
}


def as_frame(rows):
    return pd.DataFrame(rows[1:], columns=rows[0])


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("layout", [samples.yfinance, samples.long, samples.optionsdx])
def test_a_frame_reads_as_its_file_does(save, layout, change):
    chain = read_chain(CHANGES[change](as_frame(layout(QUOTES))), ticker="XYZ")
    saved = read_chain(save(layout(QUOTES)), ticker="XYZ")
    assert (chain.trade_date, found(chain)) == (DAY, expected(QUOTES))
    assert (chain.quote_time, chain.spot) == (saved.quote_time, saved.spot)
    pd.testing.assert_frame_equal(chain.quotes, saved.quotes.astype(QUOTE_DTYPES))


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kolkata"])
def test_typed_trade_times_in_batches(small_batches, zone):
    traded = pd.to_datetime([q.traded if q.bid else None for q in QUOTES], utc=True)
    frame = as_frame(samples.yfinance(QUOTES)).assign(lastTradeDate=traded.tz_convert(zone))
    assert pd.DatetimeIndex(read_chain(frame).quotes["last_trade"]).equals(traded.as_unit("s"))


@pytest.mark.parametrize(
    "time",
    [
        "2024-03-05 15:45",
        "2024-03-05T20:45:00Z",
        datetime(2024, 3, 5, 15, 45),
        pd.Timestamp("2024-03-05 12:45", tz="America/Los_Angeles"),
        np.datetime64("2024-03-05T15:45"),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "columns",
    [{"date": None}, {}, {"QUOTE_UNIXTIME": lambda q: 1709650800}, {"id": lambda q: q.occ}],
)
def test_the_time_given_is_new_yorks_unless_it_has_a_zone(time, columns):
    frame = as_frame(long(QUOTES, ticker=None, **columns))
    before = frame.copy()
    chain = read_chain(frame, ticker="XYZ", quote_time=time)
    assert (chain.quote_time, chain.is_close) == (datetime(2024, 3, 5, 20, 45, tzinfo=UTC), False)
    assert frame.equals(before)


def test_a_time_that_is_only_a_day_gives_that_days_close():
    chain = read_chain(as_frame(long(QUOTES, date=None)), quote_time=DAY)
    assert (chain.trade_date, chain.quote_time, chain.is_close) == (DAY, None, True)


def test_a_frame_of_several_days():
    frame = as_frame(long(QUOTES))
    frame = pd.concat([frame, frame.assign(date="2024-03-06", ask=frame["ask"] + 1)])
    assert [chain.trade_date.day for chain in iter_chains(frame)] == [5, 6]
    assert found(read_chain(frame, trade_date=DAY)) == expected(QUOTES)
    with pytest.raises(ChainError, match="same contracts several times"):
        read_chain(frame, quote_time="2024-03-06 11:00")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame[:0], "it has no rows"),
        (lambda frame: frame.drop(columns="ask"), "no usable column for ask"),
        (lambda frame: frame.drop(columns="date"), "nothing in it tells the trading day"),
        (lambda frame: frame.assign(ask=np.inf), "line 1 has 'inf' in column 'ask'"),
        (lambda frame: frame.assign(bid=[1.5, "#REF!"] * 15), "line 2 has '#REF!'"),
        (lambda frame: frame.assign(bid=[1.5, True] * 15), "line 2 has 'True'"),
        (lambda frame: frame.assign(bid=pd.Timestamp(DAY)), "line 1 .* should hold a price"),
    ],
)
def test_a_refusal_names_the_frame_and_the_cause(change, cause):
    with pytest.raises(ChainError, match=f"^data frame: .*{cause}"):
        read_chain(change(as_frame(long(QUOTES))))


def test_a_time_is_refused_if_it_is_none_or_is_given_for_a_file(save):
    with pytest.raises(ChainError, match="'15:45' is not a time"):
        read_chain(as_frame(long(QUOTES)), quote_time="15:45")
    with pytest.raises(ChainError, match="quote_time is for a data frame"):
        read_chain(save(long(QUOTES)), quote_time="2024-03-05 15:45")


def test_a_list_of_frames_is_told_what_to_give():
    with pytest.raises(TypeError, match="one pandas data frame, not a list"):
        read_chain([pd.DataFrame(), pd.DataFrame()])
