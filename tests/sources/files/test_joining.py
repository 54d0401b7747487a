"""Pieces give the snapshot that they were cut from, and never a day of their own making."""

from dataclasses import replace
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.files.samples import DAY, EXPIRIES, as_text, expected, found, long, make_quotes
from vol_assets.market.calendar import NEW_YORK
from vol_assets.market.chain import ChainError
from vol_assets.sources.files import (
    chain_files,
    file_chains,
    group_pieces,
    iter_chains,
    join_pieces,
    outline,
    read_chain,
)

FRIDAY, MONDAY = date(2024, 3, 1), date(2024, 3, 4)
FAR = EXPIRIES[-1]


def piece(day, expiry, traded=None):
    """Twenty contracts, which all traded on the day, or else one did, on `traded`."""
    quotes = [q for q in make_quotes(day, bump=day.day) if q.expiry == expiry]
    time = datetime.combine(traded or day, datetime.min.time(), NEW_YORK) + timedelta(minutes=959)
    quotes += [replace(q, strike=q.strike + 1) for q in quotes]
    return [replace(q, traded=None if traded and i else time) for i, q in enumerate(quotes)]


def write(folder, pieces):
    folder.mkdir(exist_ok=True)
    for number, quotes in enumerate(pieces):
        rows = long(quotes, date=None, last_trade=lambda q: q.traded)
        (folder / f"{number}.csv").write_text(as_text(rows))
    return folder


def snapshots(folder):
    """The quotes by day, and the number of refusals, as the daily job finds them."""
    chains = [chain for file in chain_files(folder) for chain in file_chains(file)]
    groups = group_pieces([outline(chain, "") for chain in chains])
    assert sorted(i for group in groups for i in group.members) == list(range(len(chains)))
    wholes = [join_pieces([chains[i] for i in g.members], g) for g in groups if not g.refusal]
    assert len({whole.trade_date for whole in wholes}) == len(wholes)
    return {whole.trade_date: found(whole) for whole in wholes}, len(groups) - len(wholes)


def union(pieces):
    return expected([quote for quotes in pieces for quote in quotes])


@pytest.mark.parametrize("twice", [0, 2])
@pytest.mark.parametrize("near_traded", [None, DAY])
def test_a_quiet_expiry_takes_the_day_of_its_pull(tmp_path, twice, near_traded):
    pieces = [*(piece(DAY, e, near_traded) for e in EXPIRIES[:2]), piece(DAY, FAR, FRIDAY)]
    write(tmp_path, [*pieces, pieces[twice]])
    (chain,) = iter_chains(tmp_path)
    assert (chain.trade_date, chain.is_close, found(chain)) == (DAY, True, union(pieces))
    assert read_chain(tmp_path, trade_date=DAY).snapshot_id == chain.snapshot_id


def test_files_of_several_expiries_each_are_joined(tmp_path):
    later = FAR + timedelta(28)
    far = piece(DAY, FAR) + [replace(q, expiry=later) for q in piece(DAY, FAR)]
    pieces = [piece(DAY, EXPIRIES[0]) + piece(DAY, EXPIRIES[1]), far]
    (chain,) = iter_chains(write(tmp_path, pieces))
    assert found(chain) == union(pieces) == found(read_chain(tmp_path))


def test_of_a_piece_saved_twice_after_the_close_the_later_counts(tmp_path):
    near, far = piece(DAY, EXPIRIES[0]), piece(DAY, FAR)
    again = [replace(q, ask=q.ask + 1, traded=q.traded + timedelta(minutes=9)) for q in near]
    assert snapshots(write(tmp_path, [again, near, far])) == ({DAY: union([again, far])}, 0)


def test_many_days_of_a_quiet_expiry_in_one_folder_are_refused(tmp_path):
    write(tmp_path, [piece(MONDAY, FAR, FRIDAY), piece(DAY, FAR, DAY)])
    assert snapshots(tmp_path) == ({}, 2)
    with pytest.raises(ChainError, match=r"0\.csv: its trading day can't be told.*quote_date"):
        read_chain(tmp_path)


def test_whole_chains_that_moved_without_a_trade_between_them_are_refused(tmp_path):
    days = [[q for e in EXPIRIES for q in piece(day, e, FRIDAY)] for day in (FRIDAY, MONDAY)]
    assert snapshots(write(tmp_path, days[:1])) == ({FRIDAY: expected(days[0])}, 0)
    assert snapshots(write(tmp_path, days)) == ({}, 2)


def test_a_refused_piece_does_not_bar_the_days_in_other_folders(tmp_path):
    write(tmp_path / "a", [piece(MONDAY, FAR, FRIDAY)])
    write(tmp_path / "b", [piece(DAY, EXPIRIES[0])])
    assert found(read_chain(tmp_path, trade_date=DAY)) == expected(piece(DAY, EXPIRIES[0]))


def test_a_quiet_expiry_alone_gives_no_day_but_can_be_given_one(tmp_path):
    write(tmp_path, [piece(DAY, FAR, FRIDAY)])
    assert snapshots(tmp_path) == ({}, 1)
    assert not read_chain(tmp_path / "0.csv").day_is_sure
    assert read_chain(tmp_path / "0.csv", trade_date=DAY).trade_date == DAY


@settings(max_examples=8)
@given(st.lists(st.booleans(), min_size=3, max_size=3), st.randoms(use_true_random=False))
def test_in_a_flat_folder_a_piece_joins_its_own_day_or_none(tmp_path_factory, trades, random):
    days, traded, near, far = [FRIDAY, MONDAY, DAY], date(2024, 2, 26), {}, {}
    for day, it_trades in zip(days, trades, strict=True):
        traded = day if it_trades else traded
        near[day], far[day] = piece(day, EXPIRIES[0]), piece(day, FAR, traded)
    pieces = random.sample([*near.values(), *far.values()], 6)
    by_day, refused = snapshots(write(tmp_path_factory.mktemp("flat"), pieces))
    assert sorted(by_day) == days
    assert all(by_day[d] in (union([near[d]]), union([near[d], far[d]])) for d in days)
    assert refused == sum(by_day[day] == union([near[day]]) for day in days)
    assert (refused == 0) == all(trades[1:])
