"""Withdrawing, restoring and recalibrating: checked whole, and only then applied."""

from dataclasses import dataclass
from datetime import date
from logging import Logger

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.ingest.load import store_changes
from vol_assets.store import backlog
from vol_assets.store.archive import Archive
from vol_assets.store.backlog import Candidate


@dataclass(frozen=True)
class Correction:
    withdraw: frozenset[str] = frozenset()
    withdraw_reason: str = ""
    restore: frozenset[str] = frozenset()
    days: tuple[date, date] | None = None  # to recalibrate, both ends included
    tickers: frozenset[str] = frozenset()  # to recalibrate; all if empty

    def __bool__(self) -> bool:
        return bool(self.withdraw or self.restore or self.days)

    def faults(self, db: DuckDBPyConnection) -> list[str]:
        """Each part that can't be done, or would do nothing."""
        faults, withdrawn = [], backlog.is_withdrawn(db, self.withdraw | self.restore)
        for snapshot_id in sorted(self.withdraw | self.restore):
            if snapshot_id not in withdrawn:
                faults.append(f"No snapshot has the id {snapshot_id!r}: see the table snapshots")
            elif withdrawn[snapshot_id] == (snapshot_id in self.withdraw):
                state = "already withdrawn" if withdrawn[snapshot_id] else "not withdrawn"
                faults.append(f"Snapshot {snapshot_id} is {state}")
        if self.days:
            stored = backlog.snapshots_between(db, *self.days, also=self.restore)
            tickers = {ticker for id_, ticker in stored.items() if id_ not in self.withdraw}
            if not tickers:
                faults.append("No stored day lies in the range to recalibrate")
            elif absent := ", ".join(sorted(self.tickers - tickers)):
                faults.append(f"No stored day of {absent} lies in the range to recalibrate")
        return faults

    def apply(self, db: DuckDBPyConnection, archive: Archive, log: Logger) -> list[Candidate]:
        """Archive the withdrawals and restorals as one file. Returns the days to recalibrate."""
        rows = [(id_, True, self.withdraw_reason) for id_ in sorted(self.withdraw)]
        rows += [(id_, False, "") for id_ in sorted(self.restore)]
        if rows:
            changes = pd.DataFrame(rows, columns=["snapshot_id", "withdrawn", "reason"])
            store_changes(db, archive, "withdrawals", changes, log)
        return backlog.reopen(db, *self.days, sorted(self.tickers)) if self.days else []
