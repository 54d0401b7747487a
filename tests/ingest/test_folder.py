"""Reading a folder: on any workers, in files of any size, and what is said of it."""

import os
import time
from datetime import date

import pytest

from tests.ingest.inbox import Inbox
from tests.ingest.synthetic import expiries_of, make_chain, true_spot, with_quotes, zeroed
from vol_assets.ingest import folder
from vol_assets.market.calendar import trading_days
from vol_assets.store.ledger import LEDGER_NAME

DAYS = trading_days(date(2025, 3, 10), date(2025, 3, 13))
STORED = "SELECT * EXCLUDE (captured_at) FROM snapshots ORDER BY ALL"


def fill(inbox):
    for day in DAYS:
        for seed in range(2):
            inbox.save(f"{day}/{seed}.csv", make_chain(day, seed=seed))
    (inbox.source / "notes.csv").write_text("milk,eggs\n1,2\n")
    (inbox.source / f"{DAYS[0]}/0.json").write_text('{"sidecar of": "0.csv"}')
    return inbox


def test_large_files_give_what_small_ones_do(inbox, tmp_path, monkeypatch):
    fill(inbox).run()
    monkeypatch.setattr(folder, "_LARGE_FILE_BYTES", 0)
    other = fill(Inbox(tmp_path / "large")).run()
    assert (other.sql(STORED), other.warnings) == (inbox.sql(STORED), inbox.warnings)
    assert other.best() == {day: make_chain(day, seed=1).snapshot_id for day in DAYS}


def test_dask_workers_need_no_source_folder(inbox, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    fill(inbox).run()
    other, chains = fill(Inbox(tmp_path / "dask")), folder.file_chains

    def elsewhere(source, ticker, subject):
        if subject.endswith(".csv") and not isinstance(source, bytes):
            source = tmp_path / "absent"
        return chains(source, ticker, subject)

    monkeypatch.setattr(folder, "file_chains", elsewhere)
    options = {"processes": False, "n_workers": 2, "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(**options) as cluster:
        other.run(scheduler=cluster.scheduler_address)
    assert (other.sql(STORED), other.warnings) == (inbox.sql(STORED), inbox.warnings)
    assert other.best() == inbox.best()


def test_a_lost_ledger_changes_nothing(inbox):
    names = fill(inbox).run().archive.names()
    (inbox.archive.root / LEDGER_NAME).write_text("{")
    assert (inbox.run().archive.names(), inbox.notes) == (names, "")


def test_an_unread_file_is_reported_until_it_goes_or_is_thirty_days_old(inbox, monkeypatch):
    inbox.save("xsp.csv", make_chain(DAYS[0]))
    (inbox.source / "notes.csv").write_text("milk,eggs\n1,2\n")
    os.utime(inbox.source / "notes.csv", (0, 0))
    assert "notes.csv" in inbox.run().run().warnings
    later = time.time() + 31 * 86400
    monkeypatch.setattr(folder.time, "time", lambda: later)
    assert inbox.run().warnings == ""
    (inbox.source / "xsp.csv").unlink()
    assert "notes.csv" in inbox.run().intake.causes[0]


def test_a_refused_chain_is_reported_until_its_file_is_mended(inbox):
    asleep = zeroed(make_chain(DAYS[0]))
    assert f"snapshot {asleep.snapshot_id}" in inbox.take("xsp.csv", asleep).run().warnings
    assert inbox.take("xsp.csv", make_chain(DAYS[0])).warnings == ""


def test_a_stated_spot_that_the_quotes_contradict_is_not_the_spot(inbox):
    spot = true_spot(DAYS[0])
    inbox.take("xsp.csv", make_chain(DAYS[0]), spot=1.01 * spot)
    assert inbox.sql("SELECT spot, source FROM spot_prices") == [
        (pytest.approx(spot, rel=1e-3), "implied")
    ]
    assert f"states a spot of {1.01 * spot:g}" in inbox.notes


def test_a_later_pull_that_has_moved_off_the_stated_close_does_not_displace_the_close(inbox):
    evening, spot = make_chain(DAYS[0]), true_spot(DAYS[0])
    moved = evening.quotes.assign(strike=evening.quotes["strike"] + 5)
    inbox.take("evening.csv", evening, spot=spot)
    inbox.take("morning.csv", with_quotes(evening, moved), spot=spot)
    assert inbox.sql("SELECT place, implied_spot FROM ranking ORDER BY place") == [
        (1, pytest.approx(spot, abs=0.2)),
        (2, pytest.approx(spot + 5, abs=0.2)),
    ]


def test_a_chain_of_one_expiry_is_partial_and_gives_no_spot(inbox):
    inbox.take("xsp.csv", expiries_of(make_chain(DAYS[0]), 1), spot=true_spot(DAYS[0]))
    assert (inbox.partial_days(), inbox.spots()) == ([DAYS[0]], [None])
    assert "is partial" in inbox.warnings
