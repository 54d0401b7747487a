"""Fit the fair surface to a day's clean quotes."""

import numpy as np
import pandas as pd

from vol_assets.arrays import Bools, Floats
from vol_assets.fair import arbitrage, smoothing, spline
from vol_assets.fair.distribution import Distribution
from vol_assets.fair.surface import FairSurface
from vol_assets.market.surface import Surface
from vol_assets.pricing.black import black_price

_BASIS_POINT = 1e-4
_LEAST_HALF_SPREAD = 0.5 * _BASIS_POINT  # in vol: a locked quote is widened to this
_LEAST_SHARE_OF_USUAL = 0.1  # a spread is widened to this share of its expiry's usual spread
_FURTHEST = spline.EDGE - 0.3  # in Black's d₂: a price further out is far less than any tick
_LARGEST_TOTAL_VOL = 3.7  # past this, nearly all of the forward would lie in the right tail


def fit_fair_surface(surface: Surface) -> FairSurface:
    """The smooth surface, free of arbitrage, that lies inside the bid and ask wherever it can."""
    if not isinstance(surface, Surface):
        raise TypeError(f"give the result of build_surface, not a {type(surface).__name__}")
    distribution = fit_distribution(surface.all_quotes)
    error, inside = score(distribution, surface.quotes)
    return FairSurface(
        ticker=surface.ticker,
        trade_date=surface.trade_date,
        american=surface.american,
        rmse_bp=float(np.sqrt(np.mean(error**2)) / _BASIS_POINT),
        inside_spread=float(inside.mean()),
        inside_spread_all=float(score(distribution, surface.all_quotes)[1].mean()),
        n_quotes=len(surface.all_quotes),
        carry=surface.carry,
        distribution=distribution,
    )


def fit_distribution(quotes: pd.DataFrame) -> Distribution:
    """Fit a frame with the columns maturity, log_moneyness, bid_vol, implied_vol and ask_vol."""
    columns = _columns(quotes)
    columns = columns[:, np.argsort(columns[1], kind="stable")]
    k, t, _, mid, _ = columns
    total_vol = mid * np.sqrt(t)
    in_reach = np.abs(smoothing.normal_score(k, total_vol)) < _FURTHEST
    in_reach &= total_vol < _LARGEST_TOTAL_VOL
    if not in_reach.any():
        raise ValueError("every quote is too far from the forward, or too high in vol, to fit")
    k, t, bid, mid, ask = columns[:, in_reach]
    maturities, expiry = np.unique(t, return_inverse=True)
    usual = np.exp(np.bincount(expiry, np.log(ask - bid)) / np.bincount(expiry))
    least = 0.5 * _LEAST_SHARE_OF_USUAL * usual[expiry]
    vols = np.maximum(np.minimum(bid, mid - least), 0.0), np.maximum(ask, mid + least)
    low, high = black_price(1.0, np.exp(k), t, vols, k >= 0)
    priced = smoothing.PriceTargets(expiry, k, (low + high) / 2, (high - low) / 2, mid * np.sqrt(t))
    return Distribution(maturities, arbitrage.enforce(smoothing.smooth(priced, maturities)))


def score(distribution: Distribution, quotes: pd.DataFrame) -> tuple[Floats, Bools]:
    """The surface's vol less each quote's mid, and whether it is inside that bid and ask."""
    k, t, bid, mid, ask = _columns(quotes)
    vol = distribution.total_vol(k, t) / np.sqrt(t)
    return vol - mid, (bid <= vol) & (vol <= ask)


def _columns(quotes: pd.DataFrame) -> Floats:
    names = "log_moneyness", "maturity", "bid_vol", "implied_vol", "ask_vol"
    k, t, bid, mid, ask = (quotes[name].to_numpy(np.float64) for name in names)
    bid, ask = np.fmin(bid, mid - _LEAST_HALF_SPREAD), np.fmax(ask, mid + _LEAST_HALF_SPREAD)
    return np.array([k, t, bid, mid, ask])
