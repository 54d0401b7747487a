import gzip

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vol_assets.book import reader
from vol_assets.book.reader import read_book

CALL, PUT = "SPY261016C00723000", "SPY261016P00700000"
BOOK = {CALL: 10, PUT: -5, "SPY": 1200}
SAVED = {
    "plain": f"symbol,quantity\n{CALL},10\n{PUT},-5\nSPY,1200\n",
    "typed": f'Symbol, Qty\n {CALL} ,+10\n\n{PUT},(5)\nSPY,"1,200"',
    "other minus signs": f"symbol\tposition\n{CALL}\t10.0\n{PUT}\t−2\n"
    f"{PUT}\t–2\n{PUT}\t1-\nSPY\t1 200\n",
    "German": f"symbol;quantity;cost\n{CALL};10;3,25\n{PUT};-5;1,5\nSPY;1.200;700,1\n",
    "cells left out": f"symbol,quantity,note\n{CALL},10,hedge\n{PUT},-5,\nSPY,1200\n",
    "lots": f"quantity,symbol\n4,{CALL}\n-5,{PUT}\n6,{CALL}\n1200,SPY\n3,AAPL\n-3,AAPL\n0,QQQ\n",
    "long and short": f"symbol,side,quantity\n{CALL},Long,10\n{PUT},SHORT,5\nSPY,buy,1200\n",
    "a letter after the number": f"symbol,side,quantity\n{CALL},--,10\n{PUT},,5S\nSPY,n/a,1200\n",
    "call and put": f"symbol,side,quantity\n{CALL},call,10\n{PUT},put,-5\nSPY,,1200\n",
    "two columns": f"Symbol,Option Symbol,Strike,Qty\nSPY,{CALL},723,10\n"
    f"SPY,{PUT},700,-5\nSPY,,,1200\n",
    "terms in columns": "Ticker,Expiration,Exercise Price,Put/Call,Qty,L/S\n"
    "SPY,16 Oct 2026,723,Call,10,L\nSPY,10/16/2026,700,P,5,S\nSPY,,,,1200,L\n",
    "in words": "Symbol,Description,Position,Quantity,Term\n"
    "SPY,SPY Oct 16 2026 723 Call,Long,10,Short\n"
    "SPY,PUT SPDR S&P 500 $700 EXP 10/16/26,Short,5,\nSPY,SPDR S&P 500,,1200,Long\n",
    "contracts and shares": f"symbol,contracts,shares\n{CALL},10,1000\n{PUT},-5,0\nSPY,0,1200\n",
    "two accounts": f"One\nsymbol,qty\n.SPY261016C723,10\nSPY,200\n03/02/2026,150\n--,50\n\nTwo\n"
    f"qty,symbol,market value\n5,{PUT},($750)\n1000,SPY,$1\n,CASH,$500\n",
    "under their ticker": "Instrument,Qty,Days\nQQQ,0,\nSPY,+1,\nSPY ETF TRUST,+1000,\n"
    "100 16 OCT 26 723 CALL,+10,74\n100 (Weeklys) 16 OCT 26 700 PUT,-5,74\nSPY,+200,\nNET LIQ,$5\n",
    "a broker's": '"Positions for account 123 as of 08/03/2026"\n\n'
    '"Symbol","Qty (Quantity)","Price"\n'
    f'"{CALL}","10","$3.25"\n"{PUT}","-5","$1.50"\n"SPY","1,200","$757.67"\n'
    '"Cash & Cash Investments","--","--"\n"Account Total","1,205","--"\n\nPrices are delayed.\n',
}


def read(folder, text, encoding="utf-8"):
    (folder / "book.csv").write_bytes(text.encode(encoding))
    return read_book(folder / "book.csv").quantities


