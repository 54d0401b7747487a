"""What a chain's neighbours show: repeats, thin days and splits."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.ingest.synthetic import expiries_of, make_chain, relabelled, true_spot, with_quotes
from vol_assets.ingest.splits import compare_strikes
from vol_assets.market.calendar import trading_days

DAYS = trading_days(date(2025, 3, 3), date(2025, 4, 30))
MON, TUE, WED = DAYS[:3]


@pytest.mark.parametrize("step", [1, -1], ids=["in order", "the repeat first"])
def test_a_chain_that_repeats_an_earlier_day_is_that_day(inbox, step):
    true = make_chain(MON)
    files = [("a.csv", true), ("b.csv", relabelled(expiries_of(true, 1, 2, 3, 4), WED))]
    for name, chain in files[::step]:
        inbox.take(name, chain)
    for _ in range(2):
        assert inbox.best() == {MON: true.snapshot_id}
        assert f"XSP on {WED} (b.csv, snapshot {files[1][1].snapshot_id}) repeats" in inbox.warnings
        inbox.run()
    inbox.assert_the_archive_gives_the_same()
    assert list(inbox.take("b.csv", make_chain(WED)).best()) == [MON, WED]
    assert inbox.warnings == ""


def test_a_repeat_that_is_restored_is_its_own_day(inbox):
    inbox.save("a.csv", relabelled(make_chain(TUE), MON))
    inbox.take("b.csv", make_chain(TUE))
    ids = [inbox.best()[MON], make_chain(TUE).snapshot_id]
    rows = pd.DataFrame({"snapshot_id": ids, "withdrawn": [True, False], "reason": ""})
    inbox.archive.append("withdrawals", rows)
    assert (inbox.run().best(), inbox.warnings) == ({TUE: ids[1]}, "")


def test_a_quiet_day_on_which_few_quotes_moved_is_a_day(inbox):
    chain = make_chain(MON)
    moved = chain.quotes.assign(ask=chain.quotes["ask"] + 0.01 * (chain.quotes.index % 20 == 0))
    inbox.save("a.csv", chain)
    assert list(inbox.take("b.csv", relabelled(with_quotes(chain, moved), TUE)).best()) == [
        MON,
        TUE,
    ]


def test_a_day_is_freed_when_the_chain_that_it_repeated_is_corrected(inbox):
    inbox.save("a.csv", relabelled(make_chain(TUE), MON))
    assert list(inbox.take("b.csv", make_chain(TUE)).best()) == [MON]
    assert list(inbox.take("a.csv", make_chain(MON)).best()) == [MON, TUE]


def sparse(chain):
    """Half of the strikes of every expiry."""
    return with_quotes(chain, chain.quotes[chain.quotes.index // 2 % 2 == 0])


def short(chain):
    """Four fifths of the quotes, and no far expiry."""
    return (
        expiries_of(chain, 0, 1, 2, 3) if chain.trade_date != MON else expiries_of(chain, 0, 1, 2)
    )


@pytest.mark.parametrize("cut", [sparse, short])
@pytest.mark.parametrize("thin_day", [MON, DAYS[3]], ids=["first", "last"])
def test_a_thin_day_is_partial_until_the_whole_arrives(inbox, cut, thin_day):
    for day in DAYS[:4]:
        inbox.save(f"{day}.csv", cut(make_chain(day)) if day == thin_day else make_chain(day))
    for _ in range(2):
        assert inbox.run().partial_days() == [thin_day]
        assert f"snapshot {inbox.best()[thin_day]}) is partial" in inbox.warnings
    assert [spot is None for spot in inbox.spots()] == [day == thin_day for day in DAYS[:4]]
    assert inbox.take(f"{thin_day}.csv", make_chain(thin_day)).partial_days() == []
    assert inbox.warnings == ""


def test_a_fall_in_listings_that_lasts_is_real(inbox):
    for day in DAYS[:8]:
        inbox.save(f"{day}.csv", make_chain(day) if day < DAYS[6] else sparse(make_chain(day)))
    assert inbox.run().partial_days() == DAYS[6:8]
    for day in DAYS[8:18]:
        inbox.save(f"{day}.csv", sparse(make_chain(day)))
    assert inbox.run().partial_days() == []


def test_a_warning_clears_after_thirty_days(inbox):
    inbox.save("a.csv", make_chain(MON))
    assert "partial" in inbox.take("b.csv", sparse(make_chain(TUE))).warnings
    assert "partial" in inbox.take("c.csv", make_chain(TUE + timedelta(30))).warnings
    assert inbox.take("d.csv", make_chain(TUE + timedelta(31))).warnings == ""
    assert inbox.partial_days() == [TUE]


def divided(chain, ratio):
    """After a split, as the clearing house adjusts the strikes."""
    quotes = chain.quotes.assign(
        **{n: (chain.quotes[n] / ratio).round(2) for n in ("strike", "bid", "ask")}
    )
    return with_quotes(chain, quotes)


def listed(strikes, root="XYZ", spot=100):
    """Puts, asked at a dollar over their payoff."""
    expiries = pd.to_datetime(["2025-06-20", "2025-09-19"])
    names = ["root", "expiry", "strike"]
    rows = pd.MultiIndex.from_product([[root], expiries, strikes], names=names).to_frame(
        index=False
    )
    unknown = {"bid": np.nan, "open_interest": np.nan, "last_trade": pd.NaT}
    return rows.assign(is_call=False, ask=np.maximum(rows["strike"] - spot, 0) + 1, **unknown)


def chain_of(*listings):
    return replace(make_chain(MON), ticker="XYZ", quotes=pd.concat(listings))


STRIKES = np.r_[np.arange(40, 90, 5.0), np.arange(90, 110, 1.0), np.arange(110, 160, 5.0)]


@pytest.mark.parametrize("own_move", [0.93, 1, 1.07])
@pytest.mark.parametrize("ratio", [5 / 4, 4 / 3, 3 / 2, 2, 10, 1 / 8])
def test_divided_strikes_show_a_split_and_unmoved_ones_a_crash(ratio, own_move):
    spot = 100 * own_move / ratio
    new, crashed = listed((STRIKES / ratio).round(2), spot=spot), listed(STRIKES, spot=spot)
    assert compared(spot, new) == (pytest.approx(ratio), 0, False)
    if ratio > 1:
        dead = listed(STRIKES[~np.isin(STRIKES, new["strike"])])
        assert compared(spot, new, dead).split_ratio == pytest.approx(ratio)
    assert compared(spot, crashed, new) == compared(spot, crashed) == (1, 0, False)


def compared(spot, *listings):
    return compare_strikes(chain_of(listed(STRIKES)), chain_of(*listings), 100 / spot, spot)


@pytest.mark.parametrize("amount", [0.35, 2.0, 15.0])
def test_lowered_strikes_show_a_special_dividend_and_a_window_around_the_spot_does_not(amount):
    spot = 99.5 - amount
    assert compared(spot, listed(STRIKES - amount, spot=spot)) == (1, amount, False)
    window = np.r_[np.arange(25, 90, 5.0), np.arange(90, 110, 1.0), 110, 115, 120]
    assert compared(spot, listed(window, spot=spot)).lowered == 0


def test_an_adjusted_root_shows_an_action_and_unrelated_strikes_nothing():
    fresh = listed(np.arange(51, 80, 7.0), spot=67)
    assert compared(67, listed(STRIKES, "XYZ1"), fresh) == (1.5, 0, True)
    assert compared(67, fresh).split_ratio is None


@pytest.mark.parametrize("step", [1, -1])
def test_a_split_reaches_the_spot_history(inbox, step):
    monday = make_chain(MON)
    files = [("a.csv", monday), ("b.csv", relabelled(divided(monday, 1.25), TUE))]
    for name, chain in files[::step]:
        inbox.take(name, chain)
    assert inbox.sql("SELECT spot, split_ratio FROM spot_prices ORDER BY trade_date") == [
        (pytest.approx(true_spot(MON), rel=2e-3), None),
        (pytest.approx(true_spot(MON) / 1.25, rel=2e-3), 1.25),
    ]
