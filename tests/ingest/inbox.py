"""A folder of files, captured and loaded without Dagster and without fitting."""

import os
from contextlib import closing, contextmanager
from itertools import count

import pytest

from tests.ingest.synthetic import LOG, write_chain
from vol_assets.ingest.checks import Intake, chain_quality
from vol_assets.ingest.folder import capture_folder
from vol_assets.ingest.load import load_archive
from vol_assets.runner import Runner
from vol_assets.store.archive import Archive
from vol_assets.store.database import Database
from vol_assets.workers import Workers

BEST = """
    SELECT trade_date, snapshot_id, is_partial, spot FROM ranked_snapshots
    LEFT JOIN spot_prices USING (ticker, trade_date) WHERE rank = 1 ORDER BY ticker, trade_date
"""


@contextmanager
def runner_in(folder, scheduler=None):
    with Database.in_folder(folder).write() as db, closing(Workers(scheduler)) as workers:
        yield Runner(db, Archive.in_folder(folder), LOG, workers)


class Inbox:
    def __init__(self, folder):
        self.source, self.data = folder / "chains", folder / "data"
        self.archive, self._seconds = Archive.in_folder(self.data), count(1_700_000_000)

    def save(self, name, chain, **columns):
        path = write_chain(self.source / name, chain, **columns)
        os.utime(path, (next(self._seconds),) * 2)  # faster than the clock ticks
        return path

    def run(self, scheduler=None, **options):
        with runner_in(self.data, scheduler) as runner:
            capture = capture_folder(
                self.source, None, self.archive, LOG, runner.workers, **options
            )
            self.intake = Intake.review(runner.db, capture, load_archive(runner))
        self.warnings = " | ".join(self.intake.unread + chain_quality(self.intake).problems)
        self.notes = " | ".join(self.intake.notes)
        return self

    def take(self, name, chain, **columns):
        self.save(name, chain, **columns)
        return self.run()

    def sql(self, text):
        with Database.in_folder(self.data).read() as db:
            return db.execute(text).fetchall()

    def best(self):
        """Each day's best snapshot."""
        return {day: snapshot_id for day, snapshot_id, *_ in self.sql(BEST)}

    def partial_days(self):
        return [day for day, _, is_partial, _ in self.sql(BEST) if is_partial]

    def spots(self):
        return [spot for *_, spot in self.sql(BEST)]

    def assert_the_archive_gives_the_same(self):
        with Database.in_folder(self.data.parent / "rebuilt").write() as db:
            load_archive(Runner(db, self.archive, LOG))
            rebuilt = db.execute(BEST).fetchall()
        # A released database keeps the implied spots that the release found.
        assert rebuilt == [
            (*row, spot and pytest.approx(spot, rel=1e-3)) for *row, spot in self.sql(BEST)
        ]
