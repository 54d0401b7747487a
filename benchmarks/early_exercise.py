"""How closely an American chain gives the at-the-money vols of a European one, and how fast.

python -m benchmarks.early_exercise SPY_CHAIN SPX_CHAIN FRED_RATES
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from vol_assets.market.rates import rate_on
from vol_assets.market.surface import CleaningConfig, Surface, build_surface
from vol_assets.sources.files import read_chain
from vol_assets.sources.rates import read_rates

ONE_MONTH = 30 / 365
REPEATS = 10


def atm_gaps_bp(american: Surface, european: Surface) -> pd.Series:
    """The first's at-the-money vol less the second's, on common expiries beyond a month.

    Where an expiry settles both at the open and at the close, the close is compared.
    """
    first, second = (
        surface.atm_vols().query(f"maturity > {ONE_MONTH}").groupby("expiry")["atm_vol"].last()
        for surface in (american, european)
    )
    return 1e4 * (first - second).dropna()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "american", "european", "rates":
        parser.add_argument(name, type=Path)
    paths = parser.parse_args()
    american, european = read_chain(paths.american), read_chain(paths.european)
    if american.trade_date != european.trade_date:
        parser.error(f"the chains are of {american.trade_date} and {european.trade_date}")
    found = rate_on(read_rates(paths.rates), american.trade_date)
    if found is None:
        parser.error(f"{paths.rates} has no rate for {american.trade_date}")

    reference = build_surface(european, found)
    as_european = build_surface(american, found, CleaningConfig(exercise="european"))
    surface = build_surface(american, found)
    gaps = pd.DataFrame(
        {
            "read as European": atm_gaps_bp(as_european, reference),
            "premium removed": atm_gaps_bp(surface, reference),
        }
    )
    print(f"{american.ticker} less {european.ticker} on {american.trade_date}, in bp")
    print(gaps.round(1).to_string())
    print(gaps.abs().mean().round(1).rename(lambda name: f"mean absolute, {name}").to_string())

    start = time.process_time()
    for _ in range(REPEATS):
        build_surface(american, found)
    cpu_ms = 1e3 * (time.process_time() - start) / REPEATS
    print(f"{len(american.quotes)} quotes to {len(surface.quotes)} in {cpu_ms:.0f} ms of CPU")


if __name__ == "__main__":
    main()
