"""The surrogate as users call it."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats
from vol_assets.pricing.displacement import DisplacementLike
from vol_assets.pricing.heston import smile_vols
from vol_assets.pricing.inputs import log_moneyness_array, non_negative, one_of
from vol_assets.pricing.params import (
    MODELS,
    PHI,
    Model,
    ParamsLike,
    as_model,
    is_displaced,
    parameter_rows,
)
from vol_assets.pricing.smiles import Smiles, group_smiles
from vol_assets.surrogate.forward import POSITION, VOL, network_vols
from vol_assets.surrogate.layers import pack_layers
from vol_assets.surrogate.weights import WEIGHTS_FILE, Weights, model_folder, read_weights

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the models inside the package; a checkout has them beside it.
SHIPPED_MODELS = (
    _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"
)

_VOLS_AT_ONCE = {"cpu": 2**16, "cuda": 2**23}
_WORTH_A_GPU = 2**22  # vols; fewer are done before torch has loaded


def weights_path(models_dir: str | Path | None = None, model: Model = "heston") -> Path:
    """The weights in `models_dir` (by default `VOL_MODELS_DIR`), or else the shipped ones."""
    folder = models_dir or os.environ.get("VOL_MODELS_DIR") or "models"
    one_of("model", model, MODELS)
    own, shipped = _own_and_shipped(folder, model)
    return own if own.exists() else shipped


@lru_cache(maxsize=8)  # joining paths would cost a twentieth of a fit
def _own_and_shipped(folder: str | Path, model: Model) -> list[Path]:
    roots = Path(folder).expanduser(), SHIPPED_MODELS
    return [model_folder(root, model) / WEIGHTS_FILE for root in roots]


class Surrogate:
    """One model's smile network. Outside its domain or strike range, the exact pricer answers.

    The methods take a `displacement`, as `heston_price` does, if the model is Heston++.
    """

    def __init__(self, weights: Weights) -> None:
        self.weights, self.model = weights, weights.domain.model
        self.fingerprint, self.domain = weights.fingerprint, weights.domain
        self.layers = pack_layers([layer.decode() for layer in weights.layers])

    @staticmethod
    def load(models_dir: str | Path | None = None, model: Model = "heston") -> "Surrogate":
        """Load the model in use: see `weights_path`. A file is read again once it changes."""
        path = weights_path(models_dir, model)
        status = path.stat()
        return _load(path, model, (status.st_ino, status.st_mtime_ns, status.st_size))

    def implied_vol(
        self,
        params: ParamsLike,
        log_moneyness: ArrayLike,
        maturity: ArrayLike,
        *,
        displacement: DisplacementLike = None,
    ) -> Floats:
        """As `heston_implied_vol`, from the network."""
        params, displacement = as_model(params, displacement)
        smiles = self._group(log_moneyness, maturity, displacement)
        return smiles.restore(self._evaluate(params.to_array()[None], smiles, 1)[VOL, 0])

    def jacobian(
        self,
        params: ParamsLike,
        log_moneyness: ArrayLike,
        maturity: ArrayLike,
        *,
        displacement: DisplacementLike = None,
    ) -> Floats:
        """∂vol/∂(κ, θ, ξ, ρ, v0) along the last axis, and then ∂vol/∂φ for Heston++."""
        params, displacement = as_model(params, displacement)
        smiles = self._group(log_moneyness, maturity, displacement)
        rows = self._evaluate(params.to_array()[None], smiles, self.domain.size)[1:, 0]
        return np.moveaxis(smiles.restore(rows), 0, -1)

    def implied_vol_batch(
        self,
        params: Sequence[ParamsLike] | ArrayLike,
        log_moneyness: ArrayLike,
        maturity: ArrayLike,
        *,
        displacement: DisplacementLike = None,
        displacement_scale: ArrayLike = 1.0,
        device: Literal["auto", "cpu", "cuda"] = "auto",
    ) -> Floats:
        """The same grid's vols for many parameter sets, shaped (set, *grid).

        `params` holds `HestonParams`, or rows (κ, θ, ξ, ρ, v0). The sets share one `displacement`,
        which each multiplies by its own `displacement_scale`. Memory beyond the result's is
        bounded. "auto" takes a large batch to CUDA where torch has it.
        """
        listed = params if isinstance(params, Sequence) else [params]
        if displacement is None and any(map(is_displaced, listed)):
            raise ValueError("params are of Heston++: give the displacement that they are to share")
        sets, smiles = parameter_rows(params), self._group(log_moneyness, maturity, displacement)
        scale = non_negative("displacement_scale", displacement_scale)
        if scale.shape not in ((), (len(sets),)) or (displacement is None and (scale != 1).any()):
            raise ValueError("displacement_scale needs a displacement, and a number for each set")
        scale = np.broadcast_to(scale, len(sets))
        result = np.empty((len(sets), *smiles.shape))
        one_of("device", device, ("auto", *_VOLS_AT_ONCE))
        if device == "auto":
            device = "cuda" if result.size >= _WORTH_A_GPU and _has_cuda() else "cpu"
        step = max(_VOLS_AT_ONCE[device] // max(len(smiles.k) + 8 * len(smiles.maturities), 1), 1)
        for first in range(0, len(sets), step):
            chunk = slice(first, first + step)
            vols = self._evaluate(sets[chunk], smiles, 1, scale[chunk], device)[VOL]
            result[chunk] = smiles.restore(vols)
        return result

    def check_displacement(self, displacement: DisplacementLike) -> DisplacementLike:
        """Heston's network takes none, and that of Heston++ takes 0 where none is given."""
        if self.model == "heston" and displacement is not None:
            raise ValueError('a displacement needs the network of Surrogate.load(model="heston++")')
        return 0.0 if self.model != "heston" and displacement is None else displacement

    def _group(self, k: ArrayLike, maturity: ArrayLike, displacement: DisplacementLike) -> Smiles:
        return group_smiles(log_moneyness_array(k), maturity, self.check_displacement(displacement))

    def _evaluate(
        self, sets: Floats, smiles: Smiles, rows: int, scale: ArrayLike = 1.0, device: str = "cpu"
    ) -> Floats:
        """Shaped (row, set, quote)."""
        batch = smiles.for_each(sets)
        by_set = batch.draws.reshape(len(sets), len(smiles.maturities), batch.draws.shape[1])
        by_set[..., PHI:] *= np.reshape(scale, (-1, 1, 1))
        if device == "cpu":
            out = network_vols(self.layers, *batch, rows)
        else:
            from vol_assets.surrogate.gpu import torch_vols

            out = torch_vols(self.weights, by_set, smiles, device)
        inside = np.repeat(self.domain.contains(batch.draws), np.diff(batch.starts))
        missed = ~(inside & (np.abs(out[POSITION]) <= 1))
        if missed.any():
            out[:POSITION, missed] = smile_vols(*batch.select(missed), rows)
        return out[:POSITION].reshape(rows, len(sets), len(smiles.k))


@lru_cache(maxsize=4)
def _load(path: Path, model: Model, version: tuple[int, ...]) -> Surrogate:
    return Surrogate(read_weights(path, model))


@cache
def _has_cuda() -> bool:
    if all(found.version.endswith("+cpu") for found in metadata.distributions(name="torch")):
        return False
    import torch

    return torch.cuda.is_available()
