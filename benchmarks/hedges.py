"""The hedge backtest on the recorded quotes, with the prior and without.

python -m benchmarks.hedges ../shared/market
"""

import argparse
import logging
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from benchmarks.steady import surfaces
from vol_assets import Surface, calibrate, hedge_backtest
from vol_assets.studies.hedge_backtest.hedgers import HedgeDay


def _day(surface: Surface, prior: bool) -> HedgeDay:
    heston = calibrate(surface, prior=prior)
    plus = calibrate(surface, model="heston++", prior=prior, heston=heston)
    quotes = surface.trade_date, surface.quotes, surface.all_quotes
    return HedgeDay(*quotes, {"heston": heston, "heston++": plus})


def summary(days: Iterable[Surface]) -> pd.DataFrame:
    ordered = sorted(days, key=lambda surface: surface.trade_date)
    runs = {p: hedge_backtest(_day(day, p) for day in ordered).summary for p in (True, False)}
    return pd.concat(runs, names=["prior"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("market", type=Path)
    market = parser.parse_args().market
    logging.disable(logging.WARNING)
    tables = {
        "SPX": summary(surfaces(market.glob("spx_2019/*"), 0.023)),
        "SPY": summary(surfaces(market.glob("history/*"))),
    }
    tables |= {path.name: summary(surfaces(path.iterdir())) for path in market.glob("stocks/*")}
    overall = pd.concat(tables).xs(("all", "all"), level=("by", "band")).sort_index()
    for table in overall, tables["SPX"].loc[True]:
        print(table.to_string(float_format="{:.2f}".format), "\n")


if __name__ == "__main__":
    main()
