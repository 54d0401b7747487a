import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vol_assets.market.robust import robust_slopes, weighted_median


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 9)), min_size=1, max_size=40))
def test_a_weighted_median_is_the_median_of_the_values_repeated(points):
    values, weights = np.array(points).T
    repeated = np.sort(np.repeat(values, weights))
    assert weighted_median(1.0 * values, 1.0 * weights) == repeated[(len(repeated) - 1) // 2]


@given(st.integers(0, 2**32), st.floats(-0.05, 0.05))
def test_a_fifth_of_stale_points_leaves_the_slope(seed, slope):
    rng, x = np.random.default_rng(seed), np.linspace(-50, 50, 60)
    y = slope * x + rng.normal(0, 0.05, 60)
    y[rng.choice(60, 12, replace=False)] += rng.uniform(5, 50, 12)
    found = robust_slopes(np.array([0, 60]), x, y, np.full(60, 0.5))
    assert found[0, 0] == pytest.approx(slope, abs=0.002)
