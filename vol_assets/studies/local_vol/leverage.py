"""The leverage function that gives Heston's dynamics the market's prices."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from vol_assets.fair.surface import FairSurface
from vol_assets.pricing.params import HestonParams

_DEVIATIONS = np.linspace(-3.0, 2.0, 51)  # strikes, in at-the-money standard deviations
_MATURITIES = 120


class Leverage(NamedTuple):
    surface: pd.DataFrame  # maturity, deviations, log_moneyness, leverage
    rmse_bp: float  # of the model's vols against the fair surface's


def fitted_leverage(params: HestonParams, fair: FairSurface, horizon: float) -> Leverage | str:
    """L up to `horizon` years or the last quoted expiry, or else why no model can be fitted."""
    from vol_assets.exotics.model import LONGEST_HORIZON, fit_slv  # the daily job does without it

    horizon = min(horizon, fair.maturities[-1], LONGEST_HORIZON)
    try:
        slv = fit_slv(fair, params, horizon=horizon)
    except ValueError as error:
        return str(error)
    t = np.geomspace(min(1 / 365, horizon / 10), horizon, _MATURITIES)[:, None]
    k = _DEVIATIONS * fair.implied_vol(0.0, t) * np.sqrt(t)
    grid = {"maturity": t, "deviations": _DEVIATIONS, "log_moneyness": k}
    columns = {name: np.broadcast_to(a, k.shape).ravel() for name, a in grid.items()}
    return Leverage(pd.DataFrame(columns).assign(leverage=slv.leverage(k, t).ravel()), slv.rmse_bp)
