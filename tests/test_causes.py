"""Problems are counted by cause, whatever their tickers, days, files and figures."""

from hypothesis import given, settings
from hypothesis import strategies as st

from vol_assets.causes import by_cause, digest

SENTENCES = [
    "{0} on 2026-07-{1:02} ({0} day.csv): nearly all quotes are zero: only {1} of 900 have a bid",
    "{0} on 2026-07-{1:02} ({0}.json.gz): most quotes are zero: only {1} of 90 have a bid",
    "{0} on 2026-07-{1:02} (snapshot fe{1}): Heston has rho on a bound",
    "{0} on 2026-07-{1:02} (snapshot fe{1}): Heston++ has rho on a bound",
    "{0} on 2026-07-{1:02} has no mark. It was withdrawn: to undo that, restore abc{1}",
    "{0} on 2026-07-{1:02} has no mark. If you have its chain in a file, run the job on it",
    "chains/{0}_spot.csv: it has no column 'ask {0} price', and -{1}.5% of its rows are blank",
    "No value on 2026-07-{1:02}: '{0} Jan 500 call' has no fair surface",
]
TICKERS = st.sampled_from(["A", "SPY", "BRK.B", "BRK-B", "^SPX", "AAPL1"])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(SENTENCES), TICKERS, st.integers(1, 31))))
def test_each_sentence_is_one_cause_and_the_order_is_kept(found):
    expected = {}
    for sentence, *particulars in found:
        expected.setdefault(sentence, []).append(sentence.format(*particulars))
    causes = by_cause(sentence.format(*particulars) for sentence, *particulars in found)
    assert causes == [(len(own), own) for own in expected.values()]


def test_a_digest_accounts_for_every_problem():
    problems = [f"T{n} is stale" for n in range(2000)] + ["A is blank", "B is torn", "C is torn"]
    assert digest(problems[:2], 2) == problems[:2]
    assert digest(problems, 2) == [
        "T0 is stale [and 1,999 more like it]",
        "A is blank",
        "and 2 more of other causes",
    ]
