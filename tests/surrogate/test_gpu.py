"""The torch route. Its code runs on the CPU everywhere, and on CUDA where there is a device."""

import numpy as np
import pytest
import torch

from vol_assets import Surrogate
from vol_assets.pricing.params import MODELS, N_PARAMS
from vol_assets.surrogate import gpu
from vol_assets.training.sampling import even_draws

K, T = np.linspace(-0.3, 0.2, 7), np.array([[1.0], [0.03], [0.4]])


def check_against_the_compiled_route(model):
    network = Surrogate.load(model=model)
    sets = even_draws(200, np.random.default_rng(1), network.domain)[:, :N_PARAMS]
    sets[0, 2] = 12.0  # outside the domain
    added = {"displacement": 0.01 * T, "displacement_scale": np.linspace(0, 2, len(sets))}
    on_torch, compiled = (
        network.implied_vol_batch(sets, K, T, device=device, **(added if model != "heston" else {}))
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_torch, compiled, rtol=2e-5)
    assert (on_torch[0] == compiled[0]).all()
    assert (on_torch != compiled).mean() > 0.3  # so torch gave these


@pytest.mark.parametrize("model", MODELS)
def test_the_torch_route_on_the_cpu(model, monkeypatch):
    route = gpu.torch_vols
    monkeypatch.setattr(gpu, "torch_vols", lambda *args: route(*args[:-1], "cpu"))
    check_against_the_compiled_route(model)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_the_torch_route_on_cuda():
    for model in MODELS:
        check_against_the_compiled_route(model)
