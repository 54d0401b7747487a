"""The asset that writes the dashboard, and what keeps it true when a step before it fails."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import dagster as dg

from vol_assets.defs.resources import DatabaseResource
from vol_assets.errors import StoreError
from vol_assets.pipeline.marks import publish_marks
from vol_assets.report.dashboard import Limits, write_dashboard
from vol_assets.surrogate.model import Surrogate
from vol_assets.surrogate.weights import WeightsError


class DashboardConfig(dg.Config, Limits):
    """How much the page holds."""


@dg.asset(
    group_name="daily",
    kinds={"plotly", "javascript"},
    deps=["param_timeseries", "vol_metrics", "book_value", "exotic_values"],
)
def dashboard(config: DashboardConfig, database: DatabaseResource) -> dg.MaterializeResult:
    """dashboard.html in the data folder: one file that opens from disk, with no server or network.

    It shows the market, each day's three fits and the book. The newest days are kept as history
    grows, and the page says what it leaves out. It is left as it is where nothing has changed.
    """
    return refresh_dashboard(database, config)


def refresh_dashboard(database: DatabaseResource, limits: Limits) -> dg.MaterializeResult:
    """Call it with no connection open."""
    weights = Surrogate.load(database.settings.values.models_dir).weights
    written = write_dashboard(database.file, weights, limits)
    path = dg.MetadataValue.path(written.path.absolute())
    return dg.MaterializeResult(metadata={**asdict(written), "path": path})


@dg.resource(required_resource_keys={"database"})
def step_errors(context: Any) -> Iterator[list[BaseException]]:
    """The errors of a run's failed steps, which make Dagster skip the steps after them.

    So once the others have run, this brings the marks and the dashboard up to date.
    """
    errors: list[BaseException] = []
    yield errors
    database = context.resources.database
    is_usable = not any(isinstance(error, StoreError) for error in errors)
    if errors and is_usable and database.file.path.exists():
        with suppress(StoreError, WeightsError, OSError):  # the run has failed, and says why
            with database.runner(context.log) as runner:
                publish_marks(runner)
            refresh_dashboard(database, Limits())
