"""Telling a stock split from a real move, by what happened to the strikes.

A real move leaves the listed strikes where they were. A split divides them by its ratio, or moves
the old contracts to an adjusted root, such as AMD1, and lists new ones.
"""

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.market.chain import Chain
from vol_assets.market.terms import is_adjusted

LEAST_JUMP = 1.12  # of the spot: five for four, on a day when the stock gains a tenth

_FRACTIONS = [5 / 4, 4 / 3, 3 / 2, 5 / 3, 7 / 4, 5 / 2, 7 / 2]
_SPLITS = np.array([*_FRACTIONS, *range(2, 21), 25, 30, 35, 40, 50, 60, 75, 80, 100, 150, 200])
_RATIOS = np.concatenate([_SPLITS, 1 / _SPLITS])
_OWN_MOVE = 0.2  # the most that the stock is taken to move, in logs, on the day of its split
_MOST = 0.7
_FEWEST_STRIKES = 5
_ROUNDING = 0.07  # divided strikes are rounded to a cent, and were to an eighth of a dollar


def split_ratio(before: Chain, after: Chain, fall: float) -> float | None:
    """New shares for each old one: 1 where the strikes show no split, None where they can't tell.

    `fall` is the earlier spot over the later.
    """
    old, new = _strikes(before), _strikes(after)
    old = {expiry: strikes for expiry, strikes in old.items() if expiry in new}
    if sum(map(len, old.values())) < _FEWEST_STRIKES:
        return None
    distances = np.abs(np.log(_RATIOS / fall))
    ratios = _RATIOS[np.argsort(distances)][: np.sum(distances < _OWN_MOVE)].tolist()
    for ratio in ratios:
        # Only a strike that was not listed before is evidence: halves of round strikes are round.
        fresh = {e: k[~_among(k / ratio, k)] / ratio for e, k in old.items()}
        if _share_listed(fresh, new) >= _MOST:
            return ratio
    adjusted, were_adjusted = _strikes(after, adjusted=True), _strikes(before, adjusted=True)
    if _share_listed(old, adjusted) >= _MOST > _share_listed(old, were_adjusted):
        return ratios[0] if ratios else None
    return 1.0 if _share_listed(old, new) >= _MOST else None


def _strikes(chain: Chain, *, adjusted: bool = False) -> dict[object, Floats]:
    """The strikes of each expiry, of the standard contracts or of the adjusted ones."""
    quotes = chain.quotes
    roots = [r for r in quotes["root"].dropna().unique() if is_adjusted(r, chain.ticker)]
    chosen = quotes[quotes["root"].isin(roots) == adjusted]
    return {expiry: np.unique(rows) for expiry, rows in chosen.groupby("expiry")["strike"]}


def _among(strikes: Floats, listed: Floats) -> np.ndarray:
    reach = np.minimum(_ROUNDING, np.maximum(0.006, 0.002 * strikes))
    return np.searchsorted(listed, strikes - reach) < np.searchsorted(listed, strikes + reach)


def _share_listed(strikes: dict[object, Floats], listed: dict[object, Floats]) -> float:
    count = sum(map(len, strikes.values()))
    found = sum(_among(own, listed[e]).sum() for e, own in strikes.items() if e in listed)
    return found / count if count >= _FEWEST_STRIKES else 0.0
