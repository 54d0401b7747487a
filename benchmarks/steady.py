"""How steady real fits are, with the prior and without, and whether their events are the earnings.

    python -m benchmarks.steady ../shared/market

The folder holds `stocks`, with a folder of days for each, and `names`, `history` and `spx_2019`.
Plain least squares stands for release 0.2.0, whose fits it gives.
"""

import argparse
import logging
import time
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vol_assets import (
    ChainError,
    Fit,
    Surface,
    build_surface,
    calibrate,
    implied_events,
    read_chain,
)
from vol_assets.calibration.fit import load_kernels
from vol_assets.calibration.quotes import MIN_QUOTES
from vol_assets.market.demo import DEMO_RATE, simulate_market

RATE = 0.0375
# The first trading day whose close follows each report, read from the gap in which the recorded
# at-the-money vols step up and the day on which they fall. These are model-labelled.
EARNINGS = {
    "ABBV": date(2026, 7, 31),
    "AMZN": date(2026, 7, 31),
    "JNJ": date(2026, 7, 15),
    "META": date(2026, 7, 30),
    "MSFT": date(2026, 7, 30),
    "NVDA": date(2026, 8, 27),
    "ORCL": date(2026, 6, 11),
    "V": date(2026, 7, 29),
    "XOM": date(2026, 7, 31),
}


def surfaces(
    paths: Iterable[Path], rate: float = RATE, ticker: str | None = None
) -> Iterator[Surface]:
    """Those that can be fitted, once for each ticker and day."""
    seen = set()
    for path in sorted(paths):
        try:
            surface = build_surface(read_chain(path, ticker=ticker), rate)
        except ChainError:
            continue
        if len(surface.quotes) >= MIN_QUOTES and (surface.ticker, surface.trade_date) not in seen:
            seen.add((surface.ticker, surface.trade_date))
            yield surface


def _row(fit: Fit, seconds: float) -> dict[str, Any]:
    return fit.to_row() | {
        "fit": fit,
        "ms": 1e3 * seconds,
        "on a bound": bool(fit.active_bounds),
        "network": fit.engine == "surrogate",
    }


def fit_table(days: Iterable[Surface]) -> pd.DataFrame:
    """A row for each surface, model and prior. `jump`: κ, θ or ξ doubled or halved overnight."""
    rows = []
    for surface in days:
        for prior in False, True:
            began = time.process_time()
            heston = calibrate(surface, prior=prior)
            between = time.process_time()
            plus = calibrate(surface, model="heston++", prior=prior, heston=heston)
            timed = (heston, between - began), (plus, time.process_time() - between)
            rows += [
                _row(*x) | {"ticker": surface.ticker, "day": surface.trade_date} for x in timed
            ]
    table = pd.DataFrame(rows).sort_values("day")
    logs = np.log(table[["kappa", "theta", "xi"]])
    moves = logs.groupby([table["ticker"], table["model"], table["prior"]]).diff().abs().max(axis=1)
    return table.assign(jump=(moves > np.log(2)).astype(float).where(moves.notna()))


def shares(table: pd.DataFrame) -> pd.DataFrame:
    """`inside_spread` is the mean over the fits, and `of all quotes` weighs each by its size."""
    groups = table.assign(inside=table["inside_spread"] * table["n_quotes"]).groupby(
        ["model", "prior"]
    )
    means = groups[["on a bound", "jump", "network", "inside_spread", "ms"]].mean()
    return means.assign(**{"of all quotes": groups["inside"].sum() / groups["n_quotes"].sum()})


def earnings_found(table: pd.DataFrame, stated: bool) -> pd.DataFrame:
    """In the three weeks before it, is the report the first event? And is it gone the day after?"""
    rows = []
    for row in table[table["prior"] & (table["model"] == "heston++")].itertuples():
        after = EARNINGS.get(row.ticker, date.min)
        if timedelta(0) <= after - row.day <= timedelta(weeks=3):
            # A morning's report on that day and one on the evening before lie in the same gap.
            events = implied_events(
                row.fit, pd.Timestamp(after).replace(hour=7) if stated else None
            )
            holds = list((events["after_date"] <= after) & (after <= events["by_expiry"]))
            coming = row.day < after
            rows.append(
                (row.ticker, coming, coming and holds[:1] == [True], not coming and any(holds))
            )
    columns = ["ticker", "days before", "first on", "still listed after"]
    return pd.DataFrame(rows, columns=columns).groupby("ticker").sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("market", type=Path)
    market = parser.parse_args().market
    logging.disable(logging.WARNING)
    pd.set_option("display.float_format", "{:.3f}".format, "display.width", 120)
    pd.set_option("display.max_columns", None)
    load_kernels()

    stocks = fit_table(surfaces(market.glob("stocks/*/*")))
    print(f"stocks, {len(stocks) // 4} days\n{shares(stocks)}\n")
    print(stocks.pivot_table("inside_spread", "ticker", ["model", "prior"]), "\n")
    for stated in False, True:
        print(
            f"earnings, {'stated' if stated else 'not stated'}\n{earnings_found(stocks, stated)}\n"
        )
    for folder in sorted(market.glob("names/*")):
        names = fit_table(surfaces(folder.iterdir()))
        print(f"{len(names) // 4} names of {folder.name}\n{shares(names).drop(columns='jump')}\n")

    days = [*surfaces(market.glob("history/*")), *surfaces(market.glob("spx_2019/*"), 0.023)]
    index = fit_table(days)
    rmse = index.pivot(index=["model", "ticker", "day"], columns="prior", values="rmse_bp")
    print(f"SPY and SPX, {len(days)} days\n{shares(index)}\nRMSE over the best fit's")
    print((rmse[True] / rmse[False]).groupby(["model", "ticker"]).agg(["median", "max"]), "\n")

    for noise_bp in 10, 50:
        chains = (day.chain() for day in simulate_market(quote_noise_bp=noise_bp))
        fits = (
            calibrate(build_surface(c, DEMO_RATE), model="heston++", prior=True) for c in chains
        )
        quiet = np.mean([implied_events(fit).empty for fit in fits])
        print(f"The demo with {noise_bp} bp of noise lists no event on {quiet:.0%} of days")


if __name__ == "__main__":
    main()
