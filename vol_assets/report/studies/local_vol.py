"""The report of the local vol study, with the market and SABR beside Heston."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from vol_assets.report.page import (
    BLUE,
    GREEN,
    MUTED,
    ORANGE,
    VIOLET,
    Block,
    Heading,
    write_page,
)
from vol_assets.report.studies.parts import Panels, describe, titled_table
from vol_assets.studies.local_vol.sabr_fit import MIN_QUOTES
from vol_assets.studies.local_vol.study import LocalVolResult

_SLICE_DAYS = (7, 91, 365)
_MARKET_DAYS = (30, 91, 365)
_SMILE_DAYS = (14, 30, 90, 180, 365, 730)
_STRIKES = {"title": "ln(strike / forward)"}
_VOLS = {"tickformat": ".3~%"}
_DAY_TICKS = (1, 3, 10, 30, 100, 365, 1000, 3650)
_DAYS = {"title": "days to expiry", "type": "log", "tickvals": _DAY_TICKS}
_SABR_COLUMNS = {
    "expiry": ("Expiry", "{}"),
    "n_quotes": ("Quotes", "{}"),
    "alpha": ("α", "{:.3f}"),
    "nu": ("ν", "{:.2f}"),
    "rho": ("ρ", "{:+.2f}"),
    "sabr_rmse_bp": ("SABR RMSE, bp", "{:.1f}"),
    "heston_rmse_bp": ("Heston RMSE, bp", "{:.1f}"),
    "half_spread_bp": ("Half spread, bp", "{:.1f}"),
}


def write_local_vol_report(result: LocalVolResult, path: Path | str, subject: str) -> Path:
    """`subject` says where the parameters come from."""
    figures, spec = result.headline, result.spec
    ratio = figures["one_day_skew_ratio"]
    skew = "" if math.isnan(ratio) else f", and its skew is {ratio:.2f} times the implied skew"
    blocks: list[Block] = [
        Heading("The market beside Heston"),
        *_market(result),
        Heading("Heston's local vol"),
        f"At the money and one day out, local vol is {figures['one_day_local_vol']:.2%}, against "
        f"√v0 = {figures['sqrt_v0']:.2%}{skew}.",
        "Dupire's local vol, by Gatheral's formula, from the exact implied vols of Heston with "
        f"{describe(result.params)} It is undefined on {figures['undefined_share']:.1%} of the "
        "grid below.",
        _surface(result.surface),
        _slices(result.surface),
        _at_the_money(result.at_the_money),
        Heading("Repricing"),
        f"{spec.n_paths:,} paths of {spec.n_steps:,} steps under the local vol (seed {spec.seed}) "
        f"give back the {365 * spec.reprice_maturity:.0f}-day smile to "
        f"{figures['repricing_max_error_bp']:.1f} bp at worst. The bars are two standard errors.",
        _repricing(result.repriced),
        Heading("SABR as a yardstick"),
        *_yardstick(result),
    ]
    return write_page(path, f"Local vol: {subject}", blocks)


def _nearest(maturities: pd.Series, days: tuple[int, ...]) -> list[float]:
    listed = maturities.unique()
    return sorted({listed[np.abs(np.log(365 * listed / day)).argmin()] for day in days})


def _market(result: LocalVolResult) -> list[Block]:
    market, figures = result.market, result.headline
    if market.empty:
        return ["The market's local vol and density need a stored mark with a fair surface."]
    maturities = _nearest(market["maturity"], _MARKET_DAYS)
    slices = [market[market["maturity"] == maturity] for maturity in maturities]
    titles = [f"Density at {365 * maturity:.0f} days" for maturity in maturities]
    titles += [f"Local vol at {365 * s['local_vol_time'].iloc[0]:.0f} days" for s in slices]
    panels = Panels(titles, len(slices))
    money = market[market["deviations"].abs() < 1e-9]
    by_time = Panels(["Local vol at the money, between one expiry and the next"], 1)
    for model, name, colour in ("market", "Market", VIOLET), ("heston", "Heston", ORANGE):
        for i, rows in enumerate(slices):
            for panel, what, axis in (i, "density", {}), (i + len(slices), "local_vol", _VOLS):
                panels.line(panel, rows["log_moneyness"], rows[f"{model}_{what}"], name, colour)
                panels.axes(panel, _STRIKES, axis | {"rangemode": "tozero"})
        days, vols = 365 * money["local_vol_time"], money[f"{model}_local_vol"]
        by_time.line(0, days, vols, name, colour, mode="lines+markers")
    by_time.axes(0, _DAYS, _VOLS | {"rangemode": "tozero"})
    return [
        f"Heston puts {figures['misplaced_probability']:.1%} of the probability elsewhere than the "
        f"market does, and its local vol is {100 * figures['local_vol_gap']:.1f} points from the "
        f"market's. Both figures are averages over the {len(money)} quoted expiries. The market's "
        "side is read from the fair surface, and densities are those of ln(price / forward).",
        panels.figure,
        "Time is calendar time, so the market's local vol dips over a weekend and jumps over an "
        "event such as earnings. Heston's does neither.",
        by_time.figure,
    ]


def _surface(surface: pd.DataFrame) -> go.Figure:
    grid = surface.pivot(index="maturity", columns="deviations", values="local_vol")
    contours = go.Contour(
        x=grid.columns,
        y=365 * grid.index,
        z=grid.to_numpy(),
        colorscale="Viridis",
        colorbar={"title": "local vol", **_VOLS},
        ncontours=24,
        line_width=0.4,
        hovertemplate="%{y:.0f} days, %{x:.1f} deviations: %{z:.2%}<extra></extra>",
    )
    across = "ln(strike / forward), in at-the-money standard deviations"
    layout = {"xaxis_title": across, "yaxis": _DAYS, "margin": {"t": 25, "b": 70}}
    return go.Figure(contours, layout)


def _slices(surface: pd.DataFrame) -> Block:
    maturities = _nearest(surface["maturity"], _SLICE_DAYS)
    panels = Panels([f"{365 * maturity:.0f} days" for maturity in maturities], len(maturities))
    for panel, maturity in enumerate(maturities):
        smile = surface[surface["maturity"] == maturity]
        panels.line(panel, smile["log_moneyness"], smile["implied_vol"], "Implied vol", ORANGE)
        panels.line(panel, smile["log_moneyness"], smile["local_vol"], "Local vol", BLUE)
        panels.axes(panel, _STRIKES, _VOLS)
    return panels.figure


def _at_the_money(money: pd.DataFrame) -> Block:
    panels, days = Panels(["At the money", "Local skew over implied skew"], 2), 365 * money.maturity
    panels.line(0, days, money["implied_vol"], "Implied vol", ORANGE)
    panels.line(0, days, money["local_vol"], "Local vol", BLUE)
    panels.line(1, days, money["skew_ratio"], None, GREEN)
    panels.line(1, days, np.full(len(days), 2), "Short-dated limit", MUTED, line_dash="dot")
    panels.axes(0, _DAYS, _VOLS)
    panels.axes(1, _DAYS, {})
    return panels.figure


def _repricing(repriced: pd.DataFrame) -> Block:
    panels, k = Panels(["Implied vol", "Simulated less Heston, bp"], 2), repriced["log_moneyness"]
    panels.line(0, k, repriced["heston_vol"], "Heston", ORANGE, line_shape="spline")
    panels.line(0, k, repriced["simulated_vol"], "Simulated", BLUE, mode="markers")
    bars = {"array": 2 * repriced["std_error_bp"]}
    panels.line(1, k, repriced["error_bp"], "Simulated", BLUE, mode="markers", error_y=bars)
    panels.axes(0, _STRIKES, _VOLS)
    panels.axes(1, _STRIKES, {"zerolinecolor": MUTED})
    return panels.figure


def _yardstick(result: LocalVolResult) -> list[Block]:
    if result.sabr.empty:
        return [f"SABR is fitted to a stored mark's quotes, {MIN_QUOTES} or more to an expiry."]
    figures, sabr = result.headline, result.sabr
    errors, days = Panels(["RMSE by expiry, bp"], 1), 365 * sabr["maturity"]
    errors.line(0, days, sabr["heston_rmse_bp"], "Heston", ORANGE, mode="lines+markers")
    errors.line(0, days, sabr["sabr_rmse_bp"], "SABR", GREEN, mode="lines+markers")
    errors.line(0, days, sabr["half_spread_bp"], "Half the bid-ask spread", MUTED)
    errors.axes(0, _DAYS, {"rangemode": "tozero"})
    verdict = (
        "The error that SABR removes is Heston's own, and not noise in the quotes."
        if figures["sabr_rmse_bp"] < figures["heston_rmse_bp"]
        else "SABR does no better, so it shows none of the error to be Heston's own."
    )
    return [
        f"On {len(result.quotes):,} quotes, Heston's five parameters leave an RMSE of "
        f"{figures['heston_rmse_bp']:.1f} bp. SABR with β = {result.spec.sabr_beta:g}, fitted to "
        f"each of {len(sabr)} expiries on its own ({3 * len(sabr)} parameters), leaves "
        f"{figures['sabr_rmse_bp']:.1f} bp. Half the bid-ask spread is "
        f"{figures['half_spread_bp']:.1f} bp. {verdict}",
        _smiles(result.quotes),
        errors.figure,
        titled_table(sabr.assign(expiry=pd.to_datetime(sabr["expiry"]).dt.date), _SABR_COLUMNS),
    ]


def _smiles(quotes: pd.DataFrame) -> Block:
    maturities = _nearest(quotes["maturity"], _SMILE_DAYS)
    panels = Panels([f"{365 * maturity:.0f} days" for maturity in maturities], 3)
    for panel, maturity in enumerate(maturities):
        smile = quotes[quotes["maturity"] == maturity]
        k = smile["log_moneyness"]
        panels.line(panel, k, smile["implied_vol"], "Mid", MUTED, mode="markers", marker_size=5)
        panels.line(panel, k, smile["heston_vol"], "Heston", ORANGE)
        panels.line(panel, k, smile["sabr_vol"], "SABR", GREEN, line_width=1.5)
        panels.axes(panel, _STRIKES, _VOLS)
    return panels.figure
