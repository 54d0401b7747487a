"""10,000 American contracts with Greeks, against QuantLib: `python -m benchmarks.book`.

Both sides price the same contracts at the same vols, with quarterly cash dividends. Errors are
taken on a sample, from QuantLib's finite differences on a very fine grid. Our time is the whole
`fair.value(symbols)` call. QuantLib's is that of the sample, scaled up, with one more solve for
vega. Its grid is refined until it is as accurate in price, or up to the last of `GRIDS`.
"""

import dataclasses
import gc
import time
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import pandas as pd
import QuantLib as ql

from benchmarks.tables import show
from vol_assets.arrays import Floats
from vol_assets.fair.fit import fit_fair_surface
from vol_assets.market.calendar import trading_day_on_or_before
from vol_assets.market.demo import DEMO_RATE, simulate_market
from vol_assets.market.surface import build_surface
from vol_assets.pricing.carry import Carry

CONTRACTS, EXPIRIES, SAMPLE = 10_000, 35, 40
GRIDS = (50, 100, 200, 400)
FINEST = (3200, 800)  # steps in time and in space
_TODAY = ql.Date(2, 1, 2024)


def quantlib_greeks(
    spot: float,
    strike: float,
    days: int,
    vol: float,
    is_call: bool,
    rate: float,
    borrow: float = 0.0,
    dividends: Sequence[tuple[int, float]] = (),
    grid: tuple[int, int] | None = None,
) -> Floats:
    """Price, delta, gamma, vega and theta: American on a `grid`, or else European and analytic."""
    ql.Settings.instance().evaluationDate = _TODAY
    basis, quote = ql.Actual365Fixed(), ql.SimpleQuote(vol)
    process = ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(spot)),
        *(ql.YieldTermStructureHandle(ql.FlatForward(_TODAY, r, basis)) for r in (borrow, rate)),
        ql.BlackVolTermStructureHandle(
            ql.BlackConstantVol(_TODAY, ql.NullCalendar(), ql.QuoteHandle(quote), basis)
        ),
    )
    paid = [ql.FixedDividend(amount, _TODAY + day) for day, amount in dividends if day < days]
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if is_call else ql.Option.Put, float(strike))
    if grid is None:
        option = ql.VanillaOption(payoff, ql.EuropeanExercise(_TODAY + days))
        option.setPricingEngine(ql.AnalyticDividendEuropeanEngine(process, paid))
    else:
        option, engine = (
            ql.VanillaOption(payoff, ql.AmericanExercise(_TODAY, _TODAY + days)),
            ql.FdBlackScholesVanillaEngine,
        )
        scheme = ql.FdmSchemeDesc.Douglas()
        option.setPricingEngine(
            engine(process, paid, *grid, 0, scheme, False, -1.0, engine.Escrowed)
        )
    price, delta, gamma, theta = option.NPV(), option.delta(), option.gamma(), option.theta()
    if grid is None:
        return np.array([price, delta, gamma, option.vega() / 100, theta / 365])
    quote.setValue(1.002 * vol)
    return np.array([price, delta, gamma, (option.NPV() - price) / (0.2 * vol), theta / 365])


def main() -> None:
    rng = np.random.default_rng(1)
    fair = fit_fair_surface(build_surface(simulate_market()[0].chain(), DEMO_RATE))
    dividends = [(45 + 91 * n, 0.003 * fair.spot) for n in range(12)]
    ex_days, amounts = np.array(dividends).T
    flat = Carry.flat(fair.spot, DEMO_RATE, 0.0, ex_days / 365, amounts)
    fair = dataclasses.replace(
        fair, american=True, carry=dataclasses.replace(fair.carry, **vars(flat))
    )

    ahead = np.geomspace(2, 1000, EXPIRIES).astype(int).tolist()
    expiries = [trading_day_on_or_before(fair.trade_date + timedelta(days)) for days in ahead]
    symbols = []
    for expiry in rng.choice(np.array(expiries), CONTRACTS):
        deviation = 0.18 * np.sqrt((expiry - fair.trade_date).days / 365)
        strike = round(fair.spot * np.exp(rng.uniform(-3, 2.5) * deviation))
        symbols.append(f"DEMO{expiry:%y%m%d}{rng.choice(['C', 'P'])}{1000 * strike:08d}")
    fair.value(symbols[:10])
    gc.collect()  # of the imports' objects, which could otherwise fall in the call and double it
    start = time.process_time()
    values = fair.value(symbols)
    ours = time.process_time() - start

    sample = values.head(SAMPLE)

    def solve(grid: tuple[int, int]) -> Floats:
        terms = zip(
            sample["strike"],
            sample["maturity"],
            sample["implied_vol"],
            sample["is_call"],
            strict=True,
        )
        return np.array(
            [
                quantlib_greeks(fair.spot, k, round(365 * t), v, c, DEMO_RATE, 0.0, dividends, grid)
                for k, t, v, c in terms
            ]
        )

    def errors(found: Floats) -> Floats:
        return np.sqrt(np.mean((found[:, :4] - truth[:, :4]) ** 2, axis=0))

    truth = solve(FINEST)
    target = errors(sample[["price", "delta", "gamma", "vega"]].to_numpy())
    rows = {"`fair.value`": [ours, 1.0, *target]}
    for size in GRIDS:
        start = time.process_time()
        error = errors(solve((size, size)))
        theirs = (time.process_time() - start) * CONTRACTS / SAMPLE
        rows[f"QuantLib, {size} × {size}"] = [theirs, theirs / ours, *error]
        if error[0] <= target[0]:
            break
    columns = [
        "s",
        "times as long",
        *(f"error of {n}" for n in ("price", "delta", "gamma", "vega")),
    ]
    show("Contracts", pd.DataFrame(rows, columns).T)


if __name__ == "__main__":
    main()
