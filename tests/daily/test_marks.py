"""Which snapshot gives a day's mark, and what the checks make of the marks."""

import dataclasses
from datetime import date

import pandas as pd
import pytest

from tests.daily.servers import new_york
from tests.daily.synthetic import LOG, make_chain, rates_text, unpaired, zeroed
from vol_assets.daily import fits, health
from vol_assets.daily.load import load_archive, store_changes
from vol_assets.daily.surfaces import build_surfaces
from vol_assets.daily.timeseries import refresh_marks
from vol_assets.market.calendar import trading_days
from vol_assets.market.surface import CleaningConfig
from vol_assets.pricing.params import HestonParams
from vol_assets.sources.rates import parse_rates
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database
from vol_assets.store.marks import read_dropped, read_implied_vols
from vol_assets.surrogate.model import Surrogate

DAY = date(2025, 3, 12)
DAYS = trading_days(date(2025, 1, 2), DAY)


@pytest.fixture
def db(tmp_path):
    with Database.in_folder(tmp_path).write() as db:
        yield db


@pytest.fixture
def mark(db, tmp_path):
    """A function that stores chains, runs the steps, and returns the marks."""
    archive, surrogate = Archive.in_folder(tmp_path), Surrogate.load()
    rates = parse_rates(rates_text(DAY), "rates").rename_axis("rate_date").reset_index()
    store_changes(db, archive, "rates", rates, LOG)

    def mark(*chains):
        for chain in chains:
            archive.add_chain(chain)
        load_archive(db, archive, LOG)
        build_surfaces(db, CleaningConfig(), LOG)
        fits.fit_surfaces(db, surrogate, LOG)
        return refresh_marks(db)

    return mark


def first_expiries(chain, count, **changes):
    kept = chain.quotes["expiry"].isin(chain.quotes["expiry"].unique()[:count])
    return dataclasses.replace(chain, quotes=chain.quotes[kept], **changes)


def snapshot(kind):
    hours = {"morning": 11, "afternoon": 15}
    if kind in hours:
        return make_chain(
            DAY, seed=hours[kind], is_close=False, quote_time=new_york(DAY, hours[kind])
        )
    other = make_chain(DAY, seed=1)
    return {
        "close": make_chain(DAY),
        "partial": first_expiries(other, 4, coverage=0.8),
        "cut short": first_expiries(other, 4),
        "a scrap": first_expiries(other, 1),
        "mostly missing": first_expiries(other, 2, coverage=0.4),
        "zeroed": zeroed(other),
        "unfittable": unpaired(other),
    }[kind]


@pytest.mark.parametrize("step", [1, -1], ids=["better first", "better last"])
@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ("close", "afternoon"),
        ("afternoon", "morning"),
        ("close", "partial"),
        ("close", "cut short"),
        ("partial", "afternoon"),
        ("morning", "a scrap"),
        ("morning", "mostly missing"),
        ("morning", "zeroed"),
        ("morning", "unfittable"),
    ],
)
def test_the_better_snapshot_is_the_mark_and_both_are_kept(db, mark, better, worse, step):
    for kind in (better, worse)[::step]:
        marks = mark(snapshot(kind))
    (row,) = marks.itertuples()
    chain = snapshot(better)
    assert row.snapshot_id == chain.snapshot_id
    assert (row.is_intraday, row.is_partial) == (not chain.is_close, better == "partial")
    kept = len(read_implied_vols(db, "XSP", DAY))
    assert kept == row.n_quotes == len(chain.quotes) - sum(read_dropped(db, "XSP", DAY).values())
    assert db.execute("SELECT count(DISTINCT snapshot_id) FROM option_quotes").fetchone() == (2,)
    assert bool(health.failed_days(db, marks).problems) == (worse == "unfittable")


