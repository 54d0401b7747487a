"""The format of `weights.json`."""

import base64
import hashlib
import json
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from vol_assets.pricing.params import Model
from vol_assets.surrogate.domain import DisplacedDomain, Domain
from vol_assets.surrogate.features import FEATURES, N_COEFFICIENTS
from vol_assets.surrogate.layers import Singles

# The version fixes the features, the strike range and the read-out as well as the file's layout.
FORMAT_VERSION = 1
WEIGHTS_FILE = "weights.json"


def model_folder(models_dir: Path, model: Model) -> Path:
    """Where a model's weights, checkpoint and card lie. Heston++ has a folder inside Heston's."""
    return models_dir if model == "heston" else models_dir / "heston_pp"


class WeightsError(ValueError):
    """A weights file cannot be used."""


class Layer(BaseModel):
    """A matrix of inputs by outputs with the bias as a last row: little-endian float32, base64."""

    outputs: int
    values: str

    @classmethod
    def encode(cls, matrix: Singles) -> "Layer":
        values = base64.b64encode(matrix.astype("<f4").tobytes()).decode()
        return cls(outputs=matrix.shape[1], values=values)

    def decode(self) -> Singles:
        return np.frombuffer(base64.b64decode(self.values), "<f4").reshape(-1, self.outputs)


class Weights(BaseModel):
    """SiLU follows every layer but the last."""

    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    fingerprint: str
    domain: DisplacedDomain | Domain  # which says what model this is
    errors: dict[str, float]  # as measured at export
    layers: list[Layer]

    def to_json(self) -> str:
        content = self.model_dump(mode="json")
        return json.dumps({"checksum": _checksum(content), **content}, indent=1) + "\n"


def _checksum(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _parse(text: bytes, model: Model) -> Weights:
    content = json.loads(text)
    if not isinstance(content, dict) or "format_version" not in content:
        raise ValueError("it is not a vol_assets weights file")
    if content["format_version"] != FORMAT_VERSION:
        raise ValueError(
            f"it has format {content['format_version']} and this release reads {FORMAT_VERSION}, "
            "so upgrade vol_assets"
        )
    if content.pop("checksum", None) != _checksum(content):
        raise ValueError("it is corrupt: its checksum does not match")
    weights = Weights.model_validate(content)
    if weights.domain.model != model:
        raise ValueError(f"it holds the network of {weights.domain.model}, not of {model}")
    matrices = [layer.decode() for layer in weights.layers]
    inputs, outputs = [len(m) - 1 for m in matrices], [m.shape[1] for m in matrices]
    if [*inputs, N_COEFFICIENTS] != [FEATURES[weights.domain.model], *outputs]:
        raise ValueError("it is corrupt: its layers don't fit together")
    return weights


def read_weights(path: Path, model: Model = "heston") -> Weights:
    try:
        return _parse(path.read_bytes(), model)
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
        cause = f"it is corrupt: {str(error).splitlines()[0]}"
    except ValueError as error:
        cause = str(error)
    raise WeightsError(
        f"Cannot use {path}: {cause}. Restore it, or remove it to use the shipped weights."
    )
