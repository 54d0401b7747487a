"""A day's quotes with each fit's vols at them, and the fair surface's densities."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from vol_assets.arrays import Floats
from vol_assets.pricing.displacement import Displacement
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import PARAM_NAMES, HestonParams
from vol_assets.report.dashboard.packing import pack, pack_table
from vol_assets.report.dashboard.selection import QuotedDay

_DENSITY_POINTS = 81


def packed_smiles(day: QuotedDay) -> dict[str, Any]:
    """Bids, asks and fits are held as offsets from the mid, for which two bytes are enough."""
    names = "log_moneyness", "maturity", "implied_vol", "bid_vol", "ask_vol"
    k, maturity, mid, bid, ask = (day.quotes[name].to_numpy() for name in names)
    starts = np.flatnonzero((np.diff(maturity, prepend=0) > 0) | (np.diff(k, prepend=0) < 0))
    ends = np.append(starts[1:], len(k))
    expiries = day.quotes.select(["expiry", "root", "maturity", "forward"]).take(starts)

    vols, columns = {"bid": bid, "ask": ask}, {"start": starts, "end": ends}
    points = np.append(k, np.zeros(len(starts))), np.append(maturity, maturity[starts])
    for name, implied_vol in _fits(day).items():
        vols[name], columns[f"atm_{name}"] = np.split(implied_vol(*points), [len(k)])
    for name, values in columns.items():
        expiries = expiries.append_column(name, pa.array(values))

    packed = {
        "expiries": pack_table(expiries),
        "k": pack(k),
        "vol": pack(mid),
        "offsets": {name: pack(values - mid, "f2") for name, values in vols.items()},
    }
    if day.fair is not None:
        grid = np.linspace(k[starts], k[ends - 1], _DENSITY_POINTS, axis=1)
        strikes = expiries["forward"].to_numpy()[:, None] * np.exp(grid)
        packed["density"] = pack(day.fair.density(grid, maturity[starts, None]) / strikes)
    return packed


def _fits(day: QuotedDay) -> dict[str, Callable[[Floats, Floats], Floats]]:
    """The implied vols of each fit that the day has, by the fit's name in the page."""
    mark = day.mark

    def params(prefix: str) -> HestonParams:
        return HestonParams(*(mark[prefix + name] for name in PARAM_NAMES))

    fits: dict[str, Callable[..., Floats]] = {"heston": partial(heston_implied_vol, params(""))}
    if mark["displacement"] is not None:
        phi = Displacement(mark["maturities"], mark["displacement"])
        fits["heston_pp"] = partial(heston_implied_vol, params("pp_"), displacement=phi)
    if day.fair is not None:
        fits["fair"] = day.fair.implied_vol
    return fits
