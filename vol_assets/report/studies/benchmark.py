"""The report of the calibration benchmark."""

from pathlib import Path

import pandas as pd

from vol_assets.report.page import Block, Heading, Plot, Table, line, write_page
from vol_assets.report.studies.parts import LOG_AXIS, SYMBOLS, describe
from vol_assets.studies.benchmark.study import EXACT, QUANTLIB, START, SURROGATE, BenchmarkResult

_COLUMNS = {
    "method": ("Method", "{}"),
    "ms": ("Time, ms", "{:,.2f}"),
    "times_quantlib": ("× QuantLib", "{:,.1f}"),
    "rmse_bp": ("RMSE, bp", "{:.3f}"),
    **{name: (symbol, "{:.4f}") for name, symbol in SYMBOLS.items()},
    "recovery_error": ("Worst parameter's error", "{:.1e}"),
}
_COLD = {"compiled": "once the kernels are compiled", "compiling": "the first time, compiling them"}
_TIME = {"title": "time to fit, ms", **LOG_AXIS}


def findings(result: BenchmarkResult) -> list[str]:
    sentences = []
    for case, fits in result.cases.items():
        ms = fits.set_index("method")["ms"]
        times = "; ".join(f"{method} {time:,.2f} ms" for method, time in ms.items())
        sentences.append(
            f"On the {fits['quotes'].iloc[0]:,} quotes of the {case} surface, the surrogate is "
            f"{ms[EXACT] / ms[SURROGATE]:.1f} times as fast as the exact engine: {times}."
        )
    return sentences


def write_benchmark_report(result: BenchmarkResult, path: Path | str, subject: str = "") -> Path:
    """`subject` names the stored surface."""
    known, stored = result.cases["known"], result.cases.get("stored")
    absent = "" if QUANTLIB in set(known["method"]) else " QuantLib is not installed."
    blocks: list[Block] = [
        *findings(result),
        f"Every method starts from {describe(START)} and runs on one thread; this package's "
        "engines also try their own guesses, inside the time shown. Every RMSE is the exact "
        "pricer's, over all the quotes. The FFT route is the Carr-Madan FFT under SciPy's "
        f"least squares with finite differences, and sees only the 8 × 6 lattice.{absent}",
    ]
    if stored is not None:
        blocks += [Heading(f"The stored surface: {subject}"), *_case(stored)]
    cold = ", and ".join(f"{s:.1f} s {_COLD[name]}" for name, s in result.cold_start.items())
    by_method = result.scaling.groupby("method", sort=False)
    times = [line(rows.quotes, rows.ms, name, mode="lines+markers") for name, rows in by_method]
    sizes = {"title": "quotes", "type": "log", "tickvals": result.scaling["quotes"].unique()}
    blocks += [
        Heading("Known parameters"),
        f"The lattice, priced exactly with {describe(result.spec.truth)}. A parameter's error is "
        "relative, and absolute for ρ.",
        *_case(known),
        Heading("Time against quotes"),
        "Chains of up to 25 expiries from the same parameters, with 20 bp of noise. Where few "
        "noisy quotes hold a parameter only loosely, the search tries more starting points.",
        [Plot("", times, sizes, _TIME)],
        Heading("Cold start"),
        f"A new process takes {cold}, from its start to the end of its first audited fit.",
    ]
    return write_page(path, "Calibration benchmark", blocks)


def _case(fits: pd.DataFrame) -> list[Block]:
    style = {"type": "bar", "orientation": "h", "texttemplate": "%{x:,.2f} ms"}
    bars = Plot("", [style | {"x": fits.ms, "y": fits.method}], _TIME, {"autorange": "reversed"})
    return [[bars], Table(fits, {name: each for name, each in _COLUMNS.items() if name in fits})]
