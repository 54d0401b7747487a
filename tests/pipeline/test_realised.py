from datetime import date

import numpy as np
import pandas as pd
import pytest

from vol_assets.market.calendar import trading_days
from vol_assets.pipeline.realised import realised_from

DAYS = trading_days(date(2023, 1, 3), date(2025, 12, 31))


@pytest.fixture
def spots():
    returns = np.random.default_rng(0).normal(0, 0.2 / np.sqrt(252), len(DAYS))
    prices = {"trade_date": DAYS, "spot": 100 * np.exp(returns.cumsum())}
    return pd.DataFrame(prices).assign(ticker="XYZ", source="close", split_ratio=1.0)


def vols(spots, column="realised_vol"):
    return realised_from(spots).set_index("trade_date")[column].reindex(DAYS)


def test_it_is_the_root_mean_square_of_21_returns(spots):
    returns = np.diff(np.log(spots["spot"]))[:21]
    assert vols(spots).iloc[:21].isna().all()
    assert vols(spots).iloc[21] == pytest.approx(np.sqrt(252 * np.mean(returns**2)))


def test_later_days_and_other_tickers_change_nothing(spots):
    pd.testing.assert_series_equal(vols(spots[:100])[:100], vols(spots)[:100])
    other = spots[30:].assign(ticker="ABC", spot=spots["spot"] ** 2)
    both = realised_from(pd.concat([other, spots], ignore_index=True))
    both = both.pivot(index="trade_date", columns="ticker", values="realised_vol").reindex(DAYS)
    np.testing.assert_array_equal(both["XYZ"], vols(spots))
    np.testing.assert_allclose(both["ABC"][51:], 2 * both["XYZ"][51:])
    assert both["ABC"][:51].isna().all()


@pytest.mark.parametrize("ratio", [10, 1.5, 0.125])
def test_a_split_is_no_return(spots, ratio):
    before = vols(spots)
    spots.loc[50:, "spot"] /= ratio
    spots.loc[50, "split_ratio"] = ratio
    pd.testing.assert_series_equal(vols(spots), before)
    unknown = vols(spots.assign(split_ratio=np.nan))
    assert (unknown / before).dropna().between(0.85, 1.05).all()


@pytest.mark.parametrize(("left", "ratio", "least"), [(0.8, np.nan, 0.7), (0.5, 1, 2.3)])
def test_a_crash_is_a_return(spots, left, ratio, least):
    spots.loc[50:, "spot"] *= left
    assert vols(spots.assign(split_ratio=ratio)).iloc[50] > least


def test_it_says_while_it_rests_on_an_implied_spot(spots):
    spots.loc[50, "source"] = "implied"
    flags = vols(spots, "realised_from_implied")[21:]
    assert flags[flags.astype(bool)].index.tolist() == DAYS[50:72]


def test_missing_days_do_not_inflate_it(spots):
    variance = vols(spots[spots.index % 4 != 1]) ** 2
    assert np.sqrt(variance.mean()) == pytest.approx(0.2, rel=0.05)


def test_it_starts_afresh_after_a_long_gap(spots):
    vol = vols(spots.drop(range(40, 300)))
    assert vol.iloc[300:315].isna().all()
    assert 0.1 < vol.iloc[315] < 0.3
