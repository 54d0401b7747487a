"""The report of the hedge backtest."""

from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from vol_assets.report.page import (
    BLUE,
    GREEN,
    MUTED,
    ORANGE,
    PINK,
    Block,
    Heading,
    Table,
    write_page,
)
from vol_assets.report.studies.parts import Panels
from vol_assets.studies.hedge_backtest.study import (
    ENOUGH_NIGHTS,
    FEWEST_FOR_INTERVALS,
    BacktestResult,
)

NAMES = {
    "black": "Black",
    "heston": "Heston",
    "heston++": "Heston++",
    "estimated": "Estimated slope",
}
_COLOURS = dict(zip(NAMES, (BLUE, ORANGE, GREEN, PINK), strict=True))


def write_backtest_report(result: BacktestResult, path: Path | str, ticker: str) -> Path:
    blocks: list[Block] = [*findings(result).values()]
    if len(result.summary):
        blocks += [
            _method(result),
            Heading("Error over Black's, by tenor and by delta"),
            _ratios(result),
            Table(_table(result)),
            Heading("Night by night"),
            _nights(result),
        ]
    return write_page(path, f"Hedges on real days: {ticker}", blocks)


def findings(result: BacktestResult) -> dict[str, str]:
    """The result in sentences, by subject."""
    n = len(result.nights)
    if not len(result.summary):
        return {
            "Sample": f"There is nothing to test yet. The study needs marks on two consecutive "
            f"trading days, and has {result.n_days} marks that are not partial."
        }
    first, last = result.nights["trade_date"].iloc[[0, -1]]
    sample = f"{n} nights from one trading day to the next, ending {first} to {last}."
    if result.too_few:
        sample += (
            f" That is too few to rely on: with under {ENOUGH_NIGHTS} nights the intervals are too "
            f"narrow, and with under {FEWEST_FOR_INTERVALS} there are none."
        )
    if result.left_out:
        sample += f" Steps left out for a gap, a split or no common contract: {result.left_out}."
    verdicts = {NAMES[hedger]: _verdict(result, hedger) for hedger in list(NAMES)[1:]}
    return {**verdicts, "Sample": sample}


def _verdict(result: BacktestResult, hedger: str) -> str:
    if hedger not in result.overall.index:
        lack = "enough earlier nights" if hedger == "estimated" else "a stored fit"
        return f"{NAMES[hedger]}: not tested, as no night has {lack}."
    row = result.overall.loc[hedger]
    doubt = ", which is within the noise" if row.low <= 1 <= row.high else ""
    return (
        f"{NAMES[hedger]}: {_interval(row)} times the error of Black's delta over "
        f"{row.n_nights:.0f} nights{doubt}."
    )


def _interval(row: pd.Series) -> str:
    bounds = f" ({row.low:.2f} to {row.high:.2f})" if np.isfinite(row.low) else ""
    return f"{row.ratio:.2f}{bounds}"


def _method(result: BacktestResult) -> str:
    return (
        "Each fitted quote is hedged with its expiry's forward until the next day's mark. The "
        "error is the change in its mid price less delta times the change in the forward, and "
        "every night counts alike in its root mean square. Black's delta is at the quote's own "
        "vol. Heston's and Heston++'s are the minimum-variance deltas of that day's fits. The "
        "last adds to Black's a slope of vol on the spot, estimated from up to "
        f"{result.spec.window} earlier nights once there are {result.spec.warm_up}. Intervals are "
        "95%, from resampling whole nights."
    )


def _table(result: BacktestResult) -> pd.DataFrame:
    rows = []
    for (_, band), found in result.summary.groupby(level=["by", "band"], sort=False):
        black, *others = found.droplevel(["by", "band"]).iterrows()
        ratios = {NAMES[hedger]: _interval(row) for hedger, row in others}
        rows.append({"Contracts": band, "Black's error, bp of forward": f"{black[1].rms_bp:.1f}"})
        rows[-1] |= ratios
    return pd.DataFrame(rows)


def _ratios(result: BacktestResult) -> Block:
    panels = Panels(["By tenor", "By delta"], 2)
    for panel, by in enumerate(("tenor", "delta")):
        found = result.summary.xs(by).reset_index().query("hedger != 'black'")
        for hedger, rows in found.groupby("hedger", sort=False):
            bars = {"array": rows.high - rows.ratio, "arrayminus": rows.ratio - rows.low}
            point = go.Scatter(x=rows.band, y=rows.ratio, error_y=bars, name=NAMES[hedger])
            point.update(mode="markers", marker_color=_COLOURS[hedger], offsetgroup=hedger)
            panels.add(panel, point)
        panels[panel].update_layout(scattermode="group").add_hline(1, line_color=MUTED)
        panels.axes(panel, {}, {"title": "RMS error over Black's", "rangemode": "tozero"})
    return panels.figure


def _nights(result: BacktestResult) -> Block:
    panels, nights = (
        Panels(["Each night's error", "Error against the night's move"], 2),
        result.nights,
    )
    for hedger in result.overall.index:
        style = nights[hedger], NAMES[hedger], _COLOURS[hedger]
        panels.line(0, nights["trade_date"], *style, mode="lines+markers")
        panels.line(1, nights["forward_return"], *style, mode="markers")
    error = {"title": "RMS error, bp of forward", "rangemode": "tozero"}
    panels.axes(0, {"title": "the night's end"}, error)
    panels.axes(1, {"title": "return of the nearest forward", "tickformat": ".1%"}, error)
    return panels.figure
