import numpy as np
import pytest
import torch

from vol_assets import HestonParams, Surrogate, black_price, heston_implied_vol
from vol_assets.pricing.params import MATURITY, RHO
from vol_assets.pricing.smiles import Batch
from vol_assets.surrogate.domain import DISPLACED_DOMAIN, DOMAIN
from vol_assets.surrogate.features import smile_frame
from vol_assets.surrogate.forward import BY_STRIKE, BY_STRIKE_TWICE, VOL, network_vols
from vol_assets.surrogate.layers import pack_layers
from vol_assets.surrogate.model import SHIPPED_MODELS
from vol_assets.surrogate.weights import model_folder
from vol_assets.training import loop, suspects
from vol_assets.training.checkpoint import CHECKPOINT_FILE, Checkpoint
from vol_assets.training.config import TrainingSpec
from vol_assets.training.labels import label_shard
from vol_assets.training.loop import train_network
from vol_assets.training.losses import arbitrage_penalties, black_call
from vol_assets.training.measure import ARBITRAGE_KINDS
from vol_assets.training.network import SmileNetwork
from vol_assets.training.sampling import even_draws
from vol_assets.training.soap import Soap

K = np.linspace(-0.4, 0.3, 29)
T = np.array([[0.25], [0.3], [1.0]])


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    for name, size in {"_SEARCHED": 128, "_SUSPECTS": 16, "_CLIMB_ROUNDS": 2}.items():
        monkeypatch.setattr(suspects, name, size)


def shipped():
    return (
        Checkpoint.load(SHIPPED_MODELS / CHECKPOINT_FILE).network,
        Surrogate.load().layers,
        DOMAIN,
    )


def shipped_heston_pp():
    network = Checkpoint.load(model_folder(SHIPPED_MODELS, "heston++") / CHECKPOINT_FILE).network
    return network, Surrogate.load(model="heston++").layers, DISPLACED_DOMAIN


def odd_sized():
    torch.manual_seed(0)
    network = SmileNetwork(width=37, depth=1)
    return network, pack_layers(network.matrices()), DOMAIN


@pytest.mark.parametrize("make", [shipped, shipped_heston_pp, odd_sized])
def test_the_compiled_pass_matches_torch_and_autograd(make):
    network, layers, domain = make()
    draws = even_draws(300, np.random.default_rng(0), domain)
    k = smile_frame(draws).log_moneyness(np.random.default_rng(1).uniform(-1, 1, (300, 1)))
    x, strike = (torch.tensor(a, requires_grad=True) for a in (draws, k))
    vol = network.double().total_vol(x, strike) / x[:, [MATURITY]].sqrt()
    by_x, by_k = torch.autograd.grad(vol.sum(), (x, strike), create_graph=True)
    (by_k_twice,) = torch.autograd.grad(by_k.sum(), strike)
    vol, by_x, by_k, by_k_twice = (a.detach().numpy().T for a in (vol, by_x, by_k, by_k_twice))

    out = network_vols(layers, *Batch.of_draws(draws, k), domain.size + 2)
    values = network_vols(layers, *Batch.of_draws(draws, k), 1)
    np.testing.assert_allclose([out[VOL], values[VOL]], [vol[0], vol[0]], rtol=1e-5)
    scale = np.delete(np.where(np.arange(domain.size) == RHO, 0.1, draws), MATURITY, 1).T / vol
    expected = np.delete(by_x, MATURITY, 0) * scale
    np.testing.assert_allclose(out[1:BY_STRIKE] * scale, expected, rtol=1e-3, atol=5e-5)
    np.testing.assert_allclose(out[BY_STRIKE], by_k[0], rtol=2e-3, atol=1e-4)
    np.testing.assert_allclose(out[BY_STRIKE_TWICE], by_k_twice[0], rtol=2e-2, atol=2e-3)


