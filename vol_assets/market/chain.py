"""One ticker's raw option quotes at one moment: what every source produces."""

import hashlib
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from vol_assets.arrays import Bools, Floats, Ints, run_bounds
from vol_assets.errors import Refusal
from vol_assets.market.calendar import as_date
from vol_assets.market.tables import Columns, LazyFrame, held_columns

QUOTE_DTYPES = {
    "root": "str",
    "expiry": "datetime64[s]",  # midnight of the expiry date
    "strike": "float64",
    "is_call": "bool",
    "bid": "float64",  # NaN where the source gives none
    "ask": "float64",
    "last_trade": "datetime64[s, UTC]",  # NaT where unknown
    "volume": "float64",  # NaN where unknown
    "open_interest": "float64",
}
CONTRACT = ["root", "expiry", "strike", "is_call"]
_HASHED = ["strike", "is_call", "bid", "ask"]


class ChainError(Refusal):
    """A file or chain cannot be used. The message names the cause."""


class NoRateError(ChainError):
    """No rate was given, and the chain's quotes do not pin one down."""


def coded_roots(columns: Columns) -> tuple[Ints, pa.Array]:
    """Each row's position among the distinct roots, and those. A missing root is a null."""
    roots = pa.array(columns["root"], from_pandas=True)
    roots = roots.combine_chunks() if isinstance(roots, pa.ChunkedArray) else roots
    is_text = roots.type in (pa.string(), pa.large_string())  # a caller's may be categories
    coded = (roots if is_text else roots.cast(pa.string())).dictionary_encode("encode")
    return coded.indices.to_numpy().astype(np.int64), coded.dictionary


class Rows(NamedTuple):
    """A chain's columns as arrays. A listing is the contracts of one root and one expiry."""

    roots: pa.Array  # the distinct ones
    listings: list[tuple[str, date]]  # with the ticker for a missing root, and None for an expiry
    listing_root: Ints  # the position in `roots`
    listing_expiry: np.ndarray
    listing: Ints  # from here on, per row
    strike: Floats
    is_call: Bools
    bid: Floats
    ask: Floats
    last_trade: np.ndarray  # in UTC
    open_interest: Floats

    @classmethod
    def of(cls, chain: "Chain") -> "Rows":
        columns = chain.columns
        root, roots = coded_roots(columns)
        seconds = np.asarray(columns["expiry"]).astype("datetime64[s]", copy=False)
        # Any date's seconds fit in 42 bits, so one number holds the root too. Rows come in runs.
        key = seconds.view(np.int64) + (root << 42)
        runs = run_bounds(key)
        _, first_run, listing = np.unique(key[runs[:-1]], return_index=True, return_inverse=True)
        some_row, listing = runs[first_run], listing.repeat(runs[1:] - runs[:-1])
        root, expiry = root[some_row], seconds[some_row]
        names = [chain.ticker if name is None else name for name in roots.to_pylist()]
        days = expiry.astype("datetime64[D]").tolist()
        listings = [(names[n], day) for n, day in zip(root.tolist(), days, strict=True)]
        strike, bid, ask, interest = (
            np.asarray(columns[name], float) for name in ("strike", "bid", "ask", "open_interest")
        )
        is_call = np.asarray(columns["is_call"], bool)
        traded = np.asarray(columns["last_trade"], "datetime64[s]")
        listed = roots, listings, root, expiry, listing
        return cls(*listed, strike, is_call, bid, ask, traded, interest)


@dataclass(frozen=True, eq=False)
class Chain:
    """Raw quotes, uncleaned, with the columns of `QUOTE_DTYPES`."""

    ticker: str  # bare: SPX, not ^SPX or SPXW
    trade_date: date
    quotes: pd.DataFrame  # may be given as `Columns`, and is then made when it is first read
    source: str  # "yahoo", "demo" or a file's name
    quote_time: datetime | None = None  # UTC; None where the source states only a day
    is_close: bool = True  # False where the contents show a time inside the session
    spot: float | None = None  # as the source states it
    coverage: float = 1.0  # share of the listed expiries that arrived
    day_is_sure: bool = True  # False where only a few trades tell it, so that it may be later
    earnings_time: datetime | None = None  # UTC: the next earnings, where the source states them

    if not TYPE_CHECKING:  # which would take the descriptor for a default
        quotes = LazyFrame()

    def __post_init__(self) -> None:
        object.__setattr__(self, "trade_date", as_date(self.trade_date))

    @property
    def columns(self) -> Columns:
        """Those of `quotes`, as arrays to be read only."""
        return held_columns(self, "quotes")

    @cached_property
    def snapshot_id(self) -> str:
        """A hash of ticker, day and quotes, whatever the order of the rows or their source."""
        columns = self.columns
        codes, found = coded_roots(columns)
        spelt = ["nan" if root is None else root for root in found.to_pylist()]
        roots = sorted(set(spelt))
        codes = np.searchsorted(roots, spelt)[codes]
        days = np.asarray(columns["expiry"], "datetime64[D]").astype("<i8")
        numbers = np.array([np.asarray(columns[name], float) for name in _HASHED])
        # The contract as one number, which sorts far quicker than its four parts.
        strikes, found = pd.factorize(numbers[0], use_na_sentinel=False)
        strikes = found.argsort().argsort()[strikes]
        contracts = (codes << 48) + (days << 26) + 2 * strikes + numbers[1].astype(int)
        order = np.argsort(contracts)
        if not np.diff(contracts[order]).all():  # prices break the ties
            order = np.lexsort([numbers[3], numbers[2], contracts])
        names = "".join(f"|{root}" * n for root, n in zip(roots, np.bincount(codes), strict=True))
        digest = hashlib.sha256(f"{self.ticker}|{self.trade_date}|{names[1:]}".encode())
        digest.update(days[order].tobytes())
        numbers[np.isnan(numbers)] = 0
        digest.update((numbers.take(order, axis=1).T * 1e4).round().astype("<i8").tobytes())
        return digest.hexdigest()[:16]
