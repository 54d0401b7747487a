"""Recorded chains against results that were worked out independently."""

import csv
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.early_exercise import atm_gaps_bp
from tests.conftest import SHARED
from vol_assets.calibration.fit import calibrate
from vol_assets.market.chain import ChainError
from vol_assets.market.inspection import inspect_chain
from vol_assets.market.rates import rate_on
from vol_assets.market.surface import build_surface, check_usable
from vol_assets.sources.files import read_chain
from vol_assets.sources.rates import read_rates

EXPECTED = SHARED / "market" / "expected.csv"
ROWS = list(csv.DictReader(EXPECTED.read_text().splitlines())) if EXPECTED.exists() else []
# Of the forward and of the vol, as the notes beside expected.csv give them.
TOLERANCES = {"near": (0.003, (0.02, 0.003)), "far": (0.006, (0.03, 0.007))}
NAMELESS = "chains/long_spy"  # these files hold no ticker


# This expiry is itself SPY's ex-dividend day. expected.csv spreads the dividend evenly, and so
# counts what calls gain by exercising for it as vol. A test below checks it another way.
ON_THE_EX_DATE = ("chains/long_spy_2017-01-03.csv.gz", "near")


@pytest.fixture(scope="module")
def surface_of(shared, tmp_path_factory):
    bills = read_rates(shared / "market" / "fred" / "DTB3.csv")

    @cache
    def build(name):
        renamed = shutil.copy(shared / "market" / name, tmp_path_factory.mktemp("chain") / "x.dat")
        chain = read_chain(renamed, ticker="SPY" if name.startswith(NAMELESS) else None)
        return build_surface(chain, rate_on(bills, chain.trade_date))

    return build


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_expected_results(surface_of, row):
    surface = surface_of(row["file"])
    assert not surface.warnings
    assert (surface.ticker, str(surface.trade_date)) == (row["ticker"], row["trade_date"])
    assert len(surface.quotes) >= 0.7 * int(row["n_quotes"])
    atm = surface.atm_vols()
    for end in "near", "far":
        found = atm[atm["expiry"] == row[f"{end}_expiry"]]
        assert len(found)
        for series in found.itertuples():
            forward, (relative, absolute) = TOLERANCES[end]
            assert series.forward == pytest.approx(float(row[f"{end}_forward"]), rel=forward)
            if (row["file"], end) == ON_THE_EX_DATE:
                continue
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
        ("history/2026-08-03.csv.gz", "chains/long_spx_2026-08-03.csv.gz", 3.5),
        (
            "chains/cboe_table_spy_2023-09-14.csv",
            "chains/cboe_table_spx_2023-09-14.csv.gz",
            7,
        ),  # a regression pin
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
    # Regression pins, from the same chain with its dates.
    assert len(surface.quotes) > 1000
    assert fit.rmse_bp < 225


def test_an_expiry_on_the_ex_date_lies_on_the_term_structure_of_its_neighbours(surface_of):
    atm = surface_of(ON_THE_EX_DATE[0]).atm_vols().set_index("expiry")
    time, vol = atm.loc["2017-02-17":"2017-03-31", ["maturity", "atm_vol"]].to_numpy().T
    between = np.sqrt(np.interp(time[1], time[::2], (vol**2 * time)[::2]) / time[1])
    assert vol[1] == pytest.approx(between, abs=0.001)


def test_spy_and_spx_imply_the_same_rate(surface_of):
    for name in "history/2026-08-03.csv.gz", "chains/long_spx_2026-08-03.csv.gz":
        surface = surface_of(name)
        assert surface.rate == pytest.approx(0.0376, abs=1e-4)
        assert -np.log(surface.carry.discount(1.0)) == pytest.approx(0.0465, abs=0.002)


def test_overnight_maturities_run_from_the_quotes(surface_of):
    atm = surface_of("faults/overnight_spx.dat.gz").atm_vols().groupby("expiry").last()
    near, far = atm.loc["2019-05-17"], atm.loc["2019-06-21"]
    assert 365 * near["maturity"] == pytest.approx(4.47, abs=0.01)
    assert [near["atm_vol"], far["atm_vol"]] == pytest.approx([0.226, 0.162], abs=0.002)
    assert far["forward"] == pytest.approx(2850.8, abs=1)


def test_recorded_faults_are_seen(shared, surface_of):
    def inspect(name):
        return inspect_chain(read_chain(shared / "market" / "faults" / name))

    stale_spot = inspect("stale_spot_iwm.csv.gz")
    assert stale_spot.spot_is_contradicted
    assert stale_spot.implied_spot == pytest.approx(302.85, abs=0.3)
    assert inspect("eight_quotes.csv").thin
    assert inspect("undated_pieces/2028-06-16.csv").implied_spot is None
    surface, whole = map(
        surface_of, ["faults/stale_first_expiry.csv.gz", "history/2026-08-03.csv.gz"]
    )
    assert surface.implied_spot == pytest.approx(whole.implied_spot, rel=4e-4)
    assert str(surface.all_quotes["expiry"].min().date()) == "2026-09-18"
