"""One route to more cores, for training labels and backfills: this machine's, or Dask's."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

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
    """
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < (1 if scheduler else 2):  # not worth a connection, or a pool
        yield from map(function, first)
        return
    with _pool(scheduler) as (pool, workers):
        in_flight: deque[Future[_Result]] = deque()
        try:
            for item in chain(first, items):
                in_flight.append(pool.submit(function, item))
                if len(in_flight) >= _TASKS_FOR_EACH_WORKER * workers:
                    yield in_flight.popleft().result()
            while in_flight:
                yield in_flight.popleft().result()
        finally:
            for abandoned in in_flight:
                abandoned.cancel()


def batches(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """The items in lists of `size`, and then the rest."""
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch


@contextmanager
def _pool(scheduler: str | None) -> Iterator[tuple[Executor, int]]:
    if scheduler is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        with ThreadPoolExecutor(cores) as pool:  # the kernels and pyarrow release the GIL
            yield pool, cores or 1
        return
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError('A Dask scheduler needs the extra "vol_assets[dask]".') from error
    with Client(scheduler, set_as_default=False) as client:
        yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
