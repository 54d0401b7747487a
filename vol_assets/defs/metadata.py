"""How the daily assets show their tables, checks and failures in the Dagster UI."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

_LISTED = 50


def table_metadata(db: DuckDBPyConnection, table: str) -> dict[str, Any]:
    """A table's name, columns and row count, under the keys that Dagster displays."""
    columns = [
        dg.TableColumn(name, kind) for name, kind, *_ in db.sql(f"DESCRIBE {table}").fetchall()
    ]
    return {
        "dagster/table_name": table,
        "dagster/column_schema": dg.TableSchema(columns),
        "dagster/row_count": db.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0],
    }


def summary(problems: Sequence[str]) -> str:
    """The last few problems, on one line."""
    more = f" | and {len(problems) - 3} more" if len(problems) > 3 else ""
    return " | ".join(problems[-3:]) + more


def check_result(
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


def check_specs(asset: str, **descriptions: str) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=asset, description=description)
        for name, description in descriptions.items()
    ]


def failure(problems: Sequence[str]) -> dg.Failure:
    listed = {"problems": dg.MetadataValue.json(list(problems[-_LISTED:]))}
    return dg.Failure(summary(problems), listed, allow_retries=False)
