"""Snapshots saved in pieces: calls and puts apart, or a file for each expiry."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import pandas as pd

from vol_assets.market.chain import Chain

_SAME_PULL = timedelta(minutes=30)  # the most between the pieces of an intraday snapshot


@dataclass
class _Group:
    members: list[int]
    series: set[tuple[Any, ...]]  # root, expiry and side
    is_close: bool
    time: Any

    def accepts(self, other: "_Group") -> bool:
        closing = self.is_close and other.is_close
        intraday = not (self.is_close or other.is_close) and self.time and other.time
        together = closing or (intraday and abs(self.time - other.time) <= _SAME_PULL)
        return bool(together) and self.series.isdisjoint(other.series)


def group_pieces(chains: Iterable[Chain]) -> list[list[int]]:
    """Which of one ticker's chains of one day, by position, are pieces of one snapshot."""
    groups: list[_Group] = []
    for index, chain in enumerate(chains):
        series = chain.quotes[["root", "expiry", "is_call"]].drop_duplicates()
        piece = _Group(
            [index], set(series.itertuples(index=False)), chain.is_close, chain.quote_time
        )
        if group := next((group for group in groups if group.accepts(piece)), None):
            group.members.append(index)
            group.series |= piece.series
        else:
            groups.append(piece)
    return [group.members for group in groups]


def join_pieces(pieces: Sequence[Chain]) -> Chain:
    first, *rest = pieces
    if not rest:
        return first
    return replace(
        first,
        quotes=pd.concat([piece.quotes for piece in pieces], ignore_index=True),
        source=f"{first.source} and {len(rest)} more",
        quote_time=max((piece.quote_time for piece in pieces if piece.quote_time), default=None),
        spot=next((piece.spot for piece in pieces if piece.spot), None),
    )
