import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.book import quantlib_greeks
from vol_assets.pricing.carry import Carry
from vol_assets.pricing.vanilla import Vanillas

SPOT = 100.0
QUARTERLY = [(45 + 91 * n, 0.35) for n in range(12)]
CASES = {
    "two months": (60, 0.15, 0.05, 0.0, []),
    "a dividend yield": (365, 0.25, 0.045, 0.02, []),
    "hard to borrow": (120, 0.80, 0.04, 0.30, []),
    "cash dividends": (400, 0.18, 0.045, 0.0, QUARTERLY),
    "ex-date on the eve of expiry": (137, 0.15, 0.045, 0.0, QUARTERLY),
}
DEVIATIONS = np.array([-1.0, 0.0, 0.8, 3.0, -1.2, 0.0, 1.0])
IS_CALL = np.arange(7) >= 4


def options(days, vol, rate, borrow, dividends, american):
    ex_days, amounts = np.array(dividends, dtype=float).reshape(-1, 2).T
    strikes = SPOT * np.exp(DEVIATIONS * vol * np.sqrt(days / 365))
    carry = Carry.flat(SPOT, rate, borrow, ex_days / 365, amounts)
    return Vanillas(strikes, np.full(7, days / 365), IS_CALL, american, carry)


def both(case, grid):
    days, vol, *carry = CASES[case]
    ours = options(days, vol, *carry, american=grid is not None)
    theirs = [
        quantlib_greeks(SPOT, strike, days, vol, call, *carry, grid)
        for strike, call in zip(ours.strike, IS_CALL, strict=True)
    ]
    return np.transpose(ours.greeks(np.full(7, vol))), np.array(theirs)


@pytest.mark.parametrize("case", CASES)
def test_european_greeks_are_quantlibs_analytic_ones(case):
    np.testing.assert_allclose(*both(case, None), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_american_greeks_match_quantlibs_finite_differences(case):
    ours, theirs = both(case, (500, 400))
    # Half a cent, and for each Greek a share of its largest value. QuantLib's theta is over a day.
    limits = np.array([0.0, 0.001, 0.01, 0.01, 0.02]) * np.abs(theirs).max(axis=0)
    limits[0] = 0.005
    assert (np.abs(ours - theirs).max(axis=0) < limits).all(), (ours - theirs) / limits


def test_a_put_that_is_best_exercised_is_worth_its_payoff_and_has_only_delta():
    greeks = np.transpose(options(*CASES["two months"], american=True).greeks(np.full(7, 0.15)))
    strike = SPOT * np.exp(3 * 0.15 * np.sqrt(60 / 365))
    assert greeks[3].tolist() == [pytest.approx(strike - SPOT, abs=1e-12), -1, 0, 0, 0]


def test_theta_holds_the_vol_whenever_the_variance_accrues():
    """An event in the first week changes an American price, and no theta."""
    t = np.array([0.0, 0.02, 1.0])
    event = Carry(SPOT, t, -0.05 * t, 0.05 * t, 0 * t, np.array([0.0, 0.1, 1.0]))
    for american in False, True:
        even = options(365, 0.3, 0.05, 0.0, [], american)
        uneven = Vanillas(even.strike, even.maturity, IS_CALL, american, event)
        thetas = (each.greeks(np.full(7, 0.3)).theta for each in (even, uneven))
        np.testing.assert_allclose(*thetas, atol=1e-12)


@given(st.integers(1, 1100), st.floats(0.05, 2), st.floats(-0.01, 0.1), st.floats(0, 0.2))
def test_american_prices_keep_their_bounds(days, vol, rate, borrow):
    vols = np.full(7, vol)
    american, european = (options(days, vol, rate, borrow, QUARTERLY, a) for a in (True, False))
    greeks = american.greeks(vols)
    payoff = np.where(IS_CALL, SPOT - american.strike, american.strike - SPOT)
    assert np.isfinite(greeks).all() and (greeks.price >= payoff).all()
    assert (greeks.price >= european.price(SPOT, vols) - 1e-4 * SPOT).all()
    assert (np.abs(greeks.delta) < 1.005).all() and (greeks.delta * (IS_CALL - 0.5) > -1e-6).all()
    np.testing.assert_array_equal(greeks.price, american.price(SPOT, vols))
