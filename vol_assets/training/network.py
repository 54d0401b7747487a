"""The smile network in torch. `surrogate.features` says what goes in and what comes out."""

import itertools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from vol_assets.surrogate.features import N_COEFFICIENTS, N_FEATURES, chebyshev_sum, smile_frame


class SmileNetwork(nn.Module):
    """A SiLU MLP from one expiry's features to the Chebyshev coefficients of its smile."""

    mean: Tensor
    spread: Tensor
    decay: Tensor

    def __init__(self, width: int, depth: int, n_features: int = N_FEATURES) -> None:
        super().__init__()
        sizes = [n_features, *[width] * depth]
        self.hidden = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))
        self.head = nn.Linear(width, N_COEFFICIENTS)
        with torch.no_grad():  # start near the flat smile
            self.head.weight.mul_(0.1)
            self.head.bias.zero_()
        self.register_buffer("mean", torch.zeros(n_features))
        self.register_buffer("spread", torch.ones(n_features))
        self.register_buffer("decay", 1 / torch.arange(1.0, N_COEFFICIENTS + 1))

    def standardise(self, features: Tensor) -> None:
        """Take the inputs' scale from a sample of them."""
        self.mean, self.spread = features.mean(0), features.std(0)

    def forward(self, features: Tensor) -> Tensor:
        x = (features - self.mean) / self.spread
        for layer in self.hidden:
            x = nn.functional.silu(layer(x))
        return self.head(x) * self.decay

    def total_vol(self, draws: Tensor, k: Tensor) -> Tensor:
        """σ·√T for draws at rows of log-moneyness, in the draws' precision."""
        frame = smile_frame(draws, torch)
        coefficients = self(frame.features.to(self.mean.dtype)).to(draws.dtype)
        return frame.root_w * chebyshev_sum(coefficients, frame.position(k, torch)).exp()

    def matrices(self) -> list[NDArray[np.float32]]:
        """Each layer as inputs by outputs, its bias as a last row, with all scaling folded in."""
        layers = [
            torch.vstack([layer.weight.T, layer.bias]).detach().double()
            for layer in self.modules()
            if isinstance(layer, nn.Linear)
        ]
        layers[0][:-1] /= self.spread[:, None]
        layers[0][-1] -= self.mean.double() @ layers[0][:-1]
        layers[-1] *= self.decay
        return [layer.float().cpu().numpy() for layer in layers]
