"""Pictures of a fit, the parameter history and training, as Markdown for the Dagster UI."""

import base64
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from vol_assets.pricing.heston import heston_implied_vol
from vol_assets.pricing.params import HestonParams
from vol_assets.report.svg import Chart, Series, draw_charts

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


def nearest_smiles(rows: pd.DataFrame, days: tuple = _SMILE_DAYS) -> dict[str, pd.DataFrame]:
    """The rows of the maturity nearest to each number of `days`, by a title such as "30 days"."""
    listed = np.unique(rows["maturity"])
    nearest = sorted({listed[np.abs(np.log(365 * listed / day)).argmin()] for day in days})
    return {f"{365 * t:.0f} days": rows[rows["maturity"] == t] for t in nearest}


def fit_picture(quotes: pd.DataFrame, params: HestonParams, title: str) -> str:
    """The bid-ask bands of up to six expiries, with the fitted smiles."""
    charts = []
    for days, smile in nearest_smiles(quotes).items():
        k, maturity = smile[["log_moneyness", "maturity"]].to_numpy().T
        bid, ask = 100 * smile["bid_vol"], 100 * smile["ask_vol"]
        market = Series("bid to ask: vol in %, by ln(strike / forward)", _MARKET, k, ask, bid)
        fit = Series("Heston", _MODEL, k, 100 * heston_implied_vol(params, k, maturity))
        charts.append(Chart(f"{smile['expiry'].iloc[0]}, {days}", [market, fit]))
    return _markdown("The fitted smiles", title, charts)


def history_picture(marks: pd.DataFrame, title: str) -> str:
    """One ticker's marks over time, with stressed days shaded."""
    days = np.array(marks["trade_date"].tolist(), "datetime64[D]").astype(float)
    stressed = (marks["regime"] == "stressed").to_numpy(bool, na_value=False)
    starts, stops = np.flatnonzero(np.diff(stressed, prepend=False, append=False)).reshape(-1, 2).T
    spells = list(zip(days[starts] - 0.5, days[stops - 1] + 0.5, strict=True))
    charts = []
    for column, label in _PANELS.items():
        series = [Series("Heston", _MODEL, days, marks[column])]
        if column == "sqrt_v0":
            series.append(Series("realised", _MARKET, days, marks["realised_vol"]))
        charts.append(Chart(label, series, "dates", spells))
    return _markdown("The parameter history", title, charts)


def training_picture(history: Sequence[tuple[float, float, float, float]]) -> str:
    """Each epoch's training and validation loss, validation error and worst arbitrage."""
    training, loss, error, arbitrage = np.log10(np.maximum(history, 1e-9)).T
    epochs = np.arange(1, len(history) + 1)
    trained = Series("training", _MARKET, epochs, training)
    validation = partial(Series, "validation", _MODEL, epochs)
    charts = [
        Chart("loss", [trained, validation(loss)], "log"),
        Chart("error, bp", [validation(error)], "log"),
        Chart("worst arbitrage / forward", [validation(arbitrage)], "log"),
    ]
    return _markdown("The training curve", "Training, by epoch", charts)


def _markdown(caption: str, title: str, charts: Sequence[Chart]) -> str:
    picture = base64.b64encode(draw_charts(title, charts).encode()).decode()
    return f"![{caption}](data:image/svg+xml;base64,{picture})"
