"""The batch call on a torch device. Imported only when one is asked for."""

import numpy as np
import torch
from numpy.typing import NDArray

from vol_assets.arrays import Floats
from vol_assets.pricing.smiles import Smiles
from vol_assets.surrogate.features import chebyshev_sum, smile_frame
from vol_assets.surrogate.weights import Weights


@torch.inference_mode()
def torch_vols(weights: Weights, draws: Floats, smiles: Smiles, device: str) -> Floats:
    """As `network_vols` gives vols and positions, for draws shaped (set, smile, column).

    The matrix products are in float64. A process may allow TF32 for float32 ones, and its ten-bit
    mantissa would cost whole basis points.
    """

    def send(array: NDArray[np.generic]) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float64, device=device)

    frame = smile_frame(send(draws), torch)
    x = frame.features
    for index, layer in enumerate(weights.layers):
        matrix = send(layer.decode())
        x = torch.nn.functional.silu(x) if index else x
        x = torch.nn.functional.linear(x, matrix[:-1].T, matrix[-1])

    vols, positions = [], []
    for j, k in enumerate(send(smiles.k).split(np.diff(smiles.starts).tolist())):
        smile = type(frame)(*(part[:, j] for part in frame))
        position = smile.position(k, torch)
        shape = chebyshev_sum(x[:, j].float(), position.float()).exp()
        vols.append(smile.root_w / smiles.maturities[j] ** 0.5 * shape)
        positions.append(position)
    return torch.stack([torch.cat(vols, 1), torch.cat(positions, 1)]).flatten(1).cpu().numpy()
