"""From a raw chain to the clean implied vols that a fit is made to."""

from dataclasses import dataclass, replace
from datetime import date, datetime

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.market import stale, terms
from vol_assets.market.carry import DatedCarry
from vol_assets.market.chain import Chain, ChainError
from vol_assets.market.cleaning import (
    Book,
    CleaningConfig,
    check_usable,
    describe,
    live_book,
    run_bounds,
)
from vol_assets.market.exercise import american_forwards, european_share
from vol_assets.market.forwards import (
    cum_dividend_spot,
    from_before_a_split,
    parity_pairs,
    spot_from_quotes,
)
from vol_assets.market.rates import THREE_MONTHS, Curve, Rates
from vol_assets.pricing.black import black_delta, black_implied_vol
from vol_assets.pricing.carry import Carry, extend

__all__ = ["CleaningConfig", "Surface", "build_surface", "check_usable"]

_RATE_RANGE = (-0.05, 0.12)  # since 1990 the bill rate has stayed under 9%
_IDLE_DAYS = 7
_LEAST_EUROPEAN_SHARE = 0.5  # a price that is mostly early-exercise premium says little of vol


@dataclass(frozen=True, eq=False)
class Surface:
    """One snapshot's out-of-the-money European implied vols.

    `quotes` has the columns root, expiry, strike, is_call, maturity, forward, log_moneyness,
    implied_vol, bid_vol and ask_vol, sorted by maturity, then strike. `dropped` counts every
    other row of the chain, by reason.
    """

    ticker: str
    trade_date: date
    rate: float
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
    """Clean a chain. `rate` is continuously compounded, as a fraction: 0.044, not 4.4.

    Raises `ChainError`, naming the cause, where the chain cannot give a day's mark.
    """
    rate = float(Curve.of(rate).rate(THREE_MONTHS))
    _check_rate(rate)
    check_usable(chain)
    american = config.is_american(chain.ticker)
    book = live_book(chain, config)
    _require_quotes(chain, book, config)
    spot, pairs = spot_from_quotes(book, american, rate), parity_pairs(book, rate, american)
    if spot is None or not len(pairs.series):
        raise ChainError(
            f"{describe(chain)}: no forward can be read, since no expiry has a live call and put "
            "of one strike"
        )
    cum_spot = cum_dividend_spot(book, pairs) if american else None
    forwards, carry = np.full(len(book.days), np.nan), None
    if american:
        forwards[pairs.series], carry = american_forwards(pairs, rate, cum_spot)
    else:
        forwards[pairs.series] = pairs.consensus(pairs.forwards(rate))

    days = np.ceil(book.days)[book.series]
    book.drop("maturity_range", days > config.max_days)
    book.drop("no_forward", np.isnan(forwards[book.series]))
    book.drop("dead_contract", from_before_a_split(book, forwards, spot, rate))
    vol = _keep_sound_prices(book, forwards, rate, config)
    _require_quotes(chain, book, config)
    if carry is not None:
        _remove_premiums(book, forwards, vol, carry, cum_spot)
    vols = _keep_sound_vols(book, forwards, rate, config)
    _require_quotes(chain, book, config)

    all_quotes = _table(chain, book, forwards[book.series], vols)
    delta = _delta(book, vols[0], forwards)
    vols = vols[:, book.drop("delta_range", np.minimum(delta, 1 - delta) < config.min_delta)]
    vols = vols[:, book.drop("maturity_range", np.ceil(book.days)[book.series] < config.min_days)]
    _require_quotes(chain, book, config)
    expiries = all_quotes.drop_duplicates("maturity")[["root", "expiry", "maturity", "forward"]]
    t = np.append(0.0, expiries["maturity"])
    base = carry or Carry.flat(
        spot, rate, rate - np.log(expiries["forward"].iloc[-1] / spot) / t[-1]
    )
    growth = extend(t, base.times, base.log_growth)
    base = Carry(spot, t, -rate * t, growth, 0 * t, t, base.ex_times, base.dividends)
    base = replace(base, basis=np.log(np.append(spot, expiries["forward"]) / base.forward(t)))
    dated = DatedCarry(
        **vars(base),
        ticker=chain.ticker,
        trade_date=chain.trade_date,
        quote_time=terms.time_of_quotes(chain),
    )
    expiries = expiries.assign(
        discount=base.discount(t[1:]),
        rate=rate,
        rate_source="given",
        borrow=rate - growth[1:] / t[1:],
    )

    return Surface(
        all_quotes=all_quotes,
        expiries=expiries.reset_index(drop=True),
        carry=dated,
        ticker=chain.ticker,
        trade_date=chain.trade_date,
        rate=rate,
        quotes=_table(chain, book, forwards[book.series], vols),
        dropped=dict(book.dropped.most_common()),
        implied_spot=spot,
        stated_spot=chain.spot,
        american=american,
    )


