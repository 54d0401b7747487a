"""One route to more cores, for training labels and backfills: this machine's, or Dask's."""

import copyreg
import gc
import io
import logging
import os
import pickle
import signal
import socket
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, islice
from operator import itemgetter
from queue import SimpleQueue
from typing import Any, TypeVar

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from vol_assets.compiled import start_numba

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_SECONDS_WORTH_FORKS = 0.2  # of work that is left: they cost about half as much to start
_MOST_FORKS = 8  # each takes memory, and the one writer can't keep more of them busy
_SECONDS_OF_SILENCE = 120.0  # after which a fork is taken to hang; compiling takes a quarter of it
# The work in a batch, beside which handing it over costs little: on this machine, and to Dask.
_SECONDS_IN_A_BATCH, _SECONDS_IN_A_DASK_BATCH = 0.04, 0.15
# These two bound the memory: the most items in a batch, and the batches that each worker has in
# hand while the caller reads and writes.
_LARGEST_BATCH, _BATCHES_AHEAD = 16, 5
_log = logging.getLogger(__name__)


class Workers:
    """This machine's cores, or those of the Dask scheduler at an address.

    The local workers are forks, since small tasks spend their time holding Python's lock. They
    start once some tasks show that they would pay, and serve until `close`: each new fork would
    make the caller copy all the memory that it writes to.
    """

    def __init__(self, scheduler: str | None = None) -> None:
        self.scheduler = scheduler
        self._started = ExitStack()
        self._idle: SimpleQueue[io.BufferedIOBase | None] | None = None  # None for a dead fork

    def close(self) -> None:
        self._started.close()

    def map(
        self,
        function: Callable[[_Item], _Result],
        items: Iterable[_Item],
        *,
        count: int = 0,
        threads: bool = False,
    ) -> Iterator[_Result]:
        """Yield `function` of each item, in order. The tasks of a worker that dies are done again.

        `items` is drawn from in the caller's thread, a little ahead of the results, so it may read
        from the database that the caller writes to. Their `count`, where it is known, shows sooner
        whether forks would pay. Workers need no disk in common with the caller, so the function,
        the items and the results must pickle, unless `threads` asks for this process's threads.
        Those also serve outside Linux, where forking is unsafe or impossible.
        """
        items, cores = iter(items), _cores()
        if not (first := list(islice(items, 2))):
            return
        items = chain(first, items)
        if self.scheduler and not threads:
            yield from self._on_dask(function, items)
            return
        with _libraries().limit(limits=1, user_api="blas"):  # its own threads would only spin
            if len(first) == 1 or cores == 1:
                yield from map(function, items)
            elif threads or sys.platform != "linux":
                with ThreadPoolExecutor(cores) as pool:
                    yield from _in_order(lambda b: pool.submit(_compute, function, b), cores, items)
            elif self._idle or (yield from _until_forks_pay(function, items, count)):
                yield from self._on_forks(function, items, min(cores, _MOST_FORKS))

    def _on_forks(self, function: Callable, items: Iterator, cores: int) -> Iterator:
        idle, told = self._idle or SimpleQueue(), set()

        def ask(batch: _Batch) -> _Batch:
            pipe, answer = idle.get(), None
            try:
                if pipe:  # the function may hold a network, so it goes once to each fork
                    pickle.dump(None if pipe in told else function, pipe)
                    told.add(pipe)
                    batch.write(pipe)
                    answer = _Batch.read(pipe)
            except (EOFError, OSError, pickle.UnpicklingError):
                _log.warning("A worker has ended or hangs, so the main process does its tasks")
            finally:
                idle.put(pipe if answer else None)
            return answer or _compute(function, batch)

        if self._idle:  # one fork compiles what the tasks need, and the others can then load it
            yield from ask(_Batch([next(items)])).members
        else:
            self._idle = idle
            start_numba()
            for _ in range(cores):
                idle.put(self._started.enter_context(_fork()))
        # A ProcessPoolExecutor would hang if a worker died while it sent, and would outlive a kill.
        with ThreadPoolExecutor(cores) as pool:
            yield from _in_order(lambda batch: pool.submit(ask, batch), cores, items)

    @cached_property
    def _client(self) -> Any:
        try:
            from distributed import Client
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                'A Dask scheduler needs the extra "vol_assets[dask]".'
            ) from error
        return self._started.enter_context(Client(self.scheduler, set_as_default=False))

    def _on_dask(self, function: Callable, items: Iterator) -> Iterator:
        workers = max(1, sum(self._client.nthreads().values()))
        shared = self._client.submit(itemgetter(0), [function], pure=False)  # sent once, likewise
        submit = partial(self._client.get_executor(pure=False).submit, _compute, shared)
        return _in_order(submit, workers, items, _SECONDS_IN_A_DASK_BATCH)


