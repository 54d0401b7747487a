"""From a checkpoint to the model in use, by way of the accuracy gate."""

from pathlib import Path

import numpy as np

from vol_assets.atomic import atomic_path
from vol_assets.surrogate.layers import pack_layers
from vol_assets.surrogate.weights import WEIGHTS_FILE, Layer, Weights, model_folder
from vol_assets.training.card import CARD_FILE, model_card
from vol_assets.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from vol_assets.training.measure import ARBITRAGE_KINDS, Report, measure_network

# Errors in bp of vol over the domain, and arbitrage as a price over the forward.
GATE = {"mean_bp": 0.1, "p99_bp": 1.0, "max_bp": 15.0, **dict.fromkeys(ARBITRAGE_KINDS, 1e-5)}


class GateError(ValueError):
    """A checkpoint is not good enough to be the model in use."""


def _pass_gate(checkpoint: Checkpoint, report: Report) -> None:
    misses = [
        f"{name} is {report.figures[name]:.3g}, over {limit:g}"
        for name, limit in GATE.items()
        if not report.figures[name] <= limit
    ]
    if misses:
        raise GateError(
            f"Checkpoint {checkpoint.fingerprint} misses the accuracy gate: {'; '.join(misses)}. "
            "The model in use is unchanged."
        )


def promote(checkpoint: Checkpoint, models_dir: Path, draws: int = 100_000) -> Weights:
    """Measure a checkpoint and, if it passes, write it, its weights and its card."""
    matrices, domain = checkpoint.network.matrices(), checkpoint.sample.domain
    layers = pack_layers(matrices)
    if not np.isfinite(layers).all():
        raise GateError(f"Checkpoint {checkpoint.fingerprint} diverged: lower the learning rate.")
    for size in (draws // 100, draws):  # a first look turns a poor network away at once
        report = measure_network(layers, size, domain)
        _pass_gate(checkpoint, report)
    weights = Weights(
        fingerprint=checkpoint.fingerprint,
        domain=domain,
        errors=report.figures,
        layers=[Layer.encode(matrix) for matrix in matrices],
    )
    folder = model_folder(models_dir, domain.model)
    # All three are written before any is moved into place, and the weights move last.
    with (
        atomic_path(folder / WEIGHTS_FILE) as weights_file,
        atomic_path(folder / CARD_FILE) as card_file,
    ):
        weights_file.write_text(weights.to_json())
        card_file.write_text(model_card(checkpoint, report), encoding="utf-8")
        checkpoint.save(folder / CHECKPOINT_FILE)
    return weights
