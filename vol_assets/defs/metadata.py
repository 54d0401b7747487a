"""How the daily assets show their tables, checks and failures in the Dagster UI."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from heapq import nlargest
from inspect import getdoc
from typing import Any

import dagster as dg
from duckdb import DuckDBPyConnection

from vol_assets.causes import Finding, by_cause, digest
from vol_assets.store.database import Record, scalar
from vol_assets.store.schema import meanings

_CAUSES, _LISTED = 20, 50  # the most causes of a check, and problems of a cause
_ROWS = 100
# SQL for the tickers that get figures of their own.
LEADING = "(SELECT ticker FROM ticker_ranks WHERE ticker_rank <= 10)"


def table_metadata(db: DuckDBPyConnection, table: str, like: str = "") -> dict[str, Any]:
    """A table's name, columns and row count, under the keys that Dagster displays.

    A view's columns can have the meanings of those of the table `like`.
    """
    known, columns = meanings(like or table), db.execute(f"DESCRIBE {table}").fetchall()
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
    """Counts of `changed_marks`, and a table: stored marks first, then the newest and worst fit."""
    rows = nlargest(_ROWS, changes, lambda c: (c["change"] != "new", c["day"], c["rmse_bp"] or 0))
    counts = Counter(f"marks/{change['change']}" for change in changes)
    return {**counts, "changed_marks": rows_table(rows)} if rows else {}


class Checks:
    """An asset's checks. Each is one function: its name is the check's, its docstring says what
    must hold, and it returns its problems, the worst first. A problem warns, and stops nothing."""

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
    problems, thin, numbers = found if isinstance(found, Finding) else Finding(found)
    metadata: dict[str, Any] = {"problem_count": len(problems), **numbers}
    log = dg.get_dagster_logger()
    for line in digest(problems):
        log.warning("%s: %s", name, line)
    if thin:
        metadata |= {"thin_count": len(thin), "thin_causes": _listed(thin)["causes"]}
        log.info("%s: %d more on thin names, which are no failure", name, len(thin))
    return dg.AssetCheckResult(
        check_name=name,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN,
        description=_summary(problems) or None,
        metadata=metadata | _listed(problems),
    )


def _summary(problems: Sequence[str]) -> str:
    return " | ".join(digest(problems, 3))


def _listed(problems: Sequence[str]) -> dict[str, Any]:
    """A table of the causes, and the worst problems of each, from which the alerts are made."""
    if not (causes := by_cause(problems)[:_CAUSES]):
        return {}
    table = rows_table([{"count": total, "worst": worst[0]} for total, worst in causes])
    listed = [{"total": total, "worst": worst[:_LISTED]} for total, worst in causes]
    return {"causes": table, "problems": dg.MetadataValue.json(listed)}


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
    return dg.Failure(_summary(problems), _listed(problems), allow_retries=False)
