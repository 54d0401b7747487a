"""Heston's parameters, declared once: their order, ranges and bounds.

Kernels take one row for each smile, called a draw: (κ, θ, ξ, ρ, v0, T), and then φ for Heston++.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.pricing.displacement import Displacement, DisplacementLike
from vol_assets.pricing.inputs import as_floats, one_number

Model = Literal["heston", "heston++"]
MODELS: tuple[Model, ...] = get_args(Model)
Engine = Literal["surrogate", "exact"]
ENGINES: tuple[Engine, ...] = get_args(Engine)


PARAM_NAMES = ("kappa", "theta", "xi", "rho", "v0")
N_PARAMS = len(PARAM_NAMES)
KAPPA, THETA, XI, RHO, V0, MATURITY, PHI = range(N_PARAMS + 2)  # columns of a draw
IS_LOG = np.arange(N_PARAMS) != RHO  # the positive parameters, which move on a log scale
LOWER = np.array([1e-3, 1e-5, 1e-4, -0.999, 1e-5])  # the default bounds of a fit
UPPER = np.array([100.0, 10.0, 20.0, 0.999, 10.0])


def parameter_value(name: str, value: Any, label: str = "") -> float:
    """One number in the range of the parameter `name`. A refusal calls it `label`, if given."""
    number = one_number(label or name, value)
    if not (-1 <= number <= 1 if name == "rho" else 0 <= number < math.inf):
        rule = "from -1 to 1" if name == "rho" else "finite and at least 0"
        raise ValueError(f"{label or name} must be {rule}, got {number}")
    return number


@dataclass(frozen=True, slots=True)
class HestonParams:
    """dv = kappa·(theta − v)·dt + xi·√v·dW, from v0, with dW correlated rho with the spot."""

    kappa: float
    theta: float
    xi: float
    rho: float
    v0: float

    def __post_init__(self) -> None:
        for name in PARAM_NAMES:
            object.__setattr__(self, name, parameter_value(name, getattr(self, name)))
        if self.v0 == 0 and self.kappa * self.theta == 0:
            raise ValueError("the variance is zero for ever: v0 or kappa·theta must be above 0")

    def to_array(self) -> Floats:
        """The values in the order of `PARAM_NAMES`."""
        return np.array([getattr(self, name) for name in PARAM_NAMES])

    @classmethod
    def from_array(cls, values: Any) -> "HestonParams":
        """Heston's five parameters alone, from anything that holds them."""
        row = as_floats("params", _by_name(values))
        if row.shape not in ((N_PARAMS,), (1, N_PARAMS)):
            raise ValueError(f"params must be the numbers {PARAM_NAMES}, got the shape {row.shape}")
        return cls(*row.ravel().tolist())


class _Fitted(Protocol):
    """A `Fit`, which is defined in a higher package."""

    @property
    def params(self) -> HestonParams: ...


ParamsLike = HestonParams | _Fitted | Mapping[str, Any] | ArrayLike


def _labelled(values: Any) -> Any:
    """A dict, a row or a data frame as something that is indexed by label. Otherwise empty."""
    named = values._asdict() if hasattr(values, "_asdict") else values
    labels = named.keys() if hasattr(named, "keys") else ()
    return named if any(isinstance(label, str) for label in labels) else {}


def _by_name(values: Any) -> Any:
    """Labelled values go by their labels, never by their order."""
    values = getattr(values, "params", values)
    if isinstance(values, HestonParams):
        return values.to_array()
    named = _labelled(values)
    if not len(named.keys()):
        return values
    if missing := [name for name in PARAM_NAMES if name not in named]:
        raise ValueError(f"params lacks {', '.join(missing)}: it needs {', '.join(PARAM_NAMES)}")
    return np.transpose([as_floats(name, named[name]) for name in PARAM_NAMES])


def _cells(named: Any, label: str) -> list[Any]:
    """What a row, or each row of a data frame, holds under `label`, unless that is NULL."""
    found = named.get(label)
    cells = found.tolist() if hasattr(found, "iloc") else [found]
    return [cell for cell in cells if np.ndim(cell) or str(cell) not in ("None", "nan", "<NA>")]


def is_displaced(params: Any) -> bool:
    """Whether this is a fit of Heston++, or stored rows of one."""
    if isinstance(params, HestonParams):
        return False
    if hasattr(params, "params"):
        return bool(params.knots)
    named = _labelled(params)
    return bool(_cells(named, "displacement")) or "heston++" in _cells(named, "model")


def as_model(
    params: ParamsLike, displacement: DisplacementLike
) -> tuple[HestonParams, DisplacementLike]:
    """One parameter set and its φ, which is the fit's or the row's own unless one is given."""
    heston = params if isinstance(params, HestonParams) else HestonParams.from_array(params)
    if displacement is not None or not is_displaced(params):
        return heston, displacement
    if hasattr(params, "params"):
        return heston, params.displacement  # type: ignore[union-attr]
    knots, phi = (_cells(_labelled(params), label) for label in ("maturities", "displacement"))
    if not (knots and phi and np.ndim(phi[0]) == 1 and np.shape(knots[0]) == np.shape(phi[0])):
        raise ValueError(
            "params is a row of Heston++, which needs its lists maturities and displacement: "
            "select both, or give the argument displacement"
        )
    return heston, Displacement(*(tuple(map(float, cells[0])) for cells in (knots, phi)))


def as_params(params: ParamsLike) -> HestonParams:
    """One parameter set, for code that knows only Heston."""
    if is_displaced(params):
        raise ValueError("params is of Heston++, and this takes only Heston: give Heston's fit")
    return as_model(params, None)[0]


def parameter_rows(params: Sequence[ParamsLike] | ArrayLike) -> Floats:
    """Many parameter sets as checked rows (κ, θ, ξ, ρ, v0). A data frame's columns go by name."""
    source = [*map(_by_name, params)] if isinstance(params, Sequence) else _by_name(params)
    rows = np.array(as_floats("params", source), order="C")
    if rows.size == 0:
        return rows.reshape(0, N_PARAMS)
    if rows.ndim != 2 or rows.shape[1] != N_PARAMS:
        raise ValueError(f"params must be rows of {PARAM_NAMES}, got the shape {rows.shape}")
    interior = (rows > np.where(IS_LOG, 0, -1)) & (rows < np.where(IS_LOG, np.inf, 1))
    for index in np.flatnonzero(~interior.all(axis=1)):
        try:
            HestonParams.from_array(rows[index])
        except ValueError as error:
            raise ValueError(f"parameter set {index}: {error}") from None
    return rows
