"""Which snapshot gives a day's mark, and what the checks make of the marks."""

import dataclasses
import json
from datetime import date

import numpy as np
import pandas as pd
import pytest

from tests.ingest.inbox import runner_in
from tests.ingest.servers import new_york
from tests.ingest.synthetic import make_chain, rates_text, true_params, unpaired, zeroed
from vol_assets import heston_price
from vol_assets.errors import Refusal
from vol_assets.fair.fit import fit_fair_surface
from vol_assets.ingest.load import append_journal, load_archive
from vol_assets.market.calendar import trading_days
from vol_assets.market.surface import build_surface
from vol_assets.market.tables import frame_of
from vol_assets.pipeline import fits
from vol_assets.pipeline.choices import Choice, DaySettings
from vol_assets.pipeline.marks import refresh_marks
from vol_assets.pipeline.surfaces import clean_days
from vol_assets.pricing.params import HestonParams
from vol_assets.sources.rates import parse_rates
from vol_assets.store.columns import to_columns
from vol_assets.store.dashboard import read_failures
from vol_assets.store.database import scalar
from vol_assets.store.marks import read_implied_vols, read_marks
from vol_assets.store.surfaces import read_surfaces

DAY = date(2025, 3, 12)
DAYS = trading_days(date(2025, 1, 2), DAY)


@pytest.fixture
def runner(tmp_path):
    with runner_in(tmp_path) as runner:
        yield runner


@pytest.fixture
def db(runner):
    return runner.db


@pytest.fixture
def mark(runner, tmp_path):
    """A function that stores chains, runs the stages, and returns the marks."""
    networks, _ = fits.load_networks(tmp_path)
    rates = parse_rates(rates_text(DAY), "rates").rename("rate").rename_axis("rate_date")
    append_journal(runner, "rates", rates.reset_index())

    def mark(*chains, fit="{}"):
        for chain in chains:
            runner.archive.add_chain(chain)
        load_archive(runner)
        clean_days(runner, choice := Choice(DaySettings(fit=fit)))
        fits.fit_days(runner, networks, choice)
        refresh_marks(runner)
        return read_marks(runner.db)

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
    dropped = scalar(db, "SELECT dropped FROM surfaces WHERE surface_id = ?", row.surface_id)
    assert kept == row.n_quotes == len(chain.quotes) - sum(json.loads(dropped).values())
    assert db.execute("SELECT count(DISTINCT snapshot_id) FROM option_quotes").fetchone() == (2,)
    assert bool(read_failures(db)) == (worse == "unfittable")


def test_the_same_quotes_seen_again_after_the_bell_become_the_close(db, mark):
    close = make_chain(DAY)
    early = make_chain(DAY, is_close=False, quote_time=new_york(DAY, 15), spot=close.spot + 0.1)
    assert mark(early)["is_intraday"].tolist() == [True]
    assert mark(close)[["is_intraday", "spot"]].to_numpy().tolist() == [[False, close.spot]]
    maturities = read_implied_vols(db, "XSP", DAY)["maturity"]
    assert set(maturities) == set(build_surface(close, 0.04).quotes["maturity"])
    assert db.execute("SELECT count(*) FROM option_quotes").fetchone() == (
        len(make_chain(DAY).quotes),
    )


def test_a_failed_fit_falls_back_to_the_next_best_in_the_same_run(db, mark, monkeypatch):
    calibrate, errors = fits.calibrate, [Refusal("no fit")]

    def fail_once(*args, **kwargs):
        if errors:
            raise errors.pop()
        return calibrate(*args, **kwargs)

    monkeypatch.setattr(fits, "calibrate", fail_once)
    marks = mark(snapshot("close"), snapshot("morning"))
    assert marks["snapshot_id"].tolist() == [snapshot("morning").snapshot_id]
    assert read_failures(db) == [(1, "XSP", DAY, "XSP on 2025-03-12: no fit")]
    fitted = db.execute("SELECT snapshot_id FROM heston_pp_timeseries").fetchall()
    assert fitted == [(snapshot("morning").snapshot_id,)]
    assert scalar(db, "SELECT snapshot_id FROM day_surfaces") == snapshot("close").snapshot_id


def test_with_a_penalty_each_fit_starts_from_the_last_whole_day(mark, monkeypatch):
    calibrate, starts, penalty = fits.calibrate, [], '{"penalty": 0.1}'

    def recording(*args, **options):
        if options["engine"] == "exact":
            starts.append(options["start"])
        return calibrate(*args, **options)

    monkeypatch.setattr(fits, "calibrate", recording)
    scrap = first_expiries(make_chain(DAYS[1]), 4, coverage=0.8)
    marks = mark(make_chain(DAYS[0]), scrap, make_chain(DAYS[2]), fit=penalty)
    mark(first_expiries(make_chain(DAYS[3]), 4, coverage=0.8), fit=penalty)
    mark(make_chain(DAYS[4]), fit=penalty)
    mark(make_chain(DAYS[5]))
    first, _, third = marks["v0"]
    assert [start and start.v0 for start in starts] == [None, first, first, third, third, None]


