"""One route to more cores, for training labels and backfills: this machine's, or Dask's."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_TASKS_FOR_EACH_WORKER = 4  # in flight at once, which bounds the memory


def map_tasks(
    function: Callable[[_Item], _Result], items: Iterable[_Item], scheduler: str | None = None
) -> Iterator[_Result]:
    """Yield `function` of each item, in order, from this machine's cores or from Dask's workers.

    `items` is drawn from in the caller's thread, a few ahead of the results, so it may read from
    the database that the caller writes to. Workers need no disk in common with the caller, so the
    function, the items and the results must pickle. Dask repeats the tasks of a worker that dies.

    The local workers are threads, since the kernels and pyarrow release Python's lock. Processes
    would take twice the memory on two cores, and save about a tenth of the time.
    """
    items = iter(items)
    first = list(islice(items, 2))
    if not first:
        return
    items, cores = chain(first, items), _cores()
    if scheduler:
        yield from _on_dask(function, items, scheduler)
        return
    with _libraries().limit(limits=1, user_api="blas"):  # its own threads would only spin
        if len(first) == 1 or cores == 1:
            yield from map(function, items)
        else:
            with ThreadPoolExecutor(cores) as threads:
                yield from _in_order(threads, cores, function, items)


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


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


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
