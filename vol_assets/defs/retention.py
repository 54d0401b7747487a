"""Keeping DAGSTER_HOME from growing. Dagster itself never deletes a run."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
from dagster._core.storage.event_log import SqlEventLogStorage, SqliteEventLogStorage
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable

KEPT_FOR = timedelta(days=30)
KEPT_RUNS = 20  # however old
_MOST_AT_ONCE = 25  # a long history is worked off over several runs
_FIRST_STEP = "spy_chain"


@dg.success_hook
def prune_old_runs(context: dg.HookContext) -> None:
    """Delete the logs of old daily runs. It is part of the run, so it needs no daemon."""
    prune(context.instance, datetime.now(UTC) - KEPT_FOR)


def prune(instance: dg.DagsterInstance, before: datetime) -> None:
    """Delete ended runs that captured chains. Studies and other projects keep theirs."""
    if not instance.get_runs_count(dg.RunsFilter(created_before=before)):
        return
    captures: dict[str, bool] = {}
    daily = []
    for record in instance.get_run_records():
        run, job = record.dagster_run, record.dagster_run.job_snapshot_id
        if job and job not in captures:
            captures[job] = instance.get_job_snapshot(job).has_node_name(_FIRST_STEP)
        if job and captures[job] and run.is_finished:
            daily.append(record)
    old = [record for record in daily[KEPT_RUNS:] if record.create_timestamp < before]
    for record in old[-_MOST_AT_ONCE:]:
        _delete(instance, record.dagster_run.run_id)


def _delete(instance: dg.DagsterInstance, run_id: str) -> None:
    """`delete_run` alone leaves the run's output, its check results and its emptied SQLite file."""
    storage = instance.event_log_storage
    instance.compute_log_manager.delete_logs(prefix=[run_id])
    if isinstance(storage, SqlEventLogStorage):
        checks = AssetCheckExecutionsTable
        with storage.index_transaction() as connection:
            connection.execute(checks.delete().where(checks.c.run_id == run_id))
    instance.delete_run(run_id)
    if isinstance(storage, SqliteEventLogStorage):
        Path(storage.path_for_shard(run_id)).unlink(missing_ok=True)
