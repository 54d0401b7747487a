"""The table reader as rates and positions use it: no row is lost or misread in silence."""

import pytest

from vol_assets.market.chain import ChainError
from vol_assets.sources.files.rows import read_table

NAMES = {"symbol": ["symbol"], "quantity": ["quantity", "qty"]}


def read(path):
    with read_table(path, NAMES, list(NAMES)) as rows:
        columns = rows.batch.lines, rows.cells("symbol").to_pylist(), rows.numbers("quantity")
        return list(zip(*columns, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "symbol,quantity,note\nSPY,1200\nQQQ,5,x\nIWM,-3,y\n",
        "symbol,quantity,note\nSPY,1200\nQQQ,5\nIWM,-3\nAll long\n",
        "symbol,qty,note\nSPY,1200,,,\nQQQ,5,x\nIWM,-3,\n,,a remark\nsymbol,qty,note",
        "symbol;quantity;cost\nSPY;1.200;700,1\nQQQ;5;1\nIWM;-3;2\n",
    ],
)
def test_rows_as_people_type_them(save, text):
    assert read(save(text.encode())) == [(2, "SPY", 1200), (3, "QQQ", 5), (4, "IWM", -3)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol,quantity\nQQQ,5\nIWM,3\nSPY,1,200\n", "line 4 has 3 cells"),
        ("symbol;quantity\nSPY;1.200\n", "1.234 is ambiguous"),
        ("symbol,size\nSPY,1\n", "no header that names the columns symbol and quantity"),
    ],
)
def test_what_is_in_doubt_is_refused(save, text, cause):
    with pytest.raises(ChainError, match=f"file0: .*{cause}"):
        read(save(text.encode()))
