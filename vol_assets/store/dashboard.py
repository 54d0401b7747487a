"""What the dashboard reads. Every result is bounded, or has one row for each ticker."""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa
from duckdb import DuckDBPyConnection

from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.store.database import Record, arrow, records
from vol_assets.store.surfaces import among

_FIT = [*PARAM_NAMES, *(f"{name}_se" for name in PARAM_NAMES), "rmse_bp", "unidentified", "engine"]
_FIT += ["active_bounds", "audit_gap_bp", "fallback_reason"]
# Some views rank all of history whatever is asked of them, so these queries go to the tables.
_HESTON_PP = "(FROM surface_fits WHERE stage = 'heston++')"
_MARKS = f"""
WITH marks AS (
    SELECT *, list_position($1, ticker) AS place,
           row_number() OVER (PARTITION BY ticker ORDER BY trade_date DESC) AS age
    FROM param_timeseries WHERE ticker IN $1 ORDER BY age, place LIMIT $2
), shares AS (  -- what one share has become by each split
    SELECT ticker, trade_date,
           product(split_ratio) OVER (PARTITION BY ticker ORDER BY trade_date) AS shares
    FROM spot_prices WHERE split_ratio <> 1 AND ticker IN (SELECT ticker FROM marks)
)
SELECT m.ticker, m.age, m.surface_id, m.snapshot_id, m.source, m.model_fingerprint, m.trade_date,
       {", ".join(f"m.{name}, pp.{name} AS pp_{name}" for name in _FIT)},
       m.n_quotes, m.spot, m.rate, m.realised_vol, m.realised_from_implied, m.regime,
       coalesce(s.shares, 1) AS shares, m.is_intraday, m.is_partial, m.rate_is_stale,
       m.prior, f.rmse_bp AS fair_rmse_bp, f.inside_spread AS fair_inside_spread,
       f.listed_inside, f.listed_contracts,
       near.atm_vol AS vol_30, near.risk_reversal_25 AS skew_30,
       near.variance_swap_vol AS swap_30, near.forward AS forward_30, far.atm_vol AS vol_365
FROM marks m
ASOF LEFT JOIN shares s ON s.ticker = m.ticker AND s.trade_date <= m.trade_date
LEFT JOIN fair_fits f USING (surface_id)
LEFT JOIN (FROM fair_metrics WHERE tenor_days = 30) near USING (surface_id)
LEFT JOIN (FROM fair_metrics WHERE tenor_days = 365) far USING (surface_id)
LEFT JOIN {_HESTON_PP} pp USING (surface_id)
ORDER BY place, m.trade_date
"""
_SURFACES = f"""
SELECT surface_id, dropped, rate_date, warnings, maturities, displacement, (
    SELECT list(
        {{'after': after_date::VARCHAR, 'expiry': by_expiry::VARCHAR, 'move': implied_move,
          'vol': vol, 'without': vol_without, 'earnings': is_earnings}}
        ORDER BY rank
    ) FROM fit_events e WHERE e.calibration_id = pp.calibration_id
) AS events
FROM surfaces LEFT JOIN {_HESTON_PP} pp USING (surface_id)
"""
# Each ticker's latest stored day, and the last one of the 30 before it that has a 30-day vol.
_NAMES = """
WITH latest AS (
    SELECT ticker, max(trade_date) AS latest FROM ranking
    WHERE NOT is_withdrawn AND aside_because IS NULL GROUP BY ticker
), points AS (
    SELECT ticker, trade_date, latest, is_partial, n_live, forward, atm_vol AS vol,
           risk_reversal_25 AS skew
    FROM ranked_snapshots JOIN latest USING (ticker) JOIN cleaned USING (snapshot_id)
    JOIN (SELECT snapshot_id, n_live FROM snapshots) USING (snapshot_id)
    LEFT JOIN (
        SELECT * EXCLUDE (ticker, trade_date) FROM fair_metrics WHERE tenor_days = 30
    ) USING (surface_id)
    WHERE trade_date >= latest - 30 QUALIFY rank = min(rank) OVER (PARTITION BY ticker, trade_date)
), old AS (
    SELECT DISTINCT ON (ticker) * FROM points WHERE trade_date < latest AND vol IS NOT NULL
    ORDER BY trade_date DESC
)
SELECT l.ticker, l.latest AS trade_date, now.n_live, now.forward, now.vol, now.skew,
       now.vol - old.vol AS vol_change, now.skew - old.skew AS skew_change,
       if(vol_change IS NULL, NULL, old.trade_date) AS previous_date,
       CASE WHEN thin.ticker IS NOT NULL THEN 'thin' WHEN now.ticker IS NULL THEN 'no surface'
            WHEN now.is_partial THEN 'partial' END AS note
FROM latest l JOIN ticker_ranks USING (ticker) LEFT JOIN old USING (ticker)
LEFT JOIN points now ON now.ticker = l.ticker AND now.trade_date = l.latest
LEFT JOIN thin_days thin ON thin.ticker = l.ticker AND thin.trade_date = l.latest
ORDER BY ticker_rank
"""
_FAILURES = """
SELECT count(*) OVER () AS total, ticker, trade_date, reason
FROM day_errors JOIN ticker_ranks USING (ticker)
LEFT JOIN (SELECT *, true AS is_thin FROM thin_days) USING (ticker, trade_date)
WHERE stage IN ('capture', 'surface', 'heston') AND NOT (is_settled AND is_thin IS true)
ORDER BY trade_date DESC, ticker_rank, reason LIMIT 20000
"""
_BOOK_DAYS, _DETAILED_BOOK_DAYS, _POSITIONS_A_DAY = 2500, 120, 500
_BOOK_TOTALS = f"""
FROM (FROM book_totals ORDER BY trade_date DESC LIMIT {_BOOK_DAYS}) ORDER BY trade_date
"""
# A row for each symbol held that day or the day before. Those with a problem, and then the
# largest, are the last to be left out.
_POSITIONS = f"""
WITH held AS (
    SELECT trade_date, symbol, min(line) AS line, count(*) AS lines, sum(quantity) AS quantity,
           max(price) AS price, max(implied_vol) AS implied_vol,
           sum(COLUMNS(['value', 'delta', 'gamma', 'vega', 'theta'])),
           max(problem) AS problem, max(note) AS note
    FROM book_values WHERE trade_date >= $1 GROUP BY trade_date, symbol
), earned AS (
    SELECT trade_date, symbol, max(previous_date) AS previous_date, sum(pnl) AS pnl,
           sum(unexplained_pnl) AS unexplained_pnl, max(problem) AS pnl_problem,
           max(note) AS pnl_note
    FROM book_pnl WHERE trade_date >= $1 GROUP BY trade_date, symbol
), kept AS (
    SELECT *, row_number() OVER (
        PARTITION BY trade_date
        ORDER BY coalesce(problem, pnl_problem) IS NULL, abs(value) DESC NULLS LAST, symbol
    ) AS place
    FROM held FULL JOIN earned USING (trade_date, symbol)
    QUALIFY place <= {_POSITIONS_A_DAY} ORDER BY trade_date DESC, place LIMIT $2
)
SELECT * EXCLUDE (line, place) FROM kept ORDER BY trade_date, line NULLS LAST, symbol
"""
# To the cent, since the order of a sum's terms must not make the page seem changed.
_SUMS = """
SELECT trade_date, {}, round(sum(pnl), 2) AS pnl
FROM {} WHERE trade_date >= ? GROUP BY ALL ORDER BY ALL
"""
_VEGA = """
SELECT trade_date, ticker, tenor, round(sum(vega), 2) AS vega
FROM book_values WHERE trade_date >= ? AND vega IS NOT NULL AND tenor IS NOT NULL GROUP BY ALL
ORDER BY trade_date DESC, ticker, tenor LIMIT ?
"""
# Whole days, so that the page can add them up. The latest is there whatever its size.
_EXOTICS = f"""
SELECT * EXCLUDE (spot, previous_date) FROM exotic_values
WINDOW newest AS (ORDER BY trade_date DESC)
QUALIFY dense_rank() OVER newest <= if(count(*) OVER newest <= ?, {_DETAILED_BOOK_DAYS}, 1)
ORDER BY trade_date, name
"""


