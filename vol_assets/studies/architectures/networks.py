"""Three networks, each from rows of parameters to vols shaped (row, maturity, strike)."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from vol_assets.studies.lattice import LATTICE, Lattice, Surfaces, interpolate
from vol_assets.surrogate.features import smile_frame
from vol_assets.training.config import TrainingSpec
from vol_assets.training.network import SmileNetwork

_NODES = math.prod(LATTICE.shape)
as_float32 = partial(torch.as_tensor, dtype=torch.float32)


class _OnLattice(nn.Module):
    """Standardises the parameters going in, and each node's vol coming out, by the training set."""

    def __init__(self, data: Surfaces, body: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.inputs, self.outputs = (torch.std_mean(as_float32(values), 0) for values in data)

    def forward(self, params: Tensor) -> Tensor:
        (spread, mean), (vol_spread, vol_mean) = self.inputs, self.outputs
        return vol_mean + vol_spread * self.body((params - mean) / spread).view(-1, *LATTICE.shape)

    def between_nodes(self, params: Tensor, lattice: Lattice) -> Tensor:
        return torch.as_tensor(interpolate(self(params).numpy(), lattice))


class LatticeMlp(_OnLattice):
    """5 inputs, 3 × 80 SiLU, 48 outputs."""

    def __init__(self, data: Surfaces, width: int = 80) -> None:
        hidden = [m for n in (5, width, width) for m in (nn.Linear(n, width), nn.SiLU())]
        super().__init__(data, nn.Sequential(*hidden, nn.Linear(width, _NODES)))


class _Tokens(nn.Module):
    """A token for each node: its learned position plus a projection of the parameters."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.5 * torch.randn(_NODES, width))
        self.projection = nn.Linear(5, width)

    def forward(self, params: Tensor) -> Tensor:
        return self.positions + self.projection(params)[:, None]


class GridTransformer(_OnLattice):
    """Two pre-norm attention blocks and a head for each token, about as large as the MLP."""

    def __init__(self, data: Surfaces, width: int = 32, heads: int = 2) -> None:
        blocks = [
            nn.TransformerEncoderLayer(
                width, heads, 2 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(2)
        ]
        super().__init__(data, nn.Sequential(_Tokens(width), *blocks, nn.Linear(width, 1)))


class ProductionNetwork(nn.Module):
    """The production architecture at its default size, trained afresh: one pass for each expiry."""

    def __init__(self, data: Surfaces) -> None:
        super().__init__()
        size = TrainingSpec.model_validate({})
        self.network = SmileNetwork(size.width, size.depth)
        self.network.standardise(as_float32(smile_frame(LATTICE.smiles(data.params)[0]).features))

    def forward(self, params: Tensor, lattice: Lattice = LATTICE) -> Tensor:
        draws, k = (torch.as_tensor(a).to(params) for a in lattice.smiles(params.numpy()))
        vols = self.network.total_vol(draws, k) / draws[:, 5:].sqrt()
        return vols.view(-1, *lattice.shape)

    between_nodes = forward


Network = _OnLattice | ProductionNetwork
NETWORKS = {
    "lattice_mlp": LatticeMlp,
    "grid_transformer": GridTransformer,
    "smile_network": ProductionNetwork,
}
