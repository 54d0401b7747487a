"""Telling whether two chains have the same prices, as a stale download under a new label has."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vol_assets.market.chain import Chain

_SAMPLE_SIZE = 48
# SPY keeps under 1% of its quotes from one close to the next, but a name that rarely trades can
# keep most of them, so only a stray quote may differ.
_SAME_SHARE = 0.99
_HALF = np.uint64(32)

Hashes = NDArray[np.uint64]


def quote_hashes(chain: Chain) -> Hashes:
    """A number for each two-sided quote, ascending: the high half hashes the contract, and the
    low half its bid and ask. Roots are left out, since some files lack them."""
    quotes = chain.columns
    bid, ask, strike = (quotes[name] for name in ("bid", "ask", "strike"))
    live = (bid > 0) & (ask > 0)
    series = np.asarray(quotes["expiry"], "datetime64[D]").astype(float) + quotes["is_call"] / 2
    contract, prices = _hash(series[live], strike[live]), _hash(bid[live], ask[live])
    return np.sort(contract >> _HALF << _HALF | prices >> _HALF)


def price_sample(chain: Chain) -> Hashes:
    """Some of `quote_hashes`. Two chains that share contracts sample the same ones."""
    return quote_hashes(chain)[:_SAMPLE_SIZE].copy()


def contracts(hashes: Hashes) -> Hashes:
    return hashes >> _HALF


def same_prices(one: Hashes, other: Hashes, share: float = _SAME_SHARE) -> bool:
    """Whether most of the smaller chain's contracts are in the other, at the same bid and ask."""
    smaller, larger = sorted((one, other), key=len)
    shared = int(np.isin(contracts(smaller), contracts(larger)).sum())
    same = int(np.isin(smaller, larger).sum())
    return 2 * shared > len(smaller) and same >= share * shared


def _hash(first: np.ndarray, second: np.ndarray) -> Hashes:
    first, second = (np.round(numbers * 1e4) for numbers in (first, second))
    return pd.util.hash_array(pd.util.hash_array(first) + second.view(np.uint64))
