"""Listed contracts, named by their symbols, valued on a fair surface."""

import warnings
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from vol_assets.arrays import Bools, Floats
from vol_assets.fair.distribution import Distribution
from vol_assets.market.calendar import LAST_DAY
from vol_assets.market.carry import DatedCarry
from vol_assets.market.symbols import Contract, parse_symbol, underlying
from vol_assets.market.terms import is_adjusted
from vol_assets.pricing.vanilla import SpotGreeks, Vanillas

# A symbol that doesn't pad its strike to eight digits may still give it in thousandths. Of the
# two readings, the one nearer the spot is taken.
_THOUSANDTHS_ABOVE = 1000**0.5  # times the spot
_STRIKE_TICK = 250  # in thousandths
_FARTHEST = 10.0  # in ln(strike / forward). Beyond it no option has time value
_UNREADABLE = "is not a contract symbol, such as SPY261016C00723000"
_ROUNDING = 1e-9  # years
_SATURDAY = 5
_LAST_SATURDAY_EXPIRY = date(2015, 12, 19)


class Valuer(Protocol):
    """The parts of a fair surface that value a contract."""

    @property
    def american(self) -> bool: ...
    @property
    def carry(self) -> DatedCarry: ...
    @property
    def distribution(self) -> Distribution: ...
    @property
    def unfitted(self) -> tuple[float, ...]: ...


class Terms(NamedTuple):
    """What symbols name, as arrays. `problem` says why a contract can't be valued, or is None."""

    expiry: np.ndarray
    strike: Floats
    is_call: Bools
    maturity: Floats
    problem: np.ndarray

    @property
    def sound(self) -> Bools:
        return pd.isna(self.problem)


def value_symbols(fair: Valuer, symbols: str | Iterable[str]) -> pd.DataFrame:
    """A row for each symbol, in order. One that can't be valued has NaN and a `problem`."""
    listed = [symbols] if isinstance(symbols, str) else list(symbols)
    terms = read_terms(fair, listed)
    columns = terms._asdict() | {"problem": pd.array(terms.problem, "str")}
    values = pd.DataFrame({"symbol": listed, **value_terms(fair, terms), **columns})
    warn_of_problems(values)
    return values


def warn_of_problems(rows: pd.DataFrame, stacklevel: int = 4) -> None:
    """Warn of the rows that were not valued, because a sum would skip their NaN in silence."""
    if len(bad := rows[rows["problem"].notna()]):
        named = [f"{row.symbol!r} {row.problem}" for row in bad.head(3).itertuples()]
        more = f"; and {len(bad) - 3} more, in the column `problem`" if len(bad) > 3 else ""
        warnings.warn(f"Not valued: {'; '.join(named)}{more}", stacklevel=stacklevel)


def read_terms(fair: Valuer, symbols: Iterable[str]) -> Terms:
    """The symbols' terms on the surface's day."""
    series: dict[tuple[str, date], tuple[float, str | None]] = {}

    def read(symbol: str) -> tuple[date | None, float, bool, float, str | None]:
        contract = parse_symbol(symbol) if isinstance(symbol, str) else None
        if contract is None or contract.strike == 0:
            return None, np.nan, False, np.nan, _UNREADABLE
        (root, expiry, is_call, written), strike = (
            contract[:4],
            strike_of(contract, fair.carry.spot),
        )
        if (root, expiry) not in series:
            series[root, expiry] = listed_maturity(fair, root, expiry)
        maturity, problem = series[root, expiry]
        if strike != written and written % _STRIKE_TICK and not problem:
            problem = f"has a strike that is neither {written:g} nor {strike:g}"
        return expiry, strike, is_call, maturity, problem

    rows = np.array([read(symbol) for symbol in symbols], dtype=object).reshape(-1, 5)
    kinds = object, float, bool, float, object
    return Terms(*(each.astype(kind) for each, kind in zip(rows.T, kinds, strict=True)))


def strike_of(contract: Contract, spot: float) -> float:
    in_thousandths = contract.scale_unknown and contract.strike > _THOUSANDTHS_ABOVE * spot
    return contract.strike / 1000 if in_thousandths else contract.strike


def listed_maturity(fair: Valuer, root: str, expiry: date) -> tuple[float, str | None]:
    """The years to a series' settlement, and why its contracts can't be valued, if they can't."""
    ticker = underlying(root)
    if ticker != fair.carry.ticker:
        return np.nan, f"is a contract on {ticker}, and this surface is of {fair.carry.ticker}"
    if is_adjusted(root, ticker) or root[0].isdigit():
        return np.nan, f"is an adjusted or FLEX contract ({root}), whose terms its symbol lacks"
    on_weekend = expiry.weekday() > _SATURDAY - (expiry > _LAST_SATURDAY_EXPIRY)
    if on_weekend or expiry > LAST_DAY:
        return np.nan, f"names {expiry:%A %Y-%m-%d}, on which no contract expires"
    maturity = fair.carry.maturity(root, expiry) if expiry >= fair.carry.trade_date else -np.inf
    if maturity < 0:
        return maturity, f"expired on {expiry}"
    if _is_unfitted(fair, maturity):
        return maturity, f"expires on {expiry}, where the surface could not fit the day's quotes"
    return maturity, None


def _is_unfitted(fair: Valuer, maturity: float) -> bool:
    """Whether it is such an expiry, or lies past the last good one where a later one failed."""
    if not fair.unfitted:
        return False
    last_good = np.setdiff1d(fair.distribution.maturities, fair.unfitted).max(initial=0.0)
    listed = np.abs(np.array(fair.unfitted) - maturity).min() < _ROUNDING
    return bool(listed or min(maturity, max(fair.unfitted)) > last_good + _ROUNDING)


def value_terms(fair: Valuer, terms: Terms) -> dict[str, Floats]:
    """Price, implied vol and Greeks. A contract that expires at this close is worth its payoff."""
    live, options = live_options(fair, terms)
    vol = fair_vol(fair, options, fair.carry.spot)
    columns = {name: np.full(len(terms.strike), np.nan) for name in ("price", "implied_vol")}
    columns["implied_vol"][live] = vol
    expiring = terms.sound & (terms.maturity == 0)
    for name, values in zip(SpotGreeks._fields, options.greeks(vol), strict=True):
        columns[name] = np.where(expiring, 0.0, np.nan)
        columns[name][live] = values
    columns["price"][expiring] = payoff(terms, fair.carry.spot)[expiring]
    return columns


def live_options(fair: Valuer, terms: Terms) -> tuple[np.ndarray, Vanillas]:
    """The rows that have time left to run, and their options."""
    live = np.flatnonzero(terms.sound & (terms.maturity > 0))
    held = terms.strike[live], terms.maturity[live], terms.is_call[live]
    return live, Vanillas(*held, fair.american, fair.carry)


def fair_vol(fair: Valuer, options: Vanillas, spot: Floats | float) -> Floats:
    """The surface's vol at each option's moneyness, with the spot at `spot`."""
    k = np.log(options.strike / options.forward(spot)).clip(-_FARTHEST, _FARTHEST)
    return fair.distribution.total_vol(k, options.maturity) / np.sqrt(options.maturity)


def payoff(terms: Terms, spot: Floats | float) -> Floats:
    gain = spot - terms.strike
    return np.maximum(np.where(terms.is_call, gain, -gain), 0.0)
