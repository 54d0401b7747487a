"""Heston prices as contour integrals, with the nodes shared among an expiry's strikes.

The out-of-the-money price over the forward, at k = ln(strike / forward), is

    (1/2πi) ∫ M(s)·exp((1 − s)·k) / (s·(s − 1)) ds

upwards through any finite moment c > 1 for a call, or c < 0 for a put. The contour crosses the real
axis at the integrand's saddle point, so that far wings keep their relative precision, and bends
along a hyperbola towards the side where the integrand decays. On it the midpoint rule converges
geometrically. Each strike measures its own cancellation and step error, and gets a new contour or
a finer step where the shared one won't do.
"""

import math
from typing import NamedTuple

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import inlined, kernel
from vol_assets.pricing.params import N_PARAMS
from vol_assets.pricing.transform import (
    GRID,
    Expiry,
    log_moment,
    log_moment_gradient,
    make_expiry,
    moment_span,
)
from vol_assets.simd.functions import V, cis, exp, log
from vol_assets.simd.lanes import (
    DOUBLES,
    absolute,
    count,
    imag,
    lane,
    load,
    real,
    splat,
    store,
    to_complex,
    total,
    where,
)

# Rows of `price_smiles`' result: ln(price), then each derivative of the price, over the price.
# Those in the parameters and φ come before the ones named here.
LOG_PRICE = 0
BY_MATURITY, BY_STRIKE, BY_STRIKE_TWICE, ALL_ROWS = range(N_PARAMS + 2, N_PARAMS + 6)

# A Gaussian decays within π/4 of the vertical: bending half of that leaves the widest margin.
_BEND = math.pi / 8
_STEP = 0.09
_MAX_HALVINGS = 3
_MAX_BLOCKS = 512  # of DOUBLES nodes
_STEP_TOLERANCE = 1e-11  # estimated relative error of the midpoint rule
_NEGLIGIBLE = 1e-14  # size of a block of terms, against the first term
_MAX_CANCELLATION = 300.0  # against that of the strike which the contour was placed for
_NARROW_SPAN = 0.05  # under this, cross between the poles at 0 and 1 instead

# A block of nodes holds complex fields: these three, then the weight times each derivative.
_OFFSET, _LOG_MOMENT, _WEIGHT = 0, 1, 2
_MIDPOINTS = np.arange(DOUBLES) + 0.5
_SIGNS = (-1.0) ** np.arange(DOUBLES)


class Contour(NamedTuple):
    """s(y) = crossing + scale·(sin(bend + iy) − sin(bend)), with nodes `step` apart in y."""

    crossing: float
    log_moment: float  # at the crossing
    scale: float
    bend: float
    step: float


@inlined
def _bend(m: Expiry, k: float) -> float:
    """Far out, the integrand goes as exp(−s·(k + ρ·(v0 + κθT)/ξ))."""
    drift = m.rho * (m.v0 + m.kappa * m.theta * m.maturity) / m.xi
    return _BEND if k + drift > 0 else -_BEND


@kernel
def _place(m: Expiry, k: float, side: float, span: float, step: float) -> Contour:
    """Find the saddle for strike k by zooming in on a grid, with a barrier at both ends."""
    pole = 0.5 + 0.5 * side
    if span < _NARROW_SPAN:
        side, span = -side, 1.0
    low, width = -30.0, 42.0  # of the logit of the distance from the pole
    best, curvature = 1, 1.0
    distance = moment = splat(0.0)
    for zoom in range(16):
        distance = span / (1.0 + exp(-low - width * load(GRID, 0)))
        c = pole + side * distance
        moment = real(log_moment(m, to_complex(c, 0.0)))
        size = moment - side * distance * k - log(absolute(c * (c - 1.0)) * (span - distance))
        best = 0
        for i in range(1, DOUBLES):
            if lane(size, i) < lane(size, best):
                best = i
        low, width = low + best * width / (DOUBLES + 1), 2 * width / (DOUBLES + 1)
        i = min(max(best, 1), DOUBLES - 2)
        before, after = lane(size, i - 1) - lane(size, i), lane(size, i + 1) - lane(size, i)
        left = lane(distance, i) - lane(distance, i - 1)
        right = lane(distance, i + 1) - lane(distance, i)
        curvature = 2 * (before / left + after / right) / (left + right)
        if zoom >= 2 and before + after < 1.0:
            break
    at = lane(distance, best)
    scale = min(2.0 * min(at, span - at), 3.0 / math.sqrt(max(curvature, 1e-200)))
    return Contour(pole + side * at, lane(moment, best), scale, _bend(m, k), step)


@inlined
def _put(nodes: Floats, block: int, field: int, z: V) -> None:
    store(nodes, (block, 2 * field, 0), real(z))
    store(nodes, (block, 2 * field + 1, 0), imag(z))


@inlined
def _get(nodes: Floats, block: int, field: int) -> V:
    return to_complex(load(nodes, (block, 2 * field, 0)), load(nodes, (block, 2 * field + 1, 0)))


