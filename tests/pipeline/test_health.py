"""What the checks make of the marks, and for how long they say it."""

from datetime import UTC, date, timedelta

import duckdb
import pytest

from tests.ingest.servers import new_york
from vol_assets.market.calendar import trading_days
from vol_assets.pipeline import checks
from vol_assets.store.database import insert

DAY = date(2025, 3, 12)
DAYS = trading_days(date(2025, 1, 2), DAY)
EVENING = new_york(DAY, 18)
SOUND = {"rmse_bp": 80.0, "exact_bp": 80.0, "audit_gap_bp": 0.1, "active_bounds": ""}
SOUND |= {"prior": False, "pp_audit_gap_bp": 0.1, "pp_active_bounds": ""}
# As much of each table and view as the checks read.
TABLES = """
    CREATE TABLE surface_fits (
        ticker TEXT, trade_date DATE, snapshot_id TEXT, fitted_at TIMESTAMP, surface_id INT,
        stage TEXT, model TEXT, rmse_bp DOUBLE, audit_gap_bp DOUBLE, active_bounds TEXT, prior BOOL
    );
    CREATE VIEW param_timeseries AS FROM surface_fits WHERE stage = 'heston';
    CREATE TABLE day_errors (
        ticker TEXT, trade_date DATE, snapshot_id TEXT, finished_at TIMESTAMP,
        stage TEXT DEFAULT 'surface', reason TEXT DEFAULT 'bad', is_settled BOOL, is_lost BOOL
    );
    CREATE TABLE thin_days (ticker TEXT, trade_date DATE);
    CREATE TABLE ticker_ranks (ticker TEXT, ticker_rank INT);
    CREATE VIEW errors AS FROM day_errors;
    CREATE TABLE ranking (
        ticker TEXT, trade_date DATE, snapshot_id TEXT, is_withdrawn BOOL, aside_because TEXT,
        place INT
    );
"""


def marks(days, *, now=EVENING, new=False, live=(), failed=(), rmse=None, **changes):
    """Marks that were all fitted at noon on DAY: by this run if `new`, or else earlier."""
    now, noon = (t.astimezone(UTC).replace(tzinfo=None) for t in (now, new_york(DAY, 12)))
    db, own, fits = duckdb.connect(), SOUND | changes, []
    db.execute(TABLES)
    stored = {"ticker": "SPY", "snapshot_id": "abc"}
    for n, day in enumerate(days):
        fit = stored | {"trade_date": day, "surface_id": n, "fitted_at": noon, "model": "heston"}
        fit |= {name: own[name] for name in ("rmse_bp", "audit_gap_bp", "active_bounds", "prior")}
        displaced = {name: own[f"pp_{name}"] for name in ("audit_gap_bp", "active_bounds")}
        fits += [
            fit | {"stage": "heston", "rmse_bp": rmse[n] if rmse else own["rmse_bp"]},
            fit | {"stage": "exact", "rmse_bp": own["exact_bp"]},
            fit | {"stage": "heston++", "model": "heston++", **displaced},
        ]
    insert(db, "surface_fits", fits)
    insert(db, "day_errors", [stored | {"trade_date": d, "finished_at": noon} for d in failed])
    return db, checks.Window(now, max(days, default=DAY), noon - timedelta(new), live)


def test_a_fit_on_a_bound_or_far_from_the_exact_one_names_its_snapshot():
    assert not checks.parameters_off_bounds(*marks([DAY])).problems
    assert checks.surrogate_matches_exact(*marks([DAY], rmse_bp=81.0, prior=True)) == (
        [],
        [],
        {"largest_audit_gap_bp": 0.1, "largest_excess_bp": 1.0},
    )
    for change, cause in [
        ({"rmse_bp": 81.0}, "above the exact"),
        ({"rmse_bp": 81.5, "prior": True}, "above the exact"),
        ({"audit_gap_bp": 2.0}, "Heston's network was 2.0 bp off"),
        ({"pp_audit_gap_bp": 2.0}, "Heston++'s network was 2.0 bp off"),
    ]:
        (problem,) = checks.surrogate_matches_exact(*marks([DAY], **change)).problems
        assert cause in problem and "snapshot abc" in problem
    for model, column in ("Heston", "active_bounds"), ("Heston++", "pp_active_bounds"):
        (problem,) = checks.parameters_off_bounds(*marks([DAY], **{column: "rho"})).problems
        assert problem.startswith(f"SPY on {DAY} (snapshot abc): {model} has rho on a bound. With")


@pytest.mark.parametrize(
    ("days", "run", "shown"),
    [
        (DAYS[:12], {}, True),
        (DAYS, {"new": True}, True),
        (DAYS, {}, False),
        (DAYS[:12], {"now": EVENING + timedelta(31)}, False),
    ],
    ids=["recent", "old, but just fitted", "30 days of marks later", "30 days later"],
)
def test_a_problem_is_shown_while_it_is_news_or_recent(days, run, shown):
    rmse = [200.0 if day == DAYS[10] else 80.0 for day in days]
    problems = checks.fit_error_is_usual(*marks(days, rmse=rmse, **run)).problems
    jump = f"SPY on {DAYS[10]} (snapshot abc): RMSE 200 bp, against a recent 80"
    assert [problem.partition(". ")[0] for problem in problems] == [jump] * shown
    assert len(checks.no_failed_days(*marks(days, failed=[DAYS[10]], **run)).problems) == shown


def test_missing_days_are_trading_days_that_were_due():
    def missing(days, **run):
        return [problem[:17] for problem in checks.no_missing_days(*marks(days, **run)).problems]

    assert not missing(DAYS[:-1], live=["SPY"], now=new_york(DAY, 13))
    assert missing(DAYS[:-1], live=["SPY"]) == missing([], live=["SPY"]) == [f"SPY on {DAY}"]
    assert missing(DAYS, live=["SPY", "QQQ"]) == [f"QQQ on {DAY}"]
    assert not missing(DAYS[:-1]) and not missing([])
    old_gap = DAYS[:3] + DAYS[4:]
    assert missing(old_gap, new=True) == [f"SPY on {DAYS[3]}"]
    assert checks.no_missing_days(*marks(old_gap)) == checks.Finding(
        [], [], {"missing_in_all_history": 1}
    )


def test_the_worst_comes_first_and_a_thin_name_is_only_counted():
    db, window = marks(DAYS, new=True, rmse=[80.0] * (len(DAYS) - 3) + [300.0, 500.0, 200.0])
    found = checks.fit_error_is_usual(db, window)
    assert [problem.split("RMSE ")[1][:3] for problem in found.problems] == ["500", "300", "200"]
    db.execute("INSERT INTO thin_days VALUES ('SPY', ?), ('SPY', ?)", DAYS[-2:])
    thinned = checks.fit_error_is_usual(db, window)
    assert (thinned.problems, thinned.thin) == (found.problems[1:2], found.problems[2:])


@pytest.mark.parametrize("is_settled", [True, False])
def test_a_fault_of_the_product_is_a_failure_on_a_thin_name_too(is_settled):
    db, window = marks(DAYS[:-1], failed=[DAY])
    db.execute("UPDATE day_errors SET is_settled = ?", [is_settled])
    db.execute("INSERT INTO thin_days VALUES ('SPY', ?)", [DAY])
    assert bool(checks.no_failed_days(db, window).problems) != is_settled
