"""Pieces that the study reports share."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from vol_assets.pricing.params import HestonParams
from vol_assets.report.page import Table

SYMBOLS = {"kappa": "κ", "theta": "θ", "xi": "ξ", "rho": "ρ", "v0": "v0"}
_ROW_HEIGHT, _MARGINS = 290, 130


def describe(params: HestonParams) -> str:
    pairs = (f"{symbol}\N{NBSP}{getattr(params, name):.3g}" for name, symbol in SYMBOLS.items())
    values = ", ".join(pairs)
    if params.xi == 0:
        return f"{values}."
    feller = 2 * params.kappa * params.theta / params.xi**2
    verdict = "holds" if feller >= 1 else "fails"
    return f"{values}. 2κθ/ξ² is {feller:.2f}, so Feller's condition {verdict}."


def titled_table(frame: pd.DataFrame, columns: dict[str, tuple[str, str]]) -> Table:
    """The named columns, each under its title and in its format."""
    titles = [title for title, _ in columns.values()]
    return Table(frame[list(columns)].set_axis(titles, axis=1), dict(columns.values()))


class Panels:
    """Titled subplots, numbered row by row, in which traces of one name share a legend entry."""

    def __init__(self, titles: Sequence[str], columns: int) -> None:
        rows = math.ceil(len(titles) / columns)
        self.figure = make_subplots(
            rows,
            columns,
            subplot_titles=list(titles),
            horizontal_spacing=0.07,
            vertical_spacing=0.34 / rows,
        )
        self.figure.update_layout(height=rows * _ROW_HEIGHT + _MARGINS, margin_t=80)
        self.figure.update_annotations(font_size=14)
        self._columns = columns
        self._named: set[str | None] = {None}

    def cell(self, panel: int) -> dict[str, int]:
        return {"row": panel // self._columns + 1, "col": panel % self._columns + 1}

    def add(self, panel: int, trace: Any) -> None:
        trace.update(legendgroup=trace.name, showlegend=trace.name not in self._named)
        self._named.add(trace.name)
        self.figure.add_trace(trace, **self.cell(panel))

    def line(self, panel: int, x: Any, y: Any, name: str | None, colour: str, **more: Any) -> None:
        style = {"mode": "lines", "line_color": colour, "marker_color": colour} | more
        self.add(panel, go.Scatter(x=x, y=y, name=name, **style))

    def band(self, panel: int, x: Any, low: Any, high: Any, name: str, colour: str) -> None:
        self.line(panel, x, low, None, colour, line_width=0, hoverinfo="skip")
        self.line(panel, x, high, name, colour, line_width=0, fill="tonexty", fillcolor=colour)

    def axes(self, panel: int, x: dict[str, Any], y: dict[str, Any]) -> None:
        self.figure.update_xaxes(x, title_standoff=6, **self.cell(panel))
        self.figure.update_yaxes(y, title_standoff=6, **self.cell(panel))
