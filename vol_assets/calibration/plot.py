"""A fit's picture. Plotly is slow to import, so `Fit.plot` imports this module on use."""

import numpy as np
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from vol_assets.arrays import Floats
from vol_assets.calibration.quotes import Market, knot_smiles


def smiles_figure(market: Market, vol: Floats, title: str) -> go.Figure:
    """The quotes with their spreads, and a line through the model's `vol` at them, by expiry."""
    quotes, columns, _ = market
    figure, smiles = go.Figure(), knot_smiles(quotes)
    colours = sample_colorscale("Viridis", np.linspace(0, 0.9, len(smiles)))
    edges = quotes.starts[np.append(0, smiles + 1)]
    for j, colour, first, stop in zip(smiles, colours, edges, edges[1:], strict=False):
        at = first + np.argsort(quotes.k[first:stop], kind="stable")
        name = f"{365 * quotes.maturities[j]:.4g} days"
        style = {"x": quotes.k[at], "name": name, "legendgroup": name, "line_color": colour}
        figure.add_scatter(y=vol[at], mode="lines", **style)
        bars = {"thickness": 0.5, "width": 0, "color": colour}
        if "bid_vol" in columns:
            bars["array"] = columns["ask_vol"][at] - quotes.vol[at]
            bars["arrayminus"] = quotes.vol[at] - columns["bid_vol"][at]
        figure.add_scatter(
            y=quotes.vol[at], error_y=bars, mode="markers", marker_size=3, showlegend=False, **style
        )
    figure.update_xaxes(title="ln(strike / forward)")
    figure.update_yaxes(title="implied vol", tickformat=".0%")
    return figure.update_layout(title=title)
