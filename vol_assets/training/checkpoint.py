"""A trained network on disk, with what made it."""

from dataclasses import dataclass
from pathlib import Path

import torch

from vol_assets.atomic import atomic_path
from vol_assets.surrogate.features import FEATURES
from vol_assets.training.config import SampleSpec, TrainingSpec
from vol_assets.training.loop import Epoch
from vol_assets.training.network import SmileNetwork

CHECKPOINT_FILE = "checkpoint.pt"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    network: SmileNetwork
    fingerprint: str
    sample: SampleSpec
    spec: TrainingSpec
    history: list[Epoch]
    seconds: float  # spent training

    def save(self, path: Path) -> None:
        content = {
            "format_version": _FORMAT_VERSION,
            "fingerprint": self.fingerprint,
            "sample": self.sample.model_dump(),
            "spec": self.spec.model_dump(include=set(TrainingSpec.model_fields)),
            "history": [tuple(epoch) for epoch in self.history],
            "seconds": self.seconds,
            "state": self.network.state_dict(),
        }
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            torch.save(content, file)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        content = torch.load(path, weights_only=True)
        if content["format_version"] != _FORMAT_VERSION:
            raise ValueError(f"{path} is from a newer release: upgrade vol_assets")
        sample, spec = SampleSpec(**content["sample"]), TrainingSpec(**content["spec"])
        network = SmileNetwork(spec.width, spec.depth, FEATURES[sample.model])
        network.load_state_dict(content["state"])
        history = [Epoch(*epoch) for epoch in content["history"]]
        return cls(network, content["fingerprint"], sample, spec, history, content["seconds"])
