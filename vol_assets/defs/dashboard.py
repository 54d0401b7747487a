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


@dg.asset(group_name="daily", kinds={"plotly", "javascript"}, deps=["param_timeseries"])
def dashboard(config: DashboardConfig, database: DatabaseResource) -> dg.MaterializeResult:
    """dashboard.html in the data folder: one file that opens from disk, with no server or network.

    It shows each day's fit and the parameter history, and runs the network and an exact pricer in
    the browser. The newest days are kept as history grows, and the page says what it leaves out.
    """
    written = rewrite_dashboard(database, config)
    path = dg.MetadataValue.path(written.path.absolute())
    return dg.MaterializeResult(metadata={**asdict(written), "path": path})
