"""What the book makes of a vendor's splits, and of the strikes beside them."""

import pandas as pd
import pytest

from tests.ingest.inbox import runner_in
from tests.ingest.synthetic import make_chain, relabelled, with_quotes
from tests.ingest.test_comparison import MON, TUE, divided
from vol_assets.ingest.load import store_changes
from vol_assets.pipeline.actions import read_actions


@pytest.mark.parametrize(
    ("strikes", "stated", "expected"),
    [
        ("divided", None, [("split", 2)]),
        ("divided", 2.0, [("split", 2)]),
        ("adjusted", None, [("unexplained jump", 1)]),
        ("adjusted", 1.5, [("split", 1.5)]),
        ("adjusted", 2.0, [("spin-off", 1)]),
        ("adjusted", 1.947, [("spin-off", 1)]),
        ("unrelated", None, [("unexplained jump", 1)]),
        ("unrelated", 1.0, []),
    ],
)
def test_a_split_is_booked_only_where_the_evidence_settles_it(inbox, strikes, stated, expected):
    before = make_chain(MON, "XYZ")
    after = relabelled(divided(before, 2), TUE)
    if strikes != "divided":
        quotes = after.quotes.assign(strike=after.quotes["strike"] + 0.2)
        kept = [before.quotes.assign(root="XYZ1", ask=before.quotes["ask"] + 0.1)] * (
            strikes == "adjusted"
        )
        after = with_quotes(after, pd.concat([quotes, *kept]))
    inbox.save("monday.csv", before)
    inbox.take("tuesday.csv", after, root=after.quotes["root"])
    with runner_in(inbox.data) as runner:
        if stated:
            close = {"ticker": "XYZ", "trade_date": TUE, "close": 250.0, "split_ratio": stated}
            store_changes(runner, "closes", pd.DataFrame([close]))
        assert [action[:3] for action in read_actions(runner.db, "XYZ")] == [
            (TUE, *each) for each in expected
        ]
