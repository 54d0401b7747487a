"""A file that a release read can be corrected."""

from datetime import date

import pytest

from tests.ingest.inbox import Inbox
from tests.ingest.synthetic import expiries_of
from tests.released.test_formats import released  # noqa: F401
from vol_assets import read_chain


@pytest.mark.parametrize("has_run", [False, True])
def test_rows_deleted_from_a_released_file(released, has_run):  # noqa: F811
    inbox = Inbox(released)
    if has_run:
        inbox.run()
    cut = expiries_of(read_chain(inbox.source / "2025-03-11.csv"), 0, 1, 2, 4)
    assert inbox.take("2025-03-11.csv", cut).best()[date(2025, 3, 11)] == cut.snapshot_id
    assert inbox.sql(f"SELECT reason FROM set_aside WHERE in_favour_of = '{cut.snapshot_id}'") == [
        ("re-saved",)
    ]
    inbox.assert_the_archive_gives_the_same()
