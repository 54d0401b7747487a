"""Comparing snapshots with their ticker's other days, whatever the order in which they came."""

from collections.abc import Iterator, Sequence

from duckdb import DuckDBPyConnection

from vol_assets.daily.repeats import quote_hashes, same_prices
from vol_assets.daily.splits import LEAST_JUMP, split_ratio
from vol_assets.market.chain import Chain
from vol_assets.store import comparisons
from vol_assets.store.comparisons import Pair
from vol_assets.store.database import transaction
from vol_assets.store.snapshots import read_snapshots


def compare_snapshots(db: DuckDBPyConnection) -> None:
    """Find repeats of earlier days, the usual size of each day's chain, and splits."""
    if comparisons.are_current(db):
        return
    alike = comparisons.alike_in_sample(db)
    repeats = [
        pair
        for pair, chains in zip(alike, _chains(db, alike), strict=True)
        if same_prices(*map(quote_hashes, chains))
    ]
    with transaction(db):
        comparisons.add_same_prices(db, repeats)
        comparisons.refresh_usual_sizes(db)
        _refresh_splits(db)
        comparisons.mark_current(db)


def _refresh_splits(db: DuckDBPyConnection) -> None:
    jumps, ratios = comparisons.spot_jumps(db, LEAST_JUMP), comparisons.examined_jumps(db)
    new = [ids for ids in jumps if ids not in ratios]
    for ids, chains in zip(new, _chains(db, [jumps[ids][0] for ids in new]), strict=True):
        ratios[ids] = split_ratio(*chains, fall=jumps[ids][1])
    comparisons.replace_splits(db, {ids: ratios[ids] for ids in jumps})


def _chains(db: DuckDBPyConnection, pairs: Sequence[Pair]) -> Iterator[tuple[Chain, Chain]]:
    chains = read_snapshots(db, [day for pair in pairs for day in pair])
    return zip(chains, chains, strict=True)
