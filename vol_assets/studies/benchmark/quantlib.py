"""QuantLib, set up as the yardstick for speed. Importing this needs the extra `benchmark`.

One `HestonModelHelper` with `ImpliedVolError` per quote, the exponentially fitted engine (its
fastest accurate one) and `LevenbergMarquardt(1e-8, 1e-8, 1e-8)`. Set-up is never timed. QuantLib
counts whole days, so maturities are rounded to them.
"""

import time

import numpy as np
import QuantLib as ql

from vol_assets.arrays import Floats
from vol_assets.pricing.params import HestonParams

_TODAY = ql.Date(2, 1, 2020)


def _days(maturity: Floats) -> list[int]:
    return np.maximum(np.rint(maturity * 365), 1).astype(int).tolist()


def _model(p: HestonParams) -> tuple[ql.HestonModel, ql.PricingEngine, ql.YieldTermStructureHandle]:
    ql.Settings.instance().evaluationDate = _TODAY
    curve = ql.YieldTermStructureHandle(ql.FlatForward(_TODAY, 0.0, ql.Actual365Fixed()))
    spot = ql.QuoteHandle(ql.SimpleQuote(1.0))
    model = ql.HestonModel(
        ql.HestonProcess(curve, curve, spot, p.v0, p.kappa, p.theta, p.xi, p.rho)
    )
    return model, ql.ExponentialFittingHestonEngine(model), curve


def quantlib_fit(
    k: Floats, maturity: Floats, vol: Floats, start: HestonParams
) -> tuple[HestonParams, float]:
    """The fitted parameters, and the seconds that `model.calibrate` took."""
    model, engine, curve = _model(start)
    helpers = [
        ql.HestonModelHelper(
            ql.Period(days, ql.Days),
            ql.NullCalendar(),
            1.0,
            strike,
            ql.QuoteHandle(ql.SimpleQuote(quote)),
            curve,
            curve,
            ql.BlackCalibrationHelper.ImpliedVolError,
        )
        for days, strike, quote in zip(_days(maturity), np.exp(k), vol, strict=True)
    ]
    for helper in helpers:
        helper.setPricingEngine(engine)
    began = time.perf_counter()
    model.calibrate(
        helpers, ql.LevenbergMarquardt(1e-8, 1e-8, 1e-8), ql.EndCriteria(500, 50, 1e-8, 1e-8, 1e-8)
    )
    seconds = time.perf_counter() - began
    theta, kappa, xi, rho, v0 = model.params()
    return HestonParams(kappa, theta, xi, rho, v0), seconds


def quantlib_prices(params: HestonParams, k: Floats, maturity: Floats) -> tuple[Floats, float]:
    """Out-of-the-money prices on a forward of 1, and the seconds that pricing them took."""
    engine = _model(params)[1]
    options = [
        ql.VanillaOption(
            ql.PlainVanillaPayoff(ql.Option.Call if strike >= 1 else ql.Option.Put, strike),
            ql.EuropeanExercise(_TODAY + days),
        )
        for days, strike in zip(_days(maturity), np.exp(k), strict=True)
    ]
    for option in options:
        option.setPricingEngine(engine)
    began = time.perf_counter()
    prices = [option.NPV() for option in options]
    return np.array(prices), time.perf_counter() - began
