"""How closely `fit_slv` reprices the fair surfaces of recorded chains, and which it refuses.

    python -m benchmarks.leverage ../shared/market

Each chain is fitted with the prior, out to its last expiry. Its error is the RMS gap between the
two models' vols at its quotes, and the largest of those at mixings of 0, 0.5 and 1.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.steady import surfaces
from benchmarks.tables import show
from vol_assets import Surface, calibrate, fit_fair_surface, fit_slv
from vol_assets.errors import Refusal
from vol_assets.workers import Workers

_GROUPS = {  # each one's files, and the ticker of those that name none
    "SPY": (["history/*", "chains/*_spy_*"], "SPY"),
    "SPY on 2020-03-16": (["chains/*2020-03-16*"], "SPY"),
    "SPX": (["chains/*_spx_*"], "SPX"),
    "Large stocks, with earnings and dividends": (["stocks/*/*"], None),
    "Other names, most of them thin": (["names/*/*"], None),
}


def error_bp(surface: Surface) -> float:
    """NaN if any mixing is refused."""
    fair, fit = fit_fair_surface(surface), calibrate(surface, prior=True)
    quotes = surface.quotes[surface.maturity <= fair.maturities[-1]]
    # With a strike at the forward, far calls alone are not mistaken for strike over forward.
    points = (
        np.append(quotes["log_moneyness"], 0),
        np.append(quotes["maturity"], fair.maturities[0]),
    )
    try:
        vols = [fit_slv(fair, fit, mixing).implied_vol(*points) for mixing in (0, 0.5, 1)]
    except Refusal as refusal:
        print(refusal, flush=True)
        return np.nan
    return 1e4 * float(np.sqrt(np.mean((vols - fair.implied_vol(*points)) ** 2, axis=1)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("market", type=Path)
    market, rows = parser.parse_args().market, {}
    logging.disable(logging.WARNING)
    for group, (patterns, ticker) in _GROUPS.items():
        paths = [path for pattern in patterns for path in market.glob(pattern)]
        errors = pd.Series(Workers().map(error_bp, surfaces(paths, ticker=ticker), threads=True))
        counts = {"chains": len(errors), "refused": errors.isna().sum()}
        rows[group] = counts | {"nine in ten, bp": errors.quantile(0.9), "worst, bp": errors.max()}
    show("Accuracy", pd.DataFrame.from_dict(rows, orient="index").rename_axis("recorded chains"))


if __name__ == "__main__":
    main()
