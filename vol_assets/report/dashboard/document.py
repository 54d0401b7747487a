"""Putting the page together, and writing it."""

import base64
import json
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from filelock import FileLock
from plotly.offline import get_plotlyjs

from vol_assets.atomic import atomic_path
from vol_assets.report import page
from vol_assets.report.dashboard.content import page_content
from vol_assets.report.dashboard.selection import Limits, select
from vol_assets.store.database import Database
from vol_assets.surrogate.weights import Weights

DASHBOARD_FILE = "dashboard.html"

_SOURCES = files(__package__)
_PALETTE = (
    *("BACKGROUND", "PANEL", "GRID", "TEXT", "MUTED"),
    *("BLUE", "ORANGE", "GREEN", "PINK", "YELLOW", "VIOLET"),
)


@dataclass(frozen=True)
class Written:
    """The page, what it holds, and what it leaves out."""

    path: Path
    megabytes: float
    tickers: int
    tickers_left_out: int
    marks: int
    marks_left_out: int
    days_with_quotes: int
    quotes: int


def write_dashboard(
    database: Database,
    weights: Weights,
    limits: Limits = Limits(),  # noqa: B008 (frozen)
) -> Written:
    """Write dashboard.html beside the database, atomically. The database is held only to read."""
    path = database.folder / DASHBOARD_FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    # Runs take turns, so that a page made from older marks never replaces a newer one.
    with FileLock(path.with_name(f".{path.name}.lock")):
        for leftover in path.parent.glob(f".{path.name}.*.tmp"):  # of a killed run
            leftover.unlink()
        with database.read() as db:
            selection = select(db, limits)
        html = _render(page_content(selection, weights)).encode()
        with atomic_path(path) as scratch:
            scratch.write_bytes(html)
    tickers = selection.marks["ticker"].nunique()
    return Written(
        path=path,
        megabytes=round(len(html) / 1e6, 2),
        tickers=tickers,
        tickers_left_out=len(selection.stored_marks) - tickers,
        marks=len(selection.marks),
        marks_left_out=sum(selection.stored_marks.values()) - len(selection.marks),
        days_with_quotes=len(selection.surfaces),
        quotes=len(selection.quotes),
    )


def _render(content: dict[str, Any]) -> str:
    return Template(_read("template.html")).substitute(
        palette=" ".join(f"--{name.lower()}: {getattr(page, name)};" for name in _PALETTE),
        style=_read("style.css"),
        plotly=get_plotlyjs(),
        modules=_script_json({"imports": _modules()}),
        content=_script_json(content),
    )


def _modules() -> dict[str, str]:
    """An import map that holds each module itself, so the page needs no bundler and no server."""
    modules = {}
    for folder in ("model", "ui", "tabs"):
        for name in sorted(file.name for file in (_SOURCES / "js" / folder).iterdir()):
            if name.endswith(".js"):
                source = _read(f"js/{folder}/{name}") + f"//# sourceURL=js/{folder}/{name}\n"
                url = f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
                modules[f"{folder}/{name.removesuffix('.js')}"] = url
    return modules


def _read(name: str) -> str:
    return _SOURCES.joinpath(name).read_text(encoding="utf-8")


def _script_json(value: object) -> str:
    """With no "<" in it, no stored text can end the script element or open a comment."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
