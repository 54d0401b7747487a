"""A fit by the network, its audit by the exact pricer, and the fallback to the exact engine."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.calibration.controls import to_params
from vol_assets.calibration.engines import Problem, evaluate
from vol_assets.calibration.quotes import Quotes
from vol_assets.calibration.solver import MAX_RADIUS, OUT_OF_EVALUATIONS, Solution, promised_gain
from vol_assets.calibration.step import best_step
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.surrogate.domain import DisplacedDomain
from vol_assets.surrogate.model import Surrogate

AUDIT_TOLERANCE_BP = 1.0  # the most that surrogate and exact vols may differ on any quote
AUDIT_GAIN_BP = 0.05  # the most RMSE that a step of the exact engine may still promise

Method = Callable[[Problem, Quotes, Sequence[Floats]], Solution]


class Outcome(NamedTuple):
    solution: Solution
    engine: str
    audit_gap_bp: float | None = None
    fallback_reason: str | None = None


class Route(NamedTuple):
    """The engines that a fit goes through."""

    exact: Problem
    network: Problem | None = None  # None if the exact engine is asked for, or must serve
    surrogate: Surrogate | None = None
    audit: bool = True

    def changed(self, change: Callable[[Problem], Problem]) -> "Route":
        network = None if self.network is None else change(self.network)
        return self._replace(exact=change(self.exact), network=network)

    def run(self, method: Method, quotes: Quotes, starts: Sequence[Floats]) -> Outcome:
        if self.surrogate is None:
            return Outcome(method(self.exact, quotes, starts), "exact")
        shortest, longest = self.surrogate.domain.maturity
        reason: str | None
        gap, spent = None, 0
        if self.network is None:
            reason = "fixed or bounds put the parameters outside the network's domain"
        elif quotes.maturities[0] < shortest or quotes.maturities[-1] > longest:
            reason = "a maturity is outside the network's domain"
        else:
            solution = method(self.network, quotes, starts)
            reason = _fault(self.exact, self.network, self.surrogate, quotes, solution)
            if self.audit and reason is None:
                solution, gap, reason = _audit(self.exact, quotes, solution)
            if reason is None:
                return Outcome(solution, "surrogate", gap)
            starts, spent = [*starts, solution.point.x], solution.evaluations
        solution = method(self.exact, quotes, starts)
        solution = solution._replace(evaluations=spent + solution.evaluations)
        return Outcome(solution, "exact", gap, reason)


def on_bounds(problem: Problem, x: Floats) -> list[str]:
    """The parameters that lie on a bound without being fixed."""
    limits = zip(PARAM_NAMES, x.tolist(), problem.low.tolist(), problem.high.tolist(), strict=False)
    return [name for name, value, low, high in limits if (value == low) != (value == high)]


def _fault(
    exact: Problem, network: Problem, surrogate: Surrogate, quotes: Quotes, solution: Solution
) -> str | None:
    """What, short of an audit, speaks against the network's own fit."""
    x = solution.point.x
    limits = (ends.tolist() for ends in (x, network.low, network.high, exact.low, exact.high))
    if edges := [
        name
        for name, value, low, high, lowest, highest in zip(PARAM_NAMES, *limits, strict=False)
        if lowest < low == value or value == high < highest
    ]:
        return f"the fit reached the edge of the network's domain in {', '.join(edges)}"
    if isinstance(surrogate.domain, DisplacedDomain):
        phi = np.interp(quotes.maturities, [0, *exact.knots], [0, *exact.phi(x)])
        if (phi > surrogate.domain.max_displacement(to_params(x)[0], quotes.maturities)).any():
            return "the displacement is outside the network's domain"
    if not solution.point.in_range:
        return "a strike is outside the network's range"
    if solution.stop == OUT_OF_EVALUATIONS or solution.point.rmse == np.inf:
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
