"""The daily job's one engine: it finds what is due, hands it out, and records how it ended.

A stage names its subjects, such as raw files, snapshots or days, each with a key that changes when
its inputs do. The table `work` holds the key of each subject's latest attempt. A subject is due
when its key is new, or when that attempt is not settled. So any run can finish another's work.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from duckdb import DuckDBPyConnection

from vol_assets.causes import digest
from vol_assets.errors import Refusal, StoreError
from vol_assets.sources.files import printable
from vol_assets.store.archive import Archive
from vol_assets.store.database import Rows, one_thread, records, registered, transaction, utc_now
from vol_assets.store.snapshots import QUOTES_IN_A_READ
from vol_assets.workers import Workers, batches

Task = dict[str, Any]  # a row of a stage's `inputs`
_Item = TypeVar("_Item")

# A small query costs DuckDB nearly as much as a large one, so thin chains go many at a time. These
# bound the memory, and what a kill loses.
_QUOTES_IN_A_WRITE, _SECONDS_BETWEEN_WRITES = 3 * QUOTES_IN_A_READ, 1.5
_USUAL_QUOTES, _LEAST_QUOTES = 14_000, 2_000  # for a task that states none, and for any
_SECONDS_BETWEEN_LINES = 5.0
_RECORD = """
    DELETE FROM work USING attempts a WHERE work.stage = a.stage AND work.subject = a.subject;
    INSERT INTO work BY NAME FROM attempts
"""
_log = logging.getLogger(__name__)


class Problem(NamedTuple):
    """Why a piece of work gave no result. This is the one policy on exceptions."""

    reason: str  # one line that names its subject, and is safe to store and to print
    is_final: bool  # only a refusal is: anything else is tried again by the next run

    @classmethod
    def of(cls, error: Exception, subject: str) -> "Problem":
        text, subject = " ".join(str(error).split()), printable(subject)
        if not isinstance(error, Refusal | StoreError):
            _log.warning("Unexpected error in %s", subject, exc_info=error)
            text = (
                f"{type(error).__name__}: {text.rstrip('.')}. This is a fault in vol_assets or on "
                "this machine, not in the data, and the next run tries again"
            )
        reason = printable(text if subject in text else f"{subject}: {text}")
        return cls(reason, isinstance(error, Refusal))


def attempt(subject: str, function: Callable[..., _Item], *arguments: Any) -> _Item | Problem:
    """A function's result, or its `Problem`. Never write in it: a full disk must stop the run."""
    try:
        return function(*arguments)
    except Exception as error:  # noqa: BLE001 (no fault in one subject may cost the others)
        return Problem.of(error, subject)


@dataclass(frozen=True)
class Stage:
    """One step from inputs to stored results.

    `inputs` is a query, which may read `tables`. It gives a row for each task, with the columns
    `subject` and `key`, and `label` to name it in errors. Tasks are done in the order of their
    columns. If the first is `wave`, a wave is written before the next is read. `n_quotes`, if it is
    there, says how large a task is, so that more of the small ones are read and written together.

    `read` gives each task's item, and `compute` makes its result on a worker. `write` stores the
    results of some tasks, and may give a number for each, which becomes its `result_id`. A stage
    that needs no workers has only `write`, which then gets all the tasks at once. Where results are
    replaced and not appended, `clear` first deletes the old ones, of the tasks that failed too.

    Items and results must pickle, unless the items `share_objects`: this process's threads then
    compute them, and Dask is not used.
    """

    name: str
    inputs: str
    write: Callable[[DuckDBPyConnection, list[Task], list[Any]], Sequence[int] | None]
    read: Callable[[DuckDBPyConnection, list[Task]], Iterable[Any]] = lambda _, tasks: tasks
    compute: Callable[[Any], Any] | None = None
    tables: Mapping[str, Rows] = field(default_factory=dict)
    clear: Callable[[DuckDBPyConnection, list[Task]], None] = lambda *_: None
    share_objects: bool = False


@dataclass
class Outcome:
    """What one run of a stage did."""

    done: list[Task] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    old_errors: set[str] = field(default_factory=set)  # that its tasks had before this run


