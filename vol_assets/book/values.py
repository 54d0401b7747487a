"""What a book is worth on one day, with its Greeks in dollars."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.book.positions import Book, BookLike, Columns, Line, instrument
from vol_assets.fair.surface import FairSurface
from vol_assets.fair.value import Terms, read_terms, value_terms, warn_of_problems

Surfaces: TypeAlias = FairSurface | Iterable[FairSurface]
Unmarked = Mapping[str | None, Sequence[Line]]  # the positions on tickers with no fair surface

FIGURES = ["value", "delta", "gamma", "vega", "theta"]
POSITION = ["line", "ticker", "symbol", "quantity"]
VALUE_COLUMNS = [*POSITION, "price", *FIGURES, "implied_vol", "spot", "problem", "note", "tenor"]
# Each tenor's longest maturity, in years.
TENORS = {"0-1m": 31 / 365, "1-3m": 92 / 365, "3-6m": 183 / 365, "6-12m": 1.0, "1y+": np.inf}
_KINDS = {"ticker": object, "line": int, "symbol": object, "quantity": float, "strike": float}
_KINDS |= {"note": object, "problem": object, "is_share": bool, "multiplier": float}
_TEXTS = ("ticker", "symbol", "problem", "note", "tenor")
_NOT_NUMBERS = (*_TEXTS, "previous_date")
_UNREADABLE = "is neither a US share nor a standard option on one, such as SPY261016C00723000"
_ONE_PERCENT = 0.01


@dataclass(frozen=True, eq=False)
class Holding:
    """Positions on one ticker, on the day of a fair surface."""

    lines: Sequence[Line]
    fair: FairSurface

    @cached_property
    def positions(self) -> Columns:
        return as_columns(self.fair.ticker, self.lines)

    @cached_property
    def shares(self) -> Floats:
        """The shares that each position is, or is an option on."""
        return self.positions["quantity"] * self.positions["multiplier"]

    @cached_property
    def terms(self) -> Terms:
        """Each contract's terms. A share has none."""
        own, terms = self.positions, read_terms(self.fair, self.positions["symbol"])
        problem = np.where(
            own["is_share"] | pd.notna(own["problem"]), own["problem"], terms.problem
        )
        strike = np.where(np.isnan(own["strike"]), terms.strike, own["strike"])
        return terms._replace(strike=strike, problem=problem)

    @cached_property
    def values(self) -> Columns:
        spot, shares, terms = self.fair.spot, self.shares, self.terms
        each = value_terms(self.fair, terms)
        for name, value in {"price": spot, "delta": 1, "gamma": 0, "vega": 0, "theta": 0}.items():
            each[name][self.positions["is_share"] & terms.sound] = value
        tenor = np.array([*TENORS], object)[
            np.searchsorted([*TENORS.values()][:-1], terms.maturity)
        ]
        return self.positions | {
            "price": each["price"],
            "value": shares * each["price"],
            "delta": shares * each["delta"] * spot,
            "gamma": shares * each["gamma"] * spot**2 * _ONE_PERCENT,
            "vega": shares * each["vega"],
            "theta": shares * each["theta"],
            "implied_vol": each["implied_vol"],
            "spot": np.full(len(shares), spot),
            "problem": terms.problem,
            "note": np.where(terms.maturity == 0, "expires at this close", self.positions["note"]),
            "tenor": np.where(terms.maturity > 0, tenor, np.array(None)),
        }


def as_columns(ticker: str | None, lines: Sequence[Line]) -> Columns:
    rows = [(ticker, *line[:-1], *instrument(line.symbol)[1:]) for line in lines]
    cells = np.array(rows, object).reshape(-1, len(_KINDS)).T
    return {name: row.astype(kind) for (name, kind), row in zip(_KINDS.items(), cells, strict=True)}


def value_book(book: BookLike, surfaces: Surfaces) -> pd.DataFrame:
    """A row for each position, from one day's fair surfaces. Greeks are in dollars.

    `delta` is the equivalent holding of the share, and `gamma` is its change for a move of 1%.
    `vega` is for one vol point and `theta` for one calendar day. A position that can't be valued
    has NaN, a `problem` and a warning.
    """
    return valued(book, surfaces)[0]


def valued(book: BookLike, surfaces: Surfaces) -> tuple[pd.DataFrame, list[Holding]]:
    """The rows of `value_book`, with its warning, and the holdings behind them."""
    book, held = Book.of(book), []
    for ticker, fair in sorted(by_ticker(surfaces).items()):
        days = book.actions(ticker), book.as_of or fair.trade_date, fair.trade_date
        if lines := [line.moved(*days, fair.spot) for line in book.lines.get(ticker, ())]:
            held.append(Holding(lines, fair))
    known = {holding.fair.ticker for holding in held}
    others = {ticker: lines for ticker, lines in book.lines.items() if ticker not in known}
    values = as_frame(position_values(held, others))
    warn_of_problems(values)
    return values, held


def book_totals(rows: pd.DataFrame) -> pd.Series:
    """The dollar sums of `value_book` or `explain_pnl`, and the positions that they lack."""
    summed = [name for name in rows if name in (*FIGURES, "cash") or str(name).endswith("pnl")]
    lacking = rows["symbol"][rows["problem"].notna()].tolist()
    sums = rows[summed].sum(min_count=min(len(rows), 1))
    return pd.Series({**sums, "missing": len(lacking), "missing_symbols": ", ".join(lacking)})


def position_values(held: list[Holding], others: Unmarked) -> Columns:
    parts = [*(holding.values for holding in held), *unvalued(others, "that day")]
    return in_book_order(parts, VALUE_COLUMNS)


def by_ticker(surfaces: Surfaces) -> dict[str, FairSurface]:
    """One day's surfaces, by ticker."""
    listed = list(surfaces) if isinstance(surfaces, Iterable) else [surfaces]
    if not all(hasattr(fair, "distribution") for fair in listed):
        raise TypeError("give a fair surface or a list of them, as from load_fair_surface")
    found = {fair.ticker: fair for fair in listed}
    if len(found) < len(listed) or len({fair.trade_date for fair in listed}) > 1:
        given = ", ".join(f"{fair.ticker} on {fair.trade_date}" for fair in listed)
        raise ValueError(f"give one fair surface for each ticker, all of one day, not {given}")
    return found


def unvalued(others: Unmarked, when: str) -> list[Columns]:
    """Each position with its own problem, or else with that of its ticker."""
    parts = [as_columns(ticker, lines) for ticker, lines in others.items()]
    for ticker, part in zip(others, parts, strict=True):
        problem = f"has no fair surface of {ticker} {when}" if ticker else _UNREADABLE
        part["problem"][pd.isna(part["problem"])] = problem
    return parts


def in_book_order(parts: list[Columns], names: list[str]) -> Columns:
    """The parts as one table. A column that a part lacks is empty there."""
    table = {}
    for name in names:
        empty = None if name in _NOT_NUMBERS else np.nan
        pieces = [part.get(name, np.full(len(part["line"]), empty)) for part in parts]
        table[name] = np.concatenate(pieces or [np.full(0, empty)])
    line = table["line"]
    line[line == 0] = line.max(initial=0) + 1 + np.arange(np.count_nonzero(line == 0))
    order = np.argsort(line, kind="stable")
    return {name: column[order] for name, column in table.items()}


def as_frame(table: Columns) -> pd.DataFrame:
    return pd.DataFrame(table).astype({name: "str" for name in _TEXTS if name in table})
