"""Realised volatility from daily spots that may have gaps and stock splits."""

import numpy as np
import pandas as pd

from vol_assets.ingest.splits import LARGEST_UNEXPLAINED
from vol_assets.market.calendar import trading_days

WINDOW_DAYS = 21
MIN_RETURNS = 15
_LONGEST_GAP_DAYS = 5
_DAYS_A_YEAR = 252
_COLUMNS = ["ticker", "trade_date", "realised_vol", "realised_from_implied"]


def realised_from(spots: pd.DataFrame) -> pd.DataFrame:
    """Annualised close-to-close vol over the last 21 trading days, for each ticker and day.

    `spots` has the columns of `spot_prices`, in order of date within each ticker. The estimate is
    √(252·Σr²/Σn), where the log return r spans n trading days, so that a missing day does not
    inflate it. Left out are returns over more than five days and, where it is unknown whether
    there was a split, moves beyond a factor of 1.4. A day has a row once its window is full and
    holds 15 returns. `realised_from_implied` says whether any of them rests on an implied spot.
    """
    if spots.empty:
        return pd.DataFrame(columns=_COLUMNS).astype({"realised_vol": float})
    calendar = pd.Index(trading_days(spots["trade_date"].min(), spots["trade_date"].max()))
    known = spots.assign(day=calendar.get_indexer(spots["trade_date"])).query("day >= 0")
    known = known.assign(is_implied=(known["source"] == "implied").astype(float))
    before = known.groupby("ticker")[["spot", "day", "is_implied"]].shift()
    returns = np.log(known["spot"] * known["split_ratio"].fillna(1) / before["spot"])
    span = known["day"] - before["day"]
    unexplained = known["split_ratio"].isna() & (returns.abs() > np.log(LARGEST_UNEXPLAINED))
    counts = (span <= _LONGEST_GAP_DAYS) & ~unexplained

    row, tickers = pd.factorize(known["ticker"])

    def over_window(values: pd.Series) -> np.ndarray:
        grid = np.zeros((len(tickers), len(calendar) + WINDOW_DAYS - 1))
        grid[row, known["day"] + WINDOW_DAYS - 1] = values.where(counts, 0)
        return np.lib.stride_tricks.sliding_window_view(grid, WINDOW_DAYS, axis=1).sum(axis=-1)

    first = known["day"].groupby(row).min().to_numpy()
    is_full = np.arange(len(calendar)) >= first[:, None] + WINDOW_DAYS
    cells = np.nonzero(is_full & (over_window(counts.astype(float)) >= MIN_RETURNS))
    vols = np.sqrt(_DAYS_A_YEAR * over_window(returns**2)[cells] / over_window(span)[cells])
    from_implied = over_window(known["is_implied"] + before["is_implied"])[cells] > 0
    columns = [tickers[cells[0]], calendar[cells[1]], vols, from_implied]
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))
