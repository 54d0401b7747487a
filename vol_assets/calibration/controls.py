"""Where a fit may look: fixed parameters, bounds and the Feller condition.

The solver works in x = (ln κ, ln θ, ln ξ, atanh 0.99ρ, ln v0), where a step of 1 is large for each.
The factor puts ρ = ±1 at a finite x. Feller's 2κθ ≥ ξ² is linear in x.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.compiled import kernel
from vol_assets.pricing.params import (
    IS_LOG,
    KAPPA,
    LOWER,
    N_PARAMS,
    PARAM_NAMES,
    THETA,
    UPPER,
    XI,
    HestonParams,
    Model,
    parameter_value,
)

Bounds = Mapping[str, Sequence[float | None]]

_SHRINK = 0.99
_TINY = 1e-13  # stands for a parameter of 0, which has no logarithm
# The condition is FELLER·x + FELLER_OFFSET ≥ 0, with a margin for rounding.
FELLER = np.zeros(N_PARAMS)
FELLER[[KAPPA, THETA, XI]] = 1, 1, -2
FELLER_OFFSET = math.log(2) - 1e-12


@kernel
def to_x(params: Floats) -> Floats:
    x = np.empty(N_PARAMS)
    for a in range(N_PARAMS):
        x[a] = math.log(max(params[a], _TINY)) if IS_LOG[a] else math.atanh(_SHRINK * params[a])
    return x


@kernel
def to_params(x: Floats) -> tuple[Floats, Floats]:
    """The parameters, and the derivative of each in its x."""
    params, slope = np.empty(N_PARAMS), np.empty(N_PARAMS)
    for a in range(N_PARAMS):
        if IS_LOG[a]:
            params[a] = slope[a] = math.exp(x[a])
        else:
            params[a] = min(max(math.tanh(x[a]) / _SHRINK, -1.0), 1.0)
            slope[a] = (1 - math.tanh(x[a]) ** 2) / _SHRINK
    return params, slope


@kernel
def feller_slack(x: Floats) -> float:
    """ln(2κθ / ξ²)."""
    slack = FELLER_OFFSET
    for a in range(N_PARAMS):
        slack += FELLER[a] * x[a]
    return slack


class Region(NamedTuple):
    """The parameters that a fit may take. A fixed one has equal bounds."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    feller: bool

    @property
    def is_empty(self) -> bool:
        largest_drift = 2 * self.high[KAPPA] * self.high[THETA] * (1 + 1e-12)
        return any(low > high for low, high in zip(self.low, self.high, strict=True)) or (
            self.feller and largest_drift < self.low[XI] ** 2
        )

    def within(self, low: Floats, high: Floats) -> "Region":
        return Region(tuple(map(max, self.low, low)), tuple(map(min, self.high, high)), self.feller)


# With a displacement the smile stays smooth at ρ = ±1, and real fits of Heston++ go there.
_LIMITS = {
    "heston": (LOWER.tolist(), UPPER.tolist()),
    "heston++": (np.where(IS_LOG, LOWER, -1).tolist(), np.where(IS_LOG, UPPER, 1).tolist()),
}


def search_region(
    model: Model, fixed: Mapping[str, float] | None, bounds: Bounds | None, feller: bool
) -> Region:
    """Check the controls. A bound that is None, infinite or a lower one of 0 keeps the default."""
    if feller not in (True, False):
        raise ValueError(f"feller must be True or False, got {feller!r}")
    low, high = map(list, _LIMITS[model])
    ends = {a: _ends(a, pair) for a, pair in _by_column("bounds", bounds).items()}
    for a, (least, most) in ends.items():
        if math.isfinite(most):
            low[a], high[a] = min(low[a], most), most
        if math.isfinite(least) and (least > 0 or not IS_LOG[a]):
            low[a], high[a] = least, max(high[a], least)
    for a, given in _by_column("fixed", fixed).items():
        low[a] = high[a] = value = _value("fixed", a, given)
        if a in ends and not ends[a][0] <= value <= ends[a][1]:
            raise ValueError(f"{PARAM_NAMES[a]} is fixed at {value}, outside its bounds {ends[a]}")
    if 0 in high:
        HestonParams(*high)  # refuses a variance that is held at zero
    region = Region(tuple(low), tuple(high), bool(feller))
    if feller and region.is_empty:
        raise ValueError(
            "no parameters within fixed and bounds meet the Feller condition, 2·kappa·theta >= xi²"
        )
    return region


def _by_column(argument: str, given: Mapping[str, object] | None) -> dict[int, object]:
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise ValueError(f"{argument} must be a dict by parameter name, got {given!r}")
    if unknown := [name for name, _ in given.items() if name not in PARAM_NAMES]:
        raise ValueError(
            f"{argument} names {unknown[0]!r}: the parameters are {', '.join(PARAM_NAMES)}"
        )
    return {PARAM_NAMES.index(name): value for name, value in given.items()}


def _value(argument: str, a: int, given: object) -> float:
    return parameter_value(PARAM_NAMES[a], given, f"{argument}[{PARAM_NAMES[a]!r}]")


def _ends(a: int, pair: object) -> tuple[float, float]:
    ends = np.array(pair, dtype=object)
    if ends.shape != (2,):
        raise ValueError(f"bounds[{PARAM_NAMES[a]!r}] must be a pair (low, high), got {pair!r}")
    low, high = (
        open_end if end is None or end == open_end else _value("bounds", a, end)
        for end, open_end in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low > high:
        raise ValueError(f"bounds[{PARAM_NAMES[a]!r}] must run from low to high, got {pair!r}")
    return low, high
