import threading
import time

import numpy as np
import pytest

from vol_assets import HestonParams, heston_implied_vol
from vol_assets.surrogate.domain import DOMAIN
from vol_assets.surrogate.features import smile_frame
from vol_assets.training import labels
from vol_assets.training.config import SampleSpec, TrainingSpec
from vol_assets.training.labels import POSITIONS, label_shard, make_training_set
from vol_assets.training.sampling import even_draws


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(labels, "SHARD_DRAWS", 100)


def test_even_draws_fill_every_stratum_once():
    draws, (low, high) = even_draws(50, np.random.default_rng(0)), DOMAIN.bounds
    unit = np.log(np.abs(draws / low)) / np.log(np.abs(high / low))
    unit[:, 3] = (draws[:, 3] - low[3]) / (high[3] - low[3])
    assert (np.sort(np.floor(unit * 50), axis=0) == np.arange(50)[:, None]).all()


def test_labels_are_the_exact_smiles_inside_the_domain():
    draws, vols = label_shard(0, 0, 200)
    assert len(draws) == 200 and DOMAIN.contains(draws).all()
    for draw, k, smile in zip(
        draws, smile_frame(draws).log_moneyness(POSITIONS), vols, strict=True
    ):
        assert smile == pytest.approx(heston_implied_vol(HestonParams(*draw[:5]), k, draw[5]), 1e-6)


def test_labels_that_fail_are_dropped_and_counted(tmp_path, monkeypatch):
    exact = labels.exact_smiles
    monkeypatch.setattr(
        labels,
        "exact_smiles",
        lambda d, k: np.where(np.arange(len(d))[:, None] < 3, np.nan, exact(d, k)),
    )
    made = make_training_set(SampleSpec(draws=100), tmp_path)
    assert (made.count_dropped(), len(made.load()[0])) == (3, 97)


def test_an_interrupted_run_resumes_to_the_same_set(tmp_path, small_shards):
    def interrupt(message):
        if "shard 2 " in message:
            raise InterruptedError

    spec = SampleSpec(draws=450)
    with pytest.raises(InterruptedError):
        make_training_set(spec, tmp_path / "a", progress=interrupt)
    resumed, whole = (
        make_training_set(spec, tmp_path / "a"),
        make_training_set(spec, tmp_path / "b"),
    )
    assert (resumed.reused, len(resumed.shards)) == (2, 5)
    assert len(np.unique(resumed.load()[0], axis=0)) == 450
    np.testing.assert_array_equal(np.hstack(resumed.load()), np.hstack(whole.load()))


def test_dask_gives_the_same_labels_though_a_worker_is_killed(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    psutil = pytest.importorskip("psutil")
    monkeypatch.setattr(labels, "SHARD_DRAWS", 300)
    spec = SampleSpec(draws=6000)
    local = np.vstack([np.hstack(label_shard(0, index, 300)) for index in range(20)])
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        victim, scheduler = psutil.Process(cluster.workers[0].pid), cluster.scheduler
        killed = threading.Event()

        def kill_once_it_has_work():
            while not any(worker.processing for worker in scheduler.workers.values()):
                time.sleep(0.01)
            killed.set()
            victim.kill()

        def kill_once(message):
            if message.startswith("labelled shard 1 of"):
                victim.suspend()  # so that the next shards are surely lost with it
                threading.Thread(target=kill_once_it_has_work, daemon=True).start()

        remote = make_training_set(spec, tmp_path / "dask", cluster.scheduler_address, kill_once)
    assert killed.is_set()
    np.testing.assert_array_equal(np.hstack(remote.load()), local)


def test_every_setting_changes_the_fingerprint():
    sample, spec = SampleSpec(), TrainingSpec()
    prints = {spec.fingerprint(sample)}
    others = {"model": "heston++", "draws": 100, "seed": 1}
    prints |= {spec.fingerprint(sample.model_copy(update={n: others[n]})) for n, _ in sample}
    prints |= {spec.model_copy(update={n: v + 1}).fingerprint(sample) for n, v in spec}
    assert len(prints) == 1 + len(SampleSpec.model_fields) + len(TrainingSpec.model_fields)
