"""Paths of the price over its forward.

The variance steps to the square of a truncated normal that has the exact mean and variance, as in
Andersen's quadratic scheme ("Efficient simulation of the Heston stochastic volatility model",
2008), but at any ratio of the two. The price steps by Platen's explicit scheme of weak order two
(Kloeden and Platen, 1992, section 15.1), which reads the leverage on both sides of the price and so
needs no derivative of it. Each step of the price has a mean of exactly 0.
"""

import warnings
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from vol_assets.arrays import Floats, Ints
from vol_assets.compiled import inlined, kernel, vector_kernel
from vol_assets.exotics.leverage import Dynamics
from vol_assets.exotics.market import INSTANT
from vol_assets.exotics.mesh import subdivided

Singles = NDArray[np.float32]

BATCH = 2048  # paths that share one scrambling of Sobol's points
_QUASI_RANDOM = 16  # the slowest waves of each Brownian motion, which Sobol's points decide
_STEPS_PER_MESH_STEP = 0.5  # of the coarsest paths, on the coarsest mesh
_DIFFUSION_PER_STEP = 0.3  # the most variance of du / √u in a step of the coarsest paths
_MOST_STEPS_PER_YEAR = 1000
_PARTS = (2, 4, 8, 16)  # into which the coarsest steps are cut
_MOST_STEPS = 20_000  # which bounds the memory of a batch
_CHECKED_STRIKES = np.array([-1.0, 0.0, 0.8])  # in standard deviations
_MESH_ERROR = 0.005  # of the price at the money. Shorter steps would not remove it
_CELLS = 256  # of each step's table of the leverage
_SHAPES = 4096  # of the table of the variance's steps
_LEAST_SHARE = 0.05  # of the price, left after a step
_TINY, _ALMOST = 1e-12, 1 - 1e-9


def refinements(model: Dynamics, dates: Floats) -> Iterator[Floats]:
    """Times that reach the `dates`. Each set halves the steps of the one before."""
    mesh = model.mesh
    spans = np.diff(mesh.times)
    fast = np.minimum(
        model.variance.diffusion(mesh.times) / _DIFFUSION_PER_STEP, _MOST_STEPS_PER_YEAR * spans
    )
    clock = np.append(0, np.cumsum(np.maximum(fast, 2 * _STEPS_PER_MESH_STEP / mesh.fineness)))
    coarsest = subdivided(np.append(0, dates), mesh.times, clock)
    for parts in _PARTS:
        if parts == _PARTS[0] or len(coarsest) * parts < _MOST_STEPS:
            steps = np.arange((len(coarsest) - 1) * parts + 1) / parts
            yield np.interp(steps, np.arange(len(coarsest)), coarsest)


def simulate(model: Dynamics, dates: Floats, n_paths: int, seed: int) -> Floats:
    """The price over its forward, shaped (date, path).

    A thin name's rough leverage needs short steps. They are halved until the paths give back the
    market's options at the last date, to within their noise. A warning says if they never do.
    """
    x, firsts = np.empty((len(dates), n_paths)), range(0, n_paths, BATCH)
    k = model.market.total_vol(dates[-1]) * _CHECKED_STRIKES
    puts = model.market.prices(k, dates[-1:])[0] + np.maximum(np.expm1(k), 0)
    for times in refinements(model, dates):
        walk = Walk(model, times, dates)
        for first, normals in zip(firsts, shocks(times, len(firsts), seed), strict=True):
            x[:, first : first + BATCH] = walk(normals)[:, : n_paths - first]
        payoffs = np.maximum(np.exp(k)[:, None] - x[-1], 0)
        allowed = np.maximum(1.5 * payoffs.std(axis=1) / np.sqrt(n_paths), _MESH_ERROR * puts[1])
        misses = np.abs(payoffs.mean(axis=1) - puts)
        if n_paths < BATCH or (misses <= allowed).all():
            return x
    warnings.warn(
        f"Even on the shortest steps, these paths miss the market's puts by "
        f"{misses.max() / puts[1]:.1%} of the one at the money, which is more than their noise",
        stacklevel=3,
    )
    return x


