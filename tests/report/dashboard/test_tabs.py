"""Every tab of an ordinary page, used as a reader would, with its numbers checked in Python."""

import dataclasses
import json
import re
from datetime import date

import numpy as np
import pytest

from tests.ingest.servers import new_york
from tests.ingest.synthetic import make_chain
from tests.report.dashboard.stores import marked, write
from tests.report.dashboard.visit import number, visiting
from vol_assets.market.calendar import trading_days
from vol_assets.market.demo import STRESSED, simulate_market
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import PARAM_NAMES, HestonParams, as_params
from vol_assets.store.database import query
from vol_assets.store.fair import read_fair_surface
from vol_assets.store.marks import read_implied_vols, read_marks
from vol_assets.surrogate.domain import DOMAIN
from vol_assets.surrogate.model import Surrogate

DAYS = trading_days(date(2025, 2, 3), date(2025, 3, 12))
TABS = ["Market", "Names", "Book", "Surface", "Residuals", "Speed", "Regimes"]
BOOK = "symbol,quantity\nXSP,100\nXSP251219P00480000,-3\nXSP251219C00520000,2\n<b>junk,1\n"
DIGITS = {"kappa": 2, "theta": 4, "xi": 3, "rho": 3, "v0": 4}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """XSP turns stressed for its last three days."""
    calm = [make_chain(day, params=HestonParams(2.5, 0.045, 0.8, -0.65, 0.02)) for day in DAYS[:-3]]
    stressed = [
        make_chain(day, params=dataclasses.replace(STRESSED, v0=0.1 + 0.01 * i))
        for i, day in enumerate(DAYS[-3:])
    ]
    chains = [*calm, *stressed, make_chain(DAYS[0], "SPX")]
    return marked(tmp_path_factory.mktemp("tabs"), chains, book=BOOK)


@pytest.fixture(scope="module")
def marks(database):
    with database.read() as db:
        return read_marks(db, "XSP")


@pytest.fixture
def visit(opened):
    """The page, on the Market tab, at its latest mark."""
    opened.page.goto(f"{opened.url}#/market")
    opened.settle()
    yield opened
    assert opened.problems == []


@pytest.fixture
def flat(browser, database):
    """A visit of its own, without WebGL, for a test that loads the page again and again."""
    with visiting(browser, write(database).path) as visit:
        yield visit


def stored_quotes(database, mark):
    with database.read() as db:
        return read_implied_vols(db, mark.ticker, mark.trade_date)


def table(database, source):
    with database.read() as db:
        return query(db, f"FROM {source} ORDER BY trade_date")


def rounds(value, digits):
    return pytest.approx(value, abs=0.51 * 10**-digits)


def assert_shows(visit, mark):
    for name, digits in DIGITS.items():
        assert visit.figure(name) == rounds(mark[name], digits)
    assert visit.figure("rmse") == rounds(mark.rmse_bp, 1)


def grid_vols(pricer, params, trace):
    """What Python gives on a surface's grid: strikes over the forward, and root maturities."""
    return pricer(params, np.log(trace["x"]), np.square(trace["y"])[:, None])


def test_tabs_follow_the_keyboard(visit):
    page = visit.page
    assert page.get_by_role("tab").all_inner_texts() == TABS
    steps = [("ArrowLeft", 6), ("ArrowRight", 0), ("ArrowRight", 1), ("End", 6), ("Home", 0)]
    page.focus("#tab-market")
    for key, index in steps:
        page.keyboard.press(key)
        assert visit.text(":focus") == visit.text("[aria-selected=true]") == TABS[index]
        assert page.get_by_role("tabpanel").get_attribute("id") == TABS[index].lower()
    page.keyboard.press("Tab")
    assert page.get_attribute(":focus", "id") == "ticker"


