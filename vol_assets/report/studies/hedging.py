"""The report of the hedging study."""

from pathlib import Path

import numpy as np
import pandas as pd

from vol_assets.report.page import Block, Heading, Plot, Table, line, write_page
from vol_assets.report.studies.parts import LOG_AXIS, describe, feller_verdict, interval
from vol_assets.studies.hedging.study import STRIKE, HedgingResult

_NAMES = {
    "black_scholes": "Black-Scholes",
    "naive": "Naive smile delta",
    "min_variance": "Minimum variance",
}
_SUMMARY = {
    "hedger": ("Hedger", "{}"),
    "mean": ("Mean P&L", "{:+.3f}"),
    "std": ("Standard deviation", "{}"),
    "ratio": ("Over Black-Scholes", "{}"),
    "shortfall": ("Mean of the worst 5%", "{:+.3f}"),
}
_BIAS = {
    "steps_per_day": ("Steps a day", "{}"),
    "n_paths": ("Paths", "{:,}"),
    "bias_bp": ("Bias, bp of vol", "{:+.1f}"),
    "std_error_bp": ("Standard error", "{:.1f}"),
}


def findings(result: HedgingResult) -> list[str]:
    return [
        f"{_NAMES[hedger]}: the P&L's standard deviation is {abs(row.ratio - 1):.0%} "
        f"{'lower' if row.ratio < 1 else 'higher'} than with Black-Scholes"
        f"{', which is within the noise' if row.ratio_low <= 1 <= row.ratio_high else ''}."
        for hedger, row in result.summary.loc[["min_variance", "naive"]].iterrows()
    ]


def write_hedging_report(result: HedgingResult, path: Path | str, subject: str) -> Path:
    """`subject` says where the parameters come from."""
    spec, summary = result.spec, result.summary.rename(index=_NAMES).reset_index()
    for name in "std", "ratio":
        figures = summary[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        summary[name] = [interval(value, low, high, 3) for value, low, high in figures]
    engine = (
        f"The network gave {result.network_share:.0%} of the Greeks. The exact pricer gave the "
        "rest, such as those in the last two days and far from the money."
        if spec.engine == "surrogate"
        else "The exact pricer gave the Greeks."
    )
    bias = result.bias.loc[spec.steps_per_day]
    is_biased = abs(bias.bias_bp) >= 3 * bias.std_error_bp
    days, vols = {"title": "trading day"}, np.sqrt(result.sample.variance)
    blocks: list[Block] = [
        *findings(result),
        f"A call struck at the forward, {STRIKE:g}, with {spec.n_days} trading days to run, is "
        f"sold for {result.premium:.3f} (implied vol {result.implied_vol:.2%}) and hedged daily, "
        f"without costs, on {spec.n_paths:,} paths (seed {spec.seed}). Heston parameters: "
        f"{describe(result.params)}. {feller_verdict(result.params)}",
        Table(summary, _SUMMARY),
        _distributions(result.pnl.rename(columns=_NAMES)),
        "Black-Scholes keeps the first day's implied vol. The naive delta is ∂C/∂S at fixed "
        "variance, and the minimum-variance delta adds (ρξ/S)·∂C/∂v. These two know the true model "
        "and each day's variance. Intervals are 95%, from a bootstrap paired across hedgers.",
        Heading("The paths"),
        f"{result.zero_variance_share:.0%} of the paths close at zero variance at least once. "
        + engine,
        [
            Plot("Spot", [line(None, spot) for spot in result.sample.spot.T], days),
            Plot("Vol, √v", [line(None, vol) for vol in vols.T], days, {"tickformat": ".0%"}),
        ],
        Heading("The scheme's bias"),
        "The call's price under full-truncation Euler, less its exact price. The hedges above ran "
        f"on {spec.steps_per_day} steps a day. That leaves "
        + ("a clear bias: raise steps_per_day." if is_biased else "no bias beyond the noise."),
        Table(result.bias.reset_index(), _BIAS),
    ]
    return write_page(path, f"Hedging: {subject}", blocks)


def _distributions(pnl: pd.DataFrame) -> list[Plot]:
    edges = np.linspace(np.quantile(pnl, 0.002), pnl.max(axis=None), 61)
    middles, levels = (edges[1:] + edges[:-1]) / 2, np.geomspace(1 / len(pnl), 0.5, 150)
    shares, tails, money = [], [], {"title": "P&L"}
    for name, own in pnl.items():
        shares.append(line(middles, np.histogram(own, edges)[0] / len(own), name, line_shape="hvh"))
        tails.append(line(np.quantile(own, levels, method="inverted_cdf"), levels, name))
    below = {"title": "share of paths at or below", "tickformat": "~%", **LOG_AXIS}
    return [
        Plot("P&L at expiry", shares, money, {"title": "share of paths", "tickformat": ".0%"}),
        Plot("The losing tail", tails, money, below),
    ]
