from dataclasses import replace

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given
from hypothesis import strategies as st

from vol_assets.pricing.american import early_exercise_premium
from vol_assets.pricing.black import black_implied_vol, black_vega
from vol_assets.pricing.carry import Carry

SPOT = 100.0
TODAY = ql.Date(2, 1, 2024)


def flat_carry(rate, borrow=0.0, dividends=()):
    days, amounts = np.array(dividends, dtype=float).reshape(-1, 2).T
    return Carry.flat(SPOT, rate, borrow, days / 365, amounts)


def forward_of(days, rate, borrow, dividends):
    growth = rate - borrow
    paid = sum(amount * np.exp(-growth * day / 365) for day, amount in dividends if day < days)
    return (SPOT - paid) * np.exp(growth * days / 365)


def quantlib_premium(strike, days, vol, is_call, rate, borrow, dividends, grid=400):
    """American less European on QuantLib's finite-difference grid."""
    ql.Settings.instance().evaluationDate = TODAY
    basis = ql.Actual365Fixed()
    process = ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(SPOT)),
        ql.YieldTermStructureHandle(ql.FlatForward(TODAY, borrow, basis)),
        ql.YieldTermStructureHandle(ql.FlatForward(TODAY, rate, basis)),
        ql.BlackVolTermStructureHandle(ql.BlackConstantVol(TODAY, ql.NullCalendar(), vol, basis)),
    )
    schedule = [ql.FixedDividend(amount, TODAY + day) for day, amount in dividends if day < days]
    engine = ql.FdBlackScholesVanillaEngine(
        process, schedule, 4 * grid, grid, 0, ql.FdmSchemeDesc.Douglas(), False, -1.0,
        ql.FdBlackScholesVanillaEngine.Escrowed,
    )  # fmt: skip
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if is_call else ql.Option.Put, float(strike))
    prices = []
    for exercise in ql.AmericanExercise(TODAY, TODAY + days), ql.EuropeanExercise(TODAY + days):
        option = ql.VanillaOption(payoff, exercise)
        option.setPricingEngine(engine)
        prices.append(option.NPV())
    return prices[0] - prices[1]


QUARTERLY = [(45 + 91 * n, 0.35) for n in range(12)]
CASES = {
    "no dividend": (365, 0.20, 0.05, 0.0, []),
    "one week": (7, 0.12, 0.05, 0.0, []),
    "three years": (1095, 0.18, 0.045, 0.013, []),
    "hard to borrow": (180, 0.90, 0.04, 0.30, []),
    "negative rate": (730, 0.20, -0.01, 0.0, []),
    "crash": (60, 0.80, 0.003, 0.0, [(4, 0.6)]),
    "quarterly dividends": (700, 0.17, 0.045, 0.0, QUARTERLY),
    "ex-date on the eve of expiry": (137, 0.15, 0.045, 0.0, QUARTERLY),
    "large dividend, zero rate": (120, 0.25, 0.0, 0.0, [(100, 3.0)]),
    "ex-date tomorrow": (30, 0.15, 0.05, 0.0, [(1, 1.0)]),
}


@pytest.mark.parametrize("case", CASES)
def test_premium_matches_quantlib_finite_differences(case):
    days, vol, rate, borrow, dividends = CASES[case]
    maturity, forward = days / 365, forward_of(days, rate, borrow, dividends)
    deviations = np.array([-1.5, -0.7, 0.0, 0.2, -0.2, 0.0, 0.7, 1.5])
    is_call = np.arange(8) >= 4
    strikes = forward * np.exp(deviations * vol * np.sqrt(maturity))
    carry = flat_carry(rate, borrow, dividends)
    ours = early_exercise_premium(forward, strikes, maturity, vol, is_call, carry)
    theirs = np.array(
        [
            quantlib_premium(strike, days, vol, call, rate, borrow, dividends)
            for strike, call in zip(strikes, is_call, strict=True)
        ]
    )
    vega = black_vega(forward, strikes, maturity, vol) * np.exp(-rate * maturity)
    assert theirs.max() > 1e-4  # every case has a premium to get right
    assert (np.abs(ours - theirs) < np.maximum(2e-4 * vega, 0.02 * theirs)).all()