def test_the_same_quotes_seen_again_after_the_bell_become_the_close(db, mark):
    assert mark(make_chain(DAY, is_close=False))["is_intraday"].tolist() == [True]
    assert mark(make_chain(DAY))["is_intraday"].tolist() == [False]
    assert db.execute("SELECT count(*) FROM option_quotes").fetchone() == (
        len(make_chain(DAY).quotes),
    )


def test_a_failed_fit_falls_back_to_the_next_best_in_the_same_run(db, mark, monkeypatch):
    calibrate, errors = fits.calibrate, [ValueError("no fit")]

    def fail_once(*args, **kwargs):
        if errors:
            raise errors.pop()
        return calibrate(*args, **kwargs)

    monkeypatch.setattr(fits, "calibrate", fail_once)
    marks = mark(snapshot("close"), snapshot("morning"))
    assert marks["snapshot_id"].tolist() == [snapshot("morning").snapshot_id]
    assert health.failed_days(db, marks).problems == ["XSP on 2025-03-12: no fit"]


def test_each_fit_starts_from_the_day_before(mark, monkeypatch):
    calibrate, starts = fits.calibrate, []
    monkeypatch.setattr(
        fits, "calibrate", lambda *a, **k: starts.append(k["start"]) or calibrate(*a, **k)
    )
    marks = mark(*map(make_chain, DAYS[:2]))
    assert starts[:2] == [None, None]
    assert [start.v0 for start in starts[2:]] == pytest.approx([marks["v0"][0]] * 2, rel=1e-2)


def test_late_earlier_days_fill_in_the_later_days_derived_columns(mark):
    late = mark(*map(make_chain, DAYS[20:25]))
    assert late[["realised_vol", "regime"]].isna().all(axis=None)
    marks = mark(*map(make_chain, DAYS[:20]))
    assert marks["is_new"].tolist() == [True] * 20 + [False] * 5
    assert marks["realised_vol"].notna().tolist() == [False] * 21 + [True] * 4
    assert marks["regime"].iloc[20:].notna().all()


def test_a_fit_on_a_bound_or_far_from_the_exact_one_is_reported(db, mark):
    steep = HestonParams(2.5, 0.045, 0.5, -0.9999, 0.04)
    marks = mark(make_chain(DAYS[0]))
    assert not health.bounds(marks).problems
    assert not health.engine_agreement(db, marks).problems
    assert "above the exact" in health.engine_agreement(db, marks.assign(rmse_bp=99.0)).problems[0]
    assert "bp off" in health.engine_agreement(db, marks.assign(audit_gap_bp=99.0)).problems[0]
    assert health.bounds(mark(make_chain(DAY, params=steep))).problems == [
        f"XSP on {DAY}: rho on a bound"
    ]


def history(days, new=(), **columns):
    return pd.DataFrame(
        {"ticker": "SPY", "trade_date": days, "is_new": [d in new for d in days], **columns}
    )


def test_a_jump_in_fit_error_is_reported_while_it_is_news():
    rmse = [80.0] * 10 + [200.0, 90.0]
    assert health.fit_error(history(DAYS[:12], DAYS, rmse_bp=rmse)).problems == [
        f"SPY on {DAYS[10]}: RMSE 200 bp, against a recent 80"
    ]
    assert health.fit_error(history(DAYS[:11], rmse_bp=rmse[:11])).problems
    assert not health.fit_error(history(DAYS[:12], rmse_bp=rmse)).problems


def test_missing_days_are_trading_days_that_were_due():
    def missing(marks, hour, live=("^SPY",)):
        return health.missing_days(marks, live, new_york(DAY, hour))

    assert not missing(history(DAYS[:-1]), 12).problems
    assert missing(history(DAYS[:-1]), 18).problems == [f"SPY on {DAY} has no mark"]
    assert not missing(history(DAYS[:-1]), 18, live=()).problems
    old_gap = DAYS[:3] + DAYS[4:]
    assert missing(history(old_gap, new=DAYS), 18).problems == [f"SPY on {DAYS[3]} has no mark"]
    assert missing(history(old_gap), 18) == health.Finding([], {"missing_in_all_history": 1})
