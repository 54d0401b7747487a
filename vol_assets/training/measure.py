"""How good a network is: its error against the exact pricer, and the arbitrage it holds.

Both go through the compiled forward pass, with no hand-over, on draws that training never saw.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from vol_assets.arrays import Floats
from vol_assets.pricing.black import black_price
from vol_assets.pricing.params import MATURITY, PHI
from vol_assets.pricing.smiles import Batch
from vol_assets.surrogate.domain import DOMAIN, DisplacedDomain, Domain
from vol_assets.surrogate.features import smile_frame
from vol_assets.surrogate.forward import VOL, network_vols
from vol_assets.surrogate.layers import Singles
from vol_assets.training.labels import exact_smiles
from vol_assets.training.sampling import climb, edge_draws, even_draws, outer_points

_STREAM = [2**32 - 1] * 3  # training shards are seeded with two numbers
_DELTAS = np.linspace(0.99, 0.01, 25)
_RANGE = np.linspace(-1, 1, 65)
_MATURITIES, _STRIKE_STEPS, _FINER = 48, 200, 8
_CLIMB_ROUNDS = 400
ROUNDING = 1e-12  # a smaller violation is none
_VALUE = attrgetter("value")
ARBITRAGE_KINDS = ("call_spread", "butterfly", "calendar")


class Worst(NamedTuple):
    """The largest value of some measure, and where it lies."""

    value: float
    draw: Floats  # κ, θ, ξ, ρ, v0, T, and φ for Heston++
    log_moneyness: float


class Errors(NamedTuple):
    """In basis points of vol."""

    mean: float
    p99: float
    worst: Worst


def _network_smiles(layers: Singles, draws: Floats, k: Floats) -> Floats:
    return network_vols(layers, *Batch.of_draws(draws, k), 1)[VOL].reshape(k.shape)


def _worst(values: Floats, draws: Floats, k: Floats) -> Worst:
    row, column = np.unravel_index(values.argmax(), values.shape)
    return Worst(float(values[row, column]), draws[row], float(k[row, column]))


def strikes_by_delta(draws: Floats) -> Floats:
    """Strikes at call deltas of 99% to 1%, moved to the end of the strike range if past it."""
    k = smile_frame(draws).log_moneyness(_RANGE)
    s = exact_smiles(draws, k) * np.sqrt(draws[:, [MATURITY]])
    rising = k / s - s / 2  # −d₁
    return np.array([np.interp(-ndtri(_DELTAS), *pair) for pair in zip(rising, k, strict=True)])


def measure_errors(
    layers: Singles, n: int, domain: Domain = DOMAIN, *, edges: bool = False, wings: bool = False
) -> Errors:
    """On n fresh draws, even or crowded to the `edges`, by delta or out to the `wings`' ends."""
    draws = (edge_draws if edges else even_draws)(n, np.random.default_rng(_STREAM), domain)
    k = smile_frame(draws).log_moneyness(_RANGE) if wings else strikes_by_delta(draws)
    error = np.abs(_network_smiles(layers, draws, k) - exact_smiles(draws, k)) * 1e4
    return Errors(float(error.mean()), float(np.quantile(error, 0.99)), _worst(error, draws, k))


def height_above_hull(strike: Floats, price: Floats) -> Floats:
    """Row by row, how far each price lies above the lower convex hull.

    The hull's slopes are the isotonic regression of the prices' slopes.
    """
    steps = np.diff(strike)
    slopes = np.diff(price) / steps
    for row in np.flatnonzero((np.diff(slopes) * steps[:, 1:]).min(axis=1) < -1e-15):  # not convex
        slopes[row] = isotonic_regression(slopes[row], weights=steps[row]).x
    return price - np.cumsum(np.column_stack([price[:, 0], slopes * steps]), axis=1)


def strike_violations(strike: Floats, calls: Floats) -> tuple[Floats, Floats]:
    """Call-spread and butterfly violations in rows of call prices, on a forward of 1.

    Measured against running extrema and the convex hull, they don't shrink with the grid's step.
    """
    puts = calls + strike - 1
    spread = np.maximum(
        calls - np.minimum.accumulate(calls, axis=1), np.maximum.accumulate(puts, axis=1) - puts
    )
    return spread, height_above_hull(strike, calls)


def calendar_violations(calls: Floats) -> Floats:
    """How far calls, by maturity and strike in the last two axes, lie under an earlier one."""
    return np.nan_to_num(np.fmax.accumulate(calls, axis=-2) - calls)


def _edges(steps: int, domain: Domain) -> Floats:
    """Points along every edge of the domain at its longest maturity, corners included."""
    axes = np.arange(domain.size)
    corners = np.indices([2] * domain.size).reshape(domain.size, -1).T
    along = np.linspace(0, 1, steps + 1)
    unit = np.vstack([np.where(axes == axis, x, corners) for axis in axes for x in along])
    unit[:, MATURITY] = 1.0
    return np.unique(unit, axis=0)


