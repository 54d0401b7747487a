"""Putting the page together. Only what has changed since the old page is computed again."""

import base64
import hashlib
import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from string import Template
from typing import Any

from filelock import FileLock

from vol_assets.atomic import atomic_path
from vol_assets.report.dashboard.content import day_content, derived_content, stored_content
from vol_assets.report.dashboard.selection import Limits, Selection, read_days, select
from vol_assets.report.page import CONTENT_POLICY, CSS_VARIABLES, plotly_script, script_json
from vol_assets.store.database import Database
from vol_assets.surrogate.weights import Weights

DASHBOARD_FILE = "dashboard.html"

_SOURCES = Path(__file__).parent
_SUFFIXES = ".py", ".sql", ".js", ".css", ".html"
_HEAD_BYTES, _END = 1000, b"</html>\n"
_CONTENT = b'<script type="application/json" id="content">'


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
        code, old = _code_digest(), path.read_bytes() if path.is_file() else b""
        with database.read() as db:
            selection = select(db, limits)
            marks = selection.quoted
            # A stored surface's quotes never change, and a new fit or event changes its mark.
            digests = {mark["surface_id"]: _digest(code, mark) for mark in marks}
            content = stored_content(db, selection, limits)
            stamp = _digest(code, content, digests, weights.fingerprint)
            if stamp.encode() in old[:_HEAD_BYTES] and old.endswith(_END):
                return _summary(path, selection, rewritten=False)
            days = _days_in(old)
            fresh = read_days(db, [m for m in marks if digests[m["surface_id"]] not in days])
        for day in fresh:
            digest = digests[day.mark["surface_id"]]
            days[digest] = day_content(day) | {"digest": digest}
        content["days"] = {
            f"{mark['trade_date']} {mark['ticker']}": days[digests[mark["surface_id"]]]
            for mark in marks
        }
        content |= derived_content(selection, weights)
        content["built_at"] = datetime.now(UTC).isoformat(timespec="seconds")
        with atomic_path(path) as scratch:
            scratch.write_bytes(_render(content, stamp))
        return _summary(path, selection, rewritten=True)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _code_digest() -> str:
    """Changes with any source file of the package, since the pricers too shape the page."""
    walk = os.walk(_SOURCES.parents[1])  # much quicker than Path.rglob
    sources = [f"{top}/{n}" for top, _, names in walk for n in names if n.endswith(_SUFFIXES)]
    files = map(os.stat, [*sorted(sources), str(plotly_script())])
    return _digest([(status.st_size, status.st_mtime_ns) for status in files])


def _days_in(page: bytes) -> dict[str, dict[str, Any]]:
    """An old page's days by digest. Empty if the page is absent, damaged or of another layout."""
    try:
        text = page.partition(_CONTENT)[2].partition(b"</script>")[0]
        return {day["digest"]: day for day in json.loads(text)["days"].values()}
    except (ValueError, KeyError):
        return {}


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
        quotes=sum(mark["n_quotes"] for mark in selection.quoted),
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