def test_market_shows_the_latest_mark_and_its_origin(visit, database, marks):
    mark = marks.iloc[-1]
    assert_shows(visit, mark)
    assert number(visit.text("#mark-figures .change >> nth=0")) == rounds(
        marks.v0.diff().iloc[-1], 4
    )
    assert visit.badges()[1:] == ["Regime: stressed"]
    assert "Nothing is left out" in visit.text("#left-out")
    rows = [row.split("\t") for row in visit.page.locator("#dropped tr").all_inner_texts()]
    with database.read() as db:
        sql = "SELECT dropped FROM surfaces WHERE ticker = 'XSP' AND trade_date = ?"
        dropped = json.loads(query(db, sql, DAYS[-1])["dropped"][0])
    assert {reason.replace(" ", "_"): number(count) for reason, count, _ in rows} == dropped


def test_market_leads_with_the_market(visit, database, marks):
    month = table(database, "vol_metrics WHERE ticker = 'XSP' AND tenor_days = 30")
    assert visit.figure("vol_30") == rounds(100 * month.atm_vol.iloc[-1], 2)
    assert visit.figure("skew_30") == rounds(100 * month.risk_reversal_25.iloc[-1], 2)
    assert visit.figure("spot") == rounds(marks.spot.iloc[-1], 2)
    change = number(visit.text("[data-figure=vol_30] + .change"))
    assert change == rounds(100 * month.atm_vol.diff().iloc[-1], 2)
    assert visit.trace("history-vol", "30-day")["y"] == pytest.approx(list(month.atm_vol))
    realised = list(marks.realised_vol.dropna())
    assert realised and visit.trace("history-vol", "realised")["y"] == pytest.approx(realised)
    assert ("implied spots" in visit.text("#market-figures")) == marks.realised_from_implied.iloc[
        -1
    ]
    shapes = visit.page.locator("#history-spot").evaluate("(plot) => plot.layout.shapes")
    assert (shapes[0]["x0"], shapes[0]["x1"]) == ("2025-03-09T12:00", "2025-03-12T12:00")


def test_a_smile_has_the_quotes_three_fits_and_the_day_before(visit, database, marks):
    mark = marks.iloc[-1]
    quotes = stored_quotes(database, mark)
    visit.select("#smiles select >> nth=0", index=2)
    smile = quotes[quotes["maturity"] == quotes["maturity"].unique()[2]]
    k, (maturity, expiry) = smile.log_moneyness, smile.iloc[0][["maturity", "expiry"]]
    mids, band = visit.trace("smiles-0", "mid"), visit.trace("smiles-0")
    assert mids["x"] == pytest.approx(list(smile["strike"]))
    assert mids["y"] == pytest.approx(list(smile["implied_vol"]))
    assert band["y"][:-1] == pytest.approx([*smile["ask_vol"], *smile["bid_vol"][::-1]], abs=1e-5)

    plus = table(database, "heston_pp_timeseries WHERE ticker = 'XSP'").iloc[-1]
    phi = plus.displacement[list(plus.maturities).index(maturity)]
    with database.read() as db:
        fair, earlier = (read_fair_surface(db, "XSP", day) for day in (DAYS[-1], DAYS[-2]))
    before = stored_quotes(database, marks.iloc[-2])
    before = before[before["expiry"] == expiry]
    for name, vols in {
        "Heston": heston_implied_vol(as_params(mark), k, maturity),
        "Heston++": heston_implied_vol(
            HestonParams.from_array(plus), k, maturity, displacement=phi
        ),
        "Fair surface": fair.implied_vol(k, maturity),
        "day before": earlier.implied_vol(before.log_moneyness, before.maturity),
    }.items():
        assert visit.trace("smiles-0", name)["y"] == pytest.approx(vols, abs=1e-5), name
    term = visit.trace("term", "Fair surface")
    assert term["y"] == pytest.approx(fair.implied_vol(0, quotes["maturity"].unique()))

    # A density's area between two strikes is the rise in the slope of the put's price.
    visit.select("#density-expiry select", index=2)
    density = visit.trace("density")
    ends = np.array(density["x"])[[0, -1]]
    puts = [fair.european_price(ends + step, maturity, False) for step in (-0.01, 0.01)]
    mass = np.diff((puts[1] - puts[0]) / 0.02 / fair.discount(maturity))[0]
    assert np.trapezoid(density["y"], density["x"]) == pytest.approx(mass, abs=2e-3)


