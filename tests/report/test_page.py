from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from vol_assets.report.page import Heading, Plot, Table, line, write_page


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_text_stays_text_and_nothing_is_fetched(tmp_path):
    text = "</script></title><img src=x> & κ"
    table = Table(pd.DataFrame({"a": [text]}), {"a": (text, "{}")})
    blocks = [text, Heading(text), table, [Plot(text, [line([1], [2], text)])]]
    page = Parsed(write_page(tmp_path / "new" / "page.html", text, blocks))
    assert "img" not in page.tags
    assert page.texts.count(text) == 7
    assert page.links == ["data:,"]


def test_tables_are_formatted_and_show_gaps(tmp_path):
    table = Table(pd.DataFrame({"share": [0.1234, np.nan]}), {"share": ("Share", "{:.1%}")})
    assert {"12.3%", "–"} <= set(Parsed(write_page(tmp_path / "page.html", "t", [table])).texts)


def test_a_failed_page_leaves_the_old_one(tmp_path):
    path = write_page(tmp_path / "page.html", "old", [])
    with pytest.raises(ValueError, match="format"):
        write_page(path, "new", [Table(pd.DataFrame({"a": ["x"]}), {"a": ("A", "{:.1f}")})])
    assert "old" in Parsed(path).texts
