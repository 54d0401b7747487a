"""What decides a training set and a checkpoint, and the fingerprints that name them."""

import hashlib
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from vol_assets.pricing.params import Model
from vol_assets.surrogate.domain import DOMAINS, Domain

# Raise one when a change to the code should give different labels, or a different network.
LABELS_VERSION = "1"
TRAINING_VERSION = "1"

# Where the shipped Heston++ network's configuration differs from the defaults, which are Heston's.
_LARGER = {"draws": 600_000, "width": 96}


def _digest(*parts: str) -> str:
    return hashlib.sha256("|".join(parts).encode()).hexdigest()[:12]


class SampleSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: Model = Field(default="heston", description="The model whose smiles the network learns.")
    draws: int = Field(
        default=400_000, ge=100, le=20_000_000, description="Smiles to draw and label."
    )
    seed: int = Field(default=0, ge=0, description="Seed of the Latin hypercube.")

    @property
    def domain(self) -> Domain:
        return DOMAINS[self.model]

    @property
    def fingerprint(self) -> str:
        return _digest(LABELS_VERSION, self.domain.model_dump_json(), f"{self.draws},{self.seed}")


class TrainingSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    width: int = Field(default=64, ge=4, le=1024, description="Units in each hidden layer.")
    depth: int = Field(default=6, ge=1, le=16, description="Hidden layers.")
    epochs: int = Field(default=280, ge=1, description="Passes over the training set.")
    seed: int = Field(default=0, ge=0, description="Seed of the first weights and of the batches.")
    penalty_weight: float = Field(
        default=1.0, ge=0, description="Weight of the arbitrage penalties; 0 turns them off."
    )
    batch_size: int = Field(default=512, ge=1, description="Smiles in each step.")
    learning_rate: float = Field(
        default=1.5e-3, gt=0, description="Peak rate, which then falls to zero."
    )
    patience: int = Field(
        default=80,
        ge=1,
        description="Stop after this many epochs without a better validation loss.",
    )

    def fingerprint(self, sample: SampleSpec) -> str:
        """Of the configuration and declared code versions, never of floating-point results."""
        values = (f"{name}={getattr(self, name)}" for name in TrainingSpec.model_fields)
        return _digest(TRAINING_VERSION, sample.fingerprint, *values)


_Spec = TypeVar("_Spec", SampleSpec, TrainingSpec)


def spec_for(kind: type[_Spec], model: Model, /, **given: Any) -> _Spec:
    """The configuration of `model`'s shipped network, but for the fields given and not None."""
    values: dict[str, Any] = {"model": model, **(_LARGER if model == "heston++" else {})}
    values |= {name: value for name, value in given.items() if value is not None}
    return kind(**{name: values[name] for name in kind.model_fields if name in values})
