"""A backfill gives the same tables on one core, on several and on Dask."""

import os
from datetime import date

import distributed
import psutil

from tests.defs.harness import EVERYTHING, table_digests
from tests.ingest.synthetic import make_chain, write_chain
from vol_assets import workers
from vol_assets.market.calendar import trading_days

DAYS = trading_days(date(2025, 2, 28), date(2025, 3, 5))


def test_no_table_depends_on_the_workers_or_on_one_dying(job, tmp_path, monkeypatch):
    for ticker in ("XSP", "XYZ"):
        for day in DAYS:
            write_chain(job.source / f"{ticker}{day}.csv", make_chain(day, ticker))
    job.set(fit='{"penalty": 0.1}')  # so that each fit depends on the day before

    def backfill(name):
        job.set(data_dir=tmp_path / name)
        job.succeed(EVERYTHING)
        return table_digests(tmp_path / name)

    with monkeypatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
        one_core = backfill("one")
    assert one_core["heston_pp_timeseries"][0] == one_core["fair_surfaces"][0] == 2 * len(DAYS)
    monkeypatch.setattr(workers, "_SECONDS_WORTH_FORKS", 0)
    assert backfill("forks") == one_core

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        victim, unfinished = psutil.Process(cluster.workers[0].pid), []
        plain_map = workers.Workers.map

        def kill_after_the_first(*arguments, **options):
            for result in plain_map(*arguments, **options):
                if not unfinished:
                    unfinished.append(len(cluster.scheduler.tasks))
                    victim.kill()
                yield result

        monkeypatch.setattr(workers.Workers, "map", kill_after_the_first)
        job.set(scheduler=cluster.scheduler_address)
        assert backfill("dask") == one_core
    assert unfinished[0] > 0
