"""A snapshot that was saved as several files."""

from dataclasses import replace
from datetime import date

import pandas as pd
import pytest

from tests.defs.harness import error_text, failed_checks, table_digests
from tests.ingest.synthetic import make_chain, true_spot, write_chain
from vol_assets import read_chain
from vol_assets.market.cleaning import MIN_LIVE_QUOTES

DAY = date(2025, 3, 10)


def pieces(chain, *columns):
    return [replace(chain, quotes=rows) for _, rows in chain.quotes.groupby(list(columns))]


@pytest.mark.parametrize("column", ["is_call", "expiry"])
def test_pieces_give_the_mark_of_the_whole(job, column):
    whole = read_chain(write_chain(job.data.parent / "whole.csv", make_chain(DAY)))
    for number, piece in enumerate(pieces(make_chain(DAY), column)):
        write_chain(job.source / f"{number}.csv", piece)
    assert read_chain(job.source).snapshot_id == whole.snapshot_id
    assert failed_checks(job.succeed()) == {}
    marks = job.sql("SELECT snapshot_id, is_partial FROM param_timeseries")
    assert marks == [(whole.snapshot_id, False)]
    before = table_digests(job.data)
    job.succeed(["spy_chain"])
    assert table_digests(job.data) == before


def write_dump(path, chain, traded):
    """With last trades, and no date of its own."""
    rows = pd.read_csv(write_chain(path, chain)).drop(columns="quote_date")
    rows.assign(last_trade=traded).to_csv(path, index=False)


def write_pull(folder, day, *, active):
    """A file for each expiry. One contract of the last has traded, and that on an earlier day."""
    *near, far = pieces(make_chain(day), "expiry")
    for number, piece in enumerate(near):
        traded = [f"{day} 15:59"] * active + [None] * (len(piece.quotes) - active)
        write_dump(folder / f"{number}.csv", piece, traded)
    write_dump(folder / "far.csv", far, ["2025-03-05 11:02"] + [None] * (len(far.quotes) - 1))
    return read_chain(write_chain(folder.parents[1] / "whole.csv", make_chain(day))).snapshot_id


@pytest.mark.parametrize("active", [20, 2])
def test_an_expiry_that_has_not_traded_takes_the_day_of_its_pull(job, active):
    days = [DAY, date(2025, 3, 11)]
    wholes = [write_pull(job.source / str(day), day, active=active) for day in days]
    assert read_chain(job.source / str(DAY)).snapshot_id == wholes[0]
    assert read_chain(job.source, trade_date=days[1]).snapshot_id == wholes[1]
    assert failed_checks(job.succeed()) == {}
    marks = job.sql("SELECT trade_date, snapshot_id FROM param_timeseries ORDER BY trade_date")
    assert marks == list(zip(days, wholes, strict=True))
    before = table_digests(job.data)
    job.succeed(["spy_chain"])
    assert table_digests(job.data) == before
    assert job.rebuild().success
    assert job.marked_days() == days


def test_a_file_left_from_an_expired_option_stays_out_of_the_pull(job):
    whole = write_pull(job.source / "latest", DAY, active=20)
    old = pieces(make_chain(date(2025, 2, 3)), "expiry")[0]
    write_dump(job.source / "latest" / "old.csv", old, "2025-02-03 15:59")
    job.succeed()
    assert job.marked_days() == [date(2025, 2, 3), DAY]
    assert job.column("SELECT snapshot_id FROM param_timeseries ORDER BY trade_date")[1] == whole


def write_lone_pieces(folder, indices, trades):
    days = [DAY, date(2025, 3, 11)]
    for day, index in zip(days, indices, strict=True):
        piece = pieces(make_chain(day), "expiry")[index]
        traded = [f"{day} 15:59"] * trades + [None] * (len(piece.quotes) - trades)
        write_dump(folder / f"{day}.csv", piece, traded)
    return days


def test_pieces_that_are_sure_of_their_days_stay_apart(job):
    days = write_lone_pieces(job.source, (2, 3), trades=20)
    job.succeed()
    assert job.marked_days() == days


def test_an_undated_piece_never_invents_a_day(job):
    write_lone_pieces(job.source, (2, 2), trades=1)
    assert "its trading day can't be told" in error_text(job.run())
    assert job.sql("FROM ranked_snapshots") == []


def test_pieces_too_small_for_a_mark_give_one_together(job):
    chain = make_chain(DAY)
    near = chain.quotes[(chain.quotes["strike"] - true_spot(DAY)).abs() <= 25]
    small = pieces(replace(chain, quotes=near), "expiry", "is_call")
    assert max(len(piece.quotes) for piece in small) < MIN_LIVE_QUOTES
    for number, piece in enumerate(small):
        write_chain(job.source / f"{number}.csv", piece)
    job.succeed()
    assert job.column("SELECT snapshot_id FROM param_timeseries") == [
        read_chain(job.source).snapshot_id
    ]
