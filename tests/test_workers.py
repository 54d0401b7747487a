"""Forked workers: order, errors and deaths."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from contextlib import closing
from functools import partial

import psutil
import pyarrow as pa
import pytest

from vol_assets import workers
from vol_assets.workers import Workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

# Prints the ids of its two forks, and is killed while they wait for work.
KILLED = """
import os, psutil, signal
from vol_assets import workers
workers._SECONDS_WORTH_FORKS, workers._cores = 0, lambda: 2
def pid_of(_): return os.getpid()
for pid in workers.Workers().map(pid_of, range(1000)):
    if pid != os.getpid():
        print(*(child.pid for child in psutil.Process().children()), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
"""
LOCK = threading.Lock()


@pytest.fixture
def forks(monkeypatch):
    monkeypatch.setattr(workers, "_SECONDS_WORTH_FORKS", 0)
    monkeypatch.setattr(workers, "_cores", lambda: 2)
    with closing(Workers()) as pool:
        yield pool


def pid_of(_):
    return os.getpid()


def with_pid(item):
    return os.getpid(), item


def square_or_die(caller, fatal, n):
    if n == fatal and os.getpid() != caller:
        os.kill(os.getpid(), signal.SIGKILL)
    return n * n, os.getpid()


def square_with_the_lock(caller, n):
    if os.getpid() != caller:
        LOCK.acquire()
    return n * n


def test_a_short_job_forks_nothing():
    assert set(Workers().map(pid_of, range(20), count=20)) == {os.getpid()}


def test_tables_come_back_whole_and_in_order(forks):
    table = pa.table({"root": ["SPX", None, "SPXW"] * 100, "strike": range(300)})
    slices = [table[n : n + n % 4] for n in range(300)]
    pids, back = zip(*forks.map(with_pid, slices), strict=True)
    assert list(back) == slices
    assert os.getpid() not in pids[10:]


def test_the_same_forks_serve_each_function_until_they_are_closed(forks):
    pids = set(forks.map(pid_of, range(300))) - {os.getpid()}
    assert list(forks.map(str, range(300))) == [str(n) for n in range(300)]
    assert set(forks.map(pid_of, range(300))) == pids and len(pids) == 2
    forks.close()
    assert not any(map(psutil.pid_exists, pids))


def test_an_error_reaches_the_caller_and_spoils_no_later_result(forks):
    with pytest.raises(ZeroDivisionError):
        list(forks.map(partial(pow, exp=-1), range(-50, 50)))
    assert list(forks.map(abs, range(-100, 0))) == list(range(100, 0, -1))


@pytest.mark.parametrize("fatal", [5, 150, 299])
def test_the_tasks_of_a_dead_worker_are_done_again(forks, fatal):
    square = partial(square_or_die, os.getpid(), fatal)
    squares, pids = zip(*forks.map(square, range(300)), strict=True)
    assert (squares, pids[fatal]) == (tuple(n * n for n in range(300)), os.getpid())


def test_a_lock_that_is_held_at_the_fork_costs_no_result(forks, monkeypatch):
    monkeypatch.setattr(workers, "_SECONDS_OF_SILENCE", 0.2)
    with LOCK:
        squares = forks.map(partial(square_with_the_lock, os.getpid()), range(300))
        assert list(squares) == [n * n for n in range(300)]


def test_other_threads_draw_no_warning(forks):
    (waiting := threading.Timer(60, print)).start()
    with warnings.catch_warnings(record=True, action="always") as caught:
        pids = set(forks.map(pid_of, range(100)))
    waiting.cancel()
    assert len(pids) > 1 and not caught


def test_no_worker_outlives_a_killed_caller():
    # The forks share the pipe, so this returns only once they have ended.
    run = subprocess.run(
        [sys.executable, "-c", KILLED], capture_output=True, timeout=60, check=False
    )
    assert (run.returncode, len(run.stdout.split())) == (-signal.SIGKILL, 2)
