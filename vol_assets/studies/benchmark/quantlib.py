"""QuantLib, set up as the yardstick for speed. Importing this needs the extra `benchmark`.

One `HestonModelHelper` with `ImpliedVolError` per quote, the exponentially fitted engine (its
fastest accurate one) and `LevenbergMarquardt(1e-8, 1e-8, 1e-8)`. Set-up is never timed. QuantLib
counts whole days, so maturities are rounded to them.
"""

import timeit

import numpy as np
import QuantLib as ql

from vol_assets.arrays import Floats
from vol_assets.pricing.params import HestonParams

TODAY = ql.Date(2, 1, 2020)


def whole_days(maturity: Floats) -> list[int]:
    return np.maximum(np.rint(maturity * 365), 1).astype(int).tolist()


def quantlib_model(p: HestonParams) -> tuple:
    """The model on a forward of 1, its engine, and the flat curve that it discounts on."""
    ql.Settings.instance().evaluationDate = TODAY
    curve = ql.YieldTermStructureHandle(ql.FlatForward(TODAY, 0.0, ql.Actual365Fixed()))
    spot = ql.QuoteHandle(ql.SimpleQuote(1.0))
    process = ql.HestonProcess(curve, curve, spot, p.v0, p.kappa, p.theta, p.xi, p.rho)
    model = ql.HestonModel(process)
    return model, ql.ExponentialFittingHestonEngine(model), curve


def quantlib_fit(
    k: Floats, maturity: Floats, vol: Floats, start: HestonParams
) -> tuple[HestonParams, float]:
    """The fitted parameters, and the seconds that `model.calibrate` took."""
    model, engine, curve = quantlib_model(start)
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
        for days, strike, quote in zip(whole_days(maturity), np.exp(k), vol, strict=True)
    ]
    for helper in helpers:
        helper.setPricingEngine(engine)
    solver = ql.LevenbergMarquardt(1e-8, 1e-8, 1e-8), ql.EndCriteria(500, 50, 1e-8, 1e-8, 1e-8)
    seconds = timeit.timeit(lambda: model.calibrate(helpers, *solver), number=1)
    theta, kappa, xi, rho, v0 = model.params()
    return HestonParams(kappa, theta, xi, rho, v0), seconds
