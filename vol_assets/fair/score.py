"""How a fair surface prices a raw chain's own contracts, whatever cleaning made of them."""

from datetime import date
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.carry.exercise import premiums
from vol_assets.fair.surface import FairSurface
from vol_assets.fair.value import fair_vol, listed_maturity
from vol_assets.market.chain import Chain, Rows
from vol_assets.market.symbols import underlying
from vol_assets.market.terms import is_adjusted
from vol_assets.pricing.black import black_price
from vol_assets.pricing.vanilla import Vanillas

LEAST_CONTRACTS = 20  # with fewer liquid ones, contracts count whatever their open interest
_LEAST_OPEN_INTEREST = 100
_FURTHEST = 0.25  # in ln(strike / spot)
_WRONG_SPOT = 0.03  # a stated spot that is further from the surface's does not choose the contracts
_HALF_CENT = 0.005
_ROUGH = 0.5  # the share of the usual steps in the lattice that prices every contract
_PREMIUM_DOUBT = 0.04  # as a share of it: how far that lattice may be from a valuation's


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
    rows = Rows.of(chain)
    chosen = liquid_contracts(chain, rows, spot)
    if len(chosen) < LEAST_CONTRACTS:
        chosen = liquid_contracts(chain, rows, spot, least_open_interest=0)
    inside = is_inside(fair, rows, chosen)
    return ChainScore(len(inside), float(inside.mean()) if len(inside) else np.nan)


def liquid_contracts(
    chain: Chain, rows: Rows, spot: float, least_open_interest: float = _LEAST_OPEN_INTEREST
) -> Ints:
    """The rows that are standard contracts near the money, with a possible bid and ask."""
    standard = [
        underlying(root) == chain.ticker
        and not is_adjusted(root, chain.ticker)
        and isinstance(expiry, date)
        and expiry > chain.trade_date
        for root, expiry in rows.listings
    ]
    payoff = np.where(rows.is_call, spot - rows.strike, rows.strike - spot)
    return np.flatnonzero(
        np.array(standard, dtype=bool)[rows.listing]
        & (rows.bid > 0)
        & (rows.ask >= np.maximum(rows.bid, payoff))
        & (np.fmax(rows.open_interest, 0.0) >= least_open_interest)
        & (rows.strike >= spot * np.exp(-_FURTHEST))
        & (rows.strike <= spot * np.exp(_FURTHEST))
    )


def is_inside(fair: FairSurface, rows: Rows, chosen: Ints) -> Bools:
    """For these rows, whether the price that `value` gives is within half a cent of each."""
    maturities = np.zeros(len(rows.listings))
    for n in np.bincount(rows.listing[chosen]).nonzero()[0].tolist():
        years, problem = listed_maturity(fair, *rows.listings[n])
        maturities[n] = 0.0 if problem else years
    maturity, inside = maturities[rows.listing[chosen]], np.zeros(len(chosen), dtype=bool)
    valued = maturity.argsort(kind="stable")[np.count_nonzero(maturity <= 0) :]
    at = chosen[valued]
    options = Vanillas(
        rows.strike[at], maturity[valued], rows.is_call[at], fair.american, fair.carry
    )
    low, high = rows.bid[at] - _HALF_CENT, rows.ask[at] + _HALF_CENT
    price = _prices(fair, options, low, high)
    inside[valued] = (low <= price) & (price <= high)
    return inside


def _prices(fair: FairSurface, options: Vanillas, low: Floats, high: Floats) -> Floats:
    """A valuation's fine lattices are slow, so they price only what is near `low` or `high`."""
    vol = fair_vol(fair, options, fair.spot)
    if not fair.american:
        return options.price(fair.spot, vol)
    terms = options.forward(fair.spot), options.strike, options.maturity, vol
    premium = premiums(fair.carry, np.array(terms), options.is_call, _ROUGH)[0]
    price = fair.carry.discount(options.maturity) * black_price(*terms, options.is_call) + premium
    payoff = np.where(options.is_call, 1, -1) * (fair.spot - options.strike)
    doubt = _PREMIUM_DOUBT * premium + 0.2 * _HALF_CENT
    near = (price - doubt < np.maximum(low, payoff)) | (price + doubt > high)
    if near.any():
        some = options.strike[near], options.maturity[near], options.is_call[near]
        price[near] = Vanillas(*some, True, fair.carry).price(fair.spot, vol[near])
    return np.asarray(price)
