"""What can't be read rightly is refused, with the file's name and the cause."""

import bz2
import gzip
import lzma
import os

import pandas as pd
import pytest

from tests.sources.files import samples
from tests.sources.files.samples import as_text, long, make_quotes, workbook, zipped
from vol_assets.market.chain import ChainError
from vol_assets.market.symbols import bare_ticker
from vol_assets.sources.files import (
    chain_files,
    file_chains,
    iter_chains,
    read_chain,
    snapshots,
    streams,
    tables,
)

QUOTES = make_quotes()
TEXT = as_text(long(QUOTES))


def spoil(column, value):
    rows = long(QUOTES)
    rows[5][rows[0].index(column)] = value
    return [rows[0], [], ["A note"], *rows[1:]]


def swap_bid_and_ask(rows):
    return [[*row[:5], row[6], row[5], *row[7:]] for row in rows]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b"observation_date,DTB3\n2024-03-05,5.25\n", "no header that names"),
        (b'{"error": "Too many requests"}', "its JSON holds no records with an option chain's"),
        (b'{"data": {"options": [], "bid": 1, "ask": 2}}', "its JSON holds no records"),
        (pd.DataFrame(long(QUOTES * 5)).to_json().encode(), "its JSON holds no records"),
        (b'[{"bid": 1, "ask"', "its JSON is damaged or cut short"),
        (b"7z\xbc\xaf\x27\x1c....", r"it holds a \.7z archive: unpack it"),
        (bz2.compress(TEXT.encode())[:-30], "damaged"),
        (lzma.compress(TEXT.encode())[:-90], "damaged"),
        (zipped({"README.md": "Quotes"}), "it holds no data files"),
        (zipped({"a.csv": TEXT, "x/b.csv": TEXT[:-20]}), "x/b.csv: line 31 has 6 cells"),
        (zipped({"a.zip": zipped({"a.csv": TEXT})}), "a zip within a zip"),
        (workbook({"Notes": [["Quotes"]]}), "it has no header"),
        (workbook({"Q": spoil("bid", "n.q.")}), "sheet Q: line 8 has 'n.q.' in column 'bid'"),
        (long(QUOTES, currency=lambda q: "EUR"), "not US-listed, as 'EUR' in column 'currency'"),
        (long(QUOTES, ticker=lambda q: "SAP.DE"), "not US-listed"),
        (long(QUOTES, type=lambda q: q.letter + "E"), "not US-listed"),
        (b"instrument_name,bid_price,ask_price\nBTC-27DEC24-60000-C,0.1,0.2", "not US-listed"),
        (b"PK\x03\x04....", "damaged"),
        (b"PAR1....", "damaged"),
        (gzip.compress(TEXT.encode())[:-30], "damaged"),
        (TEXT[:-20].encode(), "line 31 has 6 cells.*cut short"),
        (long([]), "a header but no rows"),
        (long(QUOTES, ask=None), "no usable column for ask: .* date, ticker, expiration"),
        (long(QUOTES, expiration=lambda q: 0.25), "no usable column for expiry"),
        (long(QUOTES, type=None), "no usable column for option_type"),
        (long(QUOTES, ticker=None), "names no ticker.*VOL_TICKERS"),
        (long(QUOTES, ticker=lambda q: "../../etc"), "line 2 has '../../etc' .* a ticker"),
        (long(QUOTES, date=None, bid=lambda q: 0, ask=lambda q: 0), "100% .* zero bid and ask"),
        (spoil("bid", "#REF!"), "line 8 has '#REF!' in column 'bid'"),
        (spoil("ask", "inf"), "line 8 has 'inf' in column 'ask'"),
        (samples.as_json(long(QUOTES, ask=lambda q: q.bid or True)), "has 'True' in column 'ask'"),
        (spoil("strike", ""), "line 8 has no value in column 'strike'"),
        (spoil("expiration", "2024-02-30"), "line 8 has '2024-02-30' in column 'expiration'"),
        (spoil("type", "straddle"), "line 8 has 'straddle'"),
        (spoil("date", "yesterday"), "line 8 has 'yesterday'"),
        (spoil("ticker", ""), "line 8 has no value in column 'ticker'"),
        (long(QUOTES, strike=lambda q: "1,250", bid=lambda q: 1, ask=lambda q: 2), "ambiguous"),
        (long(QUOTES) + swap_bid_and_ask(long(QUOTES)), "line 32 starts a table with other"),
        (long(QUOTES + make_quotes(bump=1)), "same contracts several times"),
        (samples.cboe_table(QUOTES, "Date: Smarch 5, 2024 at 4:31 PM"), "time in its title"),
        (
            [["expiry", "bid", "ask", "strike", "bid", "ask"], ["2024-04-05", 1, 2, 100, 3, 4]],
            "nothing says which is the calls'",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(save, contents, cause):
    path = save(contents)
    with pytest.raises(ChainError, match=f"^{path.name}: .*{cause}"):
        list(iter_chains(path))


def test_an_unclosed_quote_does_not_swallow_rows(save):
    text = as_text(long(QUOTES, note=lambda q: "x")).replace(",x\n", ',"x\n', 1)
    with pytest.raises(ChainError, match=r"line 2 has a quote .* not closed"):
        read_chain(save(text.encode()))


def test_several_securities_are_not_filed_under_one_ticker(save):
    rows = samples.optionmetrics(QUOTES, secid=lambda q: q.expiry.month)
    with pytest.raises(ChainError, match="several secids"):
        read_chain(save(rows), ticker="SPY")


def test_the_ticker_asked_for_is_the_ticker_given(save):
    with pytest.raises(ChainError, match="holds XYZ on 2024-03-05: none of it matches"):
        read_chain(save(long(QUOTES)), ticker="SPY")
    assert [chain.ticker for chain in file_chains(save(long(QUOTES)), "SPY")] == ["XYZ"]
    assert read_chain(save(long(QUOTES, ticker=None)), ticker="^spx").ticker == "SPX"


@pytest.mark.parametrize(
    ("ticker", "spellings"),
    [
        ("SPX", ["^SPX", "_SPX", "SPXW", "$SPX.X", " spx ", "I:SPX", "SPX Index", "^GSPC"]),
        ("NDX", ["NDXP"]),
        ("SPX", ["SPXO"]),
        ("NANOS", ["^NANOS"]),
        ("LEN-B", ["LEN-B", "LEN.B", "LENB"]),
        ("HEI-A", ["HEI-A", "HEI/A", "HEIA"]),
        ("AMD", ["AMD1", "AMD US Equity"]),
        ("BRK-B", ["BRK.B", "BRK-B", "BRK/B", "BRKB"]),
    ],
)
def test_tickers_are_bare(ticker, spellings):
    assert set(map(bare_ticker, spellings)) == {ticker}


@pytest.mark.parametrize("text", ["", "..", "a/../b", "SPY;DROP", "=CMD()", "SPY\nQQQ", "SPY٣"])
def test_what_is_no_ticker_is_refused(text):
    with pytest.raises(ChainError, match="is not a ticker"):
        bare_ticker(text)


@pytest.mark.parametrize(
    ("root", "ticker"), [("SPXW", "SPX"), ("RUTW", "RUT"), ("AMD1", "AMD"), ("BRKB", "BRK-B")]
)
def test_a_root_joins_its_underlyings_chain(save, root, ticker):
    chain = read_chain(save(samples.yfinance(make_quotes(root=root))))
    assert (chain.ticker, set(chain.quotes["root"])) == (ticker, {root})


@pytest.mark.parametrize(
    ("magic", "size", "cause"),
    [(b"date", 9, "9 GB uncompressed"), (b"\x1f\x8b\x08", 3, "3 GB compressed")],
)
def test_a_file_past_the_limit_is_refused_unread(save, magic, size, cause):
    path = save(magic)
    with path.open("r+b") as file:
        file.truncate(size * 10**9)  # sparse, so it takes no room
    with pytest.raises(ChainError, match=f"too large: about {cause}, and the limit"):
        read_chain(path)


def test_a_gzip_that_swells_past_the_limit_is_refused_from_its_start(save):
    member = gzip.compress((TEXT.replace("XYZ", "XYZ" + " " * 300) * 500).encode())
    path = save(member * 1800 + b"the end is never reached")
    with pytest.raises(ChainError, match=r"too large: about .* GB uncompressed"):
        read_chain(path)


@pytest.mark.parametrize(
    ("way", "limit"),
    [("zip", "MAX_GB"), ("Excel", "MAX_WHOLE_MB"), ("JSON", "MAX_WHOLE_MB")],
)
def test_the_limits_are_on_the_unpacked_size(save, monkeypatch, way, limit):
    contents = (samples.SAVES | samples.RECORD_SAVES)[way](long(QUOTES * 10))
    contents = gzip.compress(contents) if way == "JSON" else contents
    unit = 1e9 if limit == "MAX_GB" else 1e6
    monkeypatch.setattr(streams, limit, 1.5 * len(contents) / unit)
    with pytest.raises(ChainError, match=r"too large: .* uncompressed"):
        read_chain(save(contents))


def test_a_refusal_names_the_path_within_the_folder_in_printable_form(tmp_path):
    (tmp_path / "2024").mkdir()
    odd = tmp_path / os.fsdecode(b"2024/caf\xe9\x1b[2J\n.csv")
    odd.write_text(TEXT)
    assert read_chain(tmp_path).source == r"2024/caf\xe9\x1b[2J\n.csv"
    odd.write_text("")
    with pytest.raises(ChainError) as refusal:
        read_chain(tmp_path)
    assert str(refusal.value) == r"2024/caf\xe9\x1b[2J\n.csv: it is empty"


def test_sidecars_are_passed_over_but_a_chain_of_any_name_is_read(tmp_path):
    (tmp_path / "xyz.csv").write_text(TEXT)
    for name in ("meta.json", "xyz.json", "xyz.meta.json", "notes.txt"):
        (tmp_path / name).write_text('{"ticker": "XYZ", "date": "2024-03-05", "spot": 1210.5}')
    assert [chain.ticker for chain in iter_chains(tmp_path)] == ["XYZ"]
    (tmp_path / "meta.json").write_bytes(samples.as_json(long(make_quotes(root="META"))))
    assert [chain.ticker for chain in iter_chains(tmp_path)] == ["META", "XYZ"]
    (tmp_path / "qqq.json").write_text('{"error": "Not found"}')
    with pytest.raises(ChainError, match=r"^qqq\.json: its JSON holds no records"):
        list(iter_chains(tmp_path))


def test_limits_on_rows(save, tmp_path, monkeypatch):
    path = save(long(QUOTES))
    pd.read_csv(path).to_parquet(tmp_path / "typed")
    monkeypatch.setattr(snapshots, "MAX_SNAPSHOT_ROWS", 20)
    with pytest.raises(ChainError, match="over 20 quotes for one moment"):
        read_chain(path)
    monkeypatch.setattr(tables, "MAX_ROWS", 20)
    for file in (path, tmp_path / "typed"):
        with pytest.raises(ChainError, match="rows, and the limit is 20"):
            read_chain(file)


def test_a_folders_files(tmp_path):
    data = ["2024/03/a.csv.gz", "b.CSV", "c"]
    for name in [*data, "README.md", "readme.txt", ".DS_Store", ".git/x", "~$b.CSV", "get.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "2024/loop").symlink_to(tmp_path)
    assert chain_files(tmp_path) == [tmp_path / name for name in data]
    assert chain_files(str(tmp_path / "get.py")) == [tmp_path / "get.py"]
    with pytest.raises(ChainError, match="absent: there is no such file or folder"):
        chain_files(tmp_path / "absent")


def test_a_gzip_of_too_many_lines_is_refused_from_its_start(save, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_CHARACTERS", 200_000)
    path = save(gzip.compress(TEXT.encode()) + gzip.compress(b"\n" * 10**7) * 3000)
    with pytest.raises(ChainError, match=r"too large: about [\d,]+ rows"):
        read_chain(path)
