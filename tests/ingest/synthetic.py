"""Small synthetic chains with known parameters, and files that hold them."""

import dataclasses
import logging
from datetime import date, timedelta

import numpy as np
import pandas as pd

from vol_assets.market.demo import DEMO_RATE, MarketDay
from vol_assets.pricing.params import HestonParams

LOG = logging.getLogger("tests")
# The discount rate, in percent, that is 4% continuously compounded.
DTB3 = round(100 * 360 / 91 * (1 - np.exp(-DEMO_RATE * 91 / 365)), 2)


def true_params(day):
    """Parameters that tell neighbouring days apart: √v0 moves by a vol point a day."""
    return HestonParams(2.5, 0.045, 0.8, -0.65, (0.12 + 0.01 * (day.toordinal() % 11)) ** 2)


def true_spot(day):
    return 500.0 + 4 * (day.toordinal() % 7)


def make_chain(day, ticker="XSP", *, params=None, seed=0, **changes):
    """A European chain of five expiries."""
    params = params or true_params(day)
    chain = MarketDay(day, params, true_spot(day), "calm", 2.0, seed).chain()
    quotes = chain.quotes[chain.quotes["expiry"] > pd.Timestamp(day + timedelta(7))]
    expiries = quotes["expiry"].unique()
    kept = expiries[np.linspace(0, len(expiries) - 2, 5).astype(int)]
    quotes = quotes[quotes["expiry"].isin(kept)].reset_index(drop=True)
    quotes = quotes.assign(root=pd.Series(ticker, quotes.index, "str"))
    return dataclasses.replace(
        chain, **{"ticker": ticker, "quotes": quotes, "source": "test", **changes}
    )


def zeroed(chain):
    return dataclasses.replace(chain, quotes=chain.quotes.assign(bid=0.0, ask=0.0))


def with_quotes(chain, quotes):
    return dataclasses.replace(chain, quotes=quotes.reset_index(drop=True))


def expiries_of(chain, *indices):
    expiries = chain.quotes["expiry"]
    return with_quotes(chain, chain.quotes[expiries.isin(expiries.unique()[list(indices)])])


def relabelled(chain, day):
    return dataclasses.replace(chain, trade_date=day)


def unpaired(chain):
    """Quoted well enough to be captured, but with no call and put of one strike."""
    quotes = chain.quotes
    puts_moved = quotes.assign(strike=quotes["strike"] + np.where(quotes["is_call"], 0, 0.125))
    return dataclasses.replace(chain, quotes=puts_moved)


def write_chain(path, chain, *, named=True, **columns):
    quotes = chain.quotes
    rows = pd.DataFrame(
        {
            "quote_date": chain.trade_date,
            "ticker": chain.ticker,
            "expiry": quotes["expiry"].dt.date,
            "strike": quotes["strike"],
            "type": np.where(quotes["is_call"], "call", "put"),
            "bid": quotes["bid"],
            "ask": quotes["ask"],
            **columns,
        }
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.drop(columns=[] if named else ["ticker"]).to_csv(path, index=False)
    return path


def rates_text(end, start=date(2024, 11, 1), series=()):
    """A download of DTB3, whose value changes every day, and of other series, each 0.1 higher."""
    others = [name for name in series if name != "DTB3"]
    values = "".join(f",{4 + 0.1 * n:.2f}" for n in range(len(others)))
    days = pd.bdate_range(start, end).date
    rows = [f"{day},{DTB3 + 0.01 * (day.toordinal() % 5 - 2):.2f}{values}" for day in days]
    return "\n".join([",".join(["observation_date,DTB3", *others]), *rows]) + "\n"
