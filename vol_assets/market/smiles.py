"""From live quotes and their carry to sound European vols.

Two-sided quotes out of the money draw each smile, and are tested against each other. Those in the
money and those with no bid are then tested against that smile.
"""

from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints, run_bounds
from vol_assets.carry.exercise import european_shares, premiums
from vol_assets.carry.pairs import weighted_median, weighted_medians
from vol_assets.market import stale
from vol_assets.market.cleaning import CleaningConfig
from vol_assets.market.quotes import LiveQuotes
from vol_assets.market.tables import Columns
from vol_assets.market.tick import Anchor
from vol_assets.pricing.black import invert
from vol_assets.pricing.carry import Carry
from vol_assets.pricing.inputs import flat

_IDLE_DAYS = 7
_LEAST_EUROPEAN_SHARE = 0.5  # a price that is mostly early-exercise premium says little of vol
_FAR_WIDER = 3.0  # a quote in the money that is this much wider than its partner adds nothing
_LEAST_CONFLICT = 0.05  # in standard deviations: a pair that breaks parity by more has a stale leg
_ANOTHER_SHARE = 0.1  # of the forward: a pair that breaks it by more may be from before a split
_SMILE_DOUBT = 1.05  # its leg out of the money is stale if it misses the smile by this factor
# Factors of trust: for a leg of such a pair, a quote in the money, and an ask with no bid.
_CONFLICT_TRUST, _IN_THE_MONEY_TRUST, _NO_BID_TRUST = 0.3, 0.5, 0.2
# No smile leaves these bounds, in total vol: a share of that at the money, and a multiple of it
# plus a slope in |ln(strike / forward)|.
_LOWEST_SMILE, _HIGHEST_SMILE, _STEEPEST_WING = 0.35, 2.0, 0.5
_INNER_LATTICES = 0.5  # as a share of the usual steps: quotes in the money are wide
_SERIES_APART = 1e3  # in ln(strike / forward): series this far apart on one axis never meet

MID, BID, ASK = range(3)
_INTERVAL_COLUMNS = "maturity", "log_moneyness", "bid_vol", "implied_vol", "ask_vol", "weight"


class SoundQuotes(NamedTuple):
    narrow: LiveQuotes  # two-sided, out of the money, and on an expiry whose pairs give its forward
    vols: Floats  # of those: rows of mid, bid and ask
    intervals: Columns  # every sound quote
    n_two_sided: int  # of all sound quotes within the range of maturities


