"""What a fit reports."""

from collections.abc import Mapping
from dataclasses import InitVar, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vol_assets.arrays import Bools, Floats
from vol_assets.calibration.controls import search_region, to_x
from vol_assets.calibration.engines import Point, Problem, evaluate, exact_problem
from vol_assets.calibration.errors import standard_errors
from vol_assets.calibration.quotes import Market, read_market
from vol_assets.pricing.displacement import Displacement
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import PARAM_NAMES, HestonParams, Model, as_model

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

    from vol_assets.market.surface import Surface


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
    def errors(self) -> tuple[dict[str, float], tuple[str, ...]]:
        return standard_errors(self.problem, self.market.quotes, self.point)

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
        quotes, columns, _ = self.market
        error = (self.point.rows[0] - quotes.vol) * 1e4
        inside = np.full(len(error), np.nan) if self.inside is None else self.inside * 1.0
        firsts, sizes = quotes.starts[:-1], quotes.sizes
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
    return fit.residuals.errors[0]


def _unidentified(fit: "Fit") -> tuple[str, ...]:
    return fit.residuals.errors[1]


@dataclass(frozen=True, kw_only=True, repr=False)
class Fit:
    """The result of `calibrate`."""

    params: HestonParams
    rmse_bp: float  # under the caller's weights, not a prior's; the exact pricer's if `audited`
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
    prior: bool = False
    knots: tuple[float, ...] = ()  # the maturities between which φ is linear
    phi: tuple[float, ...] = ()  # φ at each of them
    details: InitVar[Residuals | None] = None

    def __post_init__(self, details: Residuals | None) -> None:
        object.__setattr__(self, "details", details)

    @property
    def residuals(self) -> Residuals:
        found: Residuals | None = vars(self)["details"]
        if found is None:
            raise ValueError("this fit was loaded without its quotes")
        return found

    @property
    def displacement(self) -> Displacement:
        """φ as a function of maturity: a total variance, which is 0 for Heston."""
        return Displacement(self.knots, self.phi)

    def implied_vol(self, log_moneyness: ArrayLike, maturity: ArrayLike) -> Floats:
        """The fitted model's vols, from the exact pricer. Arrays broadcast."""
        return heston_implied_vol(self, log_moneyness, maturity)

    @cached_property
    def inside_spread(self) -> float | None:
        """The share of quotes whose model vol is within bid and ask. None without those."""
        inside = self.residuals.inside
        return None if inside is None else float(inside.mean())

    @property
    def expiry_errors(self) -> "pd.DataFrame":
        """A row for each maturity, of unweighted errors. The bias is the model less the market."""
        import pandas as pd

        return pd.DataFrame(self.residuals.by_expiry)

    def plot(self) -> "go.Figure":
        """The quotes against the fit, expiry by expiry, as a Plotly figure."""
        import pandas as pd

        from vol_assets.plots import smiles_figure

        quotes, columns, _ = self.residuals.market
        points = {"log_moneyness": quotes.k, "maturity": quotes.maturity, "implied_vol": quotes.vol}
        title = f"{self.model.title()}: {self.rmse_bp:.1f} bp on {self.n_quotes:,} quotes"
        return smiles_figure(
            pd.DataFrame(columns | points).assign(fitted=self.residuals.point.rows[0]), title
        )

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={getattr(self.params, name):.4g}" for name in PARAM_NAMES)
        notes = [f"{self.rmse_bp:.1f} bp on {self.n_quotes:,} quotes", f"{self.engine} engine"]
        notes += ["with the prior"] * self.prior + ["not converged"] * (not self.converged)
        notes += [f"{name} on its bound" for name in self.active_bounds]
        return f"<Fit {self.model}: {values}; {', '.join(notes)}>"

    def to_row(self) -> dict[str, Any]:
        """The fit as plain values, under the names of the stored columns."""
        return (
            {name: getattr(self, name) for name in (*_SCALARS, "inside_spread")}
            | {name: getattr(self.params, name) for name in PARAM_NAMES}
            | {f"{name}_se": error for name, error in self.std_errors.items()}
            | {name: ",".join(getattr(self, name)) for name in ("active_bounds", "unidentified")}
            | {"maturities": list(self.knots) or None, "displacement": list(self.phi) or None}
        )

    @classmethod
    def from_row(
        cls, row: Mapping[str, Any], quotes: "Surface | pd.DataFrame | None" = None
    ) -> "Fit":
        """The inverse of `to_row`. `plot`, `expiry_errors` and events need the fitted `quotes`."""
        params, phi = as_model(row, None)
        knots, values = (phi.knots, phi.phi) if isinstance(phi, Displacement) else ((), ())
        details = None
        if quotes is not None:
            problem = exact_problem(search_region("heston++", None, None, feller=False))
            problem = problem._replace(knots=np.array(knots, float), variances=np.ones(len(knots)))
            x = np.append(to_x(params.to_array()), np.diff(values, prepend=0))
            details = Residuals(read_market(quotes), problem, x)
        fit = cls(
            params=params,
            active_bounds=_names(row["active_bounds"]),
            knots=tuple(knots),
            phi=tuple(values),
            details=details,
            **{name: row[name] for name in _SCALARS},
        )
        vars(fit).update(
            std_errors={name: row[f"{name}_se"] for name in PARAM_NAMES},
            unidentified=_names(row["unidentified"]),
            inside_spread=row["inside_spread"],
        )
        return fit


_SCALARS = (
    *("model", "prior", "rmse_bp", "n_quotes", "converged", "stop_reason", "evaluations"),
    *("engine", "requested_engine", "audited", "audit_gap_bp", "fallback_reason"),
)


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split(",")) if text else ()
