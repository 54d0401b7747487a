"""One route to more cores, for training labels and backfills: this machine's, or Dask's."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import chain, islice
from statistics import median
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_TASKS_FOR_EACH_WORKER = 4  # in flight at once, which bounds the memory
_TIMED_TASKS = 8
# Processes take about a second to start, and save a third of the time that threads would take.
_SECONDS_WORTH_PROCESSES = 3.0
_IDLE_SECONDS = 10  # after which a process ends, so none outlives a killed run for long


def map_tasks(
    function: Callable[[_Item], _Result],
    items: Iterable[_Item],
    scheduler: str | None = None,
    count: int = 0,
) -> Iterator[_Result]:
    """Yield `function` of each item, in order, from this machine's cores or from Dask's workers.

    `items` is drawn from in the caller's thread, a few ahead of the results, so it may read from
    the database that the caller writes to. Workers need no disk in common with the caller, so the
    function, the items and the results must pickle. Dask repeats the tasks of a worker that dies.

    Threads start at once but share Python's lock. Given the `count` of items, processes take over
    from them if the first tasks show that enough work is left.
    """
    items = iter(items)
    first = list(islice(items, 2))
    if not first:
        return
    if scheduler:
        yield from _on_dask(function, chain(first, items), scheduler)
        return
    cores = _cores()
    with _libraries().limit(limits=1, user_api="blas"):  # its own threads would only spin
        if len(first) == 1 or cores == 1:
            yield from map(function, chain(first, items))
            return
        items, seconds = chain(first, items), []
        with ThreadPoolExecutor(cores) as threads:
            timed = partial(_timed, function)
            for took, result in _in_order(threads, cores, timed, islice(items, _TIMED_TASKS)):
                seconds.append(took)
                yield result
            is_long = median(seconds) * (count - len(seconds)) > _SECONDS_WORTH_PROCESSES
            yield from _in_order(_processes(cores) if is_long else threads, cores, function, items)


def batches(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """The items in lists of `size`, and then the rest."""
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch


def _in_order(
    pool: Executor, workers: int, function: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Iterator[_Result]:
    in_flight: deque[Future[_Result]] = deque()
    try:
        for item in items:
            in_flight.append(pool.submit(function, item))
            if len(in_flight) >= _TASKS_FOR_EACH_WORKER * workers:
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()
    finally:
        for abandoned in in_flight:
            abandoned.cancel()


def _timed(function: Callable[[_Item], _Result], item: _Item) -> tuple[float, _Result]:
    began = time.thread_time()
    result = function(item)
    return time.thread_time() - began, result


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _processes(cores: int) -> Executor:
    """They stay for the run's next step. loky, unlike multiprocessing, runs no script again."""
    from loky import get_reusable_executor

    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return get_reusable_executor(cores, timeout=_IDLE_SECONDS, env=one_thread)


def _on_dask(
    function: Callable[[_Item], _Result], items: Iterable[_Item], scheduler: str
) -> Iterator[_Result]:
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError('A Dask scheduler needs the extra "vol_assets[dask]".') from error
    with Client(scheduler, set_as_default=False) as client:
        workers = max(1, sum(client.nthreads().values()))
        yield from _in_order(client.get_executor(pure=False), workers, function, items)
