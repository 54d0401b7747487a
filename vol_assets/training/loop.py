"""The training loop of the smile network."""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vol_assets.arrays import Floats
from vol_assets.surrogate.domain import DOMAIN, MATURITY, PHI, DisplacedDomain, Domain
from vol_assets.surrogate.features import N_COEFFICIENTS, smile_frame
from vol_assets.surrogate.layers import Singles
from vol_assets.training.config import TrainingSpec
from vol_assets.training.labels import POSITIONS, Shard
from vol_assets.training.losses import arbitrage_penalties, smooth_absolute
from vol_assets.training.network import SmileNetwork
from vol_assets.training.sampling import climb, outer_draws
from vol_assets.training.soap import Soap

_VALIDATION_SHARE = 0.03
_WARM_UP_STEPS = 200
_CORNER = 3e-5  # of the weighted relative error: the loss is quadratic below it

# Few surfaces hold any arbitrage, so the penalties work on the worst of many, found each epoch.
_SEARCHED, _SUSPECTS, _PENALISED = 8192, 128, 16
_CLIMB_ROUNDS = 48
_RARE = 1e-5  # the suspects climb only once some hold less arbitrage than this
_PENALTY_EVERY = 4  # steps
_PROBE_STRIKES = 96
_PROBE_STEPS = (0.0, 1 / 3, 2 / 3, 1.0)  # from a draw towards a longer maturity or a larger φ


class Epoch(NamedTuple):
    training_loss: float
    validation_loss: float
    validation_bp: float  # mean absolute error over all labels, far wings included
    arbitrage: float  # the worst found, as a price over the forward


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


def _places(n: int, rng: np.random.Generator, domain: Domain) -> Floats:
    """Points of the unit cube: a draw, and how far past its T and φ to look for a calendar."""
    draws = domain.to_unit(outer_draws(n, rng, domain))
    return np.column_stack([draws, rng.random((n, domain.size - MATURITY))])


def _probes(places: Floats, domain: Domain, device: torch.device) -> Tensor:
    """Surfaces shaped (place, maturity, draw), which need no labels."""
    unit, reach = places[:, : domain.size], places[:, domain.size :]
    draws = np.repeat(domain.from_unit(unit)[:, None], len(_PROBE_STEPS), axis=1)
    if isinstance(domain, DisplacedDomain):  # a third move T alone, and a third φ alone
        reach = np.clip(3 * reach[:, 1:] * (1, -1) + (-1, 2), 0.0, 1.0)[:, ::-1] * reach[:, :1]
        for column, step in enumerate(_PROBE_STEPS[1:], 1):
            further = unit.copy()
            further[:, PHI] += (1 - unit[:, PHI]) * reach[:, 1] * step
            draws[:, column, PHI] = domain.from_unit(further)[:, PHI]
    longer = np.minimum(domain.maturity[1] / draws[:, :, MATURITY], 4.0) ** reach[:, :1]
    draws[:, :, MATURITY] *= longer ** np.array(_PROBE_STEPS)
    return torch.as_tensor(draws, device=device)


def _arbitrage(network: SmileNetwork, probes: Tensor) -> Tensor:
    """The first maturity's strikes lie in the range of every later one."""
    positions = torch.linspace(-1, 1, _PROBE_STRIKES).to(probes)
    k = smile_frame(probes[:, :1], torch).log_moneyness(positions, torch)
    return torch.stack(arbitrage_penalties(k, network.total_vol(probes, k))).sum(0)


@torch.no_grad()
def _search(
    network: SmileNetwork, suspects: Floats, rng: np.random.Generator, domain: Domain
) -> tuple[Floats, float]:
    """The next suspects, from these and from fresh places, and the worst arbitrage among them."""

    def score(places: Floats) -> Floats:
        parts = _probes(places, domain, network.mean.device).split(_SUSPECTS)  # to stay in cache
        return torch.cat([_arbitrage(network, part) for part in parts]).cpu().numpy()

    places = np.vstack([suspects, _places(_SEARCHED, rng, domain)])
    suspects = places[np.argsort(-score(places))[:_SUSPECTS]]
    if score(suspects).min() < _RARE:
        suspects = climb(suspects, score, _CLIMB_ROUNDS, rng)
    return suspects, float(score(suspects).max())


def train_network(
    shard: Shard,
    spec: TrainingSpec,
    progress: Callable[[str], None] = lambda message: None,
    domain: Domain = DOMAIN,
) -> tuple[SmileNetwork, list[Epoch]]:
    """Train on CUDA where torch has it. Gives the epoch with the best validation loss."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(spec.seed)
    rng = np.random.default_rng(spec.seed)
    draws, vols = shard
    split = math.ceil(len(draws) * _VALIDATION_SHARE)
    held_out, data = (_examples(draws[s], vols[s], device) for s in (np.s_[:split], np.s_[split:]))
    basis = np.polynomial.chebyshev.chebvander(POSITIONS, N_COEFFICIENTS - 1).T
    readout = torch.as_tensor(basis).to(data.target)

    network = SmileNetwork(spec.width, spec.depth, data.features.shape[1]).to(device)
    network.standardise(data.features)
    optimiser = Soap(network.parameters(), spec.learning_rate)
    n = len(data.target)
    steps, step = spec.epochs * math.ceil(n / spec.batch_size), 0
    suspects = _places(_SUSPECTS, rng, domain)
    history: list[Epoch] = []
    best, best_epoch, best_loss = copy.deepcopy(network), 0, math.inf
    for epoch in range(1, spec.epochs + 1):
        batches = torch.as_tensor(rng.permutation(n), device=device).split(spec.batch_size)
        running = torch.zeros((), device=device)
        for rows in batches:
            rate = min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
            optimiser.param_groups[0]["lr"] = spec.learning_rate * rate
            error = network(data.features[rows]) @ readout - data.target[rows]
            loss = _fit_loss(error * data.weight[rows])
            running += loss.detach()
            if spec.penalty_weight and step % _PENALTY_EVERY == 0:
                probes = _probes(suspects[rng.integers(_SUSPECTS, size=_PENALISED)], domain, device)
                loss = loss + spec.penalty_weight * _arbitrage(network, probes).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            step += 1

        suspects, worst = _search(network, suspects, rng, domain)
        with torch.no_grad():
            error = network(held_out.features) @ readout - held_out.target
            last = Epoch(
                float(running) / len(batches),
                float(_fit_loss(error * held_out.weight)),
                float((error * held_out.vols).abs().mean()) * 1e4,
                worst,
            )
        history.append(last)
        progress(
            f"epoch {epoch}/{spec.epochs}: loss {last.training_loss:.2e}, validation "
            f"{last.validation_loss:.2e} ({last.validation_bp:.3f} bp), "
            f"worst arbitrage {last.arbitrage:.1e}"
        )
        if last.validation_loss < best_loss:
            best, best_epoch, best_loss = copy.deepcopy(network), epoch, last.validation_loss
        elif epoch - best_epoch >= spec.patience:
            progress(f"stopping early: no better validation loss since epoch {best_epoch}")
            break
    return best.cpu(), history