def _table(chain: Chain, book: Book, forward: Floats, vols: Floats) -> pd.DataFrame:
    columns = {
        "root": chain.quotes["root"].array.take(book.row),
        "expiry": chain.quotes["expiry"].to_numpy()[book.row],
        "strike": book.strike,
        "is_call": book.is_call,
        "maturity": book.maturity,
        "forward": forward,
        "log_moneyness": np.log(book.strike / forward),
        "implied_vol": vols[0],
        "bid_vol": vols[1],
        "ask_vol": vols[2],
    }
    return pd.DataFrame(columns)


def _check_rate(rate: float) -> None:
    if not _RATE_RANGE[0] <= rate <= _RATE_RANGE[1]:
        raise ChainError(
            f"the rate {rate:g} means {rate:.0%} a year, and looks like a figure in percent: "
            f"give it as a fraction, {rate / 100:g} for {rate:g}%"
        )


def _require_quotes(chain: Chain, book: Book, config: CleaningConfig) -> None:
    if len(book.row) < config.min_quotes:
        reasons = ", ".join(f"{count} {reason}" for reason, count in book.dropped.most_common())
        raise ChainError(
            f"{describe(chain)}: too few quotes for a day's mark: {len(book.row)} are left after "
            f"cleaning, and it takes {config.min_quotes}. Dropped: {reasons or 'none'}"
        )


def _remove_premiums(
    book: Book, forwards: Floats, vol: Floats, carry: Carry, cum_spot: float | None
) -> None:
    """Make American quotes European, and drop those that are priced for exercise."""
    side = 2 * book.series + book.is_call
    terms = forwards[book.series], book.strike, book.maturity
    share = european_share(side, *terms, vol, book.is_call, carry)
    exercised = share < _LEAST_EUROPEAN_SHARE
    if cum_spot is not None:
        exercised |= book.is_call & (book.bid + book.strike <= cum_spot)
    book.bid, book.ask = share * book.bid, share * book.ask
    book.drop("exercise_value", exercised)


def _vols(book: Book, price: Floats, forwards: Floats, rate: float) -> Floats:
    maturity = book.maturity
    undiscounted = price * np.exp(rate * maturity)
    return black_implied_vol(
        undiscounted, forwards[book.series], book.strike, maturity, book.is_call
    )


def _delta(book: Book, vol: Floats, forwards: Floats) -> Floats:
    return np.abs(black_delta(forwards[book.series], book.strike, book.maturity, vol, book.is_call))


def _keep_sound_prices(book: Book, forwards: Floats, rate: float, config: CleaningConfig) -> Floats:
    """Keep out-of-the-money quotes whose prices could be true. Returns their vols as quoted."""
    forward = forwards[book.series]
    intrinsic = np.where(book.is_call, forward - book.strike, book.strike - forward)
    below = book.ask < intrinsic * np.exp(-rate * book.maturity)
    book.drop("below_intrinsic", below)
    book.drop("in_the_money", book.is_call != (book.strike >= forwards[book.series]))
    vol = _vols(book, book.mid, forwards, rate)
    vol = vol[book.drop("out_of_bounds", ~(vol > 0))]

    # Trust falls away from the money, so that a crowd of dead strikes cannot outvote the live.
    distance = np.log(book.strike / forwards[book.series]) / (0.2 * np.sqrt(book.maturity))
    trust = 1 / ((1 + distance**2) * (1 + np.nan_to_num(book.age).clip(0) / 30))
    sides = run_bounds(2 * book.series + book.is_call)
    faulty = stale.not_monotonic(sides, book.is_call, book.strike, book.bid, book.ask, trust)
    return vol[book.drop("not_monotonic", faulty)]


def _keep_sound_vols(book: Book, forwards: Floats, rate: float, config: CleaningConfig) -> Floats:
    """Keep European quotes that lie on a smile. Returns rows of mid, bid and ask vols."""
    vols = np.stack([_vols(book, p, forwards, rate) for p in (book.mid, book.bid, book.ask)])
    vols = vols[:, book.drop("out_of_bounds", ~(vols[0] > 0))]
    narrow = (vols[1] > 0) & (vols[2] - vols[1] <= config.max_vol_spread * vols[0])
    vols = vols[:, book.drop("too_wide", ~narrow)]

    tolerance = config.smile_tolerance * np.where(book.age > _IDLE_DAYS, 0.5, 1.0)
    mid, bid, ask = np.ascontiguousarray(vols)
    faulty = stale.off_smile(run_bounds(book.series), np.log(book.strike), mid, bid, ask, tolerance)
    vols = vols[:, book.drop("off_smile", faulty)]

    sides = run_bounds(2 * book.series + book.is_call)
    mid = np.ascontiguousarray(vols[0])
    faulty = stale.not_convex(sides, book.strike, book.bid, book.ask, np.log(book.strike), mid)
    vols = vols[:, book.drop("not_convex", faulty)]

    # Rounding must not put the mid of a locked market outside its own bid and ask.
    return np.stack([vols[0], np.minimum(vols[1], vols[0]), np.maximum(vols[2], vols[0])])
