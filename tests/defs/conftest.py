from datetime import date

import pytest

from tests.defs.harness import Job
from tests.ingest.servers import Servers, new_york


@pytest.fixture
def job(tmp_path, monkeypatch):
    """The daily job on an empty folder of chains, with a rates file."""
    return Job(tmp_path, monkeypatch)


@pytest.fixture
def servers(job, monkeypatch):
    """Replayed Yahoo and FRED on the evening of 12 March 2025, as the sources of `job`."""
    servers = Servers(monkeypatch, new_york(date(2025, 3, 12), 17))
    job.go_live(servers)
    return servers
