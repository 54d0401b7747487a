from tests.ingest.conftest import inbox as inbox
