"""Comparing each ticker's snapshots, and ranking each day's by `store/schema/ranking.sql`."""

from itertools import groupby

from duckdb import DuckDBPyConnection

from vol_assets.ingest.repeats import quote_hashes, same_prices
from vol_assets.ingest.splits import LEAST_JUMP, Adjustment, compare_strikes
from vol_assets.runner import Runner, Stage, Task
from vol_assets.store.database import insert, records, registered
from vol_assets.store.schema import RANKING
from vol_assets.store.snapshots import read_snapshots

# Snapshots of two days, one of them new, whose samples mostly agree where they overlap. The high
# half of a sample's number stands for a contract, and the low half for its prices.
_ALIKE = """
    WITH sampled AS MATERIALIZED (
        SELECT snapshot_id, ticker, trade_date, price_sample, snapshot_id IN (FROM fresh) AS is_new
        FROM snapshots QUALIFY bool_or(is_new) OVER (PARTITION BY ticker)
    ), quotes AS NOT MATERIALIZED (
        SELECT hash(snapshot_id) AS id, hash(ticker, unnest(price_sample)) AS quote,
               trade_date, is_new
        FROM sampled
    ), matched AS (
        SELECT new.id AS new_id, other.id AS other_id, count(*) AS matches
        FROM quotes other JOIN (FROM quotes WHERE is_new) new USING (quote)
        WHERE other.trade_date < new.trade_date
           OR other.trade_date > new.trade_date AND NOT other.is_new
        GROUP BY ALL HAVING matches >= 3
    )
    SELECT a.ticker, if(a.trade_date > b.trade_date, a.snapshot_id, b.snapshot_id) AS snapshot_id,
           if(a.trade_date < b.trade_date, a.snapshot_id, b.snapshot_id) AS original_id,
           least(a.trade_date, b.trade_date) AS original_date
    FROM matched JOIN sampled a ON hash(a.snapshot_id) = new_id
    JOIN sampled b ON hash(b.snapshot_id) = other_id
    WHERE matches >= 0.8 * len(list_intersect(
        [n >> 32 FOR n IN a.price_sample], [n >> 32 FOR n IN b.price_sample]
    ))
    ORDER BY ALL
"""
# Snapshots whose spot has jumped since the last whole one, or has fallen while most contracts gave
# way to others, with what is known of each pair. A thin day's jump counts unless the next whole day
# takes it back. Until a ticker has a whole day, each thin one stands for one.
_JUMPS = """
    WITH whole AS MATERIALIZED (
        SELECT snapshot_id, c.ticker, c.trade_date, spot, [n >> 32 FOR n IN price_sample] AS sample
        FROM chain_spots c JOIN snapshots USING (snapshot_id)
    ), days AS (
        FROM whole UNION ALL
        SELECT snapshot_id, ticker, trade_date, coalesce(implied_spot, stated_spot), NULL
        FROM ranked_snapshots ANTI JOIN whole USING (ticker, trade_date) WHERE rank = 1
    ), bases AS (
        FROM days WHERE spot IS NOT NULL
        QUALIFY sample IS NOT NULL
            OR count(sample) OVER (PARTITION BY ticker ORDER BY trade_date) = 0
    ), pairs AS (
        SELECT d.snapshot_id, w.snapshot_id AS previous_id, d.spot, w.spot / d.spot AS fall,
               abs(ln(fall)) > ln(?) OR fall > 1 AND d.trade_date - w.trade_date < 7 AND coalesce(
                   len(list_intersect(d.sample, w.sample)) < 0.3 * len(w.sample), false
               ) AS is_odd
        FROM days d ASOF JOIN bases w ON d.ticker = w.ticker AND d.trade_date > w.trade_date
        QUALIFY is_odd AND bool_or(is_odd) FILTER (d.sample IS NOT NULL)
            OVER (PARTITION BY previous_id) IS NOT false
    )
    SELECT snapshot_id, previous_id, spot, pairs.fall, split_ratio, lowered, is_adjusted
    FROM pairs LEFT JOIN splits USING (snapshot_id, previous_id) ORDER BY ALL
"""


def _find_repeats(db: DuckDBPyConnection, tasks: list[Task], _: object) -> None:
    with registered(db, fresh=[{"id": task["subject"]} for task in tasks]):
        alike = records(db, _ALIKE)
    for _, group in groupby(alike, lambda pair: pair.pop("ticker")):
        pairs = list(group)
        ids = list({pair[end] for pair in pairs for end in ("snapshot_id", "original_id")})
        hashes = {s.row["snapshot_id"]: quote_hashes(s.to_chain()) for s in read_snapshots(db, ids)}
        same = [p for p in pairs if same_prices(hashes[p["original_id"]], hashes[p["snapshot_id"]])]
        insert(db, "same_prices", same)


def _rank(db: DuckDBPyConnection, *_: object) -> None:
    db.execute(RANKING)
    jumps = records(db, _JUMPS, LEAST_JUMP)
    new = [jump for jump in jumps if jump["is_adjusted"] is None]
    ids = [jump[end] for jump in new for end in ("previous_id", "snapshot_id")]
    chains = (snapshot.to_chain() for snapshot in read_snapshots(db, ids))
    for jump in new:
        jump |= compare_strikes(next(chains), next(chains), jump["fall"], jump["spot"])._asdict()
    db.execute("DELETE FROM splits")
    names = "snapshot_id", "previous_id", "fall", *Adjustment._fields
    insert(db, "splits", [{name: jump[name] for name in names} for jump in jumps])


_REPEATS = Stage(
    "repeats",
    "SELECT snapshot_id AS subject, '' AS key FROM snapshots WHERE price_sample IS NOT NULL",
    _find_repeats,
)
_RANKING = Stage(
    "ranking",
    """
    SELECT 'all' AS subject, count(*)::VARCHAR AS key FROM work
    WHERE stage = 'load' AND error IS NULL AND key = ''
      AND split_part(subject, '/', 1) IN ('chains', 'replacements', 'withdrawals')
    """,
    _rank,
)


def rank_snapshots(runner: Runner) -> None:
    """Find the repeats among new snapshots. Then, if anything is new, rank and find splits."""
    runner.run(_REPEATS)
    runner.run(_RANKING)
