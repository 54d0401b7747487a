"""The format of `weights.json`."""

import base64
import hashlib
import json
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from vol_assets.surrogate.domain import Domain
from vol_assets.surrogate.features import N_COEFFICIENTS, N_FEATURES
from vol_assets.surrogate.layers import Singles

# The version fixes the features, the strike range and the read-out as well as the file's layout.
FORMAT_VERSION = 1
WEIGHTS_FILE = "weights.json"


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
    domain: Domain
    errors: dict[str, float]  # as measured at export
    layers: list[Layer]

    def to_json(self) -> str:
        content = self.model_dump(mode="json")
        return json.dumps({"checksum": _checksum(content), **content}, indent=1) + "\n"


def _checksum(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _parse(text: bytes) -> Weights:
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
    matrices = [layer.decode() for layer in weights.layers]
    inputs, outputs = [len(m) - 1 for m in matrices], [m.shape[1] for m in matrices]
    if [*inputs, N_COEFFICIENTS] != [N_FEATURES, *outputs]:
        raise ValueError("it is corrupt: its layers don't fit together")
    return weights


def read_weights(path: Path) -> Weights:
    try:
        return _parse(path.read_bytes())
    except (json.JSONDecodeError, UnicodeDecodeError, ValidationError) as error:
        cause = f"it is corrupt: {str(error).splitlines()[0]}"
    except ValueError as error:
        cause = str(error)
    raise WeightsError(
        f"Cannot use {path}: {cause}. Restore it, or remove it to use the shipped weights."
    )
