"""The fair surface of one ticker and day."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.fair.distribution import Distribution, Readings
from vol_assets.fair.value import value_symbols
from vol_assets.market.carry import DatedCarry
from vol_assets.market.tables import LazyFrame
from vol_assets.pricing.black import intrinsic_value
from vol_assets.pricing.inputs import flat, log_moneyness_array, positive

if TYPE_CHECKING:
    import plotly.graph_objects as go


@dataclass(frozen=True, eq=False, repr=False)
class FairSurface:
    """European prices that follow the market's quotes and are free of arbitrage.

    `log_moneyness` is ln(strike / forward), `maturity` is in years and above 0, and arrays
    broadcast. `rmse_bp` and `inside_spread` are measured on the quotes that Heston is fitted to,
    and `inside_spread_all` on a cleaned surface's `all_quotes`.
    """

    ticker: str
    trade_date: date
    american: bool
    rmse_bp: float
    inside_spread: float
    inside_spread_all: float
    n_quotes: int
    carry: DatedCarry
    distribution: Distribution
    unfitted: tuple[float, ...] = ()  # the maturities of listed expiries that it could not fit
    # Those that it was fitted to. A stored surface has none.
    quotes: LazyFrame = LazyFrame(None)  # noqa: RUF009 (a descriptor)

    @property
    def spot(self) -> float:
        return self.carry.spot

    @property
    def maturities(self) -> Floats:
        """The quoted expiries. Before the first and after the last, the surface is extrapolated."""
        return self.distribution.maturities

    def forward(self, maturity: ArrayLike) -> Floats:
        return self.carry.forward(positive("maturity", maturity))

    def discount(self, maturity: ArrayLike) -> Floats:
        return self.carry.discount(positive("maturity", maturity))

    def implied_vol(self, log_moneyness: ArrayLike, maturity: ArrayLike) -> Floats:
        """Black's vol of the European option."""
        k, t, shape = _flatten(log_moneyness_array(log_moneyness), maturity)
        return (self.distribution.total_vol(k, t) / np.sqrt(t)).reshape(shape)[()]

    def density(self, log_moneyness: ArrayLike, maturity: ArrayLike) -> Floats:
        """The risk-neutral density of ln(price / forward). Over the strike, it is the price's."""
        return self._at(log_moneyness_array(log_moneyness), maturity).density

    def local_vol(self, log_moneyness: ArrayLike, maturity: ArrayLike) -> Floats:
        """Dupire's local vol. At a quoted expiry it is that of the period which ends there."""
        variance = self._at(log_moneyness_array(log_moneyness), maturity).local_variance
        return np.sqrt(np.maximum(variance, 0.0))

    def european_price(self, strike: ArrayLike, maturity: ArrayLike, is_call: ArrayLike) -> Floats:
        """The discounted price of a European option, per share."""
        forward = self.forward(maturity)
        k = np.log(positive("strike", strike) / forward)
        time_value = forward * np.exp(self._at(k, maturity).log_price)
        return self.discount(maturity) * (time_value + intrinsic_value(forward, strike, is_call))

    def value(self, symbols: str | Iterable[str]) -> pd.DataFrame:
        """Price, implied vol and Greeks of listed contracts: a row for each symbol, in order."""
        return value_symbols(self, symbols)

    def plot(self) -> "go.Figure":
        """The smile of each quoted expiry, against the quotes if it has them."""
        from vol_assets.plots import smiles_figure

        points = self.quotes
        if points is None:
            deviations, t = map(np.ravel, np.meshgrid(np.linspace(-3, 2, 51), self.maturities))
            k = deviations * self.implied_vol(0, t) * np.sqrt(t)
            points = pd.DataFrame({"log_moneyness": k, "maturity": t})
        vol = self.implied_vol(points["log_moneyness"], points["maturity"])
        return smiles_figure(points.assign(fitted=vol), repr(self).strip("<>"))

    def __repr__(self) -> str:
        return (
            f"<FairSurface {self.ticker} on {self.trade_date}: {len(self.maturities)} expiries, "
            f"{self.n_quotes:,} quotes, {self.inside_spread:.1%} inside the spread>"
        )

    def _at(self, k: Floats, maturity: ArrayLike) -> Readings:
        k, t, shape = _flatten(k, maturity)
        return Readings(*(values.reshape(shape)[()] for values in self.distribution.at(k, t)))


def _flatten(k: Floats, maturity: ArrayLike) -> tuple[Floats, Floats, tuple[int, ...]]:
    t = positive("maturity", maturity)
    shape = np.broadcast_shapes(np.shape(k), t.shape)
    return flat(k, shape), flat(t, shape), shape
