"""Heston's dynamics with the fair surface's prices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.calibration.result import Fit
from vol_assets.exotics.fit import implied_vols
from vol_assets.exotics.market import INSTANT, Market
from vol_assets.exotics.paths import simulate
from vol_assets.exotics.value import LONGEST_HORIZON, Models, value_sheets
from vol_assets.fair.surface import FairSurface
from vol_assets.market.calendar import DateLike, trading_day_on_or_before
from vol_assets.pricing.inputs import flat, log_moneyness_array
from vol_assets.pricing.params import HestonParams

_MOST_SPOTS = 250_000_000  # that one simulation returns, which is 2 GB


def fit_slv(
    fair: FairSurface, fit: Fit | HestonParams, mixing: float = 1.0, horizon: float | None = None
) -> "Slv":
    """Fit the leverage function, up to `horizon` years or the last quoted expiry.

    `mixing` scales Heston's ξ: 0 is local vol. A `ValueError` says why no model could be trusted.
    """
    if not isinstance(fair, FairSurface):
        raise TypeError(f"fair is a {type(fair).__name__}: pass the result of fit_fair_surface")
    if not isinstance(fit, Fit | HestonParams):
        raise TypeError(f"fit is a {type(fit).__name__}: pass the result of calibrate")
    if isinstance(fit, Fit) and fit.model != "heston":
        raise ValueError(f"fit is of {fit.model}, and the leverage function goes with plain Heston")
    if not 0 <= mixing <= 1:
        raise ValueError(f"mixing must be from 0 to 1, not {mixing}")
    horizon = min(Market(fair).last_close, LONGEST_HORIZON) if horizon is None else horizon
    if not 1e-5 < horizon <= LONGEST_HORIZON:
        raise ValueError(
            f"horizon is in years, above 0 and up to {LONGEST_HORIZON:g}, not {horizon}"
        )
    params = fit.params if isinstance(fit, Fit) else fit
    models = Models(fair, params, float(mixing), float(horizon))
    rmse_bp = models.fit(models.mixing, models.horizon)[1]
    return Slv(fair, params, models.mixing, models.horizon, rmse_bp, models)


@dataclass(frozen=True, eq=False, repr=False)
class Slv:
    """A stochastic-local vol model: dX/X = L(X, t)·√v·dW, where X is the spot over its forward.

    `log_moneyness` is ln(price / forward), `maturity` is in years, and arrays broadcast.
    """

    fair: FairSurface
    params: HestonParams  # as they were fitted: the model's ξ is theirs times `mixing`
    mixing: float
    horizon: float
    rmse_bp: float  # of `implied_vol` against the fair surface, weighted by probability
    _models: Models = field(repr=False)

    def leverage(self, log_moneyness: ArrayLike, maturity: ArrayLike) -> Floats:
        """L. It is 1 wherever Heston already has the market's prices."""
        model, (k, t, shape) = self._models.own, self._points(log_moneyness, maturity)
        times, nodes = model.mesh.times, model.mesh.k
        step = np.searchsorted(times, t - INSTANT).clip(1, len(times) - 1) - 1
        place = np.interp(k, nodes, np.arange(len(nodes)))
        left = np.minimum(place.astype(int), len(nodes) - 2)
        below, above = model.accrued[step, left], model.accrued[step, left + 1]
        variance = (below + (place - left) * (above - below)) / np.diff(times)[step]
        return np.sqrt(variance / model.variance.mean(t)).reshape(shape)[()]

    def implied_vol(self, log_moneyness: ArrayLike, maturity: ArrayLike) -> Floats:
        """Black's vol of the model's own price for the European option."""
        k, t, shape = self._points(log_moneyness, maturity)
        return implied_vols(self._models.own, k, t).reshape(shape)[()]

    def simulate(self, dates: Iterable[DateLike] | DateLike, n_paths: int, seed: int = 0) -> Floats:
        """The closes of `dates` in dollars, shaped (path, date)."""
        t = self._maturities(dates)
        if not 1 <= n_paths <= _MOST_SPOTS / max(len(t), 1):
            raise ValueError(
                f"{n_paths:,} paths of {len(t):,} dates: ask for 1 to {_MOST_SPOTS:,} closes"
            )
        model, spots = self._models.own, np.full((len(t), int(n_paths)), self.fair.spot)
        if len(ahead := np.flatnonzero(t > INSTANT)):
            stops, order = np.unique(t[ahead], return_inverse=True)
            x = simulate(model, stops, spots.shape[1], seed)
            for row, stop, forward in zip(
                ahead, order, model.market.forward(t[ahead]), strict=True
            ):
                np.multiply(x[stop], forward, out=spots[row])
        return spots.T

    def discount(self, date: DateLike) -> float:
        """Today's value of a dollar that is paid at the close of `date`."""
        return float(self.fair.carry.discount(self._maturities(date))[0])

    def value(
        self,
        sheets: Iterable[Mapping[str, Any]] | Mapping[str, Any] | pd.DataFrame,
        closes: Mapping[Any, float] | pd.Series | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """A row for each term sheet, in order. One that can't be valued has NaN and a `problem`.

        `closes` are the share's past closes by date, for the products that have begun.
        """
        if isinstance(sheets, pd.DataFrame):
            sheets = [terms.dropna().to_dict() for _, terms in sheets.iterrows()]
        listed = [sheets] if isinstance(sheets, Mapping) else list(sheets)
        return value_sheets(self._models, listed, {} if closes is None else dict(closes), seed)

    def __repr__(self) -> str:
        return (
            f"<Slv {self.fair.ticker} on {self.fair.trade_date}: mixing {self.mixing:g}, "
            f"{self.horizon:.2f} years, {self.rmse_bp:.2f} bp from the fair surface>"
        )

    def _points(self, k: ArrayLike, t: ArrayLike) -> tuple[Floats, Floats, tuple[int, ...]]:
        k, t = log_moneyness_array(k), np.asarray(t, dtype=float)
        if not ((t >= 0) & (t <= self.horizon + INSTANT)).all():
            raise ValueError(f"maturity must be from 0 to the horizon, {self.horizon:g} years")
        shape = np.broadcast_shapes(k.shape, t.shape)
        return flat(k, shape), flat(t, shape), shape

    def _maturities(self, dates: Iterable[DateLike] | DateLike) -> Floats:
        listed = dates if isinstance(dates, Iterable) and not isinstance(dates, str) else [dates]
        days = [trading_day_on_or_before(day) for day in listed]
        t = Market(self.fair).maturities(days)
        if (t < -INSTANT).any():
            raise ValueError(f"the close of {min(days)} is before the quotes")
        if (t > self.horizon + INSTANT).any():
            raise ValueError(f"{max(days)} is {self._models.too_far(t.max())}")
        return t
