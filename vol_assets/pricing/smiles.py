"""Quotes arranged by expiry, the way the kernels take them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vol_assets.arrays import Floats
from vol_assets.compiled import kernel
from vol_assets.pricing.inputs import finite, flat, positive

Indices = NDArray[np.int64]


class Batch(NamedTuple):
    """Smiles with a row of parameters each: the leading arguments of the pricing kernels."""

    params: Floats
    maturities: Floats
    starts: Indices
    k: Floats

    @classmethod
    def of_draws(cls, draws: Floats, k: Floats) -> "Batch":
        """Rows (κ, θ, ξ, ρ, v0, T), each with its own row of ascending log-moneyness."""
        starts = np.arange(len(draws) + 1) * k.shape[1]
        return cls(draws[:, :5].copy(), draws[:, 5].copy(), starts, k.flatten())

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
        return Batch(
            np.repeat(sets, len(self.maturities), axis=0),
            np.tile(self.maturities, len(sets)),
            np.append(offsets + self.starts[:-1], len(sets) * len(self.k)),
            np.tile(self.k, len(sets)),
        )


@kernel
def _find_starts(k: Floats, maturity: Floats) -> Indices:
    """Where each maturity begins, and the end. Empty if the quotes are out of order."""
    starts = np.zeros(len(k) + 1, dtype=np.int64)
    n = 0
    for i in range(1, len(k) + 1):
        if i == len(k) or maturity[i] > maturity[i - 1]:
            n += 1
            starts[n] = i
        elif maturity[i] < maturity[i - 1] or k[i] < k[i - 1]:
            return starts[:0]
    return starts[: n + 1]


def group_smiles(log_moneyness: ArrayLike, maturity: ArrayLike) -> Smiles:
    """Check, broadcast and sort."""
    k, t = finite("log_moneyness", log_moneyness), positive("maturity", maturity)
    shape = np.broadcast_shapes(k.shape, t.shape)
    k, t = flat(k, shape), flat(t, shape)
    order, starts = np.arange(len(k)), _find_starts(k, t)
    if not len(starts):
        order = np.lexsort((k, t))
        k, t = k[order], t[order]
        starts = _find_starts(k, t)
    return Smiles(t[starts[:-1]], starts, k, order, shape)
