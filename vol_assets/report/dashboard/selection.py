"""What goes into the page. Its size and the time to read it are bounded, whatever the history."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection
from pydantic import BaseModel, ConfigDict, Field

from vol_assets.fair.surface import FairSurface
from vol_assets.store import dashboard
from vol_assets.store.database import Record
from vol_assets.store.fair import read_fair_surfaces
from vol_assets.store.marks import marked_tickers
from vol_assets.store.surfaces import read_quotes

_LEAST_DAY_COST = 1000  # quotes; a thin day still brings its expiries, densities and drop counts


class Limits(BaseModel):
    """How much the page holds. Tickers take turns, each from its newest day backwards."""

    model_config = ConfigDict(frozen=True)

    max_tickers: int = Field(
        default=100,
        ge=1,
        description="Most tickers with a history: the book's, then the most liquid.",
    )
    max_marks: int = Field(
        default=12_000,
        ge=1,
        description="Most marks in the parameter histories, over all tickers. 250 bytes each.",
    )
    max_quotes: int = Field(
        default=250_000,
        ge=0,
        description="Most quotes behind the smiles and heatmaps, over all days. 24 bytes each.",
    )
    max_positions: int = Field(
        default=10_000,
        ge=0,
        description="Most rows of the book's positions, over all days. 150 bytes each.",
    )


@dataclass(frozen=True)
class Selection:
    """The marks that the page holds. They are quick to read, as they come without quotes."""

    stored_marks: dict[str, int]  # by ticker, for all of them, in the order of the page's list
    marks: pa.Table  # by ticker, in that order, and then by date
    quoted: list[Record]  # the marks that bring their quotes, each with its surface's notes


@dataclass(frozen=True)
class QuotedDay:
    mark: Record
    quotes: pa.Table
    fair: FairSurface | None


def select(db: DuckDBPyConnection, limits: Limits) -> Selection:
    counts, tickers = dashboard.mark_counts(db), marked_tickers(db)
    marks = dashboard.read_newest_marks(db, tickers[: limits.max_tickers], limits.max_marks)
    turns = np.argsort(marks["age"].to_numpy(), kind="stable")
    cost = np.maximum(marks["n_quotes"].to_numpy(), _LEAST_DAY_COST)
    turns = turns[cost[turns] <= limits.max_quotes]  # one huge day doesn't shut out the rest
    quoted = marks.take(turns[cost[turns].cumsum() <= limits.max_quotes])
    return Selection(
        stored_marks={ticker: counts[ticker] for ticker in tickers},
        marks=marks,
        quoted=dashboard.with_notes(db, quoted.drop_columns("age").to_pylist()),
    )


def read_days(db: DuckDBPyConnection, marks: list[Record]) -> list[QuotedDay]:
    """The quotes and fair surfaces behind some of `Selection.quoted`."""
    if not (ids := [mark["surface_id"] for mark in marks]):
        return []
    quotes, fair = read_quotes(db, ids), read_fair_surfaces(db, ids)
    return list(map(QuotedDay, marks, quotes, map(fair.get, ids)))
