"""Real files, under names that give nothing away."""

import csv
import gzip

import pandas as pd
import pytest

from tests.sources.files.samples import RECORD_SAVES, SAVES
from vol_assets.market.chain import ChainError
from vol_assets.sources.files import chain_files, iter_chains, read_chain
from vol_assets.sources.rates import read_rates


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


@pytest.mark.parametrize("way", ["Excel", "JSON"])
def test_a_real_chain_and_real_rates_saved_in_another_form(shared, save, way):
    def again(path):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as text:
            rows = [list(map(typed, row)) for row in csv.reader(text)]
        return save((SAVES | RECORD_SAVES)[way](rows))

    def typed(cell):
        return float(cell) if cell.replace(".", "", 1).isdigit() else cell or None

    path = shared / "market/faults/stale_spot_iwm.csv.gz"
    plain, copy = read_chain(path), read_chain(again(path))
    pd.testing.assert_frame_equal(copy.quotes, plain.quotes)
    assert (copy.snapshot_id, copy.quote_time) == (plain.snapshot_id, plain.quote_time)
    path = shared / "market/fred/DGS3MO.csv"
    pd.testing.assert_series_equal(read_rates(again(path)), read_rates(path))


@pytest.mark.parametrize(
    ("name", "given", "ticker", "day", "expiry", "forward"),
    [
        ("thinkorswim_aig.csv", {}, "AIG", "2019-04-05", "2019-05-17", 45.15),
        ("cboe_spy.json.gz", {}, "SPY", "2022-07-12", "2022-08-19", 381.4),
        ("overnight_spx.dat.gz", {}, "SPX", "2019-05-10", "2019-06-21", 2850.8),
        ("evening_trades_spx.csv.gz", {"ticker": "SPX"}, "SPX", "2024-11-11", "2024-12-27", 6029.7),
        (
            "russian_title_spx.csv.gz",
            {"trade_date": "2023-12-08"},
            *("SPX", "2023-12-08", "2023-12-29", 4616.7),
        ),
    ],
)
def test_faults_by_parity_at_the_money(shared, name, given, ticker, day, expiry, forward):
    chain = read_chain(shared / "market/faults" / name, **given)
    assert (chain.ticker, str(chain.trade_date)) == (ticker, day)
    quotes = chain.quotes[chain.quotes["expiry"] == expiry].eval("mid = (bid + ask) / 2")
    mids = quotes.pivot_table("mid", "strike", "is_call")
    gap = mids[True] - mids[False]
    assert gap.abs().idxmin() + gap[gap.abs().idxmin()] == pytest.approx(forward, rel=5e-4)


def test_thinkorswim_without_its_option_codes(shared, save):
    path = shared / "market/faults/thinkorswim_aig.csv"
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))
    codes = {i for row in rows for i, cell in enumerate(row) if cell == "Option Code"}
    rows[14:] = [[cell for i, cell in enumerate(row) if i not in codes] for row in rows[14:]]
    assert len(codes) == 2
    assert read_chain(save(rows)).snapshot_id == read_chain(path).snapshot_id


def test_undated_pieces_are_one_snapshot(shared):
    (chain,) = iter_chains(shared / "market/faults/undated_pieces")
    assert (str(chain.trade_date), chain.is_close) == ("2026-08-03", True)
    assert chain.quotes.groupby("expiry").size().tolist() == [642, 316, 486, 506]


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
