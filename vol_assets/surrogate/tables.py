"""The exact pricer's values for many options that the network can't take, as at low variance.

On either side of the forward, ln(price) and the derivatives over the price are analytic in the
variance and the strike. So a Chebyshev table of exact values determines them across a box, with an
error that its last coefficients show. A box is halved until those are under `TOLERANCE`, or until
it holds too few options to gain by a table.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from vol_assets.arrays import Floats, Ints
from vol_assets.pricing import contour
from vol_assets.pricing.params import V0
from vol_assets.pricing.smiles import Batch
from vol_assets.surrogate.options import MANY, as_smiles, group_options

TOLERANCE = 1e-8  # of the price, and of the largest that a derivative over the price is in the box
_NODES = chebpts2(8), chebpts2(16)  # in the variance and the strike, from edge to edge
_TRANSFORMS = [np.linalg.inv(chebvander(nodes, len(nodes) - 1)) for nodes in _NODES]
_AT_ONCE = 2048  # options, so that their terms stay in cache


def exact_rows(draws: Floats, k: Floats) -> tuple[Ints, Floats]:
    """Where each option stood, and its rows of `contour.price_smiles`, each by its own integral."""
    batch, order = as_smiles(draws, k)
    return order, contour.price_smiles(*batch, contour.ALL_ROWS)


def tabled_rows(draws: Floats, k: Floats) -> Iterator[tuple[Ints, Floats]]:
    """As `exact_rows`, in parts, from tables wherever they are both accurate and quicker."""
    left, boxes = np.ones(len(k), dtype=bool), _wings(draws, k) if len(k) >= MANY else []
    while boxes:
        at = boxes.pop()
        if len(at) < MANY:
            continue
        axes = np.array([draws[at, V0], k[at]])
        low, high = axes.min(axis=1, keepdims=True), axes.max(axis=1, keepdims=True)
        series = _series(draws[at[0]], low, high)
        errors = _errors(series)
        position = 2 * (axes - low) / np.where(high > low, high - low, 1.0) - 1
        if errors.max() <= TOLERANCE:
            left[at] = False
            for first in range(0, len(at), _AT_ONCE):
                part = slice(first, first + _AT_ONCE)
                yield at[part], _read(series, *position[:, part])
        elif (high > low).any():
            lower = position[np.argmax(np.where((high > low)[:, 0], errors, -1.0))] < 0
            boxes += [at[lower], at[~lower]]
    order, rows = exact_rows(draws[left], k[left])
    yield np.flatnonzero(left)[order], rows


def _wings(draws: Floats, k: Floats) -> list[Ints]:
    """Each large group of options with one maturity and φ, on one side of the forward."""
    order, first = group_options(draws, (k < 0).astype(np.int64))
    stop = np.append(first[1:], len(order))
    return [order[first[i] : stop[i]] for i in np.flatnonzero(stop - first >= MANY)]


def _series(draw: Floats, low: Floats, high: Floats) -> Floats:
    """Coefficients by row, variance and strike, at the maturity and φ of `draw`."""
    variance, k = (
        np.clip(a + (b - a) * (1 + nodes) / 2, a, b)
        for a, b, nodes in zip(low, high, _NODES, strict=True)
    )
    draws = np.tile(draw, (len(variance), 1))
    draws[:, V0] = variance
    batch = Batch.of_draws(draws, np.tile(k, (len(draws), 1)))
    values = contour.price_smiles(*batch, contour.ALL_ROWS).reshape(-1, len(variance), len(k))
    return _TRANSFORMS[0] @ np.where(np.isfinite(values), values, np.nan) @ _TRANSFORMS[1].T


def _errors(series: Floats) -> Floats:
    """Along the variance and along the strike. Infinite if some node had no price."""
    sizes = np.abs(series)
    scale = sizes.sum(axis=(1, 2)) + 1e-300
    scale[contour.LOG_PRICE] = 1.0
    tails = np.array([sizes[:, -2:].sum(axis=(1, 2)), sizes[..., -2:].sum(axis=(1, 2))])
    return np.where(np.isnan(tails), np.inf, tails / scale).max(axis=1)


def _read(series: Floats, by_variance: Floats, by_strike: Floats) -> Floats:
    n_rows, n_variances, n_strikes = series.shape
    smiles = series.reshape(-1, n_strikes) @ chebvander(by_strike, n_strikes - 1).T
    terms = chebvander(by_variance, n_variances - 1).T
    return np.einsum("rvi,vi->ri", smiles.reshape(n_rows, n_variances, -1), terms)