def _term_structures(point: Floats, size: int, domain: Domain) -> list[Floats]:
    """Runs of draws with the parameters of a point, along which no price may fall.

    The first takes every maturity. For Heston++ it holds φ as flat as the domain allows, and a
    second raises φ from 0 to its limit at the point's own maturity. Any rising φ(T) is made of
    such moves.
    """
    low, high = domain.maturity  # even in ln T, for the short end, and in T, for the long
    grid = np.union1d(np.geomspace(low, high, size // 2), np.linspace(low, high, size // 2))
    by_maturity = np.tile(domain.from_unit(point[None]), (len(grid), 1))
    by_maturity[:, MATURITY] = grid
    if not isinstance(domain, DisplacedDomain):
        return [by_maturity]
    by_maturity[:, PHI] = np.minimum(by_maturity[:, PHI], domain.max_displacement(by_maturity))
    unit = np.tile(point, (size // 2, 1))
    unit[:, PHI] = np.linspace(0, 1, len(unit))
    return [by_maturity, domain.from_unit(unit)]


def _violations(layers: Singles, point: Floats, domain: Domain, fineness: int) -> dict[str, Worst]:
    """The worst of each kind on the surfaces of one point of the unit cube."""
    runs = _term_structures(point, _MATURITIES * fineness, domain)
    found = [_run_violations(layers, draws, fineness) for draws in runs]
    return {kind: max((each[kind] for each in found), key=_VALUE) for kind in ARBITRAGE_KINDS}


def _run_violations(layers: Singles, draws: Floats, fineness: int) -> dict[str, Worst]:
    """Each smile is taken across its whole strike range. Calendars use the strikes of six."""

    def calls(k: Floats) -> Floats:
        return black_price(
            1.0, np.exp(k), draws[:, [MATURITY]], _network_smiles(layers, draws, k), True
        )

    own = smile_frame(draws).log_moneyness(np.linspace(-1, 1, _STRIKE_STEPS * fineness + 1))
    common = np.tile(own[np.linspace(0, len(own) - 1, 6, dtype=int), ::4].ravel(), (len(own), 1))
    in_range = (common >= own[:, :1]) & (common <= own[:, -1:])
    spread, butterfly = strike_violations(np.exp(own), calls(own))
    calendar = calendar_violations(np.where(in_range, calls(common), np.nan))
    return {
        "call_spread": _worst(spread, draws, own),
        "butterfly": _worst(butterfly, draws, own),
        "calendar": _worst(calendar, draws, common),
    }


def measure_arbitrage(layers: Singles, n: int, domain: Domain = DOMAIN) -> dict[str, Worst]:
    """The worst violation of each kind, as a price over the forward.

    It takes n outer draws and n/200 steps along each edge of the domain, climbs from the
    worst n/500 of them, and measures where it ends on a finer grid.
    """
    rng = np.random.default_rng(_STREAM)
    points = np.vstack([_edges(n // 200 + 1, domain), outer_points(n, rng, domain)])
    found = [_violations(layers, point, domain, 1) for point in points]

    def worst_of(kind: str) -> Worst:
        def score(tried: Floats) -> Floats:
            return np.array([_violations(layers, point, domain, 1)[kind].value for point in tried])

        ranked = np.argsort([-each[kind].value for each in found])[: n // 500 + 1]
        if (worst := found[ranked[0]][kind]).value < ROUNDING:
            return worst
        peaks = climb(points[ranked], score, min(n, _CLIMB_ROUNDS), rng)
        finer = [_violations(layers, point, domain, _FINER)[kind] for point in peaks]
        return max(worst, *finer, key=_VALUE)

    return {kind: worst_of(kind) for kind in ARBITRAGE_KINDS}


class Report(NamedTuple):
    draws: int  # for each measure of error
    surfaces: int  # for arbitrage, besides the edges
    domain: Errors
    edges: Errors
    wings: Errors
    arbitrage: dict[str, Worst]

    @property
    def figures(self) -> dict[str, float]:
        mean, p99, worst = self.domain
        arbitrage = {kind: found.value for kind, found in self.arbitrage.items()}
        return {"mean_bp": mean, "p99_bp": p99, "max_bp": worst.value, **arbitrage}


def measure_network(layers: Singles, draws: int, domain: Domain = DOMAIN) -> Report:
    surfaces = max(draws // 10, 1)
    return Report(
        draws,
        surfaces,
        measure_errors(layers, draws, domain),
        measure_errors(layers, draws, domain, edges=True),
        measure_errors(layers, draws, domain, wings=True),
        measure_arbitrage(layers, surfaces, domain),
    )
