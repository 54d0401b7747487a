"""QuantLib's prices, as the yardstick for the speed of pricing."""

import time

import numpy as np
import QuantLib as ql

from vol_assets.arrays import Floats
from vol_assets.pricing.params import HestonParams
from vol_assets.studies.benchmark.quantlib import TODAY, quantlib_model, whole_days


def quantlib_prices(params: HestonParams, k: Floats, maturity: Floats) -> tuple[Floats, float]:
    """Out-of-the-money prices on a forward of 1, and the seconds that pricing them took."""
    engine = quantlib_model(params)[1]
    options = [
        ql.VanillaOption(
            ql.PlainVanillaPayoff(ql.Option.Call if strike >= 1 else ql.Option.Put, strike),
            ql.EuropeanExercise(TODAY + days),
        )
        for days, strike in zip(whole_days(maturity), np.exp(k), strict=True)
    ]
    for option in options:
        option.setPricingEngine(engine)
    began = time.perf_counter()
    prices = [option.NPV() for option in options]
    return np.array(prices), time.perf_counter() - began
