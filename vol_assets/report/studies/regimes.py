"""The report of the regime study."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from vol_assets.pipeline.regime import ENTER, LEAVE
from vol_assets.report.page import MUTED, Block, Heading, Options, Plot, Table, line, write_page
from vol_assets.report.studies.parts import SYMBOLS
from vol_assets.studies.regimes.study import BAND, RegimeResult

_BAND_COLOUR, _STRESS_COLOUR = "rgba(143,155,173,0.35)", "rgba(240,122,176,0.07)"
_ERRORS = {
    "parameter": ("Parameter", "{}"),
    "median_error": ("Median error", "{:.2%}"),
    "max_error": ("Largest error", "{:.2%}"),
    "coverage": ("Days with the truth in the band", "{:.0%}"),
}
_SCORES = {
    "markets": ("Markets", "{}"),
    "delay_days": ("Mean delay, days", "{:.1f}"),
    "missed_breaks": ("Breaks missed", "{}"),
    "false_alarms": ("False alarms", "{:,}"),
    "calm_days": ("Calm days", "{:,}"),
    "missed_days": ("Stressed days labelled calm", "{:,}"),
}


def findings(result: RegimeResult) -> list[str]:
    days, figures = result.fits.index, result.headline
    broke, moved = days[result.spec.calm_days], days[result.largest_move_day]
    delay = figures["delay_days"]
    alarm = f"turns {delay:.0f} days later" if delay else "turns the same day"
    return [
        f"The market breaks on {broke}, and the fitted parameters make their largest move "
        + ("on that very day." if moved == broke else f"on {moved} instead."),
        f"The regime indicator {'misses it' if math.isnan(delay) else alarm}, after "
        f"{figures['false_alarms']:.0f} false alarms.",
    ]


def write_regime_report(result: RegimeResult, path: Path | str) -> Path:
    spec, fits, truth, days = result.spec, result.fits, result.truth, result.fits.index
    start = pd.Timestamp(days[spec.calm_days]) - pd.Timedelta(hours=12)
    stress = {"type": "rect", "x0": start, "x1": days[-1], "yref": "paper", "y0": 0, "y1": 1}
    stress |= {"fillcolor": _STRESS_COLOUR, "line_width": 0, "layer": "below"}
    dates = {"range": [days[0], days[-1]], "nticks": 4, "tickangle": 0}
    plot = partial(Plot, x=dates, layout={"shapes": [stress]})
    dots = partial(line, days, mode="markers", marker_size=3)
    paths, errors = [], []
    for name, symbol in SYMBOLS.items():
        fit, true, half = fits[name], truth[name], BAND * fits[f"{name}_se"].replace(np.inf, np.nan)
        traces = [*_band(fit, half), line(days, true, "True"), dots(fit, "Fitted")]
        paths.append(plot(symbol, traces))
        traces = [*_band(0, half / true.abs()), dots((fit - true) / true.abs(), "Fitted")]
        errors.append(plot(symbol, traces, y={"tickformat": ".2~%"}))
    indicator = [
        line(days[[0, -1]], [level, level], name, line_color=MUTED, line_dash=dash)
        for name, level, dash in (("Stress starts", ENTER, "dash"), ("Stress ends", LEAVE, "dot"))
    ]
    for regime, ratio in fits.groupby("regime")["stress_ratio"]:
        indicator.append(line(ratio.index, ratio, f"Labelled {regime}", mode="markers"))
    blocks: list[Block] = [
        *findings(result),
        f"A synthetic market of {spec.n_days} trading days (seed {spec.seed}), calm and then, "
        f"where shaded, stressed. Its parameters carry AR(1) noise of {spec.parameter_noise:.0%}, "
        f"and its quotes a jitter of {spec.quote_noise_bp:g} bp. Each day's chain is cleaned and "
        "fitted, starting from the day before.",
        [*paths, plot("RMSE, bp", [line(days, fits["rmse_bp"])])],
        Heading("Errors of the fit"),
        "Fitted less true, as a share of the true value. The band is from the fit's own errors.",
        errors,
        Table(result.errors.rename(index=SYMBOLS).reset_index(), _ERRORS),
        Heading("The regime indicator"),
        "The fitted one-month vol, over its median on earlier days. A spell of stress starts at "
        f"{ENTER:g} and ends under {LEAVE:g}.",
        [plot("One-month vol over its usual level", indicator)],
        Table(_scores(result.scores), _SCORES),
    ]
    return write_page(path, "Regimes: a synthetic market", blocks)


def _band(middle: pd.Series | float, half: pd.Series) -> list[Options]:
    edge = partial(line, half.index, line_width=0, line_color=_BAND_COLOUR, fillcolor=_BAND_COLOUR)
    name = f"±{BAND} standard errors"
    return [edge(middle - half, hoverinfo="skip"), edge(middle + half, name, fill="tonexty")]


def _scores(scores: pd.DataFrame) -> pd.DataFrame:
    others = f"{len(scores) - 1} more, from their true parameters"
    markets = np.where(scores.index == 0, "This market, from its fits", others)
    scores = scores.assign(markets=markets, missed_breaks=scores["delay_days"].isna())
    groups = scores.groupby("markets", sort=False)
    return groups.sum().assign(delay_days=groups["delay_days"].mean()).reset_index()
