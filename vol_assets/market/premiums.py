"""Early-exercise premiums at the vol that each American quote implies.

That vol depends on the premium in turn, so the two are iterated.
"""

import copy
import math
from typing import Self

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.compiled import kernel
from vol_assets.market.parity import Pairs
from vol_assets.pricing.american import roll_back_all
from vol_assets.pricing.black import invert
from vol_assets.pricing.carry import Carry

_SERIES_APART = 1e4  # in ln(strike): series laid this far apart on one axis interpolate in one call
_LEAST_FEE = 0.001  # in standard deviations to expiry: a call is never exercised for less

# Rows of `quotes`, which are out of the money, and of `state`.
FORWARD, STRIKE, MATURITY, DISCOUNT, PRICE = range(5)
PUT, CALL, VOL = range(3)


@kernel
def step_premiums(
    quotes: Floats,
    state: Floats,
    chosen: Ints,
    both_legs: bool,
    curves: Floats,
    ex_times: Floats,
    dividends: Floats,
) -> None:
    """One step for the chosen quotes: the vol without the last premium, and the premium at it.

    With `both_legs`, the in-the-money option of the same strike is priced too.
    """
    k, log_price = np.empty(len(chosen)), np.empty(len(chosen))
    for n, i in enumerate(chosen):
        k[n] = math.log(quotes[STRIKE, i] / quotes[FORWARD, i])
        european = quotes[PRICE, i] - state[CALL if k[n] >= 0 else PUT, i]
        log_price[n] = math.log(european / (quotes[DISCOUNT, i] * quotes[FORWARD, i]))
    total_vol = invert(k, log_price)[0]

    options, owner = np.empty((5, 2 * len(chosen))), np.empty(2 * len(chosen), np.int64)
    count, knot, earned = 0, 0, 0.0
    for n, i in enumerate(chosen):
        maturity = quotes[MATURITY, i]
        state[VOL, i] = total_vol[n] / math.sqrt(maturity)
        # A call is exercised only for a dividend, or if the share earns more than cash does.
        while knot < curves.shape[1] - 1 and curves[0, knot] < maturity:
            interest = curves[2, knot] - curves[2, knot + 1]
            fee = interest - curves[3, knot + 1] + curves[3, knot]
            knot, earned = knot + 1, earned + max(fee - min(interest, 0.0), 0.0)
        pays = earned > _LEAST_FEE * total_vol[n] or (len(ex_times) > 0 and ex_times[0] < maturity)
        for leg in range(2):
            if total_vol[n] > 0 and (both_legs or (leg == CALL) == (k[n] >= 0)):
                if leg == CALL and not pays:
                    state[CALL, i] = 0.0
                    continue
                options[0, count], options[1, count] = quotes[FORWARD, i], quotes[STRIKE, i]
                options[2, count], options[3, count] = state[VOL, i], 2.0 * leg - 1.0
                options[4, count], owner[count] = maturity, i
                count += 1

    priced = options[:, :count].copy()
    found = roll_back_all(priced[:4], priced[4], curves, ex_times, dividends, np.int64(1))[0]
    for n in range(count):
        i, leg = owner[n], CALL if priced[3, n] > 0 else PUT
        if (leg == CALL) == (quotes[STRIKE, i] >= quotes[FORWARD, i]):
            # As a share of the quote, the out-of-the-money leg's premium can never exceed it.
            found[n] *= quotes[PRICE, i] / (quotes[PRICE, i] - state[leg, i] + found[n])
        state[leg, i] = found[n]


class PairPremiums:
    """The premiums of pairs, priced at a few strikes of each series and interpolated."""

    def __init__(self, pairs: Pairs, deviation: Floats, spacing: float) -> None:
        """Price the ends of each series, and a pair for each `spacing` of its `deviation`."""
        self.pairs = pairs
        lowest = pairs.strike[pairs.first][pairs.run]
        cell = np.floor((pairs.strike - lowest) / (spacing * deviation[pairs.run]))
        is_node = np.ones(len(pairs), dtype=bool)
        is_node[1:] = cell[1:] != cell[:-1]
        is_node[pairs.first] = is_node[pairs.bounds[1:] - 1] = True
        self._axis = np.log(pairs.strike) + _SERIES_APART * pairs.run
        self._node_axis, self._nodes = self._axis[is_node], pairs.take(is_node)
        self._state = np.zeros((3, len(self._nodes)))

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._state = self._state.copy()
        return twin

    def of_puts(self) -> Floats:
        return np.interp(self._axis, self._node_axis, self._state[PUT])

    def gaps(self) -> Floats:
        """For each pair, the call's premium less the put's."""
        return np.interp(self._axis, self._node_axis, self._state[CALL] - self._state[PUT])

    def vols(self, default: Floats) -> Floats:
        """Per series, the mean European vol, or the default where there is none yet."""
        vol, nodes = np.fmax(self._state[VOL], 0.0), self._nodes
        weight = nodes.weight * (vol > 0)
        total, mass = np.add.reduceat([weight * vol, weight], nodes.first, axis=1)
        return np.divide(total, mass, out=default.copy(), where=mass > 0)

    def largest(self) -> Floats:
        """Per series, the largest premium."""
        return np.maximum.reduceat(self._state[:VOL].max(axis=0), self._nodes.first)

    def misses(self, carry: Carry, passes: int = 1) -> Floats:
        """Reprice on the carry's forwards. Returns each call less put's error."""
        pairs, maturities = self.pairs, self.pairs.maturity[self.pairs.first]
        forward, discount = carry.forward(maturities), carry.discount(maturities)
        for _ in range(passes):
            self.reprice(forward, discount, carry)
        parity = discount[pairs.run] * (forward[pairs.run] - pairs.strike)
        return pairs.call - pairs.put - self.gaps() - parity

    def reprice(
        self, forward: Floats, discount: Floats, carry: Carry, chosen: Bools | None = None
    ) -> None:
        """Take one step for the chosen series. The arrays are per series."""
        nodes, forward = self._nodes, forward[self._nodes.run]
        price = np.where(nodes.strike >= forward, nodes.call, nodes.put)
        quotes = np.array([forward, nodes.strike, nodes.maturity, discount[nodes.run], price])
        rows = np.arange(len(nodes)) if chosen is None else chosen[nodes.run].nonzero()[0]
        step_premiums(quotes, self._state, rows, True, *carry.arrays)
