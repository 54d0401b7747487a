"""Options that share their parameters but for v0, as those on simulated paths do.

An option is a draw, with a column for φ, and a log-moneyness k.

Each v0 is another smile, and so another pass of the network. Where many options share a maturity,
their variances are sorted into narrow cells instead. The network makes three smiles for each cell,
and an option's values lie on the parabola through those three at its own strike.
"""

import math

import numpy as np

from vol_assets.arrays import Floats, Ints
from vol_assets.pricing.params import KAPPA, MATURITY, RHO, THETA, V0
from vol_assets.pricing.smiles import Batch
from vol_assets.surrogate.forward import POSITION, network_vols
from vol_assets.surrogate.model import Surrogate

MANY = 1000  # options; fewer gain nothing by interpolation
_NODES = np.polynomial.chebyshev.chebpts1(3)
# The width of a cell in ln(v0 + κθT/2), over √(1 − ρ²). The parabola's error is then about 1e-6
# of the vol, which is under a tenth of the network's.
_CELL = 1 / 16


def group_options(draws: Floats, key: Ints) -> tuple[Ints, Ints]:
    """An order that gathers the options of one key, maturity and φ, and where each group starts."""
    for values in draws.T[MATURITY:]:
        if (values != values[0]).any():
            key = key + (key.max() + 1) * np.unique(values, return_inverse=True)[1]
    order = np.argsort(key)
    return order, np.flatnonzero(np.diff(key[order], prepend=-1))


def as_smiles(draws: Floats, k: Floats) -> tuple[Batch, Ints]:
    """The options grouped into smiles, and where each of them stood."""
    order = np.lexsort((k, *draws.T[V0:]))
    first = np.flatnonzero(np.diff(draws.T[V0:].take(order, axis=1), prepend=-1).any(axis=0))
    return Batch(draws.take(order[first], axis=0), np.append(first, len(k)), k[order]), order


def network_rows(network: Surrogate, draws: Floats, k: Floats) -> tuple[Floats, Ints]:
    """All the rows of `network_vols` for options in the network's domain, and where each stood."""
    if len(k) >= MANY and (found := _from_cells(network, draws, k)):
        return found
    batch, order = as_smiles(draws, k)
    return _all_rows(network, *batch), order


def _all_rows(network: Surrogate, draws: Floats, starts: Ints, k: Floats) -> Floats:
    size = network.domain.size
    return network_vols(network.layers, np.ascontiguousarray(draws[:, :size]), starts, k, size + 2)


def _from_cells(network: Surrogate, draws: Floats, k: Floats) -> tuple[Floats, Ints] | None:
    """None if the options are spread over too many cells to gain by it."""
    shift = draws[0, KAPPA] * draws[0, THETA] / 2 * draws[:, MATURITY]
    origin, width = network.domain.v0[0] + shift, _CELL * math.sqrt(1 - draws[0, RHO] ** 2)
    place = np.log((draws[:, V0] + shift) / origin) / width
    order, first = group_options(draws, place.astype(np.int64))
    if 2 * len(_NODES) * len(first) > len(k):
        return None
    place, k, starts, one = place[order], k[order], np.append(first, len(k)), order[first]
    cells, whole = draws[one], np.floor(place)
    x, total = 2 * (place - whole) - 1, None
    for node in _NODES:
        cells[:, V0] = origin[one] * np.exp((whole[first] + (1 + node) / 2) * width) - shift[one]
        out = _all_rows(network, cells, starts, k)
        out[POSITION, np.abs(out[POSITION]) > 1] = np.nan  # a strike must be in range at each node
        out *= math.prod((x - other) / (node - other) for other in _NODES if other != node)
        total = out if total is None else np.add(total, out, out=total)
    return total, order  # type: ignore[return-value]
