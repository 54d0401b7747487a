"""The cleaning settings, and the checks that need no more than a chain's own rows."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from vol_assets.arrays import Bools, Ints
from vol_assets.market import terms
from vol_assets.market.chain import Chain, ChainError, Rows
from vol_assets.market.symbols import bare_ticker

MIN_LIVE_QUOTES = 16  # a call and a put at eight strikes
MAX_EXPIRIES = 1_000  # SPX lists about 60
MAX_ROWS_PER_EXPIRY = 20_000  # and about 1,500
_MIN_LIVE_SHARE = 0.2  # the in-the-money half of a working chain always has bids


class CleaningConfig(BaseModel):
    """Which quotes a surface is built from."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    min_days: int = Field(default=7, ge=1, description="Shortest expiry kept, in calendar days.")
    max_days: int = Field(default=1095, ge=1, description="Longest expiry kept, in calendar days.")
    min_delta: float = Field(
        default=0.02,
        ge=0,
        lt=0.5,
        description="Quotes are kept from this Black delta to 1 less it.",
    )
    max_vol_spread: float = Field(
        default=0.5,
        gt=0,
        description="Widest ask vol less bid vol kept, as a share of the mid vol.",
    )
    max_trade_age_days: int = Field(
        default=365,
        ge=1,
        description="A contract whose last trade is known to be older counts as dead.",
    )
    smile_tolerance: float = Field(
        default=0.03,
        gt=0,
        description="How far a bid-ask range may miss its neighbours' smile, as a share of vol. "
        "It is halved for a contract that has not traded for a week.",
    )
    min_quotes: int = Field(default=8, ge=5, description="Fewest clean quotes that make a surface.")
    exercise: Literal["auto", "american", "european"] = Field(
        default="auto",
        description="american, european, or auto: European for index roots, else American.",
    )
    exercise_by_ticker: dict[str, str] = Field(
        default={}, description="american or european for single tickers, whatever exercise says."
    )

    def is_american(self, ticker: str) -> bool:
        style = self.exercise_by_ticker.get(ticker, self.exercise)
        return style == "american" or (style == "auto" and not terms.is_european(ticker))

    @field_validator("exercise_by_ticker")
    @classmethod
    def _as_stored(cls, styles: dict[str, str]) -> dict[str, str]:
        for ticker, style in styles.items():
            if style.lower() not in ("american", "european"):
                raise ValueError(f"{ticker} must be american or european, not {style!r}")
        return {bare_ticker(ticker): style.lower() for ticker, style in styles.items()}

    @model_validator(mode="after")
    def _maturities_ascend(self) -> Self:
        if self.min_days > self.max_days:
            raise ValueError(f"min_days ({self.min_days}) is above max_days ({self.max_days})")
        return self


def describe(chain: Chain) -> str:
    return f"{chain.ticker} on {chain.trade_date} ({chain.source})"


def check_usable(chain: Chain) -> Rows:
    """Raise `ChainError`, naming the cause, for a chain that no rate or setting could save."""
    terms.refuse_volatility_index(chain.ticker)
    rows = Rows.of(chain)
    expiry = np.unique(rows.listing_expiry).searchsorted(rows.listing_expiry)[rows.listing]
    sizes = np.bincount(expiry)
    if len(sizes) > MAX_EXPIRIES or sizes.max(initial=0) > MAX_ROWS_PER_EXPIRY:
        raise ChainError(
            f"{describe(chain)}: {len(sizes):,} expiries of up to {sizes.max():,} rows are more "
            f"than one chain: the limits are {MAX_EXPIRIES:,} and {MAX_ROWS_PER_EXPIRY:,}"
        )
    has_ask = rows.ask > 0
    live = has_ask & (rows.bid > 0)
    n_live, n_rows = np.count_nonzero(live), len(live)
    if 2 * n_live < n_rows:
        # A thin chain has an ask with no bid on most of its strikes, and that is no blank.
        cheap = _in_the_wings(rows, expiry, live, has_ask)
        nearly_all = n_live < _MIN_LIVE_SHARE * np.count_nonzero(~(cheap & has_ask))
        if nearly_all or n_live < np.count_nonzero(~live & ~cheap):
            cause = (
                "These options are too thinly bid to give a surface"
                if 2 * np.count_nonzero(has_ask) > n_rows
                else "Either these options are hardly quoted, or the source has blanked its quotes "
                "overnight: capture the chain during the session or soon after the close"
            )
            raise ChainError(
                f"{describe(chain)}: {'nearly all' if nearly_all else 'most'} quotes are zero: "
                f"only {n_live} of {n_rows} have both a bid and an ask. {cause}"
            )
    n_calls = np.count_nonzero(rows.is_call & live)
    if n_live and n_calls in (0, n_live):
        raise ChainError(
            f"{describe(chain)}: it holds only {'calls' if n_calls else 'puts'}, so no forward can "
            "be read: put-call parity needs both"
        )
    if (n_quoted := np.count_nonzero(has_ask)) < MIN_LIVE_QUOTES or not n_live:
        raise ChainError(
            f"{describe(chain)}: too few quotes for a day's mark: {n_quoted} have an ask and "
            f"{n_live} a bid too, and it takes {MIN_LIVE_QUOTES}"
        )
    return rows


def _in_the_wings(rows: Rows, expiry: Ints, live: Bools, has_ask: Bools) -> Bools:
    """The rows that may be too cheap for a bid: those past the last bid of their expiry and kind.

    Where there is no such bid, they are the rows with an ask that are out of the money.
    """
    side, sign = 2 * expiry + rows.is_call, np.where(rows.is_call, 1.0, -1.0)
    outward = np.nan_to_num(sign * rows.strike)
    last_live = np.full(side.max(initial=0) + 1, -np.inf)
    np.maximum.at(last_live, side[live], outward[live])
    middle = np.median(np.abs(outward[live])) if live.any() else np.nan
    unbid = np.isinf(last_live[side])
    return np.where(unbid, has_ask & (outward > sign * middle), outward > last_live[side])
