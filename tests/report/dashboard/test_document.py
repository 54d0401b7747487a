"""What goes into the page, with no browser."""

import base64
from datetime import date, timedelta

import duckdb
import numpy as np
import pytest

from tests.daily.synthetic import make_chain
from tests.report.dashboard.stores import content_of, marked, multiply, write
from vol_assets.report.dashboard import document
from vol_assets.store.database import Database
from vol_assets.store.marks import read_implied_vols, read_marks

DAY = date(2025, 4, 17)  # the eve of Good Friday


@pytest.fixture
def database(tmp_path):
    return marked(tmp_path, [make_chain(DAY)])


def days_held(path):
    """For each ticker, the age in days of each mark, and of each that has its quotes."""
    held = {}
    for ticker in content_of(path)["tickers"]:
        ages = [(DAY - date.fromisoformat(day)).days for day in ticker["marks"]["trade_date"]]
        details = zip(ages, ticker["marks"]["detail"], strict=True)
        held[ticker["name"]] = ages, [age for age, detail in details if detail]
    return held


def test_a_day_arrives_whole(database):
    (ticker,) = content_of(write(database).path)["tickers"]
    with database.read() as db:
        mark, quotes = read_marks(db).iloc[0], read_implied_vols(db, "XSP", DAY)
    for name in ("kappa", "theta", "xi", "rho", "v0", "v0_se", "rmse_bp", "n_quotes"):
        assert ticker["marks"][name] == [pytest.approx(mark[name], rel=1e-6)]
    assert ticker["marks"]["realised_vol"] == [None]
    assert ticker["next_close"] == "2025-04-21T16:00:00-04:00"
    smiles = ticker["marks"]["detail"][0]["smiles"]
    assert [smile["maturity"] for smile in smiles] == list(quotes["maturity"].unique())
    packed = [np.frombuffer(base64.b64decode(s["quotes"]), "<f4").reshape(4, -1) for s in smiles]
    stored = quotes[["log_moneyness", "implied_vol", "bid_vol", "ask_vol"]]
    np.testing.assert_allclose(np.hstack(packed).T, stored, rtol=1e-7)


def test_no_database_gives_an_empty_page_and_makes_none(tmp_path):
    database = Database.in_folder(tmp_path / "new")
    written = write(database)
    assert content_of(written.path)["tickers"] == []
    assert (written.marks, database.path.exists()) == (0, False)


def test_tickers_take_turns_from_their_newest_day(database):
    multiply(database, tickers=3, days=6)
    written = write(database, max_tickers=2, max_marks=7, max_quotes=1500)
    assert days_held(written.path) == {"T0": ([3, 2, 1, 0], [1, 0]), "T1": ([2, 1, 0], [0])}
    assert (written.tickers_left_out, written.marks_left_out) == (1, 11)


def test_a_day_too_large_for_the_page_does_not_shut_out_the_others(database):
    multiply(database, tickers=1, days=3)
    with database.write() as db:
        db.execute("UPDATE param_timeseries SET n_quotes = 300000 WHERE trade_date = ?", [DAY])
    assert days_held(write(database).path) == {"T0": ([2, 1, 0], [2, 1])}
    assert days_held(write(database, max_quotes=0).path) == {"T0": ([2, 1, 0], [])}


def test_the_page_stops_growing(tmp_path):
    sizes = []
    for days in (650, 1000):
        database = marked(tmp_path / str(days), [make_chain(DAY)])
        multiply(database, tickers=20, days=days)
        written = write(database)
        assert written.marks + written.marks_left_out == 20 * days
        sizes.append(written.megabytes)
    assert sizes[0] == pytest.approx(sizes[1], abs=0.02)
    assert sizes[1] < 10


def test_a_day_that_came_late_keeps_its_own_quotes(tmp_path):
    """Surface ids are not in date order once an old day arrives late."""
    marked(tmp_path, [make_chain(DAY)])
    database = marked(tmp_path, [make_chain(DAY - timedelta(1))])
    (ticker,) = content_of(write(database).path)["tickers"]
    with database.read() as db:
        for day, detail in zip((DAY - timedelta(1), DAY), ticker["marks"]["detail"], strict=True):
            forward = read_implied_vols(db, "XSP", day)["forward"][0]
            assert detail["smiles"][0]["forward"] == pytest.approx(forward, rel=1e-6)


def test_the_database_is_free_while_the_page_is_made(database, monkeypatch):
    def content_after_a_write(*_):
        with database.lock().acquire(timeout=0), duckdb.connect(database.path) as db:
            return {"marks": len(read_marks(db))}

    monkeypatch.setattr(document, "page_content", content_after_a_write)
    assert content_of(write(database).path) == {"marks": 1}


def test_a_failed_write_keeps_the_old_page_and_leaves_no_scraps(database, monkeypatch):
    path = write(database).path
    before = path.read_bytes()
    (path.parent / ".dashboard.html.0123.tmp").write_text("from a killed run")

    def full_disk(scratch, data):
        scratch.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(type(path), "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        write(database)
    assert path.read_bytes() == before
    assert list(path.parent.glob("*.tmp")) == []
