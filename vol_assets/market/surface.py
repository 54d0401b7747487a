"""From a raw chain to the clean implied vols that a fit is made to."""

# ruff: noqa: RUF009 (a `LazyFrame` is a descriptor, and not a default)

import logging
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import ndtri

from vol_assets.arrays import Bools, Floats, Ints, run_bounds
from vol_assets.market.carry import DatedCarry
from vol_assets.market.chain import Chain, ChainError, Rows
from vol_assets.market.cleaning import CleaningConfig, check_usable, describe
from vol_assets.market.forwards import (
    dated_carry,
    dividend_history,
    doubts,
    gives_a_spot,
    read_carry,
)
from vol_assets.market.quotes import LiveQuotes, live_quotes
from vol_assets.market.rates import RATE_RANGE, THREE_MONTHS, Curve, Rates
from vol_assets.market.smiles import SmileCleaner
from vol_assets.market.tables import Columns, LazyFrame, held_columns
from vol_assets.market.tick import Anchor, can_anchor

if TYPE_CHECKING:
    import plotly.graph_objects as go

__all__ = ["CleaningConfig", "Surface", "build_surface", "check_usable"]

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Surface:
    """One snapshot's out-of-the-money European implied vols, and the carry behind them.

    `quotes` are those that Heston is fitted to, with the columns root, expiry, strike, is_call,
    maturity, forward, log_moneyness, implied_vol, bid_vol and ask_vol, sorted by maturity, then
    strike. `dropped` counts every other row of the chain, by reason. `all_quotes` also has the
    sound quotes outside the maturity and delta ranges. `expiries` has a row for each of its
    series: root, expiry, maturity, forward, discount, rate, rate_source and borrow.

    `intervals` is what the fair surface is fitted to: every sound quote as a range of European
    vols, with the columns maturity, log_moneyness, bid_vol, implied_vol, ask_vol and weight.
    """

    ticker: str
    trade_date: date
    rate: float  # at three months: the given rate, or the implied one where none was given
    quotes: LazyFrame = LazyFrame()
    dropped: dict[str, int]
    implied_spot: float | None  # None where the nearest expiry is too far off to give one
    all_quotes: LazyFrame = LazyFrame()
    expiries: LazyFrame = LazyFrame()
    carry: DatedCarry
    stated_spot: float | None = None
    american: bool = False
    warnings: tuple[str, ...] = ()
    intervals: LazyFrame = LazyFrame(None)  # None on a surface that release 0.2.0 stored
    anchor: Anchor | None = None  # what the next tick starts from

    def columns_of(self, table: str) -> Columns:
        """One of the four tables, as arrays to be read only. Its data frame need not be made."""
        return held_columns(self, table)

    @property
    def quote_time(self) -> datetime:
        """The moment, in UTC, from which maturities run."""
        return self.carry.quote_time

    @property
    def dividends(self) -> pd.DataFrame:
        """The ex_date, amount and source of each cash dividend: declared, projected or implied."""
        ex_dates = np.array(self.carry.ex_dates, dtype="datetime64[s]")
        sources = pd.array(self.carry.dividend_sources, dtype="str")
        return pd.DataFrame(
            {"ex_date": ex_dates, "amount": self.carry.dividends, "source": sources}
        )

    @property
    def log_moneyness(self) -> Floats:
        return self.quotes["log_moneyness"].to_numpy()

    @property
    def maturity(self) -> Floats:
        return self.quotes["maturity"].to_numpy()

    @property
    def implied_vol(self) -> Floats:
        return self.quotes["implied_vol"].to_numpy()

    @property
    def spot_gap(self) -> float | None:
        """The stated spot over the implied one, less 1. None where the source states none."""
        if self.stated_spot is None or self.implied_spot is None:
            return None
        return self.stated_spot / self.implied_spot - 1

    def plot(self, fit: Any = None) -> "go.Figure":
        """`quotes` with their spreads, against a `Fit` or a fair surface if one is given."""
        from vol_assets.plots import smiles_figure

        vols = {} if fit is None else {"fitted": fit.implied_vol(self.log_moneyness, self.maturity)}
        return smiles_figure(self.quotes.assign(**vols), f"{self.ticker} on {self.trade_date}")

    def __repr__(self) -> str:
        return (
            f"<Surface {self.ticker} on {self.trade_date}: {len(self.quotes):,} quotes in "
            f"{self.quotes['expiry'].nunique()} expiries, spot {self.carry.spot:.2f}, "
            f"rate {self.rate:.2%}, {len(self.warnings)} warnings>"
        )

    def atm_vols(self) -> pd.DataFrame:
        """Root, expiry, maturity, forward and the vol at the forward, where strikes span it."""
        rows = []
        for _, smile in self.quotes.groupby("maturity"):
            k, vol = smile["log_moneyness"], smile["implied_vol"]
            terms = smile[["root", "expiry", "maturity", "forward"]].iloc[0].to_dict()
            rows.append(terms | {"atm_vol": np.interp(0.0, k, vol, left=np.nan, right=np.nan)})
        columns = ["root", "expiry", "maturity", "forward", "atm_vol"]
        return pd.DataFrame(rows, columns=columns).dropna().reset_index(drop=True)


