"""What a book is worth on one day, with its Greeks in dollars."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.book.positions import Book, BookLike
from vol_assets.fair.value import read_terms, value_terms, warn_of_problems

if TYPE_CHECKING:  # slow to import, and a run without a book never needs it
    from vol_assets.fair.surface import FairSurface

Surfaces: TypeAlias = "FairSurface | Iterable[FairSurface]"

FIGURES = ["value", "delta", "gamma", "vega", "theta"]
POSITION = ["line", "ticker", "symbol", "quantity"]
VALUE_COLUMNS = [*POSITION, "price", *FIGURES, "implied_vol", "spot", "problem", "note"]
_ONE_PERCENT = 0.01


@dataclass(frozen=True, eq=False)
class Holding:
    """A book's positions on one ticker, on the day of a fair surface."""

    book: Book
    fair: "FairSurface"

    @cached_property
    def positions(self) -> pd.DataFrame:
        every = self.book.positions
        return every[every["ticker"] == self.fair.ticker].reset_index(drop=True)

    @cached_property
    def split(self) -> float:
        return self.book.split(self.fair.ticker, self.fair.trade_date)

    @cached_property
    def is_share(self) -> np.ndarray:
        return self.positions["is_share"].to_numpy()

    @cached_property
    def shares(self) -> Floats:
        """The day's shares that each position is, or is an option on."""
        return self.split * (self.positions["quantity"] * self.positions["multiplier"]).to_numpy()

    @cached_property
    def terms(self) -> pd.DataFrame:
        """Each contract's terms. A share has none, and no problem."""
        terms = read_terms(self.fair, self.positions["symbol"].tolist(), self.split)
        return terms.assign(problem=terms["problem"].mask(self.is_share))

    @cached_property
    def values(self) -> pd.DataFrame:
        spot, shares = self.fair.spot, self.shares
        each = value_terms(self.fair, self.terms)
        for name, value in {"price": spot, "delta": 1, "gamma": 0, "vega": 0, "theta": 0}.items():
            each[name][self.is_share] = value
        restated = f"restated for a split: one share of the book is {self.split:g} on this day"
        expiring = np.where(self.terms["maturity"] == 0, "expires at this close", None)
        columns = {
            **self.positions[POSITION],
            "quantity": self.split * self.positions["quantity"],
            "price": each["price"],
            "value": shares * each["price"],
            "delta": shares * each["delta"] * spot,
            "gamma": shares * each["gamma"] * spot**2 * _ONE_PERCENT,
            "vega": shares * each["vega"],
            "theta": shares * each["theta"],
            "implied_vol": each["implied_vol"],
            "spot": spot,
            "problem": self.terms["problem"],
            "note": expiring if self.split == 1 else restated,
        }
        return pd.DataFrame(columns)


def value_book(book: BookLike, surfaces: Surfaces) -> pd.DataFrame:
    """A row for each position, from one day's fair surfaces. Greeks are in dollars.

    `delta` is the equivalent holding of the share, and `gamma` is its change for a move of 1%.
    `vega` is for one vol point and `theta` for one calendar day. A position that can't be valued
    has NaN, a `problem` and a warning.
    """
    book = Book.of(book)
    values = position_values(book, list(holdings(book, surfaces)))
    warn_of_problems(values)
    return values


def book_totals(rows: pd.DataFrame) -> pd.Series:
    """The dollar sums of `value_book` or `explain_pnl`, and the positions that they lack."""
    summed = [name for name in rows if name in FIGURES or str(name).endswith("pnl")]
    lacking = rows["symbol"][rows["problem"].notna()].tolist()
    sums = rows[summed].sum(min_count=min(len(rows), 1))
    return pd.Series({**sums, "missing": len(lacking), "missing_symbols": ", ".join(lacking)})


def position_values(book: Book, held: list[Holding]) -> pd.DataFrame:
    left_out = unvalued(book, [holding.fair.ticker for holding in held], "that day")
    return in_book_order([*(holding.values for holding in held), left_out], VALUE_COLUMNS)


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


def unvalued(book: Book, valued: Iterable[str], when: str) -> pd.DataFrame:
    """The positions on other tickers than the `valued` ones, each with its problem."""
    rows = book.positions[~book.positions["ticker"].isin(list(valued))]
    lacking = "has no fair surface of " + rows["ticker"] + f" {when}"
    unreadable = "is neither a ticker nor a contract symbol, such as SPY261016C00723000"
    return rows[POSITION].assign(problem=lacking.fillna(unreadable))


def in_book_order(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    rows = pd.concat([part for part in parts if len(part)] or parts).reindex(columns=columns)
    texts = {name: "str" for name in ("problem", "note") if name in columns}
    return rows.astype(texts).sort_values("line", kind="stable", ignore_index=True)
