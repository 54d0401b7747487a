"""Score the fair surfaces of many tickers on their raw chains' own liquid contracts.

    python -m benchmarks.names FOLDER [FOLDER ...] [--rate 0.0375] [--dividends FILE]

Each folder holds a chain for each ticker, named by it. A ticker is scored if it has 20 liquid
contracts, and all of a refused chain's count as outside. A third of the tickers, chosen by a hash,
is reported apart: hold those back when tuning. FILE has the columns ticker, ex_date and
amount, and is cut at each chain's day.
"""

import argparse
import logging
import time
import zlib
from pathlib import Path

import pandas as pd

from vol_assets import Chain, ChainError, build_surface, fit_fair_surface, read_chain
from vol_assets.fair.score import LEAST_CONTRACTS, is_inside, liquid_contracts
from vol_assets.market.chain import Rows

GOOD, BAD = 0.95, 0.8  # shares of a ticker's contracts that are inside
WRONG_SPOT = 0.03


def score_name(chain: Chain, rate: float, paid: pd.DataFrame | None = None) -> dict[str, object]:
    rows = Rows.of(chain)
    liquid = liquid_contracts(chain, rows, chain.spot or float("nan"))
    row: dict[str, object] = {"ticker": chain.ticker, "contracts": len(liquid), "inside": 0.0}
    if paid is not None:
        paid = paid[paid["ex_date"] <= str(chain.trade_date)]
    try:
        began = time.process_time()
        surface = build_surface(chain, rate, dividends=paid)
        row["ms"] = 1e3 * (time.process_time() - began)
        fair = fit_fair_surface(surface)
    except ChainError as error:
        return row | {"refusal": str(error)}
    return row | {
        "inside": is_inside(fair, rows, liquid).mean() if len(liquid) else 0.0,
        "spot_gap": fair.spot / chain.spot - 1 if chain.spot else 0.0,
        "dividends": len(surface.dividends),
    }


def summary(names: pd.DataFrame) -> dict[str, float]:
    scored = names[names["contracts"] >= LEAST_CONTRACTS]
    return {
        "chains": len(names),
        "surfaces": names["spot_gap"].count(),
        "scored": len(scored),
        "% with 95% inside": 100 * (scored["inside"] >= GOOD).mean(),
        "refused or under 80%": (scored["inside"] < BAD).sum(),
        "spot 3% off": (names["spot_gap"].abs() > WRONG_SPOT).sum(),
        "median ms": names["ms"].median(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--rate", type=float, default=0.0375)
    parser.add_argument("--dividends", type=Path)
    arguments = parser.parse_args()
    paid = pd.read_csv(arguments.dividends) if arguments.dividends else None
    logging.disable(logging.WARNING)
    for folder in arguments.folders:
        chains = (
            read_chain(path, ticker=path.name.split(".")[0]) for path in sorted(folder.iterdir())
        )
        names = pd.DataFrame([score_name(chain, arguments.rate, paid) for chain in chains])
        held_back = names["ticker"].map(lambda ticker: zlib.crc32(ticker.encode()) % 3 == 0)
        parts = {"all": names, "held back": names[held_back], "the rest": names[~held_back]}
        table = pd.DataFrame({name: summary(part) for name, part in parts.items()})
        print(f"\n{folder.name}\n{table.round(1).to_string()}")
        poor = (names["contracts"] >= LEAST_CONTRACTS) & (names["inside"] < GOOD)
        poor |= names["spot_gap"].abs() > WRONG_SPOT
        print(names.loc[poor, ["ticker", "contracts", "inside", "spot_gap"]].round(3).to_string())


if __name__ == "__main__":
    main()