def batches(
    items: Iterable[_Item], size: int, weight: Callable[[_Item], int] = lambda _: 1
) -> Iterator[list[_Item]]:
    """The items in lists whose weights just reach `size`, and then the rest."""
    batch, total = list[_Item](), 0
    for item in items:
        batch.append(item)
        if (total := total + weight(item)) >= size:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


@dataclass
class _Batch:
    """Items or results on their way between processes."""

    members: list[Any]
    seconds: float = 0.0  # that the results took

    def write(self, file: io.BufferedIOBase) -> None:
        """Arrow's own format is far quicker than a table's pickle, and holds a slice alone."""
        pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = {**copyreg.dispatch_table, pa.Table: _pack_table}
        pickler.dump((self.members, self.seconds))
        file.flush()

    @classmethod
    def read(cls, file: io.BufferedIOBase) -> "_Batch":
        return cls(*pickle.load(file))

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask sends a buffer as it is, where it would copy and search other bytes."""
        self.write(file := io.BytesIO())
        return _unpack_batch, (pa.py_buffer(file.getbuffer()),)


def _unpack_batch(data: pa.Buffer) -> _Batch:
    return _Batch(*pickle.loads(data))


def _pack_table(table: pa.Table) -> tuple[Any, ...]:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as stream:
        stream.write_table(table)
    return _unpack_table, (pickle.PickleBuffer(sink.getvalue()),)


def _unpack_table(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def _compute(function: Callable[[Any], Any], batch: _Batch) -> _Batch:
    began = time.thread_time()
    return _Batch([*map(function, batch.members)], time.thread_time() - began)


def _in_order(
    submit: Callable[[_Batch], Future[_Batch]],
    workers: int,
    items: Iterator,
    seconds: float = _SECONDS_IN_A_BATCH,
) -> Iterator:
    """Hand out batches, each sized to take `seconds` by the last one's time."""
    in_flight, size = deque[Future[_Batch]](), 1
    try:
        while (batch := list(islice(items, size))) or in_flight:
            if batch:
                in_flight.append(submit(_Batch(batch)))
            if not batch or len(in_flight) >= workers * _BATCHES_AHEAD:
                done = in_flight.popleft().result()
                fitting = seconds * len(done.members) / max(done.seconds, 1e-6)
                size = min(1 + int(fitting), _LARGEST_BATCH)
                yield from done.members
    finally:
        for abandoned in in_flight:
            abandoned.cancel()


def _until_forks_pay(function: Callable, items: Iterator, count: int) -> Generator[Any, None, bool]:
    """Do the first items here, which may be all. Returns whether the rest are worth forks."""
    yield function(next(items))  # which loads what the others need, and so is not timed
    spent = 0.0
    for timed, item in enumerate(items, 1):
        done = _compute(function, _Batch([item]))
        yield from done.members
        spent, left = spent + done.seconds, count - 1 - timed if count else timed
        if left > 1 and spent / timed * left > _SECONDS_WORTH_FORKS:
            return True
    return False


@contextmanager
def _fork() -> Iterator[io.BufferedIOBase]:
    """A pipe to a worker that answers batches, and that ends on any error or with the caller.

    Python warns that a fork inherits the locks that other threads hold. DuckDB's and Arrow's are
    idle between the caller's queries, and a task uses neither the database nor Dagster. A worker
    that blocks all the same runs into the pipe's time limit, which costs time and no result.
    """
    ours, theirs = socket.socketpair()
    ours.settimeout(_SECONDS_OF_SILENCE)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid == 0:
        try:
            gc.freeze()  # the collector must not copy the caller's objects, or close its files
            ours.close()
            function = pickle.load(pipe := theirs.makefile("rwb"))
            while True:
                _compute(function, _Batch.read(pipe)).write(pipe)
                function = pickle.load(pipe) or function
        finally:
            os._exit(0)
    theirs.close()
    try:
        yield (pipe := ours.makefile("rwb"))
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        with ours, suppress(OSError):  # a dead worker leaves bytes unsent
            pipe.close()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
