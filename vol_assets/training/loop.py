"""The training loop of the smile network."""

import copy
import math
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vol_assets.arrays import Floats
from vol_assets.pricing.params import MATURITY
from vol_assets.surrogate.domain import DOMAIN, Domain
from vol_assets.surrogate.features import N_COEFFICIENTS, smile_frame
from vol_assets.surrogate.layers import Singles
from vol_assets.training.config import TrainingSpec
from vol_assets.training.labels import POSITIONS, Progress, Shard
from vol_assets.training.losses import smooth_absolute
from vol_assets.training.network import SmileNetwork
from vol_assets.training.soap import Soap
from vol_assets.training.suspects import EVEN_STRIKES, Suspects

_VALIDATION_SHARE = 0.03
_WARM_UP_STEPS = 200
_CORNER = 3e-5  # of the weighted relative error: the loss is quadratic below it

_PENALISED, _PENALTY_EVERY = 16, 4  # suspects in a step, and steps

_ACCURATE_BP, _CLEAN = 1.0, 2e-6  # a repair follows under this error, and over this arbitrage
_REPAIR_ROUNDS, _REPAIR_STEPS, _REPAIR_SMILES = 60, 100, 10
# For each stage. A Chebyshev series ripples fastest at its ends, where the second set is dense.
_REPAIR_STRIKES = EVEN_STRIKES, tuple(np.polynomial.chebyshev.chebpts2(128))
_REPAIR_RATE = 0.015  # of the configured learning rate


class Epoch(NamedTuple):
    training_loss: float
    validation_loss: float
    validation_bp: float  # mean absolute error over all labels, far wings included
    arbitrage: float  # the worst found, as a price over the forward

    def __str__(self) -> str:
        return (
            f"loss {self.training_loss:.2e}, validation {self.validation_loss:.2e} "
            f"({self.validation_bp:.3f} bp), worst arbitrage {self.arbitrage:.1e}"
        )


class _Examples(NamedTuple):
    features: Tensor
    target: Tensor  # ln(σ / √(w/T))
    weight: Tensor
    vols: Tensor


def _examples(draws: Floats, vols: Singles, device: torch.device) -> _Examples:
    """Weigh each relative error by what it costs: in vol where options trade, and in price."""
    frame = smile_frame(draws)
    s = vols * np.sqrt(draws[:, [MATURITY]])
    d1 = s / 2 - frame.log_moneyness(POSITIONS) / s
    weight = (0.15 + (np.abs(d1) < 2.6)) * np.sqrt(vols / 0.3) + 4 * s * np.exp(-d1 * d1 / 2)
    arrays = (frame.features, np.log(s / frame.root_w), weight, vols)
    return _Examples(*(torch.as_tensor(a, dtype=torch.float32, device=device) for a in arrays))


def _fit_loss(error: Tensor) -> Tensor:
    return smooth_absolute(error, _CORNER).mean()


class _Trainer:
    """A network with its data, its optimiser and the current suspects."""

    def __init__(
        self, network: SmileNetwork | None, shard: Shard, spec: TrainingSpec, domain: Domain
    ) -> None:
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(spec.seed)
        self.rng, self.spec = np.random.default_rng(spec.seed), spec
        draws, vols = shard
        split = math.ceil(len(draws) * _VALIDATION_SHARE)
        self.held_out = _examples(draws[:split], vols[:split], device)
        self.data = _examples(draws[split:], vols[split:], device)
        basis = np.polynomial.chebyshev.chebvander(POSITIONS, N_COEFFICIENTS - 1).T
        self.readout = torch.as_tensor(basis).to(self.data.target)
        if network is None:
            network = SmileNetwork(spec.width, spec.depth, self.data.features.shape[1])
            network.standardise(self.data.features)
        self.network = network.to(device)
        self.optimiser = Soap(network.parameters())
        self.suspects, self.steps = Suspects(self.network, domain, self.rng), 0

    def batches(self) -> tuple[Tensor, ...]:
        order = self.rng.permutation(len(self.data.target))
        return torch.as_tensor(order, device=self.readout.device).split(self.spec.batch_size)

    def step(self, rows: Tensor, steps: int, places: Floats | None) -> Tensor:
        """The learning rate rises to the configured one, and falls to 0 at the last of `steps`."""
        rate = min((self.steps + 1) / _WARM_UP_STEPS, 1 - self.steps / steps)
        error = self.network(self.data.features[rows]) @ self.readout - self.data.target[rows]
        loss = fit = _fit_loss(error * self.data.weight[rows])
        if places is not None:
            penalty = self.suspects.arbitrage(places).mean()
            loss = fit + self.spec.penalty_weight * penalty
        self.optimiser.step(loss, self.spec.learning_rate * rate)
        self.steps += 1
        return fit.detach()

    def pick(self, places: Floats) -> Floats:
        return places[self.rng.integers(len(places), size=_PENALISED)]

    @torch.no_grad()
    def review(self, losses: list[Tensor], near: Floats | None = None) -> Epoch:
        """Search for the next suspects, and measure the network."""
        worst = self.suspects.search(near)
        error = self.network(self.held_out.features) @ self.readout - self.held_out.target
        return Epoch(
            float(torch.stack(losses).mean()),
            float(_fit_loss(error * self.held_out.weight)),
            float((error * self.held_out.vols).abs().mean()) * 1e4,
            worst,
        )


