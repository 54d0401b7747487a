"""PNG pictures of a fit, the parameter history and training, as Markdown for the Dagster UI."""

import base64
import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import HestonParams

_SMILE_DAYS = (14, 30, 90, 180, 365, 730)
_MARKET, _MODEL = "#9db7d5", "#c2410c"
_PANELS = {
    "sqrt_v0": "√v0 and realised vol",
    "theta": "θ, long-run variance",
    "kappa": "κ, mean reversion",
    "xi": "ξ, vol of vol",
    "rho": "ρ, correlation",
    "rmse_bp": "RMSE, bp",
}


def fit_picture(quotes: pd.DataFrame, params: HestonParams, title: str) -> str:
    """The bid-ask bands of up to six expiries, with the fitted smiles."""
    maturities = np.unique(quotes["maturity"])
    nearest = [maturities[np.abs(np.log(365 * maturities / days)).argmin()] for days in _SMILE_DAYS]
    figure, axes = _grid(title)
    shown = sorted(set(nearest))
    for ax, maturity in zip(axes, shown, strict=False):
        smile = quotes[quotes["maturity"] == maturity]
        k = smile["log_moneyness"].to_numpy()
        bid, ask = 100 * smile["bid_vol"], 100 * smile["ask_vol"]
        ax.fill_between(k, bid, ask, color=_MARKET, linewidth=2, label="bid to ask")
        ax.plot(k, 100 * heston_implied_vol(params, k, maturity), color=_MODEL, label="Heston")
        ax.set_title(f"{smile['expiry'].iloc[0]}, {365 * maturity:.0f} days", fontsize=9)
    for ax in axes[len(shown) :]:
        ax.set_visible(False)
    axes[0].legend(fontsize=8, frameon=False)
    figure.supxlabel("ln(strike / forward)", fontsize=9)
    figure.supylabel("implied vol, %", fontsize=9)
    return _markdown(figure, "The fitted smiles")


def history_picture(marks: pd.DataFrame, title: str) -> str:
    """One ticker's marks over time, with stressed days shaded."""
    figure, axes = _grid(title)
    days = pd.to_datetime(marks["trade_date"])
    marker = "." if len(marks) <= 30 else ""
    stressed = (marks["regime"] == "stressed").to_numpy(bool)
    for ax, (column, label) in zip(axes, _PANELS.items(), strict=True):
        ax.plot(days, marks[column], color=_MODEL, marker=marker, label="√v0")
        across = ax.get_xaxis_transform()
        ax.fill_between(days, 0, 1, where=stressed, color="0.92", step="mid", transform=across)
        ax.set_title(label, fontsize=9)
        margin = pd.Timedelta(days=2)
        ax.set_xlim(days.iloc[0] - margin, days.iloc[-1] + margin)
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    axes[0].plot(days, marks["realised_vol"], color=_MARKET, marker=marker, label="realised")
    axes[0].legend(fontsize=8, frameon=False)
    return _markdown(figure, "The parameter history")


def training_picture(history: Sequence[tuple[float, float, float, float]]) -> str:
    """Each epoch's training and validation loss, validation error and worst arbitrage."""
    training, validation, error, arbitrage = np.array(history).T
    epochs = np.arange(1, len(history) + 1)
    figure = Figure(figsize=(9, 3), dpi=90, layout="constrained")
    axes = figure.subplots(1, 3)
    axes[0].semilogy(epochs, training, color=_MARKET, label="training")
    titles = ("loss", "validation error, bp", "worst arbitrage / forward")
    for ax, values, title in zip(axes, (validation, error, arbitrage), titles, strict=True):
        ax.semilogy(epochs, np.maximum(values, 1e-9), color=_MODEL, label="validation")
        ax.set_title(title, fontsize=9)
        ax.set_xlabel("epoch", fontsize=9)
        ax.tick_params(labelsize=8)
    axes[0].legend(fontsize=8, frameon=False)
    return _markdown(figure, "The training curve")


def _grid(title: str) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(9, 5), dpi=90)
    figure.subplots_adjust(left=0.08, right=0.98, top=0.87, bottom=0.11, hspace=0.4, wspace=0.27)
    figure.suptitle(title, fontsize=11, parse_math=False)
    axes = figure.subplots(2, 3).ravel()
    for ax in axes:
        ax.tick_params(labelsize=8)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _markdown(figure: Figure, caption: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return f"![{caption}](data:image/png;base64,{base64.b64encode(png.getvalue()).decode()})"
