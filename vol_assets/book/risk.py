"""Historical VaR and expected shortfall: past days' moves, replayed on today's positions.

A day's move is the spot's return, and the factor by which the vol changed at each tenor and at each
distance from the forward, in that day's own standard deviations.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats, Ints
from vol_assets.book.positions import Action, Book, BookLike, Columns
from vol_assets.book.scenarios import repriced
from vol_assets.book.values import Holding, valued
from vol_assets.fair.surface import FairSurface
from vol_assets.market.calendar import next_trading_day, previous_trading_day
from vol_assets.pricing.vanilla import Vanillas

LEVELS = 0.95, 0.99
WINDOW = timedelta(365)
_TENORS = np.array([2, 7, 14, 30, 60, 91, 182, 365, 730]) / 365
_DISTANCES = np.linspace(-3, 2, 11)
_FARTHEST = 10.0  # in ln(strike / forward)


class Outline(NamedTuple):
    """All that a replay needs of a past fair surface."""

    spot: float
    log_vols: Floats  # by tenor and distance

    @classmethod
    def of(cls, fair: FairSurface) -> "Outline":
        deviations = fair.distribution.total_vol(0 * _TENORS, _TENORS)
        k, t = np.outer(deviations, _DISTANCES), _TENORS.repeat(len(_DISTANCES))
        return cls(fair.spot, np.log(fair.distribution.total_vol(k.ravel(), t)).reshape(k.shape))


Move = tuple[Outline, Outline, Action | None]  # the day before, the day, and any action between


def value_at_risk(book: BookLike, surfaces: Iterable[FairSurface]) -> pd.DataFrame:
    """The book's VaR and expected shortfall over the next session, as dollars lost, at each level.

    `surfaces` are those of its tickers on many days, and the last day is today. Where the days are
    too few for a level, it has NaN and a `problem`.
    """
    book, history = Book.of(book), dict[str, dict[date, FairSurface]]()
    for fair in surfaces:
        history.setdefault(fair.ticker, {})[fair.trade_date] = fair
    if not history:
        raise ValueError("give the fair surfaces of the book's tickers, on many days")
    today = max(map(max, history.values()))
    _, held = valued(book, [days[today] for days in history.values() if today in days])
    moves = []
    for ticker in (holding.fair.ticker for holding in held):
        outlines = {day: Outline.of(fair) for day, fair in history[ticker].items()}
        pairs = sessions(outlines, book.actions(ticker))
        moves.append(
            {day: (outlines[eve], outlines[day], act) for day, (eve, act) in pairs.items()}
        )
    return pd.DataFrame(risk_rows(held, moves, today)).astype({"problem": "str"})


def sessions(
    days: Iterable[date], actions: Sequence[Action]
) -> dict[date, tuple[date, Action | None]]:
    """The days whose move is known, each with the session before it and any action between."""
    on_day = {action.day: action for action in actions}
    unknown = {a.day for a in actions if a.kind in ("spin-off", "unexplained jump")}
    return {
        day: (eve, on_day.get(day))
        for eve, day in pairwise(sorted(days))
        if eve == previous_trading_day(day) and day not in unknown
    }


def risk_rows(held: list[Holding], moves: Sequence[Mapping[date, Move]], today: date) -> Columns:
    """A row for each level, from the last year's days on which every holding has a move."""
    shared = set.intersection(*map(set, moves)) if moves else set()
    days = sorted(day for day in shared if today - WINDOW < day <= today)
    # Of n days, the k-th worst is passed on the next day with a chance of k / (n + 1).
    worst = [int((len(days) + 1) * (1 - level) + 1e-9) for level in LEVELS]
    until = next_trading_day(today)
    losses = np.zeros(len(days))
    for holding, own in zip(held, moves, strict=True) if any(worst) else ():
        losses -= _replay(holding, [own[day] for day in days], (until - today).days / 365)
    losses = np.sort(losses)[::-1]
    too_few = [
        f"it takes {round(1 / (1 - level)) - 1} days' moves, and only {len(days)} are stored"
        for level in LEVELS
    ]
    return {
        "level": np.array(LEVELS),
        "value_at_risk": np.array([losses[k - 1] if k else np.nan for k in worst]),
        "expected_shortfall": np.array([losses[:k].mean() if k else np.nan for k in worst]),
        "days": np.full(len(LEVELS), len(days)),
        "until": np.full(len(LEVELS), until),
        "problem": np.where(worst, np.array(None), too_few),
    }


def _replay(holding: Holding, moves: list[Move], elapsed: float) -> Floats:
    """The P&L under each move, once `elapsed` years of each option's variance have gone."""
    from scipy.ndimage import map_coordinates  # slow to import, and most runs have no book

    total_vol = holding.fair.distribution.total_vol
    worth = [new.spot * act.ratio + act.lowered if act else new.spot for _, new, act in moves]
    returns = np.divide(worth, [old.spot for old, _, _ in moves]) - 1
    changes = np.array([new.log_vols - old.log_vols for old, new, _ in moves])

    def shocked(options: Vanillas, spot: Floats, _: Floats, case: Ints) -> Floats:
        t = np.maximum(options.maturity - elapsed, 1e-9)
        tenor = np.interp(np.log(t), np.log(_TENORS), np.arange(len(_TENORS)))

        def factor(z: Floats) -> Floats:
            place = np.interp(z, _DISTANCES, np.arange(len(_DISTANCES)))
            return np.exp(map_coordinates(changes, [case, tenor, place], order=1))

        # The strike that today is as many deviations from the forward as this one will be.
        k = np.log(options.strike / options.forward(spot)) / factor(0 * t)
        k, t = k.clip(-_FARTHEST, _FARTHEST), np.maximum(t, 1e-5)
        lives, own = np.unique(t, return_inverse=True)
        z = k / total_vol(0 * lives, lives)[own]
        left = total_vol(k, t) * factor(z) * np.where(options.maturity > elapsed, 1.0, 1e-3)
        return left / np.sqrt(options.maturity)

    return repriced(holding, returns, shocked)
