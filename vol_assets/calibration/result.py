"""What a fit reports."""

import math
from dataclasses import InitVar, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vol_assets.arrays import Bools, Floats
from vol_assets.calibration.engines import Point, Problem, evaluate
from vol_assets.calibration.errors import standard_errors
from vol_assets.calibration.quotes import Market
from vol_assets.pricing.displacement import Displacement
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import HestonParams, Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class Residuals:
    """A fit's quotes, priced exactly when they are first needed."""

    market: Market
    problem: Problem
    x: Floats
    priced: Point | None = None  # by the exact pricer, if the fit has already done so

    @cached_property
    def point(self) -> Point:
        if self.priced and len(self.priced.rows) > 1:  # the solver's last step may skip derivatives
            return self.priced
        return evaluate(self.problem, self.market.quotes, self.x, True)

    @cached_property
    def inside(self) -> Bools | None:
        """Whether each model vol is within its bid and ask. A side with no vol sets no limit."""
        columns, vol = self.market.columns, self.point.rows[0]
        if "bid_vol" not in columns:
            return None
        return ~((vol < columns["bid_vol"]) | (vol > columns["ask_vol"]))

    @cached_property
    def by_expiry(self) -> dict[str, NDArray[Any]]:
        """The columns of `Fit.expiry_errors`."""
        quotes, columns = self.market
        error = (self.point.rows[0] - quotes.vol) * 1e4
        inside = np.full(len(error), np.nan) if self.inside is None else self.inside * 1.0
        firsts, sizes = quotes.starts[:-1], np.diff(quotes.starts)
        expiry = {"expiry": columns["expiry"][firsts]} if "expiry" in columns else {}
        return expiry | {
            "maturity": quotes.maturities,
            "n_quotes": sizes,
            "rmse_bp": np.sqrt(np.add.reduceat(error**2, firsts) / sizes),
            "bias_bp": np.add.reduceat(error, firsts) / sizes,
            "inside_spread": np.add.reduceat(inside, firsts) / sizes,
        }


def _on_first_use(function: Any) -> Any:
    """A field of a dataclass that is computed when it is first read."""
    return field(init=False, default=cached_property(function))


def _std_errors(fit: "Fit") -> dict[str, float]:
    return standard_errors(fit.residuals.problem, fit.residuals.market.quotes, fit.residuals.point)


def _unidentified(fit: "Fit") -> tuple[str, ...]:
    return tuple(name for name, error in fit.std_errors.items() if error == math.inf)


@dataclass(frozen=True, kw_only=True)
class Fit:
    """The result of `calibrate`."""

    params: HestonParams
    rmse_bp: float  # weighted where weights were given; the exact pricer's figure if `audited`
    engine: str  # the one that produced `params`
    requested_engine: str
    n_quotes: int
    converged: bool
    stop_reason: str
    evaluations: int  # of every quote, by either engine, after the rough trials
    active_bounds: tuple[str, ...]  # parameters that ended on a bound, and "feller" if that binds
    std_errors: dict[str, float] = _on_first_use(_std_errors)  # noqa: RUF009 (a field)
    unidentified: tuple[str, ...] = _on_first_use(_unidentified)  # not pinned down by the quotes
    audited: bool
    audit_gap_bp: float | None = None  # largest |surrogate − exact| over the quotes
    fallback_reason: str | None = None  # why the exact engine took over from the surrogate
    model: Model = "heston"
    knots: tuple[float, ...] = ()  # the maturities between which φ is linear
    phi: tuple[float, ...] = ()  # φ at each of them
    details: InitVar[Residuals | None] = None

    def __post_init__(self, details: Residuals | None) -> None:
        object.__setattr__(self, "details", details)

    @property
    def residuals(self) -> Residuals:
        found: Residuals = vars(self)["details"]
        return found

    @property
    def displacement(self) -> Displacement:
        """φ as a function of maturity: a total variance, which is 0 for Heston."""
        return Displacement(self.knots, self.phi)

    def implied_vol(self, log_moneyness: ArrayLike, maturity: ArrayLike) -> Floats:
        """The fitted model's vols, from the exact pricer. Arrays broadcast."""
        displacement = self.displacement if self.knots else None
        return heston_implied_vol(self.params, log_moneyness, maturity, displacement=displacement)

    @property
    def inside_spread(self) -> float | None:
        """The share of quotes whose model vol is within bid and ask. None without those."""
        inside = self.residuals.inside
        return None if inside is None else float(inside.mean())

    @property
    def expiry_errors(self) -> "pd.DataFrame":
        """A row for each maturity, of unweighted errors. The bias is the model less the market."""
        import pandas as pd

        return pd.DataFrame(self.residuals.by_expiry)