@dataclass(frozen=True)
class Runner:
    db: DuckDBPyConnection
    archive: Archive
    log: logging.Logger
    workers: Workers = field(default_factory=Workers)

    @property
    def folder(self) -> Path:
        """The data folder."""
        return self.archive.root.parent

    def due(self, stage: Stage) -> list[Task]:
        """The tasks that are due. `kept_id` is the result that stands if one fails."""
        sql = f"""
            SELECT task.*, if(work.key = task.key, result_id, NULL) AS kept_id, asked,
                   error AS last_error
            FROM ({stage.inputs}) task LEFT JOIN (FROM work WHERE stage = ?) work USING (subject)
            WHERE work.key IS DISTINCT FROM task.key OR NOT is_settled ORDER BY ALL
        """
        with registered(self.db, **stage.tables):
            return records(self.db, sql, stage.name)

    def run(self, stage: Stage) -> Outcome:
        """Do what is due, each once. Only a failure, or its end, can make more due in one stage."""
        outcome, tried = Outcome(), set()
        while tasks := [t for t in self.due(stage) if (t["subject"], t["key"]) not in tried]:
            if stage.compute is None:
                self._write(stage, [(task, None) for task in tasks], outcome)
                break
            tried |= {(task["subject"], task["key"]) for task in tasks}
            with one_thread(self.db):  # the workers have the cores
                self._compute(stage, stage.compute, tasks, outcome)
            if not (outcome.errors or any(outcome.old_errors)):
                break
        for line in digest(outcome.errors):  # the checks warn of those that matter
            self.log.info(line)
        return outcome

    def _compute(
        self, stage: Stage, compute: Callable[[Any], Any], tasks: list[Task], outcome: Outcome
    ) -> None:
        counted, threads = with_progress(tasks, stage.name, self.log), stage.share_objects
        for wave in ([*wave] for _, wave in groupby(tasks, lambda task: task.get("wave"))):
            items = (
                (task["label"], item)
                for batch in batches(wave, QUOTES_IN_A_READ, _size)
                for task, item in zip(batch, stage.read(self.db, batch), strict=True)
            )
            results = self.workers.map(
                partial(_on_worker, compute), items, count=len(wave), threads=threads
            )
            finished, size, written = [], 0, time.monotonic()
            for result in results:
                finished.append((task := next(counted), result))
                size += _size(task)
                is_overdue = time.monotonic() - written > _SECONDS_BETWEEN_WRITES
                if is_overdue or size > _QUOTES_IN_A_WRITE:
                    self._write(stage, finished, outcome)
                    finished, size, written = [], 0, time.monotonic()
            self._write(stage, finished, outcome)

    def _write(self, stage: Stage, finished: list[tuple[Task, Any]], outcome: Outcome) -> None:
        """Store results together with their record, so that a kill leaves both or neither."""
        if not finished:
            return
        tasks = [task for task, result in finished if not isinstance(result, Problem)]
        results = [result for _, result in finished if not isinstance(result, Problem)]
        with transaction(self.db):
            stage.clear(self.db, [task for task, _ in finished])
            ids = iter((stage.write(self.db, tasks, results) if tasks else None) or ())
            attempts = [_record(stage, task, result, ids) for task, result in finished]
            with registered(self.db, attempts=attempts):
                self.db.execute(_RECORD)
        outcome.done += tasks
        outcome.old_errors |= {task["last_error"] for task, _ in finished}
        outcome.errors += [row["error"] for row in attempts if row["error"]]


def _size(task: Task) -> int:
    return max(task.get("n_quotes", _USUAL_QUOTES), _LEAST_QUOTES)


def _on_worker(compute: Callable[[Any], Any], labelled: tuple[str, Any]) -> Any:
    label, item = labelled
    return item if isinstance(item, Problem) else attempt(label, compute, item)


def _record(stage: Stage, task: Task, result: Any, ids: Iterator[int]) -> dict[str, Any]:
    failed = isinstance(result, Problem)
    is_settled = not failed or result.is_final
    return {
        "stage": stage.name,
        "subject": task["subject"],
        "key": task["key"],
        "result_id": task["kept_id"] if failed else next(ids, None),
        "error": result.reason if failed else None,
        "is_settled": is_settled,
        "asked": None if is_settled else task["asked"],
        "finished_at": utc_now(),
    }


def with_progress(items: Sequence[_Item], what: str, log: logging.Logger) -> Iterator[_Item]:
    """Yield the items, logging the count every few seconds and at the end."""
    logged = time.monotonic()
    for done, item in enumerate(items, 1):
        if done == len(items) or time.monotonic() - logged >= _SECONDS_BETWEEN_LINES:
            log.info("%s: %d of %d", what, done, len(items))
            logged = time.monotonic()
        yield item
