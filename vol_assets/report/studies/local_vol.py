"""The report of the local vol study, with the market and SABR beside Heston."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from vol_assets.report.page import (
    COLOURS,
    MUTED,
    PANEL,
    Block,
    Heading,
    Options,
    Plot,
    Table,
    line,
    write_page,
)
from vol_assets.report.pictures import nearest_smiles
from vol_assets.report.studies.parts import describe, feller_verdict
from vol_assets.studies.local_vol.leverage import Leverage
from vol_assets.studies.local_vol.sabr_fit import MIN_QUOTES
from vol_assets.studies.local_vol.study import LocalVolResult

_STRIKES = {"title": "ln(strike / forward)"}
_DEVIATIONS = {"title": "ln(strike / forward), in at-the-money standard deviations"}
_AROUND_ONE = [(0, COLOURS[0]), (0.5, PANEL), (1, COLOURS[1])]
_VOLS = {"tickformat": ".3~%"}
_FROM_ZERO = {"rangemode": "tozero"}
_DAYS = {"title": "days to expiry", "type": "log", "tickvals": (1, 3, 10, 30, 100, 365, 1000, 3650)}
_BOTH_VOLS = {"implied_vol": "Implied vol", "local_vol": "Local vol"}
_MARKET_VOLS = {"market_local_vol": "Market", "heston_local_vol": "Heston"}
_SABR_COLUMNS = {
    "expiry": ("Expiry", "{:%Y-%m-%d}"),
    "n_quotes": ("Quotes", "{}"),
    "alpha": ("α", "{:.3f}"),
    "nu": ("ν", "{:.2f}"),
    "rho": ("ρ", "{:+.2f}"),
    "sabr_rmse_bp": ("SABR RMSE, bp", "{:.1f}"),
    "heston_rmse_bp": ("Heston RMSE, bp", "{:.1f}"),
    "half_spread_bp": ("Half spread, bp", "{:.1f}"),
}


def findings(result: LocalVolResult) -> list[str]:
    figures = result.headline
    ratio = figures["one_day_skew_ratio"]
    skew = "" if math.isnan(ratio) else f", and its skew is {ratio:.2f} times the implied skew"
    sentences = [
        f"At the money and one day out, Heston's local vol is {figures['one_day_local_vol']:.2%}, "
        f"against √v0 = {figures['sqrt_v0']:.2%}{skew}. Paths under it give back the "
        f"{365 * result.spec.reprice_maturity:.0f}-day smile to "
        f"{figures['repricing_max_error_bp']:.1f} bp at worst."
    ]
    if len(result.market):
        sentences.append(
            f"Heston puts {figures['misplaced_probability']:.1%} of the probability elsewhere than "
            f"the market does, and its local vol is {100 * figures['local_vol_gap']:.1f} points "
            "from the market's. Both figures are averages over the quoted expiries."
        )
    if len(result.sabr):
        verdict = (
            "The error that SABR removes is Heston's own, and not noise in the quotes."
            if figures["sabr_rmse_bp"] < figures["heston_rmse_bp"]
            else "SABR does no better, so it shows none of the error to be Heston's own."
        )
        sentences.append(
            f"On {len(result.quotes):,} quotes, Heston's five parameters leave an RMSE of "
            f"{figures['heston_rmse_bp']:.1f} bp. SABR with β = {result.spec.sabr_beta:g}, with "
            f"three for each of {len(result.sabr)} expiries, leaves {figures['sabr_rmse_bp']:.1f} "
            f"bp. Half the bid-ask spread is {figures['half_spread_bp']:.1f} bp. {verdict}"
        )
    return sentences


def write_local_vol_report(result: LocalVolResult, path: Path | str, subject: str) -> Path:
    """`subject` says where the parameters come from."""
    spec, money, days = result.spec, result.at_the_money, 365 * result.at_the_money["maturity"]
    limit = line(days, [2] * len(days), "Short-dated limit", line_color=MUTED, line_dash="dot")
    smiles = nearest_smiles(result.surface, (7, 91, 365)).items()
    blocks: list[Block] = [
        *findings(result),
        Heading("The market beside Heston"),
        *_market(result.market),
        Heading("The leverage function"),
        *_leverage(result.leverage),
        Heading("Heston's local vol"),
        "Dupire's local vol, by Gatheral's formula, from the exact implied vols of Heston with "
        f"{describe(result.params)}. {feller_verdict(result.params)} The local vol is undefined on "
        f"{result.headline['undefined_share']:.1%} of the grid below.",
        [
            _surface(
                result.surface,
                "local_vol",
                "Local vol",
                ".2%",
                colorscale="Viridis",
                colorbar=_VOLS,
            )
        ],
        [Plot(title, _by_strike(smile, _BOTH_VOLS), _STRIKES, _VOLS) for title, smile in smiles],
        [
            Plot("At the money", _lines(days, money, _BOTH_VOLS), _DAYS, _VOLS),
            Plot("Local skew over implied skew", [line(days, money["skew_ratio"]), limit], _DAYS),
        ],
        Heading("Repricing"),
        f"{spec.n_paths:,} paths of {spec.n_steps:,} steps under the local vol (seed {spec.seed}). "
        "The bars are two standard errors.",
        _repricing(result.repriced),
        Heading("SABR as a yardstick"),
        *_yardstick(result.quotes, result.sabr),
    ]
    return write_page(path, f"Local vol: {subject}", blocks)


def _lines(x: pd.Series, rows: pd.DataFrame, names: dict[str, str], **style: str) -> list[Options]:
    return [line(x, rows[column], name, **style) for column, name in names.items()]


def _by_strike(smile: pd.DataFrame, names: dict[str, str], **style: str) -> list[Options]:
    return _lines(smile["log_moneyness"], smile, names, **style)


def _market(market: pd.DataFrame) -> list[Block]:
    if market.empty:
        return ["The market's local vol and density need a stored mark with a fair surface."]
    densities, vols, axis = [], [], _VOLS | _FROM_ZERO
    for days, smile in nearest_smiles(market, (30, 91, 365)).items():
        traces = _by_strike(smile, {"market_density": "Market", "heston_density": "Heston"})
        densities.append(Plot(f"Density at {days}", traces, _STRIKES, _FROM_ZERO))
        title = f"Local vol at {365 * smile['local_vol_time'].iloc[0]:.0f} days"
        vols.append(Plot(title, _by_strike(smile, _MARKET_VOLS), _STRIKES, axis))
    money = market[market["deviations"].abs() < 1e-9]
    by_time = _lines(365 * money["local_vol_time"], money, _MARKET_VOLS, mode="lines+markers")
    return [
        "The market's side is read from the fair surface. Densities are of ln(price / forward).",
        densities,
        vols,
        "Time is calendar time, so the market's local vol dips over a weekend and jumps over an "
        "event such as earnings. Heston's does neither.",
        [Plot("Local vol at the money, between one expiry and the next", by_time, _DAYS, axis)],
    ]


def _leverage(leverage: Leverage | str) -> list[Block]:
    if isinstance(leverage, str):
        return [leverage]
    smiles = nearest_smiles(leverage.surface, (30, 91, 365)).items()
    traces = [line(smile["deviations"], smile["leverage"], days) for days, smile in smiles]
    colours = {"colorscale": _AROUND_ONE, "zmin": 0, "zmax": 2}
    return [
        "Exotics are priced by Heston with its vol multiplied by a leverage function, L. It is "
        "above 1 where Heston has too little variance for the market's prices, and below 1 where "
        f"it has too much. With it, the model is {leverage.rmse_bp:.2f} bp from the fair surface.",
        [_surface(leverage.surface, "leverage", "Leverage", ".2f", **colours)],
        [Plot("Leverage by strike", traces, _DEVIATIONS, _FROM_ZERO)],
    ]


def _surface(surface: pd.DataFrame, column: str, title: str, digits: str, **colours: Any) -> Plot:
    grid = surface.pivot(index="maturity", columns="deviations", values=column)
    contours = {"type": "contour", "x": grid.columns, "y": 365 * grid.index, "z": grid.to_numpy()}
    contours |= {"ncontours": 24, "line_width": 0.4, **colours}
    hover = f"%{{y:.0f}} days, %{{x:.1f}} deviations: %{{z:{digits}}}<extra></extra>"
    return Plot(title, [contours | {"hovertemplate": hover}], _DEVIATIONS, _DAYS, {"height": 440})


def _repricing(repriced: pd.DataFrame) -> list[Plot]:
    vols = _by_strike(repriced, {"heston_vol": "Heston"}, line_shape="spline")
    vols += _by_strike(repriced, {"simulated_vol": "Simulated"}, mode="markers")
    style = {"mode": "markers", "error_y": {"array": 2 * repriced["std_error_bp"]}}
    errors = line(repriced["log_moneyness"], repriced["error_bp"], "Simulated", **style)
    return [
        Plot("Implied vol", vols, _STRIKES, _VOLS),
        Plot("Simulated less Heston, bp", [errors], _STRIKES, {"zerolinecolor": MUTED}),
    ]


def _yardstick(quotes: pd.DataFrame, sabr: pd.DataFrame) -> list[Block]:
    if sabr.empty:
        return [f"SABR is fitted to a stored mark's quotes, {MIN_QUOTES} or more to an expiry."]
    smiles, days = [], 365 * sabr["maturity"]
    for title, smile in nearest_smiles(quotes).items():
        mids = _by_strike(smile, {"implied_vol": "Mid"}, mode="markers", line_color=MUTED)
        fits = _by_strike(smile, {"heston_vol": "Heston", "sabr_vol": "SABR"})
        smiles.append(Plot(title, mids + fits, _STRIKES, _VOLS))
    names = {"heston_rmse_bp": "Heston", "sabr_rmse_bp": "SABR"}
    errors = _lines(days, sabr, names, mode="lines+markers")
    errors.append(line(days, sabr["half_spread_bp"], "Half the bid-ask spread", line_color=MUTED))
    by_expiry = Plot("RMSE by expiry, bp", errors, _DAYS, _FROM_ZERO)
    return [smiles, [by_expiry], Table(sabr, _SABR_COLUMNS)]
