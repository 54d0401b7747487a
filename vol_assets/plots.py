"""Quotes against a fit. Plotly is slow to import, so each `plot` imports this module on use."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

_MOST_SMILES = 100  # more maturities than this are scattered quotes, and share their colours


def smiles_figure(quotes: pd.DataFrame, title: str) -> go.Figure:
    """A smile for each maturity, from whichever of these columns `quotes` has: a line through
    `fitted`, and dots at `implied_vol` with bars from `bid_vol` to `ask_vol`."""
    days = 365 * quotes["maturity"]
    if days.nunique() > _MOST_SMILES:
        days = days.groupby(pd.qcut(days, _MOST_SMILES // 4, duplicates="drop")).transform("max")
    figure, smiles = go.Figure(), quotes.sort_values("log_moneyness").groupby(days)
    colours = sample_colorscale("Viridis", np.linspace(0, 0.9, len(smiles)))
    for (length, smile), colour in zip(smiles, colours, strict=True):
        name = f"{length:.4g} days"
        style = dict(x=smile["log_moneyness"], name=name, legendgroup=name, line_color=colour)
        if "fitted" in smile:
            figure.add_scatter(y=smile["fitted"], mode="lines", **style)
        if "implied_vol" in smile:
            mid, bars = smile["implied_vol"], {"thickness": 0.5, "width": 0, "color": colour}
            if "bid_vol" in smile:
                bars |= {"array": smile["ask_vol"] - mid, "arrayminus": mid - smile["bid_vol"]}
            style |= {"marker_size": 3, "showlegend": "fitted" not in smile}
            figure.add_scatter(y=mid, error_y=bars, mode="markers", **style)
    figure.update_xaxes(title="ln(strike / forward)")
    figure.update_yaxes(title="implied vol", tickformat=".0%")
    return figure.update_layout(title=title)
