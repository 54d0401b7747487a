"""The report of the hedging study."""

from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from vol_assets.report.page import (
    BLUE,
    COLOURS,
    GREEN,
    ORANGE,
    Block,
    Heading,
    Table,
    write_page,
)
from vol_assets.report.studies.parts import Panels, describe
from vol_assets.studies.hedging.study import STRIKE, HedgingResult

_NAMES = {
    "black_scholes": "Black-Scholes",
    "naive": "Naive smile delta",
    "min_variance": "Minimum variance",
}
_COLOURS = dict(zip(_NAMES, (BLUE, ORANGE, GREEN), strict=True))


def write_hedging_report(result: HedgingResult, path: Path | str, subject: str) -> Path:
    """`subject` says where the parameters come from."""
    spec = result.spec
    engine = (
        f"The network gave {result.network_share:.0%} of the Greeks. The exact pricer gave the "
        "rest, such as those in the last two days and far from the money."
        if spec.engine == "surrogate"
        else "The exact pricer gave the Greeks."
    )
    bias = result.bias.reset_index()
    bias.columns = ["Steps a day", "Paths", "Bias, bp of vol", "Standard error"]
    blocks: list[Block] = [
        f"{_verdict(result, 'min_variance')} {_verdict(result, 'naive')}",
        f"A call struck at the forward, {STRIKE:g}, with {spec.n_days} trading days to run, is "
        f"sold for {result.premium:.3f} (implied vol {result.implied_vol:.2%}) and hedged daily, "
        f"without costs, on {spec.n_paths:,} paths (seed {spec.seed}). Heston parameters: "
        + describe(result.params),
        Table(_summary(result.summary)),
        _distributions(result),
        "Black-Scholes keeps the first day's implied vol. The naive delta is ∂C/∂S at fixed "
        "variance, and the minimum-variance delta adds (ρξ/S)·∂C/∂v. These two know the true model "
        "and each day's variance. Intervals are 95%, from a bootstrap paired across hedgers.",
        Heading("The paths"),
        f"{result.zero_variance_share:.0%} of the paths close at zero variance at least once. "
        + engine,
        _paths(result),
        Heading("The scheme's bias"),
        "The call's price under full-truncation Euler, less its exact price. The hedges above ran "
        f"on {spec.steps_per_day} steps a day." + _bias_warning(result),
        Table(bias, dict(zip(bias.columns[1:], ("{:,}", "{:+.1f}", "{:.1f}"), strict=True))),
    ]
    return write_page(path, f"Hedging: {subject}", blocks)


def _verdict(result: HedgingResult, hedger: str) -> str:
    row = result.summary.loc[hedger]
    doubt = ", which is within the noise" if row.ratio_low <= 1 <= row.ratio_high else ""
    return (
        f"{_NAMES[hedger]}: the P&L's standard deviation is {abs(row.ratio - 1):.0%} "
        f"{'lower' if row.ratio < 1 else 'higher'} than with Black-Scholes{doubt}."
    )


def _bias_warning(result: HedgingResult) -> str:
    own = result.bias.loc[result.spec.steps_per_day]
    if abs(own.bias_bp) < 3 * own.std_error_bp:
        return " That leaves no bias beyond the noise."
    return " That leaves a clear bias for these parameters: raise steps_per_day."


def _summary(summary: pd.DataFrame) -> pd.DataFrame:
    def interval(name: str) -> list[str]:
        rows = summary[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        return ["{:.3f} ({:.3f} to {:.3f})".format(*row) for row in rows]

    return pd.DataFrame(
        {
            "Hedger": summary.index.map(_NAMES),
            "Mean P&L": summary["mean"].map("{:+.3f}".format),
            "Standard deviation": interval("std"),
            "Over Black-Scholes": ["1", *interval("ratio")[1:]],
            "Mean of the worst 5%": summary["shortfall"].map("{:+.3f}".format),
        }
    )


def _distributions(result: HedgingResult) -> go.Figure:
    panels = Panels(["P&L at expiry", "The losing tail"], 2)
    edges = np.linspace(np.quantile(result.pnl, 0.002), result.pnl.max(axis=None), 61)
    levels = np.geomspace(1 / len(result.pnl), 0.5, 150)
    for hedger, pnl in result.pnl.items():
        style = _NAMES[hedger], _COLOURS[hedger]
        shares = np.histogram(pnl, edges)[0] / len(pnl)
        panels.line(0, (edges[1:] + edges[:-1]) / 2, shares, *style, line_shape="hvh")
        panels.line(1, np.quantile(pnl, levels, method="inverted_cdf"), levels, *style)
    panels.axes(0, {"title": "P&L"}, {"title": "share of paths", "tickformat": ".0%"})
    tail = {"title": "share of paths at or below", "type": "log", "dtick": 1, "tickformat": "~%"}
    panels.axes(1, {"title": "P&L"}, tail)
    return panels.figure


def _paths(result: HedgingResult) -> go.Figure:
    panels = Panels(["Spot", "Instantaneous vol, √v"], 2)
    for panel, values in enumerate((result.sample.spot, np.sqrt(result.sample.variance))):
        for path, colour in zip(values.T, COLOURS, strict=False):
            panels.line(panel, np.arange(len(path)), path, None, colour, line_width=1.3)
        panels.axes(panel, {"title": "trading day"}, {"tickformat": ".0%" if panel else ""})
    return panels.figure
