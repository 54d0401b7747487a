"""Heston's parameters, declared once: their order, ranges and bounds.

Kernels take one row for each smile, called a draw: (κ, θ, ξ, ρ, v0, T), and then φ for Heston++.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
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
    def from_array(cls, values: ArrayLike) -> "HestonParams":
        if hasattr(values, "params"):
            raise ValueError(
                "params is a whole fit: give fit.params, and for Heston++ its displacement"
            )
        row = as_floats("params", _by_name(values))
        if row.shape not in ((N_PARAMS,), (1, N_PARAMS)):
            raise ValueError(f"params must be the numbers {PARAM_NAMES}, got the shape {row.shape}")
        return cls(*row.ravel().tolist())


ParamsLike = HestonParams | Mapping[str, float] | ArrayLike


def _by_name(values: Any) -> Any:
    """Labelled values go by their labels, never by their order."""
    if isinstance(values, HestonParams):
        return values.to_array()
    labels = list(values.keys()) if hasattr(values, "keys") else getattr(values, "_fields", ())
    if not any(isinstance(label, str) for label in labels):
        return values
    if missing := [name for name in PARAM_NAMES if name not in labels]:
        raise ValueError(f"params lacks {', '.join(missing)}: it needs {', '.join(PARAM_NAMES)}")
    named = values if hasattr(values, "keys") else values._asdict()
    return np.transpose([as_floats(name, named[name]) for name in PARAM_NAMES])


def as_params(params: ParamsLike) -> HestonParams:
    """One parameter set: as it is, by name, or as numbers in the order of `PARAM_NAMES`."""
    return params if isinstance(params, HestonParams) else HestonParams.from_array(params)  # type: ignore[arg-type]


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
