"""Quotes arranged by expiry, the way the kernels take them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vol_assets.arrays import Floats
from vol_assets.compiled import kernel
from vol_assets.pricing.inputs import (
    Displacement,
    as_floats,
    displacement_at,
    finite,
    flat,
    positive,
)
from vol_assets.pricing.params import N_PARAMS

Indices = NDArray[np.int64]


class Batch(NamedTuple):
    """Smiles with a row of parameters each: the leading arguments of the pricing kernels."""

    params: Floats
    maturities: Floats
    starts: Indices
    k: Floats

    @classmethod
    def of_draws(cls, draws: Floats, k: Floats) -> "Batch":
        """Rows (κ, θ, ξ, ρ, v0, T), then φ for Heston++, each with a row of ascending k."""
        starts = np.arange(len(draws) + 1) * k.shape[1]
        return cls(
            np.delete(draws, N_PARAMS, axis=1), draws[:, N_PARAMS].copy(), starts, k.flatten()
        )

    def select(self, wanted: NDArray[np.bool_]) -> "Batch":
        """Only the quotes marked in `wanted`."""
        before = np.append(0, np.cumsum(wanted))[self.starts]
        kept = np.diff(before) > 0
        starts = np.append(before[:-1][kept], before[-1])
        return Batch(self.params[kept], self.maturities[kept], starts, self.k[wanted])


class Smiles(NamedTuple):
    """Smile j has `maturities[j]` and the ascending log-moneyness `k[starts[j]:starts[j + 1]]`."""

    maturities: Floats
    starts: Indices
    k: Floats
    order: Indices  # where each quote stood in the flattened input
    shape: tuple[int, ...]  # of the input
    displacement: Floats | None = None  # of each smile, for Heston++

    def arrange(self, values: ArrayLike) -> Floats:
        """From the input's order to the smiles'."""
        return flat(values, self.shape)[self.order]

    def restore(self, values: Floats) -> Floats:
        """From the smiles' order, along the last axis, back to the input's order and shape."""
        restored = np.empty_like(values)
        restored[..., self.order] = values
        return restored.reshape(values.shape[:-1] + self.shape)[()]

    @property
    def quote_maturities(self) -> Floats:
        return np.repeat(self.maturities, np.diff(self.starts))

    def for_each(self, sets: Floats) -> Batch:
        """These smiles once for each row of parameters."""
        offsets = len(self.k) * np.arange(len(sets))[:, None]
        params = np.repeat(sets, len(self.maturities), axis=0)
        if self.displacement is not None:
            params = np.column_stack([params, np.tile(self.displacement, len(sets))])
        return Batch(
            params,
            np.tile(self.maturities, len(sets)),
            np.append(offsets + self.starts[:-1], len(sets) * len(self.k)),
            np.tile(self.k, len(sets)),
        )


@kernel
def _find_starts(k: Floats, maturity: Floats, displacement: Floats) -> Indices:
    """Where each smile begins, and the end. Empty if a quote is out of order, or unsound."""
    starts = np.empty(len(k) + 1, dtype=np.int64)
    starts[0] = n = unsound = 0
    for i in range(len(k)):
        unsound += not (abs(k[i]) < np.inf) & (maturity[i] > 0) & (maturity[i] < np.inf)
    if unsound:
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
    log_moneyness: ArrayLike, maturity: ArrayLike, displacement: Displacement = None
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
