"""How a study is declared, and how its findings show in the Dagster UI."""

import math
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import dagster as dg
import pandas as pd

from vol_assets.defs.metadata import rows_table
from vol_assets.settings import Settings

# For a headline's key, or a pattern of keys: a label, and a template that gives the unit. The
# label may name the parts of the key, which slashes divide, as {0}, {1} and so on.
Summary = Mapping[str, tuple[str, str]]


def study(kind: str, *reads: str, priority: int = -1) -> Callable[..., dg.AssetsDefinition]:
    """Declare a study and the assets that it reads. A low priority lets the daily job go first."""
    return dg.asset(
        group_name="studies",
        kinds={kind, "plotly"},
        deps=list(reads),
        op_tags={"dagster/priority": priority},
    )


def report_path(name: str) -> Path:
    return Settings().data_dir / "studies" / f"{name}.html"


def study_result(
    report: Path, headline: Mapping[str, float], summary: Summary, **labels: str
) -> dg.MaterializeResult:
    """The summary as a table, and every figure as a rounded number, for Dagster to plot.

    A figure that this run does not define is left out.
    """
    figures = {key: float(value) for key, value in headline.items() if math.isfinite(value)}
    rows = [
        (label.format(*key.replace("_", " ").split("/")), template.format(value))
        for pattern, (label, template) in summary.items()
        for key, value in figures.items()
        if fnmatchcase(key, pattern) and key.count("/") == pattern.count("/")
    ]
    return dg.MaterializeResult(
        metadata={
            "report": dg.MetadataValue.path(report),
            **labels,
            "summary": rows_table(pd.DataFrame(rows, columns=["figure", "value"])),
            **{key: _rounded(value) for key, value in figures.items()},
        }
    )


def _rounded(value: float) -> float:
    """To four significant digits, but a count stays whole."""
    return value if value.is_integer() else float(f"{value:.4g}")
