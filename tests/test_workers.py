"""Forked workers: order, errors and deaths."""

import os
import signal
import subprocess
import sys
import threading
import warnings

import pyarrow as pa
import pytest

from vol_assets import workers
from vol_assets.workers import map_tasks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

# Prints the ids of its two forks, and is killed while they wait for work.
KILLED = """
import os, psutil, signal
from vol_assets import workers
workers._SECONDS_WORTH_FORKS, workers._cores = 0, lambda: 2
for pid in workers.map_tasks(lambda _: os.getpid(), range(1000)):
    if pid != os.getpid():
        print(*(child.pid for child in psutil.Process().children()), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def forks(monkeypatch):
    monkeypatch.setattr(workers, "_SECONDS_WORTH_FORKS", 0)
    monkeypatch.setattr(workers, "_cores", lambda: 2)


def test_a_short_job_forks_nothing():
    assert set(map_tasks(lambda _: os.getpid(), range(20), count=20)) == {os.getpid()}


def test_tables_come_back_whole_and_in_order(forks):
    table = pa.table({"root": ["SPX", None, "SPXW"] * 100, "strike": range(300)})
    slices = [table[n : n + n % 4] for n in range(300)]
    pids, back = zip(*map_tasks(lambda rows: (os.getpid(), rows), slices), strict=True)
    assert list(back) == slices
    assert os.getpid() not in pids[10:]


def test_an_error_reaches_the_caller(forks):
    with pytest.raises(ZeroDivisionError):
        list(map_tasks(lambda n: 1 / (n - 50), range(100)))


@pytest.mark.parametrize("fatal", [5, 150, 299])
def test_the_tasks_of_a_dead_worker_are_done_again(forks, fatal):
    caller = os.getpid()

    def square(n):
        if n == fatal and os.getpid() != caller:
            os.kill(os.getpid(), signal.SIGKILL)
        return n * n, os.getpid()

    squares, pids = zip(*map_tasks(square, range(300)), strict=True)
    assert (squares, pids[fatal]) == (tuple(n * n for n in range(300)), caller)


def test_a_lock_that_is_held_at_the_fork_costs_no_result(forks, monkeypatch):
    monkeypatch.setattr(workers, "_SECONDS_OF_SILENCE", 0.2)
    caller, lock = os.getpid(), threading.Lock()

    def square(n):
        if os.getpid() != caller:
            lock.acquire()
        return n * n

    with lock:
        assert list(map_tasks(square, range(300))) == [n * n for n in range(300)]


def test_other_threads_draw_no_warning(forks):
    (waiting := threading.Timer(60, print)).start()
    with warnings.catch_warnings(record=True, action="always") as caught:
        pids = set(map_tasks(lambda _: os.getpid(), range(100)))
    waiting.cancel()
    assert len(pids) > 1 and not caught


def test_no_worker_outlives_a_killed_caller():
    # The forks share the pipe, so this returns only once they have ended.
    run = subprocess.run(
        [sys.executable, "-c", KILLED], capture_output=True, timeout=60, check=False
    )
    assert (run.returncode, len(run.stdout.split())) == (-signal.SIGKILL, 2)
