"""What goes into the page. Its size and the time to read it are bounded, whatever the history."""

from dataclasses import dataclass
from datetime import date

import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection
from pydantic import BaseModel, ConfigDict, Field

from vol_assets.store import backlog
from vol_assets.store.database import query
from vol_assets.store.marks import marked_tickers

_LISTED_FAILURES = 20
_LEAST_DAY_COST = 500  # quotes; a thin day still brings its expiries and drop counts


class Limits(BaseModel):
    """How much the page holds. Tickers take turns, each from its newest day backwards."""

    model_config = ConfigDict(frozen=True)

    max_tickers: int = Field(
        default=100, ge=1, description="Most tickers shown, the most recently marked first."
    )
    max_marks: int = Field(
        default=12_000,
        ge=1,
        description="Most marks in the parameter histories, over all tickers. 200 bytes each.",
    )
    max_quotes: int = Field(
        default=250_000,
        ge=0,
        description="Most quotes behind the smiles and heatmaps, over all days. 22 bytes each.",
    )


@dataclass(frozen=True)
class Selection:
    stored_marks: dict[str, int]  # by ticker, for all of them, in the order of the page's list
    marks: pd.DataFrame  # rows of param_timeseries, in the order in which tickers took turns
    surfaces: pd.DataFrame  # surface_id, dropped and rate_date, of the days that bring quotes
    quotes: pa.Table  # of those surfaces, by surface, maturity and strike
    failures: list[tuple[str, date, str]]  # ticker, day and reason, the newest first
    stored_failures: int


_MARKS = """
SELECT * FROM param_timeseries WHERE ticker IN $1
ORDER BY row_number() OVER (PARTITION BY ticker ORDER BY trade_date DESC), list_position($1, ticker)
LIMIT $2
"""
_QUOTES = """
SELECT surface_id, maturity, expiry, root, forward, log_moneyness, implied_vol, bid_vol, ask_vol
FROM surface_quotes WHERE surface_id IN ? ORDER BY surface_id, maturity, log_moneyness
"""


def select(db: DuckDBPyConnection, limits: Limits) -> Selection:
    counts = dict(db.sql("SELECT ticker, count(*) FROM param_timeseries GROUP BY ALL").fetchall())
    tickers = marked_tickers(db)
    marks = query(db, _MARKS, tickers[: limits.max_tickers], limits.max_marks)
    cost = marks["n_quotes"].clip(lower=_LEAST_DAY_COST)
    affordable = cost[cost <= limits.max_quotes]  # so that one huge day doesn't shut out the rest
    ids = marks["surface_id"][affordable.index[affordable.cumsum() <= limits.max_quotes]].tolist()
    surfaces = "SELECT surface_id, dropped, rate_date FROM surfaces WHERE surface_id IN ?"
    failures = backlog.failed_days(db)
    return Selection(
        stored_marks={ticker: counts[ticker] for ticker in tickers},
        marks=marks,
        surfaces=query(db, surfaces, ids),
        quotes=db.sql(_QUOTES, params=[ids]).to_arrow_table(),
        failures=failures[::-1][:_LISTED_FAILURES],
        stored_failures=len(failures),
    )