def test_a_call_far_in_the_money_on_the_eve_of_a_dividend_is_worth_exercising():
    dividends = [(0.01, 2.0)]
    forward = forward_of(7, 0.0, 0.0, dividends)
    premium = early_exercise_premium(forward, 80, 7 / 365, 0.1, True, flat_carry(0, 0, dividends))
    assert premium == pytest.approx(2.0, abs=1e-3)


def test_mixed_maturities_in_any_order_price_as_they_do_alone():
    maturities, carry = [1.0, 0.1, 1.0, 2.0], flat_carry(0.05, 0.0, QUARTERLY)
    together = early_exercise_premium(100, 95, maturities, 0.2, False, carry)
    alone = [early_exercise_premium(100, 95, each, 0.2, False, carry) for each in maturities]
    np.testing.assert_array_equal(together, alone)


def test_a_missing_vol_is_refused():
    with pytest.raises(ValueError, match="vol must be finite"):
        early_exercise_premium(100, 95, 1.0, np.nan, False, flat_carry(0.05))


@given(st.floats(0.01, 3), st.floats(0.05, 2), st.floats(-2, 2), st.floats(0, 0.1))
def test_no_premium_where_early_exercise_never_pays(maturity, vol, deviations, rate):
    strike = SPOT * np.exp(deviations * vol * np.sqrt(maturity))
    call = early_exercise_premium(SPOT, strike, maturity, vol, True, flat_carry(rate))
    put = early_exercise_premium(SPOT, strike, maturity, vol, False, flat_carry(-rate / 5))
    assert max(call, put) < 1e-4 * SPOT * vol * np.sqrt(maturity)


@given(st.floats(0.01, 3), st.floats(0.05, 2), st.floats(-2, 2), st.floats(0.001, 0.1))
def test_put_premium_is_at_most_the_interest_on_the_strike(maturity, vol, deviations, rate):
    strike = SPOT * np.exp(deviations * vol * np.sqrt(maturity))
    premium = early_exercise_premium(SPOT, strike, maturity, vol, False, flat_carry(rate))
    assert 0 <= premium <= 1.001 * strike * -np.expm1(-rate * maturity)


@pytest.mark.parametrize("is_call", [True, False])
@pytest.mark.parametrize("strike", [60.0, 80.0, 100.0, 125.0])
def test_the_spot_model_gives_quantlibs_premium_across_a_large_dividend(strike, is_call):
    days, rate, dividends = 200, 0.04, [(70, 20.0), (160, 1.0)]
    ql.Settings.instance().evaluationDate = TODAY
    basis = ql.Actual365Fixed()
    process = ql.BlackScholesProcess(
        ql.QuoteHandle(ql.SimpleQuote(SPOT)),
        ql.YieldTermStructureHandle(ql.FlatForward(TODAY, rate, basis)),
        ql.BlackVolTermStructureHandle(ql.BlackConstantVol(TODAY, ql.NullCalendar(), 0.3, basis)),
    )
    schedule = [ql.FixedDividend(amount, TODAY + day) for day, amount in dividends]
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if is_call else ql.Option.Put, strike)

    def price(exercise):
        option = ql.VanillaOption(payoff, exercise)
        option.setPricingEngine(ql.FdBlackScholesVanillaEngine(process, schedule, 800, 400))
        return option.NPV()

    european = price(ql.EuropeanExercise(TODAY + days))
    premium = price(ql.AmericanExercise(TODAY, TODAY + days)) - european
    terms = forward_of(days, rate, 0.0, dividends), strike, days / 365
    vol = black_implied_vol(european * np.exp(rate * days / 365), *terms, is_call)
    carry = replace(flat_carry(rate, dividends=dividends), spot_model=True)
    assert early_exercise_premium(*terms, vol, is_call, carry) == pytest.approx(premium, abs=0.025)