def mark_counts(db: DuckDBPyConnection) -> dict[str, int]:
    return dict(db.execute("SELECT ticker, count(*) FROM param_timeseries GROUP BY ALL").fetchall())


def read_names(db: DuckDBPyConnection) -> pa.Table:
    """A row for each ticker, in the order of `ticker_ranks`."""
    return arrow(db, _NAMES)


def read_failures(db: DuckDBPyConnection) -> list[tuple[int, str, date, str]]:
    """The snapshots that should have given a mark, the newest and most liquid first.

    Each row has the number of them in all history, and a ticker, day and reason.
    """
    return db.execute(_FAILURES).fetchall()


def read_newest_marks(db: DuckDBPyConnection, tickers: Sequence[str], most: int) -> pa.Table:
    """Marks with their other fits and metrics, in the order of `tickers` and then by date.

    The tickers take turns to give `most` rows. `age` counts a ticker's marks back from 1.
    """
    return arrow(db, _MARKS, list(tickers), most)


def with_notes(db: DuckDBPyConnection, marks: list[Record]) -> list[Record]:
    """The marks, each with cleaning's counts and Heston++'s displacement and events."""
    if not marks:
        return []
    sql = f"{_SURFACES} WHERE {among([mark['surface_id'] for mark in marks])}"
    notes = {row["surface_id"]: row for row in records(db, sql)}
    return [mark | notes[mark["surface_id"]] for mark in marks]


def read_exotics(db: DuckDBPyConnection, most_positions: int) -> pa.Table:
    return arrow(db, _EXOTICS, most_positions)


def read_book_tables(db: DuckDBPyConnection, most_positions: int) -> dict[str, pa.Table] | None:
    """The book's daily totals, and its newest days' positions and risk. None with no book."""
    totals = arrow(db, _BOOK_TOTALS)
    if not len(totals):
        return None
    first = totals["trade_date"][max(len(totals) - _DETAILED_BOOK_DAYS, 0)].as_py()
    return {
        "totals": totals,
        "positions": arrow(db, _POSITIONS, first, most_positions),
        "scenarios": arrow(
            db, _SUMS.format("sticky, spot_shock, vol_shock", "book_scenarios"), first
        ),
        "shocks": arrow(db, _SUMS.format("shock, size", "book_shocks"), first),
        "vega": arrow(db, _VEGA, first, most_positions),
        "risk": arrow(db, "FROM book_risk WHERE trade_date >= ? ORDER BY ALL", first),
        "breaches": arrow(db, "FROM book_breaches ORDER BY level"),
    }
