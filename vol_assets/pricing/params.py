"""Heston's parameters, declared once: their order, transforms and bounds.

Heston++ adds a deterministic total variance φ(T), the displacement. A kernel's row of parameters
holds Heston's, and for Heston++ that smile's φ after them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.pricing.inputs import as_floats, one_number

Model = Literal["heston", "heston++"]
MODELS: tuple[Model, ...] = get_args(Model)


class Parameter(NamedTuple):
    name: str
    symbol: str
    transform: Literal["log", "atanh"]  # to a scale on which a step of 1 is large
    bounds: tuple[float, float]  # of a fit by the exact engine


PARAMETERS = (
    Parameter("kappa", "κ", "log", (1e-3, 100.0)),
    Parameter("theta", "θ", "log", (1e-5, 10.0)),
    Parameter("xi", "ξ", "log", (1e-4, 20.0)),
    Parameter("rho", "ρ", "atanh", (-0.999, 0.999)),
    Parameter("v0", "v0", "log", (1e-5, 10.0)),
)
PARAM_NAMES = tuple(parameter.name for parameter in PARAMETERS)
N_PARAMS = len(PARAMETERS)
KAPPA, THETA, XI, RHO, V0, DISPLACEMENT = range(N_PARAMS + 1)  # columns of a row
LOWER, UPPER = np.array([parameter.bounds for parameter in PARAMETERS]).T.copy()
IS_LOG = np.array([parameter.transform == "log" for parameter in PARAMETERS])


@dataclass(frozen=True, slots=True)
class HestonParams:
    """dv = kappa·(theta − v)·dt + xi·√v·dW, from v0, with dW correlated rho with the spot."""

    kappa: float
    theta: float
    xi: float
    rho: float
    v0: float

    def __post_init__(self) -> None:
        for name, _, transform, _ in PARAMETERS:
            object.__setattr__(self, name, value := one_number(name, getattr(self, name)))
            if transform == "log" and not 0 <= value < math.inf:
                raise ValueError(f"{name} must be finite and >= 0, got {value}")
            if transform == "atanh" and not -1 <= value <= 1:
                raise ValueError(f"{name} must lie in [-1, 1], got {value}")
        if self.v0 == 0 and self.kappa * self.theta == 0:
            raise ValueError("the variance is zero for ever: v0 or kappa·theta must be above 0")

    def to_array(self) -> Floats:
        """The values in the order of `PARAM_NAMES`."""
        return np.array([getattr(self, name) for name in PARAM_NAMES])

    @classmethod
    def from_array(cls, values: ArrayLike) -> "HestonParams":
        return cls(*_row(values).tolist())


ParamsLike = HestonParams | Mapping[str, float] | ArrayLike


def check_model(model: str) -> Model:
    if model not in MODELS:
        raise ValueError(f'model must be "heston" or "heston++", got {model!r}')
    return model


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


def _row(values: Any) -> Floats:
    if hasattr(values, "params"):
        raise ValueError(
            "params is a whole fit: give fit.params, and for Heston++ its displacement"
        )
    row = as_floats("params", _by_name(values))
    if row.shape not in ((N_PARAMS,), (1, N_PARAMS)):
        raise ValueError(f"params must be the numbers {PARAM_NAMES}, got the shape {row.shape}")
    return row.ravel()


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
    plain = (rows > np.where(IS_LOG, 0, -1)) & (rows < np.where(IS_LOG, np.inf, 1))
    for index in np.flatnonzero(~plain.all(axis=1)):
        try:
            HestonParams.from_array(rows[index])
        except ValueError as error:
            raise ValueError(f"parameter set {index}: {error}") from None
    return rows
