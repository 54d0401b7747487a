"""The stages that follow the ranked snapshots, with their checks and indicators."""
