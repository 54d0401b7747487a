"""The checks on what comes in. A function's name is its check's, and so is its docstring."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from vol_assets.causes import Finding
from vol_assets.ingest.capture import RECENT, Capture
from vol_assets.ingest.rates import RateUpdate
from vol_assets.market.rates import MAX_AGE_DAYS
from vol_assets.runner import Outcome
from vol_assets.sources.files import printable
from vol_assets.store.archive import CHAINS, snapshot_id_in
from vol_assets.store.database import column, records, utc_now
from vol_assets.store.rates import STAND_IN

# Refused snapshots, days whose best is partial, and days that only a repeat claims. One is in
# view if it is near its ticker's latest day and was not captured long ago, or is among the ids $3.
# A thin name's is in view only on the latest day of all, unless $4 says that nothing is usable.
_FLAWS = """
    WITH best AS MATERIALIZED (FROM ranked_snapshots WHERE rank = 1), found AS (
        SELECT 'refused' AS kind, snapshot_id, refusal AS detail FROM snapshots
        ANTI JOIN set_aside USING (snapshot_id) WHERE refusal IS NOT NULL
        UNION ALL
        SELECT 'partial', snapshot_id, partial_because FROM best
        ANTI JOIN unmarkable USING (snapshot_id) WHERE is_partial
        UNION ALL
        SELECT 'repeat', r.snapshot_id,
               format('{} ({}, snapshot {})', o.trade_date, o.source, o.snapshot_id)
        FROM (FROM ranking ANTI JOIN best USING (ticker, trade_date)) r
        JOIN snapshots o ON o.snapshot_id = in_favour_of
        WHERE aside_because = 'repeat' AND r.snapshot_id NOT IN (FROM departed_snapshots)
    ), latest AS (SELECT ticker, max(trade_date) AS latest FROM snapshots GROUP BY ticker)
    SELECT trade_date, ticker, snapshot_id, kind, source, detail,
           kind <> 'repeat' AND thin.ticker IS NOT NULL AS is_thin
    FROM found JOIN snapshots USING (snapshot_id) JOIN latest USING (ticker)
    JOIN ticker_ranks USING (ticker) LEFT JOIN thin_days thin USING (ticker, trade_date)
    WHERE snapshot_id NOT IN (SELECT snapshot_id FROM withdrawals WHERE withdrawn) AND if(
        is_thin AND NOT $4, trade_date = (SELECT max(latest) FROM latest),
        trade_date >= latest - $1 AND captured_at >= $2 - $1
            OR snapshot_id IN (SELECT unnest($3::VARCHAR[]))
    ) ORDER BY trade_date DESC, ticker_rank, snapshot_id, kind
"""
_SUBJECT = "{ticker} on {trade_date} ({source}, snapshot {snapshot_id})"
_SENTENCES = {
    "refused": "{detail} (snapshot {snapshot_id} is kept, and gives no mark)",
    "partial": _SUBJECT + " is partial: {detail}. Its mark is flagged is_partial until the whole "
    "chain arrives, or you withdraw the snapshot",
    "repeat": _SUBJECT + " repeats the prices of {detail}, so it is that day's chain and gives no "
    "mark. Supply the day's own quotes. If these are, withdraw the earlier snapshot and restore "
    "this one",
}
_CONTRADICTED = """
    SELECT format('{} on {} ({}) states a spot of {:g}, but its quotes imply {:.6g}, which serves '
                  'instead', ticker, trade_date, source, stated_spot, implied_spot)
    FROM snapshots WHERE spot_is_contradicted AND implied_spot IS NOT NULL
     AND snapshot_id IN (SELECT unnest(?::VARCHAR[]))
    ORDER BY abs(ln(stated_spot / implied_spot)) DESC, snapshot_id
"""


@dataclass(frozen=True)
class Intake:
    """What came of a run's capture and load."""

    unread: list[str]
    flaws: Finding
    notes: list[str]
    causes: list[str]  # why nothing in the source is usable; empty if something is

    @classmethod
    def review(cls, db: DuckDBPyConnection, capture: Capture, load: Outcome) -> "Intake":
        names = (task["subject"] for task in load.done)
        new = {snapshot_id_in(name) for name in names if name.startswith(CHAINS)}
        unusable = column(db, "SELECT snapshot_id FROM snapshots WHERE refusal IS NOT NULL")
        is_useless = capture.snapshot_ids <= {*unusable}
        ids = list(new | capture.snapshot_ids if is_useless else new)
        flaws, thin, refused = list[str](), list[str](), []
        for flaw in records(db, _FLAWS, RECENT, utc_now(), ids, is_useless):
            sentence = printable(_SENTENCES[flaw["kind"]].format_map(flaw))
            if flaw["kind"] == "refused":
                if flaw["snapshot_id"] not in capture.snapshot_ids:
                    continue  # the source has moved on from it
                refused.append(sentence)
            (thin if flaw["is_thin"] else flaws).append(sentence)
        unread = load.errors + capture.unread
        notes = [*capture.notes, *map(printable, column(db, _CONTRADICTED, list(new)))]
        causes = refused + unread + capture.long_unread or ["The source holds no option chain"]
        return cls(unread, Finding(flaws, thin), notes, causes if is_useless else [])


def source_read(intake: Intake) -> list[str]:
    """Every file, or every ticker, could be read."""
    return intake.unread


def chain_quality(intake: Intake) -> Finding:
    """No chain is refused, no day's best is partial, and none repeats an earlier day's prices."""
    return intake.flaws


def closes_fetched(errors: list[str]) -> list[str]:
    """The vendor gave each ticker's closes."""
    return [f"{error}. The chain's own spot serves until they arrive" for error in errors]


def rate_is_current(update: RateUpdate) -> list[str]:
    """Every day has the rate that was published by its evening. Failing that, Yahoo's ^IRX or a
    rate up to ten days old serves, and past that the rate that the quotes imply, if they do."""
    problems = []
    for day in reversed(update.short()):
        rate, tickers = update.rates.on(day.trade_date), day.tickers
        names = ", ".join(tickers) if len(tickers) <= 3 else f"Each of {len(tickers):,} tickers"
        is_recent = day.trade_date >= update.days[-1].trade_date - RECENT
        if day.is_done and not is_recent:
            continue
        if rate is None:
            lack, cure = f"has no rate from the {MAX_AGE_DAYS} days before", "VOL_RATES gives one"
        elif update.rates.published[rate.rate_date].source == STAND_IN:
            lack, cure = f"takes Yahoo's {STAND_IN} of {rate.rate_date}", "FRED's rates arrive"
        else:
            lack = f"takes the stale rate of {rate.rate_date}"
            cure = "VOL_RATES gives the one that was due"
        problems.append(f"{names} on {day.trade_date} {lack}, and is fitted again when {cure}")
    return update.errors + problems
