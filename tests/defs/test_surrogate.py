import shutil
from dataclasses import replace
from functools import partial

import dagster as dg
import pytest

from vol_assets import Surrogate
from vol_assets.defs import surrogate as assets
from vol_assets.defs.settings import SettingsResource
from vol_assets.surrogate.model import SHIPPED_MODELS
from vol_assets.training import export, loop
from vol_assets.training.checkpoint import CHECKPOINT_FILE, Checkpoint

SHORT = {
    "training_surfaces": {"config": {"draws": 300}},
    "mlp_checkpoint": {"config": {"epochs": 2}},
}


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.setenv("VOL_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("VOL_MODELS_DIR", str(tmp_path / "models"))
    return shutil.copytree(SHIPPED_MODELS, tmp_path / "models")


def run(*names, ops=None):
    chosen = [getattr(assets, name) for name in names]
    config, resources = {"ops": ops or {}}, {"settings": SettingsResource()}
    return dg.materialize(chosen, run_config=config, resources=resources, raise_on_error=False)


def shown(result, name, key):
    return result.asset_materializations_for_node(name)[0].metadata[key].value


def cause(result):
    return result.get_step_failure_events()[0].step_failure_data.error.message


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_the_default_configuration_does_not_retrain(models, monkeypatch):
    monkeypatch.delattr(loop, "train_network")
    result = run("mlp_checkpoint", "weights_json")
    assert shown(result, "mlp_checkpoint", "status") == "already in use"
    assert "image/svg+xml" in shown(result, "mlp_checkpoint", "training_curve")
    assert shown(result, "weights_json", "fingerprint") == Surrogate.load().fingerprint


def test_a_short_experiment_never_replaces_the_model(models):
    result = run("training_surfaces", "mlp_checkpoint", "weights_json", ops=SHORT)
    assert shown(result, "training_surfaces", "dropped_labels") == 0
    assert shown(result, "mlp_checkpoint", "epochs") == 2
    assert "misses the accuracy gate: mean_bp" in cause(result)
    assert contents(models) == contents(SHIPPED_MODELS)


def test_a_good_candidate_is_promoted_whole(models, monkeypatch):
    good = Checkpoint.load(models / CHECKPOINT_FILE)
    monkeypatch.setattr(loop, "train_network", lambda *args: (good.network, good.history))
    monkeypatch.setattr(export, "promote", partial(export.promote, draws=200))
    result = run("training_surfaces", "mlp_checkpoint", "weights_json", ops=SHORT)
    fingerprint = shown(result, "mlp_checkpoint", "fingerprint")
    assert fingerprint != good.fingerprint
    assert Surrogate.load().fingerprint == fingerprint
    assert Checkpoint.load(models / CHECKPOINT_FILE).fingerprint == fingerprint
    assert fingerprint in (models / "MODEL_CARD.md").read_text(encoding="utf-8")
    assert shown(run("weights_json"), "weights_json", "status") == "already in use"


def test_heston_pp_is_made_by_the_same_assets_and_leaves_heston_alone(models, monkeypatch):
    good = Checkpoint.load(models / "heston_pp" / CHECKPOINT_FILE)
    monkeypatch.setattr(loop, "train_network", lambda *args: (good.network, good.history))
    monkeypatch.setattr(export, "promote", partial(export.promote, draws=200))
    ops = {"training_surfaces": {"config": {"draws": 300, "model": "heston++"}}}
    result = run("training_surfaces", "mlp_checkpoint", "weights_json", ops=ops)
    fingerprint = shown(result, "weights_json", "fingerprint")
    assert Surrogate.load(model="heston++").fingerprint == fingerprint != good.fingerprint
    changed = dict(contents(models).items() - contents(SHIPPED_MODELS).items())
    assert [path.parent.name for path in changed] == ["heston_pp"] * 3


def test_a_diverged_network_fails_the_gate(models):
    broken = replace(Checkpoint.load(models / CHECKPOINT_FILE), fingerprint="broken")
    broken.network.head.bias.data[0] = float("nan")
    with pytest.raises(export.GateError, match="diverged"):
        export.promote(broken, models)


def test_training_without_torch_names_the_extra(models, monkeypatch):
    monkeypatch.setattr(assets, "find_spec", lambda name: None)
    assert run("mlp_checkpoint", "weights_json").success
    assert '"train"' in cause(run("training_surfaces", "mlp_checkpoint", ops=SHORT))
