"""Realised volatility from daily spots that may have gaps and stock splits."""

import numpy as np
import pandas as pd

from vol_assets.market.calendar import trading_days

WINDOW_DAYS = 21
MIN_RETURNS = 15
_LONGEST_GAP_DAYS = 5
_SPLIT_FACTOR = 1.4  # a little under the smallest common split, three for two
_DAYS_A_YEAR = 252


def realised_vol(spots: pd.DataFrame) -> pd.Series:
    """Annualised close-to-close vol over the last 21 trading days, by date.

    `spots` has trade_date, spot and split_ratio (new shares per old one that day; NaN if unknown).
    The estimate is √(252·Σr²/Σn), where the log return r spans n trading days, so that a missing
    day does not inflate it. Left out are returns over more than five days and, where splits are
    unknown, moves beyond a factor of 1.4. It is NaN until the window is full and holds 15 returns.
    """
    if spots.empty:
        return pd.Series(dtype=float)
    calendar = trading_days(spots["trade_date"].min(), spots["trade_date"].max())
    on_calendar = spots.set_index("trade_date").reindex(calendar)
    position = pd.Series(np.arange(len(calendar)), on_calendar.index)
    known = on_calendar.dropna(subset="spot")
    returns = np.log(known["spot"] * known["split_ratio"].fillna(1) / known["spot"].shift())
    span = position[known.index].diff()
    maybe_split = known["split_ratio"].isna() & (returns.abs() > np.log(_SPLIT_FACTOR))
    terms = pd.DataFrame({"square": returns**2, "span": span, "count": 1.0})
    terms = terms[(span <= _LONGEST_GAP_DAYS) & ~maybe_split]
    sums = terms.reindex(calendar, fill_value=0.0).rolling(WINDOW_DAYS).sum()
    enough = (sums["count"] >= MIN_RETURNS) & (position >= WINDOW_DAYS)
    return np.sqrt(_DAYS_A_YEAR * sums["square"].clip(lower=0) / sums["span"].where(enough))
