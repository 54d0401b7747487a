"""How the daily assets show their tables, checks and failures in the Dagster UI."""

from collections.abc import Callable, Mapping, Sequence
from inspect import getdoc
from typing import Any

import dagster as dg
import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.pipeline.checks import Finding
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.store.database import scalar
from vol_assets.store.schema import meanings

_LISTED = 50
_ROWS = 100


def table_metadata(db: DuckDBPyConnection, table: str) -> dict[str, Any]:
    """A table's name, columns and row count, under the keys that Dagster displays."""
    known, columns = meanings(table), db.execute(f"DESCRIBE {table}").fetchall()
    described = [dg.TableColumn(name, kind, known.get(name)) for name, kind, *_ in columns]
    return {
        "dagster/table_name": table,
        "dagster/column_schema": dg.TableSchema(described),
        "dagster/row_count": scalar(db, f"SELECT count(*) FROM {table}"),
    }


def rows_table(rows: pd.DataFrame) -> dg.TableMetadataValue:
    """A data frame as a table in the UI. Its cells are shown as text, never as Markdown."""
    cells = rows.astype(object).where(rows.notna(), "").astype(str).to_dict("records")
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows.columns])
    return dg.MetadataValue.table([dg.TableRecord(record) for record in cells], schema)


def changes_metadata(changes: pd.DataFrame) -> dict[str, Any]:
    """The newest of `changed_marks`, with those to stored marks ahead of new ones."""
    if changes.empty:
        return {}
    rows = changes[::-1].sort_values("change", key=lambda c: c == "new", kind="stable")[:_ROWS]
    moves = [
        ", ".join(f"{name} {mark[f'{name}_before']:.4g} → {mark[name]:.4g}" for name in PARAM_NAMES)
        * (mark["change"] == "changed")
        for mark in rows.to_dict("records")
    ]
    shown = {
        "change": rows["change"],
        "ticker": rows["ticker"],
        "day": rows["trade_date"],
        "because": rows["because"],
        "file": rows["source"].combine_first(rows["source_before"]),
        "snapshot_id": rows["snapshot_id"].combine_first(rows["snapshot_id_before"]),
        "rmse_bp": rows["rmse_bp"].round(1),
        "rmse_bp_before": rows["rmse_bp_before"].astype(float).round(1),
        "parameters": moves,
    }
    return {"changed_marks": rows_table(pd.DataFrame(shown))}


def summary(problems: Sequence[str]) -> str:
    """The last few problems, on one line."""
    more = f" | and {len(problems) - 3} more" if len(problems) > 3 else ""
    return " | ".join(problems[-3:]) + more


def _check_result(
    name: str, problems: Sequence[str], figures: Mapping[str, float] | None = None
) -> dg.AssetCheckResult:
    """A check that warns, and lists the problems, where there are any."""
    metadata: dict[str, Any] = {"problem_count": len(problems), **(figures or {})}
    if problems:
        metadata["problems"] = dg.MetadataValue.json(list(problems[-_LISTED:]))
    return dg.AssetCheckResult(
        check_name=name,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN,
        description=summary(problems) or None,
        metadata=metadata,
    )


class Checks:
    """An asset's checks. Each is one function: its name is the check's, its docstring says what
    must hold, and it returns the problems that it finds. A problem warns, and stops nothing."""

    def __init__(self, asset: str, *checks: Callable[..., Finding | list[str]]) -> None:
        self._checks = checks
        self.specs = [
            dg.AssetCheckSpec(check.__name__, asset=asset, description=getdoc(check))
            for check in checks
        ]

    def results(self, *evidence: Any) -> list[dg.AssetCheckResult]:
        """Call every check with the same arguments."""
        results = []
        for check in self._checks:
            found = check(*evidence)
            found = found if isinstance(found, Finding) else Finding(found)
            results.append(_check_result(check.__name__, found.problems, found.figures))
        return results


def daily_asset(*deps: str, kinds: set[str], checks: Checks | None = None, **more: Any) -> Any:
    """Declare an asset of the daily job."""
    hooks = {note_failure, *more.pop("hooks", ())}
    specs = checks and checks.specs
    return dg.asset(
        group_name="daily", deps=deps, kinds=kinds, check_specs=specs, hooks=hooks, **more
    )


@dg.failure_hook(required_resource_keys={"step_errors"})
def note_failure(context: dg.HookContext) -> None:
    context.resources.step_errors.append(context.op_exception)


def failure(problems: Sequence[str]) -> dg.Failure:
    listed = {"problems": dg.MetadataValue.json(list(problems[-_LISTED:]))}
    return dg.Failure(summary(problems), listed, allow_retries=False)
