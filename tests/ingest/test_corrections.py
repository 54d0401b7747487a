"""What becomes of a day when its file is saved again."""

import json
import os
import shutil
from datetime import UTC, date, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.ingest.inbox import Inbox, runner_in
from tests.ingest.synthetic import (
    expiries_of,
    make_chain,
    relabelled,
    true_spot,
    unpaired,
    with_quotes,
    zeroed,
)
from vol_assets.ingest import folder, rates
from vol_assets.ingest import versions as settling
from vol_assets.pipeline.choices import Choice
from vol_assets.pipeline.surfaces import clean_days
from vol_assets.store.archive import chain_name
from vol_assets.store.ledger import LEDGER_NAME

MON, TUE, WED = (date(2025, 3, n) for n in (10, 11, 12))
GOOD, BAD = make_chain(MON), make_chain(MON, seed=1)
BAD_ROWS_DELETED = expiries_of(BAD, 0, 1, 2)


@pytest.mark.parametrize(
    "versions",
    [[BAD, GOOD], [BAD, BAD_ROWS_DELETED], [GOOD, BAD, GOOD], [GOOD, BAD, GOOD, BAD]],
    ids=["rows fixed", "rows deleted", "restored", "restored twice"],
)
def test_the_last_version_stands_and_all_are_kept(inbox, versions):
    for version in versions:
        inbox.take("xsp.csv", version)
        assert inbox.best() == {MON: version.snapshot_id}
    assert inbox.partial_days() == []
    assert f"replaces {versions[-2].snapshot_id}" in inbox.notes
    assert len(inbox.archive.names("chains")) == len(inbox.sql("FROM snapshots")) == 2
    inbox.assert_the_archive_gives_the_same()


def test_a_corrected_spot_or_time_takes_effect_and_can_be_taken_back(inbox):
    spot = true_spot(MON)
    for stated in spot + 0.1, spot, spot + 0.1:
        assert inbox.take("xsp.csv", GOOD, spot=stated).spots() == [stated]
    for hour in 16, 11, 12, 16:
        inbox.take("xsp.csv", GOOD, quote_date=f"{MON} {hour}:00")
        chosen = "SELECT hour(quote_time) - 4, s.is_close FROM ranked_snapshots JOIN snapshots s"
        assert inbox.sql(f"{chosen} USING (snapshot_id)") == [(hour, hour == 16)]
    inbox.assert_the_archive_gives_the_same()


@pytest.mark.parametrize("labels", [(TUE, WED), (TUE, MON), (MON, TUE, MON), (MON, TUE, WED)])
def test_a_corrected_date_moves_the_day(inbox, labels):
    for label in labels:
        assert list(inbox.take("xsp.csv", relabelled(GOOD, label)).best()) == [label]
    assert f"same prices under the date {labels[-2]}" in inbox.notes
    inbox.assert_the_archive_gives_the_same()


def test_a_corrected_date_gives_back_the_day_that_the_wrong_one_took(inbox):
    tuesday = make_chain(TUE)
    for chain in GOOD, relabelled(tuesday, MON), tuesday:
        inbox.take("latest.csv", chain)
    assert inbox.best() == {MON: GOOD.snapshot_id, TUE: tuesday.snapshot_id}
    for chain in (
        expiries_of(tuesday, 0, 1, 2, 4),
        relabelled(expiries_of(tuesday, 0, 1, 2, 4), WED),
    ):
        inbox.take("latest.csv", chain)
    assert list(inbox.best()) == [MON, WED]


def test_a_stale_download_over_the_last_one_is_no_corrected_date(inbox):
    for chain in GOOD, make_chain(TUE), relabelled(make_chain(TUE), WED):
        inbox.take("latest.csv", chain)
    assert list(inbox.best()) == [MON, TUE]
    assert "repeats the prices of 2025-03-11" in inbox.warnings


def test_quotes_are_not_moved_to_a_day_that_came_after_their_capture(inbox, monkeypatch):
    class MondayEvening(datetime):
        @classmethod
        def now(cls, _zone):
            return datetime(2025, 3, 10, 22, tzinfo=UTC)

    with monkeypatch.context() as patch:
        patch.setattr(folder, "datetime", MondayEvening)
        inbox.take("latest.csv", GOOD)
    assert inbox.take("latest.csv", relabelled(GOOD, TUE)).best() == {MON: GOOD.snapshot_id}


@pytest.mark.parametrize("fate", ["a new day", "zeros", "no chain", "deleted", "overnight"])
def test_a_file_that_moves_on_keeps_its_day(inbox, fate):
    path = inbox.save("xsp.csv", GOOD)
    inbox.run()
    {
        "a new day": lambda: inbox.save("xsp.csv", make_chain(TUE)),
        "zeros": lambda: inbox.save("xsp.csv", zeroed(GOOD)),
        "no chain": lambda: path.write_text("milk,eggs\n1,2\n"),
        "deleted": path.unlink,
        "overnight": lambda: inbox.save("xsp.csv", BAD, quote_date=f"{TUE} 04:00"),
    }[fate]()
    assert inbox.run().best()[MON] == GOOD.snapshot_id
    assert inbox.take("xsp.csv", BAD_ROWS_DELETED).best()[MON] == BAD_ROWS_DELETED.snapshot_id


