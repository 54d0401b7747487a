"""A book's gain or loss if spots and vols moved at once, with every option priced again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.book.positions import Book, BookLike, Columns
from vol_assets.book.values import Holding, Surfaces, as_frame, holdings, position_values
from vol_assets.fair.value import fair_vol, live_options, warn_of_problems
from vol_assets.pricing.inputs import finite

Sticky = Literal["strike", "delta"]

SPOT_SHOCKS = (-0.2, -0.1, -0.05, -0.02, 0.0, 0.02, 0.05, 0.1, 0.2)
VOL_SHOCKS = (-0.1, -0.05, 0.0, 0.05, 0.1)
_LOWEST_VOL = 0.01


def shock_book(
    book: BookLike,
    surfaces: Surfaces,
    spot_shocks: Sequence[float] = SPOT_SHOCKS,
    vol_shocks: Sequence[float] = VOL_SHOCKS,
    sticky: Sticky = "strike",
) -> pd.DataFrame:
    """The book's P&L in dollars, with a row for each spot shock and a column for each vol shock.

    Shocks are fractions: a spot shock of -0.05 takes 5% off every spot, and a vol shock of 0.05
    adds five points to every vol. With `sticky="strike"` each contract keeps its vol as the spot
    moves, and with `"delta"` the smile moves with the forward. A warning names any position that is
    left out, and `attrs["missing_symbols"]` lists them.
    """
    spots, vols = (
        finite("spot_shocks", spot_shocks).ravel(),
        finite("vol_shocks", vol_shocks).ravel(),
    )
    if (np.abs([*spots, *vols]) >= 1).any():
        raise ValueError("shocks are fractions between -1 and 1: give 0.05 for 5%, or for 5 points")
    if sticky not in get_args(Sticky):
        raise ValueError(f"sticky must be 'strike' or 'delta', got {sticky!r}")
    book = Book.of(book)
    held = list(holdings(book, surfaces))
    values = as_frame(position_values(book, held))
    warn_of_problems(values)
    nothing_valued = len(values) and values["problem"].notna().all()
    total = np.full((len(spots), len(vols)), np.nan if nothing_valued else 0.0)
    for holding in held:
        total += shocked_pnl(holding, spots, vols, sticky)
    grid = pd.DataFrame(total, pd.Index(spots, name="spot_shock"), pd.Index(vols, name="vol_shock"))
    grid.attrs["missing_symbols"] = values["symbol"][values["problem"].notna()].tolist()
    return grid


def scenario_rows(holding: Holding) -> Columns:
    """One ticker's standard grids, sticky-strike and sticky-delta, with a row for each cell."""
    spots, vols, kinds = np.array(SPOT_SHOCKS), np.array(VOL_SHOCKS), get_args(Sticky)
    sticky, spot, vol = (each.ravel() for each in np.meshgrid(kinds, spots, vols, indexing="ij"))
    pnl = np.ravel([shocked_pnl(holding, spots, vols, kind) for kind in kinds])
    cells = {"sticky": sticky, "spot_shock": spot, "vol_shock": vol, "pnl": pnl}
    return {"ticker": np.full(len(pnl), holding.fair.ticker, object), **cells}


def shocked_pnl(holding: Holding, spots: Floats, vols: Floats, sticky: Sticky) -> Floats:
    """One ticker's grid. No time passes, and cash dividends and rates stay as they are."""
    fair = holding.fair
    live, options = live_options(fair, holding.terms)
    price, own_vol = holding.values["price"][live], holding.values["implied_vol"][live]
    shape = (len(live), len(spots), len(vols))

    def cells(each_option: np.ndarray) -> np.ndarray:
        return np.repeat(each_option, len(spots) * len(vols))

    grid = replace(
        options,
        strike=cells(options.strike),
        maturity=cells(options.maturity),
        is_call=cells(options.is_call),
    )
    spot = np.broadcast_to(fair.spot * (1 + spots[:, None]), shape).ravel()
    vol = fair_vol(fair, grid, spot) if sticky == "delta" else cells(own_vol)
    vol = np.maximum(vol + np.broadcast_to(vols, shape).ravel(), np.minimum(vol, _LOWEST_VOL))
    gain = grid.price(spot, vol).reshape(shape) - price[:, None, None]
    on_shares = holding.shares[holding.positions["is_share"]].sum() * fair.spot * spots[:, None]
    return np.tensordot(holding.shares[live], gain, 1) + on_shares