def clean_surface():
    return heston_implied_vol(HestonParams(3.4, 0.059, 1.5, -0.66, 0.016), K, T) * np.sqrt(T)


def penalties(total_vol):
    found = arbitrage_penalties(torch.tensor(K), torch.tensor(total_vol[None]))
    return {name for name, value in zip(ARBITRAGE_KINDS, found, strict=True) if value > 1e-15}


def test_the_black_layer_is_blacks_formula():
    ours = black_call(torch.tensor(K), torch.tensor(clean_surface())).numpy()
    np.testing.assert_allclose(
        ours, black_price(1, np.exp(K), 1, clean_surface(), True), atol=1e-15
    )


def test_no_penalty_on_a_clean_surface():
    assert penalties(clean_surface()) == set()


def test_a_bump_fires_the_butterfly_penalty_alone():
    surface = clean_surface()
    surface[2, 14] *= 1.02
    assert penalties(surface) == {"butterfly"}


@pytest.mark.parametrize("end", [0, -1])
def test_a_wing_that_turns_up_fires_the_call_spread_penalty_alone(end):
    surface = clean_surface()
    surface[2, end] *= 1.3
    assert penalties(surface) == {"call_spread"}


def test_falling_variance_fires_the_calendar_penalty_alone():
    assert penalties(clean_surface()[[1, 0, 2]]) == {"calendar"}


def test_a_penalty_pushes_against_its_violation():
    surface = torch.tensor(clean_surface()[None, [1, 0, 2]], requires_grad=True)
    arbitrage_penalties(torch.tensor(K), surface)[ARBITRAGE_KINDS.index("calendar")].backward()
    assert surface.grad[0, 0].sum() > 0 > surface.grad[0, 1].sum()


def test_soap_solves_a_badly_conditioned_regression():
    torch.manual_seed(0)
    x = torch.randn(256, 6) * torch.logspace(0, -2.5, 6) @ torch.linalg.qr(torch.randn(6, 6))[0]
    truth, weight = torch.randn(4, 6), torch.zeros(4, 6, requires_grad=True)
    optimiser = Soap([weight])
    for step in range(600):
        optimiser.step((x @ (weight - truth).T).square().mean(), 0.1 * (1 - step / 600))
    assert (weight - truth).abs().max() < 1e-2


def test_training_learns_and_repeats_itself():
    shard, log = label_shard(0, 0, 2000), []
    spec = TrainingSpec(width=24, depth=2, epochs=8, batch_size=64, learning_rate=1e-2)
    history = train_network(shard, spec, log.append)[1]
    assert history[-1].validation_loss < history[0].validation_loss / 8
    assert log[-1].startswith("epoch 8/8")
    brief = spec.model_copy(update={"epochs": 2, "batch_size": 256})
    assert train_network(shard, brief)[1] == train_network(shard, brief)[1]


def test_training_stops_early_when_validation_stalls():
    log = []
    spec = TrainingSpec(width=8, depth=1, epochs=50, patience=2, learning_rate=1e-30)
    assert len(train_network(label_shard(0, 0, 200), spec, log.append)[1]) == 3
    assert "stopping early" in log[-1]


def test_a_repair_works_off_arbitrage(monkeypatch):
    monkeypatch.setattr(loop, "_REPAIR_ROUNDS", 2)
    monkeypatch.setattr(loop, "_REPAIR_STEPS", 40)
    monkeypatch.setattr(loop, "_REPAIR_SMILES", 2)
    monkeypatch.setattr(loop, "_WARM_UP_STEPS", 10)
    network = shipped()[0]
    network.head.bias.data[31] += 0.1  # a ripple across every smile
    search = suspects.Suspects(network, DOMAIN, np.random.default_rng(1))
    before, spec = search.search(), TrainingSpec(learning_rate=0.02, batch_size=64)
    loop.repair(network, label_shard(0, 0, 2000), spec, lambda message: None, DOMAIN, 0)
    assert search.search() < before / 3
