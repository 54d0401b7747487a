"""Refusing a run's configuration before its first step writes anything."""

from typing import Any

import dagster as dg
from pydantic import ValidationError

from vol_assets.defs.config import BookConfig, SurfaceConfig
from vol_assets.pipeline.choices import Choice
from vol_assets.settings import Settings


def step_config(run: dg.DagsterRun, step: str) -> dict[str, Any]:
    steps: Any = run.run_config.get("ops") or {}
    return dict((steps.get(step) or {}).get("config") or {})


def is_resumed(run: dg.DagsterRun) -> bool:
    """Whether a run re-executes another, and so has configuration that may be part applied."""
    return bool(run.parent_run_id or run.get_parent_run_id())


def refuse_unsound(run: dg.DagsterRun, settings: Settings) -> None:
    if faults := _unselected(run) + _unsound(run, settings):
        raise dg.Failure(" | ".join(faults), allow_retries=False)


def _unselected(run: dg.DagsterRun) -> list[str]:
    """Dagster itself passes over the configuration of an asset that the run leaves out."""
    if not run.asset_selection or is_resumed(run):
        return []
    selected = {key.to_python_identifier() for key in run.asset_selection}
    selected |= {
        check.asset_key.to_python_identifier() for check in run.asset_check_selection or ()
    }
    return [
        f"The run has configuration for {step}, which it does not materialize. Select {step} too, "
        "or remove its configuration"
        for step in run.run_config.get("ops") or {}  # type: ignore[attr-defined]
        if step not in selected and step_config(run, step)
    ]


def _unsound(run: dg.DagsterRun, settings: Settings) -> list[str]:
    """VOL_CLEANING and VOL_FIT are checked after the capture, so that a typo costs no chain."""
    try:
        SurfaceConfig(**step_config(run, "market_surface"))
        Choice(fit=step_config(run, "daily_calibration").get("fit", {}))
        if BookConfig(**step_config(run, "book_value")).positions_from and not settings.book:
            return ["positions_from would do nothing, since VOL_BOOK is not set"]
    except ValidationError as error:
        return [fault["msg"].removeprefix("Value error, ") for fault in error.errors()]
    except ValueError as error:
        return [str(error)]
    return []
