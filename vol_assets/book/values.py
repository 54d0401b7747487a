"""What a book is worth on one day, with its Greeks in dollars."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.book.positions import Book, BookLike, Columns
from vol_assets.fair.value import Terms, read_terms, value_terms, warn_of_problems

if TYPE_CHECKING:  # slow to import, and a run without a book never needs it
    from vol_assets.fair.surface import FairSurface

Surfaces: TypeAlias = "FairSurface | Iterable[FairSurface]"

FIGURES = ["value", "delta", "gamma", "vega", "theta"]
POSITION = ["line", "ticker", "symbol", "quantity"]
VALUE_COLUMNS = [*POSITION, "price", *FIGURES, "implied_vol", "spot", "problem", "note"]
_TEXTS = ("ticker", "symbol", "problem", "note")
_NOT_NUMBERS = (*_TEXTS, "previous_date")
_UNREADABLE = "is neither a ticker nor a contract symbol, such as SPY261016C00723000"
_ONE_PERCENT = 0.01


@dataclass(frozen=True, eq=False)
class Holding:
    """A book's positions on one ticker, on the day of a fair surface."""

    book: Book
    fair: "FairSurface"

    @property
    def positions(self) -> Columns:
        return self.book.positions[self.fair.ticker]

    @cached_property
    def split(self) -> float:
        return self.book.split(self.fair.ticker, self.fair.trade_date)

    @cached_property
    def shares(self) -> Floats:
        """The day's shares that each position is, or is an option on."""
        return self.split * self.positions["quantity"] * self.positions["multiplier"]

    @cached_property
    def terms(self) -> Terms:
        """Each contract's terms. A share has none, and no problem."""
        terms = read_terms(self.fair, self.positions["symbol"], self.split)
        terms.problem[self.positions["is_share"]] = None
        return terms

    @cached_property
    def values(self) -> Columns:
        spot, shares = self.fair.spot, self.shares
        each = value_terms(self.fair, self.terms)
        for name, value in {"price": spot, "delta": 1, "gamma": 0, "vega": 0, "theta": 0}.items():
            each[name][self.positions["is_share"]] = value
        note = np.full(len(shares), None)
        note[self.terms.maturity == 0] = "expires at this close"
        if self.split != 1:
            note[:] = f"restated for a split: one share of the book is {self.split:g} on this day"
        return self.positions | {
            "quantity": self.split * self.positions["quantity"],
            "price": each["price"],
            "value": shares * each["price"],
            "delta": shares * each["delta"] * spot,
            "gamma": shares * each["gamma"] * spot**2 * _ONE_PERCENT,
            "vega": shares * each["vega"],
            "theta": shares * each["theta"],
            "implied_vol": each["implied_vol"],
            "spot": np.full(len(shares), spot),
            "problem": self.terms.problem,
            "note": note,
        }


def value_book(book: BookLike, surfaces: Surfaces) -> pd.DataFrame:
    """A row for each position, from one day's fair surfaces. Greeks are in dollars.

    `delta` is the equivalent holding of the share, and `gamma` is its change for a move of 1%.
    `vega` is for one vol point and `theta` for one calendar day. A position that can't be valued
    has NaN, a `problem` and a warning.
    """
    book = Book.of(book)
    values = as_frame(position_values(book, list(holdings(book, surfaces))))
    warn_of_problems(values)
    return values


def book_totals(rows: pd.DataFrame) -> pd.Series:
    """The dollar sums of `value_book` or `explain_pnl`, and the positions that they lack."""
    summed = [name for name in rows if name in FIGURES or str(name).endswith("pnl")]
    lacking = rows["symbol"][rows["problem"].notna()].tolist()
    sums = rows[summed].sum(min_count=min(len(rows), 1))
    return pd.Series({**sums, "missing": len(lacking), "missing_symbols": ", ".join(lacking)})


def position_values(book: Book, held: list[Holding]) -> Columns:
    left_out = unvalued(book, [holding.fair.ticker for holding in held], "that day")
    return in_book_order([*(holding.values for holding in held), *left_out], VALUE_COLUMNS)


def by_ticker(surfaces: Surfaces) -> dict[str, "FairSurface"]:
    """One day's surfaces, by ticker."""
    listed = list(surfaces) if isinstance(surfaces, Iterable) else [surfaces]
    if not all(hasattr(fair, "distribution") for fair in listed):
        raise TypeError("give a fair surface or a list of them, as from load_fair_surface")
    found = {fair.ticker: fair for fair in listed}
    if len(found) < len(listed) or len({fair.trade_date for fair in listed}) > 1:
        given = ", ".join(f"{fair.ticker} on {fair.trade_date}" for fair in listed)
        raise ValueError(f"give one fair surface for each ticker, all of one day, not {given}")
    return found


def holdings(book: Book, surfaces: Surfaces) -> Iterator[Holding]:
    for ticker, fair in sorted(by_ticker(surfaces).items()):
        if ticker in book.tickers:
            yield Holding(book, fair)


def unvalued(book: Book, valued: Collection[str], when: str) -> Iterator[Columns]:
    """The positions on other tickers than the `valued` ones, each with its problem."""
    for ticker, positions in book.positions.items():
        if ticker not in valued:
            problem = f"has no fair surface of {ticker} {when}" if ticker else _UNREADABLE
            yield positions | {"problem": np.full(len(positions["line"]), problem, object)}


def in_book_order(parts: list[Columns], names: list[str]) -> Columns:
    """The parts as one table. A column that a part lacks is empty there."""
    table = {}
    for name in names:
        empty = None if name in _NOT_NUMBERS else np.nan
        pieces = [part.get(name, np.full(len(part["line"]), empty)) for part in parts]
        table[name] = np.concatenate(pieces or [np.full(0, empty)])
    order = np.argsort(table["line"], kind="stable")
    return {name: column[order] for name, column in table.items()}


def as_frame(table: Columns) -> pd.DataFrame:
    return pd.DataFrame(table).astype({name: "str" for name in _TEXTS if name in table})