class SmileCleaner:
    """The steps of cleaning, on one carry. Each drops its faults from the quotes it is given."""

    def __init__(
        self, live: LiveQuotes, carry: Carry, american: bool, anchor: Anchor | None
    ) -> None:
        self._carry, self._american, self._anchor = carry, american, anchor
        self.solved: tuple | None = None  # the premiums, as an anchor keeps them
        maturities = np.fmax(live.maturities, 0.0)
        self.forwards, self._discounts = carry.forward(maturities), carry.discount(maturities)

    def clean(
        self, live: LiveQuotes, confirmed: Bools, contradicted: Bools, config: CleaningConfig
    ) -> SoundQuotes:
        """`confirmed` and `contradicted` say, per series, what its pairs make of the carry."""
        lost = live.maturities[contradicted]
        live.set_aside(no_forward=~confirmed[live.series])
        conflict, needless = self._against_partners(live)
        forward = self.forwards[live.series]
        gain, live.k = forward - live.strike, np.log(live.strike / forward)
        in_the_money = live.is_call == (gain > 0)
        below_intrinsic = in_the_money & (live.ask <= self._discounts[live.series] * np.abs(gain))
        live.set_aside(below_intrinsic=below_intrinsic, in_the_money=in_the_money)
        sound = ~below_intrinsic & ~contradicted[live.series]
        inner = live.subset(sound & in_the_money & ~needless)
        live.keep(outer := np.flatnonzero(sound & ~in_the_money))
        usual, total_vol = self._drop_impossible(live, conflict[outer])
        if self._american:
            self._remove_premiums(live, total_vol)
        unbid = live.subset(live.bid == 0)
        live.keep(live.bid > 0)
        vols = self._drop_off_smile(live, config)

        smile = _Smile(_axis(live), vols, live.trust, usual)
        inner.trust *= _IN_THE_MONEY_TRUST
        unbid.trust *= _NO_BID_TRUST
        if self._american:
            self._remove_inner_premiums(inner, smile)
        parts = [(live, vols), *(self._beside(smile, usual, each) for each in (inner, unbid))]
        n_two_sided = sum(np.count_nonzero(q.in_range[q.series] & (q.bid > 0)) for q, _ in parts)
        intervals = self._intervals(parts, lost)
        narrow = ~self._is_too_wide(vols, config) & confirmed[live.series]
        narrow &= live.days[live.series] > 0
        return SoundQuotes(
            live.subset(narrow), vols.compress(narrow, axis=1), intervals, int(n_two_sided)
        )

    def _total_vols(self, live: LiveQuotes, prices: Floats) -> Floats:
        """Zero for a price with no time value, and NaN for one above what any vol gives."""
        forward = self.forwards[live.series]
        gain = np.where(live.is_call, forward - live.strike, live.strike - forward)
        # By parity, these are the prices out of the money: undiscounted, and over the forward.
        value = prices * (1 / (self.forwards * self._discounts))[live.series]
        value -= np.maximum(gain, 0.0) / forward
        k, log_value = flat(live.k, value.shape), np.log(np.maximum(value, 1e-300))
        log_value[~(value > 0)] = np.nan
        return np.where(value > 0, invert(k, log_value.ravel())[0].reshape(value.shape), 0.0)

    def _vols(self, live: LiveQuotes) -> Floats:
        found = self._total_vols(live, np.array([live.mid, live.bid, live.ask]))
        # Rounding must not put the mid of a locked market outside its own bid and ask.
        found[MID] = np.minimum(np.maximum(found[MID], found[BID]), np.fmax(found[ASK], found[MID]))
        found[ASK] = np.maximum(found[ASK], found[MID])
        return found / np.sqrt(live.maturity)

    def _against_partners(self, live: LiveQuotes) -> tuple[Floats, Bools]:
        """How far each quote's pair is outside the bounds of parity, as a share of the forward.

        Also whether the quote adds nothing to its partner: it is far wider, or its range holds the
        partner's.
        """
        put, call = live.legs
        series, strike = live.series[put], live.strike[put]
        forward, discount = self.forwards[series], self._discounts[series]
        lowest = highest = discount * (forward - strike)
        if self._american:
            lowest = np.minimum(lowest, discount * forward - strike)
            highest = np.maximum(highest, self._carry.spot - discount * strike)
        bids, asks = live.bid[call] - live.bid[put], live.ask[call] - live.ask[put]
        of_put, of_call = live.ask[put] - live.bid[put], live.ask[call] - live.bid[call]
        conflict, needless = np.zeros(len(live.row)), np.zeros(len(live.row), dtype=bool)
        outside = np.maximum(bids - highest, lowest - asks) - of_put
        conflict[put] = conflict[call] = outside / forward
        needless[call] = (of_call > _FAR_WIDER * of_put) | ((bids <= lowest) & (asks >= highest))
        needless[put] = (of_put > _FAR_WIDER * of_call) | ((bids >= highest) & (asks <= lowest))
        return conflict, needless

    def _drop_impossible(self, live: LiveQuotes, conflict: Floats) -> tuple[Floats, Floats]:
        """Drop what is left from another share price.

        Returns each series' usual vol, and the total vol of each mid that is kept.
        """
        total_vol = self._total_vols(live, live.mid)
        kept = live.drop(out_of_bounds=~(total_vol > 0))
        total_vol, conflict, root_time = total_vol[kept], conflict[kept], np.sqrt(live.maturity)
        trust = live.trust * np.where(conflict > 0, _CONFLICT_TRUST, 1.0)
        usual, nearness = self._usual_vols(live, total_vol / root_time, trust)

        # One leg of a pair that breaks parity is stale. It is this one if it misses the smile.
        suspect = conflict > _LEAST_CONFLICT * usual[live.series] * root_time
        doubted = np.flatnonzero(suspect | self._is_implausible(live, usual, total_vol, total_vol))
        dead = np.zeros(len(live.row), dtype=bool)
        if len(doubted):
            some = live.subset(doubted)
            bid, ask = self._total_vols(some, np.array([some.bid, some.ask]))
            dead[doubted] = self._is_implausible(some, usual, bid, ask)
            sound = np.flatnonzero(~suspect & ~dead & (live.bid > 0))
            beside = sound.searchsorted(doubted) + np.array([[-1], [0]])
            others = live.subset(sound[np.unique(beside[(beside >= 0) & (beside < len(sound))])])
            smile = _Smile(_axis(others), self._vols(others), others.trust, usual)
            _, lowest, highest, known = smile.at(_axis(some)) * root_time[doubted]
            misses = (bid > highest * _SMILE_DOUBT) | (ask < lowest / _SMILE_DOUBT)
            far = (conflict[doubted] > _ANOTHER_SHARE) & ~(some.age <= _IDLE_DAYS)
            dead[doubted] |= suspect[doubted] & misses & ((known > 0) | far)

        # Trust falls away from the money, so that a crowd of dead strikes cannot outvote the live.
        at = np.flatnonzero((live.bid > 0) & ~dead)
        prices = live.is_call[at], live.strike[at], live.bid[at], live.ask[at]
        faulty = np.zeros(len(live.row), dtype=bool)
        faulty[at] = stale.not_monotonic(run_bounds(live.side[at]), *prices, nearness[at])
        total_vol = total_vol[live.drop(not_monotonic=faulty, dead_contract=dead)]
        ceiling = stale.ceilings(run_bounds(live.side), live.is_call, live.ask)
        kept = live.drop(not_monotonic=live.bid > ceiling)
        live.set_aside(too_wide=live.mid > 2 * ceiling[kept])
        return usual, total_vol[kept]

    def _usual_vols(self, live: LiveQuotes, vol: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Per series, the vol near the money, and the weight that each quote has in it.

        A series with few quotes near the money leans on the whole chain's vol.
        """
        distance, trust = live.k / np.sqrt(live.maturity), trust * (live.bid > 0) + 1e-9
        overall = weighted_median(vol, trust / (1 + (distance / 0.3) ** 2)) if len(vol) else np.nan
        weight = trust / (1 + (distance / overall) ** 2)
        bounds, usual = run_bounds(live.series), np.full(len(live.days), overall)
        if len(vol):
            own = weighted_medians(bounds, vol, weight**2)
            mass = np.add.reduceat(weight**2, bounds[:-1])
            usual[live.series[bounds[:-1]]] *= (own / overall) ** (mass / (mass + 0.03))
        return usual, weight

    def _is_implausible(self, live: LiveQuotes, usual: Floats, bid: Floats, ask: Floats) -> Bools:
        """Whether a range of total vols lies wholly outside what any smile could give."""
        at_the_money = usual[live.series] * np.sqrt(live.maturity)
        highest = _HIGHEST_SMILE * at_the_money + _STEEPEST_WING * np.abs(live.k)
        return ~(bid <= highest) | (ask < _LOWEST_SMILE * at_the_money)

    def _remove_premiums(self, live: LiveQuotes, total_vol: Floats) -> None:
        """Make quotes out of the money European, and drop those that are priced for exercise."""
        payoff = np.where(live.is_call, 1, -1) * (self._carry.spot - live.strike)
        kept = live.drop(exercise_value=(payoff > 0) & (live.bid <= payoff))
        terms = live.side, live.k, total_vol[kept]
        if self._anchor:
            share = self._anchor.shares_at(*terms)
        else:
            share = european_shares(self._carry, live.maturity, *terms)
            self.solved = self._carry, live.maturity, *terms, share
        live.bid, live.ask = share * live.bid, share * live.ask
        live.drop(exercise_value=~(share >= _LEAST_EUROPEAN_SHARE))

    def _remove_inner_premiums(self, inner: LiveQuotes, smile: "_Smile") -> None:
        """Make quotes in the money European, at the nearest vol to the smile's that they allow."""
        forward, bid, ask = self.forwards[inner.series], inner.bid.copy(), inner.ask.copy()
        vol = smile.at(_axis(inner))[MID]
        options, at = np.array([forward, inner.strike, inner.maturity, vol]), np.arange(len(vol))
        for _ in range(2):
            premium = premiums(
                self._carry, options.take(at, axis=1), inner.is_call[at], _INNER_LATTICES
            )[0]
            inner.bid[at], inner.ask[at] = bid[at] - premium, ask[at] - premium
            _, lowest, highest = self._vols(inner)
            options[3] = np.fmin(np.fmax(vol, lowest), np.fmax(highest, 0.5 * vol))
            if not len(at := np.flatnonzero(options[3] != vol)):
                break

    @staticmethod
    def _is_too_wide(vols: Floats, config: CleaningConfig) -> Bools:
        return ~(vols[ASK] - vols[BID] <= config.max_vol_spread * vols[MID])

    def _drop_off_smile(self, live: LiveQuotes, config: CleaningConfig) -> Floats:
        """Keep the quotes that lie on a smile, which the narrow ones draw. Returns their vols."""
        vols = self._vols(live)
        vols = vols.take(live.drop(out_of_bounds=~(vols[BID] > 0) | np.isnan(vols[MID])), axis=1)
        wide = self._is_too_wide(vols, config)
        live.set_aside(too_wide=wide)

        tolerance = config.smile_tolerance * np.where(live.age > _IDLE_DAYS, 0.5, 1.0)
        x, at, faulty = live.k, (~wide).nonzero()[0], np.zeros(len(wide), dtype=bool)
        smiles = run_bounds(live.series[at])
        faulty[at] = stale.off_smile(smiles, x[at], *vols.take(at, axis=1), tolerance[at])
        vols = vols.take(live.drop(off_smile=faulty), axis=1)

        prices = live.strike, live.bid, live.ask
        faulty = stale.not_convex(run_bounds(live.side), *prices, live.k, vols[MID])
        return vols.take(live.drop(not_convex=faulty), axis=1)

    def _beside(
        self, smile: "_Smile", usual: Floats, quotes: LiveQuotes
    ) -> tuple[LiveQuotes, Floats]:
        """The quotes that miss no smile drawn by more trusted ones, and their vols."""
        vols, axis = self._vols(quotes), _axis(quotes)
        _, bid, ask, trust = smile.at(axis)
        misses = ((vols[BID] > ask) | (vols[ASK] < bid)) & (quotes.trust <= trust)
        total = vols * np.sqrt(quotes.maturity)
        sound = ~misses & (vols[ASK] > 0) & ~self._is_implausible(quotes, usual, *total[1:])
        vols[MID, (vols[BID] == 0) | (trust > quotes.trust)] = np.nan  # these only set bounds
        return quotes.subset(sound), vols[:, sound]

    def _intervals(self, parts: list[tuple[LiveQuotes, Floats]], lost: Floats) -> Columns:
        """A series whose pairs deny the carry has one row, with no vols and no weight."""
        rows = [[q.maturity, q.k, v[BID], v[MID], v[ASK], q.trust] for q, v in parts]
        rows.append([lost, 0 * lost, *[np.nan * lost] * 3, 0 * lost])
        columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
        order = (columns[0] + 1j * columns[1]).argsort(kind="stable")
        return {name: each[order] for name, each in zip(_INTERVAL_COLUMNS, columns, strict=True)}


def _axis(live: LiveQuotes) -> Floats:
    return live.k + _SERIES_APART * live.series


class _Smile(NamedTuple):
    """The sound two-sided quotes out of the money, on one axis for all series."""

    axis: Floats
    vols: Floats
    trust: Floats
    usual: Floats  # per series

    def at(self, axis: Floats) -> Floats:
        """Rows of the mid, bid and ask vols and the trust. Past the last quote, trust is zero."""
        series: Ints = np.round(axis / _SERIES_APART).astype(np.int64)
        first, end = self.axis.searchsorted(_SERIES_APART * (series + np.array([[-0.5], [0.5]])))
        out = np.zeros((4, len(axis)))
        out[MID] = self.usual[series]
        if (drawn := first < end).any():
            within = axis[drawn].clip(self.axis[first[drawn]], self.axis[end[drawn] - 1])
            out[:, drawn] = [np.interp(within, self.axis, row) for row in (*self.vols, self.trust)]
            out[3, drawn] *= within == axis[drawn]
        return out
