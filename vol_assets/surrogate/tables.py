"""The exact pricer's values for many options that the network can't take, as at low variance.

On either side of the forward, ln(price) and the derivatives over the price are analytic in the
variance and the strike. So a Chebyshev table of exact values determines them across a box, with an
error that its last coefficients show. A box is halved until those are under `TOLERANCE`, or until
it holds too few options to gain by a table.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from vol_assets.arrays import Floats
from vol_assets.pricing import contour
from vol_assets.pricing.params import HestonParams
from vol_assets.pricing.smiles import Batch, Indices
from vol_assets.surrogate.options import MANY, Options

TOLERANCE = 1e-8  # of the price, and of the largest that a derivative over the price is in the box
_ROWS = contour.BY_STRIKE_TWICE + 1
_NODES = chebpts2(8), chebpts2(16)  # in the variance and the strike, from edge to edge
_TRANSFORMS = [np.linalg.inv(chebvander(nodes, len(nodes) - 1)) for nodes in _NODES]
_AT_ONCE = 2048  # options, so that their terms stay in cache


def exact_rows(params: HestonParams, options: Options) -> tuple[Indices, Floats]:
    """Where each option stood, and its rows of `contour.price_smiles`, each by its own integral."""
    batch, order = options.as_smiles(params, True)
    return order, contour.price_smiles(*batch, _ROWS)


def tabled_rows(params: HestonParams, options: Options) -> Iterator[tuple[Indices, Floats]]:
    """As `exact_rows`, in parts, from tables wherever they are both accurate and quicker."""
    left, boxes = np.ones(len(options.k), dtype=bool), _wings(options)
    while boxes:
        at = boxes.pop()
        if len(at) < MANY:
            continue
        axes = np.array([options.variance[at], options.k[at]])
        low, high = axes.min(axis=1, keepdims=True), axes.max(axis=1, keepdims=True)
        series = _series(params, options.take(at[:1]), low, high)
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
    order, rows = exact_rows(params, options.take(left))
    yield np.flatnonzero(left)[order], rows


def _wings(options: Options) -> list[Indices]:
    """Each large group of options with one maturity and φ, on one side of the forward."""
    if len(options.k) < MANY:
        return []
    key = options.with_expiry((options.k < 0).astype(np.int64))
    order = np.argsort(key, kind="stable")
    _, firsts, sizes = np.unique(key[order], return_index=True, return_counts=True)
    large = sizes >= MANY
    return [order[i : i + n] for i, n in zip(firsts[large], sizes[large], strict=True)]


def _series(params: HestonParams, one: Options, low: Floats, high: Floats) -> Floats:
    """Coefficients by row, variance and strike, at the maturity and φ of `one` option."""
    variance, k = (
        np.clip(a + (b - a) * (1 + nodes) / 2, a, b)
        for a, b, nodes in zip(low, high, _NODES, strict=True)
    )
    smiles = one.take(np.zeros(len(variance), dtype=np.int64))._replace(variance=variance)
    starts = len(k) * np.arange(len(variance) + 1)
    batch = Batch(smiles.rows(params, True), smiles.maturity, starts, np.tile(k, len(variance)))
    values = contour.price_smiles(*batch, _ROWS).reshape(_ROWS, len(variance), len(k))
    return _TRANSFORMS[0] @ np.where(np.isfinite(values), values, np.nan) @ _TRANSFORMS[1].T


def _errors(series: Floats) -> Floats:
    """Along the variance and along the strike. Infinite if some node had no price."""
    sizes = np.abs(series)
    scale = sizes.sum(axis=(1, 2)) + 1e-300
    scale[contour.LOG_PRICE] = 1.0
    tails = np.array([sizes[:, -2:].sum(axis=(1, 2)), sizes[..., -2:].sum(axis=(1, 2))])
    return np.where(np.isnan(tails), np.inf, tails / scale).max(axis=1)


def _read(series: Floats, by_variance: Floats, by_strike: Floats) -> Floats:
    _, n_variances, n_strikes = series.shape
    smiles = series.reshape(-1, n_strikes) @ chebvander(by_strike, n_strikes - 1).T
    terms = chebvander(by_variance, n_variances - 1).T
    return np.einsum("rvi,vi->ri", smiles.reshape(_ROWS, n_variances, -1), terms)
