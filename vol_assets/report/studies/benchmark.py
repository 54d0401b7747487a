"""The report of the calibration benchmark."""

from pathlib import Path

import pandas as pd
import plotly.graph_objects as go

from vol_assets.report.page import COLOURS, Block, Heading, write_page
from vol_assets.report.studies.parts import SYMBOLS, titled_table
from vol_assets.studies.benchmark.study import (
    EXACT,
    FFT,
    QUANTLIB,
    ROUTES,
    START,
    SURROGATE,
    BenchmarkResult,
)

_COLOUR = dict(zip([*ROUTES, FFT, QUANTLIB], COLOURS, strict=False))
_COLUMNS = {
    "method": ("Method", "{}"),
    "ms": ("Time, ms", "{:,.2f}"),
    "times_quantlib": ("× QuantLib", "{:,.1f}"),
    "rmse_bp": ("RMSE, bp", "{:.3f}"),
    **{name: (symbol, "{:.4f}") for name, symbol in SYMBOLS.items()},
    "recovery_error": ("Worst parameter's error", "{:.1e}"),
}
_COLD = {"compiled": "once the kernels are compiled", "compiling": "the first time, compiling them"}


def write_benchmark_report(result: BenchmarkResult, path: Path | str, subject: str = "") -> Path:
    """`subject` names the stored surface."""
    blocks: list[Block] = [
        f"Every method starts from {_spell(START)} and runs on one thread; this package's "
        "engines also try their own guesses, inside the time shown. Every RMSE is the exact "
        "pricer's, over all the quotes. The FFT route is the Carr-Madan FFT under SciPy's "
        "least squares with finite differences, and sees only the 8 × 6 lattice."
        + " QuantLib is not installed."
        * (QUANTLIB not in set(result.known["method"]))
    ]
    if result.stored is not None:
        blocks += [Heading(f"The stored surface: {subject}"), *_case(result.stored)]
    cold = ", and ".join(f"{s:.1f} s {_COLD[name]}" for name, s in result.cold_start.items())
    blocks += [
        Heading("Known parameters"),
        f"The lattice, priced exactly with {_spell(result.spec.truth)}. A parameter's error is "
        "relative, and absolute for ρ.",
        *_case(result.known),
        Heading("Time against quotes"),
        "Chains of up to 25 expiries from the same parameters, with 20 bp of noise. Where few "
        "noisy quotes hold a parameter only loosely, the search tries more starting points.",
        _scaling(result.scaling),
        Heading("Cold start"),
        f"A new process takes {cold}, from its start to the end of its first audited fit.",
    ]
    return write_page(path, "Calibration benchmark", blocks)


def _spell(params: object) -> str:
    return ", ".join(f"{symbol} {getattr(params, name):g}" for name, symbol in SYMBOLS.items())


def _case(fits: pd.DataFrame) -> list[Block]:
    fits = fits.assign(ms=fits["seconds"] * 1e3)
    ms = dict(zip(fits["method"], fits["ms"], strict=True))
    bars = go.Bar(
        x=fits["ms"],
        y=fits["method"],
        orientation="h",
        marker_color=fits["method"].map(_COLOUR),
        texttemplate="%{x:,.2f} ms",
    )
    layout = {
        "height": 280,
        "margin": {"t": 20},
        "xaxis": {"type": "log", "title": "time to fit, ms", "dtick": 1},
        "yaxis": {"autorange": "reversed"},
    }
    shown = {name: column for name, column in _COLUMNS.items() if name in fits}
    return [
        f"On these {fits['quotes'].iloc[0]:,} quotes the surrogate is "
        f"{ms[EXACT] / ms[SURROGATE]:.1f} times as fast as the exact engine.",
        go.Figure(bars, layout),
        titled_table(fits, shown),
    ]


def _scaling(fits: pd.DataFrame) -> go.Figure:
    lines = [
        go.Scatter(x=rows["quotes"], y=rows["seconds"] * 1e3, name=name, line_color=_COLOUR[name])
        for name, rows in fits.groupby("method", sort=False)
    ]
    layout = {
        "xaxis": {"type": "log", "title": "quotes", "tickvals": fits["quotes"].unique()},
        "yaxis": {"type": "log", "title": "time to fit, ms", "dtick": 1},
    }
    return go.Figure(lines, layout)
