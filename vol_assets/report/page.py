"""One dark, self-contained HTML page that opens offline, and the Plotly theme of its figures.

Plotly's Python package is slow to import, so it is imported only when a plot is written.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from html import escape
from importlib.metadata import distribution
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from vol_assets.atomic import atomic_path

BACKGROUND, PANEL, GRID, TEXT, MUTED = "#0f131a", "#161c26", "#2a3342", "#dde3ec", "#8f9bad"
COLOURS = "#5ab0f2", "#f59e4b", "#4fd1a1", "#f07ab0", "#e9d75f", "#a992f5"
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
_PALETTE = {"background": BACKGROUND, "panel": PANEL, "grid": GRID, "text": TEXT, "muted": MUTED}
_PALETTE |= zip(("blue", "orange", "green", "pink", "yellow", "violet"), COLOURS, strict=True)
CSS_VARIABLES = " ".join(f"--{name}: {value};" for name, value in _PALETTE.items())
CSS_VARIABLES += f" --font: {_FONT};"
# The browser itself refuses any request, whatever a script in the page may try.
CONTENT_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' data:; "
    "style-src 'unsafe-inline'; img-src data: blob:"
)
_PLOT_LAYOUT = {"height": 290, "margin": {"l": 50, "r": 15, "t": 10, "b": 40}}

Options = Mapping[str, Any]  # of a trace, an axis or a layout, by Plotly's names


class Heading(NamedTuple):
    text: str


class Table(NamedTuple):
    """The `columns` of a frame, each with its title and a template such as "{:.1f}"."""

    frame: pd.DataFrame
    columns: Mapping[str, tuple[str, str]]


class Plot(NamedTuple):
    """Traces of one name share a colour throughout a page, unless they name their own."""

    title: str
    traces: Iterable[Options]
    x: Options | None = None
    y: Options | None = None
    layout: Options | None = None


Block = str | Heading | Table | list[Plot]  # a string is a paragraph; plots share one legend


def line(x: object, y: object, name: str | None = None, **style: Any) -> Options:
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "name": name} | style


def write_page(path: Path | str, title: str, blocks: Iterable[Block]) -> Path:
    """Write the page atomically. All text is escaped, but for that inside figures.

    Plotly reads a few HTML tags in titles and labels: pass users' text there through `escape`.
    """
    colours: dict[str, str] = defaultdict(cycle(COLOURS).__next__)
    body = "\n".join(_html(block, colours) for block in blocks)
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
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


def script_json(value: object) -> str:
    """With no "<" in it, no stored text can end the script element or open a comment."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _html(block: Block, colours: dict[str, str]) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    if isinstance(block, Heading):
        return f"<h2>{escape(block.text)}</h2>"
    if isinstance(block, Table):
        titles = [title for title, _ in block.columns.values()]
        frame = block.frame[list(block.columns)].set_axis(titles, axis=1)
        formatters = {title: template.format for title, template in block.columns.values()}
        table = frame.to_html(index=False, border=0, na_rep="–", formatters=formatters)
        return f'<div class="table" tabindex="0">{table}</div>'
    plots, columns = "".join(_plot(plot, colours) for plot in block), min(len(block), 3)
    return f'<figure><div class="panels" style="--columns: {columns}">{plots}</div></figure>'


def _plot(plot: Plot, colours: dict[str, str]) -> str:
    """An empty box and the plot's data, which page.js draws into the box."""
    from plotly.graph_objects import Figure

    layout = {**_PLOT_LAYOUT, "xaxis": plot.x, "yaxis": plot.y, **(plot.layout or {})}
    height, figure = layout.pop("height"), Figure(list(plot.traces), layout)
    figure.update_xaxes(title_standoff=6).update_yaxes(title_standoff=6)
    for trace in figure.select_traces(lambda trace: trace.name and not trace.line.color):
        trace.line.color = trace.marker.color = colours[trace.name]
    spec = json.loads(figure.to_json())
    spec["layout"].pop("template", None)
    return (
        f'<div><h3>{escape(plot.title)}</h3><div class="plot" style="height: {height}px"></div>'
        f'<script type="application/json">{script_json(spec)}</script></div>'
    )
