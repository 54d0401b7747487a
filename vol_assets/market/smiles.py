"""From live quotes and their carry to sound out-of-the-money European vols."""

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.market import stale
from vol_assets.market.cleaning import CleaningConfig
from vol_assets.market.exercise import european_share
from vol_assets.market.implied_carry import ImpliedCarry
from vol_assets.market.parity import from_before_a_split
from vol_assets.market.quotes import LiveQuotes, run_bounds
from vol_assets.pricing.black import black_implied_vol

_IDLE_DAYS = 7
_LEAST_EUROPEAN_SHARE = 0.5  # a price that is mostly early-exercise premium says little of vol


class SmileCleaner:
    """The steps of cleaning. Each drops its faults from `live`."""

    def __init__(self, live: LiveQuotes, implied: ImpliedCarry) -> None:
        self.live, self._implied = live, implied
        maturities = np.where(implied.has_forward, live.maturities, 0.0)
        self._forwards = implied.carry.forward(maturities)
        self._discounts = implied.carry.discount(maturities)

    @property
    def forward(self) -> Floats:
        return self._forwards[self.live.series]

    def _vols(self, prices: Floats) -> Floats:
        live = self.live
        undiscounted = prices / self._discounts[live.series]
        return black_implied_vol(
            undiscounted, self.forward, live.strike, live.maturity, live.is_call
        )

    def keep_sound_prices(self) -> Floats:
        """Keep out-of-the-money quotes whose prices could be true. Returns their vols as quoted."""
        live, implied, forward = self.live, self._implied, self.forward
        intrinsic = np.where(live.is_call, forward - live.strike, live.strike - forward)
        live.drop(
            expired=live.days[live.series] <= 0,  # today's expiry, which serves only for the spot
            no_forward=~implied.has_forward[live.series],
            unresolved_dividend=implied.unresolved[live.series],
            dead_contract=from_before_a_split(
                live, self._forwards, self._discounts, implied.carry.spot
            ),
            below_intrinsic=live.ask < intrinsic * self._discounts[live.series],
            in_the_money=live.is_call != (live.strike >= forward),
        )
        vol = self._vols(live.mid)
        vol = vol[live.drop(out_of_bounds=~(vol > 0))]

        # Trust falls away from the money, so that a crowd of dead strikes cannot outvote the live.
        distance = np.log(live.strike / self.forward) / (0.2 * np.sqrt(live.maturity))
        trust = 1 / ((1 + distance**2) * (1 + np.fmax(live.age, 0.0) / 30))
        sides = run_bounds(live.side)
        faulty = stale.not_monotonic(sides, live.is_call, live.strike, live.bid, live.ask, trust)
        return vol[live.drop(not_monotonic=faulty)]

    def remove_premiums(self, quoted_vol: Floats) -> None:
        """Make American quotes European, and drop those that are priced for exercise."""
        live, implied = self.live, self._implied
        if implied.cum_spot is not None:
            exercised = live.is_call & (live.bid + live.strike <= implied.cum_spot)
            quoted_vol = quoted_vol[live.drop(exercise_value=exercised)]
        terms = self.forward, live.strike, live.maturity
        share = european_share(live.side, *terms, quoted_vol, live.is_call, implied.carry)
        live.bid, live.ask = share * live.bid, share * live.ask
        live.drop(exercise_value=~(share >= _LEAST_EUROPEAN_SHARE))

    def keep_sound_vols(self, config: CleaningConfig) -> Floats:
        """Keep European quotes that lie on a smile. Returns rows of mid, bid and ask vols."""
        live = self.live
        vols = self._vols(np.stack([live.mid, live.bid, live.ask]))
        narrow = (vols[1] > 0) & (vols[2] - vols[1] <= config.max_vol_spread * vols[0])
        vols = vols.take(live.drop(out_of_bounds=~(vols[0] > 0), too_wide=~narrow), axis=1)

        tolerance = config.smile_tolerance * np.where(live.age > _IDLE_DAYS, 0.5, 1.0)
        faulty = stale.off_smile(run_bounds(live.series), np.log(live.strike), *vols, tolerance)
        vols = vols.take(live.drop(off_smile=faulty), axis=1)

        prices = live.strike, live.bid, live.ask
        faulty = stale.not_convex(run_bounds(live.side), *prices, np.log(live.strike), vols[0])
        mid, bid, ask = vols.take(live.drop(not_convex=faulty), axis=1)
        # Rounding must not put the mid of a locked market outside its own bid and ask.
        return np.stack([mid, np.minimum(bid, mid), np.maximum(ask, mid)])
