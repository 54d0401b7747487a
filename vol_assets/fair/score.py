"""How a fair surface prices a raw chain's own contracts, whatever cleaning made of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from vol_assets.arrays import Bools, Floats
from vol_assets.fair.surface import FairSurface
from vol_assets.fair.value import fair_vol, listed_maturity
from vol_assets.market.chain import Chain
from vol_assets.market.symbols import underlying
from vol_assets.market.terms import is_adjusted
from vol_assets.pricing.american import early_exercise_premium
from vol_assets.pricing.black import black_price
from vol_assets.pricing.vanilla import Vanillas

LEAST_CONTRACTS = 20  # with fewer liquid ones, contracts count whatever their open interest
_LEAST_OPEN_INTEREST = 100
_FURTHEST = 0.25  # in ln(strike / spot)
_WRONG_SPOT = 0.03  # a stated spot that is further from the surface's does not choose the contracts
_HALF_CENT = 0.005
_PREMIUM_DOUBT = 0.02  # as a share of it: how far the usual lattice may be from a valuation's


class ChainScore(NamedTuple):
    n_contracts: int
    inside: float  # the share valued within half a cent of the spread; NaN if there are none


def score_chain(fair: FairSurface, chain: Chain) -> ChainScore:
    """Value the chain's liquid contracts. One that the surface does not value counts as outside."""
    if (chain.ticker, chain.trade_date) != (fair.ticker, fair.trade_date):
        raise ValueError(
            f"the chain is {chain.ticker}'s of {chain.trade_date}, and the surface is "
            f"{fair.ticker}'s of {fair.trade_date}"
        )
    spot = chain.spot if chain.spot and abs(chain.spot / fair.spot - 1) < _WRONG_SPOT else fair.spot
    chosen = liquid_contracts(chain, spot)
    if np.count_nonzero(chosen) < LEAST_CONTRACTS:
        chosen = liquid_contracts(chain, spot, least_open_interest=0)
    inside = is_inside(fair, chain.quotes[chosen])
    return ChainScore(len(inside), float(inside.mean()) if len(inside) else np.nan)


def liquid_contracts(
    chain: Chain, spot: float, least_open_interest: float = _LEAST_OPEN_INTEREST
) -> Bools:
    """The rows that are standard contracts near the money, with a possible bid and ask."""
    quotes = chain.quotes
    strike, bid, ask = (quotes[name].to_numpy(float) for name in ("strike", "bid", "ask"))
    payoff = np.where(quotes["is_call"].to_numpy(bool), spot - strike, strike - spot)
    codes, roots = pd.factorize(quotes["root"].fillna(chain.ticker))
    own = [
        underlying(root) == chain.ticker and not is_adjusted(root, chain.ticker) for root in roots
    ]
    return np.asarray(
        np.array(own, dtype=bool)[codes]
        & (bid > 0)
        & (ask >= np.maximum(bid, payoff))
        & (np.fmax(quotes["open_interest"].to_numpy(float), 0.0) >= least_open_interest)
        & (quotes["expiry"].to_numpy() > np.datetime64(chain.trade_date))
        & (strike >= spot * np.exp(-_FURTHEST))
        & (strike <= spot * np.exp(_FURTHEST))
    )


def is_inside(fair: FairSurface, quotes: pd.DataFrame) -> Bools:
    """For rows of a chain, whether the price that `value` gives is within half a cent of each."""
    codes, roots = pd.factorize(quotes["root"].fillna(fair.ticker))
    days = quotes["expiry"].to_numpy("datetime64[D]")
    _, first, series = np.unique(days.astype(np.int64) + 1j * codes, True, True)
    terms = [listed_maturity(fair, roots[codes[row]], days[row].item()) for row in first]
    maturity = np.array([np.nan if problem else years for years, problem in terms])[series]
    valued, inside = np.flatnonzero(maturity > 0), np.zeros(len(quotes), dtype=bool)
    strike, bid, ask = (quotes[name].to_numpy(float)[valued] for name in ("strike", "bid", "ask"))
    is_call = quotes["is_call"].to_numpy(bool)[valued]
    options = Vanillas(strike, maturity[valued], is_call, fair.american, fair.carry)
    price = _prices(fair, options, bid - _HALF_CENT, ask + _HALF_CENT)
    inside[valued] = (bid - _HALF_CENT <= price) & (price <= ask + _HALF_CENT)
    return inside


def _prices(fair: FairSurface, options: Vanillas, low: Floats, high: Floats) -> Floats:
    """A valuation's fine lattices are slow, so they price only what is near `low` or `high`."""
    vol = fair_vol(fair, options, fair.spot)
    if not fair.american:
        return options.price(fair.spot, vol)
    terms = options.forward(fair.spot), options.strike, options.maturity, vol, options.is_call
    premium = early_exercise_premium(*terms, fair.carry)
    price = fair.carry.discount(options.maturity) * black_price(*terms) + premium
    payoff = np.where(options.is_call, 1, -1) * (fair.spot - options.strike)
    doubt = _PREMIUM_DOUBT * premium + 0.2 * _HALF_CENT
    near = (price - doubt < np.maximum(low, payoff)) | (price + doubt > high)
    some = options.strike[near], options.maturity[near], options.is_call[near]
    price[near] = Vanillas(*some, True, fair.carry).price(fair.spot, vol[near])
    return np.asarray(price)
