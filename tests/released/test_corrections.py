"""A file that release 0.1.0 read can be corrected."""

from datetime import date

import pytest

from tests.daily.inbox import Inbox
from tests.daily.synthetic import expiries_of
from tests.released.test_version_1 import released  # noqa: F401
from vol_assets import read_chain


@pytest.mark.parametrize("has_run", [False, True])
def test_rows_deleted_from_a_released_file(released, has_run):  # noqa: F811
    inbox = Inbox(released)
    if has_run:
        inbox.run()
    cut = expiries_of(read_chain(inbox.source / "2025-03-11.csv"), 0, 1, 2, 4)
    assert inbox.take("2025-03-11.csv", cut).best()[date(2025, 3, 11)] == cut.snapshot_id
    assert len(inbox.sql("FROM set_aside")) == 1
    inbox.assert_the_archive_gives_the_same()
