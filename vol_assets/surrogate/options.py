"""Options that share their parameters but for v0, as those on simulated paths do.

Each v0 is another smile, and so another pass of the network. Where many options share a maturity,
their variances are sorted into narrow cells instead. The network makes three smiles for each cell,
and an option's values lie on the parabola through those three at its own strike.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vol_assets.arrays import Floats
from vol_assets.pricing.params import V0, HestonParams
from vol_assets.pricing.smiles import Batch, Indices
from vol_assets.surrogate.forward import POSITION, network_vols
from vol_assets.surrogate.model import Surrogate

MANY = 1000  # options; fewer gain nothing by interpolation
_NODES = np.polynomial.chebyshev.chebpts1(3)
# The width of a cell in ln(v0 + κθT/2), over √(1 − ρ²). The parabola's error is then about 1e-6
# of the vol, which is under a tenth of the network's.
_CELL = 1 / 16


class Options(NamedTuple):
    """One value of each for every option."""

    variance: Floats
    maturity: Floats
    displacement: Floats
    k: Floats

    def take(self, which: Indices | NDArray[np.bool_]) -> "Options":
        return Options(*(values[which] for values in self))

    def rows(self, params: HestonParams, displaced: bool) -> Floats:
        """A kernel's row of parameters for each option."""
        shared = [*params.to_array(), 0.0] if displaced else params.to_array()
        rows = np.tile(shared, (len(self.k), 1))
        rows[:, V0] = self.variance
        if displaced:
            rows[:, -1] = self.displacement
        return rows

    def with_expiry(self, key: Indices) -> Indices:
        """A key that is equal where the given one, the maturity and φ all are."""
        for values in self.maturity, self.displacement:
            if np.ptp(values) > 0:
                key = key + (key.max() + 1) * np.unique(values, return_inverse=True)[1]
        return key

    def as_smiles(self, params: HestonParams, displaced: bool) -> tuple[Batch, Indices]:
        """The options grouped into smiles, and where each of them stood."""
        order = np.lexsort((self.k, *self[:-1]))
        ordered = self.take(order)
        first = np.flatnonzero(np.diff(ordered[:-1], prepend=-1).any(axis=0))
        smiles, starts = ordered.take(first), np.append(first, len(order))
        return Batch(smiles.rows(params, displaced), smiles.maturity, starts, ordered.k), order


def network_rows(
    network: Surrogate, params: HestonParams, options: Options
) -> tuple[Floats, Indices]:
    """All the rows of `network_vols` for options in the network's domain, and where each stood."""
    displaced = network.model != "heston"
    if len(options.k) >= MANY and (found := _from_cells(network, params, options)):
        return found
    batch, order = options.as_smiles(params, displaced)
    return _with_strike_derivatives(network, batch), order


def _with_strike_derivatives(network: Surrogate, batch: Batch) -> Floats:
    return network_vols(network.layers, *batch, batch.params.shape[1] + 3)


def _from_cells(
    network: Surrogate, params: HestonParams, options: Options
) -> tuple[Floats, Indices] | None:
    """None if the options are spread over too many cells to gain by it."""
    shift, width = params.kappa * params.theta / 2, _CELL * math.sqrt(1 - params.rho**2)
    origin = network.domain.v0[0] + shift * options.maturity
    place = np.log((options.variance + shift * options.maturity) / origin) / width
    key = options.with_expiry(place.astype(np.int64))
    order = np.argsort(key)
    first = np.flatnonzero(np.diff(key[order], prepend=-1))
    if 2 * len(_NODES) * len(first) > len(order):
        return None
    place, k, starts = place[order], options.k[order], np.append(first, len(order))
    cells, origin = options.take(order[first]), origin[order[first]]
    whole = np.floor(place)
    x, total = 2 * (place - whole) - 1, None
    for node in _NODES:
        level = origin * np.exp((whole[first] + (1 + node) / 2) * width)
        at_node = cells._replace(variance=level - shift * cells.maturity)
        rows = at_node.rows(params, network.model != "heston")
        out = _with_strike_derivatives(network, Batch(rows, cells.maturity, starts, k))
        out[POSITION, np.abs(out[POSITION]) > 1] = np.nan  # out of range at one node is out
        out *= math.prod((x - other) / (node - other) for other in _NODES if other != node)
        total = out if total is None else np.add(total, out, out=total)
    return total, order  # type: ignore[return-value]
