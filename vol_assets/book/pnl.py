"""The P&L from one mark to the next: the change in value plus the cash, split by its causes."""

from collections.abc import Mapping
from datetime import date, timedelta

import numpy as np
import pandas as pd

from vol_assets.book.ledger import Flow, Ledger, Market, Step
from vol_assets.book.positions import Book, BookLike, Columns
from vol_assets.book.values import (
    POSITION,
    Holding,
    Surfaces,
    Unmarked,
    as_frame,
    by_ticker,
    in_book_order,
    unvalued,
)
from vol_assets.fair.surface import FairSurface
from vol_assets.fair.value import warn_of_problems
from vol_assets.market.calendar import as_date, session_close
from vol_assets.market.terms import DAYS_PER_YEAR

PARTS = ["delta_pnl", "gamma_pnl", "vega_pnl", "theta_pnl", "unexplained_pnl"]
PARTS += ["trade_pnl", "dividend_pnl"]
PNL_COLUMNS = [*POSITION, "previous_date", "pnl", *PARTS, "cash", "problem", "note"]
_AMOUNTS = "traded", "paid", "dividends", "proceeds", "settled_spot", "settled_price"


def explain_pnl(
    book: BookLike,
    before: Surfaces,
    after: Surfaces,
    closes: Mapping[str, Mapping[date, float]] | None = None,
) -> pd.DataFrame:
    """A row for each position held from the surfaces `before` to those `after`, in dollars.

    The columns that end in `_pnl` add up to `pnl`. A contract that expired in between is settled at
    its ticker's close on that day, which `closes` gives by ticker and day, or else at an estimate
    that `note` names. A position without a P&L has NaN, a `problem` and a warning.
    """
    book, earlier, later, parts = Book.of(book), by_ticker(before), by_ticker(after), []
    marked = [ticker for ticker in sorted(earlier) if ticker in later and ticker in book.lines]
    for ticker, (start, end) in ((t, (earlier[t], later[t])) for t in marked):
        if end.carry.quote_time < start.carry.quote_time:
            days = f"{start.trade_date} comes after {end.trade_date}"
            raise ValueError(f"`before` must be the earlier surface, but {days}")
        spots = {fair.trade_date: fair.spot for fair in (start, end)}
        spots |= {as_date(day): close for day, close in (closes or {}).get(ticker, {}).items()}
        ledger = Ledger(ticker, Market(spots, book.actions(ticker)))
        ledger.advance(start.trade_date)
        ledger.state(book.lines[ticker], book.as_of or start.trade_date, _is_close(start))
        ledger.advance(end.trade_date, _is_close(end))
        step = ledger.mark()
        parts.append(step_pnl(step, Holding(step.start, start), Holding(step.end, end)))
    others = {ticker: lines for ticker, lines in book.lines.items() if ticker not in marked}
    rows = as_frame(position_pnl(parts, others))
    warn_of_problems(rows, stacklevel=3)
    return rows


def _is_close(fair: FairSurface) -> bool:
    return fair.carry.quote_time >= session_close(fair.trade_date)


def position_pnl(parts: list[Columns], others: Unmarked) -> Columns:
    """The rows of `step_pnl`, with a problem for the positions on other tickers."""
    return in_book_order([*parts, *unvalued(others, "on both days")], PNL_COLUMNS)


def step_pnl(step: Step, start: Holding, end: Holding) -> Columns:
    """One ticker's P&L, from the holdings of the step's two ends."""
    size, new = len(step.end), end.values

    def old(values: np.ndarray, opened: object = 0.0) -> np.ndarray:
        return np.append(values, np.full(size - len(values), opened))

    flows = np.full((size, len(Flow._fields)), Flow(start.fair.trade_date), object)
    for place, each in step.flows.items():
        flows[place] = each if place >= len(step.start) else each._replace(since=flows[place, 0])
    flow = dict(zip(Flow._fields, flows.T, strict=True))
    traded, paid, dividends, proceeds, spot, price = (flow[n].astype(float) for n in _AMOUNTS)
    was = {name: old(start.values[name]) for name in ("value", "delta", "gamma", "vega", "theta")}
    is_closed, cash = new["quantity"] == 0, paid + dividends + proceeds
    pnl = np.where(is_closed, 0.0, new["value"]) - was["value"] + cash

    # A share's own special dividend is cash, and an option's is in its strike.
    last_spot = end.fair.spot * step.ratio + step.lowered * ~new["is_share"]
    move = np.where(np.isnan(spot), last_spot, spot) / start.fair.spot - 1
    elapsed = (end.fair.carry.quote_time - start.fair.carry.quote_time) / timedelta(days=1)
    vol_change = new["implied_vol"] - old(start.values["implied_vol"])
    last_price = np.nan_to_num(np.where(np.isnan(price), new["price"], price))
    parts = {
        "delta_pnl": was["delta"] * move,
        "gamma_pnl": 0.5 * was["gamma"] * 100 * move**2,
        "vega_pnl": was["vega"] * 100 * np.nan_to_num(vol_change),
        "theta_pnl": was["theta"] * np.fmin(elapsed, old(DAYS_PER_YEAR * start.terms.maturity)),
        "trade_pnl": traded * new["multiplier"] * last_price + paid,
        "dividend_pnl": dividends,
    }
    problem = np.where(is_closed, np.array(None), new["problem"])
    for cause in flow["problem"], old(start.values["problem"], None):
        problem = np.where(pd.isna(cause), problem, cause)
    figures = {"pnl": pnl, **parts, "unexplained_pnl": pnl - sum(parts.values())}
    return {
        **{name: new[name] for name in POSITION},
        "quantity": old(start.values["quantity"]),
        "previous_date": flow["since"],
        **{name: np.where(pd.isna(problem), figure, np.nan) for name, figure in figures.items()},
        "cash": cash,
        "problem": problem,
        "note": flow["note"],
    }
