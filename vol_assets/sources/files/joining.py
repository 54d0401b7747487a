"""Snapshots saved in pieces: calls and puts apart, or a file for each expiry.

A series is one root, side and expiry. Chains of one day that share no series are one snapshot.
A far expiry can go days without a trade, so a piece that only its trades date would pass for the
chain of an earlier day. It takes the day of the one snapshot in its folder that lacks it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from vol_assets.market.chain import Chain, ChainError, coded_roots

_SAME_PULL = timedelta(minutes=30)  # the most between the pieces of an intraday snapshot
_Series = set[tuple[str, int]]  # root and side, and the expiry's ordinal


class Outline(NamedTuple):
    """What `group_pieces` needs to know of a chain: small enough to keep for every file."""

    folder: str
    source: str
    snapshot_id: str
    ticker: str
    trade_date: date
    quote_time: datetime | None
    is_close: bool
    day_is_sure: bool
    is_piece: bool  # one expiry, or one side
    series: str  # days to each expiry, as in "SPY:C 0 1 7,SPY:P 0 1 7"


def outline(chain: Chain, folder: str) -> Outline:
    codes, roots = coded_roots(quotes := chain.columns)
    days = np.asarray(quotes["expiry"], "datetime64[D]") - np.datetime64(chain.trade_date)
    names, days = [f"{root}:{side}" for root in roots.to_pylist() for side in "PC"], days.view(int)
    held = defaultdict[int, list[int]](list)
    for each in pd.unique(days * len(names) + 2 * codes + quotes["is_call"]).tolist():
        held[each % len(names)].append(each // len(names))
    series = ",".join(f"{names[i]} {' '.join(map(str, sorted(held[i])))}" for i in held)
    is_piece = bool(days.min() == days.max() or len({i % 2 for i in held}) == 1)
    dating = chain.trade_date, chain.quote_time, chain.is_close, chain.day_is_sure
    return Outline(folder, chain.source, chain.snapshot_id, chain.ticker, *dating, is_piece, series)


@dataclass(eq=False)
class Group:
    """The chains of one snapshot. It starts as one chain and that chain's copies."""

    first: Outline  # which gives the snapshot its day
    members: list[int]  # positions among the outlines
    folders: set[str]
    refusal: str | None = None

    @property
    def day(self) -> tuple[str, date]:
        return self.first.ticker, self.first.trade_date

    @cached_property
    def series(self) -> _Series:
        start, sides = self.first.trade_date.toordinal(), self.first.series.split(",")
        return {(side, start + int(day)) for side, *days in map(str.split, sides) for day in days}

    def lacks(self, other: "Group") -> bool:
        """Whether `other` holds only other series, and they had not all expired by this day."""
        alive = max(expiry for _, expiry in other.series) >= self.first.trade_date.toordinal()
        return alive and self.series.isdisjoint(other.series)

    def accepts(self, other: "Group") -> bool:
        a, b = self.first, other.first
        if a.is_close and b.is_close:
            again = a.is_piece and b.is_piece and other.series <= self.series
            return again or self.series.isdisjoint(other.series)
        if a.is_close or b.is_close or not a.quote_time or not b.quote_time:
            return False
        return abs(a.quote_time - b.quote_time) <= _SAME_PULL and self.lacks(other)

    def contradicts(self, other: "Group") -> bool:
        """Whether two undated chains in a folder have the same last trade but other prices."""
        a, b = self.first, other.first
        undated = not (a.day_is_sure or b.day_is_sure) and a.folder == b.folder
        return undated and a.quote_time == b.quote_time and a.snapshot_id != b.snapshot_id

    def add(self, other: "Group") -> None:
        self.series |= other.series
        self.members = sorted(self.members + other.members)
        self.folders |= other.folders