def train_network(
    shard: Shard,
    spec: TrainingSpec,
    progress: Progress = lambda message: None,
    domain: Domain = DOMAIN,
) -> tuple[SmileNetwork, list[Epoch]]:
    """Train on CUDA where torch has it, and keep the epoch with the best validation loss.

    If that network is accurate but still holds arbitrage, repairs follow.
    """
    trainer = _Trainer(None, shard, spec, domain)
    steps = spec.epochs * math.ceil(len(trainer.data.target) / spec.batch_size)
    history: list[Epoch] = []
    best, best_epoch, best_loss = copy.deepcopy(trainer.network), 0, math.inf
    for epoch in range(1, spec.epochs + 1):
        losses = []
        for rows in trainer.batches():
            penalised = spec.penalty_weight and trainer.steps % _PENALTY_EVERY == 0
            places = trainer.pick(trainer.suspects.places) if penalised else None
            losses.append(trainer.step(rows, steps, places))
        history.append(last := trainer.review(losses))
        progress(f"epoch {epoch}/{spec.epochs}: {last}")
        if last.validation_loss < best_loss:
            best, best_epoch = copy.deepcopy(trainer.network), epoch
            best_loss = last.validation_loss
        elif epoch - best_epoch >= spec.patience:
            progress(f"stopping early: no better validation loss since epoch {best_epoch}")
            break
    kept = history[best_epoch - 1]
    if spec.penalty_weight and kept.validation_bp < _ACCURATE_BP and kept.arbitrage > _CLEAN:
        for stage in range(len(_REPAIR_STRIKES)):
            repair(best, shard, spec, progress, domain, stage)
    return best.cpu(), history


def repair(
    network: SmileNetwork,
    shard: Shard,
    spec: TrainingSpec,
    progress: Progress,
    domain: Domain,
    stage: int,
) -> None:
    """Work off the last arbitrage, in short rounds at a low learning rate.

    Every step is penalised, on the latest suspects and on those of all earlier rounds, and the
    search takes finer surfaces. A later `stage` has a lower rate and a heavier penalty.
    """
    changes = {
        "seed": spec.seed + stage,
        "learning_rate": spec.learning_rate * _REPAIR_RATE / 2**stage,
        "penalty_weight": spec.penalty_weight * 4**stage,
    }
    trainer = _Trainer(network, shard, spec.model_copy(update=changes), domain)
    trainer.suspects.smiles, trainer.suspects.strikes = _REPAIR_SMILES, _REPAIR_STRIKES[stage]
    trainer.suspects.search()
    earlier = trainer.suspects.places
    batches = chain.from_iterable(iter(trainer.batches, None))
    for done in range(1, _REPAIR_ROUNDS + 1):
        losses = []
        for rows in islice(batches, _REPAIR_STEPS):
            places = np.vstack([trainer.pick(trainer.suspects.places), trainer.pick(earlier)])
            losses.append(trainer.step(rows, _REPAIR_ROUNDS * _REPAIR_STEPS, places))
        progress(f"repair {done}/{_REPAIR_ROUNDS}: {trainer.review(losses, earlier)}")
        earlier = np.vstack([earlier, trainer.suspects.places])
