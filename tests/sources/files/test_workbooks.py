"""Error cells and percent formats, as Excel stores them."""

import io
from datetime import date

import openpyxl
import pandas as pd
import pytest

from tests.sources.files.samples import SAVES, long, make_quotes
from vol_assets import read_book, read_chain, read_rates
from vol_assets.sources.rates import parse_rates

CALL = "SPY261016C00723000"
each_way = pytest.mark.parametrize("way", ["Excel", "commas"])  # Excel saves errors to CSV too
each_error = pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!"])


@each_way
@each_error
@pytest.mark.parametrize("column", ["date", "bid", "volume", "spot"])
def test_an_error_cell_in_a_chain_is_named(save, way, error, column):
    rows = long(make_quotes())
    rows[5][rows[0].index(column)] = error
    with pytest.raises(ValueError, match=f"line 6 has '{error}' in column '{column}'"):
        read_chain(save(SAVES[way](rows)))


@each_way
def test_a_column_of_errors_is_named_only_if_it_is_read(save, way):
    with pytest.raises(ValueError, match="line 2 has '#REF!' in column 'spot'"):
        read_chain(save(SAVES[way](long(make_quotes(), spot=lambda q: "#REF!"))))
    rows = long(make_quotes(), delta=lambda q: "#REF!")
    assert len(read_chain(save(SAVES[way](rows))).quotes) == 30


@each_way
@each_error
@pytest.mark.parametrize("spoilt", [[1], [2], [0, 1, 3]], ids=["contract", "side", "row"])
def test_an_error_cell_in_a_book_is_named(save, way, error, spoilt):
    rows = [["symbol", "option symbol", "side", "quantity", "gain"], ["QQQ", "", "long", 5, error]]
    assert read_book(save(SAVES[way](rows))).quantities == {"QQQ": 5}
    rows.append([error if i in spoilt else c for i, c in enumerate(["SPY", CALL, "short", 10])])
    with pytest.raises(ValueError, match=f"line 3 has '{error}'"):
        read_book(save(SAVES[way](rows)))


def test_an_error_cell_in_rates_is_named_but_for_freds_mark_of_a_holiday(save):
    rows = [["DATE", "DTB3"], [date(2025, 10, 10), 3.86], [date(2025, 10, 13), "#N/A"]]
    assert len(read_rates(save(SAVES["Excel"](rows)))) == 1
    with pytest.raises(ValueError, match="line 4 has '#VALUE!'"):
        read_rates(save(SAVES["Excel"]([*rows, [date(2025, 10, 14), "#VALUE!"]])))


@pytest.mark.parametrize("percents", [(4.4, 3.87), (5, 4), (0.05, 0.045)])
@pytest.mark.parametrize(
    ("number_format", "scale"),
    [("0.00%", 100), ("0%", 100), ("0.000%;[Red]-0.000%", 100), ('0.00"%"', 1), (r"0.0\%", 1)],
)
def test_rates_formatted_as_percent_are_read_as_shown(save, percents, number_format, scale):
    percents = percents if scale == 100 else [round(percent, 2) for percent in percents]
    book, contents, text = openpyxl.Workbook(), io.BytesIO(), "DATE,DTB3\n"
    book.active.append(["Bill rates"])
    book.active.append([None, "DATE", "DTB3"])
    for day, percent in zip((date(2025, 10, 8), date(2025, 10, 9)), percents, strict=True):
        book.active.append([None, day, percent / scale])
        book.active.cell(book.active.max_row, 3).number_format = number_format
        text += f"{day},{percent}%\n"
    book.save(contents)
    pd.testing.assert_series_equal(read_rates(save(contents.getvalue())), parse_rates(text, ""))
