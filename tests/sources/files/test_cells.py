"""The shortcuts that read a column's bytes, against Python's own strings."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from vol_assets.sources.files.cells import EMPTY, bytes_at, tidy

PADDING = " \t\r\n\0\xa0\ufeff"
PADS = st.text(PADDING, max_size=2)
BLANKS = st.sampled_from([spell(text) for text in sorted(EMPTY) for spell in (str, str.upper)])
WORDS = BLANKS | st.text("-.05nNaé€à#", max_size=5)
CELLS = st.lists(st.none() | WORDS | st.tuples(PADS, WORDS, PADS).map("".join), max_size=6)


@given(CELLS, st.integers(0, 2))
def test_tidy_cells_have_no_padding_and_no_word_for_a_blank(cells, skipped):
    stripped = [(cell or "").strip(PADDING) for cell in cells[skipped:]]
    expected = [None if cell.lower() in EMPTY else cell for cell in stripped]
    assert tidy(pa.array(cells, pa.string())[skipped:]).to_pylist() == expected


@given(CELLS, st.integers(0, 2), st.integers(-4, 3))
def test_a_byte_of_each_cell_is_the_one_that_python_finds(cells, skipped, place):
    encoded = [(cell or "").encode() for cell in cells[skipped:]]
    expected = [text[place] if -len(text) <= place < len(text) else 0 for text in encoded]
    assert bytes_at(pa.array(cells, pa.string())[skipped:], place).tolist() == expected
