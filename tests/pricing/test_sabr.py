import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vol_assets import SabrParams, sabr_implied_vol

PARAMS = st.builds(
    SabrParams, st.floats(0.05, 0.6), st.floats(0, 1), st.floats(0, 2), st.floats(-0.99, 0.99)
)


def test_published_values(shared):
    table = pd.read_csv(shared / "reference" / "sabr_hagan_vols.csv")
    assert len(table) == 91
    for row in table.itertuples():
        params = SabrParams(row.alpha, row.beta, row.nu, row.rho)
        vol = sabr_implied_vol(params, row.forward, row.strike, row.maturity)
        assert vol == pytest.approx(row.implied_vol, abs=row.abs_tol), row


@given(PARAMS, st.floats(0.5, 200), st.sampled_from([0, 1e-15, -1e-15, 1e-12, -1e-12]))
def test_the_at_the_money_limit(p, forward, offset):
    level = p.alpha / forward ** (1 - p.beta)
    terms = (1 - p.beta) ** 2 * level**2 / 24 + p.rho * p.beta * p.nu * level / 4
    expected = level * (1 + 0.5 * (terms + (2 - 3 * p.rho**2) * p.nu**2 / 24))
    vol = sabr_implied_vol(p, forward, forward * (1 + offset), 0.5)
    assert vol == pytest.approx(expected, abs=1e-11)


def test_the_lognormal_limit_is_flat():
    vols = sabr_implied_vol(SabrParams(0.3, 1, 0, -0.5), 100, [[1], [100], [900]], [0, 1, 30])
    np.testing.assert_allclose(vols, np.full((3, 3), 0.3), rtol=1e-15)


@given(st.floats(-0.999, 0.999), st.floats(1e-9, 5), st.sampled_from([-1, 1]))
def test_no_digits_are_lost_near_the_money_or_far_from_it(rho, distance, side):
    strike = float(np.exp(side * distance))
    with mpmath.workdps(60):
        z, r = -20 * mpmath.log(strike), mpmath.mpf(rho)
        expected = z / mpmath.log((mpmath.sqrt(1 - 2 * r * z + z * z) + z - r) / (1 - r)) / 10
    vol = sabr_implied_vol(SabrParams(0.1, 1, 2, rho), 1, strike, 0)
    assert vol == pytest.approx(float(expected), rel=1e-11)


def test_a_negative_vol_is_nan():
    short, long = sabr_implied_vol(SabrParams(0.3, 1, 3, -0.95), 1, 1, [0.1, 10])
    assert short > 0 and np.isnan(long)


@pytest.mark.parametrize(
    ("name", "value"), [("alpha", 0), ("beta", 1.1), ("nu", -1), ("rho", 1), ("nu", np.nan)]
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        SabrParams(**{"alpha": 0.2, "beta": 1, "nu": 1, "rho": 0, name: value})