def test_errors_come_worst_first_and_a_cell_opens_its_smile(visit, database, marks):
    where = f"ticker = 'XSP' AND trade_date = '{DAYS[-1]}' AND model = 'heston'"
    stored = table(database, f"expiry_errors WHERE {where}").sort_values("rmse_bp", ascending=False)
    visit.check("#errors-model [value=heston]")
    shown = visit.rows("expiry-errors")
    assert [row[0] for row in shown] == [str(expiry) for expiry in stored.expiry]
    assert [number(row[2]) for row in shown] == rounds(list(stored.rmse_bp), 0.9)
    assert [number(row[3]) for row in shown] == rounds(list(stored.bias_bp), 0.9)

    visit.page.locator("#misfit .nsewdrag").hover(position={"x": 120, "y": 150})
    label = visit.page.text_content("#misfit .hovertext")
    expiry, strike, error = re.fullmatch(r"(.{10}), ([\d.,]+) put(.*) bp", label).groups()
    quotes = stored_quotes(database, marks.iloc[-1])
    (quote,) = quotes[
        (quotes.expiry.astype(str) == expiry) & (quotes.strike == number(strike))
    ].itertuples()
    fit = heston_implied_vol(as_params(marks.iloc[-1]), quote.log_moneyness, quote.maturity)
    assert number(error) == rounds(1e4 * (fit - quote.implied_vol), 0.9)
    visit.page.mouse.down()
    visit.page.mouse.up()
    visit.settle()
    assert visit.text(".opened option:checked").startswith(expiry)
    assert visit.text(".opened figcaption span") == f"strike {strike}"
    assert 0 < visit.page.locator(".opened").bounding_box()["y"] < 600


def test_each_models_history_has_its_bands(visit, database, marks):
    plus = table(database, "heston_pp_timeseries WHERE ticker = 'XSP'")
    for model, fits in ("heston_pp", plus), ("heston", marks):
        visit.check(f"#parameters-model [value={model}]")
        assert_shows(visit, fits.iloc[-1])
        assert visit.trace("parameters-v0", "mark")["y"] == pytest.approx(list(fits.v0**0.5))
        tops = visit.trace("parameters-xi")["y"][: len(fits)]
        assert tops == pytest.approx(list(fits.xi + 2 * fits.xi_se))


def test_back_forward_and_reload_keep_pickers_and_numbers_together(flat, database, marks):
    visit, page = flat, flat.page

    def assert_at(mark):
        visit.settle()
        assert visit.text("#ticker option:checked") == mark.ticker
        assert visit.text("#day option:checked") == str(mark.trade_date)
        if page.is_visible("#market"):
            assert_shows(visit, mark)
        else:
            assert number(visit.text("#surface-v0-value")) == rounds(mark.v0, 4)
            position = 200 * np.log(mark.v0 / DOMAIN.v0[0]) / np.log(DOMAIN.v0[1] / DOMAIN.v0[0])
            assert float(page.input_value("#surface-v0")) == rounds(position, 0)

    def leave_and_return():
        page.goto("about:blank")
        page.go_back()
        visit.settle()

    with database.read() as db:
        spx = read_marks(db, "SPX").iloc[0]
    visit.select("#day", label=str(DAYS[3]))
    assert page.url.endswith(f"#/market?ticker=XSP&day={DAYS[3]}")
    visit.select("#ticker", label="SPX")
    for move, mark in (page.go_back, marks.iloc[3]), (page.go_forward, spx):
        move()
        assert_at(mark)
    leave_and_return()
    assert_at(spx)
    page.go_back()
    page.reload()
    assert_at(marks.iloc[3])

    visit.tab("Surface")
    visit.press("#surface-v0", "End")
    visit.check("#surface-view [value=exact]")
    leave_and_return()
    assert_at(marks.iloc[3])
    assert visit.text("#surface-view label:has(:checked)") == "Surrogate"
    assert visit.text("#surface-title").endswith("from the network")

    page.goto(f"{visit.url}#/market?ticker=XSP&day=2025-02-09")  # a Sunday
    assert_at(marks.iloc[4])
    assert visit.text("#not-held").endswith("XSP on 2025-02-09, and shows XSP on 2025-02-07.")