def shocks(times: Floats, n_batches: int, seed: int) -> Iterator[Singles]:
    """Batches of standard normals, shaped (Brownian motion, step, path), in one reused array.

    The second half of a batch has the fast waves of the first, with their signs changed.
    """
    rng, spans = np.random.default_rng(seed), np.diff(times)
    count = min(_QUASI_RANDOM, len(spans))
    phase = np.pi * (times[1:] - spans / 2) / times[-1]
    waves = np.cos(np.outer(phase, np.arange(count))) * np.sqrt(spans)[:, None]
    waves = np.linalg.qr(waves)[0].astype(np.float32)
    points = np.round(qmc.Sobol(2 * count, bits=24, rng=rng).random(BATCH).T * 2**24).astype(int)
    half = BATCH // 2
    fast, normals = (np.empty((2, len(spans), size), np.float32) for size in (half, BATCH))
    for _ in range(n_batches):
        shifted = (points ^ rng.integers(2**24, size=(2 * count, 1))) + 0.5  # a digital shift
        slow = ndtri(shifted / 2**24).astype(np.float32).reshape(count, 2, BATCH).swapaxes(0, 1)
        draws = rng.bit_generator.random_raw(fast.size // 4).view(np.uint16).reshape(fast.shape)
        replaced = waves.T @ _quantiles().take(draws, out=fast, mode="wrap")
        np.matmul(waves, slow + np.concatenate([-replaced, replaced], axis=2), out=normals)
        normals[..., :half] += fast
        normals[..., half:] -= fast
        yield normals


def joined(normals: Singles) -> Singles:
    """The same Brownian motions over steps that are twice as long."""
    return np.asarray((normals[:, ::2] + normals[:, 1::2]) * np.float32(0.5**0.5))


@cache
def _quantiles() -> Singles:
    """Equally likely values of a normal. A draw from them is far quicker than numpy's own."""
    values = ndtri((np.arange(2**16) + 0.5) / 2**16)
    return np.asarray(values / values.std(), np.float32)


class Walk:
    """One model's steps between given times."""

    def __init__(self, model: Dynamics, times: Floats, dates: Floats) -> None:
        mesh, clock = model.mesh, model.market.clock(times)
        self._rho = model.variance.params.rho
        self._stops = np.searchsorted(times, dates - INSTANT)
        widths = np.interp(times[1:], mesh.times, mesh.total_vols)
        self._moments = np.vstack([model.variance.moments(clock[:-1], clock[1:]), widths]).T.copy()
        place = np.linspace(-1, 1, _CELLS + 1) * _ALMOST  # `_place`, inverted
        k = np.sign(place) * np.log1p(widths[:, None] * np.abs(place) / (1 - np.abs(place)))
        rows = zip(k, model.accrued_between(times), strict=True)
        self._table = np.sqrt([np.interp(at, mesh.k, row) for at, row in rows])

    def __call__(self, normals: Singles) -> Floats:
        """The price over its forward at the dates, shaped (date, path)."""
        tables = self._moments, self._table, _variance_steps()
        return np.asarray(_walk(normals, *tables, self._rho, self._stops))


@cache
def _variance_steps() -> Floats:
    """Rows α and β, such that max(α + β·Z, 0)² has mean 1 and a standard deviation s.

    The columns are even in s / (1 + s).
    """
    b = np.sinh(np.linspace(12, -2.4, 40_000))  # α / β
    below, density = ndtr(b), np.exp(-b * b / 2) / np.sqrt(2 * np.pi)
    second = (1 + b**2) * below + b * density
    fourth = (3 + 6 * b**2 + b**4) * below + (5 * b + b**3) * density
    s = np.sqrt(fourth / second**2 - 1)
    columns, known = np.linspace(0, 1, _SHAPES + 1), np.append(0, s / (1 + s))
    alpha, beta = np.append(1, b / np.sqrt(second)), np.append(0, 1 / np.sqrt(second))
    return np.array([np.interp(columns, known, alpha), np.interp(columns, known, beta)])


@kernel
def _look_up(row: Floats, places: Floats, out: Floats) -> None:
    """Linear interpolation, in a loop of its own because it would keep others from vectorising."""
    for p in range(len(places)):
        cell = np.uint32(places[p])
        out[p] = row[cell] + (places[p] - cell) * (row[cell + np.uint32(1)] - row[cell])


@inlined
def _place(x: float, width: float) -> float:
    """In a table of the leverage, whose cells crowd within `width` of 1 and reach to 0 and ∞."""
    return (1 + _ALMOST * (x - 1) / (abs(x - 1) + width * min(x, 1.0))) * (_CELLS / 2)


@vector_kernel
def _walk(
    normals: Singles, moments: Floats, table: Floats, shapes: Floats, rho: float, stops: Ints
) -> Floats:
    n = normals.shape[2]
    out, x, u, done = np.empty((len(stops), n)), np.empty(n), np.empty(n), 0
    mean, deviation, alpha, beta = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    here, up, down, place = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    reach, shock, bend = np.empty(n), np.empty(n), np.empty(n)
    for p in range(n):
        x[p] = u[p] = 1.0
    for step in range(len(table)):
        kept, added, carried, width = moments[step]
        for p in range(n):
            mean[p] = 1 + kept * (u[p] - 1) + _TINY
            deviation[p] = np.sqrt(added + carried * u[p] + _TINY)
            place[p] = deviation[p] / (deviation[p] + mean[p]) * (_ALMOST * _SHAPES)
            here[p] = _place(x[p], width)
        _look_up(shapes[0], place, alpha)
        _look_up(shapes[1], place, beta)
        _look_up(table[step], here, here)
        for p in range(n):
            after = mean[p] * max(alpha[p] + beta[p] * normals[0, step, p], 0.0) ** 2
            # Time runs at the speed u, and the price's shock has the variance of what passes.
            root, passed = np.sqrt(0.5 * (u[p] + mean[p])), 0.5 * (u[p] + after)
            own = np.sqrt((1 - rho * rho) * passed) * normals[1, step, p]
            shock[p] = own + rho * root * (after - mean[p]) / deviation[p]
            bend[p] = (shock[p] * shock[p] - passed) / root
            u[p], reach[p] = after, min(here[p] * root, 0.5)
        for p in range(n):
            up[p] = _place(x[p] * (1 + reach[p]), width)
            down[p] = _place(x[p] * (1 - reach[p]), width)
        _look_up(table[step], up, up)
        _look_up(table[step], down, down)
        for p in range(n):
            high, low = (1 + reach[p]) * up[p], (1 - reach[p]) * down[p]
            change = (high + low + 2 * here[p]) * shock[p] + (high - low) * bend[p]
            x[p] *= max(1 + 0.25 * change, _LEAST_SHARE)
        while done < len(stops) and stops[done] == step + 1:
            for p in range(n):
                out[done, p] = x[p]
            done += 1
    return out
