"""A book of trades through a day with no fair surface, a failed snapshot and a split."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest

from tests.ingest.inbox import runner_in
from tests.ingest.synthetic import make_chain, relabelled, true_spot, with_quotes, zeroed
from tests.report.dashboard.stores import marked, write
from tests.report.dashboard.visit import number, visiting
from vol_assets.book.trades import read_trades
from vol_assets.pipeline.book import value_days
from vol_assets.pipeline.book_versions import record_trades
from vol_assets.pipeline.exotics import value_products
from vol_assets.pipeline.products import record_products
from vol_assets.report.page import Table, write_page
from vol_assets.store.database import Database, query

THU, FRI, MON, TUE = DAYS = [date(2025, 3, day) for day in (6, 7, 10, 11)]
SPX_PUT, IBM_CALL = "SPX250919P00480000", "IBM250516C00520000"
TRADES = f"""date,symbol,quantity,price,fees
{THU},IBM,100000,500,1
{THU},{SPX_PUT},-3000,20,2
{FRI},/ESM5,1,5700,2
{MON},{IBM_CALL},2000,9,2
"""
NAME = "<img src=x> & put"
PRODUCTS = f"""
["{NAME}"]
ticker = "IBM"
quantity = -300
kind = "vanilla"
start = {FRI}
expiry = 2025-06-20
strike = 500
is_call = false
[typo]
kind = "<b>barier</b>"
"""
# The text of every cell that shows only in part beside the first column, or overflows its box.
CUT_CELLS = """(box) => {
    const left = box.querySelector("th").getBoundingClientRect().right;
    const { right } = box.getBoundingClientRect();
    return [...box.querySelectorAll("td + td")].filter((cell) => {
        const text = document.createRange();
        text.selectNodeContents(cell);
        const own = text.getBoundingClientRect();
        const crosses = (edge) => own.left < edge - 1 && own.right > edge + 1;
        return !cell.querySelector("p") && (crosses(left) || crosses(right));
    }).map((cell) => cell.innerText);
}"""


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """SPX has no fair surface on Friday and no mark on Monday. IBM splits in two on Tuesday."""
    folder, monday = tmp_path_factory.mktemp("book"), make_chain(MON, "IBM")
    halved = monday.quotes.assign(**{n: monday.quotes[n] / 2 for n in ("strike", "bid", "ask")})
    ibm = [
        *(make_chain(day, "IBM") for day in (THU, FRI)),
        monday,
        relabelled(with_quotes(monday, halved), TUE),
    ]
    spx = [make_chain(day, "SPX") for day in (THU, FRI, TUE)]
    database = marked(folder, [*ibm, *spx, zeroed(make_chain(MON, "SPX"))])
    (path := folder / "trades.csv").write_text(TRADES)
    with runner_in(folder) as runner:
        db = runner.db
        for table in "fair_fits", "fair_metrics":
            db.execute(f"DELETE FROM {table} WHERE ticker = 'SPX' AND trade_date = ?", [FRI])
        record_trades(runner, read_trades(path))
        value_days(runner)
        (path := folder / "products.toml").write_text(PRODUCTS)
        record_products(runner, path)
        value_products(runner)
        # Four days are too few for a VaR, and too plain for events.
        db.execute(
            "UPDATE book_risk SET value_at_risk = 1234, expected_shortfall = 5678, problem = NULL "
            "WHERE level = 0.95"
        )
        db.execute("DELETE FROM fit_events")
        db.execute(
            """
            INSERT INTO fit_events BY NAME
            SELECT calibration_id, n AS rank, trade_date AS after_date,
                   trade_date + n::INT AS by_expiry, 0.1234 AS implied_move, 1.234 AS vol,
                   1.012 AS vol_without, true AS is_earnings
            FROM heston_pp_timeseries, range(1, 13) ranks(n)
            """
        )
    return database


@pytest.fixture(scope="module")
def desktop(browser, database):
    with visiting(browser, write(database).path) as visit:
        yield visit


@pytest.fixture(scope="module")
def phone(browser, database):
    with visiting(browser, write(database).path, phone=True) as visit:
        yield visit


def at(visit, address):
    visit.page.goto(f"{visit.url}#/{address}")
    visit.settle()
    assert not {"NaN", "null", "undefined", "false"} & set(visit.text("main").split())
    return visit


def stored(database, table, day):
    with database.read() as db:
        return query(db, f"FROM {table} WHERE trade_date = ?", day)


def amounts(visit, table):
    return {name: [number(cell) for cell in cells] for name, *cells in visit.rows(table)}


def to_the_dollar(values):
    return pytest.approx(values, abs=0.51)


def test_the_causes_add_up_to_the_pnl_and_the_total_to_cash_and_value(desktop, database):
    total = stored(database, "book_totals", MON).iloc[0]
    causes = at(desktop, f"book?day={MON}").trace("causes")
    shown = dict(zip(causes["y"], causes["x"], strict=True))
    assert shown.pop("P&L") == pytest.approx(sum(shown.values())) == total.pnl
    assert shown["trades"] == total.trade_pnl != 0 and shown["dividends"] == 0

    at(desktop, "book")
    cash = -100_000 * 500 - 1 + 3000 * 100 * 20 - 2 - 2000 * 100 * 9 - 2
    assert desktop.figure("cash") == cash
    assert desktop.figure("total_pnl") == pytest.approx(cash + desktop.figure("value"), abs=1)


def test_the_exotics_are_listed_with_or_without_a_book(desktop, database, browser, tmp_path):
    assert not at(desktop, f"book?day={THU}").page.is_visible("#exotics")
    row = stored(database, "exotic_values", MON).iloc[0]
    ((name, value, pnl, *_, delta, _, _, _),) = at(desktop, f"book?day={MON}").rows("exotics")
    assert name == NAME and desktop.page.is_visible("#positions")
    assert [*map(number, (value, pnl, delta))] == to_the_dollar([row.value, row.pnl, row.delta])

    shutil.copy(database.path, (alone := Database.in_folder(tmp_path)).path)
    with alone.write() as db:
        db.execute("DELETE FROM book_values; DELETE FROM book_pnl")
    with visiting(browser, write(alone, max_positions=3).path, phone=True) as visit:
        notes = at(visit, "book").text("#exotics-notes")
        assert f"{NAME}: has terms from before the split" in notes and "<b>barier</b>" in notes
        assert visit.text("#day").split() == [str(TUE), str(MON)]
        assert not visit.page.is_visible("#positions") and visit.sticks_out() == 0


def test_vega_by_tenor_and_the_shocks_to_the_surface(desktop, database):
    at(desktop, f"book?day={TUE}")
    vega = stored(database, "book_values", TUE).groupby("ticker").vega.sum()
    assert amounts(desktop, "vega") == {
        "Book": to_the_dollar([0, vega["IBM"], 0, vega["SPX"], 0]),
        "SPX": to_the_dollar([0, 0, 0, vega["SPX"], 0]),
        "IBM": to_the_dollar([0, vega["IBM"], 0, 0, 0]),
    }
    shocks = stored(database, "book_shocks", TUE).groupby(["shock", "size"]).pnl.sum()
    assert amounts(desktop, "surface-shocks") == {
        name: to_the_dollar(list(shocks[name])) for name in ("skew", "term")
    }


def test_the_var_has_its_breaches_or_says_that_the_days_are_too_few(desktop, database):
    with database.read() as db:
        days, breaches = db.execute("SELECT days, breaches FROM book_breaches").fetchone()
    assert at(desktop, f"book?day={MON}").rows("risk") == [
        ["Value at risk", "$1,234", "–"],
        ["Expected shortfall", "$5,678", "–"],
        ["Days tested", str(days), "0"],
        ["Breaches", str(breaches), "–"],
        ["Breaches expected", f"{0.05 * days:.1f}", "–"],
    ]
    assert desktop.text("#risk-basis").startswith(f"loss by {TUE}")
    assert desktop.text("#risk-problems").startswith("No 99% VaR: it takes 99 days' moves")


def test_each_position_without_a_pnl_is_named_with_its_own_cause(desktop, database):
    lacking = stored(database, "book_pnl", MON).dropna(subset="problem")
    assert set(lacking.symbol) == {SPX_PUT, "/ESM5"} and lacking.problem.is_unique
    listed = at(desktop, f"book?day={MON}").page.locator("#pnl-missing li").all_inner_texts()
    assert sorted(listed) == sorted(lacking.symbol + ": " + lacking.problem)
    assert at(desktop, f"book?day={THU}").page.is_hidden("#pnl-missing")


def test_the_pnl_says_from_which_day_it_runs(desktop):
    def since():
        return {row[0]: row[3] for row in desktop.rows("positions")}

    assert f"since {FRI}, without 2 positions" in at(desktop, f"book?day={MON}").text("#book")
    assert since() == {"IBM": str(FRI), IBM_CALL: "the fill", SPX_PUT: "–", "/ESM5": "–"}
    assert f"since {THU} to {MON}, by position" in at(desktop, f"book?day={TUE}").text("#book")
    assert (since()["IBM"], since()[SPX_PUT]) == (str(MON), str(THU))


def test_the_books_days_are_not_a_tickers(desktop, database):
    page = at(desktop, f"book?ticker=SPX&day={FRI}").page
    assert page.locator("#day option").all_inner_texts() == [str(day) for day in DAYS[::-1]]
    desktop.press("#later", "Enter")
    assert desktop.figure("value") == to_the_dollar(stored(database, "book_totals", MON).value[0])
    assert page.is_hidden("#not-held") and page.is_hidden("#ticker")
    notice = at(desktop, "book?day=2025-03-09").text("#not-held")
    assert notice.endswith(f"the book on 2025-03-09, and shows the book on {FRI}.")


def test_a_book_needs_no_heston_mark(browser, database, tmp_path):
    shutil.copy(database.path, tmp_path)
    with (unmarked := Database.in_folder(tmp_path)).write() as db:
        db.execute("DELETE FROM param_timeseries")
    with visiting(browser, write(unmarked).path) as visit:
        assert visit.page.is_visible("#no-marks")
        visit.tab("Book")
        visit.press("#earlier", "Enter")
        assert visit.figure("pnl") == to_the_dollar(stored(database, "book_totals", MON).pnl[0])


@pytest.mark.parametrize("tab", ["market", "residuals"])
def test_changing_the_ticker_keeps_the_day_or_says_why_not(desktop, tab):
    at(desktop, f"{tab}?ticker=IBM&day={MON}").select("#ticker", label="SPX")
    assert desktop.text("#not-held").endswith(f"of SPX on {MON}, and shows SPX on {FRI}.")
    desktop.select("#ticker", label="IBM")
    assert desktop.text("#day option:checked") == str(MON) and desktop.page.is_hidden("#not-held")


def test_a_failed_snapshot_is_listed_with_its_cause(desktop, database):
    (reason,) = stored(database, "day_errors", MON).reason
    at(desktop, "market?ticker=SPX")
    assert desktop.text("#failures") == f"1 snapshot gave no mark, the latest being SPX on {MON}."
    assert desktop.page.text_content("#failures li") == reason
    assert str(MON) not in desktop.text("#day")


def test_a_day_with_no_fair_surface_has_the_other_fits_and_no_value(desktop):
    page = at(desktop, f"market?ticker=SPX&day={FRI}").page
    assert page.is_visible("#no-fair") and page.is_hidden("#density")
    assert desktop.trace("smiles-0", "Heston++") and not desktop.trace("smiles-0", "Fair surface")
    desktop.tab("Book")
    assert f"{SPX_PUT}: " in desktop.text("#book-missing")
    assert [row[1] for row in desktop.rows("positions") if row[0] == SPX_PUT] == ["–"]


def test_a_split_is_no_fall_and_no_loss(desktop):
    at(desktop, "market?ticker=IBM")
    assert abs(number(desktop.text("[data-figure=spot] + .change"))) < 0.1
    halves = [true_spot(day) / 2 for day in (THU, FRI, MON, MON)]
    assert desktop.trace("history-spot")["y"] == pytest.approx(halves, rel=2e-3)
    desktop.tab("Book")
    (shares,) = (row for row in desktop.rows("positions") if row[0] == "IBM")
    value, pnl, quantity = (number(shares[column]) for column in (1, 2, 4))
    assert quantity == 200_000 and abs(pnl) < 1e-3 * value and "split" in shares[-1]


def test_zooming_into_a_weekend_shows_the_days_on_either_side(desktop):
    page = at(desktop, "book").page
    weekend = {"xaxis.range[0]": "2025-03-08 03:00", "xaxis.range[1]": "2025-03-09 20:00"}
    page.locator("#book-history-value").evaluate("(p, to) => void Plotly.relayout(p, to)", weekend)
    page.wait_for_function(
        "() => document.getElementById('book-history-value').data[0].x.length < 4"
    )
    desktop.settle()
    assert page.locator("#book-history .plot:visible").count() == 6
    assert desktop.trace("book-history-value")["x"] == [str(FRI), str(MON)]


def test_skew_is_the_call_less_the_put_on_every_tab(desktop):
    assert at(desktop, "market?ticker=IBM").figure("skew_30") < 0
    assert at(desktop, "surface?ticker=IBM").figure("skew") < 0


def test_the_events_table_is_whole_at_either_width(desktop, phone):
    for visit in desktop, phone:
        assert len(at(visit, "market?ticker=IBM").rows("events")) == 12
        card, table = (visit.page.locator(n).bounding_box() for n in ("#events-card", "#events"))
        for start, size in ("x", "width"), ("y", "height"):
            assert table[start] + table[size] < card[start] + card[size]


def assert_scrolls_by_whole_columns(visit, selector):
    box = visit.page.locator(selector)
    first = box.locator("td").first
    place = first.bounding_box()["x"]
    for left in 0, 130, 290, 5000:
        box.evaluate("(box, left) => box.scrollTo({ left })", left)
        assert box.evaluate(CUT_CELLS) == [] and first.bounding_box()["x"] == place
    assert box.evaluate("(box) => box.scrollLeft") > 290 and visit.sticks_out() <= 0


def test_a_phone_keeps_the_symbol_in_view_and_cuts_no_figure(phone):
    page = at(phone, "book").page
    headings = page.locator("#positions th")
    assert headings.all_inner_texts()[:3] == ["symbol", "value", "P&L"]
    pnl = headings.nth(2).bounding_box()
    assert pnl["x"] + pnl["width"] < 360
    assert_scrolls_by_whole_columns(phone, ".scrolls:has(#positions)")
    others = page.locator("#book :is(.figures dd, .scrolls:not(.wide), .card)")
    assert others.evaluate_all("(all) => all.filter((x) => x.scrollWidth > x.clientWidth)") == []


def test_a_reports_table_does_likewise(browser, tmp_path):
    frame = pd.DataFrame(np.full((2, 7), -1234567.8), columns=list("abcdefg"))
    columns = {name: (f"The mean of {name}", "{:,.1f}") for name in frame}
    table = Table(frame.assign(hedger="Minimum-variance delta"), {"hedger": ("", "{}")} | columns)
    with visiting(browser, write_page(tmp_path / "r.html", "Report", [table]), phone=True) as visit:
        assert_scrolls_by_whole_columns(visit, ".table")
