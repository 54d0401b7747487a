"""What goes into the page, with no browser."""

import subprocess
import sys
from datetime import date, timedelta

import duckdb
import numpy as np
import pytest

from tests.ingest.synthetic import make_chain
from tests.report.dashboard.stores import (
    content_of,
    frame_of,
    marked,
    marks_in,
    multiply,
    unpacked,
    write,
)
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
    for name, marks in marks_in(path).items():
        ages = marks["trade_date"].map(lambda day: (DAY - date.fromisoformat(day)).days)
        held[name] = list(ages), list(ages[marks["detail"].notna()])
    return held


def test_a_day_arrives_whole(database):
    path = write(database).path
    shown = marks_in(path)["XSP"].iloc[0]
    with database.read() as db:
        mark, quotes = read_marks(db).iloc[0], read_implied_vols(db, "XSP", DAY)
    for name in ("kappa", "theta", "xi", "rho", "v0", "v0_se", "rmse_bp", "n_quotes"):
        assert shown[name] == pytest.approx(mark[name], rel=1e-6)
    assert np.isnan(shown.realised_vol)
    assert content_of(path)["next_close"] == {"XSP": "2025-04-21T16:00:00-04:00"}
    expiries = frame_of(shown.detail["expiries"])
    assert list(expiries["end"] - expiries["start"]) == list(quotes.groupby("maturity").size())
    mid, offsets = unpacked(shown.detail["vol"]), shown.detail["offsets"]
    np.testing.assert_allclose(mid, quotes["implied_vol"], rtol=1e-7)
    np.testing.assert_allclose(mid + unpacked(offsets["bid"]), quotes["bid_vol"], atol=1e-5)
    for fit, column in ("heston", "rmse_bp"), ("heston_pp", "pp_rmse_bp"), ("fair", "fair_rmse_bp"):
        rmse = 1e4 * np.sqrt(np.mean(unpacked(offsets[fit]) ** 2))
        assert rmse == pytest.approx(shown[column], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE param_timeseries SET spot = spot + 0.01",
        "UPDATE fair_metrics SET atm_vol = 0.5",
        "DELETE FROM fair_fits",
        "DELETE FROM fits WHERE model = 'heston++'",
        "INSERT INTO fit_events (calibration_id, rank, implied_move) VALUES (1, 1, 0.05)",
        "INSERT INTO unread_sources VALUES ('x.csv holds only calls')",
    ],
)
def test_the_page_is_written_again_only_once_something_changes(database, change):
    assert [write(database).rewritten for _ in range(2)] == [True, False]
    with database.write() as db:
        db.execute(change)
    assert [write(database).rewritten for _ in range(2)] == [True, False]


def test_a_page_built_on_the_old_one_equals_a_fresh_one(tmp_path):
    write(marked(tmp_path, [make_chain(DAY - timedelta(age)) for age in (2, 1)]))
    database = marked(tmp_path, [make_chain(DAY)])
    with database.write() as db:
        db.execute(
            "UPDATE param_timeseries SET v0 = 0.3 WHERE trade_date = ?", [DAY - timedelta(1)]
        )
    path = write(database).path
    grown = content_of(path)["days"]
    path.write_text("damaged")
    assert len(grown) == 3 and content_of(write(database).path)["days"] == grown


def test_other_limits_and_a_page_cut_short_count_as_changes(database):
    path = write(database).path
    path.write_bytes(path.read_bytes()[:-100])
    assert write(database).rewritten
    assert write(database, max_quotes=0).rewritten


def test_no_plotting_library_is_imported():
    script = (
        "import sys, vol_assets.report.dashboard, vol_assets.report.pictures\n"
        "sys.exit(bool({'plotly', 'matplotlib'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_large_book_is_cut_and_its_totals_are_not(database):
    with database.write() as db:
        db.execute(
            """
            INSERT INTO book_values (trade_date, line, symbol, quantity, value, problem)
            SELECT $1::DATE - age::INT, line, 'S' || line, 1, nullif(line, 0),
                   if(line = 0, 'why', NULL)
            FROM range(200) days(age), range(600) lines(line)
            """,
            [DAY],
        )
    book = content_of(write(database, max_positions=502).path)["book"]
    totals, positions = frame_of(book["totals"]), frame_of(book["positions"])
    assert list(totals["value"]) == [sum(range(600))] * 200
    assert list(positions["symbol"]) == [f"S{i}" for i in (0, 599, 0, *range(101, 600))]


def test_no_database_gives_an_empty_page_and_makes_none(tmp_path):
    database = Database.in_folder(tmp_path / "new")
    written = write(database)
    assert content_of(written.path)["tickers"] == []
    assert (written.marks, database.path.exists()) == (0, False)


def test_tickers_take_turns_from_their_newest_day(database):
    multiply(database, tickers=3, days=6)
    written = write(database, max_tickers=2, max_marks=7, max_quotes=3000)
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
    for days in (13, 25):
        database = marked(tmp_path / str(days), [make_chain(DAY)])
        multiply(database, tickers=100, days=days)
        written = write(database, max_marks=1200, max_quotes=25_000)
        assert written.marks + written.marks_left_out == 100 * days
        sizes.append(written.megabytes)
    assert sizes[0] == pytest.approx(sizes[1], abs=0.02)
    assert sizes[1] < 6.5


def test_a_day_that_came_late_keeps_its_own_quotes(tmp_path):
    """Surface ids are not in date order once an old day arrives late."""
    marked(tmp_path, [make_chain(DAY)])
    database = marked(tmp_path, [make_chain(DAY - timedelta(1))])
    details = marks_in(write(database).path)["XSP"]["detail"]
    with database.read() as db:
        for day, detail in zip((DAY - timedelta(1), DAY), details, strict=True):
            forward = read_implied_vols(db, "XSP", day)["forward"][0]
            assert frame_of(detail["expiries"])["forward"][0] == pytest.approx(forward, rel=1e-6)


def test_the_database_is_free_while_the_page_is_made(database, monkeypatch):
    def content_after_a_write(*_):
        with database.lock().acquire(timeout=0), duckdb.connect(database.path) as db:
            return {"seen": len(read_marks(db))}

    monkeypatch.setattr(document, "derived_content", content_after_a_write)
    assert content_of(write(database).path)["seen"] == 1


def test_a_failed_write_keeps_the_old_page_and_leaves_no_scraps(database, monkeypatch):
    path = write(database).path
    before = path.read_bytes()
    (path.parent / ".dashboard.html.0123.tmp").write_text("from a killed run")

    def full_disk(scratch, data):
        scratch.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(type(path), "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        write(database, max_quotes=0)
    assert path.read_bytes() == before
    assert list(path.parent.glob("*.tmp")) == []


def test_a_split_is_counted_from_its_day_on(tmp_path):
    days = [date(2025, 3, n) for n in (10, 12, 13)]
    database = marked(tmp_path, [make_chain(day) for day in days])
    with database.write() as db:
        db.execute(
            "INSERT INTO closes VALUES ('XSP', '2025-03-11', 250, 2, 0), "
            "('XSP', '2025-03-13', 167, 1.5, 0)"
        )
    write(database)
    assert marks_in(tmp_path / "dashboard.html")["XSP"]["shares"].tolist() == [1, 2, 3]
