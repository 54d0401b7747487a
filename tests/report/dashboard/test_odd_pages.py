"""Pages of stores that are empty, flagged, cut short or full of markup, and a recorded crash."""

import dataclasses
from datetime import date

import numpy as np
import pytest

from tests.ingest.synthetic import make_chain, unpaired
from tests.report.dashboard.stores import marked, multiply, write
from tests.report.dashboard.visit import number, visiting
from vol_assets.market.demo import CALM, simulate_market
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import as_params
from vol_assets.sources.files import read_chain
from vol_assets.sources.rates import read_rates
from vol_assets.store.database import Database
from vol_assets.store.marks import read_marks

DAY = date(2025, 3, 12)
MARKUP = "</ScRipt><!--<script><b id=markup>$content &amp; \"' \u2028é"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """One day each: past the domain, one flagged expiry, synthetic, and a failure."""
    beyond = make_chain(DAY, "XSP", params=dataclasses.replace(CALM, kappa=45.0, xi=3.0))
    single = make_chain(DAY, "SPX", is_close=False, coverage=0.8)
    one_expiry = single.quotes["expiry"] == single.quotes["expiry"].unique()[3]
    single = dataclasses.replace(single, quotes=single.quotes[one_expiry])
    chains = [beyond, single, simulate_market()[0].chain(), unpaired(make_chain(DAY, "NDX"))]
    fit = '{"prior": false}'  # the prior would decide what one expiry leaves open
    database = marked(tmp_path_factory.mktemp("odd"), [*chains, make_chain(DAY, "RUT")], fit=fit)
    with database.write() as db:
        db.execute(
            "UPDATE param_timeseries SET ticker = $1, source = $1, fallback_reason = $1, "
            "model_fingerprint = $1, rate_is_stale = true, active_bounds = 'rho', spot = NULL, "
            "kappa_se = NULL, v0_se = NULL, audit_gap_bp = NULL WHERE ticker = 'RUT'",
            [MARKUP],
        )
        for table in "snapshots", "ranking":
            db.execute(f"UPDATE {table} SET ticker = ? WHERE ticker = 'RUT'", [MARKUP])
        for table in "fits", "fair_fits", "fair_metrics":
            db.execute(f"DELETE FROM {table} WHERE ticker = 'RUT'")
        db.execute("INSERT INTO unread_sources VALUES (?)", [MARKUP])
        db.execute("UPDATE work SET error = error || ?", [MARKUP])
        db.execute("UPDATE surface_quotes SET root = ? WHERE maturity > 1", [MARKUP])
        db.execute("UPDATE surface_quotes SET bid_vol = NULL WHERE log_moneyness < -0.1")
    return database


@pytest.fixture
def choose(opened):
    def choose(ticker):
        opened.tab("Market")
        names = opened.page.locator("#ticker option").all_text_contents()
        opened.select("#ticker", index=names.index(ticker))
        return opened

    yield choose
    assert opened.problems == []
    assert not {"NaN", "null", "undefined"} & set(opened.text("main").split())


def test_stored_text_stays_text(choose):
    visit = choose(MARKUP)
    page = visit.page
    assert page.locator("#markup").count() == 0
    assert page.text_content("#provenance").count(MARKUP) == 3
    assert MARKUP in page.text_content("#smiles select >> nth=0")
    assert page.text_content("#failures li").endswith(MARKUP)
    assert page.text_content("#unread li") == MARKUP
    assert page.text_content("#surface-reset") == f"Reset to {MARKUP} on {DAY}"
    visit.tab("Names")
    page.fill("#names-search", MARKUP[:12])
    assert page.locator("#names-table td:first-child").all_text_contents() == [MARKUP]
    page.click("#names-table td button")
    assert page.text_content("#ticker option:checked") == MARKUP
    assert page.locator("#markup").count() == 0


def test_flags_and_failures_are_shown(choose):
    assert choose(MARKUP).badges()[1:] == ["Stale rate", "Heston on a bound: ρ"]
    assert choose("XSP").text("#failures").startswith("1 snapshot gave no mark")
    assert f"NDX on {DAY}" in choose("XSP").text("#failures")


def test_a_day_without_a_fair_surface_or_heston_plus_plus_shows_heston(choose):
    visit = choose(MARKUP)
    assert visit.page.is_visible("#no-fair") and visit.page.is_hidden("#density")
    assert visit.text("[data-figure=vol_30]") == "–"
    assert visit.trace("smiles-0", "Heston") and not visit.trace("smiles-0", "Heston++")
    assert visit.text("#errors-model label:has(:checked)") == "Heston"
    assert visit.page.is_hidden("#tab-book")


