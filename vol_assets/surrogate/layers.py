"""The network's dense layers, compiled, in float32.

Rows go through in blocks of six that stay in registers. A block is either six smiles, or one smile
and its five forward-mode tangents, so that the Jacobian costs the same matrix products.
"""

import numpy as np
from numpy.typing import NDArray

from vol_assets.compiled import inlined, kernel
from vol_assets.simd.functions import V, exp_single
from vol_assets.simd.lanes import SINGLES, load, splat, store
from vol_assets.surrogate.features import N_COEFFICIENTS, N_FEATURES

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
def _dense(x: Singles, layer: Singles, n_in: int, n_out: int, y: Singles, tangents: bool) -> None:
    """Each input is used for both halves of a panel at once, so 16 registers are enough."""
    zero = splat(np.float32(0.0))
    for j in range(0, n_out, 2 * SINGLES):
        bias = load(layer, (len(layer) - 1, j)), load(layer, (len(layer) - 1, j + SINGLES))
        rest = (zero, zero) if tangents else bias
        for row in range(0, len(x), BLOCK):
            sums = bias, rest, rest, rest, rest, rest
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
def _silu(y: Singles, tangents: bool) -> None:
    stride = BLOCK if tangents else 1
    for row in range(0, len(y), stride):
        for j in range(0, y.shape[1], SINGLES):
            value = load(y, (row, j))
            gate = 1.0 / (1.0 + exp_single(-value))
            store(y, (row, j), value * gate)
            slope = gate * (1.0 + value * (1.0 - gate))
            for r in range(row + 1, row + stride):
                store(y, (r, j), load(y, (r, j)) * slope)


@kernel
def run_layers(layers: Singles, x: Singles, spare: Singles, tangents: bool) -> Singles:
    """From features to coefficients, each in the first columns. Overwrites both buffers."""
    width = layers.shape[2]
    for index in range(len(layers)):
        last = index == len(layers) - 1
        n_in, n_out = width if index else N_FEATURES, N_COEFFICIENTS if last else width
        _dense(x, layers[index], n_in, n_out, spare, tangents)
        x, spare = spare, x
        if not last:
            _silu(x, tangents)
    return x
