"""The page's data, as plain values for JSON. js/ui/marks.js reads it back."""

import base64
import json
import math
from dataclasses import asdict
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from vol_assets.market.calendar import session_close, trading_days
from vol_assets.market.demo import simulate_market
from vol_assets.pricing.params import PARAM_NAMES
from vol_assets.report.dashboard.selection import Selection
from vol_assets.report.page import THEME
from vol_assets.settings import DEMO
from vol_assets.surrogate.domain import Z_HIGH, Z_LOW
from vol_assets.surrogate.weights import Weights

_NUMBERS = [
    *PARAM_NAMES,
    *(f"{name}_se" for name in PARAM_NAMES),
    *("rmse_bp", "realised_vol", "spot", "rate", "audit_gap_bp"),
]
_WHOLE = ["n_quotes", "is_intraday", "is_partial", "rate_is_stale"]
_WORDS = ["trade_date", "engine", "regime", "active_bounds", "unidentified", "fallback_reason"]
_QUOTE_COLUMNS = ["log_moneyness", "implied_vol", "bid_vol", "ask_vol"]
_LONGEST_TEXT = 500


def page_content(selection: Selection, weights: Weights) -> dict[str, Any]:
    details = _details(selection)
    shown = dict(list(selection.marks.sort_values("trade_date").groupby("ticker")))
    return {
        "built_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "theme": THEME,
        "weights": weights.model_dump(mode="json", include={"fingerprint", "domain", "layers"}),
        "strike_range": [Z_LOW, Z_HIGH],
        "tickers": [
            _ticker(name, shown[name], stored, details)
            for name, stored in selection.stored_marks.items()
            if name in shown
        ],
        "stored_tickers": len(selection.stored_marks),
        "failures": [[name, str(day), _text(why)] for name, day, why in selection.failures],
        "stored_failures": selection.stored_failures,
        "regimes": [{**asdict(day.params), "regime": day.regime} for day in simulate_market()],
    }


def _ticker(name: str, marks: pd.DataFrame, stored: int, details: dict[int, dict]) -> dict:
    columns = {
        **{column: [_number(x) for x in marks[column].astype(float)] for column in _NUMBERS},
        **{column: marks[column].astype(int).tolist() for column in _WHOLE},
        **{column: [_text(x) for x in marks[column].tolist()] for column in _WORDS},
        "synthetic": (marks["source"] == DEMO).astype(int).tolist(),
        "detail": [details.get(key) for key in marks["surface_id"].tolist()],
    }
    due = _next_close(marks["trade_date"].iloc[-1])
    return {"name": name, "stored_marks": stored, "next_close": due.isoformat(), "marks": columns}


def _details(selection: Selection) -> dict[int, dict]:
    """By surface: what only the days that bring their quotes have."""
    quotes = selection.quotes
    surface, maturity = quotes["surface_id"].to_numpy(), quotes["maturity"].to_numpy()
    starts = np.flatnonzero(np.diff(surface, prepend=-1) | (np.diff(maturity, prepend=-1) != 0))
    values = np.array([quotes[column].to_numpy() for column in _QUOTE_COLUMNS], dtype="<f4")
    details = {
        day.surface_id: {
            "dropped": json.loads(day.dropped),
            "rate_date": str(day.rate_date),
            "source": _text(day.source),
            "model": day.model_fingerprint,
            "smiles": [],
        }
        for day in selection.surfaces.merge(selection.marks, on="surface_id").itertuples()
    }
    smiles = np.split(values, starts[1:], axis=1)
    for first, smile in zip(quotes.take(starts).to_pylist(), smiles, strict=False):
        details[first["surface_id"]]["smiles"].append(
            {
                "expiry": str(first["expiry"]),
                "root": _text(first["root"]),
                "maturity": first["maturity"],
                "forward": _number(first["forward"]),
                "quotes": base64.b64encode(smile.tobytes()).decode(),
            }
        )
    return details


def _next_close(day: date) -> datetime:
    """From this moment a mark of `day` is behind the market."""
    return session_close(trading_days(day + timedelta(1), day + timedelta(14))[0])


def _number(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None


def _text(value: object) -> str:
    text = "" if pd.isna(value) else str(value)
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}…{text[-half:]}"
