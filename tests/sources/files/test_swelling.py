"""Files of a few kilobytes that would take gigabytes once read."""

import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from vol_assets import read_chain

NAMES = ["symbol", "quantity", "date", "DTB3", "expiry", "strike", "type", "bid", "ask"]
ROW = ["SPY", 1, "2025-10-08", 3.87, "2025-12-19", 600, "call", 1.0, 1.1]
# A process of its own, so that its peak memory is that of the readers.
SCRIPT = """
import re, sys
from vol_assets import read_book, read_chain, read_rates
for path in sys.argv[1:]:
    for read in read_chain, read_rates, read_book:
        try:
            read(path)
        except ValueError as error:
            print(str(error)[:300])
        assert int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) < 700_000
"""


def far_cell(path, place, value="x"):
    book = openpyxl.Workbook()
    book.active.append(NAMES)
    book.active.append(ROW)
    book.active[place].number_format = "0.00"
    book.active[place] = value
    book.save(path)
    return path


def long_strings(path, short_rows):
    """The long text is stored once, and `short_rows` come before the first that has it."""
    picks = pa.array([0] * short_rows + [1] * 100_000, pa.int32())
    columns = {name: pa.repeat(cell, len(picks)) for name, cell in zip(NAMES, ROW, strict=True)}
    columns["symbol"] = pa.DictionaryArray.from_arrays(picks, ["SPY", "x" * 10_000])
    pyarrow.parquet.write_table(pa.table(columns), path, store_schema=False, compression="zstd")
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_every_reader_refuses_them_within_700_mb(tmp_path):
    paths = [far_cell(tmp_path / "far.xlsx", "ALK30000")]
    paths += [long_strings(tmp_path / f"long{n}.parquet", n) for n in (0, 1000)]
    refusals = subprocess.check_output([sys.executable, "-c", SCRIPT, *paths], text=True)
    assert len(refusals.splitlines()) == 9
    assert refusals.count("a sheet reaches to column ALK and row 30000") == 3


def test_a_far_cell_that_has_only_a_format_does_not_count(tmp_path):
    assert len(read_chain(far_cell(tmp_path / "far.xlsx", "ALK30000", None)).quotes) == 1
