"""The report of the hedge backtest."""

from pathlib import Path

from vol_assets.report.page import MUTED, Block, Heading, Plot, Table, line, write_page
from vol_assets.report.studies.parts import interval
from vol_assets.studies.hedge_backtest.study import (
    ENOUGH_NIGHTS,
    FEWEST_FOR_INTERVALS,
    BacktestResult,
)

_RIVALS = {"heston": "Heston", "heston++": "Heston++", "estimated": "Estimated slope"}
_NAMES = {"black": "Black"} | _RIVALS


def findings(result: BacktestResult) -> list[str]:
    """A verdict on each rival of Black's delta, and last the sample."""
    if not len(result.summary):
        return [
            "There is nothing to test yet. The study needs marks on two consecutive trading days, "
            f"and has {result.n_days} marks that are not partial."
        ]
    days = result.nights["trade_date"].tolist()
    sample = f"{len(days)} nights from one trading day to the next, ending {days[0]} to {days[-1]}."
    if result.too_few:
        sample += (
            f" That is too few to rely on: with under {ENOUGH_NIGHTS} nights the intervals are too "
            f"narrow, and with under {FEWEST_FOR_INTERVALS} there are none."
        )
    if result.left_out:
        sample += f" Steps left out for a gap, a split or no common contract: {result.left_out}."
    return [*(_verdict(result, hedger) for hedger in _RIVALS), sample]


def write_backtest_report(result: BacktestResult, path: Path | str, ticker: str) -> Path:
    blocks: list[Block] = [*findings(result)]
    if len(result.summary):
        blocks += [
            "Each fitted quote is hedged with its expiry's forward until the next day's mark. The "
            "error is the change in its mid price less delta times the change in the forward, and "
            "every night counts alike in its root mean square. Black's delta is at the quote's own "
            "vol. Heston's and Heston++'s are the minimum-variance deltas of that day's fits. The "
            "last adds to Black's a slope of vol on the spot, estimated from up to "
            f"{result.spec.window} earlier nights once there are {result.spec.warm_up}. Intervals "
            "are 95%, from resampling whole nights.",
            Heading("Error over Black's, by tenor and by delta"),
            [_ratios(result, "tenor"), _ratios(result, "delta")],
            _table(result),
            Heading("Night by night"),
            _nights(result),
        ]
    return write_page(path, f"Hedges on real days: {ticker}", blocks)


def _verdict(result: BacktestResult, hedger: str) -> str:
    if hedger not in result.overall.index:
        lack = "enough earlier nights" if hedger == "estimated" else "a stored fit"
        return f"{_NAMES[hedger]}: not tested, as no night has {lack}."
    row = result.overall.loc[hedger]
    doubt = ", which is within the noise" if row.low <= 1 <= row.high else ""
    return (
        f"{_NAMES[hedger]}: {interval(row.ratio, row.low, row.high, 2)} times the error of Black's "
        f"delta over {row.n_nights:.0f} nights{doubt}."
    )


def _table(result: BacktestResult) -> Table:
    ratios = result.summary.apply(lambda row: interval(row.ratio, row.low, row.high, 2), axis=1)
    table = result.summary.xs("black", level="hedger").join(ratios.unstack()).reset_index()
    columns = {"band": ("Contracts", "{}"), "rms_bp": ("Black's error, bp of forward", "{:.1f}")}
    return Table(table, columns | {key: (_NAMES[key], "{}") for key in _RIVALS if key in table})


def _ratios(result: BacktestResult, by: str) -> Plot:
    found, points = result.summary.xs(by).reset_index(), []
    for hedger, rows in found.query("hedger != 'black'").groupby("hedger", sort=False):
        bars = {"array": rows.high - rows.ratio, "arrayminus": rows.ratio - rows.low}
        style = {"mode": "markers", "error_y": bars, "offsetgroup": hedger}
        points.append(line(rows.band, rows.ratio, _NAMES[hedger], **style))
    parity = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
    layout = {"scattermode": "group", "shapes": [parity | {"line_color": MUTED}]}
    ratio = {"title": "RMS error over Black's", "rangemode": "tozero"}
    return Plot(f"By {by}", points, y=ratio, layout=layout)


def _nights(result: BacktestResult) -> list[Plot]:
    nights, error = result.nights, {"title": "RMS error, bp of forward", "rangemode": "tozero"}
    errors = [(nights[hedger], _NAMES[hedger]) for hedger in result.overall.index]
    by_day = [line(nights["trade_date"], *each, mode="lines+markers") for each in errors]
    by_move = [line(nights["forward_return"], *each, mode="markers") for each in errors]
    move = {"title": "return of the nearest forward", "tickformat": ".1%"}
    return [
        Plot("Each night's error", by_day, {"title": "the night's end"}, error),
        Plot("Error against the night's move", by_move, move, error),
    ]
