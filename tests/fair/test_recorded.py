"""The fair surface on recorded chains. Limits that a chain's own noise sets are regression pins."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from benchmarks.fair import left_out_share
from tests.conftest import SHARED
from tests.fair.quotes import worst_arbitrage
from vol_assets import build_surface, rate_on, read_chain, read_rates
from vol_assets.fair.fit import fit_fair_surface
from vol_assets.fair.metrics import METRIC_NAMES, TENOR_DAYS, constant_maturity_metrics

MARKET = SHARED / "market"
HISTORY = sorted(f"history/{path.name}" for path in MARKET.glob("history/*"))
# With the largest RMSE in bp, and the least share inside of a third that is left out.
CLOSES = {
    "history/2026-07-22.csv.gz": (1.5, 0.99),
    "history/2026-08-03.csv.gz": (1.5, 0.99),
    "chains/long_spx_2026-08-03.csv.gz": (1.5, 0.99),
    "chains/cboe_table_spx_2023-09-14.csv.gz": (1.5, 0.99),
    "chains/yfinance_spy_2026-05-01.csv.gz": (1.5, 0.99),
    # Regression pins: these have wide spreads with ragged mids, or quotes a tick out of line.
    "history/2026-08-04.csv.gz": (8.5, 0.99),
    "chains/yfinance_spx_2026-01-30.csv.gz": (2.7, 0.99),
    "chains/long_spy_2025-06-30.csv.gz": (1.5, 0.98),
    "chains/datashop_spy_2023-08-25.csv.gz": (26, 0.975),
    "chains/cboe_table_spy_2023-09-14.csv": (32, 0.965),
}
# With the least share inside.
OTHERS = {
    "chains/cboe_table_spy_2020-06-22.dat": 0.9,
    "chains/long_spy_2017-01-03.csv.gz": 0.9,
    "chains/long_spy_2020-03-16.csv.gz": 0.9,
    "chains/yfinance_aapl_2026-02-13.csv.gz": 0.9,
    "chains/yfinance_nvda_2026-02-13.csv.gz": 0.9,
    "chains/yfinance_spy_2020-10-05.csv.gz": 0.9,
    # A regression pin: these quotes are not simultaneous, and their butterflies are negative.
    "chains/yfinance_spy_2026-02-13.csv.gz": 0.78,
}


@pytest.fixture(scope="module")
def fitted(shared):
    rates = read_rates(MARKET / "fred/DTB3.csv")

    @cache
    def fit(name):
        chain = read_chain(MARKET / name, ticker="SPY" if "long_spy" in name else None)
        surface = build_surface(chain, rate_on(rates, chain.trade_date))
        return surface, fit_fair_surface(surface)

    return fit


@pytest.mark.parametrize("name", CLOSES)
def test_recent_closes(fitted, name):
    (surface, fair), (rmse_bp, left_out) = fitted(name), CLOSES[name]
    assert fair.inside_spread >= 0.995 and fair.inside_spread_all >= 0.97
    assert fair.rmse_bp < rmse_bp
    assert left_out_share(surface) >= left_out


@pytest.mark.parametrize("name", OTHERS)
def test_other_chains(fitted, name):
    assert fitted(name)[1].inside_spread >= OTHERS[name]


@pytest.mark.parametrize("name", [*CLOSES, *OTHERS])
def test_no_arbitrage(fitted, name):
    assert worst_arbitrage(fitted(name)[1].distribution) < 1e-12


def test_the_variance_swap_vol_follows_the_vix(fitted, shared):
    vix = pd.read_csv(shared / "reference/vix_closes.csv", index_col="date")["close"]
    at = TENOR_DAYS.index(30), METRIC_NAMES.index("variance_swap_vol")
    days = [fitted(name)[1] for name in HISTORY]
    gaps = [100 * constant_maturity_metrics(day)[at] - vix[str(day.trade_date)] for day in days]
    assert len(gaps) > 10 and np.abs(gaps).mean() < 0.4
