"""Positions and trades in options and shares, and the corporate actions that change them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from vol_assets.fair.value import strike_of
from vol_assets.market.calendar import as_date
from vol_assets.market.symbols import parse_root, parse_symbol, underlying
from vol_assets.market.terms import is_adjusted

# A table as arrays by name. A data frame for each ticker and day would cost more than its prices.
Columns = dict[str, np.ndarray]

_SHARES_PER_CONTRACT = 100
_OTHER_MULTIPLIERS = {"NANOS": 1}


class Instrument(NamedTuple):
    ticker: str | None  # None where the symbol can't be read
    is_share: bool
    multiplier: float


class Trade(NamedTuple):
    date: date
    symbol: str
    quantity: float
    price: float
    fees: float = 0.0
    closes: bool = False
    problem: str | None = None


class Action(NamedTuple):
    """A corporate action. `day` is the first on the new terms."""

    day: date
    kind: Literal["split", "special dividend", "spin-off", "unexplained jump"]
    ratio: float = 1.0  # new shares for each old one
    lowered: float = 0.0  # the dollars that were paid on a share, and taken off each strike


class Line(NamedTuple):
    """A position, on the terms of one day."""

    line: int  # its place in the book, or 0 if a trade or a delivery opened it
    symbol: str
    quantity: float
    strike: float = math.nan  # of a restated contract, whose symbol rounds it
    note: str | None = None
    problem: str | None = None
    later: "Line | None" = None  # what it was restated from, if that was back in time

    def restated(self, action: Action, spot: float, backwards: bool = False) -> "Line":
        """The same position after an action, or before it. `spot` is on its own terms."""
        ratio = 1 / action.ratio if backwards else action.ratio
        quantity, contract = round(self.quantity * ratio, 9), parse_symbol(self.symbol)
        if self.later and not backwards:
            return self.later._replace(line=self.line, quantity=quantity)
        line = self._replace(quantity=quantity, later=self if backwards else None)
        event = f"the {action.kind} of {action.day}"
        if action.kind == "unexplained jump" or (action.kind == "spin-off" and contract):
            return line._replace(problem=f"has terms that are not known across {event}")
        if not contract:
            return line._replace(note=f"restated for {event}") if ratio != 1 else line
        strike = strike_of(contract, spot) if math.isnan(self.strike) else self.strike
        strike = strike / ratio + action.lowered if backwards else (strike - action.lowered) / ratio
        if strike <= 0:
            return line._replace(problem=f"has no strike left after {event}")
        symbol, note = occ_symbol(*contract[:3], strike), f"{self.symbol}, restated for {event}"
        return line._replace(symbol=symbol, strike=strike, note=note)

    def moved(self, actions: Sequence[Action], start: date, end: date, spot: float) -> "Line":
        """From the terms of one day to those of another, on which the share costs `spot`."""
        line, between = self, [a for a in actions if min(start, end) < a.day <= max(start, end)]
        spot *= math.prod(action.ratio for action in between) ** (1 if start < end else -1)
        for action in sorted(between, reverse=end < start):
            line = line.restated(action, spot, backwards=end < start)
        return line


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
    def lines(self) -> dict[str | None, list[Line]]:
        """The positions on each ticker. Those whose symbol can't be read are under None."""
        lines: dict[str | None, list[Line]] = {}
        for place, (symbol, quantity) in enumerate(self.quantities.items(), 1):
            lines.setdefault(instrument(symbol).ticker, []).append(Line(place, symbol, quantity))
        return lines

    def actions(self, ticker: str) -> list[Action]:
        splits = self.splits.get(ticker, {}).items() if self.as_of else ()
        return sorted(Action(as_date(day), "split", ratio) for day, ratio in splits)


BookLike: TypeAlias = Book | Mapping[str, float] | pd.DataFrame


@lru_cache(maxsize=65_536)
def instrument(symbol: str) -> Instrument:
    if contract := parse_symbol(symbol):
        ticker = underlying(contract.root)
        return Instrument(ticker, False, _OTHER_MULTIPLIERS.get(ticker, _SHARES_PER_CONTRACT))
    if (root := parse_root(symbol)) and not is_adjusted(root, underlying(root)):
        return Instrument(underlying(root), True, 1)
    return Instrument(None, False, math.nan)


def occ_symbol(root: str, expiry: date, is_call: bool, strike: float) -> str:
    return f"{root}{expiry:%y%m%d}{'C' if is_call else 'P'}{round(1000 * strike):08d}"
