"""One dark, self-contained HTML page that opens offline, and the Plotly theme of its figures.

Plotly's Python package is slow to import, and nothing here imports it.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from vol_assets.atomic import atomic_path

if TYPE_CHECKING:
    import plotly.graph_objects as go

BACKGROUND, PANEL, GRID, TEXT, MUTED = "#0f131a", "#161c26", "#2a3342", "#dde3ec", "#8f9bad"
BLUE, ORANGE, GREEN, PINK, YELLOW, VIOLET = COLOURS = (
    "#5ab0f2",
    "#f59e4b",
    "#4fd1a1",
    "#f07ab0",
    "#e9d75f",
    "#a992f5",
)
_FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"
_AXIS = {
    **dict.fromkeys(("gridcolor", "zerolinecolor", "linecolor"), GRID),
    "automargin": True,
    "title": {"font": {"size": 13}},
}
_SCENE_AXIS = {"gridcolor": GRID, "zerolinecolor": GRID, "showbackground": False}

THEME = {
    "layout": {
        "paper_bgcolor": PANEL,
        "plot_bgcolor": PANEL,
        "font": {"family": _FONT, "color": TEXT, "size": 13},
        "colorway": COLOURS,
        "colorscale": {"sequential": "Viridis"},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "scene": dict.fromkeys(("xaxis", "yaxis", "zaxis"), _SCENE_AXIS),
        "legend": {"orientation": "h", "yref": "container", "y": 0.99, "yanchor": "top", "x": 0},
        "margin": {"l": 60, "r": 25, "t": 60, "b": 50},
        "hoverlabel": {"namelength": -1},
    }
}
_PALETTE = {
    "background": BACKGROUND,
    "panel": PANEL,
    "grid": GRID,
    "text": TEXT,
    "muted": MUTED,
    **dict(zip(("blue", "orange", "green", "pink", "yellow", "violet"), COLOURS, strict=True)),
}
CSS_VARIABLES = " ".join(f"--{name}: {value};" for name, value in _PALETTE.items())
CSS_VARIABLES += f" --font: {_FONT};"
# The browser itself refuses any request, whatever a script in the page may try.
CONTENT_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' data:; "
    "style-src 'unsafe-inline'; img-src data: blob:"
)
_FIGURE_HEIGHT = 440


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    """A frame without its index. `formats` maps columns to templates such as "{:.1f}"."""

    frame: pd.DataFrame
    formats: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Grid:
    """Titled figures under one legend, in up to `columns` columns. A phone stacks them."""

    titles: Sequence[str]
    figures: Sequence["go.Figure"]
    columns: int


Block: TypeAlias = "str | Heading | Table | Grid | go.Figure"  # a string is a paragraph


def write_page(path: Path | str, title: str, blocks: Iterable[Block]) -> Path:
    """Write the page atomically. All text is escaped, but for that inside figures.

    Plotly reads a few HTML tags in titles and labels: pass users' text there through `escape`.
    """
    body = "\n".join(_html(block) for block in blocks)
    style, script = (Path(__file__).with_suffix(end).read_text("utf-8") for end in (".css", ".js"))
    page = (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{escape(title)}</title>'
        f"<style>:root {{ {CSS_VARIABLES} }}\n{style}</style></head>\n"
        f"<body><main><h1>{escape(title)}</h1>\n{body}\n</main>\n"
        f'<script type="application/json" id="theme">{script_json(THEME)}</script>'
        f"<script>{plotly_script().read_text('utf-8')}</script>"
        f'<script type="module">{script}</script></body></html>\n'
    )
    with atomic_path(Path(path)) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return Path(path)


def plotly_script() -> Path:
    """plotly.js, which comes inside the Python package."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'plotly'")
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


def script_json(value: object) -> str:
    """With no "<" in it, no stored text can end the script element or open a comment."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def translucent(colour: str, opacity: float) -> str:
    """One of the colours above, for a band or a shaded area."""
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return f"rgba({red},{green},{blue},{opacity})"


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    if isinstance(block, Heading):
        return f"<h2>{escape(block.text)}</h2>"
    if isinstance(block, Table):
        formatters = {column: template.format for column, template in block.formats.items()}
        table = block.frame.to_html(index=False, border=0, na_rep="–", formatters=formatters)
        return f'<div class="table" tabindex="0">{table}</div>'
    if isinstance(block, Grid):
        panels = "".join(
            f"<div><h3>{escape(title)}</h3>{_plot(figure)}</div>"
            for title, figure in zip(block.titles, block.figures, strict=True)
        )
        grid = f'<div class="panels" style="--columns: {block.columns}">{panels}</div>'
        return f"<figure>{grid}</figure>"
    return f"<figure>{_plot(block)}</figure>"


def _plot(figure: "go.Figure") -> str:
    """An empty box and the figure's data. page.js draws the one in the other."""
    spec: dict[str, Any] = json.loads(figure.to_json())
    spec["layout"].pop("template", None)
    height = spec["layout"].pop("height", _FIGURE_HEIGHT)
    data = f'<script type="application/json">{script_json(spec)}</script>'
    return f'<div class="plot" style="height: {height:g}px"></div>{data}'
