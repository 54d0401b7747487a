"""The surrogate as users call it."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vol_assets.arrays import Floats
from vol_assets.pricing.heston import smile_vols
from vol_assets.pricing.params import HestonParams, parameter_rows
from vol_assets.pricing.smiles import Smiles, group_smiles
from vol_assets.surrogate.forward import BY_PARAMS, VOL, network_vols
from vol_assets.surrogate.layers import pack_layers
from vol_assets.surrogate.weights import WEIGHTS_FILE, Weights, read_weights

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the models inside the package; a checkout has them beside it.
SHIPPED_MODELS = (
    _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"
)

_VOLS_AT_ONCE = {"cpu": 2**16, "cuda": 2**23}
_WORTH_A_GPU = 2**22  # vols; fewer are done before torch has loaded


def weights_path(models_dir: str | Path | None = None) -> Path:
    """The weights in `models_dir` (by default `VOL_MODELS_DIR`), or else the shipped ones."""
    own = Path(
        models_dir or os.environ.get("VOL_MODELS_DIR") or "models", WEIGHTS_FILE
    ).expanduser()
    return own if own.exists() else SHIPPED_MODELS / WEIGHTS_FILE


class Surrogate:
    """The smile network. Outside its domain or strike range, the exact pricer answers instead."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.fingerprint, self.domain = weights.fingerprint, weights.domain
        self.layers = pack_layers([layer.decode() for layer in weights.layers])

    @staticmethod
    def load(models_dir: str | Path | None = None) -> "Surrogate":
        """Load the model in use: see `weights_path`. A file is read again once it changes."""
        path = weights_path(models_dir)
        status = path.stat()
        return _load(path, (status.st_ino, status.st_mtime_ns, status.st_size))

    def implied_vol(
        self, params: HestonParams, log_moneyness: ArrayLike, maturity: ArrayLike
    ) -> Floats:
        """As `heston_implied_vol`, from the network."""
        smiles = group_smiles(log_moneyness, maturity)
        return smiles.restore(self._evaluate(params.to_array()[None], smiles, 1)[VOL, 0])

    def jacobian(
        self, params: HestonParams, log_moneyness: ArrayLike, maturity: ArrayLike
    ) -> Floats:
        """∂vol/∂(κ, θ, ξ, ρ, v0) along the last axis."""
        smiles = group_smiles(log_moneyness, maturity)
        rows = self._evaluate(params.to_array()[None], smiles, 6)[BY_PARAMS, 0]
        return np.moveaxis(smiles.restore(rows), 0, -1)

    def implied_vol_batch(
        self,
        params: Sequence[HestonParams] | ArrayLike,
        log_moneyness: ArrayLike,
        maturity: ArrayLike,
        *,
        device: Literal["auto", "cpu", "cuda"] = "auto",
    ) -> Floats:
        """The same grid's vols for many parameter sets, shaped (set, *grid).

        `params` holds `HestonParams`, or rows (κ, θ, ξ, ρ, v0). Memory beyond the result's is
        bounded. "auto" takes a large batch to CUDA where torch has it.
        """
        sets, smiles = parameter_rows(params), group_smiles(log_moneyness, maturity)
        result = np.empty((len(sets), *smiles.shape))
        if device == "auto":
            device = "cuda" if result.size >= _WORTH_A_GPU and _has_cuda() else "cpu"
        if device not in _VOLS_AT_ONCE:
            raise ValueError(f'device must be "auto", "cpu" or "cuda", got {device!r}')
        step = max(_VOLS_AT_ONCE[device] // max(len(smiles.k) + 8 * len(smiles.maturities), 1), 1)
        for first in range(0, len(sets), step):
            chunk = sets[first : first + step]
            if device == "cuda":
                from vol_assets.surrogate.gpu import torch_vols

                vols, covered = torch_vols(self.weights, chunk, smiles, device)
                _hand_over(chunk, smiles, vols[None], covered)
            else:
                vols = self._evaluate(chunk, smiles, 1)[VOL]
            result[first : first + step] = smiles.restore(vols)
        return result

    def _evaluate(self, sets: Floats, smiles: Smiles, rows: int) -> Floats:
        """Shaped (row, set, quote)."""
        out = network_vols(self.layers, *smiles.for_each(sets), rows)
        out = out.reshape(rows + 1, len(sets), len(smiles.k))
        covered = self.domain.contains(sets[:, None], smiles.quote_maturities)
        _hand_over(sets, smiles, out[:-1], covered & (np.abs(out[-1]) <= 1))
        return out[:-1]


def _hand_over(sets: Floats, smiles: Smiles, out: Floats, covered: NDArray[np.bool_]) -> None:
    """Overwrite what the network does not cover with the exact pricer's values."""
    missed = np.flatnonzero(~covered.all(axis=1))
    if len(missed):
        wanted = ~covered[missed]
        quotes = smiles.for_each(sets[missed]).select(wanted.ravel())
        which, quote = np.nonzero(wanted)
        out[:, missed[which], quote] = smile_vols(*quotes, len(out))


@lru_cache(maxsize=4)
def _load(path: Path, version: tuple[int, ...]) -> Surrogate:
    return Surrogate(read_weights(path))


@cache
def _has_cuda() -> bool:
    if all(found.version.endswith("+cpu") for found in metadata.distributions(name="torch")):
        return False
    import torch

    return torch.cuda.is_available()
