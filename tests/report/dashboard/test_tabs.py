"""Every tab of an ordinary page, used as a reader would, with its numbers checked in Python."""

import dataclasses
from datetime import date

import numpy as np
import pytest

from tests.daily.servers import new_york
from tests.daily.synthetic import make_chain
from tests.report.dashboard.stores import marked
from tests.report.dashboard.visit import VIEWPORT, number
from vol_assets.market.calendar import trading_days
from vol_assets.market.demo import STRESSED, simulate_market
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import PARAM_NAMES, HestonParams
from vol_assets.store.marks import mark_params, read_dropped, read_implied_vols, read_marks
from vol_assets.surrogate.domain import DOMAIN
from vol_assets.surrogate.model import Surrogate

DAYS = trading_days(date(2025, 2, 3), date(2025, 3, 12))
TABS = ["Market", "Surface", "Residuals", "Speed", "Regimes"]
DIGITS = {"kappa": 2, "theta": 4, "xi": 3, "rho": 3, "v0": 4}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """XSP turns stressed for its last three days."""
    calm = [make_chain(day, params=HestonParams(2.5, 0.045, 0.8, -0.65, 0.02)) for day in DAYS[:-3]]
    stressed = [
        make_chain(day, params=dataclasses.replace(STRESSED, v0=0.1 + 0.01 * i))
        for i, day in enumerate(DAYS[-3:])
    ]
    return marked(tmp_path_factory.mktemp("tabs"), [*calm, *stressed, make_chain(DAYS[0], "SPX")])


@pytest.fixture(scope="module")
def marks(database):
    with database.read() as db:
        return read_marks(db, "XSP")


@pytest.fixture
def visit(opened):
    """The page, on the Market tab, at its latest mark."""
    opened.tab("Market")
    opened.page.select_option("#ticker", label="XSP")
    yield opened
    assert opened.problems == []


def stored_quotes(database, mark):
    with database.read() as db:
        return read_implied_vols(db, mark.ticker, mark.trade_date)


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
    steps = [("ArrowLeft", 4), ("ArrowRight", 0), ("ArrowRight", 1), ("End", 4), ("Home", 0)]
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
    engine = {"surrogate": "Surrogate, audited", "exact": "Exact engine"}[mark.engine]
    assert visit.badges()[1:] == ["Regime: stressed", engine]
    assert "Nothing is left out" in visit.text("#left-out")
    rows = [row.split("\t") for row in visit.page.locator("#dropped tr").all_inner_texts()]
    with database.read() as db:
        dropped = read_dropped(db, "XSP", DAYS[-1])
    assert {reason.replace(" ", "_"): number(count) for reason, count, _ in rows} == dropped


def test_market_plots_the_quotes_and_the_exact_fit(visit, database, marks):
    mark = marks.iloc[-1]
    quotes, params = stored_quotes(database, mark), mark_params(mark)
    visit.page.select_option("#smiles select >> nth=0", index=2)
    smile = quotes[quotes["maturity"] == quotes["maturity"].unique()[2]]
    maturity, forward = smile.iloc[0][["maturity", "forward"]]
    mids, fit, band = (visit.trace("smiles-0", name) for name in ("mid", "Heston", None))
    assert mids["x"] == pytest.approx(list(smile["strike"]))
    assert mids["y"] == pytest.approx(list(smile["implied_vol"]))
    assert band["y"][:-1] == pytest.approx([*smile["ask_vol"], *smile["bid_vol"][::-1]])
    k = np.log(np.array(fit["x"]) / forward)
    assert fit["y"] == pytest.approx(heston_implied_vol(params, k, maturity), abs=1e-6)

    errors = 1e4 * (heston_implied_vol(params, smile.log_moneyness, maturity) - smile.implied_vol)
    assert number(visit.text("#smiles figcaption span >> nth=0")) == rounds(
        np.hypot.reduce(errors) / len(errors) ** 0.5, 1
    )
    row = [cell for cell in visit.trace("misfit")["z"][2] if np.isfinite(cell)]
    assert row[-1] == pytest.approx(errors.iloc[-1], abs=0.01)  # the last call has its own column

    term, market = visit.trace("term", "Heston"), visit.trace("term", "market")
    assert term["y"] == pytest.approx(heston_implied_vol(params, 0, np.square(term["x"])), abs=1e-6)
    assert market["y"][2] == pytest.approx(np.interp(0, smile.log_moneyness, smile.implied_vol))


def test_market_history_has_bands_realised_vol_and_the_regime(visit, marks):
    assert visit.trace("history-v0", "mark")["y"] == pytest.approx(list(marks.sqrt_v0))
    realised = list(marks.realised_vol.dropna())
    assert realised and visit.trace("history-v0", "realised")["y"] == pytest.approx(realised)
    tops = visit.trace("history-xi")["y"][: len(marks)]
    assert tops == pytest.approx(list(marks.xi + 2 * marks.xi_se))
    shaded = visit.page.locator("#history-rho").evaluate("(plot) => plot.layout.shapes")
    assert [(s["x0"], s["x1"]) for s in shaded] == [("2025-03-09T12:00", "2025-03-12T12:00")]


def test_choosing_a_day_or_ticker(visit, database, marks):
    visit.press("#earlier", "Enter")
    assert_shows(visit, marks.iloc[-2])
    visit.press("#day", "End")
    assert_shows(visit, marks.iloc[0])
    visit.press("#earlier", "Enter")
    assert visit.text("#day option:checked") == str(DAYS[0])

    point = visit.page.locator("#history-kappa .point").nth(len(DAYS) - 1)
    point.click(force=True)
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

    whole, area, mouse = ranges(), visit.page.locator("#history-xi .nsewdrag"), visit.page.mouse
    area.hover(position={"x": 40, "y": 50})
    mouse.down()
    mouse.move(area.bounding_box()["x"] + 150, area.bounding_box()["y"] + 50, steps=3)
    mouse.up()
    visit.settle()
    assert len(ranges()) == 1 and ranges() != whole
    visit.press("#whole-history", "Enter")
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
    visit.press("#residuals-rho", "Home")
    params = dataclasses.replace(mark_params(marks.iloc[-1]), rho=DOMAIN.rho[0])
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
    visit.page.get_by_role("radio", name="Strike", exact=True).check()
    assert visit.page.text_content("#surface-rho-value") == "−0.980"


def test_speed_scores_thirty_surfaces(visit):
    def table():
        rows = visit.page.locator("#speed-table tbody tr").all_inner_texts()
        return np.array([[number(cell) for cell in row.split("\t")] for row in rows])

    visit.tab("Speed")
    first = table()
    index, v0, theta, kappa, xi, rho, surrogate_ms, exact_ms, mean, largest = first.T
    assert list(index) == list(range(1, 31))
    assert DOMAIN.contains(np.column_stack([kappa, theta, xi, rho, v0]), np.ones(30)).all()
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


def test_a_narrow_screen_holds_every_tab(visit):
    visit.page.set_viewport_size({"width": 360, "height": 700})
    widths = "(all) => all.map((p) => p.querySelector('.main-svg').clientWidth - p.clientWidth)"
    for name in TABS:
        visit.tab(name)
        visit.settle()
        assert visit.sticks_out() <= 0, name
        assert set(visit.page.locator(".plot:visible").evaluate_all(widths)) <= {-1, 0, 1}, name
    visit.page.set_viewport_size(VIEWPORT)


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
