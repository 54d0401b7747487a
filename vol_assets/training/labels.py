"""The training set: exact smiles, made in shards that survive an interrupted run."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vol_assets.arrays import Floats
from vol_assets.atomic import atomic_path
from vol_assets.pricing.heston import smile_vols
from vol_assets.pricing.smiles import Batch
from vol_assets.surrogate.domain import DOMAIN, Domain
from vol_assets.surrogate.features import smile_frame
from vol_assets.training.config import SampleSpec
from vol_assets.training.sampling import edge_draws, even_draws
from vol_assets.workers import Workers

POSITIONS = np.polynomial.chebyshev.chebpts1(40)  # of the labels, on each smile's strike axis
SHARD_DRAWS = 10_000

Progress = Callable[[str], None]
Shard = tuple[Floats, NDArray[np.float32]]  # draws, and their vols at POSITIONS


def exact_smiles(draws: Floats, k: Floats) -> Floats:
    """Exact vols for draws, each at its own row of ascending log-moneyness."""
    return smile_vols(*Batch.of_draws(draws, k), 1).reshape(k.shape)


def label_shard(seed: int, index: int, size: int, domain: Domain = DOMAIN) -> Shard:
    """A function of its arguments alone, so any worker may make it, and make it again."""
    rng = np.random.default_rng([seed, index])
    draws = rng.permutation(
        np.vstack([even_draws(size // 2, rng, domain), edge_draws(size - size // 2, rng, domain)])
    )
    vols = exact_smiles(draws, smile_frame(draws).log_moneyness(POSITIONS))
    priced = np.isfinite(vols).all(axis=1)
    return draws[priced], vols[priced].astype(np.float32)


def _label(task: tuple[int, int, int, Domain]) -> Shard:
    return label_shard(*task)


@dataclass(frozen=True)
class TrainingSet:
    spec: SampleSpec
    shards: list[Path]
    reused: int  # shards that an earlier run had made

    def count_dropped(self) -> int:
        """Draws with a label that the pricer could not resolve."""
        return self.spec.draws - sum(len(_read(path)[0]) for path in self.shards)

    def load(self) -> Shard:
        draws, vols = zip(*map(_read, self.shards), strict=True)
        return np.vstack(draws), np.vstack(vols)


def _read(path: Path) -> Shard:
    with np.load(path) as shard:
        return shard["draws"], shard["vols"]


def make_training_set(
    spec: SampleSpec,
    folder: Path,
    scheduler: str | None = None,
    progress: Progress = lambda message: None,
) -> TrainingSet:
    """Label the shards that `folder` lacks, on all cores or on the Dask cluster at `scheduler`.

    Only this process writes, so workers need no shared disk.
    """
    sizes = [min(SHARD_DRAWS, spec.draws - start) for start in range(0, spec.draws, SHARD_DRAWS)]
    paths = [folder / spec.fingerprint / f"{index:05d}.npz" for index in range(len(sizes))]
    missing = [index for index, path in enumerate(paths) if not path.exists()]
    tasks = [(spec.seed, index, sizes[index], spec.domain) for index in missing]
    with closing(Workers(scheduler)) as workers:
        labelled = workers.map(_label, tasks, threads=not scheduler)
        for index, (draws, vols) in zip(missing, labelled, strict=True):
            with atomic_path(paths[index]) as scratch, scratch.open("wb") as file:
                np.savez(file, draws=draws, vols=vols)
            progress(f"labelled shard {index + 1} of {len(paths)}")
    return TrainingSet(spec, paths, reused=len(paths) - len(missing))
