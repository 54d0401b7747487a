"""Chains of single stocks, and made-up hard ones, against the results in the notes beside them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from vol_assets import build_surface, calibrate, fit_fair_surface, read_chain
from vol_assets.fair.score import is_inside, score_chain
from vol_assets.market.chain import Rows
from vol_assets.market.inspection import inspect_chain

RATE = 0.0375
JULY, AUGUST = "names/2026-07-14", "names/2026-08-21"


@pytest.fixture(scope="module")
def read(shared):
    def chain(folder, name):
        if folder.startswith("names"):
            return read_chain(shared / "market" / folder / f"{name}.json.gz", ticker=name)
        return read_chain(shared / "market" / folder / name)

    return chain


@pytest.mark.parametrize(
    ("folder", "ticker"),
    [
        *((JULY, ticker) for ticker in ("AZN", "ASO", "BYND", "NSC", "HYG")),
        *((AUGUST, ticker) for ticker in ("AG", "LIN", "BLK")),
    ],
)
def test_stale_and_wide_quotes_leave_the_spot_and_the_liquid_contracts_alone(read, folder, ticker):
    chain = read(folder, ticker)
    surface = build_surface(chain, RATE)
    assert surface.carry.spot == chain.spot and surface.dividends.empty
    assert score_chain(fit_fair_surface(surface), chain).inside >= 0.95


@pytest.mark.parametrize(
    ("folder", "ticker"),
    [(JULY, "HON"), (JULY, "LCID"), (AUGUST, "MAIN"), (AUGUST, "CVCO"), (JULY, "MVIS")],
)
def test_chains_that_are_thin_or_contradict_themselves_keep_their_expiries(read, folder, ticker):
    chain = read(folder, ticker)
    surface = build_surface(chain, RATE)
    assert surface.carry.spot == chain.spot and surface.dividends.empty
    # One expiry of LCID has only strikes from before its reverse split, and a few useless quotes.
    assert len(fit_fair_surface(surface).unfitted) == (ticker == "LCID")


@pytest.mark.parametrize(("ticker", "day", "amount"), [("PEP", 4, 1.48), ("MO", 15, 1.06)])
def test_a_history_gives_the_next_dividend(read, shared, ticker, day, amount):
    paid = pd.read_csv(shared / "market" / "dividends.csv").query("ex_date <= '2026-08-21'")
    first = build_surface(read(AUGUST, ticker), RATE, dividends=paid).dividends.iloc[0]
    assert abs(first["ex_date"] - pd.Timestamp(2026, 9, day)).days <= 1
    assert first["amount"] == pytest.approx(amount, rel=0.05)


@pytest.mark.parametrize(
    ("name", "rate", "declared"),
    [
        ("mod_2026-08-20.csv.gz", 0.04, None),
        ("same_day_expiry.csv", 0.04, None),
        ("dividend_before_first_expiry.csv", 0.04, None),
        ("small_dividend.csv", 0.04, None),
        ("hard_to_borrow.csv", 0.04, None),
        ("low_vol.csv", 0.05, None),
        ("special_dividend.csv", 0.01, {"ex_date": ["2017-05-03"], "amount": [50]}),
        ("short_expiries_spx.csv.gz", 0.039, None),
    ],
)
def test_hard_chains_are_inside(read, name, rate, declared):
    chain = read("hard", name)
    surface = build_surface(chain, rate, dividends=declared and pd.DataFrame(declared))
    asked = np.flatnonzero(chain.quotes["ask"] > 0)
    assert is_inside(fit_fair_surface(surface), Rows.of(chain), asked).mean() >= 0.97
    np.testing.assert_allclose(surface.expiries["rate"], rate, atol=0.005)
    assert surface.dividends.empty == ("dividend" not in name)


def test_quotes_from_before_a_split_do_not_reach_heston(read):
    fit = calibrate(build_surface(read("hard", "nflx_after_split.csv.gz"), 0.04), engine="exact")
    assert (fit.rmse_bp, fit.params.rho) == pytest.approx((120, -0.27), rel=0.05)


@pytest.mark.parametrize("ticker", ["PSNY", "EUFN", "LEA", "CAPR", "BZAI", "CMCSA", "SKF"])
def test_a_few_wide_or_stale_pairs_do_not_overrule_the_close(read, ticker):
    found = inspect_chain(read(JULY, ticker))
    assert found.implied_spot and not found.spot_is_contradicted


def test_the_stated_close_contradicts_the_next_mornings_quotes(read):
    names = "evening.csv.gz", "next_morning.csv.gz"
    found = [inspect_chain(read("hard/overnight_refetch", name)) for name in names]
    assert [each.spot_is_contradicted for each in found] == [False, True]


@pytest.mark.parametrize("ticker", ["AAPL", "AMD", "KO", "PEP", "HOOD"])
def test_a_few_rows_less_add_or_remove_no_dividend(read, ticker):
    chain, rng = read(AUGUST, ticker), np.random.default_rng(0)
    count = len(build_surface(chain, RATE).dividends)
    for _ in range(4):
        fewer = replace(chain, quotes=chain.quotes.sample(frac=0.95, random_state=rng))
        assert len(build_surface(fewer, RATE).dividends) == count
