import math
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.files.samples import RECORD_SAVES, SAVES
from vol_assets.market.calendar import trading_days
from vol_assets.market.rates import rate_on
from vol_assets.sources.files import tables
from vol_assets.sources.rates import RatesError, parse_rates, read_rates

ROWS = {
    date(2025, 10, 8): 3.87,
    date(2025, 10, 9): 3.88,
    date(2025, 10, 10): 3.86,
    date(2025, 10, 13): None,  # Columbus Day
    date(2025, 10, 14): 4.40,
}


def download(header=("observation_date", "DTB3"), sep=",", form="%Y-%m-%d", point=".", gap=""):
    cells = [gap if rate is None else f"{rate:.2f}".replace(".", point) for rate in ROWS.values()]
    rows = [header, *zip((day.strftime(form) for day in ROWS), cells, strict=True)]
    return "\n".join(sep.join(row) for row in rows)


CLEAN = parse_rates(download(), "clean")


def test_dtb3_grows_a_discounted_bill_to_par():
    rate = CLEAN[date(2025, 10, 14)]
    assert rate == pytest.approx(0.04486, abs=5e-6)
    assert (1 - 0.044 * 91 / 360) * math.exp(rate * 91 / 365) == pytest.approx(1, abs=1e-15)


def test_dgs3mo_compounds_twice_a_year():
    rates = parse_rates(download(header=("DATE", "DGS3MO"), gap="."), "old")
    assert math.exp(rates[date(2025, 10, 14)]) == pytest.approx(1.022**2)


def test_several_series_give_a_column_for_each_tenor():
    text = "DATE,DGS2,VIXCLS,DGS1MO\n2025-10-08,4.4,16,\n2025-10-09,,17,\n2025-10-10,3,18,2"
    rates = parse_rates(text, "curve")
    assert (list(rates.index), list(rates)) == (
        [date(2025, 10, 8), date(2025, 10, 10)],
        [1 / 12, 2],
    )
    growth = [[math.nan, 1.022**2], [1.01**2, 1.015**2]]
    np.testing.assert_allclose(np.exp(rates), growth)
    assert CLEAN.name == 0.25


@pytest.mark.parametrize("way", SAVES | RECORD_SAVES)
def test_every_form_that_a_chain_may_have(tmp_path, way):
    rows = [["observation_date", "DTB3"], *map(list, ROWS.items())]
    (tmp_path / "rates").write_bytes((SAVES | RECORD_SAVES)[way](rows))
    pd.testing.assert_series_equal(read_rates(tmp_path / "rates"), CLEAN)


def test_joined_downloads_and_a_footer():
    text = "\n".join(
        [download(), download(("DATE", "DTB3"), gap="ND"), "Total,16.01", "Source: FRED,"]
    )
    pd.testing.assert_series_equal(parse_rates(text, "joined"), CLEAN)


def test_the_whole_history_since_1954():
    assert parse_rates("DATE,DTB3\n1954-01-04,1.33\n", "f").index[0] == date(1954, 1, 4)
    assert parse_rates("DATE,DTB3\n1980-12-11,17.14\n", "f").iloc[0] > 0.17
    short_years = parse_rates("DATE,DTB3\n1/4/54,1.33\n10/23/79,12.6\n10/14/25,4.4\n", "f")
    assert list(short_years.index) == [date(2025, 10, 14)]


def test_a_rate_can_be_negative():
    assert parse_rates("DATE,DTB3\n2020-03-26,-0.05\n", "f").iloc[0] < 0


@settings(max_examples=40)
@given(
    sep=st.sampled_from(";\t"),
    form=st.sampled_from(["%Y/%m/%d", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%Y-%m-%d 00:00:00"]),
    point=st.sampled_from(".,"),
    gap=st.sampled_from(["", ".", "#N/A"]),
    title=st.sampled_from(["", "\ufeff", "T-bill rates\r\n\r\n"]),
    newest_first=st.booleans(),
)
def test_a_file_as_people_save_it(tmp_path_factory, sep, form, point, gap, title, newest_first):
    header, *rows = download((" Date", "dtb3 "), sep, form, point, gap).splitlines()
    path = tmp_path_factory.mktemp("rates") / "saved.csv"
    lines = [header, sep, *(rows[::-1] if newest_first else rows), ""]
    path.write_text(title + "\r\n".join(lines), "utf-8", newline="")
    pd.testing.assert_series_equal(read_rates(path), CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("DATE,DGS10\n2025-10-08,4.1", "DTB3 or DGS3MO"),
        ("DATE,DTB3\n", "no rates"),
        ("DATE,DTB3\n2025-10-08,high", "line 2 has 'high' .* a rate"),
        ("DATE,DTB3\n2025-10-08,3,87", "2 cells, but its rows have 3"),
        ("DATE,DTB3\n2025-10-08,387", "a rate in percent"),
        ("DATE,DTB3\n2025-10-08,15", "a rate in percent, up to 12"),
        ("DATE,DTB3\n2025-10-08,0.0387", "fractions"),
        ("DATE,DTB3\n2025-10-08,3.87\nsoon,3.88", "line 3 has 'soon' .* a date"),
        ("DATE,DTB3\n2025-10-08,3.87\n2025-10-08,3.9", "two different rates"),
        ("DATE,DTB3\n01/04/2024,3.87", "day-first or month-first"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(text, cause):
    with pytest.raises(RatesError, match=f"bills.csv: .*{cause}"):
        parse_rates(text, "bills.csv")


def test_a_missing_or_huge_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(RatesError, match=r"nowhere\.csv: .*No such file"):
        read_rates(tmp_path / "nowhere.csv")
    monkeypatch.setattr(tables, "BATCH_CHARACTERS", 40)
    (tmp_path / "big.csv").write_text("\n".join([download()] * 5))
    with pytest.raises(RatesError, match="the limit is 20 MB"):
        read_rates(tmp_path / "big.csv")


@pytest.mark.parametrize(
    ("day", "taken", "is_stale"),
    [
        (10, 9, False),
        (13, 9, False),
        (14, 10, False),
        (15, 14, False),
        (16, 14, True),
        (24, 14, True),
    ],
)
def test_a_day_takes_what_was_published_by_its_evening(day, taken, is_stale):
    rate = rate_on(CLEAN, date(2025, 10, day))
    assert (rate.rate_date, rate.is_stale) == (date(2025, 10, taken), is_stale)
    assert rate.rate == CLEAN[rate.rate_date]


@pytest.mark.parametrize("day", [date(2025, 10, 8), date(2025, 10, 27)])
def test_no_rate_from_the_future_or_from_over_ten_days_before(day):
    assert rate_on(CLEAN, day) is None


def test_recorded_downloads(shared):
    bills, old, yields = (
        read_rates(shared / f"market/fred/{name}.csv")
        for name in ("DTB3", "DTB3_old_header", "DGS3MO")
    )
    pd.testing.assert_series_equal(bills[old.index], old)
    assert (yields - bills).abs().median() < 5e-4
    for day in trading_days(date(2005, 1, 5), date(2026, 8, 13)):
        rate = rate_on(bills, day)
        assert not rate.is_stale
        assert day - timedelta(6) <= rate.rate_date < day
