from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from tests.calibration.surfaces import surface
from vol_assets import HestonParams, calibrate, heston_implied_vol, implied_events

STOCK = HestonParams(kappa=6, theta=0.1, xi=1.5, rho=-0.4, v0=0.09)
TODAY = pd.Timestamp("2026-07-13 16:00")
FRIDAYS = pd.date_range("2026-07-24 16:00", periods=6, freq="7D")


def fitted(moves=(), times=FRIDAYS, params=STOCK, noise_bp=30, seed=0, clock=None):
    """Quotes with an event of each (time, move). `clock` gives the years that they count."""
    maturities = ((times - TODAY) / pd.Timedelta(days=365)).to_numpy()
    phi = sum((move**2 * (times > at) for at, move in moves), np.zeros(len(times)))
    counted = maturities if clock is None else clock
    k, t, vol = surface(params, counted, noise_bp, seed, (-2, 2), phi, strikes=25)
    maturity = maturities.repeat(25)
    vol = vol * np.sqrt(t / maturity)
    columns = {"log_moneyness": k, "maturity": maturity, "implied_vol": vol}
    columns |= {
        "bid_vol": vol - 0.008,
        "ask_vol": vol + 0.008,
        "expiry": times.normalize().repeat(25),
    }
    return calibrate(pd.DataFrame(columns), model="heston++", prior=True)


@pytest.mark.parametrize(
    ("at", "after", "by"),
    [("2026-07-16", "2026-07-13", "2026-07-24"), ("2026-08-04", "2026-07-31", "2026-08-07")],
)
def test_an_event_has_its_dates_its_move_and_the_vol_without_it(at, after, by):
    (event,) = implied_events(fitted([(at, 0.07)])).itertuples()
    assert (event.rank, str(event.after_date), str(event.by_expiry)) == (1, after, by)
    assert event.implied_move == pytest.approx(0.07, rel=0.05)
    assert event.vol_without == pytest.approx(
        heston_implied_vol(STOCK, 0, event.maturity), rel=0.04
    )
    with_it = heston_implied_vol(STOCK, 0, event.maturity, displacement=0.07**2)
    assert event.vol == pytest.approx(with_it, abs=0.003)


def test_the_clearest_event_comes_first_unless_another_is_the_stated_earnings():
    fit = fitted([("2026-07-28", 0.05), ("2026-08-11", 0.08)])
    assert implied_events(fit)["by_expiry"].tolist() == [date(2026, 8, 14), date(2026, 7, 31)]
    stated = implied_events(fit, "2026-07-28")
    assert stated["by_expiry"].tolist() == [date(2026, 7, 31), date(2026, 8, 14)]
    assert stated["is_earnings"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("earnings", "found"),
    [
        (None, False),
        (date(2026, 8, 4), True),
        ("2026-07-31", True),  # before the open or after the close
        (datetime(2026, 7, 31, 20, 5, tzinfo=UTC), True),
        (datetime(2026, 7, 31, 12, 30, tzinfo=UTC), False),
        ("2026-07-31 08:30", False),
        ("2026-04-28", False),
        ("2026-10-27", False),
    ],
)
def test_a_small_step_counts_only_in_the_gap_of_the_stated_time(earnings, found):
    events = implied_events(fitted([("2026-08-04", 0.02)], noise_bp=5), earnings)
    assert events["by_expiry"].tolist() == [date(2026, 8, 7)] * found


def test_the_aftermath_of_a_stated_report_is_no_event():
    fit = fitted([("2026-07-14", 0.05)])
    assert [len(implied_events(fit, day)) for day in (None, "2026-07-10", "2026-07-13")] == [
        1,
        0,
        1,
    ]


@pytest.mark.parametrize("params", [STOCK, replace(STOCK, v0=0.5), replace(STOCK, v0=0.02)])
def test_a_market_with_no_event_lists_none(params):
    listed = [len(implied_events(fitted(params=params, noise_bp=60, seed=n))) for n in range(20)]
    assert np.count_nonzero(listed) <= 1


def test_weekends_and_the_morning_and_close_of_one_date_are_no_events():
    closes = pd.bdate_range("2026-07-20", "2026-08-07") + pd.Timedelta(hours=16)
    times = closes.append(pd.DatetimeIndex(["2026-07-24 09:30"])).sort_values()
    days = np.busday_count(TODAY.date(), times.to_numpy("datetime64[D]")) - 0.8 * (times.hour < 16)
    assert implied_events(fitted(times=times, noise_bp=2, clock=days / 252)).empty


def test_a_fit_of_arrays_has_events_but_no_dates():
    quotes = surface(STOCK, (0.03, 0.05, 0.07, 0.09), 10, phi=[0, 0, 0.0036, 0.0036])
    fit = calibrate(*quotes, model="heston++")
    (event,) = implied_events(fit).itertuples()
    assert (event.maturity, event.by_expiry) == (0.07, None)
    assert event.implied_move == pytest.approx(0.06, rel=0.05)
    with pytest.raises(ValueError, match="needs the expiries' dates"):
        implied_events(fit, "2026-08-04")
    with pytest.raises(ValueError, match=r"heston\+\+"):
        implied_events(calibrate(*quotes))


def test_one_expiry_shows_no_event():
    assert implied_events(fitted([("2026-07-16", 0.07)], FRIDAYS[:1]), "2026-07-16").empty