def test_one_expiry(choose):
    visit = choose("SPX")
    assert visit.badges()[1:3] == ["Intraday quotes", "Partial chain"]
    assert visit.badges()[-1].startswith("Unidentified: κ, θ")
    assert (
        visit.page.locator("#smiles .plot:visible").count() == len(visit.trace("misfit")["z"]) == 1
    )
    assert visit.trace("parameters-kappa")["name"] == "mark"  # with no band under it
    assert len(visit.trace("parameters-kappa", "unidentified")["y"]) == 1


def test_synthetic_data_comes_last_and_is_labelled(choose):
    visit = choose("DEMO (synthetic)")
    assert visit.page.locator("#ticker option").last.text_content() == "DEMO (synthetic)"
    assert visit.badges()[0] == "Synthetic data"
    visit.tab("Residuals")
    assert "DEMO (synthetic)" in visit.text("#residuals-reset")


def test_a_mark_past_the_domain_is_priced_exactly_and_says_so(choose, database):
    with database.read() as db:
        params = as_params(read_marks(db, "XSP").iloc[0])
    visit = choose("XSP")
    assert "because the fit reached the edge" in visit.text("#provenance")

    visit.tab("Surface")
    assert number(visit.text("#surface-kappa-value")) == pytest.approx(45, abs=2)
    assert "is outside the network's domain, 0.1 to 30" in visit.text("#surface-outside")
    assert visit.text("#surface-title") == "Implied vol, from the exact pricer"
    trace = visit.trace("surface-plot")
    exact = heston_implied_vol(params, np.log(trace["x"]), np.square(trace["y"])[:, None])
    np.testing.assert_allclose(trace["z"], exact, atol=1e-6)
    visit.press("#surface-view :checked", "ArrowLeft")  # the difference, of which there is none
    assert visit.page.is_hidden("#surface-plot")
    assert visit.text("#surface-cover").startswith("1,288 of 1,288 points lie outside")

    visit.tab("Residuals")
    assert np.isnan(visit.trace("residuals-map")["z"]).all()
    assert visit.page.locator("#residuals-map .xtick").last.text_content() == "120%"
    assert visit.text("#residuals [data-figure=mean]") == "–"
    visit.press("#residuals-kappa", "ArrowLeft")
    assert visit.page.is_hidden("#residuals-outside")
    assert visit.figure("mean") > 0


def test_an_empty_database_in_a_browser_without_webgl(browser, tmp_path):
    with visiting(browser, write(Database.in_folder(tmp_path)).path) as visit:
        assert visit.text("#market").startswith("No day has a mark yet")
        visit.tab("Surface")
        assert visit.text("#surface-reset") == "Reset to a synthetic calm day"
        assert visit.page.is_visible("#no-webgl")
        assert visit.page.is_visible("#surface-plot .hm image")
        calm = simulate_market()[0].params
        assert visit.figure("year") == pytest.approx(100 * heston_implied_vol(calm, 0, 1), abs=0.02)


def test_a_long_history_says_what_is_left_out(browser, tmp_path):
    database = marked(tmp_path, [make_chain(DAY)])
    multiply(database, tickers=3, days=1500)
    path = write(database, max_tickers=2, max_marks=2000, max_quotes=4000).path
    with visiting(browser, path) as visit:
        assert visit.text("#left-out") == (
            "This page holds 1,000 marks of T0, 2 with quotes. Left out to keep it small, and all "
            "in vol.duckdb: 500 marks before 2022-06-17; the quotes of 998 days; 1 other ticker."
        )
        visit.press("#earlier", "Enter", "Enter")
        assert visit.text("#day option:checked") == "2025-03-10 (no quotes)"
        assert visit.page.is_visible("#no-quotes") and visit.page.is_hidden("#smiles")
        visit.press("#later", "Enter")
        assert visit.page.is_hidden("#no-quotes") and visit.page.is_visible("#smiles-0 .main-svg")


def test_the_page_reprices_a_recorded_crash_to_its_stored_error(browser, shared, tmp_path):
    chain = read_chain(shared / "market/chains/long_spy_2020-03-16.csv.gz", ticker="SPY")
    database = marked(tmp_path, [chain], read_rates(shared / "market/fred/DTB3.csv"))
    with database.read() as db:
        stored = read_marks(db)["rmse_bp"][0]
    with visiting(browser, write(database).path) as visit:
        visit.tab("Surface")
        visit.check("#surface-view [value=exact]")
        assert visit.figure("rmse") == pytest.approx(stored, abs=0.051)
