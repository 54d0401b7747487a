"""Values, deltas and P&L against recorded quotes."""

from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from tests.book.market import symbols_of
from vol_assets import build_surface, rate_on, read_chain, read_rates
from vol_assets.book.pnl import explain_pnl
from vol_assets.book.values import book_totals
from vol_assets.fair.fit import fit_fair_surface

DAYS = ["07-22", "07-24", "07-27", "07-28", "07-29", "07-30", "07-31", "08-03"]
# Both sides of the money and of a dividend, from three weeks to a year out.
BOOK = {
    "SPY260821C00750000": -20,
    "SPY260821P00730000": -20,
    "SPY260918C00700000": 5,
    "SPY260918P00780000": 5,
    "SPY261016C00780000": 15,
    "SPY261218P00650000": 30,
    "SPY270617C00800000": -10,
    "SPY270617P00740000": 10,
}
cached_rates = cache(read_rates)


@cache
def market(shared, name):
    """The fair surface, and the two-sided quotes from a day to three years out."""
    chain = read_chain(shared / "market" / name)
    rate = rate_on(cached_rates(shared / "market/fred/DTB3.csv"), chain.trade_date)
    quotes = chain.quotes.assign(
        days=(chain.quotes["expiry"] - pd.Timestamp(chain.trade_date)).dt.days
    )
    quotes = quotes.query("0 < bid <= ask and 1 <= days <= 1096")
    return fit_fair_surface(build_surface(chain, rate)), quotes.set_index(
        pd.Index(symbols_of(quotes))
    )


@pytest.mark.parametrize("name", ["history/2026-08-03.csv.gz", "chains/long_spx_2026-08-03.csv.gz"])
def test_nearly_all_contracts_are_valued_inside_their_spreads(shared, name):
    fair, quotes = market(shared, name)
    price = fair.value(quotes.index)["price"].to_numpy()
    inside = (quotes["bid"] - 0.005 <= price) & (price <= quotes["ask"] + 0.005)
    print(f"{name}: {inside.mean():.2%} of {len(inside)} inside")
    assert inside.mean() >= 0.95


def test_deltas_are_close_to_cboes(shared):
    """A regression pin. Cboe's model, spot and dividends are its own, so they can't match."""
    name = "history/2026-08-03.csv.gz"
    fair, quotes = market(shared, name)
    cboe = pd.read_csv(shared / "market" / name, index_col="option")["delta"][quotes.index]
    gap = np.abs(fair.value(quotes.index)["delta"].to_numpy() - cboe)
    print(f"median gap {gap.median():.4f}, 95% within {gap.quantile(0.95):.4f}")
    assert gap.median() < 0.002 and gap.quantile(0.95) < 0.01


def test_a_mixed_books_pnl_is_that_of_its_mids(shared):
    shares, days = 100 * pd.Series(BOOK), []
    for pair in pairwise(market(shared, f"history/2026-{day}.csv.gz") for day in DAYS):
        (before, old), (after, new) = ((fair, quotes.loc[shares.index]) for fair, quotes in pair)
        totals = book_totals(explain_pnl(BOOK, before, after))
        mids = shares @ (new["bid"] + new["ask"] - old["bid"] - old["ask"]) / 2
        half_spreads = shares.abs() @ (new["ask"] - new["bid"]) / 2
        assert abs(totals["pnl"] - mids) <= half_spreads
        days.append([totals["pnl"], totals["pnl"] - mids, half_spreads, totals["unexplained_pnl"]])
    pnl, gap, half_spreads, unexplained = np.sqrt(np.mean(np.square(days), axis=0))
    print(f"RMS of the P&L {pnl:.0f}, and of its unexplained part {unexplained:.0f}")
    print(f"RMS gap to the mids' P&L {gap:.0f}, against half-spreads of {half_spreads:.0f}")
    assert unexplained < 0.2 * pnl  # a regression pin
