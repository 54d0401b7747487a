"""The settings as a Dagster resource. This is the one place where they are layered.

From the bottom up: the defaults; the `VOL_*` variables, which Dagster overrides from `.env`; this
resource's configuration; and the cleaning and fit settings in an asset's own configuration.
"""

from collections.abc import Mapping
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from vol_assets.defs.preflight import refuse_unsound
from vol_assets.ingest.capture import bare_tickers
from vol_assets.pipeline.choices import Choice, DaySettings
from vol_assets.settings import Settings
from vol_assets.sources.vendors import is_live


def _variable(name: str) -> Any:
    return Field(None, description=f"In place of VOL_{name}, for this run.")


class SettingsResource(dg.ConfigurableResource):
    """Where data comes from and where it goes. `.env.example` describes each variable."""

    source: str | None = _variable("SOURCE")
    rates: str | None = _variable("RATES")
    book: str | None = _variable("BOOK")
    trades: str | None = _variable("TRADES")
    products: str | None = _variable("PRODUCTS")
    dividends: str | None = _variable("DIVIDENDS")
    data_dir: str | None = _variable("DATA_DIR")
    models_dir: str | None = _variable("MODELS_DIR")
    scheduler: str | None = _variable("SCHEDULER")
    _values: Settings | None = PrivateAttr(None)

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        """Dagster calls this before a run's first step, so nothing has been written yet."""
        if context.run:
            refuse_unsound(context.run, self.values)

    @property
    def values(self) -> Settings:
        """The variables are read once in a run, so that all its steps agree."""
        self._values = self._values or Settings(**self.model_dump(exclude_none=True))
        return self._values

    @property
    def live_tickers(self) -> dict[str, str]:
        """As `bare_tickers`, the tickers that are due a mark every day. Files have none."""
        values = self.values
        return bare_tickers(values.tickers) if is_live(values.source) else {}

    def choice(
        self, cleaning: Mapping[str, Any], fit: Mapping[str, Any], *, keeps_stored: bool
    ) -> Choice:
        values = self.values
        return Choice(DaySettings(values.cleaning, values.fit), cleaning, fit, keeps_stored)
