"""Calm or stressed: each day's one-month vol against the ticker's own past."""

import numpy as np
import pandas as pd
from scipy.special import exprel

HORIZON = 30 / 365
MIN_PAST_MARKS = 5
USUAL_MARKS = 252  # the usual level is the median of this many earlier marks: a year
ENTER, LEAVE = 1.5, 1.25  # times the usual level; the gap keeps the label from flickering
HELD_MARKS = 126  # for this long, a spell is judged against the usual level at its start


def one_month_vol(marks: pd.DataFrame) -> pd.Series:
    """The vol of a 30-day variance swap, the model's VIX: √(θ + (v0 − θ)·(1 − e^−κT)/κT).

    Quotes pin this down even on days when κ, θ and v0 trade off against each other.
    """
    kappa, theta, v0 = (marks[name].astype(float) for name in ("kappa", "theta", "v0"))
    return (theta + (v0 - theta) * exprel(-kappa * HORIZON)) ** 0.5


def stress_ratio(marks: pd.DataFrame) -> pd.Series:
    """The one-month vol over its usual level, or NaN while there are too few earlier marks."""
    return _follow(marks)["ratio"]


def regime_indicator(marks: pd.DataFrame) -> pd.Series:
    """Label marks, by ticker and then date, "calm", "stressed" or, a ticker's first five, None.

    A spell of stress starts when `stress_ratio` reaches `ENTER`, and ends when it falls under
    `LEAVE`, as it must once a higher level has become the usual one. No label uses a later day.
    """
    return _follow(marks)["regime"]


def _follow(marks: pd.DataFrame) -> pd.DataFrame:
    level = one_month_vol(marks)
    tickers = marks.get("ticker", np.zeros(len(marks)))
    earlier = level.groupby(tickers).shift().groupby(tickers, sort=False)
    trailing = earlier.rolling(USUAL_MARKS, min_periods=MIN_PAST_MARKS).median().to_numpy()
    ratios, regimes = np.full(len(marks), np.nan), np.full(len(marks), None)
    spell_start = None
    for day, vol in enumerate(level):
        if np.isnan(trailing[day]):
            spell_start = None
            continue
        # In a short history a spell would soon be the median, and so end itself.
        held = spell_start is not None and day - spell_start < HELD_MARKS
        ratios[day] = vol / trailing[spell_start if held else day]
        if ratios[day] < LEAVE:
            spell_start = None
        elif ratios[day] >= ENTER and spell_start is None:
            spell_start = day
        regimes[day] = "calm" if spell_start is None else "stressed"
    regime = pd.Series(regimes, index=marks.index, dtype=object)
    return pd.DataFrame({"ratio": pd.Series(ratios, index=marks.index), "regime": regime})
