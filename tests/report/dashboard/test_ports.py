"""The page's JavaScript numerics, run in the browser against their Python twins."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from tests.report.dashboard.stores import write
from tests.report.dashboard.visit import visiting
from vol_assets.calibration.fit import calibrate
from vol_assets.market.demo import CALM, STRESSED
from vol_assets.pricing.black import black_price
from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import LOWER, PARAM_NAMES, UPPER, HestonParams
from vol_assets.report.dashboard.packing import pack
from vol_assets.store.database import Database
from vol_assets.surrogate.domain import DOMAIN, Z_HIGH, Z_LOW, Domain
from vol_assets.surrogate.features import smile_frame
from vol_assets.surrogate.model import Surrogate
from vol_assets.training.sampling import edge_draws

BP = 1e-4
CORNERS = np.indices([2] * 6).reshape(6, -1).T.astype(float)


@pytest.fixture(scope="module")
def run(browser, tmp_path_factory):
    """Evaluate an expression of `input`, with the exports of the page's modules in `js`."""
    path = write(Database.in_folder(tmp_path_factory.mktemp("ports"))).path
    modules = ["ui/content", "model/black", "model/calibrate", "model/numbers"]
    modules.append("model/packed")
    with visiting(browser, path) as visit:

        def run(expression, given=None):
            script = f"""async (text) => {{
                const input = JSON.parse(text);
                const loaded = await Promise.all({modules}.map((name) => import(name)));
                const js = Object.assign({{}}, ...loaded);
                return JSON.stringify({expression});
            }}"""
            return json.loads(visit.page.evaluate(script, json.dumps(given, default=list)))

        yield run


def in_browser(run, pricer, draws, k):
    smiles = [
        [dict(zip(PARAM_NAMES, draw, strict=False)), draw[5], strikes]
        for draw, strikes in zip(draws, k, strict=True)
    ]
    return np.array(run(f"input.map((smile) => js.{pricer}(...smile))", smiles), dtype=float)


def in_python(pricer, draws, k):
    pairs = zip(draws, k, strict=True)
    return np.array([pricer(HestonParams.from_array(d[:5]), x, d[5]) for d, x in pairs])


def domain_smiles():
    """The domain's corners and draws that crowd its faces, over the whole strike range."""
    draws = np.vstack([DOMAIN.from_unit(CORNERS), edge_draws(1000, np.random.default_rng(0))])
    return draws, smile_frame(draws).log_moneyness(np.linspace(-0.9999, 0.9999, 21))


def test_the_exact_pricer_over_the_networks_domain(run):
    draws, k = domain_smiles()
    gap = in_browser(run, "engines.exact", draws, k) - in_python(heston_implied_vol, draws, k)
    assert np.abs(gap).max() < 1e-4 * BP


def test_the_exact_pricer_wherever_a_mark_can_lie(run):
    bounds = dict(zip(PARAM_NAMES, zip(LOWER, UPPER, strict=True), strict=True))
    box = Domain(**bounds, maturity=(1 / 365, 5.0))
    draws = box.from_unit(np.vstack([CORNERS, np.random.default_rng(1).random((1000, 6))]))
    k = smile_frame(draws).root_w * np.linspace(-5, 3, 9)
    gap = in_browser(run, "engines.exact", draws, k) - in_python(heston_implied_vol, draws, k)
    assert np.abs(gap).max() < 1e-4 * BP


def test_the_exact_pricer_gives_a_published_price(run):
    """Fang and Oosterlee (2008), section 5.2: the one-year call struck at the spot of 100."""
    draw = np.array([[1.5768, 0.0398, 0.5751, -0.5711, 0.0175, 1.0]])
    vol = in_browser(run, "engines.exact", draw, [[0.0]])[0, 0]
    assert black_price(100, 100, 1, vol, True) == pytest.approx(5.785155450, abs=1e-7)


def test_implied_vol_inverts_black(run):
    rng = np.random.default_rng(2)
    s = np.exp(rng.uniform(np.log(0.003), np.log(4), 2000))
    k = s * rng.uniform(-8, 8, len(s))
    log_price = np.log(black_price(1, np.exp(k), 1, s, k >= 0))
    found = run("input.map((option) => js.totalVol(...option))", np.column_stack([k, log_price]))
    assert found == pytest.approx(s, rel=1e-9)
    assert run("[js.totalVol(0.1, 0), js.totalVol(-0.1, -0.05)]") == [None, None]


def test_the_network(run):
    draws, k = domain_smiles()
    expected = in_python(Surrogate.load().implied_vol, draws, k)
    # Python computes in float32 and the page in float64.
    np.testing.assert_allclose(in_browser(run, "network.smile", draws, k), expected, rtol=2e-5)


def test_the_network_never_extrapolates(run):
    inside = np.append(CALM.to_array(), 0.5)
    past_a_bound = [
        np.where(np.arange(6) == axis, bound + sign * 1e-3 * abs(bound), inside)
        for sign, bounds in zip((-1, 1), DOMAIN.bounds, strict=True)
        for axis, bound in enumerate(bounds)
    ]
    draws = np.array([inside, *past_a_bound])
    k = smile_frame(draws).root_w * np.array([Z_LOW - 0.01, -1, 1, Z_HIGH + 0.01])
    covered = np.zeros(k.shape, dtype=bool)
    covered[0, 1:3] = True
    network = in_browser(run, "network.smile", draws, k)
    assert (np.isfinite(network) == covered).all()
    expected = np.where(covered, network, in_python(heston_implied_vol, draws, k))
    np.testing.assert_allclose(in_browser(run, "engines.surrogate", draws, k), expected, atol=1e-8)


@pytest.mark.parametrize("engine", ["surrogate", "exact"])
def test_calibration_finds_pythons_fit_from_a_far_start(run, engine):
    maturity = np.array([[0.05], [0.25], [1.0], [2.0]])
    k = 0.3 * np.sqrt(maturity) * np.linspace(-2.5, 1.2, 12)
    noise = 20 * BP * np.random.default_rng(3).standard_normal(k.shape)
    vol = heston_implied_vol(STRESSED, k, maturity) + noise
    smiles = [{"maturity": t, "k": k[i], "vol": vol[i]} for i, t in enumerate(maturity[:, 0])]
    fitted = run(
        f"js.calibrate(js.engines.{engine}, input.smiles, input.start, js.network.domain)",
        {"smiles": smiles, "start": asdict(CALM)},
    )
    best = calibrate(k.ravel(), maturity.repeat(12), vol.ravel(), engine="exact")
    assert fitted == pytest.approx(asdict(best.params), rel=3e-3)


def test_every_two_byte_float_is_read_as_numpy_reads_it(run):
    values = np.arange(2**16, dtype="<u2").view("<f2")
    found = np.array(run("[...js.unpack(input)]", pack(values, "f2")), dtype=float)
    finite = np.isfinite(values)
    assert (found[finite] == values[finite]).all() and np.isnan(found[~finite]).all()


def test_random_draws_are_normal_and_differ_by_seed(run):
    draws = np.array(
        run("[1, 2].map((seed) => Array.from({length: 20000}, js.randomStream(seed).normal))")
    )
    assert draws.mean(axis=1) == pytest.approx(0, abs=0.03)
    assert np.cov(draws) == pytest.approx(np.eye(2), abs=0.04)
