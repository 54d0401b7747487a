"""Withdrawing, restoring and recalibrating: checked whole, and only then applied."""

from dataclasses import dataclass, replace
from datetime import date

import pandas as pd
from duckdb import DuckDBPyConnection

from vol_assets.ingest.load import store_changes
from vol_assets.pipeline.choices import Choice
from vol_assets.runner import Runner
from vol_assets.store.database import registered

# The snapshots that could give a mark once the correction is made, and that it makes again.
_REOPENED = """
    SELECT snapshot_id, ticker FROM ranking
    WHERE (snapshot_id IN (SELECT snapshot_id FROM ranked_snapshots) OR snapshot_id IN $restore)
      AND snapshot_id NOT IN $withdraw
      AND (
        trade_date BETWEEN $first AND $last AND (len($tickers) = 0 OR ticker IN $tickers)
        OR (ticker, trade_date) IN (
            SELECT (ticker, trade_date) FROM ranking WHERE snapshot_id IN $named
        )
      )
"""
_REOPEN = """
    UPDATE work SET is_settled = false, error = NULL, asked = settings FROM reopened
    WHERE stage = 'surface' AND subject = snapshot_id
"""


@dataclass(frozen=True)
class Correction:
    withdraw: frozenset[str] = frozenset()
    withdraw_reason: str = ""
    restore: frozenset[str] = frozenset()
    days: tuple[date, date] | None = None  # to recalibrate, both ends included
    tickers: frozenset[str] = frozenset()  # to recalibrate; all if empty

    def __bool__(self) -> bool:
        return bool(self.withdraw or self.restore or self.days)

    def faults(self, db: DuckDBPyConnection, *, resumed: bool = False) -> list[str]:
        """Each part that can't be done, or would do nothing. A `resumed` one may be part done."""
        named = sorted(self.withdraw | self.restore)
        sql = """
            SELECT snapshot_id, is_withdrawn, aside_because = 'repeat' FROM ranking
            WHERE snapshot_id IN (SELECT unnest(?::VARCHAR[]))
        """
        is_out = {id_: any(why) for id_, *why in db.execute(sql, [named]).fetchall()}
        faults = []
        for snapshot_id in named:
            if snapshot_id not in is_out:
                faults.append(f"No snapshot has the id {snapshot_id!r}: see the table snapshots")
            elif is_out[snapshot_id] == (snapshot_id in self.withdraw) and not resumed:
                state = "already withdrawn" if is_out[snapshot_id] else "not withdrawn"
                faults.append(f"Snapshot {snapshot_id} is {state}")
        if self.days:
            tickers = set(replace(self, tickers=frozenset()).reopened(db, Choice()).values())
            if not tickers:
                faults.append("No stored day lies in the range to recalibrate")
            elif absent := ", ".join(sorted(self.tickers - tickers)):
                faults.append(f"No stored day of {absent} lies in the range to recalibrate")
        return faults

    def reopened(self, db: DuckDBPyConnection, choice: Choice) -> dict[str, str]:
        """The ticker of each snapshot to clean and fit again.

        They are those of the range to recalibrate and, where the run has settings of its own, those
        of each day that has a snapshot withdrawn or restored.
        """
        first, last = self.days or (None, None)
        named = self.withdraw | self.restore if choice.cleaning or choice.fit else ()
        sets = {"withdraw": self.withdraw, "restore": self.restore, "tickers": self.tickers}
        lists = {name: sorted(ids) for name, ids in (sets | {"named": named}).items()}
        return dict(db.execute(_REOPENED, {"first": first, "last": last, **lists}).fetchall())

    def apply(self, runner: Runner, choice: Choice) -> None:
        """Archive the withdrawals and restorals as one file, and make the reopened snapshots due.

        What was asked for is then stored, so any later run can finish the correction.
        """
        reopened = [
            {"snapshot_id": id_, "settings": list(choice.for_day(ticker))}
            for id_, ticker in self.reopened(runner.db, choice).items()
        ]
        if reopened:
            with registered(runner.db, reopened=reopened):
                runner.db.execute(_REOPEN)
        rows = [(id_, True, self.withdraw_reason) for id_ in self.withdraw]
        if rows := rows + [(id_, False, "") for id_ in self.restore]:
            changes = pd.DataFrame(rows, columns=["snapshot_id", "withdrawn", "reason"])
            store_changes(runner, "withdrawals", changes)
