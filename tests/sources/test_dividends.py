from datetime import date

import pandas as pd
import pytest

from tests.sources.files.samples import EDITS, RECORD_SAVES, SAVES
from vol_assets import read_dividends

PAID = [
    ["BRK-B", date(2025, 6, 27), 1250.5],
    ["PEP", date(1972, 6, 2), 0.02],
    ["PEP", date(2025, 3, 7), 1.35],
    ["SUM", date(2025, 6, 16), 1.0],  # a ticker, and no total
]
HEADER = "ticker,ex_date,amount\n"


def read(folder, contents):
    (folder / "paid").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return read_dividends(folder / "paid")


@pytest.mark.parametrize("way", SAVES | RECORD_SAVES)
def test_every_form_that_a_chain_may_have(tmp_path, way):
    found = read(
        tmp_path, (SAVES | RECORD_SAVES)[way]([["ticker", "ex_date", "amount"], *PAID[::-1]])
    )
    pd.testing.assert_frame_equal(found, pd.DataFrame(PAID, columns=HEADER.strip().split(",")))


@pytest.mark.parametrize("edit", EDITS)
def test_edited_cells(tmp_path, edit):
    recent = [row for row in PAID if row[1].year > 2000]
    rows = [["Symbol", "Ex-Dividend Date", "Cash Amount", "Pay date"]]
    rows += [[*row, date(2025, 7, 15)] for row in recent * 2]
    assert read(tmp_path, SAVES["commas"](EDITS[edit](rows))).to_numpy().tolist() == recent


def test_notes_totals_and_zeros_are_no_dividends(tmp_path):
    text = "brk.b,2025-06-27 00:00:00-04:00,$0.25\nMO,2025-06-16,0\nTotal,,0.25\nFrom my broker,,\n"
    assert read(tmp_path, HEADER + text).to_numpy().tolist() == [["BRK-B", date(2025, 6, 27), 0.25]]
    assert read(tmp_path, HEADER).shape == (0, 3)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("MO,2025-06-16,", "no value in column 'amount'"),
        ("MO,2025-06-16", "2 cells"),
        ("MO,2025-06-16,1,06", "4 cells"),
        ("MO,2025-06-16,-1.06", "'-1.06' in column 'amount'"),
        ("MO,2025-06-16,6.5%", "'6.5%' in column 'amount'"),
        ("MO,2025-06-16,#N/A", "'#N/A' in column 'amount'"),
        ("MO,,1.06", "no value in column 'ex_date'"),
        ("MO,June,1.06", "'June' in column 'ex_date'"),
        (",2025-06-16,1.06", "no value in column 'ticker'"),
        ("SAP.DE,2025-05-14,2.35", "'SAP.DE' in column 'ticker'"),
        ("PEP,2025-03-07,1.36", "'1.36' .* only amount on that ex-date"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(ValueError, match=f"paid: line 4 has {cause}"):
        read(tmp_path, f"{HEADER}PEP,2025-03-07,1.35\nPEP,2025-06-06,1.42\n{row}\n")


def test_the_recorded_dividends(shared):
    path = shared / "market/dividends.csv"
    plain = pd.read_csv(path).sort_values(["ticker", "ex_date"])
    found = read_dividends(path).astype({"ex_date": "str"})
    assert found.to_numpy().tolist() == plain.to_numpy().tolist()
