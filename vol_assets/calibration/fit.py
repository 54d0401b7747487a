"""`calibrate`: check the arguments, fit Heston, and from that fit Heston++."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.calibration.audit import Route
from vol_assets.calibration.controls import FELLER, Bounds, feller_slack, search_region, to_x
from vol_assets.calibration.engines import Problem, exact_problem, network_problem
from vol_assets.calibration.quotes import Weighting, read_market
from vol_assets.calibration.result import Fit, Residuals
from vol_assets.calibration.search import refine, search, search_displaced
from vol_assets.pricing.inputs import non_negative, one_of
from vol_assets.pricing.params import (
    ENGINES,
    KAPPA,
    MODELS,
    N_PARAMS,
    THETA,
    Engine,
    Model,
    ParamsLike,
    as_params,
)
from vol_assets.surrogate.model import Surrogate

if TYPE_CHECKING:
    from vol_assets.market.surface import Surface

_NOISE_GAIN = 14.0  # χ² that two free parameters gain from pure noise once in a thousand fits
_LEAST_GAIN_BP = 0.001  # for which Heston++ leaves Heston's fit


def calibrate(
    log_moneyness: "ArrayLike | Surface",
    maturity: ArrayLike | None = None,
    implied_vol: ArrayLike | None = None,
    *,
    model: Model = "heston",
    engine: Engine = "surrogate",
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
    one_of("model", model, MODELS)
    one_of("engine", engine, ENGINES)
    if heston is not None and (model == "heston" or getattr(heston, "model", None) != "heston"):
        raise ValueError('heston is the Fit that model="heston++" starts from: use start instead')
    if model == "heston" and surrogate is not None and surrogate.model != model:
        raise ValueError(f"surrogate is the network for {surrogate.model}: give that as model")
    if not isinstance(penalty, float) or not 0 <= penalty < math.inf:
        penalty = non_negative("penalty", penalty).item()
    start = start.params if isinstance(start, Fit) else start
    market = read_market(log_moneyness, maturity, implied_vol, weights, bid_vol, ask_vol)
    x = None if start is None else to_x(as_params(start).to_array())

    def route(model: Model) -> Route:
        region = search_region(model, fixed, bounds, feller)
        common = market, region, bool(audit), exact_problem(region)
        if engine == "exact":
            return Route(*common)
        network = (
            surrogate if surrogate and surrogate.model == model else Surrogate.load(model=model)
        )
        return Route(*common, network.domain, network_problem(region, network))

    # Heston's fit may become the result, so it must be as well checked as the one asked for.
    if heston is None or (heston.engine != engine == "exact") or (audit and not heston.audited):
        plain = route("heston")
        heston = _near_start(plain, plain.fit(search, [] if x is None else [x]), x, penalty)
    if model == "heston":
        return heston
    displaced = route(model).changed(lambda problem: problem.displaced(market.quotes))
    return _fit_displaced(displaced, heston, x, penalty)


def load_kernels() -> None:
    """Load or compile all the machine code of a fit, for either model and engine."""
    k, maturity = np.meshgrid(np.linspace(-0.1, 0.1, 3), np.linspace(0.1, 1, 10))
    misfit = 0.01 * np.sin(30 * maturity)  # whole smiles are off, so the errors take the jackknife
    fit = calibrate(k, maturity, 0.2 - 0.1 * k + 0.3 * k * k + misfit, feller=True, weights="vega")
    _ = fit.std_errors


def _fit_displaced(route: Route, heston: Fit, start: Floats | None, penalty: float) -> Fit:
    """Heston++ from Heston's fit, which it gives back with φ = 0 if it can do no better."""
    problem, before = route.exact, heston.residuals
    if not before.market.quotes.same_as(route.market.quotes):
        raise ValueError("heston must be a fit of the same quotes and weights")
    x, spent = np.append(before.x, np.zeros(len(problem.knots))), heston.evaluations
    if (
        (x < problem.low).any()
        or (x > problem.high).any()
        or problem.feller > before.problem.feller
    ):
        raise ValueError("heston must be fitted with the same fixed, bounds and feller")
    if heston.rmse_bp > _LEAST_GAIN_BP:
        fit = _near_start(route, route.fit(search_displaced, [x]), start, penalty)
        spent += fit.evaluations
        if fit.rmse_bp < heston.rmse_bp - _LEAST_GAIN_BP:
            return replace(fit, evaluations=spent)
    reason = heston.fallback_reason or "no displacement improves on Heston's exact fit"
    return replace(
        heston,
        model="heston++",
        requested_engine=route.engine,
        fallback_reason=None if heston.engine == route.engine else reason,
        evaluations=spent,
        knots=tuple(problem.knots.tolist()),
        phi=(0.0,) * len(problem.knots),
        details=Residuals(route.market, problem, x),
    )


def _near_start(route: Route, free: Fit, start: Floats | None, penalty: float) -> Fit:
    """Refit `free` near the start, where a penalty or a single expiry asks for that."""
    quotes, x = route.market.quotes, free.residuals.x
    if start is None or not (penalty or len(quotes.maturities) == 1):
        return free
    starts = [np.append(start, x[N_PARAMS:]), x]
    if penalty:
        pull = penalty * (free.rmse_bp / 1e4) ** 2
        pulled = route.changed(lambda problem: problem._replace(anchor=start, pull=pull))
        fit = pulled.fit(refine, starts)
        return replace(fit, evaluations=free.evaluations + fit.evaluations)
    fit, held = free, refine(_without_mean_reversion(route.exact, start), quotes, starts[:1])
    if held.point.rmse * 1e4 <= free.rmse_bp * math.sqrt(1 + _NOISE_GAIN / len(quotes.k)):
        reason = "one expiry leaves kappa and theta open, so they are held at the start"
        fit = route.describe(held, "exact", fallback_reason=reason if route.domain else None)
    return replace(fit, evaluations=free.evaluations + held.evaluations)


def _without_mean_reversion(problem: Problem, start: Floats) -> Problem:
    """Fix κ and θ at the start, if the controls allow any fit there."""
    low, high, held = problem.low.copy(), problem.high.copy(), [KAPPA, THETA]
    low[held] = high[held] = np.clip(start[held], low[held], high[held])
    if problem.feller and feller_slack(np.where(FELLER > 0, high[:N_PARAMS], low[:N_PARAMS])) < 0:
        return problem
    return problem._replace(low=low, high=high)