def test_stepping_a_day_keeps_the_chosen_expiries(visit):
    def expiries():
        return [
            text[:10] for text in visit.page.locator("#smiles option:checked").all_inner_texts()
        ]

    visit.select(
        "#smiles select >> nth=0", index=visit.page.locator("#smiles option").count() // 6 - 2
    )
    chosen = expiries()
    visit.press("#earlier", "Enter")
    assert expiries()[: len(chosen)] == chosen  # that day lists one more
    visit.press("#day", "End")
    visit.press("#day", "Home")
    assert expiries()[0] == chosen[0]


def test_the_book_adds_up_and_says_what_it_lacks(visit, database):
    visit.tab("Book")
    visit.press("#earlier", "Enter")
    day = f"WHERE trade_date = '{DAYS[-2]}'"
    held, earned = table(database, f"book_values {day}"), table(database, f"book_pnl {day}")
    for name in "value", "delta", "gamma", "vega", "theta":
        assert visit.figure(name) == rounds(held[name].sum(), 0)
    assert visit.figure("pnl") == rounds(earned.pnl.sum(), 0)
    *causes, whole = visit.trace("causes")["x"]
    assert sum(causes) == pytest.approx(whole) == earned.pnl.sum()
    assert "lack 1 position: <b>junk" in visit.text("#book-missing")
    held, rows = held.sort_values("line"), visit.rows("positions")
    assert [row[0] for row in rows] == list(held.symbol)
    assert [number(row[1]) for row in rows[:3]] == rounds(list(held.value[:3]), 0)
    assert held.problem.iloc[-1] in rows[-1][-1]

    visit.check("#shocks-sticky [value=delta]")
    shocks = table(database, f"book_scenarios {day} AND sticky = 'delta'")
    grid = shocks.pivot(index="spot_shock", columns="vol_shock", values="pnl").to_numpy()[::-1]
    assert np.array([list(map(number, row[1:])) for row in visit.rows("shocks")]) == rounds(grid, 0)


def test_choosing_a_day_or_ticker(visit, database, marks):
    visit.press("#earlier", "Enter")
    assert_shows(visit, marks.iloc[-2])
    visit.press("#day", "End")
    assert_shows(visit, marks.iloc[0])
    visit.press("#earlier", "Enter")
    assert visit.text("#day option:checked") == str(DAYS[0])

    point = visit.page.locator("#history-skew .point").nth(len(DAYS) - 1)
    point.click(force=True)
    visit.settle()
    assert visit.text("#day option:checked") == str(DAYS[-1])

    visit.press("#ticker", "End")
    with database.read() as db:
        assert_shows(visit, read_marks(db, "SPX").iloc[0])


def test_zooming_one_history_zooms_all(visit):
    def ranges():
        plots = visit.page.locator("#history .plot")
        return {
            tuple(r) for r in plots.evaluate_all("(all) => all.map((p) => p.layout.xaxis.range)")
        }

    whole, area, mouse = ranges(), visit.page.locator("#history-spot .nsewdrag"), visit.page.mouse
    area.hover(position={"x": 20, "y": 50})
    mouse.down()
    mouse.move(area.bounding_box()["x"] + 150, area.bounding_box()["y"] + 50, steps=3)
    mouse.up()
    visit.settle()
    assert len(ranges()) == 1 and ranges() != whole
    visit.press("#history-spans button:last-child", "Enter")
    assert ranges() == whole


