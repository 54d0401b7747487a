"""The four deltas, each from what was known at the close of the day on which it is set.

Every contract is taken as a European call on its own expiry's forward. By parity a put has the
same hedging error, so a contract may change from one side to the other overnight.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.pricing.black import black_delta, black_price, black_vega
from vol_assets.pricing.params import ParamsLike
from vol_assets.surrogate.greeks import heston_greeks

_CONTRACT = ["root", "expiry", "strike"]


class HedgeDay(NamedTuple):
    """One stored day. Each frame has root, expiry, strike, maturity, forward and implied_vol."""

    trade_date: date
    quotes: pd.DataFrame  # those that the models were fitted to, which are the ones hedged
    all_quotes: pd.DataFrame  # with the far wings, so that a large move loses few contracts
    fits: Mapping[str, ParamsLike]  # by model: "heston", and "heston++" where there is one
    split: bool = False  # since the day before


class Overnight(NamedTuple):
    """The contracts quoted on one day and on the next. Money is a share of the first forward."""

    strike: Floats
    maturity: Floats
    delta: Floats  # Black's, at the quote's own vol
    vega: Floats
    price_change: Floats
    forward_change: Floats
    vol_change: Floats

    @classmethod
    def between(cls, day: HedgeDay, following: HedgeDay) -> "Overnight":
        both = day.quotes.merge(following.all_quotes, on=_CONTRACT, suffixes=("", "_next"))
        strike, forward = both[["strike", "forward_next"]].to_numpy().T / both["forward"].to_numpy()
        maturity, vol = both[["maturity", "implied_vol"]].to_numpy().T
        next_maturity, next_vol = both[["maturity_next", "implied_vol_next"]].to_numpy().T
        before, after = (1.0, strike, maturity, vol), (forward, strike, next_maturity, next_vol)
        return cls(
            strike=strike,
            maturity=maturity,
            delta=black_delta(*before, True),
            vega=black_vega(*before),
            price_change=black_price(*after, True) - black_price(*before, True),
            forward_change=forward - 1,
            vol_change=next_vol - vol,
        )

    @property
    def slope_terms(self) -> Floats:
        """What a, b and c add to delta, if the vol moves by (a + b·δ + c·δ²)/√T for each return.

        The form is Hull and White's (2017).
        """
        return (self.vega / np.sqrt(self.maturity))[:, None] * self.delta[:, None] ** np.arange(3)

    @property
    def slope_moments(self) -> Floats:
        """This night's part of the normal equations for a, b and c, with their right side last."""
        x = self.slope_terms * self.forward_change[:, None]
        return x.T @ np.column_stack([x, self.vega * self.vol_change]) / len(x)


def fit_slope(moments: Sequence[Floats]) -> Floats:
    """The a, b and c that best explain the P&L from vol changes over earlier nights."""
    system = np.sum(moments, axis=0)
    return np.linalg.lstsq(system[:, :-1], system[:, -1])[0]


def hedge_ratios(day: HedgeDay, night: Overnight, slope: Floats | None) -> dict[str, Floats]:
    """Each hedger's delta. One that lacks its fit, or its earlier days, is left out."""
    calls = 1.0, night.strike, night.maturity, True
    deltas = {"black": night.delta}
    for model, fit in day.fits.items():
        deltas[model] = heston_greeks(fit, *calls, engine="exact").min_variance_delta
    if slope is not None:
        deltas["estimated"] = night.delta + night.slope_terms @ slope
    return deltas
