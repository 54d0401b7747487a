"""`calibrate`: check the arguments, fit Heston, and from that fit Heston++."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.calibration.audit import Method, Route
from vol_assets.calibration.controls import FELLER, Bounds, feller_slack, search_region, to_x
from vol_assets.calibration.engines import Problem, exact_problem, network_problem
from vol_assets.calibration.prior import with_prior
from vol_assets.calibration.quotes import Weighting, read_market
from vol_assets.calibration.result import Fit, Residuals
from vol_assets.calibration.search import refine, search, search_displaced
from vol_assets.pricing.displacement import step_slopes
from vol_assets.pricing.inputs import non_negative, one_of
from vol_assets.pricing.params import (
    ENGINES,
    KAPPA,
    MODELS,
    N_PARAMS,
    THETA,
    Engine,
    HestonParams,
    Model,
    ParamsLike,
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
    prior: bool = False,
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

    `prior` steadies the fit where the quotes leave parameters loose, as a stock's do. It rests on
    these quotes alone, so `start` then serves only the `penalty`. Errors count against the spread
    and the model's misfit together, and `Fit.unidentified` names what the prior decides.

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
    if prior not in (True, False):
        raise ValueError(f"prior must be True or False, got {prior!r}")
    if not isinstance(penalty, float) or not 0 <= penalty < math.inf:
        penalty = non_negative("penalty", penalty).item()
    market = read_market(log_moneyness, maturity, implied_vol, weights, bid_vol, ask_vol)
    x = None if start is None else to_x(HestonParams.from_array(start).to_array())

    def route(model: Model) -> Route:
        region = search_region(model, fixed, bounds, feller)
        common = market, region, bool(audit), exact_problem(region)
        if engine == "exact":
            return Route(*common)
        network = (
            surrogate if surrogate and surrogate.model == model else Surrogate.load(model=model)
        )
        return Route(*common, network.domain, network_problem(region, network))

    def fit(route: Route, method: Method, starts: list[Floats]) -> Fit:
        if prior:
            reweigh = not (isinstance(weights, str) and weights == "spread")  # not twice
            route, first = with_prior(route, reweigh)
            method, starts = refine, [first]
        return _near_start(route, route.fit(method, starts), x, penalty)

    # Heston's fit may become the result, so it must be as well checked as the one asked for.
    if heston is None or (heston.engine != engine == "exact") or (audit and not heston.audited):
        heston = fit(route("heston"), search, [] if x is None else [x])
    if model == "heston":
        return heston
    displaced = route(model).changed(lambda problem: problem.displaced(market.quotes))
    plain = _without_displacement(displaced, heston, prior)
    if heston.rmse_bp <= _LEAST_GAIN_BP:
        return plain
    found = fit(displaced, search_displaced, [plain.residuals.x])
    best = found if found.rmse_bp < heston.rmse_bp - _LEAST_GAIN_BP else plain
    return replace(best, evaluations=heston.evaluations + found.evaluations)


def load_kernels() -> None:
    """Load or compile all the machine code of a fit, for either model and engine."""
    k, maturity = np.meshgrid(np.linspace(-0.1, 0.1, 3), np.linspace(0.1, 1, 10))
    misfit = 0.01 * np.sin(30 * maturity)  # whole smiles are off, so the errors take the jackknife
    vol = 0.2 - 0.1 * k + 0.3 * k * k + misfit
    fit = calibrate(k, maturity, vol, feller=True, weights="vega")
    _ = fit.std_errors, step_slopes(np.ones(1), np.ones(1), np.ones(1))


def _without_displacement(route: Route, heston: Fit, prior: bool) -> Fit:
    """Heston's fit as one of Heston++, with φ = 0."""
    before = heston.residuals
    problem = route.exact._replace(springs=before.problem.springs)
    x = np.append(before.x, np.zeros(len(problem.knots)))
    if not before.market.same_as(route.market):
        raise ValueError("heston must be a fit of the same quotes and weights")
    outside = (x < problem.low).any() or (x > problem.high).any()
    if outside or problem.feller > before.problem.feller or heston.prior != prior:
        raise ValueError("heston must be fitted with the same fixed, bounds, feller and prior")
    reason = heston.fallback_reason or "no displacement improves on Heston's exact fit"
    return replace(
        heston,
        model="heston++",
        requested_engine=route.engine,
        fallback_reason=None if heston.engine == route.engine else reason,
        knots=tuple(problem.knots.tolist()),
        phi=(0.0,) * len(problem.knots),
        details=Residuals(before.market, problem, x),
    )


def _near_start(route: Route, free: Fit, start: Floats | None, penalty: float) -> Fit:
    """Refit `free` near the start, where a penalty or a single expiry asks for that."""
    quotes, x = route.market.quotes, free.residuals.x
    if start is None or not (penalty or (len(quotes.maturities) == 1 and not route.prior)):
        return free
    starts = [np.append(start, x[N_PARAMS:]), x]
    if penalty:
        pull = penalty * (free.residuals.point.rmse if route.prior else free.rmse_bp / 1e4) ** 2
        pulled = route.changed(lambda problem: problem.with_spring(start, start, pull))
        fit = pulled.fit(refine, starts)
        details = Residuals(route.market, route.exact, fit.residuals.x)  # errors ignore a penalty
        return replace(fit, evaluations=free.evaluations + fit.evaluations, details=details)
    fit, held = free, refine(_without_mean_reversion(route.exact, start), quotes, starts[:1])
    if held.point.rmse * 1e4 <= free.rmse_bp * math.sqrt(1 + _NOISE_GAIN / len(quotes.k)):
        reason = "one expiry leaves kappa and theta open, so they are held at the start"
        fit = route.describe(held, fallback_reason=reason if route.domain else None)
    return replace(fit, evaluations=free.evaluations + held.evaluations)


def _without_mean_reversion(problem: Problem, start: Floats) -> Problem:
    """Fix κ and θ at the start, if the controls allow any fit there."""
    low, high, held = problem.low.copy(), problem.high.copy(), [KAPPA, THETA]
    low[held] = high[held] = np.clip(start[held], low[held], high[held])
    if problem.feller and feller_slack(np.where(FELLER > 0, high[:N_PARAMS], low[:N_PARAMS])) < 0:
        return problem
    return problem._replace(low=low, high=high)