def group_pieces(outlines: Sequence[Outline]) -> list[Group]:
    """Sort chains into snapshots. Each is in exactly one group, and a whole chain is alone."""
    parts: dict[object, Group] = {}
    for i, one in enumerate(outlines):
        key = (one.snapshot_id, one.folder, one.is_close) if one.is_piece else i
        parts.setdefault(key, Group(one, [], {one.folder})).members.append(i)
    by_day: dict[tuple[str, date], list[Group]] = defaultdict(list)
    undated: dict[tuple[str, str], list[Group]] = defaultdict(list)
    for part in parts.values():
        one = part.first
        if one.is_piece and not one.day_is_sure:
            undated[one.ticker, one.folder].append(part)
            continue
        same_day = by_day[part.day]
        if whole := next((other for other in same_day if other.accepts(part)), None):
            whole.add(part)
        else:
            same_day.append(part)
    refused = [one for day in by_day.values() for one in day if any(map(one.contradicts, day))]
    wholes = [whole for day in by_day.values() for whole in day if whole not in refused]
    by_folder: dict[tuple[str, str], list[Group]] = defaultdict(list)
    for whole in wholes:
        for folder in whole.folders:
            by_folder[whole.first.ticker, folder].append(whole)
    for place, pieces in undated.items():
        pull, unplaced = _place(pieces, by_folder[place])
        wholes += pull
        refused += unplaced
    for part in refused:
        part.refusal = _no_day(part.first)
    return sorted(wholes + refused, key=lambda group: group.members[0])


def _place(pieces: list[Group], wholes: list[Group]) -> tuple[list[Group], list[Group]]:
    """Add each undated piece to the one snapshot that lacks it.

    Returns any new snapshot that later pieces form together, and the pieces that have no place.
    """
    pieces = sorted(pieces, key=lambda piece: (piece.first.trade_date, piece.first.is_close))[::-1]
    latest = max((whole.first.trade_date for whole in wholes), default=date.min)
    later, left = [], []
    for piece in pieces:
        day = piece.first.trade_date
        open_to_it = [w for w in wholes if w.first.trade_date >= day and w.lacks(piece)]
        rivals = [p for p in pieces if p.first.trade_date == day and p.series & piece.series]
        if day > latest:
            later.append(piece)
        elif len({whole.first.trade_date for whole in open_to_it}) == len(rivals) == 1:
            max(open_to_it, key=lambda whole: len(whole.series)).add(piece)
        else:
            left.append(piece)
    # Pieces in which no series comes twice are one pull, of the day of their latest trade.
    live = [piece for piece in later if piece is later[0] or later[0].lacks(piece)]
    held = [series for piece in later for series in piece.series]
    if len(live) < 2 or len(set(held)) < len(held):
        return [], left + later
    for piece in live[1:]:
        live[0].add(piece)
    return live[:1], left + [piece for piece in later if piece not in live]


def _no_day(piece: Outline) -> str:
    return (
        f"{piece.source}: its trading day can't be told. It has no date and few trades, the last "
        f"on {piece.trade_date}, so it may be of a later day, and the files beside it don't settle "
        "which. Add a quote_date column, or keep each day's pieces in a folder of their own"
    )


def join_pieces(chains: Sequence[Chain], group: Group) -> Chain:
    """The snapshot that a group's chains make up. Of a piece saved twice, the later one counts."""
    if group.refusal:
        raise ChainError(group.refusal)
    if len(chains) == 1:
        return chains[0]
    start = datetime.min.replace(tzinfo=UTC)
    newest_first = sorted(chains, key=lambda chain: chain.quote_time or start)[::-1]
    quotes = pd.concat(piece.quotes.assign(piece=i) for i, piece in enumerate(newest_first))
    newest = quotes.groupby(["root", "is_call", "expiry"])["piece"].transform("min")
    quotes = quotes[(quotes["piece"] == newest).to_numpy()].drop(columns="piece")
    return replace(
        chains[0],
        trade_date=group.first.trade_date,
        quotes=quotes.sort_values("expiry", kind="stable", ignore_index=True),
        source=f"{chains[0].source} and {len(chains) - 1} more",
        quote_time=newest_first[0].quote_time,
        is_close=group.first.is_close,
        spot=next((piece.spot for piece in newest_first if piece.spot), None),
        day_is_sure=any(piece.day_is_sure for piece in chains),
    )
