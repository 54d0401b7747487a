"""How the daily assets show their tables, checks and failures in the Dagster UI."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from inspect import getdoc
from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

from vol_assets.pipeline.checks import Finding
from vol_assets.store.database import Record, scalar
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


def rows_table(rows: Sequence[Record]) -> dg.TableMetadataValue:
    """Rows as a table in the UI. Its cells are shown as text, never as Markdown."""
    cells = [{name: "" if v is None else str(v) for name, v in row.items()} for row in rows]
    schema = dg.TableSchema([dg.TableColumn(name) for row in rows[:1] for name in row])
    return dg.MetadataValue.table([dg.TableRecord(record) for record in cells], schema)


def figures(prefix: str, row: Record, names: Iterable[str]) -> dict[str, Any]:
    """Those of a row's values that are known, each under the key prefix/name."""
    known = {f"{prefix}/{name}": row[name] for name in names if row[name] is not None}
    return {key: str(v) if isinstance(v, date) else v for key, v in known.items()}


def changes_metadata(changes: Sequence[Record]) -> dict[str, Any]:
    """The newest of `changed_marks`, with those to stored marks ahead of new ones."""
    rows = sorted(reversed(changes), key=lambda change: change["change"] == "new")
    return {"changed_marks": rows_table(rows[:_ROWS])} if rows else {}


def summary(problems: Sequence[str]) -> str:
    """The last few problems, on one line."""
    more = f" | and {len(problems) - 3} more" if len(problems) > 3 else ""
    return " | ".join(problems[-3:]) + more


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
        return [_result(check.__name__, check(*evidence)) for check in self._checks]


def _result(name: str, found: Finding | list[str]) -> dg.AssetCheckResult:
    problems, more = found if isinstance(found, Finding) else (found, {})
    return dg.AssetCheckResult(
        check_name=name,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN,
        description=summary(problems) or None,
        metadata={"problem_count": len(problems), **more, **_listed(problems)},
    )


def _listed(problems: Sequence[str]) -> dict[str, Any]:
    return {"problems": dg.MetadataValue.json(list(problems[-_LISTED:]))} if problems else {}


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
    return dg.Failure(summary(problems), _listed(problems), allow_retries=False)
