"""Synthetic quotes for the fair surface, and a search for arbitrage that uses only its vols."""

import numpy as np
import pandas as pd

from vol_assets import black_implied_vol, black_price


def quotes_from(vol, days, strikes=41, reach=(-3.5, 2.5), half_spread_bp=5.0):
    """Quotes of `vol(k, t)`, spread evenly over at-the-money standard deviations."""
    t = np.asarray(days, float)[:, None] / 365
    k = np.linspace(*reach, strikes) * vol(0 * t, t) * np.sqrt(t)
    mid, half = (vol(k, t) + 0 * k).ravel(), half_spread_bp * 1e-4
    columns = {"maturity": np.repeat(t, strikes), "log_moneyness": k.ravel(), "implied_vol": mid}
    return pd.DataFrame(columns | {"bid_vol": mid - half, "ask_vol": mid + half}).dropna()


def shifted(quotes, change):
    names = "bid_vol", "implied_vol", "ask_vol"
    return quotes.assign(**{name: quotes[name] + change for name in names})


def on_ticks(quotes, tick):
    """Bids rounded down and asks up to `tick`, a share of the forward. Zero bids are dropped."""
    strike, t = np.exp(quotes["log_moneyness"]), quotes["maturity"]
    bid, ask = (black_price(1, strike, t, quotes[n], strike >= 1) for n in ("bid_vol", "ask_vol"))
    bid, ask = np.floor(bid / tick) * tick, np.ceil(ask / tick) * tick
    prices = {"bid_vol": bid, "implied_vol": (bid + ask) / 2, "ask_vol": ask}
    vols = {name: black_implied_vol(p, 1, strike, t, strike >= 1) for name, p in prices.items()}
    return quotes.assign(**vols).dropna()


def vols(distribution, k, t):
    k, t = np.broadcast_arrays(np.asarray(k, float), np.asarray(t, float))
    return distribution.total_vol(k.flatten(), t.flatten()).reshape(k.shape) / np.sqrt(t)


def worst_arbitrage(distribution, strikes=601):
    """The largest call-spread, butterfly or calendar violation, as a price over the forward.

    It looks at every expiry and just beside it, between them, and far before and after.
    """
    quoted = distribution.maturities
    t = np.geomspace(quoted[0] / 1000, 4 * quoted[-1], 40)
    t = np.sort(np.concatenate([t, quoted, quoted * 0.999, quoted * 1.001]))[:, None]
    k = 0.002 * np.sinh(np.linspace(-8.7, 8.0, strikes))  # from −6 to 3
    strike, vol = np.exp(k), vols(distribution, k, t)
    assert (vol > 0).all() and np.isfinite(vol).all()
    calls, width = black_price(1.0, strike, t, vol, True), np.diff(strike)
    left = width[1:] / (width[1:] + width[:-1])
    butterflies = left * calls[:, :-2] + (1 - left) * calls[:, 2:] - calls[:, 1:-1]
    spreads = -np.diff(calls)
    margins = butterflies, spreads, width - spreads, np.diff(calls, axis=0)
    return max(-margin.min() for margin in margins)
