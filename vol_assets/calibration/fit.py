"""`calibrate`: check the arguments, fit Heston, and from that fit Heston++."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.calibration.audit import AUDIT_TOLERANCE_BP, Outcome, Route
from vol_assets.calibration.controls import (
    FELLER,
    Bounds,
    Region,
    feller_slack,
    search_region,
    to_x,
)
from vol_assets.calibration.engines import Problem, exact_problem, network_problem
from vol_assets.calibration.quotes import Market, Quotes, SurfaceLike, Weighting, read_market
from vol_assets.calibration.result import Fit, Residuals, describe_fit
from vol_assets.calibration.search import refine, search, search_displaced
from vol_assets.pricing.inputs import non_negative
from vol_assets.pricing.params import (
    KAPPA,
    N_PARAMS,
    THETA,
    Model,
    ParamsLike,
    as_params,
    check_model,
)
from vol_assets.surrogate.model import Surrogate

__all__ = ["AUDIT_TOLERANCE_BP", "calibrate", "load_kernels"]

_NOISE_GAIN = 14.0  # χ² that two free parameters gain from pure noise once in a thousand fits
_LEAST_GAIN_BP = 0.001  # for which Heston++ leaves Heston's fit


def calibrate(
    log_moneyness: ArrayLike | SurfaceLike,
    maturity: ArrayLike | None = None,
    implied_vol: ArrayLike | None = None,
    *,
    model: Model = "heston",
    engine: Literal["surrogate", "exact"] = "surrogate",
    audit: bool = True,
    start: ParamsLike | Fit | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Bounds | None = None,
    feller: bool = False,
    weights: ArrayLike | Weighting | None = None,
    penalty: float = 0.0,
    bid_vol: ArrayLike | None = None,
    ask_vol: ArrayLike | None = None,
    heston: Fit | None = None,
    surrogate: Surrogate | None = None,
) -> Fit:
    """Fit Heston or Heston++ to implied vols, minimising Σ weight·(model vol − implied_vol)².

    Give a `Surface`, or arrays with one entry per quote, five or more, in any order:
    ln(strike / forward), years and vols as fractions.

    `start` is tried beside the guesses made from the quotes, so a poor one does no harm; on a
    single expiry, κ and θ stay at it unless the quotes reject that. `fixed` and `bounds` go by
    parameter name, and `feller` keeps 2κθ ≥ ξ². `weights` is an array, "spread" or "vega".
    `penalty` is the share of the squared error that a parameter must save to move from `start` by
    a factor of e.

    Heston++ starts from Heston's fit of the same quotes, which may be passed as `heston`, and is
    never worse than it. `surrogate` defaults to the model's network from `Surrogate.load`.

    The audit compares the network with the exact pricer on every quote. The exact engine finishes
    the fit, and `Fit.engine` says so, where the audit fails, and, audit or not, where the quotes or
    the fit reach the end of the network's domain.
    """
    check_model(model)
    if engine not in ("surrogate", "exact"):
        raise ValueError(f'engine must be "surrogate" or "exact", got {engine!r}')
    if heston is not None and (model == "heston" or getattr(heston, "model", None) != "heston"):
        raise ValueError('heston is the Fit that model="heston++" starts from: use start instead')
    if model == "heston" and surrogate is not None and surrogate.model != model:
        raise ValueError(f"surrogate is the network for {surrogate.model}: give that as model")
    if not isinstance(penalty, float) or not 0 <= penalty < math.inf:
        penalty = non_negative("penalty", penalty).item()
    start = start.params if isinstance(start, Fit) else start
    request = _Request(
        read_market(log_moneyness, maturity, implied_vol, weights, bid_vol, ask_vol),
        engine,
        audit,
        surrogate,
        None if start is None else to_x(as_params(start).to_array()),
        penalty,
    )
    # Heston's fit may become the result, so it must be as well checked as the one asked for.
    if heston is None or (heston.engine != engine == "exact") or (audit and not heston.audited):
        heston = _fit_heston(request, search_region("heston", fixed, bounds, feller))
    if model == "heston":
        return heston
    return _fit_displaced(request, search_region(model, fixed, bounds, feller), heston)


def load_kernels() -> None:
    """Load or compile all the machine code of a fit, for either model and engine."""
    k, maturity = np.meshgrid(np.linspace(-0.1, 0.1, 3), np.linspace(0.1, 1, 10))
    misfit = 0.01 * np.sin(30 * maturity)  # whole smiles are off, so the errors take the jackknife
    fit = calibrate(k, maturity, 0.2 - 0.1 * k + 0.3 * k * k + misfit, feller=True, weights="vega")
    _ = fit.std_errors


@dataclass
class _Request:
    market: Market
    engine: str
    audit: bool
    surrogate: Surrogate | None
    start: Floats | None
    penalty: float

    def route(self, model: Model, region: Region) -> Route:
        if self.engine == "exact":
            return Route(exact_problem(region))
        surrogate = self.surrogate
        if surrogate is None or surrogate.model != model:
            surrogate = Surrogate.load(model=model)
        network = network_problem(region, surrogate)
        return Route(exact_problem(region), network, surrogate, self.audit)


def _fit_heston(request: _Request, region: Region) -> Fit:
    route, starts = (
        request.route("heston", region),
        [] if request.start is None else [request.start],
    )
    return _held_back(request, region, route, route.run(search, request.market.quotes, starts))


def _fit_displaced(request: _Request, region: Region, heston: Fit) -> Fit:
    quotes = request.market.quotes
    route = request.route("heston++", region).changed(lambda problem: problem.displaced(quotes))
    x = np.append(_heston_x(heston, quotes, route.exact), np.zeros(len(route.exact.knots)))
    spent = heston.evaluations
    if heston.rmse_bp > _LEAST_GAIN_BP:
        fit = _held_back(request, region, route, route.run(search_displaced, quotes, [x]))
        if fit.rmse_bp < heston.rmse_bp - _LEAST_GAIN_BP:
            return replace(fit, evaluations=spent + fit.evaluations)
        spent += fit.evaluations
    reason = heston.fallback_reason or "no displacement improves on Heston's exact fit"
    return replace(
        heston,
        model="heston++",
        requested_engine=request.engine,
        fallback_reason=None if heston.engine == request.engine else reason,
        evaluations=spent,
        knots=tuple(route.exact.knots.tolist()),
        phi=(0.0,) * len(route.exact.knots),
        details=Residuals(request.market, route.exact, x),
    )


def _heston_x(heston: Fit, quotes: Quotes, problem: Problem) -> Floats:
    if not heston.residuals.market.quotes.same_as(quotes):
        raise ValueError("heston must be a fit of the same quotes and weights")
    x = heston.residuals.x
    inside = (problem.low[:N_PARAMS] <= x) & (x <= problem.high[:N_PARAMS])
    if not inside.all() or problem.feller > heston.residuals.problem.feller:
        raise ValueError("heston must be fitted with the same fixed, bounds and feller")
    return x


def _held_back(request: _Request, region: Region, route: Route, free: Outcome) -> Fit:
    """Keep the best fit near the start, where a penalty or a single expiry asks for that."""
    quotes, start, outcome = request.market.quotes, request.start, free
    point, spent = free.solution.point, free.solution.evaluations
    if start is not None and math.isfinite(point.rmse):
        starts = [np.append(start, point.x[N_PARAMS:]), point.x]
        if request.penalty:
            pull = request.penalty * point.rmse**2
            route = route.changed(lambda problem: problem._replace(anchor=start, pull=pull))
            outcome = route.run(refine, quotes, starts)
            spent += outcome.solution.evaluations
        elif len(quotes.maturities) == 1:
            held = refine(_without_mean_reversion(route.exact, start), quotes, starts[:1])
            spent += held.evaluations
            if held.point.rmse <= point.rmse * math.sqrt(1 + _NOISE_GAIN / len(quotes.k)):
                reason = "one expiry leaves kappa and theta open, so they are held at the start"
                outcome = Outcome(held, "exact", None, reason if route.surrogate else None)
        outcome = outcome._replace(solution=outcome.solution._replace(evaluations=spent))
    return describe_fit(request.market, region, route.exact, outcome, request.engine)


def _without_mean_reversion(problem: Problem, start: Floats) -> Problem:
    """Fix κ and θ at the start, if the controls allow any fit there."""
    low, high, held = problem.low.copy(), problem.high.copy(), [KAPPA, THETA]
    low[held] = high[held] = np.clip(start[held], low[held], high[held])
    if problem.feller and feller_slack(np.where(FELLER > 0, high[:N_PARAMS], low[:N_PARAMS])) < 0:
        return problem
    return problem._replace(low=low, high=high)
