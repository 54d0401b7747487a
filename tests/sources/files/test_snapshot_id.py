"""Stored snapshots are known by their ids, so the same quotes must always give the same one."""

import hashlib
import math
import struct
from datetime import date

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from vol_assets.market.chain import CONTRACT, Chain

PRICES = st.sampled_from([math.nan, 0.0, 0.05, 1.1, 250.35])
ROW = st.tuples(
    st.sampled_from(["SPX", "SPXW", "SPX1"]),
    st.sampled_from([date(2024, 4, 5), date(2024, 6, 21)]),
    st.sampled_from([99.5, 100.0, 5000.0]),
    st.booleans(),
    PRICES,
    PRICES,
)


@settings(max_examples=50)
@given(st.lists(ROW, max_size=12))
def test_it_is_the_hash_of_the_sorted_rows(rows):
    quotes = pd.DataFrame(rows, columns=[*CONTRACT, "bid", "ask"])
    quotes = quotes.astype({"root": "str", "expiry": "datetime64[s]"})
    rows = sorted(rows, key=lambda row: [math.inf if cell != cell else cell for cell in row])
    data = ("SPX|2024-03-05|" + "|".join(row[0] for row in rows)).encode()
    data += b"".join(struct.pack("<q", (row[1] - date(1970, 1, 1)).days) for row in rows)
    numbers = [0 if math.isnan(cell) else round(cell * 1e4) for row in rows for cell in row[2:]]
    data += struct.pack(f"<{len(numbers)}q", *numbers)
    chain = Chain("SPX", date(2024, 3, 5), quotes, "test")
    assert chain.snapshot_id == hashlib.sha256(data).hexdigest()[:16]
