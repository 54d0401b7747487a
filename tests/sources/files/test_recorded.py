"""Real files, under names that give nothing away."""

import gzip

import pandas as pd
import pytest

from vol_assets.market.chain import ChainError
from vol_assets.sources.files import chain_files, iter_chains, read_chain


def test_tickers_days_and_expiries(shared, save):
    for row in pd.read_csv(shared / "market/expected.csv").itertuples():
        named = "SPY" if "long_spy" in row.file else None
        chain = read_chain(save((shared / "market" / row.file).read_bytes()), ticker=named)
        assert (chain.ticker, str(chain.trade_date)) == (row.ticker, row.trade_date), row.file
        assert chain.is_close == (row.trade_date != "2026-02-13"), row.file  # a morning's pulls
        expiries = set(chain.quotes["expiry"].dt.strftime("%Y-%m-%d"))
        assert {row.near_expiry, row.far_expiry} <= expiries, row.file


def test_twelve_files_hold_eleven_days_and_so_does_one_that_joins_them(shared, save):
    paths = chain_files(shared / "market/history")
    apart = [(chain.trade_date, chain.snapshot_id) for chain in map(read_chain, paths)]
    assert (len(apart), len(set(apart)), len(dict(apart))) == (12, 11, 11)
    assert str(apart[-1][0]) == "2026-08-06"
    joined = save(b"".join(path.read_bytes() for path in paths))
    assert [(chain.trade_date, chain.snapshot_id) for chain in iter_chains(joined)] == apart


def test_a_european_spreadsheets_copy_is_the_same_snapshot(shared, save):
    path = shared / "market/chains/yfinance_spy_2020-10-05.csv.gz"
    frame = pd.read_csv(path, parse_dates=["lastTradeDate", "expiry"])
    text = frame.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", lineterminator="\r\n")
    copy = read_chain(save(gzip.compress(text.encode("utf-8-sig"), 1)))
    assert copy.snapshot_id == read_chain(path).snapshot_id


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("yfinance_zero_quotes_2026-04-01.csv", "zero bid and ask"),
        ("optionsdx_six_rows_2013-01-02.txt", "names no ticker"),
    ],
)
def test_unusable_files(shared, name, cause):
    with pytest.raises(ChainError, match=f"{name}: .*{cause}"):
        list(iter_chains(shared / "market/unusable" / name))
