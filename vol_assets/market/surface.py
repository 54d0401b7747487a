"""From a raw chain to the clean implied vols that a fit is made to."""

import logging
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats, Ints
from vol_assets.market.carry import DatedCarry
from vol_assets.market.chain import Chain, ChainError
from vol_assets.market.cleaning import CleaningConfig, check_usable, describe
from vol_assets.market.implied_carry import ImpliedCarry, imply_carry
from vol_assets.market.quotes import LiveQuotes, live_quotes, run_bounds
from vol_assets.market.rates import RATE_RANGE, THREE_MONTHS, Curve, Rates
from vol_assets.market.smiles import SmileCleaner
from vol_assets.pricing.black import black_delta

__all__ = ["CleaningConfig", "Surface", "build_surface", "check_usable"]

Columns = dict[str, Any]  # arrays of one length, of numpy or pandas
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Surface:
    """One snapshot's out-of-the-money European implied vols, and the carry behind them.

    `quotes` are those that Heston is fitted to, with the columns root, expiry, strike, is_call,
    maturity, forward, log_moneyness, implied_vol, bid_vol and ask_vol, sorted by maturity, then
    strike. `dropped` counts every other row of the chain, by reason. `all_quotes` also has the
    sound quotes outside the maturity and delta ranges. `expiries` has a row for each of its
    series: root, expiry, maturity, forward, discount, rate, rate_source and borrow.
    """

    ticker: str
    trade_date: date
    rate: float  # the given rate at three months
    quotes: pd.DataFrame
    dropped: dict[str, int]
    implied_spot: float | None  # None where the nearest expiry is too far off to give one
    all_quotes: pd.DataFrame
    expiries: pd.DataFrame
    carry: DatedCarry
    stated_spot: float | None = None
    american: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def quote_time(self) -> datetime:
        """The moment, in UTC, from which maturities run."""
        return self.carry.quote_time

    @property
    def dividends(self) -> pd.DataFrame:
        """The ex_date and amount of each cash dividend that the forwards imply."""
        ex_dates = np.array(self.carry.ex_dates, dtype="datetime64[s]")
        return pd.DataFrame({"ex_date": ex_dates, "amount": self.carry.dividends})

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

    def atm_vols(self) -> pd.DataFrame:
        """Root, expiry, maturity, forward and the vol at the forward, where strikes span it."""
        rows = []
        for _, smile in self.quotes.groupby("maturity"):
            k, vol = smile["log_moneyness"], smile["implied_vol"]
            terms = smile[["root", "expiry", "maturity", "forward"]].iloc[0].to_dict()
            rows.append(terms | {"atm_vol": np.interp(0.0, k, vol, left=np.nan, right=np.nan)})
        return pd.DataFrame(rows).dropna().reset_index(drop=True)


def build_surface(
    chain: Chain,
    rate: Rates,
    config: CleaningConfig = CleaningConfig(),  # noqa: B008 (frozen)
) -> Surface:
    """Clean a chain. `rate` is one number or a curve, continuously compounded: 0.044, not 4.4.

    Raises `ChainError`, naming the cause, where the chain cannot give a day's mark. Doubts that
    fall short of that are logged, and kept in the surface's `warnings`.
    """
    given = Curve.of(rate)
    _check_rates(given)
    check_usable(chain)
    american = config.is_american(chain.ticker)
    live = live_quotes(chain, config)
    _require_quotes(chain, live, config)
    implied = imply_carry(chain, live, given, american)

    smiles = SmileCleaner(live, implied)
    quoted_vol = smiles.keep_sound_prices()
    _require_quotes(chain, live, config)
    if american:
        smiles.remove_premiums(quoted_vol)
    vols, forward = smiles.keep_sound_vols(config), smiles.forward
    all_quotes = _quote_columns(chain, live, forward, vols)
    expiries = _expiry_columns(_rows(all_quotes, run_bounds(live.series)[:-1]), implied)

    delta = np.abs(black_delta(forward, live.strike, live.maturity, vols[0], live.is_call))
    in_wing = np.minimum(delta, 1 - delta) < config.min_delta
    chosen = live.drop(delta_range=in_wing, maturity_range=~live.in_range[live.series])
    _require_quotes(chain, live, config)
    for warning in implied.warnings:
        _log.warning("%s: %s", describe(chain), warning)
    return Surface(
        ticker=chain.ticker,
        trade_date=chain.trade_date,
        rate=float(given.rate(THREE_MONTHS)),
        quotes=pd.DataFrame(_rows(all_quotes, chosen), copy=False),
        dropped=dict(live.dropped.most_common()),
        implied_spot=implied.carry.spot if implied.gives_a_spot else None,
        all_quotes=pd.DataFrame(all_quotes, copy=False),
        expiries=pd.DataFrame(expiries, copy=False),
        carry=implied.carry,
        stated_spot=chain.spot,
        american=american,
        warnings=implied.warnings,
    )


def _quote_columns(chain: Chain, live: LiveQuotes, forward: Floats, vols: Floats) -> Columns:
    return {
        "root": chain.quotes["root"].array.take(live.row),
        "expiry": chain.quotes["expiry"].to_numpy()[live.row],
        "strike": live.strike,
        "is_call": live.is_call,
        "maturity": live.maturity,
        "forward": forward,
        "log_moneyness": np.log(live.strike / forward),
        "implied_vol": vols[0],
        "bid_vol": vols[1],
        "ask_vol": vols[2],
    }


def _rows(columns: Columns, chosen: Ints) -> Columns:
    return {name: column.take(chosen) for name, column in columns.items()}


def _expiry_columns(first_quotes: Columns, implied: ImpliedCarry) -> Columns:
    """`borrow` is what the share earns a year besides its cash dividends: an index's yield too."""
    maturity = first_quotes["maturity"]
    discount = implied.carry.discount(maturity)
    source = "quotes" if implied.rates_are_implied else "given"
    return {name: first_quotes[name] for name in ("root", "expiry", "maturity", "forward")} | {
        "discount": discount,
        "rate": -np.log(discount) / maturity,
        "rate_source": pd.array([source] * len(maturity), dtype="str"),
        "borrow": -np.log(discount * implied.carry.growth(maturity)) / maturity,
    }


def _check_rates(curve: Curve) -> None:
    for rate in curve.rates:
        if not RATE_RANGE[0] <= rate <= RATE_RANGE[1]:
            raise ChainError(
                f"the rate {rate:g} means {rate:.0%} a year, and looks like a figure in percent: "
                f"give it as a fraction, {rate / 100:g} for {rate:g}%"
            )


def _require_quotes(chain: Chain, live: LiveQuotes, config: CleaningConfig) -> None:
    left = np.count_nonzero(live.in_range[live.series])
    if left < config.min_quotes:
        reasons = ", ".join(f"{count} {reason}" for reason, count in live.dropped.most_common())
        dividend = "its quotes show a large dividend, but not its size and date, which leaves "
        raise ChainError(
            f"{describe(chain)}: {dividend * ('unresolved_dividend' in live.dropped)}too few "
            f"quotes for a day's mark: {left} are left after "
            f"cleaning, and it takes {config.min_quotes}. Dropped: {reasons or 'none'}"
        )
