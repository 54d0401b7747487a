"""The table of all names, and which tickers the page holds."""

from datetime import date

import pytest

from tests.defs.test_many_names import near_the_money
from tests.ingest.synthetic import expiries_of, make_chain, zeroed
from tests.report.dashboard.stores import content_of, marked, write
from tests.report.dashboard.visit import number, visiting
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import HestonParams

MON, TUE = date(2025, 3, 10), date(2025, 3, 11)
VOLS = {"NDX": (0.30, 0.25), "RUT": (0.20, 0.28), "XSP": (0.14, 0.15), "XND": (0.50,)}


def params(vol):
    return HestonParams(2.5, vol**2, 0.8, -0.65, vol**2)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """XSP is the book's and the least liquid, XND stops a day early, DJX is thin, SPX blank."""
    chains = [
        make_chain(day, name, params=params(vol))
        for name, vols in VOLS.items()
        for day, vol in zip((MON, TUE), vols, strict=False)
    ]
    chains = [expiries_of(c, 0, 1, 2) if c.ticker == "XSP" else c for c in chains]
    chains += [near_the_money(make_chain(TUE, "DJX"), 1), zeroed(make_chain(TUE, "SPX"))]
    return marked(tmp_path_factory.mktemp("names"), chains, book="symbol,quantity\nXSP,1\n")


def test_the_page_holds_the_books_ticker_and_then_the_most_liquid(database):
    with database.read() as db:
        fullest = db.execute("SELECT arg_max(ticker, n_live) FROM snapshots").fetchone()[0]
    content = content_of(write(database, max_tickers=2).path)
    assert [ticker["name"] for ticker in content["tickers"]] == ["XSP", fullest]
    assert content["failures"]["total"] == 1  # and not the thin name


def test_the_table_sorts_and_searches_every_name(browser, database):
    with visiting(browser, write(database, max_tickers=2).path, phone=True) as visit:
        visit.tab("Names")
        assert "2 of the 4 that have a mark" in visit.text("#names-summary")
        rows = {row[0]: row for row in visit.rows("names-table")}
        assert (rows["DJX"][-1], rows["SPX"][-1], rows["NDX"][-1]) == ("thin", "no surface", "")
        before, now = (100 * heston_implied_vol(params(vol), 0, 30 / 365) for vol in VOLS["NDX"])
        assert [*map(number, rows["NDX"][1:3])] == pytest.approx([now, now - before], abs=0.2)

        def order(key):
            visit.press(f"#names-by-{key}", "Enter")
            return [row[0] for row in visit.rows("names-table")]

        assert order("vol")[:4] == ["RUT", "NDX", "XSP", "XND"]  # whose vol is of an earlier day
        assert order("vol_change")[:3] == ["RUT", "XSP", "NDX"]
        assert order("vol_change")[:3] == ["NDX", "XSP", "RUT"]
        for key, column in ("skew", 3), ("skew_change", 4):
            order(key)
            figures = [number(row[column]) for row in visit.rows("names-table")[:3]]
            assert figures == sorted(figures, reverse=True) and figures[0] > figures[2]
        visit.page.fill("#names-search", " x")
        assert visit.text("#names-count") == "2 of 2 names"
        visit.check("#names-group [value=whole]"), visit.page.fill("#names-search", "")
        assert len(visit.rows("names-table")) == 4 and visit.sticks_out() == 0
