"""A synthetic market with known Heston parameters: calm, and then stressed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, timedelta
from typing import Literal

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.market.calendar import session_close, trading_day_on_or_before, trading_days
from vol_assets.market.chain import QUOTE_DTYPES, Chain
from vol_assets.market.terms import DAYS_PER_YEAR, DEMO_TICKER, monthly_expiry
from vol_assets.pricing.black import black_vega
from vol_assets.pricing.heston import heston_implied_vol, heston_price
from vol_assets.pricing.params import HestonParams

__all__ = ["DEMO_RATE", "DEMO_TICKER", "MarketDay", "demo_chains", "simulate_market"]

DEMO_RATE = 0.04
DEMO_DIVIDEND_YIELD = 0.013
CALM = HestonParams(kappa=2.5, theta=0.045, xi=0.8, rho=-0.65, v0=0.018)
STRESSED = HestonParams(kappa=6.0, theta=0.06, xi=2.0, rho=-0.82, v0=0.11)
MAX_DAYS = 10_000

_FIRST_DAY = date(2024, 1, 2)
_FIRST_SPOT = 475.0
_CRASH = -0.06  # the log return on the day of the break
_SPIKE = 0.6  # ln v0 overshoots by this much at the break, and fades
_SPIKE_DAYS = 6.0
_PERSISTENCE = 0.85  # of the AR(1) noise, from one day to the next
_NOISE_SCALE = np.array([1.0, 0.7, 1.0, 0.8, 3.0])  # v0 moves most, as it does in real fits
# Well inside the surrogate's domain, whatever the noise.
_LOWEST = HestonParams(kappa=0.3, theta=0.01, xi=0.1, rho=-0.95, v0=0.004)
_HIGHEST = HestonParams(kappa=20.0, theta=0.5, xi=4.5, rho=0.0, v0=1.0)
_TICK = 0.01
_STRIKE_STEPS = np.array([1.0, 2.5, 5.0])
_HALF_SPREAD_VOL = 0.002


@dataclass(frozen=True)
class MarketDay:
    """The truth behind one day's chain."""

    trade_date: date
    params: HestonParams
    spot: float
    regime: Literal["calm", "stressed"]
    quote_noise_bp: float
    seed: int

    def chain(self) -> Chain:
        """The day's closing quotes: European options on listed strikes and expiries."""
        rng = np.random.default_rng([self.seed, self.trade_date.toordinal()])
        expiries = np.array(_listed_expiries(self.trade_date), dtype="datetime64[D]")
        maturities = (expiries - np.datetime64(self.trade_date)).astype(float) / DAYS_PER_YEAR
        deviations = heston_implied_vol(self.params, 0.0, maturities) * np.sqrt(maturities)
        ladders = [np.repeat(_listed_strikes(self.spot, size), 2) for size in deviations]
        series = np.repeat(np.arange(len(ladders)), [len(ladder) for ladder in ladders])
        strike, maturity = np.concatenate(ladders), maturities[series]
        is_call = np.arange(len(strike)) % 2 == 0

        forward = self.spot * np.exp((DEMO_RATE - DEMO_DIVIDEND_YIELD) * maturity)
        discount = np.exp(-DEMO_RATE * maturity)
        price = discount * heston_price(self.params, forward, strike, maturity, is_call)
        vol = np.nan_to_num(heston_implied_vol(self.params, np.log(strike / forward), maturity))
        vega = discount * black_vega(forward, strike, maturity, vol)
        mid = price + vega * self.quote_noise_bp * 1e-4 * rng.standard_normal(len(price))
        half_spread = vega * _HALF_SPREAD_VOL * (2 if self.regime == "stressed" else 1)
        half_spread = (half_spread + 0.002 * price) * rng.uniform(0.7, 1.3, len(price))

        close = session_close(self.trade_date).astimezone(UTC)
        activity = vega / (self.spot * maturity)  # highest at the money and near expiry
        wait = rng.exponential(600 / np.maximum(activity, 0.01)).clip(max=6 * 3600)
        quotes = {
            "root": DEMO_TICKER,
            "expiry": expiries[series],
            "strike": strike,
            "is_call": is_call,
            "bid": (np.floor((mid - half_spread) / _TICK).clip(0) * _TICK).round(2),
            "ask": (np.ceil((mid + half_spread) / _TICK).clip(1) * _TICK).round(2),
            "last_trade": close - pd.to_timedelta(wait.round(), unit="s"),
            "volume": 1 + rng.poisson(400 * activity),
            "open_interest": rng.poisson(200 + 3000 * activity),
        }
        frame = pd.DataFrame(quotes).astype(QUOTE_DTYPES)
        return Chain(DEMO_TICKER, self.trade_date, frame, "demo", close, spot=self.spot)


