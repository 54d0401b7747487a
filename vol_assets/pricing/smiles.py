"""Quotes arranged by expiry, the way the kernels take them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Bools, Floats, Ints
from vol_assets.compiled import kernel
from vol_assets.pricing.displacement import DisplacementLike, displacement_at
from vol_assets.pricing.inputs import as_floats, finite, flat, positive
from vol_assets.pricing.params import MATURITY, N_PARAMS, PHI


class Batch(NamedTuple):
    """Smiles with a draw each: the leading arguments of the pricing kernels."""

    draws: Floats
    starts: Ints
    k: Floats

    @classmethod
    def of_draws(cls, draws: Floats, k: Floats) -> "Batch":
        """Each draw with its own row of ascending k."""
        return cls(np.array(draws, order="C"), np.arange(len(draws) + 1) * k.shape[1], k.flatten())

    def select(self, wanted: Bools) -> "Batch":
        """Only the quotes marked in `wanted`."""
        before = np.append(0, np.cumsum(wanted))[self.starts]
        return Batch(self.draws[np.diff(before) > 0], np.unique(before), self.k[wanted])


class Smiles(NamedTuple):
    """Smile j has `maturities[j]` and the ascending log-moneyness `k[starts[j]:starts[j + 1]]`."""

    maturities: Floats
    starts: Ints
    k: Floats
    order: Ints  # where each quote stood in the flattened input
    shape: tuple[int, ...]  # of the input
    displacement: Floats | None = None  # of each smile, for Heston++

    def restore(self, values: Floats) -> Floats:
        """From the smiles' order, along the last axis, back to the input's order and shape."""
        restored = np.empty_like(values)
        restored[..., self.order] = values
        return restored.reshape(values.shape[:-1] + self.shape)[()]

    def for_each(self, sets: Floats) -> Batch:
        """These smiles once for each row of parameters."""
        draws = np.empty((len(sets), len(self.maturities), PHI + (self.displacement is not None)))
        draws[..., :N_PARAMS], draws[..., MATURITY] = sets[:, None], self.maturities
        if self.displacement is not None:
            draws[..., PHI] = self.displacement
        offsets = len(self.k) * np.arange(len(sets))[:, None]
        starts = np.append(offsets + self.starts[:-1], len(sets) * len(self.k))
        return Batch(draws.reshape(-1, draws.shape[2]), starts, np.tile(self.k, len(sets)))


@kernel
def _find_starts(k: Floats, maturity: Floats, displacement: Floats) -> Ints:
    """Where each smile begins, and the end. Empty if a quote is out of order or invalid."""
    starts = np.empty(len(k) + 1, dtype=np.int64)
    starts[0] = n = invalid = 0
    for i in range(len(k)):
        invalid += not (abs(k[i]) < np.inf) & (maturity[i] > 0) & (maturity[i] < np.inf)
    if invalid:
        return starts[:0]
    for i in range(1, len(k)):
        step = maturity[i] - maturity[i - 1]
        if step == 0:
            step = displacement[i] - displacement[i - 1]
        if step > 0:
            n += 1
            starts[n] = i
        elif step < 0 or k[i] < k[i - 1]:
            return starts[:0]
    n += len(k) > 0
    starts[n] = len(k)
    return starts[: n + 1]


def group_smiles(
    log_moneyness: ArrayLike, maturity: ArrayLike, displacement: DisplacementLike = None
) -> Smiles:
    """Check, broadcast and sort. Quotes of one smile share a maturity and a displacement."""
    k, t = as_floats("log_moneyness", log_moneyness), as_floats("maturity", maturity)
    phi = t if displacement is None else displacement_at(displacement, positive("maturity", t))
    shape = np.broadcast(k, t, phi).shape
    k, t = flat(k, shape), flat(t, shape)
    phi = t if displacement is None else flat(phi, shape)
    order, starts = np.arange(len(k)), _find_starts(k, t, phi)
    if not len(starts):
        finite("log_moneyness", log_moneyness)
        positive("maturity", maturity)
        order = np.lexsort((k, t) if displacement is None else (k, phi, t))
        k, t, phi = k[order], t[order], phi[order]
        starts = _find_starts(k, t, phi)
    first = starts[:-1]
    return Smiles(t[first], starts, k, order, shape, None if displacement is None else phi[first])
