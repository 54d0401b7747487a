"""Telling a corporate action from a real move, by what happened to the strikes.

A real move leaves the listed strikes where they were. A split divides them by its ratio, and a
special dividend lowers them by its amount. Other actions move the old contracts to an adjusted
root, such as AMD1, and list new ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.market.chain import Chain, Rows
from vol_assets.market.terms import is_adjusted

LEAST_JUMP = 1.12  # of the spot: five for four, on a day when the stock gains a tenth
LARGEST_UNEXPLAINED = 1.4  # past this factor, a split is likelier than a move

_FRACTIONS = [5 / 4, 4 / 3, 3 / 2, 5 / 3, 7 / 4, 5 / 2, 7 / 2]
_SPLITS = np.array([*_FRACTIONS, *range(2, 21), 25, 30, 35, 40, 50, 60, 75, 80, 100, 150, 200])
_RATIOS = np.concatenate([_SPLITS, 1 / _SPLITS])
_OWN_MOVE = 0.2  # the most that the stock is taken to move, in logs, on the day of its split
_MOST = 0.7
_ALL = 0.95  # a source that lists the strikes around the spot moves most of them with it
_FEWEST_STRIKES = 5
_ROUNDING = 0.07  # divided strikes are rounded to a cent, and were to an eighth of a dollar


_Strikes = dict[object, Floats]  # by expiry


class Adjustment(NamedTuple):
    split_ratio: (
        float | None
    )  # new shares for each old one: 1 for none, None if the strikes can't tell
    lowered: float = 0.0  # the dollars taken off each strike
    is_adjusted: bool = False  # the old contracts have an adjusted root, so the ratio is a guess


def is_common_ratio(ratio: float) -> bool:
    return bool(np.abs(np.log(_RATIOS / ratio)).min() < 1e-3 or ratio.is_integer() or ratio < 1)


def compare_strikes(before: Chain, after: Chain, fall: float, spot: float) -> Adjustment:
    """`spot` is the later one, and `fall` is the earlier over that."""
    old, new = _strikes(before), _strikes(after, spot=spot)
    old = {expiry: strikes for expiry, strikes in old.items() if expiry in new}
    if sum(map(len, old.values())) < _FEWEST_STRIKES:
        return Adjustment(None)

    def shows(adjust: Callable[[Floats], Floats]) -> bool:
        """Halves of round strikes are round, so only those that come or go are evidence."""
        fresh = {e: adjust(k)[~_among(adjust(k), k)] for e, k in old.items()}
        gone = {e: k[~_among(k, adjust(k))] for e, k in old.items()}
        return _share_listed(fresh, new) >= _MOST > _share_listed(gone, new)

    distances = np.abs(np.log(_RATIOS / fall))
    ratios = _RATIOS[np.argsort(distances)][: np.sum(distances < _OWN_MOVE)].tolist()
    ratios = ratios if max(fall, 1 / fall) > LEAST_JUMP else []
    for ratio in ratios:
        if shows(lambda k, ratio=ratio: k / ratio):  # type: ignore[misc]
            return Adjustment(ratio)
    for amount in _amounts(old, new, spot * (fall - 1), spot):
        lowered = {e: k[k > amount] - amount for e, k in old.items()}
        if _share_listed(lowered, new) >= _ALL and shows(lambda k, by=amount: k - by):  # type: ignore[misc]
            return Adjustment(1.0, amount)
    adjusted, were_adjusted = _strikes(after, adjusted=True), _strikes(before, adjusted=True)
    if _share_listed(old, adjusted) >= _MOST > _share_listed(old, were_adjusted):
        return Adjustment(ratios[0] if ratios else None, is_adjusted=True)
    return Adjustment(1.0 if _share_listed(old, new) >= _MOST else None)


def _amounts(old: _Strikes, new: _Strikes, fall: float, spot: float) -> list[float]:
    """What the strikes could have been lowered by, the nearest to the spot's fall first."""
    expiry = max(old, key=lambda e: len(old[e]))
    amounts = (old[expiry][len(old[expiry]) // 2] - new[expiry]).round(4)
    amounts = amounts[(amounts > 0) & (np.abs(amounts - fall) < _OWN_MOVE / 2 * spot)]
    return amounts[np.abs(amounts - fall).argsort()].tolist()


def _strikes(chain: Chain, *, adjusted: bool = False, spot: float | None = None) -> _Strikes:
    """The strikes of the standard contracts or of the adjusted ones.

    Given a spot, those that are asked at well under their payoff are left out: a source may keep
    the last quotes from before a split.
    """
    rows = Rows.of(chain)
    is_wanted = np.array([is_adjusted(root, chain.ticker) == adjusted for root, _ in rows.listings])
    chosen = is_wanted[rows.listing] & ~np.isnat(rows.listing_expiry)[rows.listing]
    expiries = rows.listing_expiry[rows.listing]
    quoted, dead = chosen & (rows.ask > 0), np.zeros(len(chosen), dtype=bool)
    if spot:
        payoff = (spot - rows.strike) * np.where(rows.is_call, 1, -1)
        chosen, dead = quoted, quoted & (rows.ask < payoff - _OWN_MOVE / 4 * spot)
    found = {
        expiry: np.setdiff1d(*(rows.strike[some & (expiries == expiry)] for some in (chosen, dead)))
        for expiry in np.unique(expiries[chosen])
    }
    return {expiry: strikes for expiry, strikes in found.items() if len(strikes)}


def _among(strikes: Floats, listed: Floats) -> np.ndarray:
    reach = np.minimum(_ROUNDING, np.maximum(0.006, 0.002 * strikes))
    return np.searchsorted(listed, strikes - reach) < np.searchsorted(listed, strikes + reach)


def _share_listed(strikes: _Strikes, listed: _Strikes) -> float:
    count = sum(map(len, strikes.values()))
    found = sum(_among(own, listed[e]).sum() for e, own in strikes.items() if e in listed)
    return found / count if count >= _FEWEST_STRIKES else 0.0
