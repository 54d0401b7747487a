"""The report of the regime study."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from vol_assets.pipeline.regime import ENTER, LEAVE
from vol_assets.report.page import (
    BLUE,
    GREEN,
    MUTED,
    ORANGE,
    PINK,
    TEXT,
    Block,
    Grid,
    Heading,
    Table,
    translucent,
    write_page,
)
from vol_assets.report.studies.parts import SYMBOLS, Panels
from vol_assets.studies.regimes.study import BAND, RegimeResult

_BAND_NAME = f"±{BAND} standard errors"


def write_regime_report(result: RegimeResult, path: Path | str) -> Path:
    spec, days = result.spec, result.fits.index
    late = result.largest_move_day - spec.calm_days
    found = "on that very day" if late == 0 else f"on {days[result.largest_move_day]} instead"
    errors = result.errors.rename(index=SYMBOLS).reset_index()
    errors.columns = [
        "Parameter",
        "Median error",
        "Largest error",
        "Days with the truth in the band",
    ]
    blocks: list[Block] = [
        f"The market breaks on {days[spec.calm_days]}, and the fitted parameters make their "
        f"largest move {found}. {_alarm(result.scores['delay_days'].iloc[0])}",
        f"A synthetic market of {spec.n_days} trading days (seed {spec.seed}), calm and then, "
        f"where shaded, stressed. Its parameters carry AR(1) noise of {spec.parameter_noise:.0%}, "
        f"and its quotes a jitter of {spec.quote_noise_bp:g} bp. Each day's chain is cleaned and "
        "fitted, starting from the day before.",
        _paths(result),
        Heading("Errors of the fit"),
        "Fitted less true, as a share of the true value. The band is from the fit's own standard "
        "error.",
        _errors(result),
        Table(errors, dict(zip(errors.columns[1:], ("{:.2%}", "{:.2%}", "{:.0%}"), strict=True))),
        Heading("The regime indicator"),
        "The fitted one-month vol, over its median on earlier days. A spell of stress starts at "
        f"{ENTER:g} and ends under {LEAVE:g}.",
        _indicator(result),
        Table(_scores(result.scores), {"Mean delay, days": "{:.1f}"}),
    ]
    return write_page(path, "Regimes: a synthetic market", blocks)


def _alarm(delay: float) -> str:
    if math.isnan(delay):
        return "The regime indicator misses it."
    return f"The regime indicator turns {f'{delay:.0f} days later' if delay else 'the same day'}."


def _shade_stress(panels: Panels, result: RegimeResult) -> Grid:
    days = pd.to_datetime(result.fits.index)
    start = days[result.spec.calm_days] - pd.Timedelta(hours=12)
    shade = translucent(PINK, 0.07)
    for figure in panels.figure.figures:
        figure.add_vrect(start, days[-1], fillcolor=shade, line_width=0, layer="below")
        figure.update_xaxes(range=[days[0], days[-1]], nticks=4, tickangle=0)
    return panels.figure


def _half_band(fits: pd.DataFrame, name: str) -> pd.Series:
    return BAND * fits[f"{name}_se"].replace(np.inf, np.nan)


def _paths(result: RegimeResult) -> Grid:
    panels, fits = Panels([*SYMBOLS.values(), "RMSE, bp"], 3), result.fits
    for panel, name in enumerate(SYMBOLS):
        half, shade = _half_band(fits, name), translucent(BLUE, 0.35)
        panels.band(panel, fits.index, fits[name] - half, fits[name] + half, _BAND_NAME, shade)
        panels.line(panel, fits.index, result.truth[name], "True", ORANGE, line_width=1.3)
        panels.line(panel, fits.index, fits[name], "Fitted", TEXT, mode="markers", marker_size=2.5)
    panels.line(len(SYMBOLS), fits.index, fits["rmse_bp"], None, GREEN, line_width=1.3)
    return _shade_stress(panels, result)


def _errors(result: RegimeResult) -> Grid:
    panels, fits = Panels(list(SYMBOLS.values()), 3), result.fits
    for panel, name in enumerate(SYMBOLS):
        size = result.truth[name].abs()
        half, error = _half_band(fits, name) / size, (fits[name] - result.truth[name]) / size
        panels.band(panel, fits.index, -half, half, _BAND_NAME, translucent(BLUE, 0.35))
        panels.line(panel, fits.index, error, "Error", TEXT, mode="markers", marker_size=3.5)
        panels.axes(panel, {}, {"tickformat": ".2~%"})
    return _shade_stress(panels, result)


def _indicator(result: RegimeResult) -> Grid:
    panels, fits = Panels(["One-month vol over its usual level"], 1), result.fits
    for name, level, dash in ("Stress starts", ENTER, "dash"), ("Stress ends", LEAVE, "dot"):
        panels.line(0, fits.index[[0, -1]], [level, level], name, MUTED, line_dash=dash)
    for regime, colour in ("calm", BLUE), ("stressed", PINK):
        ratio = fits.loc[fits["regime"] == regime, "stress_ratio"]
        panels.line(0, ratio.index, ratio, f"Labelled {regime}", colour, mode="markers")
    return _shade_stress(panels, result)


def _scores(scores: pd.DataFrame) -> pd.DataFrame:
    groups = {
        "This market, from its fits": scores.iloc[:1],
        f"{len(scores) - 1} more, from their true parameters": scores.iloc[1:],
    }
    return pd.DataFrame(
        {
            "Markets": name,
            "Mean delay, days": rows["delay_days"].mean(),
            "Breaks missed": rows["delay_days"].isna().sum(),
            "False alarms": f"{rows['false_alarms'].sum():,} in {rows['calm_days'].sum():,} days",
            "Stressed days labelled calm": rows["missed_days"].sum(),
        }
        for name, rows in groups.items()
    )
