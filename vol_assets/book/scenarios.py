"""A book's gain or loss if spots and vols moved at once, with every option priced again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats, Ints
from vol_assets.book.positions import BookLike, Columns
from vol_assets.book.values import Holding, Surfaces, valued
from vol_assets.fair.value import fair_vol, live_options
from vol_assets.pricing.inputs import finite, one_of
from vol_assets.pricing.vanilla import Vanillas

Sticky = Literal["strike", "delta"]

SPOT_SHOCKS = (-0.2, -0.1, -0.05, -0.02, 0.0, 0.02, 0.05, 0.1, 0.2)
VOL_SHOCKS = (-0.1, -0.05, 0.0, 0.05, 0.1)
SMILE_SHOCKS = (-0.05, -0.02, 0.02, 0.05)
_SMILE_KINDS = ("skew", "term")
_LOWEST_VOL = 0.01
_DELTA_25 = 0.6745  # the strike of 25 delta, in standard deviations from the forward
_WEEK, _MONTH = 7 / 365, 30 / 365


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
    spots = pd.Index(finite("spot_shocks", spot_shocks).ravel(), name="spot_shock")
    vols = pd.Index(finite("vol_shocks", vol_shocks).ravel(), name="vol_shock")
    if (np.abs([*spots, *vols]) >= 1).any():
        raise ValueError("shocks are fractions between -1 and 1: give 0.05 for 5%, or for 5 points")
    one_of("sticky", sticky, get_args(Sticky))
    values, held = valued(book, surfaces)
    grids = (shocked_pnl(holding, spots.to_numpy(), vols.to_numpy(), sticky) for holding in held)
    return _book_grid(values, grids, spots, vols)


def shock_smiles(book: BookLike, surfaces: Surfaces) -> pd.DataFrame:
    """The book's P&L in dollars, with the rows `skew` and `term`, and a column for each size.

    A skew shock adds its size to the vol of each 25-delta call less that of the put. A term shock
    adds its size to the 30-day vol, and nothing to that of one year.
    """
    values, held = valued(book, surfaces)
    axes = pd.Index(_SMILE_KINDS, name="shock"), pd.Index(SMILE_SHOCKS, name="size")
    return _book_grid(values, map(_smile_pnl, held), *axes)


def _book_grid(values: pd.DataFrame, grids: Iterable[Floats], *axes: pd.Index) -> pd.DataFrame:
    """The sum of the tickers' grids, or NaN if none of the positions has a value."""
    missing = values["symbol"][values["problem"].notna()].tolist()
    grid = pd.DataFrame(sum(grids, np.nan if 0 < len(missing) == len(values) else 0.0), *axes)
    grid.attrs["missing_symbols"] = missing
    return grid


def _rows(holding: Holding, pnl: ArrayLike, **axes: Sequence) -> Columns:
    """A row for each cell of one ticker's grid."""
    cells = (each.ravel() for each in np.meshgrid(*axes.values(), indexing="ij"))
    ticker = np.full(np.size(pnl), holding.fair.ticker, object)
    return {"ticker": ticker, **dict(zip(axes, cells, strict=True)), "pnl": np.ravel(pnl)}


def smile_rows(holding: Holding) -> Columns:
    return _rows(holding, _smile_pnl(holding), shock=_SMILE_KINDS, size=SMILE_SHOCKS)


def _smile_pnl(holding: Holding) -> Floats:
    def shocked(options: Vanillas, spot: Floats, vol: Floats, case: Ints) -> Floats:
        z = np.log(options.strike / options.forward(spot)) / (vol * np.sqrt(options.maturity))
        skew = 0.5 * np.clip(z / _DELTA_25, -2, 2)
        term = (np.maximum(options.maturity, _WEEK) ** -0.5 - 1) / (_MONTH**-0.5 - 1)
        is_term, size = np.divmod(case, len(SMILE_SHOCKS))
        return _shifted(vol, np.take(SMILE_SHOCKS, size) * np.where(is_term, term, skew))

    return repriced(holding, np.zeros(2 * len(SMILE_SHOCKS)), shocked).reshape(2, -1)


def scenario_rows(holding: Holding) -> Columns:
    """One ticker's standard grids, sticky-strike and sticky-delta, with a row for each cell."""
    spots, vols, kinds = np.array(SPOT_SHOCKS), np.array(VOL_SHOCKS), get_args(Sticky)
    pnl = [shocked_pnl(holding, spots, vols, kind) for kind in kinds]
    return _rows(holding, pnl, sticky=kinds, spot_shock=SPOT_SHOCKS, vol_shock=VOL_SHOCKS)


def shocked_pnl(holding: Holding, spots: Floats, vols: Floats, sticky: Sticky) -> Floats:
    """One ticker's grid. No time passes, and cash dividends and rates stay as they are."""

    def shocked(options: Vanillas, spot: Floats, vol: Floats, case: Ints) -> Floats:
        vol = fair_vol(holding.fair, options, spot) if sticky == "delta" else vol
        return _shifted(vol, vols[case % len(vols)])

    return repriced(holding, spots.repeat(len(vols)), shocked).reshape(len(spots), len(vols))


def _shifted(vol: Floats, shift: Floats) -> Floats:
    return np.maximum(vol + shift, np.minimum(vol, _LOWEST_VOL))


def repriced(
    holding: Holding, returns: Floats, shocked: Callable[[Vanillas, Floats, Floats, Ints], Floats]
) -> Floats:
    """The P&L in each case, given by the spot's return in it.

    `shocked` gets every option in every case, with its spot, its vol today and the case's number,
    and gives its vol in that case.
    """
    fair, n = holding.fair, len(returns)
    live, options = live_options(fair, holding.terms)
    price, vol = holding.values["price"][live], holding.values["implied_vol"][live]
    terms = {name: getattr(options, name).repeat(n) for name in ("strike", "maturity", "is_call")}
    grid, case = replace(options, **terms), np.tile(np.arange(n), len(live))
    spot = fair.spot * (1 + returns[case])
    gain = grid.price(spot, shocked(grid, spot, vol.repeat(n), case)).reshape(len(live), n)
    shares = holding.shares[holding.positions["is_share"] & holding.terms.sound].sum()
    return holding.shares[live] @ (gain - price[:, None]) + shares * fair.spot * returns
