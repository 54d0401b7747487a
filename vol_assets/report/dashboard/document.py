"""Putting the page together, and writing it unless it would show the same again."""

import base64
import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from string import Template
from typing import Any

from filelock import FileLock

from vol_assets.atomic import atomic_path
from vol_assets.report.dashboard.content import derived_content, stored_content
from vol_assets.report.dashboard.selection import Limits, Selection, read_days, select
from vol_assets.report.page import CONTENT_POLICY, CSS_VARIABLES, plotly_script, script_json
from vol_assets.store.database import Database
from vol_assets.surrogate.weights import Weights

DASHBOARD_FILE = "dashboard.html"

_SOURCES = Path(__file__).parent
_HEAD_BYTES, _END = 1000, b"</html>\n"


@dataclass(frozen=True)
class Written:
    """The page, what it holds, and what it leaves out."""

    path: Path
    rewritten: bool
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
            content = stored_content(selection)
            stamp = _stamp(selection, content, weights)
            if _is_whole_with(path, stamp):
                return _summary(path, selection, rewritten=False)
            days = read_days(db, selection)
        content |= derived_content(selection, days, weights)
        content["built_at"] = datetime.now(UTC).isoformat(timespec="seconds")
        with atomic_path(path) as scratch:
            scratch.write_bytes(_render(content, stamp))
        return _summary(path, selection, rewritten=True)


def _stamp(selection: Selection, content: dict[str, Any], weights: Weights) -> str:
    """A tag with a hash of the page's data and code. A stored surface's quotes never change."""
    quoted = selection.quoted.select(["snapshot_id", "surface_id"]).to_pydict()
    plotly_size = plotly_script().stat().st_size
    digest = hashlib.sha256(
        json.dumps([content, quoted, weights.fingerprint, plotly_size]).encode()
    )
    for source in sorted(_SOURCES.parent.rglob("*")):
        if source.suffix in (".py", ".js", ".css", ".html"):
            digest.update(source.read_bytes())
    return f'<meta name="digest" content="{digest.hexdigest()}">'


def _is_whole_with(path: Path, stamp: str) -> bool:
    try:
        with path.open("rb") as page:
            if stamp.encode() not in page.read(_HEAD_BYTES):
                return False
            page.seek(-len(_END), 2)
            return page.read() == _END
    except OSError:
        return False


def _summary(path: Path, selection: Selection, *, rewritten: bool) -> Written:
    tickers = len(selection.marks["ticker"].unique())
    return Written(
        path=path,
        rewritten=rewritten,
        megabytes=round(path.stat().st_size / 1e6, 2),
        tickers=tickers,
        tickers_left_out=len(selection.stored_marks) - tickers,
        marks=len(selection.marks),
        marks_left_out=sum(selection.stored_marks.values()) - len(selection.marks),
        days_with_quotes=len(selection.quoted),
        quotes=int(selection.quoted["n_quotes"].to_numpy().sum()),
    )


def _render(content: dict[str, Any], stamp: str) -> bytes:
    page = Template(_read(_SOURCES / "template.html")).substitute(
        policy=CONTENT_POLICY,
        stamp=stamp,
        palette=CSS_VARIABLES,
        style=_read(_SOURCES / "style.css"),
        plotly=_read(plotly_script()),
        modules=script_json({"imports": _modules()}),
        content=script_json(content),
    )
    return page.encode()


def _modules() -> dict[str, str]:
    """An import map that holds each module itself, so the page needs no bundler and no server."""
    modules = {}
    for path in sorted(_SOURCES.glob("js/*/*.js")):
        name = f"{path.parent.name}/{path.stem}"
        source = f"{_read(path)}//# sourceURL=js/{name}.js\n".encode()
        modules[name] = f"data:text/javascript;base64,{base64.b64encode(source).decode()}"
    return modules


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