def test_the_surface_starts_at_the_mark_and_follows_the_sliders(visit, database, marks):
    mark = marks.iloc[-1]
    visit.tab("Surface")
    for name, digits in DIGITS.items():
        assert number(visit.text(f"#surface-{name}-value")) == rounds(mark[name], digits)
    assert visit.figure("rmse") == pytest.approx(mark.rmse_bp, abs=0.3)
    assert visit.trace("surface-plot")["type"] == "surface"

    keys = {"kappa": "Home", "theta": "End", "xi": "Home", "rho": "End", "v0": "Home"}
    for name, key in keys.items():
        visit.page.press(f"#surface-{name}", key)
    visit.press("#surface-v0", "PageUp", "ArrowRight")  # 21 steps of 200
    moved = HestonParams.from_array(DOMAIN.from_unit(np.array([[0, 1, 0, 1, 0.105, 0]]))[0, :5])
    trace = visit.trace("surface-plot")
    network = grid_vols(Surrogate.load().implied_vol, moved, trace)
    np.testing.assert_allclose(trace["z"], network, rtol=2e-5)
    assert visit.figure("year") == rounds(100 * Surrogate.load().implied_vol(moved, 0, 1), 2)

    visit.press("#surface-view :checked", "ArrowRight")
    exact = grid_vols(heston_implied_vol, moved, trace)
    np.testing.assert_allclose(visit.trace("surface-plot")["z"], exact, atol=1e-7)
    quotes = stored_quotes(database, mark)
    misfit = heston_implied_vol(moved, quotes.log_moneyness, quotes.maturity) - quotes.implied_vol
    assert visit.figure("rmse") == rounds(1e4 * np.sqrt(np.mean(misfit**2)), 1)

    visit.press("#surface-view :checked", "ArrowRight")
    difference = np.array(visit.trace("surface-plot")["z"])
    assert np.nan_to_num(difference) == pytest.approx(1e4 * (network - exact), abs=0.02)
    blank = np.isnan(difference).sum()
    assert blank and visit.text("#surface-cover").startswith(f"{blank} of 1,288 points lie outside")

    visit.press("#surface-view :checked", "ArrowRight")
    visit.press("#surface-reset", "Enter")
    assert visit.figure("rmse") == pytest.approx(mark.rmse_bp, abs=0.3)


def test_the_surface_moves_during_a_drag_and_keeps_its_camera(visit):
    visit.tab("Surface")
    plot, mouse = visit.page.locator("#surface-plot"), visit.page.mouse

    def eye():
        return plot.evaluate("(plot) => plot._fullLayout.scene._scene.getCamera().eye")

    def grab_and_move(target, pixels):
        box = target.bounding_box()
        target.hover()
        mouse.down()
        mouse.move(box["x"] + box["width"] / 2 + pixels, box["y"] + box["height"] / 2, steps=2)
        visit.settle()

    before, first_eye = visit.figure("month"), eye()
    grab_and_move(plot, 80)
    mouse.up()
    turned = eye()
    grab_and_move(visit.page.locator("#surface-v0"), 100)
    assert visit.figure("month") > 2 * before
    mouse.up()
    assert eye() == pytest.approx(turned, abs=0.01)
    assert turned != pytest.approx(first_eye, abs=0.1)


def test_residuals_are_the_surrogate_less_the_exact_pricer(visit, marks):
    visit.tab("Residuals")
    visit.press("#residuals-reset", "Enter")
    visit.press("#residuals-rho", "Home")
    params = dataclasses.replace(as_params(marks.iloc[-1]), rho=DOMAIN.rho[0])
    trace = visit.trace("residuals-map")
    network = grid_vols(Surrogate.load().implied_vol, params, trace)
    expected = 1e4 * (network - grid_vols(heston_implied_vol, params, trace))
    np.testing.assert_allclose(np.nan_to_num(trace["z"]), expected, atol=0.02)
    assert visit.figure("wings") == pytest.approx(np.abs(expected).max(), rel=0.01, abs=0.02)
    assert 0 < visit.figure("mean") < visit.figure("p99") <= visit.figure("largest")
    smile = visit.trace("residuals-smiles", "6 months")
    assert smile["y"] == pytest.approx(
        heston_implied_vol(params, np.log(smile["x"]), 0.5), abs=1e-6
    )

    visit.page.get_by_role("radio", name="Standard deviations").check()
    visit.settle()
    assert visit.text("#residuals-cover") == "The network covers all 1,288 points."
    visit.check("#residuals [value=strike]")
    assert visit.page.text_content("#surface-rho-value") == "−0.980"