def test_the_last_sound_version_serves_while_the_new_one_fails(inbox):
    for version in (versions := [BAD, BAD_ROWS_DELETED, unpaired(GOOD)]):
        inbox.take("xsp.csv", version)
    rates.take_number(rates.RateUpdate(lambda: runner_in(inbox.data)), 0.04)
    with runner_in(inbox.data) as runner:
        clean_days(runner, Choice())
    ranked = inbox.sql("SELECT snapshot_id FROM ranked_snapshots ORDER BY rank")
    assert ranked == [(chain.snapshot_id,) for chain in versions[::-1]]
    assert inbox.sql("SELECT snapshot_id FROM day_surfaces") == [(BAD_ROWS_DELETED.snapshot_id,)]


def test_only_the_changed_day_of_a_file_of_many_is_replaced(inbox):
    def save(*chains):
        texts = [inbox.save("all.csv", chain).read_text() for chain in chains]
        (inbox.source / "all.csv").write_text("".join(texts))
        return inbox.run().best()

    tuesday = make_chain(TUE)
    save(BAD, tuesday)
    assert save(BAD_ROWS_DELETED, tuesday) == {
        MON: BAD_ROWS_DELETED.snapshot_id,
        TUE: tuesday.snapshot_id,
    }
    assert inbox.sql("SELECT snapshot_id FROM set_aside") == [(BAD.snapshot_id,)]


def test_a_backup_of_the_bad_version_does_not_undo_the_correction(inbox):
    inbox.take("xsp.csv", BAD)
    inbox.save("backup.csv", BAD)
    inbox.take("xsp.csv", BAD_ROWS_DELETED)
    assert "backup.csv repeats XSP on 2025-03-10" in inbox.notes
    assert inbox.run(reread=True).best() == {MON: BAD_ROWS_DELETED.snapshot_id}


def test_namesakes_in_two_folders_replace_nothing(inbox):
    inbox.take("close/xsp.csv", GOOD)
    inbox.take("noon/xsp.csv", BAD, quote_date=f"{MON} 12:00")
    (inbox.archive.root / LEDGER_NAME).unlink()
    assert inbox.run().best() == {MON: GOOD.snapshot_id}
    assert inbox.sql("FROM set_aside") == []


@pytest.mark.parametrize("change", ["folder moved", "file renamed", "no ledger", "released ledger"])
def test_a_file_keeps_its_history(inbox, change):
    path, name = inbox.save("sub/xsp.csv", BAD), "sub/xsp.csv"
    inbox.run()
    ledger = inbox.archive.root / LEDGER_NAME
    if change == "folder moved":
        inbox.source = shutil.move(inbox.source, inbox.source.with_name("elsewhere"))
    elif change == "file renamed":
        path.rename(inbox.source / (name := "new.csv"))
        inbox.run()
    elif change == "no ledger":
        ledger.unlink()
    else:
        reading = {"usable": [chain_name(BAD)], "unread": [], "flawed": []}
        reading |= {"contents": [1, 1], "circumstances": [None, 1]}
        ledger.write_text(json.dumps({"files": {path.as_uri(): reading}, "joins": {}}))
    assert inbox.take(name, BAD_ROWS_DELETED).best() == {MON: BAD_ROWS_DELETED.snapshot_id}


def test_a_corrected_or_late_piece_replaces_the_whole(inbox):
    for index in range(4):
        inbox.take(f"{index}.csv", expiries_of(GOOD, index))
    assert inbox.take("4.csv", expiries_of(GOOD, 4)).best() == {MON: GOOD.snapshot_id}
    quotes = GOOD.quotes
    cut = with_quotes(GOOD, quotes[(quotes["expiry"] > quotes["expiry"][0]) | (quotes.index < 20)])
    inbox.take("0.csv", expiries_of(cut, 0))
    assert inbox.sql("SELECT snapshot_id FROM ranked_snapshots") == [(cut.snapshot_id,)]
    (inbox.source / "1.csv").unlink()
    os.utime(inbox.source / "2.csv")
    assert inbox.run().best() == {MON: cut.snapshot_id}
    inbox.assert_the_archive_gives_the_same()


def test_pieces_overwritten_one_by_one_with_the_next_day_keep_the_last(inbox):
    for chain in GOOD, make_chain(TUE):
        for index in range(5):
            inbox.take(f"{index}.csv", expiries_of(chain, index))
    assert inbox.best() == {MON: GOOD.snapshot_id, TUE: make_chain(TUE).snapshot_id}
    assert len(inbox.sql("FROM ranked_snapshots")) == 2


def test_a_run_killed_before_it_records_a_correction_loses_none(inbox, monkeypatch):
    inbox.take("xsp.csv", BAD)
    with monkeypatch.context() as patch:
        patch.setattr(folder, "_SECONDS_BETWEEN_SAVES", -1)
        patch.setattr(settling, "group_pieces", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            inbox.take("xsp.csv", BAD_ROWS_DELETED)
    assert inbox.run().best() == {MON: BAD_ROWS_DELETED.snapshot_id}


VERSIONS = [GOOD, BAD, BAD_ROWS_DELETED, zeroed(GOOD), make_chain(TUE), make_chain(TUE, seed=1)]


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(VERSIONS), min_size=4, max_size=7))
def test_each_day_follows_its_last_usable_version(tmp_path_factory, versions):
    inbox, expected = Inbox(tmp_path_factory.mktemp("versions")), {}
    for chain in versions:
        if chain.quotes["ask"].any():
            expected[chain.trade_date] = chain.snapshot_id
        assert inbox.take("xsp.csv", chain).best() == expected
