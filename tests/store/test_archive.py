import dataclasses
from datetime import date, timedelta

import pandas as pd
import pytest

from tests.ingest.synthetic import LOG, make_chain
from vol_assets.ingest.load import load_archive
from vol_assets.runner import Runner
from vol_assets.store import archive as archive_module
from vol_assets.store import snapshots
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database
from vol_assets.store.marks import marked_tickers, read_marks
from vol_assets.store.snapshots import read_snapshots

DAY = date(2025, 3, 12)


@pytest.fixture
def archive(tmp_path):
    return Archive.in_folder(tmp_path)


def test_a_chain_comes_back_whole_from_the_archive_and_the_database(archive, tmp_path):
    chain = make_chain(DAY, source="it's; here.csv", coverage=0.8, is_close=False)
    chain.quotes.loc[0, ["bid", "volume", "last_trade"]] = None
    name, _ = archive.add_chain(chain)
    with Database.in_folder(tmp_path).write() as db:
        db.execute("SET TimeZone = 'Asia/Tokyo'")
        load_archive(Runner(db, archive, LOG))
        (stored,) = read_snapshots(db, [chain.snapshot_id])
    for copy in (archive.read_chain(name), stored.to_chain()):
        pd.testing.assert_frame_equal(copy.quotes, chain.quotes)
        for field in dataclasses.fields(chain):
            assert field.name == "quotes" or getattr(copy, field.name) == getattr(chain, field.name)


def test_snapshots_come_back_in_the_order_asked_for_across_batches(archive, tmp_path, monkeypatch):
    chains = [make_chain(DAY - timedelta(n % 2), seed=n) for n in range(6)]
    monkeypatch.setattr(snapshots, "QUOTES_IN_A_READ", 3 * len(chains[0].quotes))
    for chain in chains:
        archive.add_chain(chain)
    wanted = [chains[n] for n in (4, 1, 1, 5, 0, 4, 3)]
    with Database.in_folder(tmp_path).write() as db:
        load_archive(Runner(db, archive, LOG))
        days = [chain.snapshot_id for chain in wanted]
        for stored, chain in zip(read_snapshots(db, days), wanted, strict=True):
            pd.testing.assert_frame_equal(stored.to_chain().quotes, chain.quotes)


def test_a_repeat_leaves_the_file_as_it_was(archive):
    name, is_new = archive.add_chain(make_chain(DAY))
    written = (archive.root / name).read_bytes()
    assert (is_new, archive.add_chain(make_chain(DAY, source="again"))) == (True, (name, False))
    assert (archive.root / name).read_bytes() == written


def test_a_ticker_cannot_lead_out_of_the_folder(archive):
    name, _ = archive.add_chain(make_chain(DAY, "../../X"))
    assert archive.names() == [name]


def test_unreadable_files_are_named_and_the_rest_load(archive, tmp_path, monkeypatch):
    torn, _ = archive.add_chain(make_chain(DAY, seed=1))
    (archive.root / torn).write_bytes(b"PAR1")
    pd.DataFrame({"a": [1]}).to_parquet(archive.root / "chains/stray.parquet")
    with monkeypatch.context() as patch:
        patch.setattr(archive_module, "FORMAT_VERSION", 99)
        archive.add_chain(make_chain(DAY, seed=2))
    archive.add_chain(make_chain(DAY))
    with Database.in_folder(tmp_path).write() as db:
        load = load_archive(Runner(db, archive, LOG))
    assert len(load.done) == 1
    for cause in ("is damaged", "not written by vol_assets", "newer vol_assets"):
        assert sum(cause in problem for problem in load.errors) == 1


def test_later_journal_entries_win(archive, tmp_path):
    for rate in (0.03, 0.04, 0.03):
        archive.append("rates", pd.DataFrame({"rate_date": [DAY], "rate": [rate]}))
    with Database.in_folder(tmp_path).write() as db:
        assert len(load_archive(Runner(db, archive, LOG)).done) == 3
        assert db.sql("FROM rates").fetchall() == [(DAY, 0.03)]


def test_reading_before_anything_is_stored_creates_nothing(tmp_path):
    with Database.in_folder(tmp_path / "new").read() as db:
        assert read_marks(db).empty
        assert marked_tickers(db) == []
    assert not list(tmp_path.iterdir())
