"""Training and measuring one network. Every one gets the same batches, loss and optimiser."""

import math
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from vol_assets.arrays import Floats
from vol_assets.pricing.black import black_price
from vol_assets.pricing.smiles import Batch
from vol_assets.studies.architectures.networks import (
    NETWORKS,
    Network,
    ProductionNetwork,
    as_float32,
)
from vol_assets.studies.architectures.spec import NEGLIGIBLE_ARBITRAGE, ArchitectureSpec
from vol_assets.studies.lattice import BETWEEN, LATTICE, LatticeData, Surfaces, box_draws
from vol_assets.surrogate.forward import network_vols
from vol_assets.surrogate.layers import pack_layers
from vol_assets.training.losses import arbitrage_penalties, smooth_absolute
from vol_assets.training.measure import ARBITRAGE_KINDS, calendar_violations, strike_violations
from vol_assets.training.soap import Soap

_CORNER = 1e-4  # the loss is the absolute error in vol, rounded off under 1 bp
_WARM_UP_SHARE = 0.05
_PROBE_POOL, _PROBES = 10_000, 16  # unlabelled draws from the whole box, and those in each step
_CURVE_POINTS, _CURVE_SURFACES = 25, 256
_AT_ONCE = 256  # surfaces in one call, when predicting and timing
_TIMING_ROUNDS, _ROUND_SECONDS = 25, 0.01


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread, so that timings compare and results don't depend on the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def train(
    name: str, data: LatticeData, spec: ArchitectureSpec, penalty_weight: float
) -> tuple[Network, dict[int, float]]:
    """The trained network, and its held-out mean error in bp at steps along the way."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(spec.seed)
        model = NETWORKS[name](data.training)
    params, vols = map(as_float32, data.training)
    rng = np.random.default_rng([spec.seed, 1])
    pool = as_float32(box_draws(_PROBE_POOL, rng))
    optimiser, curve = Soap(model.parameters()), {}
    shown = Surfaces(*(values[:_CURVE_SURFACES] for values in data.held_out))
    for step in range(1, spec.steps + 1):
        rate = min(step / (_WARM_UP_SHARE * spec.steps), (1 - (step - 1) / spec.steps) ** 2)
        rows = rng.integers(len(params), size=spec.batch_size)
        probes = pool[rng.integers(_PROBE_POOL, size=_PROBES)]
        predicted = model(torch.cat([params[rows], probes]) if penalty_weight else params[rows])
        loss = smooth_absolute(predicted[: len(rows)] - vols[rows], _CORNER).mean()
        if penalty_weight:
            loss = loss + penalty_weight * _penalty(predicted)
        optimiser.step(loss, spec.learning_rate * rate)
        if (spec.steps - step) % max(spec.steps // _CURVE_POINTS, 1) == 0:
            curve[step] = float(errors_bp(model, shown).mean())
    return model.eval(), curve


def _penalty(vols: Tensor) -> Tensor:
    maturities, strikes = map(torch.as_tensor, LATTICE)
    total_vol = vols.double().clamp(min=1e-3) * maturities.sqrt()[:, None]
    return arbitrage_penalties(strikes.log(), total_vol).sum(0).mean()


@torch.no_grad()
def predict(function: Callable[[Tensor], Tensor], params: Floats) -> Floats:
    return (
        torch.cat([function(rows) for rows in as_float32(params).split(_AT_ONCE)]).double().numpy()
    )


def errors_bp(model: Network, surfaces: Surfaces) -> Floats:
    return np.abs(predict(model, surfaces.params) - surfaces.vols) * 1e4


def violations(vols: Floats) -> Floats:
    """Each surface's worst violation as a price over the forward, shaped (kind, surface)."""
    calls = black_price(1.0, LATTICE.strikes, LATTICE.maturities[:, None], vols.clip(0), True)
    smiles = calls.reshape(-1, len(LATTICE.strikes))
    by_strike = strike_violations(np.tile(LATTICE.strikes, (len(smiles), 1)), smiles)
    found = (*by_strike, calendar_violations(calls))
    return np.array([each.reshape(len(vols), -1).max(axis=1) for each in found])


def measure(model: Network, data: LatticeData) -> dict[str, float]:
    """One row of `ArchitectureResult.table`."""
    params, error = data.held_out.params, errors_bp(model, data.held_out)
    between = predict(partial(model.between_nodes, lattice=BETWEEN), params)
    row = {
        "weights": sum(p.numel() for p in model.parameters()),
        "mean_bp": error.mean(),
        "p99_bp": np.quantile(error, 0.99),
        "max_bp": error.max(),
        "between_nodes_bp": np.abs(between - BETWEEN.exact_vols(params)).mean() * 1e4,
        "rejected_bp": errors_bp(model, data.rejected).mean(),
    }
    for part, surfaces in ("held_out", data.held_out), ("rejected", data.rejected):
        found = violations(predict(model, surfaces.params))
        row[f"{part}_arbitrage_share"] = (found.max(axis=0) > NEGLIGIBLE_ARBITRAGE).mean()
        kinds = zip(ARBITRAGE_KINDS, found.max(axis=1), strict=True)
        row |= {f"{part}_{kind}": worst for kind, worst in kinds}
    return row | _timings(model, np.resize(params, (_AT_ONCE, 5)))


@torch.no_grad()
def _timings(model: Network, params: Floats) -> dict[str, float]:
    timings = {
        "single_us": microseconds(partial(model, as_float32(params[:1]))),
        "batched_us": microseconds(partial(model, as_float32(params))) / len(params),
    }
    if isinstance(model, ProductionNetwork):
        layers = pack_layers(model.network.matrices())
        compiled = partial(network_vols, layers, *Batch.of_draws(*LATTICE.smiles(params)), 1)
        timings["compiled_us"] = microseconds(compiled) / len(params)
    return timings


def microseconds(call: Callable[[], object]) -> float:
    """CPU time of a call, in the best of a few rounds, so that other programs don't count."""
    timer = timeit.Timer(call, timer=time.thread_time)
    calls = math.ceil(_ROUND_SECONDS / max(min(timer.repeat(2, 1)), 1e-5))
    return 1e6 * min(timer.repeat(_TIMING_ROUNDS, calls)) / calls
