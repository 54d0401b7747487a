"""Telling a corporate action from a real move, by what happened to the strikes.

A real move leaves the listed strikes where they were. A split divides them by its ratio, and a
special dividend lowers them by its amount. Other actions move the old contracts to an adjusted
root, such as AMD1, and list new ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vol_assets.arrays import Bools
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


_Strikes = NDArray[np.complex128]  # expiry + i·strike, which sorts by both


class Adjustment(NamedTuple):
    split_ratio: float | None  # new shares for each old one; None if the strikes can't tell
    lowered: float = 0.0  # the dollars taken off each strike
    is_adjusted: bool = False  # the old contracts have an adjusted root, so the ratio is a guess


def is_common_ratio(ratio: float) -> bool:
    return bool(np.abs(np.log(_RATIOS / ratio)).min() < 1e-3 or ratio.is_integer() or ratio < 1)


def compare_strikes(before: Chain, after: Chain, fall: float, spot: float) -> Adjustment:
    """`spot` is the later one, and `fall` is the earlier over that."""
    old, new = _strikes(before), _strikes(after, spot=spot)
    old = old[np.isin(old.real, new.real)]
    if len(old) < _FEWEST_STRIKES:
        return Adjustment(None)

    def shows(moved: _Strikes) -> bool:
        """Halves of round strikes are round, so only those that come or go are evidence."""
        fresh, gone = moved[~_among(moved, old)], old[~_among(old, moved)]
        return _share_listed(fresh, new) >= _MOST > _share_listed(gone, new)

    distances = np.abs(np.log(_RATIOS / fall))
    ratios = _RATIOS[np.argsort(distances)][: np.sum(distances < _OWN_MOVE)].tolist()
    ratios = ratios if max(fall, 1 / fall) > LEAST_JUMP else []
    for ratio in ratios:
        if shows(old.real + 1j * (old.imag / ratio)):
            return Adjustment(ratio)
    for amount in _amounts(old, new, spot * (fall - 1), spot):
        lowered = old - 1j * amount
        if _share_listed(lowered[lowered.imag > 0], new) >= _ALL and shows(lowered):
            return Adjustment(1.0, amount)
    adjusted, were_adjusted = _strikes(after, adjusted=True), _strikes(before, adjusted=True)
    if _share_listed(old, adjusted) >= _MOST > _share_listed(old, were_adjusted):
        return Adjustment(ratios[0] if ratios else None, is_adjusted=True)
    return Adjustment(1.0 if _share_listed(old, new) >= _MOST else None)


def _amounts(old: _Strikes, new: _Strikes, fall: float, spot: float) -> list[float]:
    """What the strikes could have been lowered by, the nearest to the spot's fall first."""
    expiries, counts = np.unique(old.real, return_counts=True)
    before, after = (each.imag[each.real == expiries[counts.argmax()]] for each in (old, new))
    amounts = (before[len(before) // 2] - after).round(4)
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
    chosen &= np.isfinite(rows.strike)
    quoted, dead = chosen & (rows.ask > 0), np.zeros(len(chosen), dtype=bool)
    if spot:
        payoff = (spot - rows.strike) * np.where(rows.is_call, 1, -1)
        chosen, dead = quoted, quoted & (rows.ask < payoff - _OWN_MOVE / 4 * spot)
    days = rows.listing_expiry.astype("datetime64[D]").astype(float)[rows.listing]
    return np.setdiff1d(*(days[some] + 1j * rows.strike[some] for some in (chosen, dead)))


def _among(strikes: _Strikes, listed: _Strikes) -> Bools:
    reach = 1j * np.minimum(_ROUNDING, np.maximum(0.006, 0.002 * strikes.imag))
    return np.searchsorted(listed, strikes - reach) < np.searchsorted(listed, strikes + reach)


def _share_listed(strikes: _Strikes, listed: _Strikes) -> float:
    return float(_among(strikes, listed).mean()) if len(strikes) >= _FEWEST_STRIKES else 0.0
