"""What a fit reports."""

import math
from dataclasses import dataclass

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.calibration.engines import RHO, XI, Engine, Point, params_by_x, to_params, to_x
from vol_assets.calibration.quotes import NOISE_FLOOR, Quotes
from vol_assets.calibration.solver import (
    CONVERGED,
    NO_PROGRESS,
    OUT_OF_EVALUATIONS,
    Solution,
    error_factors,
)
from vol_assets.pricing.params import PARAM_NAMES, HestonParams

_STOP_REASONS = {
    CONVERGED: "converged: another step promises no gain",
    NO_PROGRESS: "converged: the error has stopped falling",
    OUT_OF_EVALUATIONS: "stopped at the limit on evaluations",
}
_UNIDENTIFIED = 1.0  # a standard error in x: a factor of e


@dataclass(frozen=True)
class Fit:
    """The result of `calibrate`."""

    params: HestonParams
    rmse_bp: float  # weighted where weights were given; the exact pricer's figure if `audited`
    engine: str  # the one that produced `params`
    requested_engine: str
    n_quotes: int
    converged: bool
    stop_reason: str
    evaluations: int  # of every quote, with the Jacobian, by either engine
    active_bounds: tuple[str, ...]  # parameters that ended on a bound of the search
    std_errors: dict[str, float]  # as if residuals were independent; infinite if unidentified
    unidentified: tuple[str, ...]  # parameters that the quotes don't pin down
    audited: bool
    audit_gap_bp: float | None = None  # largest |surrogate − exact| over the quotes
    fallback_reason: str | None = None  # why the exact engine took over from the surrogate


def active_bounds(engine: Engine, point: Point) -> tuple[str, ...]:
    limits = zip(
        point.x.tolist(), to_x(engine.low).tolist(), to_x(engine.high).tolist(), strict=True
    )
    return tuple(n for n, (x, *ends) in zip(PARAM_NAMES, limits, strict=True) if x in ends)


def _standard_errors(point: Point, params: Floats, quotes: Quotes) -> dict[str, float]:
    spread = error_factors(point, len(quotes.k))
    loose = spread * max(point.rmse, NOISE_FLOOR) > _UNIDENTIFIED
    if len(quotes.maturities) == 1:  # mean reversion shows only across expiries
        loose[:2] = True
    loose[RHO] |= loose[XI]  # ρ acts only through ξ, which may then be near zero
    errors = np.where(loose, math.inf, spread * point.rmse * params_by_x(params))
    return dict(zip(PARAM_NAMES, errors.tolist(), strict=True))


def describe_fit(
    engine: Engine,
    quotes: Quotes,
    solution: Solution,
    *,
    requested_engine: str,
    audit_gap_bp: float | None = None,
    fallback_reason: str | None = None,
) -> Fit:
    point = solution.point
    if point.rmse == math.inf:
        raise ValueError(
            "some quotes could not be priced from any start: check that log_moneyness is "
            "ln(strike / forward), maturity is in years and implied_vol is a fraction"
        )
    params = np.minimum(np.maximum(to_params(point.x), engine.low), engine.high)
    errors = _standard_errors(point, params, quotes)
    exact = len(engine.layers) == 0
    return Fit(
        params=HestonParams.from_array(params),
        rmse_bp=point.rmse * 1e4,
        engine="exact" if exact else "surrogate",
        requested_engine=requested_engine,
        n_quotes=len(quotes.k),
        converged=solution.stop != OUT_OF_EVALUATIONS,
        stop_reason=_STOP_REASONS[solution.stop],
        evaluations=solution.evaluations,
        active_bounds=active_bounds(engine, point),
        std_errors=errors,
        unidentified=tuple(name for name, error in errors.items() if error == math.inf),
        audited=exact or audit_gap_bp is not None,
        audit_gap_bp=audit_gap_bp,
        fallback_reason=fallback_reason,
    )
