"""Pieces that the study reports share."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from vol_assets.pricing.params import HestonParams
from vol_assets.report.page import Grid, Table

SYMBOLS = {"kappa": "κ", "theta": "θ", "xi": "ξ", "rho": "ρ", "v0": "v0"}
_PANEL = {"height": 290, "margin": {"l": 50, "r": 15, "t": 10, "b": 40}}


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
    """Builds a `Grid`, `figure`. Panels count from 0, and traces of one name share a legend key."""

    def __init__(self, titles: Sequence[str], columns: int) -> None:
        self.figure = Grid(list(titles), [go.Figure(layout=_PANEL) for _ in titles], columns)

    def __getitem__(self, panel: int) -> go.Figure:
        return self.figure.figures[panel]

    def add(self, panel: int, trace: Any) -> None:
        self[panel].add_trace(trace)

    def line(self, panel: int, x: Any, y: Any, name: str | None, colour: str, **more: Any) -> None:
        style = {"mode": "lines", "line_color": colour, "marker_color": colour} | more
        self.add(panel, go.Scatter(x=x, y=y, name=name, **style))

    def band(self, panel: int, x: Any, low: Any, high: Any, name: str, colour: str) -> None:
        self.line(panel, x, low, None, colour, line_width=0, hoverinfo="skip")
        self.line(panel, x, high, name, colour, line_width=0, fill="tonexty", fillcolor=colour)

    def axes(self, panel: int, x: dict[str, Any], y: dict[str, Any]) -> None:
        self[panel].update_xaxes(x, title_standoff=6).update_yaxes(y, title_standoff=6)
