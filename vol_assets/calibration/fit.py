"""`calibrate`: the fit, and the audit of the surrogate by the exact pricer."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.calibration.engines import EXACT, Engine, evaluate, to_params, to_x
from vol_assets.calibration.quotes import Quotes, prepare_quotes
from vol_assets.calibration.result import Fit, active_bounds, describe_fit
from vol_assets.calibration.search import MAX_EVALUATIONS, TOLERANCE, search
from vol_assets.calibration.solver import OUT_OF_EVALUATIONS, Solution, minimise, promised_gain
from vol_assets.pricing.params import HestonParams
from vol_assets.surrogate.model import Surrogate

AUDIT_TOLERANCE_BP = 1.0  # the most that surrogate and exact vols may differ on any quote
AUDIT_GAIN_BP = 0.05  # the most RMSE that a step of the exact engine may still promise
_FLOAT32_RESOLUTION = 2e-8
_NOISE_GAIN = 14.0  # χ² that two free parameters gain from pure noise once in a thousand fits


def calibrate(
    log_moneyness: ArrayLike,
    maturity: ArrayLike,
    implied_vol: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    engine: Literal["surrogate", "exact"] = "surrogate",
    audit: bool = True,
    start: HestonParams | None = None,
    surrogate: Surrogate | None = None,
) -> Fit:
    """Fit Heston to implied vols, minimising Σ weight·(model vol − implied_vol)².

    The arrays hold one entry per quote, five or more, in any order: ln(strike / forward), years
    and vols as fractions. `start` is tried beside the guesses made from the quotes, so a poor one
    does no harm; on a single expiry, κ and θ stay at it unless the quotes reject that.
    `surrogate` defaults to `Surrogate.load()`.

    The audit reprices every quote exactly. The exact engine finishes the fit, and `Fit.engine`
    says so, where the audit fails, and, audit or not, where the quotes or the fit reach the end
    of the network's domain. It searches κ 1e-3–100, θ and v0 1e-5–10, ξ 1e-4–20 and |ρ| ≤ 0.999.
    """
    if engine not in ("surrogate", "exact"):
        raise ValueError(f'engine must be "surrogate" or "exact", got {engine!r}')
    quotes = prepare_quotes(log_moneyness, maturity, implied_vol, weights)
    starts = np.empty((0, 5))
    if start is not None:
        starts = to_x(np.clip(start.to_array(), EXACT.low, EXACT.high))[None]
    if engine == "exact":
        fit = describe_fit(EXACT, quotes, search(EXACT, quotes, starts), requested_engine=engine)
    else:
        fit = _surrogate_route(surrogate or Surrogate.load(), quotes, starts, audit)
    return _steadied(fit, quotes, starts[0]) if len(starts) and len(quotes.maturities) == 1 else fit


def _steadied(free: Fit, quotes: Quotes, start: Floats) -> Fit:
    """Hold κ and θ at the start for one expiry, unless freeing them gains more than noise."""
    low, high = EXACT.low.copy(), EXACT.high.copy()
    low[:2] = high[:2] = to_params(start)[:2]
    held = minimise(EXACT._replace(low=low, high=high), quotes, start, TOLERANCE, MAX_EVALUATIONS)
    if held.point.rmse * 1e4 > free.rmse_bp * (1 + _NOISE_GAIN / free.n_quotes) ** 0.5:
        return free
    reason = "one expiry leaves kappa and theta open, so they are held at the start"
    return describe_fit(
        EXACT,
        quotes,
        held._replace(evaluations=free.evaluations + held.evaluations),
        requested_engine=free.requested_engine,
        fallback_reason=reason if free.requested_engine == "surrogate" else None,
    )


def _surrogate_route(surrogate: Surrogate, quotes: Quotes, starts: Floats, audit: bool) -> Fit:
    shortest, longest = surrogate.domain.maturity
    if quotes.maturities[0] < shortest or quotes.maturities[-1] > longest:
        return _fall_back(quotes, starts, 0, "a maturity is outside the network's domain", None)
    low, high = surrogate.domain.bounds[:, :5].copy()
    network = Engine(surrogate.layers, low, high, _FLOAT32_RESOLUTION)
    solution = search(network, quotes, starts)
    reason, gap = _fault(network, solution), None
    if audit and reason is None:
        exact = evaluate(EXACT, quotes, solution.point.x)
        gap = float(np.abs(exact.vols - solution.point.vols).max()) * 1e4
        if not gap <= AUDIT_TOLERANCE_BP:
            reason = f"surrogate and exact vols differ by {gap:.2f} bp"
        elif promised_gain(EXACT, exact) * 1e4 > AUDIT_GAIN_BP:
            reason = "the exact engine sees a better fit nearby"
        solution = Solution(exact, solution.stop, solution.evaluations + 1)
    if reason:
        starts = np.vstack([starts, solution.point.x])
        return _fall_back(quotes, starts, solution.evaluations, reason, gap)
    return describe_fit(network, quotes, solution, requested_engine="surrogate", audit_gap_bp=gap)


def _fault(network: Engine, solution: Solution) -> str | None:
    """What, short of an audit, speaks against the surrogate's own fit."""
    if edges := active_bounds(network, solution.point):
        return f"the fit reached the edge of the network's domain in {', '.join(edges)}"
    if not solution.point.in_range:
        return "a strike is outside the network's range"
    if solution.stop == OUT_OF_EVALUATIONS or solution.point.rmse == np.inf:
        return "the surrogate's fit did not converge"
    return None


def _fall_back(quotes: Quotes, starts: Floats, spent: int, reason: str, gap: float | None) -> Fit:
    solution = search(EXACT, quotes, starts)
    return describe_fit(
        EXACT,
        quotes,
        solution._replace(evaluations=spent + solution.evaluations),
        requested_engine="surrogate",
        audit_gap_bp=gap,
        fallback_reason=reason,
    )
