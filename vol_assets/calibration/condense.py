"""A few weighted points that stand in for many quotes. A fit always ends on the quotes themselves.

An expiry's quotes are a measure on the strike axis. Its n Gauss nodes sum any polynomial of degree
under 2n as the quotes do. So if the vols are projected on polynomials of degree under n, a model
smile that is such a polynomial has the same squared error at the nodes as at the quotes, but for a
constant: `Quotes.floor`. The axis is u = z / ⁴√(1 + z²), with z the log-moneyness in standard
deviations, which draws in the wings so that smiles are nearer to polynomials.
"""

import math

import numpy as np

from vol_assets.arrays import Floats
from vol_assets.calibration.quotes import Quotes
from vol_assets.compiled import kernel, vector_kernel

_ALPHA, _BETA, _VOL = range(3)  # rows: the polynomials' recurrence, and the vols' coefficients


@vector_kernel
def _polynomials(u: Floats, vol: Floats, weight: Floats, table: Floats) -> int:
    """Fill `table` by Stieltjes' procedure, and say how many polynomials the strikes allow.

    They are orthonormal under weights that sum to 1, with βⱼ·pⱼ₊₁ = (u − αⱼ)·pⱼ − βⱼ₋₁·pⱼ₋₁.
    """
    latest, before = np.zeros(len(u)), np.full(len(u), -1.0)
    alpha, scale, beta = 0.0, 0.0, 1.0
    for j in range(table.shape[1]):
        norm = moment = level = 0.0
        for i in range(len(u)):
            p = (u[i] - alpha) * scale * latest[i] - beta * before[i]
            before[i], latest[i] = scale * latest[i], p
            norm += weight[i] * p * p
            moment += weight[i] * p * p * u[i]
            level += weight[i] * p * vol[i]
        if norm < 1e-8:
            return j
        alpha, beta = moment / norm, math.sqrt(norm)
        scale = 1 / beta
        table[_ALPHA, j], table[_BETA, j], table[_VOL, j] = alpha, beta, level * scale
    return table.shape[1]


@kernel
def _nodes(table: Floats, n: int, lowest: float, out: Floats, first: int) -> None:
    """Write the roots of pₙ, their vols and their weights to the rows of `out`.

    Laguerre's method, with the roots found so far divided out, climbs to each from below.
    """
    u = lowest - 1e-3
    for found in range(n):
        for _ in range(50):
            p, slope, bend, last_p, last_slope, last_bend = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for j in range(n):  # unnormalised, which leaves the roots where they are
                gap, back = u - table[_ALPHA, j], table[_BETA, j] ** 2
                bend, last_bend = gap * bend + 2 * slope - back * last_bend, bend
                slope, last_slope = gap * slope + p - back * last_slope, slope
                p, last_p = gap * p - back * last_p, p
            if p == 0:
                break
            g = slope / p
            h = g * g - bend / p
            for i in range(first, first + found):
                pull = 1 / (u - out[0, i])
                g, h = g - pull, h - pull * pull
            left = n - found
            root = math.sqrt(max((left - 1) * (left * h - g * g), 0.0))
            step = left / (g + math.copysign(root, g))
            u -= step
            if abs(step) < 1e-5:
                break
        p, last_p, squares, vol = 1.0, 0.0, 1.0, table[_VOL, 0]
        for j in range(1, n):
            rising = (u - table[_ALPHA, j - 1]) * p - table[_BETA, j - 1] * last_p
            p, last_p = rising / table[_BETA, j], p
            squares, vol = squares + p * p, vol + table[_VOL, j] * p
        out[0, first + found], out[1, first + found], out[2, first + found] = u, vol, 1 / squares
        u += 1e-3


@vector_kernel
def condense(quotes: Quotes, n_smiles: int, n_nodes: int) -> Quotes:
    """At most `n_nodes` Gauss nodes on each of at most `n_smiles` smiles.

    Where there are more expiries, neighbours in ln T are pooled at their mean, keeping each
    quote's k/√T.
    """
    times, bounds, count = quotes.maturities, quotes.starts, len(quotes.maturities)
    width = math.log(times[-1] / times[0]) / n_smiles if count > n_smiles else 0.0
    maturities, starts = np.empty(n_smiles), np.empty(n_smiles + 1, dtype=np.int64)
    out, table = np.empty((3, n_smiles * n_nodes)), np.empty((3, n_nodes))
    all_u, all_weight = np.empty(len(quotes.k)), np.empty(len(quotes.k))
    smile = last = starts[0] = 0
    floor = quotes.floor
    while last < count:
        first, last = last, last + 1
        while last < count and (
            smile == n_smiles - 1 or times[last] < times[first] * math.exp(width)
        ):
            last += 1
        mass = level = squares = log_time = 0.0
        for j in range(first, last):
            part = 0.0
            for i in range(np.uint64(bounds[j]), np.uint64(bounds[j + 1])):
                part += quotes.weight[i]
                level += quotes.weight[i] * quotes.vol[i]
                squares += quotes.weight[i] * quotes.vol[i] ** 2
            mass, log_time = mass + part, log_time + part * math.log(times[j] / times[first])
        maturities[smile] = times[first] * math.exp(log_time / mass)
        deviation, lowest = 0.5 * level / mass, math.inf
        for j in range(first, last):
            by_k = 1 / (deviation * math.sqrt(times[j]))
            for i in range(np.uint64(bounds[j]), np.uint64(bounds[j + 1])):
                z = np.float32(quotes.k[i] * by_k)
                all_u[i] = z / np.sqrt(np.sqrt(np.float32(1) + z * z))
                all_weight[i] = quotes.weight[i] / mass
            lowest = min(lowest, all_u[bounds[j]])
        span = slice(bounds[first], bounds[last])
        n = _polynomials(all_u[span], quotes.vol[span], all_weight[span], table)
        _nodes(table, n, lowest, out, starts[smile])
        starts[smile + 1] = starts[smile] + n
        for i in range(starts[smile], starts[smile + 1]):
            u = out[0, i]
            z = u * math.sqrt(0.5 * (u * u + math.sqrt(u**4 + 4)))
            out[0, i], out[2, i] = z * deviation * math.sqrt(maturities[smile]), out[2, i] * mass
        for j in range(n):
            squares -= mass * table[_VOL, j] ** 2
        floor += max(squares, 0.0)
        smile += 1
    end = starts[smile]
    return Quotes(
        maturities[:smile], starts[: smile + 1], out[0, :end], out[1, :end], out[2, :end], floor
    )
