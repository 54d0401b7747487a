"""Recorded chains against results that were worked out independently."""

import csv
import shutil
from dataclasses import replace

import pytest

from benchmarks.early_exercise import atm_gaps_bp
from tests.conftest import SHARED
from vol_assets.calibration.fit import calibrate
from vol_assets.market.chain import ChainError
from vol_assets.market.rates import rate_on
from vol_assets.market.surface import build_surface, check_usable
from vol_assets.sources.files import read_chain
from vol_assets.sources.rates import read_rates

EXPECTED = SHARED / "market" / "expected.csv"
ROWS = list(csv.DictReader(EXPECTED.read_text().splitlines())) if EXPECTED.exists() else []
# Of the forward and of the vol, as the notes beside expected.csv give them.
TOLERANCES = {"near": (0.003, (0.02, 0.003)), "far": (0.006, (0.03, 0.007))}
NAMELESS = "chains/long_spy"  # these files hold no ticker


@pytest.fixture(scope="module")
def surface_of(shared, tmp_path_factory):
    rates = read_rates(shared / "market" / "fred" / "DTB3.csv")

    def build(name):
        renamed = shutil.copy(shared / "market" / name, tmp_path_factory.mktemp("chain") / "x.dat")
        chain = read_chain(renamed, ticker="SPY" if name.startswith(NAMELESS) else None)
        return build_surface(chain, rate_on(rates, chain.trade_date).rate)

    return build


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_expected_results(surface_of, row):
    surface = surface_of(row["file"])
    assert (surface.ticker, str(surface.trade_date)) == (row["ticker"], row["trade_date"])
    assert len(surface.quotes) >= 0.7 * int(row["n_quotes"])
    atm = surface.atm_vols()
    for end in "near", "far":
        found = atm[atm["expiry"] == row[f"{end}_expiry"]]
        assert len(found)
        for series in found.itertuples():
            forward, (relative, absolute) = TOLERANCES[end]
            assert series.forward == pytest.approx(float(row[f"{end}_forward"]), rel=forward)
            assert series.atm_vol == pytest.approx(
                float(row[f"{end}_atm_vol"]), rel=relative, abs=absolute
            )
    fit = calibrate(surface.log_moneyness, surface.maturity, surface.implied_vol, engine="exact")
    assert fit.rmse_bp <= 1.1 * float(row["rmse_bp"]) + 5


@pytest.mark.parametrize(
    ("name", "ticker", "cause"),
    [
        ("cboe_table_zero_quotes_2022-12-12.csv.gz", None, "nearly all quotes are zero"),
        ("yfinance_zero_quotes_2026-04-01.csv", None, "quotes (are zero|have a zero bid)"),
        ("optionsdx_six_rows_2013-01-02.txt", "QQQ", "too few quotes"),
    ],
)
def test_unusable_files_fail_with_their_cause(shared, name, ticker, cause):
    with pytest.raises(ChainError, match=cause):
        check_usable(read_chain(shared / "market" / "unusable" / name, ticker=ticker))


@pytest.mark.parametrize(
    ("spy", "spx", "limit_bp"),
    [
        ("history/2026-08-03.csv.gz", "chains/long_spx_2026-08-03.csv.gz", 12),
        ("chains/cboe_table_spy_2023-09-14.csv", "chains/cboe_table_spx_2023-09-14.csv.gz", 16),
    ],
)
def test_american_spy_gives_european_spx_vols(surface_of, spy, spx, limit_bp):
    gaps = atm_gaps_bp(surface_of(spy), surface_of(spx))
    assert len(gaps) >= 15
    assert gaps.abs().mean() <= limit_bp


def test_the_eve_of_a_dividend_implies_the_spot_that_still_has_it(surface_of):
    assert abs(surface_of("chains/cboe_table_spy_2023-09-14.csv").spot_gap) < 5e-4


def test_dead_contracts_are_found_from_their_prices_alone(shared):
    chain = read_chain(shared / "market" / "chains" / "yfinance_nvda_2026-02-13.csv.gz")
    undated = chain.quotes.assign(
        last_trade=chain.quotes["last_trade"].mask(chain.quotes["strike"] > 0)
    )
    surface = build_surface(replace(chain, quotes=undated), 0.0368)
    fit = calibrate(surface.log_moneyness, surface.maturity, surface.implied_vol, engine="exact")
    assert len(surface.quotes) > 1000
    assert fit.rmse_bp < 225
