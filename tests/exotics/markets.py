"""Markets whose exotic prices another method can give."""

from datetime import timedelta
from functools import cache

import numpy as np

from benchmarks.quantlib_exotics import TODAY, heston_market
from vol_assets import HestonParams, fit_slv
from vol_assets.pricing.carry import Carry

MILD = HestonParams(2, 0.04, 0.5, -0.7, 0.04)
STEEP = HestonParams(3.4, 0.059, 1.5, -0.66, 0.016)  # its Feller ratio is 0.18
DAYS = 91
EXPIRY = TODAY + timedelta(DAYS)
T = DAYS / 365


@cache
def market(params=MILD, dividend=0.0):
    paid = ([35 / 365], [dividend]) if dividend else ()
    return heston_market(params, Carry.flat(100.0, 0.04, 0.01, *paid))


@cache
def model(params=MILD, mixing=1.0, dividend=0.0):
    return fit_slv(market(params, dividend), params, mixing, horizon=0.25)


def sheet(kind, **terms):
    has_strike = kind in ("vanilla", "barrier", "asian")
    option = {"strike": 100.0, "is_call": True} if has_strike else {}
    return {"kind": kind, "expiry": EXPIRY} | option | terms


def row(slv, terms, **options):
    return slv.value([terms], **options).iloc[0]


def mean_and_error(payoffs, batch=2048):
    """Paths are independent only between batches."""
    means = payoffs.reshape(-1, batch).mean(axis=1)
    return means.mean(), means.std(ddof=1) / np.sqrt(len(means))