def build_surface(
    chain: Chain,
    rate: "Rates | None",
    config: CleaningConfig = CleaningConfig(),  # noqa: B008 (frozen)
    *,
    dividends: pd.DataFrame | None = None,
    start: Surface | None = None,
) -> Surface:
    """Clean a chain. `rate` is one number or a curve, continuously compounded: 0.044, not 4.4.

    With no rate, the quotes must pin one down. `dividends` has the share's past and declared
    dividends, as ex_date, amount and optionally ticker. `start` is the surface of the tick
    before. It only saves time, and is ignored after a jump, on a new day or for another ticker.

    Raises `ChainError`, naming the cause, where the chain cannot give a day's mark. Doubts that
    fall short of that are logged, and kept in the surface's `warnings`.
    """
    if not isinstance(chain, Chain):
        raise TypeError(
            f"build_surface takes a Chain, not a {type(chain).__name__}. For a data frame or a "
            'file, call read_chain first: build_surface(read_chain(frame, ticker="SPY"), rate)'
        )
    if not isinstance(start, Surface | None):
        raise TypeError(f"start must be an earlier Surface, not a {type(start).__name__}")
    given = None if rate is None else _checked(Curve.of(rate))
    rows = check_usable(chain)
    american = config.is_american(chain.ticker)
    live = live_quotes(chain, rows, config)
    _require_quotes(chain, int((~live.counted).sum()), live, config)
    paid = dividend_history(chain, dividends) if american and dividends is not None else None
    settings = chain.ticker, chain.trade_date, given, config, paid
    anchor = start.anchor if start else None
    implied = anchor.carry_at(live) if anchor and anchor.settings == settings else None
    if implied is None:
        implied, anchor = read_carry(chain, live, given, american, paid), None
    carry = dated_carry(chain, implied)

    cleaner = SmileCleaner(live, carry, american, anchor)
    confirmed = _is_among(live.maturities, implied.maturities) | (not len(implied.maturities))
    contradicted = _is_among(live.maturities, implied.contradicted)
    narrow, vols, intervals, n_sound = cleaner.clean(live, confirmed, contradicted, config)
    _require_quotes(chain, n_sound, live, config)
    forward = cleaner.forwards[narrow.series]
    k, total_vol = narrow.k, vols[0] * np.sqrt(narrow.maturity)
    columns = partial(_quote_columns, rows, narrow, forward, vols)
    first_quotes = columns(run_bounds(narrow.series)[:-1])

    # The smaller of a call's delta and a put's is N(−|d₁|).
    is_far = np.abs(0.5 * total_vol - k / total_vol) > -ndtri(config.min_delta)
    narrow.set_aside(delta_range=is_far)
    warnings = doubts(chain, implied, carry, given, american)
    if not anchor and not warnings and can_anchor(implied):
        # The rate is in no doubt, and the fit that would give its error can't be pickled.
        undoubted = replace(implied, rate_error=partial(float, 0))
        anchor = Anchor(settings, live.days, live.maturities, undoubted, cleaner.solved)
    for warning in warnings:
        _log.warning("%s: %s", describe(chain), warning)
    bill_rate = -np.log(carry.discount(THREE_MONTHS)) / THREE_MONTHS
    return Surface(
        ticker=chain.ticker,
        trade_date=chain.trade_date,
        rate=float(given.rate(THREE_MONTHS) if given else bill_rate),
        quotes=columns((~narrow.counted).nonzero()[0]),
        dropped=dict(live.dropped.most_common()),
        implied_spot=implied.carry.spot if gives_a_spot(implied.maturities) else None,
        all_quotes=columns(np.s_[:]),
        expiries=_expiry_columns(first_quotes, carry, implied.rate_is_given),
        carry=carry,
        stated_spot=chain.spot,
        american=american,
        warnings=warnings,
        intervals=intervals,
        anchor=anchor,
    )


def _is_among(maturities: Floats, some: Floats) -> Bools:
    return (maturities[:, None] == some).any(axis=1)


def _quote_columns(
    rows: Rows, live: LiveQuotes, forward: Floats, vols: Floats, chosen: Ints | slice
) -> Columns:
    listing = rows.listing[live.row[chosen]]
    return {
        "root": rows.roots.take(rows.listing_root[listing]),
        "expiry": rows.listing_expiry[listing],
        "strike": live.strike[chosen],
        "is_call": live.is_call[chosen],
        "maturity": live.maturity[chosen],
        "forward": forward[chosen],
        "log_moneyness": live.k[chosen],
        "implied_vol": vols[0][chosen],
        "bid_vol": vols[1][chosen],
        "ask_vol": vols[2][chosen],
    }


def _expiry_columns(first_quotes: Columns, carry: DatedCarry, rate_is_given: bool) -> Columns:
    """`borrow` is what the share earns a year besides its cash dividends: an index's yield too."""
    maturity = first_quotes["maturity"]
    discount = carry.discount(maturity)
    return {name: first_quotes[name] for name in ("root", "expiry", "maturity", "forward")} | {
        "discount": discount,
        "rate": -np.log(discount) / maturity,
        "rate_source": pa.array(
            ["given" if rate_is_given else "quotes"] * len(maturity), pa.string()
        ),
        "borrow": -np.log(discount * carry.growth(maturity)) / maturity,
    }


def _checked(curve: Curve) -> Curve:
    for rate in curve.rates:
        if not RATE_RANGE[0] <= rate <= RATE_RANGE[1]:
            raise ChainError(
                f"the rate {rate:g} means {rate:.0%} a year, and looks like a figure in percent: "
                f"give it as a fraction, {rate / 100:g} for {rate:g}%"
            )
    return curve


def _require_quotes(chain: Chain, left: int, live: LiveQuotes, config: CleaningConfig) -> None:
    if left < config.min_quotes:
        reasons = ", ".join(f"{count} {reason}" for reason, count in live.dropped.most_common())
        raise ChainError(
            f"{describe(chain)}: too few quotes for a day's mark: {left} sound ones with a bid are "
            f"left after cleaning, and it takes {config.min_quotes}. Dropped: {reasons or 'none'}"
        )
