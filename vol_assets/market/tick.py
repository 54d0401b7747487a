"""A tick's carry and early-exercise premiums, from those of the last cold start.

Within a small move the rates, the fee and the dividends stay as they are. The forwards follow the
quotes, and the premiums follow the forwards and the vols to first order. Every tick starts from
the same anchor, so none inherits another's error.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints, median
from vol_assets.carry.exercise import RUNS_APART, european_shares, premiums
from vol_assets.carry.implied import ImpliedCarry
from vol_assets.carry.pairs import Pairs, weighted_median
from vol_assets.carry.posterior import PAIR_FREEDOM
from vol_assets.market.quotes import LiveQuotes, contract_keys
from vol_assets.pricing.black import invert

# On wider or costlier pairs than these, a slight move can lead a cold start to another carry.
_WIDEST = 0.008  # the usual half-spread, over the forward and the root of the maturity
_HIGHEST_COST = 1.5

_SPOT_JUMP = 0.2  # in daily moves
_VOL_JUMP = 0.08  # as a share of the vol
_LEAST_KEPT = 0.3  # of an expiry's weight: with less, its pairs have gone or gone astray
_BUMP = 0.08  # in ln(vol), for the premiums' slopes


def can_anchor(implied: ImpliedCarry) -> bool:
    pairs, forwards = implied.evidence.pairs, implied.evidence.forwards
    widths = pairs.half_spread / (forwards[pairs.expiry] * np.sqrt(pairs.maturity))
    return median(widths) < _WIDEST and implied.evidence.cost < _HIGHEST_COST


@dataclass(frozen=True, eq=False)
class Anchor:
    """A cold start's results. The slopes in vol wait for a first tick, which few surfaces get."""

    settings: tuple  # all that the cold start was given besides its quotes
    days: Floats  # per series, as `LiveQuotes` has them
    maturities: Floats
    implied: ImpliedCarry
    solved: tuple | None  # for American options: the arguments of `european_shares`, and its result

    def carry_at(self, live: LiveQuotes) -> ImpliedCarry | None:
        """None after a jump, or if an expiry has come or gone."""
        implied, evidence = self.implied, self.implied.evidence
        before, slopes = evidence.pairs, evidence.slopes
        series = self.maturities.searchsorted(before.maturity)
        if not np.array_equal(live.days, self.days) or live.maturities[series[0]] <= 0:
            return None
        (put, has_put), (call, has_call) = (_mids(live, 2 * series + n, before) for n in (0, 1))
        pairs = replace(before, maturity=live.maturities[series], call=call, put=put)
        change = call - put - (before.call - before.put)
        weights = evidence.weights * (has_put & has_call)
        move = weighted_median(change / slopes, weights * slopes**2)
        if not abs(move) < _SPOT_JUMP * evidence.daily_move:
            return None
        vols = self._vols(pairs, evidence.forwards * np.exp(move)) / self._pair_vols
        vol_moves = np.log(np.where(vols > 0, vols, 1.0))

        # Each forward leaves the common move as far as its pairs outweigh the prior on its basis.
        change -= move * slopes + vol_moves * self._pair_vegas
        weights /= 1 + 0.5 * weights * change**2 / PAIR_FREEDOM
        precision = before.total(weights * slopes**2) + evidence.basis_scales**-2
        own = before.total(weights * slopes * change) / precision
        if not (
            abs(median(vol_moves)) < _VOL_JUMP
            and (np.abs(own) < evidence.basis_scales).all()
            and (before.total(weights) > _LEAST_KEPT * before.total(evidence.weights)).all()
        ):
            return None
        carry, elapsed = implied.carry, before.maturity[0] - pairs.maturity[0]  # hours at most
        carry = replace(
            carry,
            spot=carry.spot * float(np.exp(move + own[0])),
            times=np.append(0.0, carry.times[1:] - elapsed),
            ex_times=carry.ex_times - elapsed,
        )
        gap = move + own + np.log(evidence.forwards / carry.forward(pairs.maturities))
        shift = np.interp(carry.times, np.append(0.0, pairs.maturities), np.append(0.0, gap))
        return replace(
            implied,
            carry=replace(carry, basis=carry.basis + shift),
            maturities=live.maturities[self.maturities.searchsorted(implied.maturities)],
            evidence=evidence._replace(pairs=pairs),
        )

    def shares_at(self, side: Ints, k: Floats, total_vol: Floats) -> Floats:
        """As `european_shares`."""
        axis, *rows = self._smiles
        premium, slope, log_vol = (np.interp(k + RUNS_APART * side, axis, row) for row in rows)
        return 1 - np.maximum(premium + slope * (np.log(total_vol) - log_vol), 0.0) / total_vol

    def _vols(self, pairs: Pairs, forwards: Floats) -> Floats:
        """Rough ones, from each pair's cheaper leg."""
        forward = forwards[pairs.expiry]
        price = np.minimum(pairs.call, pairs.put) / (forward * self._discounts)
        return invert(np.log(pairs.strike / forward), np.log(price))[0] / np.sqrt(pairs.maturity)

    @cached_property
    def _discounts(self) -> Floats:
        return self.implied.carry.discount(self.implied.evidence.pairs.maturity)

    @cached_property
    def _pair_vols(self) -> Floats:
        return self._vols(self.implied.evidence.pairs, self.implied.evidence.forwards)

    @cached_property
    def _pair_vegas(self) -> Floats | float:
        """The slope in ln(vol) of each call's premium less its put's."""
        if not self.solved:
            return 0.0
        pairs, forwards = self.implied.evidence.pairs, self.implied.evidence.forwards
        vols = np.exp([-_BUMP, _BUMP] * 2) * self._pair_vols[:, None]
        terms = (each.repeat(4) for each in (forwards[pairs.expiry], pairs.strike, pairs.maturity))
        is_call = np.arange(vols.size) % 4 > 1
        found = premiums(self.implied.carry, np.array([*terms, vols.ravel()]), is_call, 0.5)[0]
        return found.reshape(-1, 4) @ [1, -1, -1, 1] / (2 * _BUMP)

    @cached_property
    def _smiles(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Along one axis: the premium's share times the total vol, its slope, and ln(total vol)."""
        assert self.solved
        carry, maturity, side, k, total_vol, shares = self.solved
        higher = total_vol * np.exp(_BUMP)
        premium = (1 - shares) * total_vol
        bumped = (1 - european_shares(carry, maturity, side, k, higher)) * higher
        return k + RUNS_APART * side, premium, (bumped - premium) / _BUMP, np.log(total_vol)


def _mids(live: LiveQuotes, side: Ints, pairs: Pairs) -> tuple[Floats, Bools]:
    """Of one leg of these pairs, and whether each is still quoted."""
    wanted = contract_keys(side, pairs.strike)
    at = np.minimum(live.keys.searchsorted(wanted), len(live.keys) - 1)
    return 0.5 * (live.bid[at] + live.ask[at]), live.keys[at] == wanted