def _listed_expiries(today: date) -> list[date]:
    """Four weeklies, three monthlies, quarterlies to a year, and two more Decembers."""
    friday = today + timedelta((4 - today.weekday()) % 7)
    listed = {trading_day_on_or_before(friday + timedelta(weeks=week)) for week in range(4)}
    for ahead in range(36):
        years, month = divmod(today.month - 1 + ahead, 12)
        if ahead <= 3 or (ahead <= 12 and month % 3 == 2) or month == 11:
            listed.add(monthly_expiry(today.year + years, month + 1))
    return sorted(expiry for expiry in listed if expiry > today)


def _listed_strikes(spot: float, deviation: float) -> Floats:
    """Round strikes, about a fifth of a standard deviation apart, out to where bids vanish."""
    wanted = 0.22 * spot * deviation
    steps = _STRIKE_STEPS * 10.0 ** math.floor(math.log10(wanted))
    step = steps[np.abs(np.log(steps / wanted)).argmin()]
    low, high = spot * np.exp(np.array([-5.0, 2.8]) * deviation) / step
    return step * np.arange(math.ceil(low), math.floor(high) + 1)


def _to_free(params: HestonParams) -> Floats:
    """Logs of the positive parameters and atanh of rho, where noise can be added."""
    p = params
    return np.array([*np.log([p.kappa, p.theta, p.xi]), math.atanh(p.rho), math.log(p.v0)])


def _from_free(free: Floats) -> HestonParams:
    free = free.clip(_to_free(_LOWEST), _to_free(_HIGHEST))
    return HestonParams.from_array(np.where(np.arange(5) == 3, np.tanh(free), np.exp(free)))


def simulate_market(
    *,
    seed: int = 0,
    n_days: int = 60,
    break_day: int | None = 40,
    parameter_noise: float = 0.05,
    quote_noise_bp: float = 10.0,
) -> list[MarketDay]:
    """Each trading day's true parameters, spot and regime. `MarketDay.chain` gives its quotes.

    `break_day` indexes the first stressed day; with None, or past the end, all days are calm.
    `parameter_noise` is the standard deviation of the AR(1) noise in ln kappa and ln xi, and the
    other parameters get noise in proportion. `quote_noise_bp` is the jitter of each mid, in vol.
    """
    if not 1 <= n_days <= MAX_DAYS:
        raise ValueError(f"n_days must lie between 1 and {MAX_DAYS}, got {n_days}")
    if break_day is not None and break_day < 0:
        raise ValueError(f"break_day must be at least 0, got {break_day}")
    for name, size in ("parameter_noise", parameter_noise), ("quote_noise_bp", quote_noise_bp):
        if not 0 <= size < math.inf:
            raise ValueError(f"{name} must be finite and at least 0, got {size}")

    rng = np.random.default_rng(seed)
    dates = trading_days(_FIRST_DAY, _FIRST_DAY + timedelta(n_days * 3 // 2 + 10))[:n_days]
    noise, spot, days = rng.standard_normal(5), _FIRST_SPOT, []
    for n, trade_date in enumerate(dates):
        shocks = rng.standard_normal(6)
        noise = _PERSISTENCE * noise + math.sqrt(1 - _PERSISTENCE**2) * shocks[:5]
        since_break = -1 if break_day is None else n - break_day
        free = _to_free(STRESSED if since_break >= 0 else CALM)
        if since_break >= 0:
            free[4] += _SPIKE * math.exp(-since_break / _SPIKE_DAYS)
        p = _from_free(free + parameter_noise * _NOISE_SCALE * noise)

        # The spot falls as the variance rises, and its daily move has the day's variance.
        shock = p.rho * shocks[4] + math.sqrt(1 - p.rho**2) * shocks[5]
        move = (DEMO_RATE - DEMO_DIVIDEND_YIELD) / 252 + math.sqrt(p.v0 / 252) * shock
        spot = round(spot * math.exp(_CRASH if since_break == 0 else move), 2)
        regime: Literal["calm", "stressed"] = "stressed" if since_break >= 0 else "calm"
        days.append(MarketDay(trade_date, p, spot, regime, quote_noise_bp, seed))
    return days


def demo_chains() -> Iterator[Chain]:
    """The `demo` source: the same 60 closing chains every time."""
    return (day.chain() for day in simulate_market())
