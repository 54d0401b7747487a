"""Comparing snapshots with their ticker's other days, whatever the order in which they came."""

from collections.abc import Iterator
from itertools import groupby

from duckdb import DuckDBPyConnection

from vol_assets.ingest.repeats import quote_hashes, same_prices
from vol_assets.ingest.splits import LEAST_JUMP, split_ratio
from vol_assets.store import comparisons
from vol_assets.store.comparisons import Pair
from vol_assets.store.database import transaction
from vol_assets.store.snapshots import read_snapshots


def compare_snapshots(db: DuckDBPyConnection) -> None:
    """Find repeats of earlier days, the usual size of each day's chain, and splits."""
    if comparisons.are_current(db):
        return
    repeats = list(_repeats(db))
    with transaction(db):
        comparisons.add_same_prices(db, repeats)
        comparisons.refresh_usual_sizes(db)
        _refresh_splits(db)
        comparisons.mark_current(db)


def _repeats(db: DuckDBPyConnection) -> Iterator[Pair]:
    for _, group in groupby(comparisons.alike_in_sample(db), lambda pair: pair[0].ticker):
        pairs = list(group)
        days = {day.snapshot_id: day for pair in pairs for day in pair}
        hashes = dict(zip(days, map(quote_hashes, read_snapshots(db, days.values())), strict=True))
        for one, other in pairs:
            if same_prices(hashes[one.snapshot_id], hashes[other.snapshot_id]):
                yield one, other


def _refresh_splits(db: DuckDBPyConnection) -> None:
    jumps, ratios = comparisons.spot_jumps(db, LEAST_JUMP), comparisons.examined_jumps(db)
    new = {ids: jump for ids, jump in jumps.items() if ids not in ratios}
    chains = read_snapshots(db, [day for pair, _ in new.values() for day in pair])
    for ids, (_, fall) in new.items():
        ratios[ids] = split_ratio(next(chains), next(chains), fall)
    comparisons.replace_splits(db, {ids: ratios[ids] for ids in jumps})
