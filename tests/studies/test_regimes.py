import numpy as np
import pandas as pd
import pytest

from vol_assets import RegimeSpec, regime_study
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.studies.regimes.study import score_indicator


@pytest.mark.parametrize(("engine", "seed", "break_day"), [("surrogate", 0, 19), ("exact", 1, 8)])
def test_the_break_shows_on_its_day(engine, seed, break_day):
    spec = RegimeSpec(n_days=30, break_day=break_day, n_markets=5, engine=engine, seed=seed)
    result = regime_study(spec)
    before, after = result.fits.iloc[break_day - 1], result.fits.iloc[break_day]
    assert after.kappa > 1.5 * before.kappa and after.xi > 1.5 * before.xi
    assert after.rho < before.rho - 0.05
    assert before.v0 < before.theta and after.v0 > after.theta
    assert result.largest_move_day == break_day
    assert result.fits["regime"][5:].tolist() == result.truth["regime"][5:].tolist()
    assert result.fits["engine"].mode()[0] == engine

    names = list(PARAM_NAMES)
    np.testing.assert_allclose(result.fits[names], result.truth[names], rtol=0.04)
    assert 0.85 < result.headline["band_coverage"] < 1


def test_the_seed_decides_the_run():
    specs = (RegimeSpec(n_days=10, n_markets=1, seed=seed) for seed in (3, 3, 4))
    first, again, other = (regime_study(spec).fits for spec in specs)
    assert first.equals(again) and not first.equals(other)


def test_a_noisy_market_raises_false_alarms():
    headline = regime_study(RegimeSpec(n_days=24, parameter_noise=0.4, n_markets=20)).headline
    assert 0 < headline["other_markets/false_alarms"] < headline["other_markets/calm_days"] == 220


def test_scores_count_delay_and_false_alarms():
    labels = pd.Series([None, "calm", "stressed", "calm", "calm", "calm", "stressed", "calm"])
    expected = {"delay_days": 2, "calm_days": 3, "false_alarms": 1, "missed_days": 3}
    assert score_indicator(labels, 4) == expected
    assert np.isnan(score_indicator(labels, 7)["delay_days"])


def test_the_break_must_come_before_the_end():
    with pytest.raises(ValueError, match="break_day must be under n_days"):
        RegimeSpec(n_days=30, break_day=30)
