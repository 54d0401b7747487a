"""One dark, self-contained HTML page that opens offline, and the Plotly theme of its figures."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import plotly.graph_objects as go
import plotly.io as pio
from plotly.offline import get_plotlyjs

from vol_assets.atomic import atomic_path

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
_AXIS = {"gridcolor": GRID, "zerolinecolor": GRID, "linecolor": GRID, "automargin": True}
_SCENE_AXIS = {"gridcolor": GRID, "zerolinecolor": GRID, "showbackground": False}

THEME = go.layout.Template(
    layout={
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
)

STYLE = f"""
:root {{ color-scheme: dark; }}
body {{ background: {BACKGROUND}; color: {TEXT}; font: 15px/1.55 {_FONT}; margin: 0; }}
main {{ max-width: 1150px; margin: 0 auto; padding: 24px 20px 60px; }}
h1 {{ font-size: 26px; margin: 12px 0; }}
h2 {{ font-size: 19px; margin: 36px 0 8px; }}
p {{ max-width: 860px; }}
figure, .table {{ background: {PANEL}; border-radius: 8px; margin: 16px 0; overflow-x: auto; }}
table {{ border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }}
th, td {{ padding: 7px 14px; text-align: right; }}
th {{ color: {MUTED}; font-weight: 600; vertical-align: bottom; }}
td {{ border-top: 1px solid {GRID}; white-space: nowrap; }}
th:first-child, td:first-child {{ text-align: left; }}
"""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    """A frame without its index. `formats` maps columns to templates such as "{:.1f}"."""

    frame: pd.DataFrame
    formats: Mapping[str, str] = field(default_factory=dict)


Block: TypeAlias = str | Heading | Table | go.Figure  # a string is a paragraph


def write_page(path: Path | str, title: str, blocks: Iterable[Block]) -> Path:
    """Write the page atomically. All text is escaped, but for that inside figures.

    Plotly reads a few HTML tags in titles and labels: pass users' text there through `escape`.
    """
    body = "\n".join(_html(block, number) for number, block in enumerate(blocks))
    page = (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{escape(title)}</title><style>{STYLE}</style>'
        f"<script>{get_plotlyjs()}</script></head>\n"
        f"<body><main><h1>{escape(title)}</h1>\n{body}\n</main></body></html>\n"
    )
    with atomic_path(Path(path)) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return Path(path)


def translucent(colour: str, opacity: float) -> str:
    """One of the colours above, for a band or a shaded area."""
    red, green, blue = bytes.fromhex(colour.removeprefix("#"))
    return f"rgba({red},{green},{blue},{opacity})"


def _html(block: Block, number: int) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    if isinstance(block, Heading):
        return f"<h2>{escape(block.text)}</h2>"
    if isinstance(block, Table):
        formatters = {column: template.format for column, template in block.formats.items()}
        table = block.frame.to_html(index=False, border=0, na_rep="–", formatters=formatters)
        return f'<div class="table">{table}</div>'
    spec = block.to_dict()
    spec["layout"]["template"] = THEME.to_plotly_json()
    figure = pio.to_html(
        spec,
        config={"displaylogo": False, "responsive": True},
        include_plotlyjs=False,
        full_html=False,
        default_height=block.layout.height or 440,
        div_id=f"figure-{number}",
        validate=False,
    )
    return f"<figure>{figure}</figure>"
