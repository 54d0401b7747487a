import numpy as np
import pytest

from vol_assets import ArchitectureSpec, HestonParams, black_price, heston_implied_vol
from vol_assets.studies.lattice import BETWEEN, LATTICE, Surfaces, interpolate, lattice_data

torch = pytest.importorskip("torch")

from vol_assets.studies.architectures import training  # noqa: E402
from vol_assets.studies.architectures.networks import NETWORKS  # noqa: E402

each_network = pytest.mark.parametrize("name", NETWORKS)


@pytest.fixture(scope="module")
def data():
    with training.one_thread():
        yield lattice_data(1000, seed=0)


def test_the_data_is_split_by_fellers_condition_and_labelled_exactly(data):
    for part, feller in zip(data, (True, True, False), strict=True):
        kappa, theta, xi = part.params[:, :3].T
        assert ((2 * kappa * theta >= xi**2) == feller).all()
        grid = np.log(np.linspace(0.8, 1.2, 8)), [[0.1], [0.25], [0.5], [1], [1.5], [2]]
        exact = heston_implied_vol(HestonParams.from_array(part.params[-1]), *grid)
        np.testing.assert_allclose(part.vols[-1], exact, rtol=1e-12)
    assert not set(data.training.params[:, 0]) & set(data.held_out.params[:, 0])


def test_splines_recover_the_vols_between_nodes(data):
    params, vols = data.held_out
    assert np.abs(interpolate(vols, BETWEEN) - BETWEEN.exact_vols(params)).mean() < 1e-4


def test_the_lattice_mlp_has_three_layers_of_80(data):
    assert sum(p.numel() for p in NETWORKS["lattice_mlp"](data.training).parameters()) == 17_328


@each_network
def test_each_network_overfits_a_few_samples(name, data):
    few = Surfaces(*(values[:8] for values in data.training))
    spec = ArchitectureSpec(steps=200, batch_size=8)
    others = Surfaces(*(values[:8] for values in data.held_out))
    model, curve = training.train(name, data._replace(training=few, held_out=others), spec, 0.0)
    error = training.errors_bp(model, few).mean()
    assert error < 10  # the vols' own spread is about 700 bp
    assert error < curve[spec.steps] / 3  # on held-out surfaces


@each_network
def test_the_seed_decides_the_run_and_leaves_torchs_own_alone(name, data):
    state = torch.get_rng_state()
    specs = (ArchitectureSpec(steps=3, batch_size=8, seed=seed) for seed in (1, 1, 2))
    first, again, other = (training.train(name, data, spec, 1.0)[1] for spec in specs)
    assert first == again != other
    assert torch.equal(state, torch.get_rng_state())


def test_violations_are_found_and_sized(data):
    assert training.violations(data.rejected.vols).max() < 1e-14
    vols = np.full((2, *LATTICE.shape), 0.2)
    vols[0, -1, 3], vols[1, -1] = 0.21, 0.1
    spread, butterfly, calendar = training.violations(vols)
    calls = black_price(1, LATTICE.strikes, LATTICE.maturities[:, None], vols, True)
    assert butterfly == pytest.approx([calls[0, -1, 3] - calls[0, -1, [2, 4]].mean(), 0])
    assert calendar == pytest.approx([0, (calls[1, -2] - calls[1, -1]).max()])
    assert not spread.any()


def test_the_penalties_cut_the_arbitrage_of_a_poor_network(data):
    models = (
        training.train("lattice_mlp", data, ArchitectureSpec(steps=150), w)[0] for w in (0, 10)
    )
    plain, penalised = (
        training.violations(training.predict(model, data.rejected.params)).mean()
        for model in models
    )
    assert penalised < plain / 5
