"""QuantLib's models of a day's market, as the yardstick for the exotics."""

from dataclasses import fields
from datetime import UTC, date

import numpy as np
import pandas as pd
import QuantLib as ql

from vol_assets import FairSurface, HestonParams, heston_implied_vol
from vol_assets.fair.fit import fit_distribution
from vol_assets.market.calendar import session_close
from vol_assets.market.carry import DatedCarry
from vol_assets.pricing.carry import Carry

TODAY = date(2026, 8, 3)
BASIS = ql.Actual365Fixed()
_DAYS = (1, 2, 4, 7, 11, 16, 23, 32, 46, 63, 91, 120, 150, 182, 224, 273, 322, 364, 455, 546)


def heston_market(params: HestonParams, carry: Carry, day: date = TODAY) -> FairSurface:
    """The fair surface of quotes that Heston has priced, at the close of `day`."""
    t = np.array(_DAYS)[:, None] / 365
    k = np.linspace(-7, 3, 81) * heston_implied_vol(params, 0, t) * np.sqrt(t)
    vol = heston_implied_vol(params, k, t).ravel()
    quotes = pd.DataFrame({"maturity": np.repeat(t, k.shape[1]), "log_moneyness": k.ravel()})
    quotes = quotes.assign(bid_vol=vol - 5e-5, implied_vol=vol, ask_vol=vol + 5e-5).dropna()
    curves = {field.name: getattr(carry, field.name) for field in fields(Carry)}
    close = session_close(day).astimezone(UTC)
    dated = DatedCarry(**curves, ticker="DEMO", trade_date=day, quote_time=close)
    return FairSurface("DEMO", day, False, 0, 1, 1, len(quotes), dated, fit_distribution(quotes))


def _curves(fair: FairSurface, days: int) -> tuple[ql.YieldTermStructureHandle, ...]:
    """Of rates and of dividend yields, which give back the forward of every day."""
    today = ql.Settings.instance().evaluationDate = ql.Date.from_date(fair.trade_date)
    dates, t = [today + n for n in range(days + 3)], np.arange(1, days + 3) / 365
    factors = fair.discount(t), fair.discount(t) * fair.forward(t - 1e-9) / fair.spot
    curves = (ql.DiscountCurve(dates, [1.0, *each], BASIS) for each in factors)
    return tuple(map(ql.YieldTermStructureHandle, curves))


def heston_process(fair: FairSurface, p: HestonParams, days: int) -> ql.HestonProcess:
    spot = ql.QuoteHandle(ql.SimpleQuote(fair.spot))
    return ql.HestonProcess(*_curves(fair, days), spot, p.v0, p.kappa, p.theta, p.xi, p.rho)


def local_vols(fair: FairSurface, days: int) -> ql.FixedLocalVolSurface:
    times = np.arange(1, 2 * days + 3) / 730
    reach = float(fair.implied_vol(0, times[-1]) * np.sqrt(times[-1]))
    strikes = fair.spot * np.exp(0.1 * reach * np.sinh(np.linspace(-5.5, 4.5, 401)))
    vols = fair.local_vol(np.log(strikes[:, None] / fair.forward(times)), times - 1 / 1460)
    today, matrix = ql.Date.from_date(fair.trade_date), ql.Matrix(vols.clip(0.01, 3).tolist())
    return ql.FixedLocalVolSurface(today, times.tolist(), strikes.tolist(), matrix, BASIS)


def local_vol_process(fair: FairSurface, days: int) -> ql.GeneralizedBlackScholesProcess:
    """QuantLib uses its Black vol only to size a grid."""
    rates, dividends = _curves(fair, days)
    vol = 2 * float(fair.implied_vol(0, days / 365))
    black = ql.BlackConstantVol(ql.Date.from_date(fair.trade_date), ql.NullCalendar(), vol, BASIS)
    spot, local = ql.QuoteHandle(ql.SimpleQuote(fair.spot)), local_vols(fair, days)
    vols = ql.BlackVolTermStructureHandle(black), ql.LocalVolTermStructureHandle(local)
    return ql.GeneralizedBlackScholesProcess(spot, dividends, rates, *vols)


def terms(sheet: dict) -> tuple[ql.PlainVanillaPayoff, ql.EuropeanExercise]:
    side = ql.Option.Call if sheet["is_call"] else ql.Option.Put
    expiry = ql.Date.from_date(sheet["expiry"])
    return ql.PlainVanillaPayoff(side, sheet["strike"]), ql.EuropeanExercise(expiry)


def barrier_price(sheet: dict, engine: ql.PricingEngine) -> float:
    style = getattr(ql.Barrier, sheet["style"].title().replace("_", ""))
    return price(ql.BarrierOption(style, sheet["barrier"], 0.0, *terms(sheet)), engine)


def price(option: ql.Instrument, engine: ql.PricingEngine) -> float:
    option.setPricingEngine(engine)
    return float(option.NPV())
