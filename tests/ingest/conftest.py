import pytest

from tests.ingest.inbox import Inbox


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path)
