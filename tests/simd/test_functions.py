import numpy as np
import pytest
from numba import njit
from scipy import special

from vol_assets.simd import functions as f
from vol_assets.simd.lanes import DOUBLES, SINGLES, imag, load, real, store, to_complex

RNG = np.random.default_rng(0)
N = 4096


def on_reals(function, x):
    step = SINGLES if x.dtype == np.float32 else DOUBLES

    @njit
    def run(x):
        for i in range(0, len(x), step):
            store(x, i, function(load(x, i)))
        return x

    return run(x.copy())


def on_complex(function, z):
    @njit
    def run(re, im):
        for i in range(0, len(re), DOUBLES):
            value = function(to_complex(load(re, i), load(im, i)))
            store(re, i, real(value))
            store(im, i, imag(value))
        return re, im

    re, im = run(z.real.copy(), z.imag.copy())
    return re + 1j * im


@pytest.mark.parametrize(
    ("ours", "theirs", "x", "tolerance"),
    [
        (f.exp, np.exp, RNG.uniform(-600, 600, N), 2e-15),
        (f.log, np.log, np.exp(RNG.uniform(-600, 600, N)), 2e-15),
        (f.log, np.log, RNG.uniform(0.5, 2, N), 2e-15),
        (f.erfcx, special.erfcx, np.exp(RNG.uniform(-12, 12, N)), 2e-14),
        (f.exp_single, np.exp, RNG.uniform(-40, 40, N).astype(np.float32), 4e-7),
        (f.log_single, np.log, np.exp(RNG.uniform(-20, 20, N)).astype(np.float32), 4e-7),
    ],
)
def test_real_functions_match_the_library(ours, theirs, x, tolerance):
    np.testing.assert_allclose(on_reals(ours, x), theirs(x.astype(float)), rtol=tolerance)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(f.complex_exp, np.exp), (f.complex_log, np.log), (f.complex_sqrt, np.sqrt)],
)
def test_complex_functions_match_the_library_in_every_quadrant(ours, theirs):
    z = np.exp(RNG.uniform(-8, 6, N) + 1j * RNG.uniform(-np.pi, np.pi, N))
    z[:4] = -2, 3, 4j, -5j
    np.testing.assert_allclose(on_complex(ours, z), theirs(z), rtol=4e-15, atol=1e-15)


def test_operators_mix_scalars_real_lanes_and_complex_lanes():
    def formula(z, x):
        return (2 - z) / (z * z + 3.0) * x - 1.0 / z + (x - z) / 4

    compiled = njit(formula)
    z = RNG.normal(size=64) + 1j * RNG.normal(size=64)
    ours = on_complex(njit(lambda z: compiled(z, real(z))), z)
    np.testing.assert_allclose(ours, formula(z, z.real), rtol=1e-13)
