"""A snapshot that was saved as several files."""

from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from tests.daily.synthetic import make_chain, write_chain
from tests.defs.harness import failed_checks, table_digests
from vol_assets import read_chain
from vol_assets.market.files.pieces import group_pieces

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
    job.succeed()
    assert table_digests(job.data) == before


def test_only_pieces_of_one_pull_are_joined():
    def at(chain, hour, minute):
        moment = datetime(2025, 3, 10, hour, minute, tzinfo=UTC)
        return replace(chain, is_close=False, quote_time=moment)

    puts, calls = pieces(make_chain(DAY), "is_call")
    chains = [at(puts, 15, 0), at(calls, 18, 0), calls, at(calls, 15, 2), puts, make_chain(DAY)]
    assert group_pieces(chains) == [[0, 3], [1], [2, 4], [5]]
