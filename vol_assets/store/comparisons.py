"""The queries behind comparing a snapshot with those of its ticker's other days."""

from collections.abc import Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.store.database import insert
from vol_assets.store.records import DayRecord

Pair = tuple[DayRecord, DayRecord]  # the earlier day first

_RELEVANT_FILES = """
    SELECT count(*) FROM raw_files
    WHERE split_part(name, '/', 1) IN ('chains', 'replacements', 'withdrawals')
"""


def are_current(db: DuckDBPyConnection) -> bool:
    sql = f"""
        SELECT coalesce(max(count), 0) = ({_RELEVANT_FILES})
           AND NOT EXISTS (FROM snapshot_facts WHERE NOT compared)
        FROM compared_files
    """
    return db.execute(sql).fetchall()[0][0]


def mark_current(db: DuckDBPyConnection) -> None:
    db.execute(f"""
        DELETE FROM compared_files;
        INSERT INTO compared_files {_RELEVANT_FILES};
        UPDATE snapshot_facts SET compared = true WHERE NOT compared;
    """)


def alike_in_sample(db: DuckDBPyConnection) -> list[Pair]:
    """Snapshots of two days, one of them new, whose samples mostly agree where they overlap.

    The high half of a sample's number stands for a contract, and the low half for its prices.
    """
    sql = """
        WITH sampled AS MATERIALIZED (
            SELECT snapshot_id, ticker, trade_date, compared, price_sample
            FROM snapshot_facts JOIN snapshots USING (snapshot_id)
            WHERE ticker IN (
                SELECT ticker FROM snapshot_facts JOIN snapshots USING (snapshot_id)
                WHERE NOT compared
            )
        ), quotes AS NOT MATERIALIZED (
            SELECT hash(snapshot_id) AS id, hash(ticker, unnest(price_sample)) AS quote,
                   trade_date, compared
            FROM sampled
        ), matched AS (
            SELECT new.id AS new_id, other.id AS other_id, count(*) AS matches
            FROM quotes other JOIN (FROM quotes WHERE NOT compared) new USING (quote)
            WHERE other.trade_date < new.trade_date
               OR other.trade_date > new.trade_date AND other.compared
            GROUP BY ALL HAVING matches >= 3
        )
        SELECT a.ticker, a.snapshot_id, a.trade_date, b.snapshot_id, b.trade_date
        FROM matched
        JOIN sampled a ON hash(a.snapshot_id) = new_id
        JOIN sampled b ON hash(b.snapshot_id) = other_id
        WHERE matches >= 0.8 * len(list_intersect(
            [n >> 32 FOR n IN a.price_sample], [n >> 32 FOR n IN b.price_sample]
        ))
        ORDER BY ALL
    """
    return [_pair(row) for row in db.execute(sql).fetchall()]


def add_same_prices(db: DuckDBPyConnection, pairs: Sequence[Pair]) -> None:
    rows = [
        {"snapshot_id": b.snapshot_id, "original_id": a.snapshot_id, "original_date": a.trade_date}
        for a, b in pairs
    ]
    if rows:
        insert(db, "same_prices", pa.Table.from_pylist(rows))


def refresh_usual_sizes(db: DuckDBPyConnection) -> None:
    """The size of a ticker's chains over the two weeks before each day, or else after it.

    Once five more days have come, the smaller of the two counts: a fall that lasts is real.
    """

    def usual(size: str) -> str:
        before, after = (f"median({size}) OVER {side}" for side in ("earlier", "later"))
        return f"if(count(*) OVER later < 5, coalesce({before}, {after}), least({before}, {after}))"

    by_day = "PARTITION BY ticker ORDER BY trade_date RANGE BETWEEN"
    db.execute(f"""
        DELETE FROM usual_sizes;
        INSERT INTO usual_sizes
        WITH days AS (
            SELECT r.ticker, r.trade_date, n_live, reach_days FROM ranked_snapshots r
            JOIN snapshots USING (snapshot_id) JOIN snapshot_facts USING (snapshot_id)
            WHERE rank = 1
        )
        SELECT ticker, trade_date, {usual("n_live")}, {usual("reach_days")} FROM days
        WINDOW earlier AS ({by_day} INTERVAL 14 DAYS PRECEDING AND INTERVAL 1 DAY PRECEDING),
               later AS ({by_day} INTERVAL 1 DAY FOLLOWING AND INTERVAL 14 DAYS FOLLOWING)
    """)


def spot_jumps(db: DuckDBPyConnection, factor: float) -> dict[tuple[str, str], tuple[Pair, float]]:
    """By their ids, the successive snapshots whose spots differ by more than a factor.

    With each pair comes the earlier spot over the later.
    """
    sql = """
        SELECT ticker, lag(snapshot_id) OVER days, lag(trade_date) OVER days, snapshot_id,
               trade_date, lag(spot) OVER days / spot AS fall
        FROM chain_spots WINDOW days AS (PARTITION BY ticker ORDER BY trade_date)
        QUALIFY abs(ln(fall)) > ln(?) ORDER BY ticker, trade_date
    """
    rows = db.execute(sql, [factor]).fetchall()
    return {(row[1], row[3]): (_pair(row), row[5]) for row in rows}


def examined_jumps(db: DuckDBPyConnection) -> dict[tuple[str, str], float | None]:
    rows = db.execute("SELECT previous_id, snapshot_id, split_ratio FROM splits").fetchall()
    return {(previous, snapshot): ratio for previous, snapshot, ratio in rows}


def replace_splits(db: DuckDBPyConnection, ratios: dict[tuple[str, str], float | None]) -> None:
    db.execute("DELETE FROM splits")
    rows = [{"previous_id": a, "snapshot_id": b, "split_ratio": r} for (a, b), r in ratios.items()]
    if rows:
        insert(db, "splits", pa.Table.from_pylist(rows))


def _pair(row: tuple) -> Pair:
    """From a ticker, and then an id and a day for each snapshot."""
    a, b = (DayRecord(ticker=row[0], snapshot_id=row[i], trade_date=row[i + 1]) for i in (1, 3))
    return (a, b) if a.trade_date < b.trade_date else (b, a)
