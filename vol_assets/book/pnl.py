"""The P&L of positions held from one mark to the next, split by the Greeks of the first."""

from collections.abc import Mapping
from datetime import date, timedelta

import numpy as np
import pandas as pd

from vol_assets.book.positions import Book, BookLike, Columns
from vol_assets.book.values import (
    POSITION,
    Holding,
    Surfaces,
    as_frame,
    by_ticker,
    holdings,
    in_book_order,
    unvalued,
)
from vol_assets.fair.value import payoff, warn_of_problems
from vol_assets.market.calendar import as_date, session_close, trading_day_on_or_before
from vol_assets.market.terms import DAYS_PER_YEAR

PARTS = ["delta_pnl", "gamma_pnl", "vega_pnl", "theta_pnl", "unexplained_pnl"]
PNL_COLUMNS = [*POSITION, "previous_date", "pnl", *PARTS, "problem"]


def explain_pnl(
    book: BookLike,
    before: Surfaces,
    after: Surfaces,
    closes: Mapping[str, Mapping[date, float]] | None = None,
) -> pd.DataFrame:
    """A row for each position held from the surfaces `before` to those `after`, in dollars.

    `pnl` is the change in value, and the five other columns add up to it. A contract that expired
    in between is settled at its ticker's close on that day, which `closes` gives by ticker and day.
    A position without a P&L has NaN, a `problem` and a warning.
    """
    book, later = Book.of(book), by_ticker(after)
    held = [holding for holding in holdings(book, before) if holding.fair.ticker in later]
    parts = []
    for start in held:
        ticker = start.fair.ticker
        known = {as_date(day): close for day, close in (closes or {}).get(ticker, {}).items()}
        parts.append(holding_pnl(start, Holding(book, later[ticker]), known))
    rows = as_frame(position_pnl(book, parts, [holding.fair.ticker for holding in held]))
    warn_of_problems(rows)
    return rows


def position_pnl(book: Book, parts: list[Columns], tickers: list[str]) -> Columns:
    """The rows of `holding_pnl` for `tickers`, with a problem for the book's other positions."""
    return in_book_order([*parts, *unvalued(book, tickers, "on both days")], PNL_COLUMNS)


def holding_pnl(start: Holding, end: Holding, closes: Mapping[date, float]) -> Columns:
    """One ticker's P&L. Both holdings are of the same book."""
    elapsed = (end.fair.carry.quote_time - start.fair.carry.quote_time) / timedelta(days=1)
    if elapsed < 0:
        days = f"{start.fair.trade_date} comes after {end.fair.trade_date}"
        raise ValueError(f"`before` must be the earlier surface, but {days}")
    old, new, life = start.values, end.values, DAYS_PER_YEAR * start.terms.maturity
    # Spots are per share of the book, so that a split is no move.
    spot = np.full(len(life), end.fair.spot * end.split)
    expired = (end.terms.maturity < 0) & (life > 0) & start.terms.sound
    problem = np.where(start.terms.sound, new["problem"], old["problem"])
    for row in np.flatnonzero(expired).tolist():
        spot[row], problem[row] = _settlement(start, row, closes)
    settled = start.shares * payoff(start.terms, spot / start.split)

    move = spot / (start.fair.spot * start.split) - 1
    pnl = np.where(expired, settled, new["value"]) - old["value"]
    parts = {
        "delta_pnl": old["delta"] * move,
        "gamma_pnl": 0.5 * old["gamma"] * 100 * move**2,
        "vega_pnl": old["vega"] * 100 * np.nan_to_num(new["implied_vol"] - old["implied_vol"]),
        "theta_pnl": old["theta"] * np.fmin(elapsed, life),
    }
    figures = {"pnl": pnl, **parts, "unexplained_pnl": pnl - sum(parts.values())}
    rows = {
        **{name: old[name] for name in POSITION},
        "previous_date": np.full(len(life), start.fair.trade_date),
        **{name: np.where(pd.isna(problem), figure, np.nan) for name, figure in figures.items()},
        "problem": problem,
    }
    held = ~(life <= 0)  # a share's life is NaN
    return {name: column[held] for name, column in rows.items()}


def _settlement(start: Holding, row: int, closes: Mapping[date, float]) -> tuple[float, str | None]:
    """The spot at which a contract was settled, or why it is unknown."""
    fair, terms = start.fair, start.terms
    day = trading_day_on_or_before(terms.expiry[row])
    fixed_at = fair.carry.quote_time + timedelta(days=DAYS_PER_YEAR * terms.maturity[row])
    if fixed_at < session_close(day) - timedelta(hours=2):
        return np.nan, f"was settled at the opening prices of {day}, which are not stored"
    if day not in closes:
        return np.nan, f"expired on {day}, for which {fair.ticker} has no closing spot"
    return closes[day] * start.book.split(fair.ticker, day), None
