"""Synthetic chains with known vols and dividends, priced on a plain binomial tree."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import norm

from vol_assets.market.chain import QUOTE_DTYPES, Chain

TODAY = date(2024, 3, 1)  # a Friday, like each expiry
EXPIRY_DAYS = (7, 14, 21, 35, 49, 77, 105, 140, 203, 294, 385, 658)


@dataclass(frozen=True)
class Market:
    ticker: str = "ACME"
    spot: float = 100.0
    rate: float = 0.045
    borrow: float = 0.0
    dividends: tuple = ()  # (days to the ex-date, amount)
    atm_vol: float = 0.25
    skew: float = -0.12
    days: tuple = EXPIRY_DAYS
    strike_step: float = 0.2  # in standard deviations
    american: bool = True
    rate_slope: float = 0.0  # of the zero rate, a year
    vol_rise: float = 0.0  # of the at-the-money vol from no days to many, as a share of it
    follows_term: bool = True  # False where each option is priced at one vol for its whole life
    spread: float = 0.004  # half of it, as a share of the price
    listed_at: tuple | None = None  # the spot and vol that set the strikes, if not today's

    def zero_rate(self, day):
        return self.rate + self.rate_slope * day / 365

    def discount(self, day):
        return np.exp(-self.zero_rate(day) * day / 365)

    def growth(self, day):
        return np.exp(-self.borrow * day / 365) / self.discount(day)

    def term_vol(self, days):
        return self.atm_vol * (1 - self.vol_rise * np.expm1(-days / 200))

    def escrow(self, day, expiry_day):
        """The value on `day` of the dividends that go ex after it, up to the expiry."""
        return sum(
            amount * self.growth(day) / self.growth(ex_day)
            for ex_day, amount in self.dividends
            if day < ex_day - 1e-9 and ex_day <= expiry_day
        )

    def forward(self, days):
        return (self.spot - self.escrow(0, days)) * self.growth(days)

    def vol(self, strike, days):
        z = np.log(strike / self.forward(days)) / (self.atm_vol * np.sqrt(days / 365))
        return self.term_vol(days) * (1 + self.skew * z + 0.15 * (np.hypot(z, 1) - 1))

    def _tree(self, strike, days, vol, sign):
        """American less European. Exercise is at each close, and between them."""
        steps = days * max(1, 250 // days)
        dt = days / 365 / steps
        day = np.arange(steps + 1) * days / steps
        if self.vol_rise and self.follows_term:  # steps of equal variance
            variance = self.term_vol(day) ** 2 * day
            day = np.interp(day / days, variance / variance[-1], day)
        up = np.exp(vol * np.sqrt(dt))[:, None]
        p = (1 - 1 / up) / (up - 1 / up)
        martingale = up ** np.arange(-steps, steps + 1, 2)
        strike, sign, forward = strike[:, None], sign[:, None], self.forward(days)
        values = np.stack(2 * [np.maximum(sign * (forward * martingale - strike), 0)])
        for n in range(steps - 1, -1, -1):
            values = p * values[..., 1:] + (1 - p) * values[..., :-1]
            values *= self.discount(day[n + 1]) / self.discount(day[n])
            martingale = martingale[:, :-1] * up
            mean = forward * self.growth(day[n]) / self.growth(days)
            share = mean * martingale + self.escrow(np.ceil(day[n]), days)
            values[0] = np.maximum(values[0], sign * (share - strike))
        return values[0, :, 0] - values[1, :, 0]

    def _expiry(self, days):
        spot, listed_vol = self.listed_at or (self.spot, self.atm_vol)
        forward, deviation = self.forward(days), listed_vol * np.sqrt(days / 365)
        strike = np.repeat(spot * np.exp(deviation * np.arange(-3.5, 2.6, self.strike_step)), 2)
        strike, sign = strike.round(2), np.tile([1.0, -1.0], len(strike) // 2)
        vol = self.vol(strike, days)
        s = vol * np.sqrt(days / 365)
        d1 = np.log(forward / strike) / s + s / 2
        price = sign * (forward * norm.cdf(sign * d1) - strike * norm.cdf(sign * (d1 - s)))
        price *= self.discount(days)
        if self.american:
            price += self._tree(strike, days, vol, sign)
        half_spread = 0.005 + self.spread * price
        return pd.DataFrame(
            {
                "root": self.ticker,
                "expiry": pd.Timestamp(TODAY) + pd.Timedelta(days=days),
                "strike": strike,
                "is_call": sign > 0,
                "bid": np.maximum(price - half_spread, 0),
                "ask": price + half_spread,
                "last_trade": pd.Timestamp(TODAY, tz="UTC") + pd.Timedelta(hours=20),
                "volume": np.nan,
                "open_interest": np.nan,
            }
        )

    @cached_property
    def chain(self):
        quotes = pd.concat(map(self._expiry, self.days), ignore_index=True)
        return Chain(self.ticker, TODAY, quotes.astype(QUOTE_DTYPES), "synthetic.csv")

    def with_quotes(self, *frames):
        quotes = pd.concat(frames, ignore_index=True).astype(QUOTE_DTYPES)
        return replace(self.chain, quotes=quotes)

    def errors_bp(self, surface):
        """Each quote's vol and forward, less the truth."""
        days = (surface.quotes["expiry"] - pd.Timestamp(TODAY)).dt.days
        vols = [self.vol(k, d) for k, d in zip(surface.quotes["strike"], days, strict=True)]
        forwards = surface.quotes["forward"] / days.map(self.forward)
        return 1e4 * (surface.implied_vol - vols), 1e4 * (forwards.to_numpy() - 1)


def quarterly(first_day, amount):
    return tuple((first_day + 91 * n, amount) for n in range(12))


AMERICAN_MARKETS = {
    "no dividend": Market(),
    "small dividend": Market(dividends=quarterly(26, 0.1)),
    "index fund, ex-date on expiry": Market(atm_vol=0.15, dividends=quarterly(21, 0.35)),
    "ex-date just after an expiry": Market(atm_vol=0.15, dividends=quarterly(17, 0.35)),
    "large dividend": Market(dividends=quarterly(40, 1.2)),
    "eve of a large dividend": Market(atm_vol=0.2, dividends=quarterly(1, 1.5)),
    "special dividend": Market(dividends=((18, 5.0),)),
    "hard to borrow": Market(atm_vol=0.9, skew=-0.03, borrow=0.3, days=EXPIRY_DAYS[:-1]),
    "zero rate": Market(rate=0.0, dividends=quarterly(30, 0.4)),
    "negative rate": Market(rate=-0.007),
    "sparse": Market(days=(49, 140, 294), strike_step=0.8),
    "single expiry": Market(days=(77,)),
    "crash": Market(atm_vol=0.8, rate=0.003, dividends=quarterly(4, 0.55), days=EXPIRY_DAYS[:-1]),
}
