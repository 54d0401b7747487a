"""The assets that make the surrogate: exact smiles, a checkpoint, and the weights in use."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from vol_assets.defs.settings import SettingsResource
from vol_assets.pricing.params import Model
from vol_assets.surrogate.model import Surrogate, weights_path
from vol_assets.training.config import (
    LABELS_VERSION,
    TRAINING_VERSION,
    SampleSpec,
    TrainingSpec,
    spec_for,
)
from vol_assets.training.folder import TrainingFolder

if TYPE_CHECKING:
    from vol_assets.training.checkpoint import Checkpoint

_NEEDS_TORCH = 'Training needs torch: install the extra "train", as in pip install ".[train]".'


def require_torch() -> None:
    if find_spec("torch") is None:
        raise dg.Failure(_NEEDS_TORCH, allow_retries=False)


def _training_folder(settings: SettingsResource) -> TrainingFolder:
    return TrainingFolder(settings.values.data_dir / "training")


class SampleConfig(dg.Config, SampleSpec):
    draws: int | None = Field(  # type: ignore[assignment]
        None, description="Smiles to draw and label. If unset, as many as for the shipped network."
    )
    scheduler: str | None = Field(
        None,
        description="Address of a Dask scheduler whose workers have vol_assets, such as "
        "tcp://host:8786. If unset, VOL_SCHEDULER's, or else this machine's cores do the work.",
    )


class TrainingConfig(dg.Config, TrainingSpec):
    width: int | None = Field(  # type: ignore[assignment]
        None, description="Units in each hidden layer. If unset, those of the shipped network."
    )
    retrain: bool = Field(False, description="Train even if this configuration was trained before.")


@dg.asset(
    group_name="surrogate",
    kinds={"numpy", "dask"},
    code_version=LABELS_VERSION,
    op_tags={"dagster/priority": -1},  # in a run of everything, the day's chain is captured first
)
def training_surfaces(
    context: dg.AssetExecutionContext, config: SampleConfig, settings: SettingsResource
) -> dg.MaterializeResult:
    """Latin-hypercube draws from the domain, each with one smile from the exact pricer.

    They are stored in shards, and an interrupted run goes on from the shards that it finished.
    """
    sample = spec_for(SampleSpec, config.model, **dict(config))
    scheduler = config.scheduler or settings.values.scheduler
    made = _training_folder(settings).label(sample, scheduler, context.log.info)
    return dg.MaterializeResult(
        data_version=dg.DataVersion(sample.fingerprint),
        metadata={
            "model": sample.model,
            "fingerprint": sample.fingerprint,
            "draws": sample.draws,
            "dropped_labels": made.count_dropped(),
            "shards": len(made.shards),
            "shards_reused": made.reused,
            "path": dg.MetadataValue.path(made.shards[0].parent),
        },
    )


@dg.asset(
    group_name="surrogate",
    kinds={"pytorch"},
    deps=[training_surfaces],
    code_version=TRAINING_VERSION,
)
def mlp_checkpoint(
    context: dg.AssetExecutionContext, config: TrainingConfig, settings: SettingsResource
) -> dg.MaterializeResult:
    """The smile network, trained in torch: a candidate until `weights_json` passes it.

    It learns the model of the last `training_surfaces`. Nothing is trained where the configuration
    is that of the network in use.
    """
    training = _training_folder(settings)
    model = training.sample.model
    spec = spec_for(TrainingSpec, model, **dict(config))
    fingerprint = spec.fingerprint(training.sample)
    if (
        config.retrain
        or fingerprint != Surrogate.load(settings.values.models_dir, model).fingerprint
    ):
        require_torch()
        checkpoint = training.train(spec, context.log.info, again=config.retrain)
        metadata = {"status": "candidate", **_training_metadata(checkpoint)}
    else:
        training.withdraw_candidate()
        context.log.info("%s is the model in use: nothing to train.", fingerprint)
        metadata = {"status": "already in use", **_in_use_metadata(context, settings, model)}
    return dg.MaterializeResult(
        data_version=dg.DataVersion(fingerprint),
        metadata={"model": model, "fingerprint": fingerprint, **metadata},
    )


def _in_use_metadata(
    context: dg.AssetExecutionContext, settings: SettingsResource, model: Model
) -> dict[str, Any]:
    if find_spec("torch") is None:
        context.log.info(_NEEDS_TORCH)
        return {}
    from vol_assets.training.checkpoint import CHECKPOINT_FILE, Checkpoint

    path = weights_path(settings.values.models_dir, model).with_name(CHECKPOINT_FILE)
    return _training_metadata(Checkpoint.load(path)) if path.exists() else {}


def _training_metadata(checkpoint: "Checkpoint") -> dict[str, Any]:
    from vol_assets.report.pictures import training_picture

    return {
        "epochs": len(checkpoint.history),
        "training_seconds": round(checkpoint.seconds, 1),
        "validation_loss": round(min(e.validation_loss for e in checkpoint.history), 8),
        "training_curve": dg.MetadataValue.md(training_picture(checkpoint.history)),
    }


@dg.asset(
    group_name="surrogate", kinds={"json"}, deps=[mlp_checkpoint], code_version=TRAINING_VERSION
)
def weights_json(
    context: dg.AssetExecutionContext, settings: SettingsResource
) -> dg.MaterializeResult:
    """The torch-free weights that the daily fit and the dashboard run on.

    A candidate replaces the model in use only if it passes the gate on error and arbitrage.
    """
    training = _training_folder(settings)
    model = training.sample.model
    if candidate := training.candidate:
        require_torch()
        from vol_assets.training.checkpoint import Checkpoint
        from vol_assets.training.export import GateError, promote

        try:
            model = promote(Checkpoint.load(candidate), settings.values.models_dir).domain.model
        except GateError as error:
            raise dg.Failure(str(error), allow_retries=False) from error
        training.withdraw_candidate()
    else:
        context.log.info("There is no candidate: the model in use stays.")
    weights = Surrogate.load(settings.values.models_dir, model).weights
    return dg.MaterializeResult(
        data_version=dg.DataVersion(weights.fingerprint),
        metadata={
            "model": model,
            "fingerprint": weights.fingerprint,
            "status": "promoted" if candidate else "already in use",
            **weights.errors,
            "domain": dg.MetadataValue.json(weights.domain.model_dump(mode="json")),
            "path": dg.MetadataValue.path(weights_path(settings.values.models_dir, model)),
        },
    )
