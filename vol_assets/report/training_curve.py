from collections.abc import Sequence

from vol_assets.report.pictures import *
from vol_assets.report.pictures import _MARKET, _MODEL, _markdown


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
