"""From a source to archived, ranked snapshots, with the rates and closes that go with them."""
