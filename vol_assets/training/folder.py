"""The folder where training keeps its sets and candidates, apart from the model in use."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vol_assets.atomic import atomic_path
from vol_assets.training.config import SampleSpec, TrainingSpec
from vol_assets.training.labels import Progress, TrainingSet, make_training_set

if TYPE_CHECKING:
    from vol_assets.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class TrainingFolder:
    """Sets and checkpoints are named by fingerprint. Two small files say which are current."""

    folder: Path

    @property
    def sample(self) -> SampleSpec:
        """The training set made last, or else the default one."""
        path = self.folder / "sample.json"
        return SampleSpec.model_validate_json(path.read_bytes()) if path.exists() else SampleSpec()

    @property
    def candidate(self) -> Path | None:
        """The checkpoint that awaits export."""
        path = self.folder / "candidate.txt"
        return self._checkpoint_path(path.read_text()) if path.exists() else None

    def withdraw_candidate(self) -> None:
        """Its checkpoint stays, and serves again if the same configuration is asked for."""
        (self.folder / "candidate.txt").unlink(missing_ok=True)

    def label(self, sample: SampleSpec, scheduler: str | None, progress: Progress) -> TrainingSet:
        training_set = make_training_set(sample, self.folder / "sets", scheduler, progress)
        self._note("sample.json", sample.model_dump_json(include=set(SampleSpec.model_fields)))
        return training_set

    def train(self, spec: TrainingSpec, progress: Progress, *, again: bool = False) -> "Checkpoint":
        """Make the candidate: train on the current set, unless that was done before."""
        from vol_assets.training.checkpoint import Checkpoint  # these need torch
        from vol_assets.training.loop import train_network

        sample = self.sample
        fingerprint = spec.fingerprint(sample)
        path = self._checkpoint_path(fingerprint)
        if again or not path.exists():
            shard = self.label(sample, None, progress).load()
            began = time.perf_counter()
            network, history = train_network(shard, spec, progress, sample.domain)
            seconds = time.perf_counter() - began
            Checkpoint(network, fingerprint, sample, spec, history, seconds).save(path)
        self._note("candidate.txt", fingerprint)
        return Checkpoint.load(path)

    def _checkpoint_path(self, fingerprint: str) -> Path:
        return self.folder / "checkpoints" / f"{fingerprint}.pt"

    def _note(self, name: str, text: str) -> None:
        with atomic_path(self.folder / name) as scratch:
            scratch.write_text(text)
