"""A book of positions: option contracts and shares, on any tickers."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from vol_assets.market.symbols import parse_root, parse_symbol, underlying
from vol_assets.market.terms import is_adjusted

# A table as arrays by name. A data frame for each ticker and day would cost more than its prices.
Columns = dict[str, np.ndarray]

_KINDS = {"line": int, "ticker": object, "symbol": object, "quantity": float}
_KINDS |= {"is_share": bool, "multiplier": float}
_SHARES_PER_CONTRACT = 100
_OTHER_MULTIPLIERS = {"NANOS": 1}


@dataclass(frozen=True)
class Book:
    """Quantities by symbol: contracts of an option, or shares of a ticker. Short is negative.

    The symbols and quantities are those of the day `as_of`. `splits` gives each ticker's new shares
    for an old one, by the first day on the new basis, and restates the book on other days.
    """

    quantities: Mapping[str, float]
    as_of: date | None = None
    splits: Mapping[str, Mapping[date, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, book: "BookLike") -> "Book":
        """A book from a mapping, or from a frame with the columns symbol and quantity."""
        if isinstance(book, Book):
            return book
        if not isinstance(book, pd.DataFrame):
            return cls.netted(book.items())
        if missing := {"symbol", "quantity"} - set(book.columns):
            raise ValueError(f"the book has no column named {' or '.join(sorted(missing))}")
        return cls.netted(zip(book["symbol"], book["quantity"], strict=True))

    @classmethod
    def netted(cls, lots: Iterable[tuple[object, float]]) -> Self:
        """Add up the lots of each symbol, and leave out those that come to nothing."""
        by_symbol: dict[str, list[float]] = {}
        for symbol, quantity in lots:
            if isinstance(quantity, str) or not math.isfinite(quantity):
                raise ValueError(f"the quantity of {symbol!r} must be a number, got {quantity!r}")
            by_symbol.setdefault(str(symbol).strip(), []).append(quantity)
        # Rounding lets lots of 0.1, 0.2 and -0.3 shares cancel.
        totals = {symbol: round(math.fsum(each), 9) for symbol, each in by_symbol.items()}
        return cls({symbol: total for symbol, total in totals.items() if total})

    @cached_property
    def positions(self) -> dict[str | None, Columns]:
        """The positions on each ticker. Those whose symbol can't be read are under None."""
        rows: dict[str | None, list[tuple[int, str | None, str, float, bool, float]]] = {}
        for line, (symbol, quantity) in enumerate(self.quantities.items(), 1):
            ticker, is_share, multiplier = _instrument(symbol)
            rows.setdefault(ticker, []).append(
                (line, ticker, symbol, quantity, is_share, multiplier)
            )
        return {
            ticker: {
                name: np.array(values, kind)
                for (name, kind), values in zip(_KINDS.items(), zip(*own, strict=True), strict=True)
            }
            for ticker, own in rows.items()
        }

    @cached_property
    def tickers(self) -> frozenset[str]:
        return frozenset(filter(None, self.positions))

    def split(self, ticker: str, day: date) -> float:
        """The shares on `day` that one share of the book is."""
        if self.as_of is None:
            return 1.0
        splits = self.splits.get(ticker, {}).items()
        return math.prod(
            ratio ** ((first <= day) - (first <= self.as_of)) for first, ratio in splits
        )


BookLike: TypeAlias = Book | Mapping[str, float] | pd.DataFrame


def _instrument(symbol: str) -> tuple[str | None, bool, float]:
    if contract := parse_symbol(symbol):
        ticker = underlying(contract.root)
        return ticker, False, _OTHER_MULTIPLIERS.get(ticker, _SHARES_PER_CONTRACT)
    if (root := parse_root(symbol)) and not is_adjusted(root, underlying(root)):
        return underlying(root), True, 1
    return None, False, math.nan
