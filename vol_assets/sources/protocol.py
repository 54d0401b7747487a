"""What the daily job asks of a source of option chains."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Protocol

import pandas as pd

from vol_assets.market.chain import Chain


class Source(Protocol):
    """A vendor or the demo market. A subclass need only give `chains`."""

    def subjects(self, tickers: Sequence[str], /) -> Sequence[str]:
        """What to ask for, one at a time, so that one's failure does not cost the others."""
        return tickers

    def chains(self, subject: str, /) -> Iterable[Chain]:
        """The chains of a ticker. Raises `ChainError`, with the cause, if it has none."""
        ...

    def closes(self, ticker: str, start: date, /) -> pd.DataFrame | None:
        """A row for each trading day since `start`, or None if the source has no closes.

        The columns are trade_date, close and split_ratio, and dividend if the source knows it: the
        cash that goes ex on that day, or 0. Money is for one share as it traded on that day.
        """
        return None