@kernel
def _make_block(m: Expiry, path: Contour, nodes: Floats, block: int, derivatives: bool) -> None:
    growth = exp(path.step * (block * DOUBLES + load(_MIDPOINTS, 0)))
    cosh, sinh = 0.5 * (growth + 1.0 / growth), 0.5 * (growth - 1.0 / growth)
    sin, cos = math.copysign(math.sin(_BEND), path.bend), math.cos(_BEND)
    offset = path.scale * to_complex(sin * (cosh - 1.0), cos * sinh)
    s = path.crossing + offset
    weight = path.scale * path.step / math.pi * to_complex(cos * cosh, -sin * sinh) / (s * (s - 1))
    if derivatives:
        gradient = log_moment_gradient(m, s)
        moment = gradient[0]
        for row in range(1, BY_STRIKE):
            _put(nodes, block, _WEIGHT + row, weight * gradient[row])
        _put(nodes, block, _WEIGHT + BY_STRIKE, weight * (1.0 - s))
        _put(nodes, block, _WEIGHT + BY_STRIKE_TWICE, weight * (1.0 - s) * (1.0 - s))
    else:
        moment = log_moment(m, s)
    _put(nodes, block, _OFFSET, offset)
    _put(nodes, block, _LOG_MOMENT, moment - path.log_moment)
    _put(nodes, block, _WEIGHT, weight)


@inlined
def _integrate(
    m: Expiry, path: Contour, k: float, nodes: Floats, made: int, waves: Floats, derivatives: bool
) -> tuple[float, float, float, int, int]:
    """Sum blocks until they are negligible, making those past the `made` that exist.

    Gives the sum, the sum of the terms' sizes, the error of a rule with twice the step, and the
    blocks used and made. `waves` keeps each node's exponential, for the derivatives.
    """
    value = size = coarse = splat(0.0)
    negligible, used = 0.0, 0
    while used < _MAX_BLOCKS:
        if used == made:
            _make_block(m, path, nodes, used, derivatives)
            made += 1
        power = _get(nodes, used, _LOG_MOMENT) - _get(nodes, used, _OFFSET) * k
        wave = cis(imag(power)) * exp(real(power))
        _put(waves, used, 0, wave)
        term = wave * _get(nodes, used, _WEIGHT)
        term_size = absolute(real(term)) + absolute(imag(term))
        value, size, coarse = value + real(term), size + term_size, coarse + imag(term)
        if used == 0:
            negligible = _NEGLIGIBLE * lane(term_size, 0)
        used += 1
        if count(where(load(_MIDPOINTS, 0) > DOUBLES - 2, term_size, 0.0) > negligible) == 0:
            return total(value), total(size), abs(total(coarse * load(_SIGNS, 0))), used, made
    return math.nan, math.nan, math.nan, used, made


@inlined
def _derivative(nodes: Floats, waves: Floats, used: int, row: int) -> float:
    value = splat(0.0)
    for block in range(used):
        value += real(_get(waves, block, 0) * _get(nodes, block, _WEIGHT + row))
    return total(value)


@kernel
def _price_wing(
    m: Expiry, k: Floats, first: int, stop: int, side: int, out: Floats, work: tuple[Floats, Floats]
) -> None:
    """Price strikes outwards from the money: calls upwards (`side` 1) or puts downwards."""
    nodes, waves = work
    derivatives = len(out) > 1
    span = moment_span(m, float(side))
    path = Contour(0.0, 0.0, 0.0, 0.0, _STEP)
    i, anchor, made, halvings, allowed = first, first - side, 0, 0, 0.0
    must_place = True
    while i != stop:
        # A strike whose phase turns too far between nodes would alias, unseen by the error check.
        turn = 0.0 if must_place else abs(k[i] - k[anchor]) * path.scale * path.step
        if must_place or turn > math.pi / 2 or _bend(m, k[i]) != path.bend:
            halvings = halvings + 1 if anchor == i else 0
            path = _place(m, k[i], float(side), span, _STEP / 2**halvings)
            anchor, made = i, 0
        value, size, coarse, used, made = _integrate(m, path, k[i], nodes, made, waves, derivatives)
        log_unit = path.log_moment + (1.0 - path.crossing) * k[i]
        # Between the poles, the integral lacks the residue of one of them.
        residue = math.exp(min(k[i], 0.0) - log_unit) if span < _NARROW_SPAN else 0.0
        value += residue
        if anchor == i:
            allowed = _MAX_CANCELLATION * size / abs(value)
        error = (coarse / size) ** 2 * abs(size / value)  # halving a step squares its error
        sound = error <= _STEP_TOLERANCE and size <= allowed * value
        must_place = not sound and (anchor != i or halvings < _MAX_HALVINGS)
        if must_place:
            continue
        if error < 1e-6 and value > 1e-13 * size:
            out[LOG_PRICE, i] = log_unit + math.log(value)
        else:  # Unresolved, as past the end of the support at ρ = ±1. log_unit bounds its log.
            out[LOG_PRICE, i] = -math.inf if log_unit < -40.0 else math.nan
        for row in range(1, len(out)):
            extra = residue if side < 0 and row >= BY_STRIKE else 0.0
            out[row, i] = (_derivative(nodes, waves, used, row) + extra) / value
        i += side


@kernel
def price_smiles(draws: Floats, starts: Ints, k: Floats, rows: int) -> Floats:
    """Price the smile of `draws[j]` at the ascending log-moneyness `k[starts[j]:starts[j + 1]]`.

    Gives the first `rows` rows, a column per strike.
    A log price that can't be resolved is −∞ if it is surely under −40, and otherwise NaN.
    """
    out = np.empty((rows, len(k)))
    nodes = np.empty((_MAX_BLOCKS, 2 * (_WEIGHT + ALL_ROWS), DOUBLES))
    waves = np.empty((_MAX_BLOCKS, 2, DOUBLES))
    for j in range(len(draws)):
        m = make_expiry(draws[j])
        money = starts[j]
        while money < starts[j + 1] and k[money] < 0:
            money += 1
        for side, stop in ((1, starts[j + 1]), (-1, starts[j] - 1)):
            first = money if side > 0 else money - 1
            if first != stop:
                _price_wing(m, k, first, stop, side, out, (nodes, waves))
    return out
