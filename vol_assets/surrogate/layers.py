"""The network's dense layers, compiled, in float32.

A smile takes `depth` rows: its values, then any forward-mode tangents, so that the Jacobian costs
the same matrix products. Rows go through those in blocks of six, which stay in registers.
"""

import numpy as np
from numpy.typing import NDArray

from vol_assets.compiled import inlined, kernel
from vol_assets.simd.functions import V, exp_single
from vol_assets.simd.lanes import SINGLES, load, splat, store
from vol_assets.surrogate.features import N_COEFFICIENTS

Singles = NDArray[np.float32]

BLOCK = 6
_PANEL = 32  # widths are padded to a multiple of this: two registers, or a multiple of two


def pack_layers(matrices: list[Singles]) -> Singles:
    """One zero-padded array, by layer, input and output, with the biases as the last input."""
    width = -(-max(matrix.shape[1] for matrix in matrices) // _PANEL) * _PANEL
    packed = np.zeros((len(matrices), width + 1, width), dtype=np.float32)
    for target, matrix in zip(packed, matrices, strict=True):
        target[: len(matrix) - 1, : matrix.shape[1]] = matrix[:-1]
        target[-1, : matrix.shape[1]] = matrix[-1]
    return packed


@inlined
def _add_pair(sums: V, left: V, right: V, x: float) -> V:
    return sums[0] + left * x, sums[1] + right * x


@kernel
def _dense(x: Singles, layer: Singles, n_in: int, n_out: int, y: Singles) -> None:
    """Each input is used for both halves of a panel at once, so 16 registers are enough."""
    zeros = splat(np.float32(0.0)), splat(np.float32(0.0))
    for j in range(0, n_out, 2 * SINGLES):
        for row in range(0, len(x), BLOCK):
            sums = zeros, zeros, zeros, zeros, zeros, zeros
            for i in range(n_in):
                left, right = load(layer, (i, j)), load(layer, (i, j + SINGLES))
                sums = (
                    _add_pair(sums[0], left, right, x[row, i]),
                    _add_pair(sums[1], left, right, x[row + 1, i]),
                    _add_pair(sums[2], left, right, x[row + 2, i]),
                    _add_pair(sums[3], left, right, x[row + 3, i]),
                    _add_pair(sums[4], left, right, x[row + 4, i]),
                    _add_pair(sums[5], left, right, x[row + 5, i]),
                )
            for r in range(BLOCK):
                store(y, (row + r, j), sums[r][0])
                store(y, (row + r, j + SINGLES), sums[r][1])


@kernel
def _activate(y: Singles, layer: Singles, n_out: int, depth: int, linear: bool) -> None:
    """Add the bias, and apply SiLU unless the layer is `linear`."""
    for row in range(0, len(y) - depth + 1, depth):
        for j in range(0, n_out, SINGLES):
            value = load(y, (row, j)) + load(layer, (len(layer) - 1, j))
            if linear:
                store(y, (row, j), value)
                continue
            gate = 1.0 / (1.0 + exp_single(-value))
            store(y, (row, j), value * gate)
            slope = gate * (1.0 + value * (1.0 - gate))
            for r in range(row + 1, row + depth):
                store(y, (r, j), load(y, (r, j)) * slope)


@kernel
def run_layers(layers: Singles, x: Singles, spare: Singles, n_in: int, depth: int) -> Singles:
    """From `n_in` features to coefficients, each in the first columns. Overwrites both buffers."""
    for index in range(len(layers)):
        last = index == len(layers) - 1
        n_out = N_COEFFICIENTS if last else layers.shape[2]
        _dense(x, layers[index], n_in, n_out, spare)
        _activate(spare, layers[index], n_out, depth, last)
        x, spare, n_in = spare, x, n_out
    return x
