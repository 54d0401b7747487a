import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from vol_assets.pipeline.regime import HELD_MARKS, one_month_vol, regime_indicator


def marks_at(vols):
    """Marks with a flat term structure, so that the one-month vol is the one given."""
    variance = np.square(np.asarray(vols, dtype=float))
    return pd.DataFrame({"kappa": 3.0, "theta": variance, "xi": 1.0, "rho": -0.7, "v0": variance})


@pytest.mark.parametrize("kappa", [0.0, 1e-3, 3.0, 100.0])
def test_one_month_vol_averages_the_expected_variance(kappa):
    mark = pd.DataFrame({"kappa": [kappa], "theta": 0.05, "v0": 0.3})
    total, _ = quad(lambda t: 0.05 + 0.25 * np.exp(-kappa * t), 0, 30 / 365)
    assert one_month_vol(mark)[0] == pytest.approx(np.sqrt(total * 365 / 30))


def test_a_spell_starts_on_its_day_and_ends_when_vol_is_back():
    labels = regime_indicator(marks_at([0.15] * 8 + [0.21, 0.30, 0.21, 0.20, 0.18, 0.21]))
    assert labels.tolist() == [None] * 5 + ["calm"] * 4 + ["stressed"] * 3 + ["calm"] * 2


def test_a_spell_outlasts_a_short_history_but_not_for_ever():
    labels = regime_indicator(marks_at([0.15] * 10 + [0.35] * 300))
    assert labels[10:].tolist() == ["stressed"] * HELD_MARKS + ["calm"] * (300 - HELD_MARKS)


def test_a_ticker_is_judged_against_its_own_level():
    assert set(regime_indicator(marks_at([0.6] * 30))[5:]) == {"calm"}


@given(st.lists(st.floats(0.05, 1.0), max_size=40), st.integers(0, 40))
def test_later_days_change_no_label(vols, cut):
    marks = marks_at(vols).set_axis(range(100, 100 + len(vols)))
    pd.testing.assert_series_equal(regime_indicator(marks)[:cut], regime_indicator(marks[:cut]))
