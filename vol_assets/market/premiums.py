"""The early-exercise premiums of pairs, priced at a few strikes and interpolated between them."""

import copy
from typing import Self

import numpy as np

from vol_assets.arrays import Bools, Floats
from vol_assets.market.parity import Pairs
from vol_assets.pricing.american import early_exercise_premium
from vol_assets.pricing.black import black_implied_vol
from vol_assets.pricing.carry import Carry

_SERIES_APART = 1e4  # in ln(strike): series laid this far apart on one axis interpolate in one call


def premiums(
    forward: Floats, strike: Floats, maturity: Floats, vol: Floats, is_call: Bools, carry: Carry
) -> Floats:
    """`early_exercise_premium`, without pricing the calls that can have none."""
    # A call is exercised only for a dividend, or to lend the share out.
    first = carry.ex_times[0] if len(carry.ex_times) else np.inf
    earned = -carry.log_discount - carry.log_growth
    lent = np.maximum(np.diff(earned), 0.0).cumsum() + np.diff(carry.log_discount).clip(0).cumsum()
    pays = (maturity > first) | (
        np.interp(maturity, carry.times[1:], lent) > 0.01 * vol * maturity**0.5
    )
    rows = np.flatnonzero(pays | ~is_call)
    premium = np.zeros(len(strike))
    terms = forward[rows], strike[rows], maturity[rows], vol[rows], is_call[rows]
    premium[rows] = early_exercise_premium(*terms, carry)
    return premium


class PairPremiums:
    """Each call's and put's premium, at the vol of the pair's out-of-the-money leg.

    That vol depends on the premium in turn, so each `reprice` is one step of an iteration.
    """

    def __init__(self, pairs: Pairs, deviation: Floats, spacing: float) -> None:
        """Price the ends of each series, and a pair for each `spacing` of its `deviation`."""
        self.pairs = pairs
        cell = np.floor(
            (pairs.strike - pairs.strike[pairs.first][pairs.run]) / (spacing * deviation[pairs.run])
        )
        is_node = np.ones(len(pairs), dtype=bool)
        is_node[1:] = cell[1:] != cell[:-1]
        is_node[pairs.first] = is_node[pairs.bounds[1:] - 1] = True
        self._axis = np.log(pairs.strike) + _SERIES_APART * pairs.run
        self._node_axis, self._nodes = self._axis[is_node], pairs.take(is_node)
        self._premium = np.zeros((len(self._nodes), 2))  # put, call
        self._vol = np.full(len(self._nodes), np.nan)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._premium, twin._vol = self._premium.copy(), self._vol.copy()
        return twin

    def of_puts(self) -> Floats:
        return np.interp(self._axis, self._node_axis, self._premium[:, 0])

    def gaps(self) -> Floats:
        """For each pair, the call's premium less the put's."""
        return np.interp(self._axis, self._node_axis, self._premium[:, 1] - self._premium[:, 0])

    def vols(self) -> Floats:
        """Per series, the mean European vol. NaN before it is priced."""
        weight = self._nodes.weight * (self._vol > 0)
        total = np.add.reduceat(weight * np.fmax(self._vol, 0.0), self._nodes.first)
        mass = np.add.reduceat(weight, self._nodes.first)
        return total / np.where(mass > 0, mass, np.nan)

    def largest(self) -> Floats:
        """Per series, the largest premium."""
        return np.maximum.reduceat(self._premium.max(axis=1), self._nodes.first)

    def misses(self, carry: Carry, passes: int = 1) -> Floats:
        """Reprice on the carry's forwards. Returns each call less put, less the model's."""
        pairs, maturities = self.pairs, self.pairs.maturity[self.pairs.first]
        forward = carry.forward(maturities)
        for _ in range(passes):
            self.reprice(forward, carry)
        parity = carry.discount(maturities)[pairs.run] * (forward[pairs.run] - pairs.strike)
        return pairs.call - pairs.put - self.gaps() - parity

    def reprice(self, forward: Floats, carry: Carry, chosen: Bools | None = None) -> None:
        """Update the premiums of the chosen series. `forward` and `chosen` are per series."""
        nodes = self._nodes
        rows = np.arange(len(nodes)) if chosen is None else np.flatnonzero(chosen[nodes.run])
        forward, strike, maturity = (
            forward[nodes.run[rows]],
            nodes.strike[rows],
            nodes.maturity[rows],
        )
        is_call = strike >= forward
        leg = is_call.astype(np.int64)
        quoted = np.where(is_call, nodes.call[rows], nodes.put[rows])
        european = quoted - self._premium[rows, leg]
        vol = black_implied_vol(
            european / carry.discount(maturity), forward, strike, maturity, is_call
        )
        priced = np.flatnonzero(vol > 0)
        both = np.repeat(priced, 2)
        kinds = np.arange(len(both)) % 2 == 1
        found = premiums(forward[both], strike[both], maturity[both], vol[both], kinds, carry)
        found = found.reshape(-1, 2)
        # As a share of the quote, the out-of-the-money leg's premium can never exceed it.
        own = np.arange(len(priced)), leg[priced]
        found[own] *= quoted[priced] / (european[priced] + found[own])
        self._premium[rows[priced]], self._vol[rows] = found, vol
