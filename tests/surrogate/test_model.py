import json
import subprocess
import sys
import tracemalloc
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import domain_maturities, domain_params, expected_total_variance
from vol_assets import HestonParams, Surrogate, WeightsError, heston_implied_vol
from vol_assets.pricing.params import MODELS, PARAM_NAMES
from vol_assets.surrogate.model import SHIPPED_MODELS
from vol_assets.surrogate.weights import model_folder
from vol_assets.training.config import SampleSpec, TrainingSpec, spec_for
from vol_assets.training.export import GATE
from vol_assets.training.measure import Report, measure_arbitrage, measure_errors
from vol_assets.training.sampling import even_draws

SPY = HestonParams(kappa=3.4, theta=0.059, xi=1.5, rho=-0.66, v0=0.016)
K, T = np.linspace(-0.3, 0.2, 7), np.array([[1.0], [0.03], [0.4]])


@pytest.fixture(scope="module")
def surrogate():
    return Surrogate.load()


def test_hestons_shipped_model_is_that_of_release_0_1(surrogate):
    assert surrogate.fingerprint == TrainingSpec().fingerprint(SampleSpec()) == "3447675f5256"


@pytest.mark.parametrize("model", MODELS)
def test_the_shipped_model_is_that_of_the_default_configuration(model):
    fingerprint = spec_for(TrainingSpec, model).fingerprint(spec_for(SampleSpec, model))
    assert Surrogate.load(model=model).fingerprint == fingerprint
    assert fingerprint in (model_folder(SHIPPED_MODELS, model) / "MODEL_CARD.md").read_text("utf-8")


@pytest.mark.parametrize("model", MODELS)
def test_the_shipped_model_passes_the_gate(model):
    surrogate = Surrogate.load(model=model)
    errors = measure_errors(surrogate.layers, 3000, surrogate.domain)
    arbitrage = measure_arbitrage(surrogate.layers, 20, surrogate.domain)
    figures = Report(3000, 20, errors, errors, errors, arbitrage).figures
    assert all(figures[name] <= limit for name, limit in GATE.items()), figures
    assert figures["mean_bp"] == pytest.approx(surrogate.weights.errors["mean_bp"], rel=0.1)


@given(domain_params, domain_maturities, st.floats(-2, 1))
def test_close_to_the_exact_pricer(surrogate, p, maturity, z):
    k = z * np.sqrt(expected_total_variance(p, maturity))
    exact = heston_implied_vol(p, k, maturity)
    assert surrogate.implied_vol(p, k, maturity) == pytest.approx(exact, abs=15e-4, rel=0)


@pytest.mark.parametrize(
    ("p", "k", "maturity"),
    [
        (replace(SPY, xi=9.0), 0.1, 1),
        (replace(SPY, xi=0.0), 0.1, 1),
        (replace(SPY, kappa=0.0), 0.1, 1),
        (replace(SPY, rho=-1.0), -0.1, 1),
        (replace(SPY, v0=0.0), 0.1, 1),
        (SPY, 0.01, 1 / 365),
        (SPY, 0.1, 5),
        (SPY, -3.0, 1),
        (SPY, 1.5, 1),
    ],
)
def test_hands_over_outside_its_domain_or_range(surrogate, p, k, maturity):
    assert surrogate.implied_vol(p, k, maturity) == heston_implied_vol(p, k, maturity)


def test_jacobian_matches_differences_that_float32_resolves(surrogate):
    jacobian = surrogate.jacobian(SPY, K, T)
    for column, name in enumerate(PARAM_NAMES):
        value = getattr(SPY, name)
        up, down = (
            surrogate.implied_vol(replace(SPY, **{name: value * f}), K, T) for f in (1.01, 0.99)
        )
        np.testing.assert_allclose(jacobian[..., column] * value, (up - down) / 0.02, atol=5e-5)


def test_a_batch_is_each_set_in_turn(surrogate):
    sets = even_draws(3000, np.random.default_rng(0))[:, :5]
    sets[::7, 2] = 8.0
    batch = surrogate.implied_vol_batch(sets, K, T)
    assert batch.shape == (3000, 3, 7)
    for index in range(0, 3000, 97):
        single = surrogate.implied_vol(HestonParams(*sets[index]), K, T)
        np.testing.assert_allclose(batch[index], single, rtol=1e-9)


def test_a_batch_takes_objects_and_frames(surrogate):
    frame = pd.DataFrame([asdict(SPY)]).iloc[:, ::-1]
    for sets in ([SPY], frame):
        assert (
            surrogate.implied_vol_batch(sets, K, T)[0] == surrogate.implied_vol(SPY, K, T)
        ).all()
    assert surrogate.implied_vol_batch([], K, T).shape == (0, 3, 7)
    with pytest.raises(ValueError, match="parameter set 1: rho"):
        surrogate.implied_vol_batch([SPY.to_array(), [1, 0.04, 1, -66, 0.04]], K, T)


def test_a_batch_needs_little_memory_beyond_its_result(surrogate):
    sets = np.tile(SPY.to_array(), (40_000, 1))
    surrogate.implied_vol_batch(sets[:1], K, T)
    tracemalloc.start()
    result = surrogate.implied_vol_batch(sets, K, T)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.nbytes + 6e6


def test_own_weights_come_first_and_are_read_again_when_they_change(
    surrogate, tmp_path, monkeypatch
):
    monkeypatch.setenv("VOL_MODELS_DIR", str(tmp_path))
    assert Surrogate.load().fingerprint == surrogate.fingerprint
    for name in ("first", "second"):
        own = surrogate.weights.model_copy(update={"fingerprint": name})
        (tmp_path / "weights.json").write_text(own.to_json())
        assert Surrogate.load().fingerprint == name


def _flip_a_weight(text):
    at = len(text) - 500
    return text[:at] + ("A" if text[at] != "A" else "B") + text[at + 1 :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:5000], "corrupt"),
        (lambda text: "", "corrupt"),
        (_flip_a_weight, "checksum"),
        (lambda text: "[1, 2]", "not a vol_assets weights file"),
        (lambda text: json.dumps(json.loads(text) | {"format_version": 2}), "upgrade"),
    ],
)
def test_bad_weights_are_refused(surrogate, tmp_path, spoil, cause):
    (tmp_path / "weights.json").write_text(spoil(surrogate.weights.to_json()))
    with pytest.raises(WeightsError, match=cause):
        Surrogate.load(tmp_path)


def test_the_api_loads_neither_dagster_nor_torch():
    code = "import sys, vol_assets; vol_assets.Surrogate.load(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "vol_assets" in modules
    assert not {"dagster", "torch"} & set(modules)
