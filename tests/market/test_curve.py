from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql

from vol_assets.market.chain import ChainError
from vol_assets.market.rates import Curve, DayRate, rate_on

MONDAY, TUESDAY, WEDNESDAY = (date(2022, 3, day) for day in (28, 29, 30))


def test_par_yields_bootstrap_to_quantlibs_zero_rates():
    tenors = np.arange(1, 11) / 2
    yields = 0.01 + 0.04 * (1 - np.exp(-tenors))
    today, basis = ql.Date(15, 3, 2022), ql.Thirty360(ql.Thirty360.BondBasis)
    ql.Settings.instance().evaluationDate = today
    bonds = []
    for tenor, coupon in zip(tenors, yields, strict=True):
        dates = ql.MakeSchedule(
            today, today + ql.Period(int(12 * tenor), ql.Months), ql.Period("6M")
        )
        par = ql.QuoteHandle(ql.SimpleQuote(100.0))
        bonds.append(ql.FixedRateBondHelper(par, 0, 100.0, dates, [coupon], basis, ql.Unadjusted))
    theirs = ql.PiecewiseLogLinearDiscount(today, bonds, basis)
    ours = Curve.from_par_yields(tenors, 2 * np.log1p(yields / 2))
    np.testing.assert_allclose(ours.discount(tenors), [*map(theirs.discount, tenors)], rtol=1e-9)


@pytest.mark.parametrize(
    "rate",
    [
        0.04,
        np.float32(0.04),
        {2: 0.04, 0.5: 0.04},
        pd.Series({1.0: 0.04}),
        DayRate(0.04, MONDAY, False),
    ],
)
def test_every_form_of_a_flat_rate_discounts_alike(rate):
    np.testing.assert_allclose(
        Curve.of(rate).discount([0.1, 9]), np.exp([-0.004, -0.36]), rtol=1e-7
    )


@pytest.mark.parametrize(
    "rate",
    ["0.04", None, True, [0.04, 0.05], pd.Series({MONDAY: 0.04}), {0: 0.04}, {1: np.nan}, {}],
)
def test_what_is_no_rate_is_refused(rate):
    with pytest.raises(ChainError, match=r"rate|tenor"):
        Curve.of(rate)


def test_a_series_with_a_gap_gives_its_last_value_and_a_dead_one_none():
    columns = {0.5: [0.010, np.nan, 0.03], 0.25: [0.005, 0.006, 0.03], 2.0: [np.nan, np.nan, 0.03]}
    found = rate_on(pd.DataFrame(columns, index=[MONDAY, TUESDAY, WEDNESDAY]), WEDNESDAY)
    assert found == DayRate(Curve((0.25, 0.5), (0.006, 0.010)), TUESDAY, is_stale=False)


@pytest.mark.parametrize(
    "day",
    ["2022-03-30", datetime(2022, 3, 30, 16), pd.Timestamp(WEDNESDAY), np.datetime64(WEDNESDAY)],
)
def test_days_may_be_timestamps_or_text(day):
    for index in [MONDAY, TUESDAY], pd.to_datetime([MONDAY, TUESDAY]):
        assert rate_on(pd.Series([0.01, 0.02], index), day) == DayRate(0.02, TUESDAY, False)
    with pytest.raises(ValueError, match="not a date"):
        rate_on(pd.Series([0.01], [MONDAY]), [day, day])
