from datetime import date

import numpy as np
import pandas as pd
import pytest

from vol_assets.daily.realised import realised_vol
from vol_assets.market.calendar import trading_days

DAYS = trading_days(date(2023, 1, 3), date(2025, 12, 31))


@pytest.fixture
def spots():
    returns = np.random.default_rng(0).normal(0, 0.2 / np.sqrt(252), len(DAYS))
    return pd.DataFrame(
        {"trade_date": DAYS, "spot": 100 * np.exp(returns.cumsum()), "split_ratio": 1.0}
    )


def test_it_is_the_root_mean_square_of_21_returns(spots):
    vol = realised_vol(spots)
    returns = np.diff(np.log(spots["spot"]))[:21]
    assert vol.iloc[:21].isna().all()
    assert vol.iloc[21] == pytest.approx(np.sqrt(252 * np.mean(returns**2)))


def test_later_days_change_nothing(spots):
    pd.testing.assert_series_equal(realised_vol(spots[:100]), realised_vol(spots)[:100])


@pytest.mark.parametrize("ratio", [10, 1.5, 0.125])
def test_a_split_is_no_return(spots, ratio):
    before = realised_vol(spots)
    spots.loc[50:, "spot"] /= ratio
    spots.loc[50, "split_ratio"] = ratio
    pd.testing.assert_series_equal(realised_vol(spots), before)
    unknown = realised_vol(spots.assign(split_ratio=np.nan))
    assert (unknown / before).dropna().between(0.85, 1.05).all()


def test_a_crash_is_a_return(spots):
    spots.loc[50:, "spot"] *= 0.8
    assert realised_vol(spots.assign(split_ratio=np.nan)).iloc[50] > 0.7


def test_missing_days_do_not_inflate_it(spots):
    variance = realised_vol(spots[spots.index % 4 != 1]) ** 2
    assert np.sqrt(variance.mean()) == pytest.approx(0.2, rel=0.05)


def test_it_starts_afresh_after_a_long_gap(spots):
    vol = realised_vol(spots.drop(range(40, 300)))
    assert vol.iloc[300:315].isna().all()
    assert 0.1 < vol.iloc[315] < 0.3
