"""Refusing a run's configuration before its first step writes anything."""

from typing import Any

import dagster as dg
from pydantic import ValidationError

from vol_assets.defs.book import BookConfig
from vol_assets.defs.config import FitConfig, SurfaceConfig


def step_config(run_config: Any, step: str) -> dict[str, Any]:
    return dict(((run_config.get("ops") or {}).get(step) or {}).get("config") or {})


@dg.io_manager(description="Checks the run's configuration. The assets store their own results.")
def checked_run(context: dg.InitResourceContext) -> dg.IOManager:
    """Every step needs the I/O manager, so Dagster makes it before any step starts."""
    if run := context.run:
        faults = _unselected(run) + _unsound(run)
        if faults:
            raise dg.Failure(" | ".join(faults), allow_retries=False)
    return dg.InMemoryIOManager()


def _unselected(run: dg.DagsterRun) -> list[str]:
    """Dagster itself passes over the configuration of an asset that the run leaves out."""
    if not run.asset_selection:
        return []
    selected = {key.to_python_identifier() for key in run.asset_selection}
    selected |= {
        check.asset_key.to_python_identifier() for check in run.asset_check_selection or ()
    }
    return [
        f"The run has configuration for {step}, which it does not materialize. Select {step} too, "
        "or remove its configuration"
        for step in run.run_config.get("ops") or {}  # type: ignore[attr-defined]
        if step not in selected and step_config(run.run_config, step)
    ]


def _unsound(run: dg.DagsterRun) -> list[str]:
    try:
        SurfaceConfig(**step_config(run.run_config, "market_surface"))
        BookConfig(**step_config(run.run_config, "book_value"))
        if fit := step_config(run.run_config, "daily_calibration").get("fit"):
            FitConfig(fit=fit).resolve()
    except ValidationError as error:
        return [fault["msg"].removeprefix("Value error, ") for fault in error.errors()]
    except ValueError as error:
        return [str(error)]
    return []
