"""A fit by the network, its audit by the exact pricer, and the fallback to the exact engine."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.calibration.controls import Region, feller_slack
from vol_assets.calibration.engines import Problem, evaluate
from vol_assets.calibration.quotes import Market, Quotes
from vol_assets.calibration.result import Fit, Residuals
from vol_assets.calibration.solver import (
    MAX_RADIUS,
    OUT_OF_EVALUATIONS,
    STOP_REASONS,
    Solution,
    promised_gain,
)
from vol_assets.calibration.step import best_step
from vol_assets.errors import Refusal
from vol_assets.pricing.params import N_PARAMS, PARAM_NAMES, PHI, HestonParams
from vol_assets.surrogate.domain import DisplacedDomain, Domain
from vol_assets.surrogate.forward import POSITION

AUDIT_TOLERANCE_BP = 1.0  # the most that surrogate and exact vols may differ on any quote
AUDIT_GAIN_BP = 0.05  # the most RMSE that a step of the exact engine may still promise

Method = Callable[[Problem, Quotes, Sequence[Floats]], Solution]


class Route(NamedTuple):
    """One model's fit of one market, and the engines that it goes through."""

    market: Market
    region: Region
    audit: bool
    exact: Problem
    domain: Domain | None = None  # the network's; None if the exact engine is asked for
    network: Problem | None = None  # None also if the region lies outside that domain
    prior: bool = False

    @property
    def engine(self) -> str:
        """The one asked for."""
        return "exact" if self.domain is None else "surrogate"

    def changed(self, change: Callable[[Problem], Problem]) -> "Route":
        return self._replace(
            exact=change(self.exact), network=self.network and change(self.network)
        )

    def solve(self, method: Method, starts: Sequence[Floats]) -> tuple[Solution, dict[str, Any]]:
        """The solution, and the fields of `Fit` that say how it was reached."""
        quotes, gap, spent = self.market.quotes, None, 0
        shortest, longest = quotes.maturities[0], quotes.maturities[-1]
        if self.domain is None:
            reason = None
        elif self.network is None:
            reason = "fixed or bounds put the parameters outside the network's domain"
        elif shortest < self.domain.maturity[0] or longest > self.domain.maturity[1]:
            reason = "a maturity is outside the network's domain"
        else:
            found = method(self.network, quotes, starts)
            reason = _fault(self.exact, self.network, self.domain, found)
            if self.audit and reason is None:
                found, gap, reason = _audit(self.exact, quotes, found)
            if reason is None:
                return found, {"engine": "surrogate", "audited": self.audit, "audit_gap_bp": gap}
            starts, spent = [*starts, found.point.x], found.evaluations
        found = method(self.exact, quotes, starts)
        found = found._replace(evaluations=spent + found.evaluations)
        return found, {"engine": "exact", "audit_gap_bp": gap, "fallback_reason": reason}

    def fit(self, method: Method, starts: Sequence[Floats]) -> Fit:
        found, how = self.solve(method, starts)
        return self.describe(found, **how)

    def describe(
        self, found: Solution, engine: str = "exact", audited: bool = True, **more: Any
    ) -> Fit:
        (point, stop, evaluations, _), problem = found, self.exact
        if point.rmse == np.inf:
            raise Refusal(
                "some quotes could not be priced from any start: check that log_moneyness is "
                "ln(strike / forward), maturity is in years, implied_vol is a fraction, and that "
                "fixed and bounds leave a model that reaches every strike"
            )
        params, active = point.draws[0, :N_PARAMS].tolist(), []
        for a in range(N_PARAMS):
            x, low, high = point.x[a], problem.low[a], problem.high[a]
            if x in (low, high):  # a bound is given back as it was given, free of rounding
                params[a] = self.region.low[a] if x == low else self.region.high[a]
                active += [PARAM_NAMES[a]] if low < high else []
        if problem.feller and feller_slack(point.x) < 1e-9:
            active.append("feller")
        quotes, _, weight = self.market
        rmse = point.rmse
        if weight is not quotes.weight:
            rmse = float(weight @ (point.rows[0] - quotes.vol) ** 2) ** 0.5
        return Fit(
            params=HestonParams(*params),
            rmse_bp=rmse * 1e4,
            engine=engine,
            requested_engine=self.engine,
            n_quotes=len(quotes.k),
            converged=stop != OUT_OF_EVALUATIONS,
            stop_reason=STOP_REASONS[stop],
            evaluations=evaluations,
            active_bounds=tuple(active),
            audited=audited,
            model="heston++" if len(problem.knots) else "heston",
            prior=self.prior,
            knots=tuple(problem.knots.tolist()),
            phi=tuple((point.x[N_PARAMS:] * problem.variances).cumsum().tolist()),
            details=Residuals(self.market, problem, point.x, point if audited else None),
            **more,
        )


def _fault(exact: Problem, network: Problem, domain: Domain, found: Solution) -> str | None:
    """Why the network's fit can't stand, as far as that shows without the exact pricer."""
    x, draws = found.point.x, found.point.draws
    limits = (ends.tolist() for ends in (x, network.low, network.high, exact.low, exact.high))
    if edges := [
        name
        for name, value, low, high, lowest, highest in zip(PARAM_NAMES, *limits, strict=False)
        if lowest < low == value or value == high < highest
    ]:
        return f"the fit reached the edge of the network's domain in {', '.join(edges)}"
    if (
        isinstance(domain, DisplacedDomain)
        and (draws[:, PHI] > domain.max_displacement(draws)).any()
    ):
        return "the displacement is outside the network's domain"
    if not np.abs(found.point.rows[POSITION]).max() <= 1:
        return "a strike is outside the network's range"
    if found.stop == OUT_OF_EVALUATIONS or found.point.rmse == np.inf:
        return "the surrogate's fit did not converge"
    return None


def _audit(exact: Problem, quotes: Quotes, found: Solution) -> tuple[Solution, float, str | None]:
    """The fit as the exact pricer sees it, the largest gap in bp, and what fails, if anything."""
    point, reason = evaluate(exact, quotes, found.point.x, True), None
    gap = float(np.abs(point.rows[0] - found.point.rows[0]).max()) * 1e4
    change = best_step(exact, point.x, point.gradient, point.gram, MAX_RADIUS)[2]
    if not gap <= AUDIT_TOLERANCE_BP:
        reason = f"surrogate and exact vols differ by {gap:.2f} bp"
    elif not promised_gain(point.cost, change) * 1e4 <= AUDIT_GAIN_BP:
        reason = "the exact engine sees a better fit nearby"
    return Solution(point, found.stop, found.evaluations + 1, found.curvature), gap, reason
