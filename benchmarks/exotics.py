"""Time the leverage function, a barrier and paths beside QuantLib, and price the manual's products.

    python -m benchmarks.exotics CHAIN [--rate 0.0375]

Times are processor time on one thread, after a first call that compiles.
"""

import argparse
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import QuantLib as ql
from threadpoolctl import threadpool_limits

from benchmarks.quantlib_exotics import barrier_price, heston_market, heston_process, local_vols
from benchmarks.tables import show
from vol_assets import (
    FairSurface,
    HestonParams,
    build_surface,
    calibrate,
    fit_fair_surface,
    fit_slv,
    read_chain,
)
from vol_assets.exotics.life import life_of
from vol_assets.exotics.on_grid import price_on_grid
from vol_assets.exotics.paths import refinements
from vol_assets.exotics.terms import read_sheet
from vol_assets.pricing.carry import Carry

YEAR = 364  # days
GRIDS = [(50, 100, 25), (100, 200, 50), (200, 400, 100), (400, 800, 200)]  # time, spot, variance

Times = dict[str, tuple[float, float]]  # ours and QuantLib's, by task


def products(fair: FairSurface, days: int = YEAR) -> list[dict[str, Any]]:
    """Products that expire in so many days, each on a notional of one share."""
    spot, half = fair.spot, fair.trade_date + timedelta(days // 2)
    call, put = {"strike": spot, "is_call": True}, {"strike": spot, "is_call": False}
    up_out = call | {"kind": "barrier", "style": "up_out", "barrier": 1.15 * spot}
    note = {"call_level": spot, "coupon": 0.02, "strike": spot, "barrier": 0.7 * spot}
    sheets: dict[str, dict] = {
        "call": call | {"kind": "vanilla"},
        "American put": put | {"kind": "vanilla", "american": True},
        "up-and-out call": up_out,
        "the same, daily": up_out | {"monitoring": "daily"},
        "down-and-out call": up_out | {"style": "down_out", "barrier": 0.9 * spot},
        "down-and-in put": up_out | put | {"style": "down_in", "barrier": 0.8 * spot},
        "autocall": note | {"kind": "autocall", "notional": spot},
        "Asian call": call | {"kind": "asian"},
        "forward start": {"kind": "forward_start", "start": half, "is_call": True},
        "cliquet": {"kind": "cliquet", "local_cap": 0.02, "notional": spot},
        "variance swap": {"kind": "variance_swap", "notional": spot},
        "vol swap": {"kind": "vol_swap", "notional": spot},
    }
    expiry = fair.trade_date + timedelta(days)
    return [sheet | {"name": name, "expiry": expiry} for name, sheet in sheets.items()]


def timed(call: Callable[[], Any], calls: int = 1) -> tuple[Any, float]:
    laps = []
    for _ in range(calls):
        began = time.process_time()
        result = call()
        laps.append(time.process_time() - began)
    return result, float(np.median(laps))


def fit_and_paths(fair: FairSurface, params: HestonParams) -> Times:
    process, today = heston_process(fair, params, YEAR + 1), ql.Date.from_date(fair.trade_date)
    inputs = local_vols(fair, YEAR + 1), ql.HestonModel(process), ql.MTBrownianGeneratorFactory(1)
    leverage, theirs = timed(lambda: ql.HestonSLVMCModel(*inputs, today + 365).leverageFunction())
    slv, ours = timed(lambda: fit_slv(fair, params, horizon=1), 5)
    times = {f"`fit_slv(horizon=1)`, to {slv.rmse_bp:.2f} bp, ms": (1e3 * ours, 1e3 * theirs)}

    expiry, paths = fair.trade_date + timedelta(YEAR), 32_768
    steps = len(next(refinements(slv._models.own, np.array([YEAR / 365])))) - 1
    ours = timed(lambda: slv.simulate(expiry, paths), 3)[1] / paths / steps
    uniforms = ql.UniformRandomSequenceGenerator(2 * steps, ql.UniformRandomGenerator(1))
    walk = ql.GaussianMultiPathGenerator(
        ql.HestonSLVProcess(process, leverage),
        ql.TimeGrid(YEAR / 365, steps),
        ql.GaussianRandomSequenceGenerator(uniforms),
    )
    theirs = timed(lambda: [walk.next() for _ in range(2000)])[1] / 2000 / steps
    return times | {f"A step of a path, of {steps} in a year, ns": (1e9 * ours, 1e9 * theirs)}


def barriers(params: HestonParams) -> Times:
    """On a surface that Heston has priced, where the two libraries solve the same problem.

    QuantLib's error halves with each grid, so its last two give the exact price.
    """
    fair = heston_market(params, Carry.flat(100.0, 0.04, 0.01))
    slv, model = (
        fit_slv(fair, params, horizon=1),
        ql.HestonModel(heston_process(fair, params, YEAR)),
    )
    sheets = [s for s in products(fair) if s["kind"] == "barrier" and "monitoring" not in s]
    lives = [life_of(read_sheet(sheet), slv._models.market, {}) for sheet in sheets]
    pricers: dict[str, Callable[[], Any]] = {
        "The price": lambda: [price_on_grid(life, [slv._models.own]).prices[0] for life in lives],
        "With its Greeks and range": lambda: slv.value(sheets)["price"].tolist(),
    }
    runs = {name: timed(pricer, 3) for name, pricer in pricers.items()}
    for grid in GRIDS:
        engine = ql.FdHestonBarrierEngine(model, *grid)
        name = "QuantLib, {} × {} × {}".format(*grid)
        runs[name] = timed(partial(_barrier_prices, sheets, engine))
    names = [sheet["name"] for sheet in sheets]
    prices = pd.DataFrame([run[0] for run in runs.values()], list(runs), names)
    errors = prices - (2 * prices.iloc[-1] - prices.iloc[-2])
    errors["RMS"] = (errors**2).mean(axis=1) ** 0.5
    errors["ms each"] = [1e3 * run[1] / len(sheets) for run in runs.values()]
    show("Errors of barriers", errors)
    theirs, times = np.log(errors[["RMS", "ms each"]].iloc[len(pricers) :]), {}
    for name, ours in errors.iloc[: len(pricers)].iterrows():
        # Interpolated between its grids, or that of the finest if ours is better still.
        at_our_error = np.exp(np.interp(-np.log(ours["RMS"]), -theirs["RMS"], theirs["ms each"]))
        times[f"A barrier. {name}, ms"] = ours["ms each"], at_our_error
    return times


def _barrier_prices(sheets: list[dict[str, Any]], engine: ql.PricingEngine) -> list[float]:
    return [barrier_price(sheet, engine) for sheet in sheets]


def models(fair: FairSurface, params: HestonParams) -> None:
    sheets, heston = products(fair), heston_market(params, fair.carry, fair.trade_date)
    columns = {"Heston": fit_slv(heston, params, horizon=1).value(sheets)["price"]}
    for mixing in 0, 0.5, 1:
        slv = fit_slv(fair, params, mixing, horizon=1)
        values, seconds = timed(partial(slv.value, sheets))
        columns[f"mixing {mixing}"] = values["price"]
    table = 100 / fair.spot * pd.DataFrame(columns).join(values[["std_error", "bias"]])
    table["ms"] = [1e3 * timed(partial(slv.value, sheet))[1] for sheet in sheets]
    show("The model matters", table.set_index(values["name"].rename("product")))
    ladder = [sheets[2] | {"strike": strike} for strike in fair.spot * np.linspace(0.8, 1.1, 100)]
    print(f"\nAll {len(sheets)}, with the fits for their Greeks and ranges: {seconds:.1f} s")
    print(f"{len(ladder)} barriers: {timed(partial(slv.value, ladder))[1]:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chain", type=Path)
    parser.add_argument("--rate", type=float, default=0.0375)
    arguments = parser.parse_args()
    surface = build_surface(read_chain(arguments.chain), arguments.rate)
    fair, params = fit_fair_surface(surface), calibrate(surface).params
    with threadpool_limits(1):
        times = pd.DataFrame(fit_and_paths(fair, params) | barriers(params), ["ours", "QuantLib"]).T
        show("Exotics", times.assign(**{"times as fast": times["QuantLib"] / times["ours"]}))
        models(fair, params)


if __name__ == "__main__":
    main()
