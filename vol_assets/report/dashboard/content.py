"""The page's data, as plain values for JSON. js/ui/marks.js reads it back."""

import json
from dataclasses import asdict
from datetime import date, datetime
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from vol_assets.causes import digest
from vol_assets.market.calendar import next_trading_day, session_close
from vol_assets.market.demo import simulate_market
from vol_assets.report.dashboard.packing import pack_table, shorten
from vol_assets.report.dashboard.selection import Limits, QuotedDay, Selection
from vol_assets.report.dashboard.smiles import packed_smiles
from vol_assets.report.page import THEME
from vol_assets.settings import DEMO
from vol_assets.store.dashboard import read_book_tables, read_exotics, read_failures, read_names
from vol_assets.store.database import column
from vol_assets.surrogate.domain import Z_HIGH, Z_LOW
from vol_assets.surrogate.weights import Weights

_NOT_SHOWN = ["ticker", "age", "surface_id", "snapshot_id", "source", "model_fingerprint"]
_LISTED_PROBLEMS = 20


def stored_content(db: DuckDBPyConnection, selection: Selection, limits: Limits) -> dict[str, Any]:
    """The part that is only copied from the tables."""
    failures, unread = read_failures(db), column(db, "FROM unread_sources ORDER BY ALL")
    book = read_book_tables(db, limits.max_positions)
    total, *latest = failures[0][:3] if failures else [0]
    return {
        "tickers": _tickers(selection),
        "marks": pack_table(selection.marks.drop_columns(_NOT_SHOWN)),
        "stored_tickers": len(selection.stored_marks),
        "names": pack_table(read_names(db)),
        "failures": {
            "total": total,
            "listed": _listed([reason for *_, reason in failures]),
            "latest": [shorten(str(part)) for part in latest],
        },
        "unread": {"total": len(unread), "listed": _listed(unread)},
        "book": book and {name: pack_table(table, "f8") for name, table in book.items()},
        "exotics": pack_table(read_exotics(db, limits.max_positions), "f8"),
    }


def derived_content(selection: Selection, weights: Weights) -> dict[str, Any]:
    """The part that follows from the latest days and the network."""
    marks = selection.marks
    latest = marks.filter(marks["age"].to_numpy() == 1).select(["ticker", "trade_date"]).to_pylist()
    return {
        "theme": THEME,
        "weights": weights.model_dump(mode="json", include={"fingerprint", "domain", "layers"}),
        "strike_range": [Z_LOW, Z_HIGH],
        "next_close": {m["ticker"]: _next_close(m["trade_date"]).isoformat() for m in latest},
        "regimes": [{**asdict(day.params), "regime": day.regime} for day in simulate_market()],
    }


def _tickers(selection: Selection) -> list[dict[str, Any]]:
    """Each ticker's span of rows in the marks."""
    marks = selection.marks
    ends = (np.flatnonzero(marks["age"].to_numpy() == 1) + 1).tolist()
    return [
        {
            "name": (name := marks["ticker"][start].as_py()),
            "rows": [start, end],
            "stored_marks": selection.stored_marks[name],
            "synthetic": marks["source"][end - 1].as_py() == DEMO,
        }
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _listed(reasons: list[str]) -> list[str]:
    return [shorten(line) for line in digest(reasons, _LISTED_PROBLEMS)]


def day_content(day: QuotedDay) -> dict[str, Any]:
    """What only a day that brings its quotes has."""
    mark = day.mark
    return {
        "dropped": json.loads(mark["dropped"]),
        "rate_date": str(mark["rate_date"]),
        "source": shorten(mark["source"]),
        "model": mark["model_fingerprint"],
        "warnings": [shorten(warning) for warning in mark["warnings"] or ()],
        "events": mark["events"] or [],
        **packed_smiles(day),
    }


def _next_close(day: date) -> datetime:
    """From this moment a mark of `day` is behind the market."""
    return session_close(next_trading_day(day))