@pytest.mark.parametrize("form", SAVED)
def test_a_book_as_people_save_it(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == BOOK


def test_encodings_and_containers(tmp_path):
    for encoding in "utf-8-sig", "utf-16":
        assert read(tmp_path, SAVED["plain"].replace("\n", "\r\n"), encoding) == BOOK
    (tmp_path / "book.gz").write_bytes(gzip.compress(SAVED["plain"].encode()))
    pd.DataFrame(BOOK.items(), columns=["Symbol", "Quantity"]).to_excel(
        tmp_path / "b.xlsx", index=False
    )
    assert (
        read_book(tmp_path / "book.gz").quantities
        == read_book(str(tmp_path / "b.xlsx")).quantities
        == BOOK
    )


def test_a_header_alone_is_a_book_with_nothing_in_it(tmp_path):
    assert read(tmp_path, "symbol,quantity\n") == {}


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("strike", "723"),
        ("expiry", "2026-10-16"),
        ("option symbol", "SPY261316C00723000"),
        ("kind of it", "Put"),
        ("type", "Option"),
        ("description", "Oct 723 calls"),
        ("description", "CALL (SPY) SPDR OCT 16 26 $723 (150 SHS)"),
        ("security type", "FUT"),
        ("currency", "EUR"),
    ],
)
def test_a_row_that_may_be_no_share_is_named_and_not_taken_for_one(tmp_path, column, cell):
    (tmp_path / "book.csv").write_text(f"symbol,qty,{column}\nSPY,-10,{cell}\nSPY,100,\n")
    lines = read_book(tmp_path / "book.csv").lines
    assert [(ticker, line.quantity) for ticker, (line,) in lines.items()] == [
        (None, -10),
        ("SPY", 100),
    ]


@pytest.mark.parametrize("name", ["NASDAQ 100 COVERED CALL ETF", "S&P 500 PUTWRITE", "CL C"])
def test_a_fund_is_no_option_for_its_name(tmp_path, name):
    assert read(tmp_path, f"symbol,description,qty\nQYLD,{name},5\n") == {"QYLD": 5}


def test_a_symbol_that_cannot_be_read_stays_in_the_book(tmp_path):
    assert read(tmp_path, "symbol,quantity\nSPY Oct 723 call,2\n") == {"SPY Oct 723 call": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"symbol,quantity\nSPY,1\n{CALL},ten\n", "line 3 has 'ten'"),
        (f"symbol,quantity\n{CALL},\n", "line 2 has no value"),
        (f"symbol,quantity\n{CALL},(-5)\n", "line 2"),
        (f"symbol,quantity\n{CALL},inf\n", "line 2"),
        (f"symbol,quantity\nSPY,1\n{CALL}\n", "line 3"),
        ("symbol,quantity\nQQQ,5\nIWM,2\nSPY,1,200\n", "line 4"),
        ("symbol,quantity\nSPY,1\n,5\n", "line 3 has no value in column 'symbol'"),
        (f"symbol,amount\n{CALL},1\n", "quantity"),
        ("symbol,quantity\nSPY,300\n03/02/2026,200\n", "no lots of the one above"),
        ("symbol,quantity,how\nSPY,3,short\n", "'short' in column 'how', but a positive"),
        ('symbol,quantity,note\nSPY,1,"hedge\nQQQ,5,\n', "line 2 has a quote"),
        ("symbol;quantity\nSPY;1.000\n", "ambiguous"),
        ("date,symbol,quantity\n2026-08-03,SPY,1\n2026-08-04,SPY,1\n", "several days"),
        (f"symbol,side,quantity\n{CALL},long,-1\n", "the row is long"),
        (f"symbol,side,quantity\n{CALL},covered,1\n", "long or short"),
        ("", "empty"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(ValueError, match=f"book.csv.*{cause}"):
        read(tmp_path, text)


def test_a_missing_file_and_a_book_past_the_limit(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="absent"):
        read_book(tmp_path / "absent.csv")
    monkeypatch.setattr(reader, "MAX_POSITIONS", 2)
    with pytest.raises(ValueError, match="the limit is 2"):
        read(tmp_path, SAVED["plain"])


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(list(BOOK)), st.integers(-9_999_999, 9_999_999)), min_size=1)
)
def test_lots_add_up_however_their_numbers_are_written(tmp_path_factory, lots):
    rows = [f'{s},"{n:+,}"' if n % 2 or n >= 0 else f'{s},"({-n:,})"' for s, n in lots]
    totals = {s: sum(n for each, n in lots if each == s) for s in BOOK}
    found = read(tmp_path_factory.getbasetemp(), "\n".join(["symbol,quantity", *rows]))
    assert found == {s: n for s, n in totals.items() if n}
