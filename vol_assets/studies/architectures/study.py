"""Three architectures, trained on a lattice of vols. Only running the study loads torch."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import pandas as pd

from vol_assets.arrays import Floats
from vol_assets.studies.architectures.spec import ArchitectureSpec
from vol_assets.studies.lattice import LATTICE, lattice_data


@dataclass(frozen=True, eq=False)
class ArchitectureResult:
    """`table` and `curves` have a row for each architecture, without and with the penalties.

    Errors are absolute, in bp of vol, on held-out surfaces: at the nodes, between them, and on
    draws that the Feller filter rejected. Arbitrage is given as the share of surfaces that hold
    any, and the worst of each kind as a price over the forward. Times are microseconds of one
    core for a surface: in torch, singly and batched, and for the smile network also compiled.
    """

    spec: ArchitectureSpec
    sizes: dict[str, int]  # surfaces: training, held_out, rejected
    table: pd.DataFrame
    curves: pd.DataFrame  # held-out mean error, with a column for each step measured
    node_errors: dict[str, Floats]  # without penalties: mean error by maturity and strike
    exact_us: float  # the exact pricer's time for a surface

    @property
    def headline(self) -> dict[str, float]:
        shown = "mean_bp|max_bp|arbitrage_share|weights|single_us|batched_us"
        figures = self.table.filter(regex=shown).rename(index={False: "", True: "/penalised"})
        return {f"{name}{run}/{key}": value for (name, run, key), value in figures.stack().items()}


def architecture_study(
    spec: ArchitectureSpec = ArchitectureSpec(),  # noqa: B008 (frozen)
    *,
    progress: Callable[[str], None] = lambda message: None,
) -> ArchitectureResult:
    """Train a lattice MLP, a grid transformer and the smile network, each twice, on one core.

    The networks are thrown away: the model in use is neither read nor changed.
    """
    if find_spec("torch") is None:
        raise ModuleNotFoundError('architecture_study needs torch: install "vol_assets[train]".')
    from vol_assets.studies.architectures import training
    from vol_assets.studies.architectures.networks import NETWORKS

    data = lattice_data(spec.draws, spec.seed)
    rows, curves, node_errors = {}, {}, {}
    with training.one_thread():
        for name in NETWORKS:
            for weight in 0.0, spec.penalty_weight:
                key, start = (name, weight > 0), time.thread_time()
                model, curves[key] = training.train(name, data, spec, weight)
                seconds = time.thread_time() - start
                rows[key] = training.measure(model, data) | {"training_seconds": seconds}
                if not weight:
                    node_errors[name] = training.errors_bp(model, data.held_out).mean(axis=0)
                progress(f"{name}, penalty weight {weight:g}: {rows[key]['mean_bp']:.2f} bp")

    timed = data.held_out.params[:256]
    runs = pd.MultiIndex.from_tuples(rows, names=["architecture", "penalties"])
    return ArchitectureResult(
        spec=spec,
        sizes={part: len(surfaces.params) for part, surfaces in data._asdict().items()},
        table=pd.DataFrame(rows.values(), runs),
        curves=pd.DataFrame(curves.values(), runs),
        node_errors=node_errors,
        exact_us=training.microseconds(partial(LATTICE.exact_vols, timed)) / len(timed),
    )
