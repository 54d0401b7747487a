"""Snapshots saved in pieces: calls and puts apart, or a file for each expiry."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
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


def _series(chain: Chain) -> set[tuple[Any, ...]]:
    series = chain.quotes[["root", "expiry", "is_call"]].drop_duplicates()
    return set(series.itertuples(index=False))


def is_piece(chain: Chain) -> bool:
    return chain.quotes["expiry"].nunique() == 1 or chain.quotes["is_call"].nunique() == 1


def group_pieces(chains: Iterable[Chain]) -> list[list[int]]:
    """Which of one ticker's chains of one day, by position, are pieces of one snapshot."""
    groups: list[_Group] = []
    for index, chain in enumerate(chains):
        piece = _Group([index], _series(chain), chain.is_close, chain.quote_time)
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


class Pull:
    """One ticker's pieces in one folder, for as long as no series comes twice among them.

    A far expiry can go days without a trade. Dated by its own trades, its file would pass for the
    chain of an earlier day. So it takes its day from the pieces that were saved with it.
    """

    def __init__(self) -> None:
        self._pieces: list[Chain] = []
        self._series: set[tuple[Any, ...]] | None = set()  # None once one has come twice

    def add(self, piece: Chain) -> list[Chain]:
        """Hold a piece. If that shows the folder to hold several pulls, give all back instead."""
        self._pieces.append(piece)
        if self._series is not None and self._series.isdisjoint(series := _series(piece)):
            self._series |= series
            return []
        pieces, self._pieces, self._series = self._pieces, [], None
        return pieces

    def join(self) -> tuple[Chain | None, list[Chain]]:
        """The whole, if some pieces can't tell their day and the others agree; and the rest."""
        day = max((piece.trade_date for piece in self._pieces), default=date.min)
        # A script that overwrites its files each day leaves those of expired options behind.
        expired = [piece for piece in self._pieces if piece.quotes["expiry"].max().date() < day]
        live = [piece for piece in self._pieces if piece not in expired]
        latest = [piece for piece in live if piece.trade_date == day]
        sure = [piece for piece in live if piece.day_is_sure]
        agreed = set(sure) <= set(latest) and len(group_pieces(sure)) <= 1
        if not agreed or len(live) <= max(len(sure), 1):
            return None, self._pieces
        is_close = any(piece.is_close for piece in sure or latest)
        return replace(join_pieces(live), trade_date=day, is_close=is_close), expired
