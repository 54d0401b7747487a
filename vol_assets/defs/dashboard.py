"""The asset that writes the dashboard."""

from dataclasses import asdict

import dagster as dg

from vol_assets.defs.resources import DatabaseResource
from vol_assets.report.dashboard import Limits, Written, write_dashboard
from vol_assets.settings import Settings
from vol_assets.surrogate.model import Surrogate


class DashboardConfig(dg.Config, Limits):
    """How much the page holds."""


def rewrite_dashboard(database: DatabaseResource, limits: Limits | None = None) -> Written:
    """Bring dashboard.html up to date with the database. Call it with no connection open."""
    weights = Surrogate.load(Settings.from_env().models_dir).weights
    return write_dashboard(database.file, weights, limits or Limits())


@dg.asset(
    group_name="daily",
    kinds={"plotly", "javascript"},
    deps=["param_timeseries", "vol_metrics", "book_value"],
)
def dashboard(config: DashboardConfig, database: DatabaseResource) -> dg.MaterializeResult:
    """dashboard.html in the data folder: one file that opens from disk, with no server or network.

    It shows the market, each day's three fits and the book. The newest days are kept as history
    grows, and the page says what it leaves out. It is left as it is where nothing has changed.
    """
    written = rewrite_dashboard(database, config)
    path = dg.MetadataValue.path(written.path.absolute())
    return dg.MaterializeResult(metadata={**asdict(written), "path": path})