def test_a_partial_day_does_not_feed_the_regime(mark):
    wild = make_chain(DAYS[6], params=HestonParams(2.5, 0.045, 0.8, -0.65, 0.5), coverage=0.8)
    calm = [make_chain(day, params=HestonParams(2.5, 0.045, 0.8, -0.65, 0.02)) for day in DAYS[:6]]
    uneasy = make_chain(DAYS[7], params=HestonParams(2.5, 0.045, 0.8, -0.65, 0.042))
    assert mark(*calm, wild, uneasy)["regime"].fillna("").tolist()[5:] == ["calm", "", "calm"]


def test_a_failure_of_heston_pp_never_costs_the_mark(db, mark, monkeypatch):
    calibrate = fits.calibrate

    def fail(*args, **kwargs):
        if kwargs["model"] == "heston++":
            raise Refusal("no fit")
        return calibrate(*args, **kwargs)

    monkeypatch.setattr(fits, "calibrate", fail)
    assert mark(make_chain(DAY))["trade_date"].tolist() == [DAY]
    assert "no fit" in db.execute("SELECT reason FROM heston_pp_failures").fetchone()[0]


def test_a_step_in_the_variance_is_shown_as_an_event_between_its_expiries(db, mark):
    chain = make_chain(DAY, params=(params := true_params(DAY)))
    quotes, expiries = chain.quotes, sorted(chain.quotes["expiry"].unique())
    years = (quotes["expiry"] - pd.Timestamp(DAY)).dt.days.to_numpy() / 365
    phi = 0.05**2 * (quotes["expiry"] >= expiries[1]).to_numpy()
    terms = 500 * np.exp(0.04 * years), quotes["strike"], years, quotes["is_call"]
    price = np.exp(-0.04 * years) * heston_price(params, *terms, displacement=phi)
    mark(dataclasses.replace(chain, quotes=quotes.assign(bid=price - 0.01, ask=price + 0.01)))
    event = "SELECT after_date, by_expiry, implied_move FROM implied_events WHERE rank = 1"
    after, by, move = db.execute(event).fetchone()
    assert (after, by) == (expiries[0].date(), expiries[1].date())
    assert move == pytest.approx(0.05, abs=0.002)
    pooled = """SELECT model, sqrt(sum(n_quotes * rmse_bp ** 2) / sum(n_quotes)) FROM expiry_errors
        GROUP BY model ORDER BY model"""
    stored = (
        "SELECT rmse_bp FROM param_timeseries UNION ALL SELECT rmse_bp FROM heston_pp_timeseries"
    )
    heston, displaced = (rmse for (rmse,) in db.execute(stored).fetchall())
    assert [rmse for _, rmse in db.execute(pooled).fetchall()] == pytest.approx([heston, displaced])
    assert displaced < 1 < 20 < heston


def test_a_stored_surface_reads_back_whole(db, mark):
    chain = make_chain(DAY, "XYZ")
    (row,) = mark(chain).itertuples()
    stored = read_surfaces(db, [row.surface_id])[0].to_surface()
    built = build_surface(chain, row.rate)
    for name, table in ("quotes", "surface_quotes"), ("expiries", "surface_expiries"):
        sql = f"SELECT * EXCLUDE (surface_id) FROM {table} ORDER BY maturity, rowid"
        found = frame_of(to_columns(db.sql(sql).to_arrow_table()))
        pd.testing.assert_frame_equal(found, getattr(built, name), check_dtype=False)
    pd.testing.assert_frame_equal(stored.all_quotes, built.all_quotes[stored.all_quotes.columns])
    for fair in map(fit_fair_surface, (stored, built)):
        vol = fair.implied_vol(built.log_moneyness, built.maturity)
        inside = (built.quotes["bid_vol"] <= vol) & (vol <= built.quotes["ask_vol"])
        assert fair.inside_spread == inside.mean()
    assert len(stored.all_quotes) > len(stored.quotes)
    assert (stored.carry.to_json(), stored.american) == (built.carry.to_json(), True)
    forwards = db.execute("SELECT forward FROM forwards ORDER BY maturity").fetchnumpy()["forward"]
    assert forwards.tolist() == built.expiries["forward"].tolist()


def test_late_earlier_days_fill_in_the_later_days_derived_columns(mark):
    late = mark(*map(make_chain, DAYS[20:25]))
    assert late[["realised_vol", "regime"]].isna().all(axis=None)
    marks = mark(*map(make_chain, DAYS[:20]))
    assert marks["realised_vol"].notna().tolist() == [False] * 21 + [True] * 4
    assert marks["regime"].iloc[20:].notna().all()
