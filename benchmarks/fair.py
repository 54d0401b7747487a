"""Time the fair surface beside QuantLib's Andreasen-Huge interpolation, and score it.

    python -m benchmarks.fair CHAIN [CHAIN ...] [--rates FILE] [--ticker NAME]

Every chain gets a row of accuracy. The first is also timed on one thread: beside QuantLib, and
with fewer and more expiries. Times are medians of CPU time.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import QuantLib as ql
from threadpoolctl import threadpool_limits

from benchmarks.tables import show
from vol_assets import Surface, build_surface, rate_on, read_chain, read_rates
from vol_assets.fair.fit import fit_distribution, fit_fair_surface, score

ROUNDS = 3
RATE = 0.04  # where no file of rates is given


def left_out_share(surface: Surface) -> float:
    """The share inside their spread of Heston's quotes, among a third left out of the fit."""
    quotes = surface.all_quotes
    left_out = quotes.groupby("maturity").cumcount() % 3 == 1
    unseen = quotes[left_out].merge(surface.quotes[["maturity", "strike"]])
    return float(score(fit_distribution(quotes[~left_out]), unseen)[1].mean())


def andreasen_huge(quotes: pd.DataFrame) -> tuple[float, float]:
    """The seconds to fit every fifth quote, linear on calls and puts, and the RMSE on all in bp."""
    today = ql.Settings.instance().evaluationDate = ql.Date(1, 1, 2025)
    days = np.round(365 * quotes["maturity"].to_numpy()).astype(int).tolist()
    strikes, vols = np.exp(quotes["log_moneyness"]).tolist(), quotes["implied_vol"].tolist()
    options = ql.CalibrationSet()
    for day, strike, vol in list(zip(days, strikes, vols, strict=True))[::5]:
        payoff = ql.PlainVanillaPayoff(ql.Option.Call if strike >= 1 else ql.Option.Put, strike)
        option = ql.VanillaOption(payoff, ql.EuropeanExercise(today + day))
        options.push_back((option, ql.SimpleQuote(vol)))
    no_carry = ql.YieldTermStructureHandle(ql.FlatForward(today, 0.0, ql.Actual365Fixed()))
    kind, spot = ql.AndreasenHugeVolatilityInterpl, ql.QuoteHandle(ql.SimpleQuote(1.0))
    began = time.process_time()
    fit = kind(options, spot, no_carry, no_carry, kind.Linear, kind.CallPut)
    fit.calibrationError()
    seconds = time.process_time() - began
    smiles = ql.AndreasenHugeVolatilityAdapter(fit)
    found = [smiles.blackVol(d / 365, k, True) for d, k in zip(days, strikes, strict=True)]
    return seconds, float(1e4 * np.sqrt(np.mean((np.array(found) - vols) ** 2)))


def _seconds(call: Callable[[], object], calls: int = 7) -> float:
    laps = []
    for _ in range(calls):
        began = time.process_time()
        call()
        laps.append(time.process_time() - began)
    return float(np.median(laps))


def _beside_quantlib(surface: Surface) -> None:
    fit = partial(fit_fair_surface, surface)
    rounds = np.array([(*andreasen_huge(surface.quotes), _seconds(fit)) for _ in range(ROUNDS)])
    theirs, their_bp, ours = np.median(rounds, axis=0)
    ratio = np.median(rounds[:, 0] / rounds[:, 2])
    rows = {
        "QuantLib's Andreasen-Huge": [len(surface.quotes[::5]), 1e3 * theirs, their_bp, 1.0],
        "`fit_fair_surface`": [len(surface.all_quotes), 1e3 * ours, fit().rmse_bp, ratio],
    }
    columns = ["quotes", "ms", "RMSE, bp", "× QuantLib"]
    show("The fair surface", pd.DataFrame(rows, columns).T)


def _by_expiries(quotes: pd.DataFrame) -> None:
    """Fewer expiries are every few of the chain's. More are its own smiles, again and later."""
    number = quotes.groupby("maturity").ngroup()
    cases = [quotes[number % step == 0] for step in (8, 4, 2, 1)]
    for copies in 2, 4, 8:
        t = quotes["maturity"]
        cases.append(pd.concat([quotes.assign(maturity=t * (1 + n / 200)) for n in range(copies)]))
    for case in cases:
        count, seconds = case["maturity"].nunique(), _seconds(partial(fit_distribution, case), 3)
        print(f"{count:4} expiries: {1e3 * seconds:6.1f} ms, {1e3 * seconds / count:.2f} ms each")


def _accuracy(surface: Surface) -> dict[str, object]:
    fair = fit_fair_surface(surface)
    return {
        "quotes": len(surface.quotes),
        "rmse_bp": fair.rmse_bp,
        "inside_%": 100 * fair.inside_spread,
        "left_out_%": 100 * left_out_share(surface),
        "all_quotes": fair.n_quotes,
        "all_inside_%": 100 * fair.inside_spread_all,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chains", type=Path, nargs="+")
    parser.add_argument("--rates", type=Path)
    parser.add_argument("--ticker", help="of files that name none")
    arguments = parser.parse_args()
    rates = read_rates(arguments.rates) if arguments.rates else None
    surfaces = {}
    for path in arguments.chains:
        chain = read_chain(path, ticker=arguments.ticker)
        rate = None if rates is None else rate_on(rates, chain.trade_date)
        surfaces[path.name] = build_surface(chain, rate or RATE)
    with threadpool_limits(1):
        table = pd.DataFrame.from_dict({n: _accuracy(s) for n, s in surfaces.items()}, "index")
        print(table.round(2).to_string())
        first = next(iter(surfaces.values()))
        _beside_quantlib(first)
        _by_expiries(first.all_quotes)


if __name__ == "__main__":
    main()