def test_speed_scores_thirty_surfaces(visit):
    def table():
        rows = visit.page.locator("#speed-table tbody tr").all_inner_texts()
        return np.array([[number(cell) for cell in row.split("\t")] for row in rows])

    visit.tab("Speed")
    first = table()
    index, v0, theta, kappa, xi, rho, surrogate_ms, exact_ms, mean, largest = first.T
    assert list(index) == list(range(1, 31))
    assert DOMAIN.contains(np.column_stack([kappa, theta, xi, rho, v0, np.ones(30)])).all()
    assert visit.figure("surrogate") == pytest.approx(np.median(surrogate_ms), rel=0.06)
    assert visit.figure("exact") == pytest.approx(np.median(exact_ms), rel=0.06)
    assert visit.figure("mean") == rounds(mean.mean(), 2.7)
    assert 0 < visit.figure("mean") < 0.5
    assert visit.figure("largest") == pytest.approx(largest.max(), rel=0.01)
    assert "over 72,000 vols" in visit.text("#speed-figures")
    visit.press("#speed-run", "Enter")
    assert table().shape == first.shape and (table()[:, 1:6] != first[:, 1:6]).mean() > 0.9


def test_regimes_recovers_the_demos_market(visit):
    truth = np.array([day.params.to_array() for day in simulate_market()])

    def plotted(name):
        return np.array([visit.trace(f"regimes-plots-{p}", name)["y"] for p in PARAM_NAMES]).T

    visit.tab("Regimes")
    assert visit.text("#regimes-status") == "Fitted 60 of 60 days"
    np.testing.assert_allclose(plotted("true"), truth)
    misses = np.abs(plotted("fitted") / truth - 1)
    assert misses.max() < 0.1
    assert visit.figure("miss") == rounds(100 * np.median(misses), 2)
    assert visit.figure("break") == rounds(100 * misses[40].max(), 2)
    assert visit.figure("rmse") == pytest.approx(10 * (1 - 5 / 112) ** 0.5, abs=0.4)

    visit.page.press("#noise", "Home")
    visit.press("#regimes-engine :checked", "ArrowRight")
    np.testing.assert_allclose(plotted("fitted"), truth, rtol=1e-6)


def test_a_phone_holds_every_tab_and_scrolling_never_changes_the_day(browser, database):
    widths = "(all) => all.map((p) => p.querySelector('.main-svg').clientWidth - p.clientWidth)"
    with visiting(browser, write(database).path, phone=True) as visit:
        visit.swipe_up("#history-vol .nsewdrag")
        assert visit.text("#day option:checked") == str(DAYS[-1])
        visit.page.tap("#history-vol .nsewdrag")
        visit.settle()
        assert visit.text("#day option:checked") != str(DAYS[-1])
        for name in TABS:
            visit.tab(name)
            assert visit.sticks_out() <= 0, name
            plots = visit.page.locator(".plot:visible")
            assert set(plots.evaluate_all(widths)) <= {-1, 0, 1}, name


def test_the_age_is_that_of_the_moment_of_reading(visit):
    ages = {
        new_york(DAYS[-1], 21): "Today's mark",
        new_york(date(2025, 3, 13), 15): "1 day old",
        new_york(date(2025, 3, 13), 17): "1 day old: a later session has closed",
        new_york(date(2025, 4, 11), 9): "30 days old: a later session has closed",
    }
    for now, age in ages.items():
        visit.page.evaluate(
            """(ms) => {
                const realNow = Date.now;
                Date.now = () => ms;
                dispatchEvent(new Event("focus"));
                Date.now = realNow;
            }""",
            1000 * now.timestamp(),
        )
        assert visit.badges()[0] == age
